"""Known facts about public recordings."""

import numpy as np
import pytest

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
