import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import tempgen_jax as tg
from tempgen_jax.mixing import Season, diagnose, find_season


def cyclic(period, rows, seed=0, trend=0.0):
    """A smooth cycle under red noise, whose correlation peaks a little early."""
    noise = lfilter([1], [1, -0.9], np.random.default_rng(seed).normal(size=rows))
    return 5 * np.sin(2 * np.pi * np.arange(rows) / period) + noise + trend * np.arange(rows)


def dated(values, freq):
    return tg.Series(values, times=pd.date_range("2001-01-01", periods=len(values), freq=freq))


@pytest.mark.parametrize("trend", [0, 0.01])
@pytest.mark.parametrize(("period", "freq"), [(96, "15min"), (144, "10min"), (288, "5min")])
def test_a_day_is_exact_with_a_clock_and_without(period, freq, trend):
    for seed in range(3):
        values = cyclic(period, 40 * period + 17, seed, trend)
        assert find_season(dated(values, freq)) == Season(period, "a day")
        assert find_season(tg.Series(values)) == Season(period)
        assert trend or round(next(diagnose(values)).period) == period


@pytest.mark.parametrize(
    ("period", "freq", "season"),
    [
        (7, "D", Season(7, "a week")),
        (5, "B", Season(5, "a week")),
        (168, "h", Season(168, "a week")),
        (365.2425 / 7, "W", Season(52, "a year")),
        (12, "MS", Season(12, "a year")),
        (4, "QS", Season(4, "a year")),
        (37, "h", Season(37)),
    ],
)
def test_the_clock_names_only_what_the_data_confirm(period, freq, season):
    assert find_season(dated(cyclic(period, round(30 * period)), freq)) == season


def test_a_week_replaces_the_day_only_if_it_repeats_better():
    hours = np.arange(24 * 7 * 20)
    daily = cyclic(24, hours.size)
    weekend = hours // 24 % 7 >= 5
    assert find_season(dated(daily, "h")).rows == 24
    assert find_season(dated(daily - 10 * weekend, "h")).rows == 168


@pytest.mark.parametrize(("freq", "rows"), [("h", 2000), ("D", 1500), ("MS", 100)])
def test_noise_and_random_walks_have_none(freq, rows):
    noise = np.random.default_rng(0).normal(size=(20, rows))
    assert not any(find_season(dated(x, freq)) for x in [*noise, *noise.cumsum(axis=1)])
    assert find_season(dated(np.arange(float(rows)), freq)) is None


def test_one_column_of_eight_is_outvoted():
    values = np.random.default_rng(0).normal(size=(3000, 8))
    values[:, 0] = cyclic(71, 3000)
    assert find_season(tg.Series(values)) is None
    assert find_season(tg.Series(values[:, :2])) == Season(71)


@pytest.mark.parametrize(
    ("file", "rows"),
    [
        ("airline_passengers", 12),
        ("co2_weekly", 52),
        ("ETTh1", 24),
        ("exchange_rate", None),
        ("fred_DGS10_dot", None),
    ],
)
def test_real_files(real_data, file, rows):
    path = real_data / f"csv/{file}.csv"
    series = tg.read(path, tg.columns(path))
    for part in (series, tg.split(series).as_series("train")):
        assert (find_season(part) or [None])[0] == rows
