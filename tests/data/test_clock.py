"""Times are continued as pandas continues them, and scales are as their formulas say."""

import numpy as np
import pandas as pd
import pytest

import tempgen_jax as tg
from tempgen_jax.data import as_ticks, clock_of


@pytest.mark.parametrize("zone", [None, "Europe/Oslo", "America/New_York"])
@pytest.mark.parametrize(
    "step", ["15min", "h", "D", "B", "bh", "W", "28D", "30D", "MS", "ME", "QS", "QE", "YS", "YE"]
)
def test_dates_follow_their_calendar(step, zone):
    count = 40 if step[0] in "QY" else 200
    end = (
        "2024-04-12 09:00" if step != "bh" else "2024-07-12 16:00"
    )  # some cross a change of the clocks
    dates = pd.date_range(end=end, periods=count + 30, freq=step, tz=zone)
    count = len(dates) - 30
    series = tg.read(pd.Series(np.arange(count) % 7 * 1.5, dates[:count], name="x"))
    dates = dates if series.zone else dates.tz_localize(None)  # the reader takes midnights as days
    clock, ahead = clock_of(series), np.arange(1, 31)
    last = as_ticks(series.times)[[-1] * 30]
    assert list(clock.after(last, ahead, series.zone)) == list(dates[count:])
    later = as_ticks(dates[count:].to_numpy("datetime64[us]"))
    assert clock.between(last, later, series.zone).tolist() == ahead.tolist()


def test_a_files_latest_offset_goes_on(tmp_path):
    dates = pd.date_range("2020-01-01 09:00", periods=21, freq="MS", tz="Europe/Oslo")
    pd.DataFrame({"time": dates[:19], "x": np.arange(19) % 3}).to_csv(tmp_path / "x", index=False)
    series = tg.read(tmp_path / "x")
    made = clock_of(series).after(as_ticks(series.times)[[-1, -1]], np.array([1, 2]), series.zone)
    assert series.zone == "+02:00" and list(made) == list(dates[19:])


@pytest.mark.parametrize(
    "times", [np.arange(0, 60, 5), np.arange(12) / 8, np.arange(12).astype("m8[s]")]
)
def test_numbers_and_durations_go_on(times):
    series = tg.Series(np.arange(10.0), times=times[:10])
    made = clock_of(series).after(as_ticks(series.times)[[-1, -1]], np.array([1, 2]), None)
    assert (made == times[10:]).all() and made.dtype.kind == times.dtype.kind


def test_the_naive_scale_is_the_mean_change_over_a_season_in_the_training_rows():
    values = np.random.default_rng(0).normal(size=(3, 100, 1)) * [[[1]], [[10]], [[100]]]
    for settings in ({"split_by": "time"}, {"split_by": "record"}):
        parts = tg.split(tg.Series(values, scaling="naive:4", **settings))
        seen = values[:, :78] if settings["split_by"] == "time" else values[None, :2]
        changes = np.abs(seen[..., 4:, 0] - seen[..., :-4, 0]).reshape(len(seen), -1)
        np.testing.assert_allclose(parts.scale.ravel(), changes.mean(axis=1))
    assert tg.split(tg.Series([1, 5] * 50, scaling="naive:2")).scale == 2  # no error: the deviation
    with pytest.raises(tg.SettingsError, match="season in rows"):
        tg.Series(values, scaling="naive:0")
