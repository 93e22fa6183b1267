"""The time of each row, and records given as one array."""

import dataclasses
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import tempgen_jax as tg

HOURS = pd.date_range("2024-01-03", periods=24 * 50, freq="h")
OFFICE = HOURS[(HOURS.hour >= 9) & (HOURS.hour < 17)]
CALENDARS = {
    "hours": HOURS,
    "weekdays": pd.bdate_range("2024-01-03", periods=60),
    "before 1970": pd.bdate_range("1950-01-03", periods=60),
    "office hours": OFFICE,
    "office hours on weekdays": OFFICE[OFFICE.day_of_week < 5],
    "month starts": pd.date_range("2020-01-01", periods=40, freq="MS"),
    "month ends": pd.date_range("2020-01-01", periods=40, freq="ME"),
    "quarters": pd.date_range("2020-01-01", periods=40, freq="QE"),
    "numbers": pd.Index(np.arange(40) / 4 + 3, name="t"),
}


def frame(index):
    return pd.DataFrame({"x": np.sin(np.arange(len(index)))}, index)


@pytest.mark.parametrize("name", CALENDARS)
@pytest.mark.parametrize("lost", [[], [2, 7, 8, 9, 23]])
def test_rows_that_were_skipped_get_their_times_back(name, lost):
    index = CALENDARS[name]
    found = tg.read(frame(index.delete(lost)).iloc[::-1])
    np.testing.assert_array_equal(found.times, index.to_numpy())
    assert np.flatnonzero(np.isnan(found.values)).tolist() == lost
    assert not found.times.flags.writeable


def test_a_zone_gives_utc_and_no_time_column_gives_none(read):
    text = "when,x\n2024-01-01T02:00+02:00,3\n2024-01-01T03:00+02:00,1\n"
    np.testing.assert_array_equal(
        read(text).times, np.array(["2024-01-01T00", "2024-01-01T01"], "M")
    )
    assert read(text, time=False).times is None
    local = HOURS[:3].tz_localize("Etc/GMT-2")
    assert tg.Series([3, 1, 4], times=local).times[2] == HOURS[0]


def test_times_follow_the_rows():
    first, second = tg.read(frame(HOURS[:10])), tg.read(frame(HOURS[20:28]))
    both = tg.Series.join([first, second])
    np.testing.assert_array_equal(both.times, HOURS[np.r_[:10, 20:28]])
    thin = dataclasses.replace(both, stride=4).prepared()
    np.testing.assert_array_equal(
        thin.times[~np.isnan(thin.values[:, 0])], HOURS[[0, 4, 8, 20, 24]]
    )
    slow = tg.Series(np.ones(9), rate=4, times=np.arange(9) / 4, preprocess="resample:1")
    assert slow.prepared().times.tolist() == [0, 1, 2]
    for times in (None, range(8)):
        assert tg.Series.join([first, dataclasses.replace(second, times=times)]).times is None


def test_times_that_no_longer_fit_are_dropped_and_wrong_ones_refused():
    series = tg.read(frame(HOURS[:10]))
    for one in (series, pickle.loads(pickle.dumps(series))):
        assert dataclasses.replace(one, values=one.values[:5]).times is None
    assert dataclasses.replace(series, stride=2).times is series.times
    with pytest.raises(tg.DataError, match="one time for each row"):
        dataclasses.replace(series, times=series.times[:5])
    with pytest.raises(tg.DataError, match="numbers or dates"):
        tg.Series([1, 2], times=["soon", "later"])


def test_a_panel_is_its_records_joined():
    panel = np.random.default_rng(0).normal(size=(5, 20, 2))
    found = tg.Series(panel, times=np.arange(20), preprocess="difference")
    joined = tg.Series.join(tg.Series(x, times=np.arange(20)) for x in panel)
    assert found.starts == joined.starts == (0, 20, 40, 60, 80)
    np.testing.assert_array_equal(found.values, joined.values)
    np.testing.assert_array_equal(found.times, joined.times)
    rows = found.prepared().values
    np.testing.assert_array_equal(rows[~np.isnan(rows)], np.diff(panel, axis=1).ravel())


@pytest.mark.parametrize(("shape", "fix"), [((2, 30), "values.T"), ((40, 2, 30), "swapaxes")])
def test_more_channels_than_steps_gets_one_warning(shape, fix):
    with pytest.warns(tg.TempgenWarning, match=fix) as caught:
        found = dataclasses.replace(tg.Series(np.ones(shape)), stride=2)
    assert found.warnings == tuple(str(one.message) for one in caught)
    assert caught[0].filename == __file__
    assert not dataclasses.replace(found, values=np.ones((50, 30)), starts=0).warnings


def test_an_array_series_imports_neither_pandas_nor_jax():
    code = (
        "import sys, tempgen_jax as tg; tg.Series([1, 2], times=['2024', '2025'], target='x');"
        "assert not {'pandas', 'jax'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
