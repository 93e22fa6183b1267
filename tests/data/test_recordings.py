"""Known facts about public recordings."""

import numpy as np
import pytest
import scipy.signal

import tempgen_jax as tg


def test_mit_bih_100(real_data):
    series = tg.read(real_data / "wfdb/100", ["MLII", "V5"])
    assert (series.values.shape, series.rate) == ((650_000, 2), 360)
    assert series.values[0] == pytest.approx([-0.145, -0.065])
    lead = series.values[:, 0]
    assert (lead.mean(), lead.std()) == pytest.approx((-0.306299, 0.193200), abs=1e-6)


def test_invalid_samples(real_data):
    values = tg.read(real_data / "wfdb/v102s", ["II", "V", "PLETH", "RESP"]).values
    assert (len(values), np.isnan(values).sum(axis=0).tolist()) == (75_000, [3, 2, 17, 1])


def test_each_signal_keeps_its_rate(real_data):
    record = real_data / "wfdb/03700181"
    ecg, breath = tg.read(record, "MCL1"), tg.read(record, "RESP")
    assert (len(ecg.values), ecg.rate, breath.rate) == (300_000, 500, 125)
    assert np.flatnonzero(np.isnan(breath.values)).tolist() == list(range(74_996, 75_000))
    with pytest.raises(tg.DataError, match="MCL1 at 500 Hz, RESP at 125 Hz"):
        tg.read(record, ["MCL1", "RESP"])


def test_beijing(real_data):
    path = real_data / "csv/beijing_pm25.csv"
    values = tg.read(path, "pm2.5").values[:, 0]
    starts, stops = np.flatnonzero(np.diff(np.r_[0, np.isnan(values), 0])).reshape(-1, 2).T
    runs = stops - starts
    assert (len(values), runs.sum(), len(runs), stops[0], runs.max()) == (43824, 2067, 214, 24, 155)
    assert np.nanmean(values) == pytest.approx(98.6132, abs=1e-4)
    with pytest.raises(tg.DataError, match=r"7 signals: 'pm2\.5', 'DEWP'"):
        tg.read(path)


def test_treasury_yields(real_data):
    series = tg.read(real_data / "csv/fred_DGS10_dot.csv")
    assert (len(series.values), np.isnan(series.values).sum()) == (15_224, 651)
    assert any("weekdays" in note for note in series.notes)


def test_a_beat_about_every_287_samples(real_data):
    lead = tg.read(real_data / "wfdb/100", "MLII").values[:, 0]
    beats, _ = scipy.signal.find_peaks(lead, prominence=0.8, distance=100)
    assert np.median(np.diff(beats)) == pytest.approx(287, abs=2)
    assert (real_data / "wfdb/100.hea").read_text().count("100.dat 212 ") == 2


def test_eeg(real_data):
    path = real_data / "edf/S001R01.edf"
    content, names = path.read_bytes(), tg.columns(path)
    assert (content[192:197], int(content[252:256]), content[256:260]) == (b"EDF+C", 65, b"Fc5.")
    assert (len(names), names[0], names[-1]) == (64, "Fc5", "Iz")
    series = tg.read(path, names)
    assert (series.values.shape, series.rate) == ((61 * 160, 64), 160)
    # One digit is one microvolt in this file.
    stored = np.frombuffer(content, "<i2", offset=66 * 256).reshape(61, -1)[:, : 64 * 160]
    expected = stored.reshape(61, 64, 160).transpose(0, 2, 1).reshape(-1, 64)
    np.testing.assert_allclose(series.values, expected, atol=1e-9)
    with pytest.raises(tg.DataError, match="no column 'EDF Annotations'"):
        tg.read(path, "EDF Annotations")


def test_beijing_has_a_counter_a_time_in_four_columns_and_text(real_data):
    path = real_data / "csv/beijing_pm25.csv"
    assert tg.columns(path) == ["pm2.5", "DEWP", "TEMP", "PRES", "Iws", "Is", "Ir"]
    series = tg.read(path, "pm2.5")
    assert series.rate == pytest.approx(1 / 3600)
    assert "Time is taken from 'year', 'month', 'day', 'hour' (time=)." in series.notes
    assert "row counter" in tg.read(path, "No").warnings[0]
    with pytest.raises(tg.DataError, match="'NW' is not a number"):
        tg.read(path, "cbwd")


def test_treasury_yields_are_close_to_a_random_walk(real_data):
    x = tg.read(real_data / "csv/fred_DGS10_dot.csv").values[:, 0]
    x = x[~np.isnan(x)]
    steps = np.diff(x)
    assert np.corrcoef(x[1:], x[:-1])[0, 1] > 0.999
    assert abs(np.corrcoef(steps[1:], steps[:-1])[0, 1]) < 0.1


def test_the_ar1_formula_on_the_values_as_read(real_data):
    leads = tg.read(real_data / "wfdb/100", ["MLII", "V5"]).values.T
    dust = tg.read(real_data / "csv/beijing_pm25.csv", "pm2.5").values[24:, 0]
    seen = np.flatnonzero(~np.isnan(dust))
    dust = np.interp(np.arange(len(dust)), seen, dust[seen])
    for x, expected in zip([*leads, dust], [12_687, 10_650, 756], strict=True):
        rho = np.corrcoef(x[1:], x[:-1])[0, 1]
        assert len(x) * (1 - rho) / (1 + rho) == pytest.approx(expected, rel=0.01)
