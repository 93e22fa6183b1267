import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import fft, signal, stats

import tempgen_jax as tg
from tempgen_jax.stats import mean_over_time
from tempgen_jax.stats._verdicts.spectra import time_error
from tempgen_jax.stats._verdicts.summary import LossSummary

pytestmark = pytest.mark.filterwarnings("ignore::tempgen_jax.errors.TempgenWarning")
PATHS = 300


def ar(rng, rho, n, paths=PATHS):
    noise = rng.normal(size=(paths, n + 500))
    return signal.lfilter([np.sqrt(1 - rho**2)], [1, -rho], noise)[:, 500:]


def squared_garch(rng, n):
    squares, variance = rng.normal(size=(n + 500, PATHS)) ** 2, 1.0
    for row in squares:
        row *= variance
        variance = 0.02 + 0.08 * row + 0.9 * variance
    return squares[500:].T


def rates(paths, truth):
    """The shares of paths whose interval misses, and that are warned of."""
    missed = warned = 0
    for path in paths:
        with warnings.catch_warnings(record=True, action="always") as caught:
            found = mean_over_time(path)
        missed += not found.low <= truth <= found.high
        warned += bool(caught)
    return missed / len(paths), warned / len(paths)


def test_the_reference_values():
    x = np.arange(1, 201) ** 2 % 101 / 101 - 0.45
    found, (se, freedom) = mean_over_time(x), time_error(LossSummary.of(x).cosines, 200)
    assert (found.value, found.se) == pytest.approx((0.0499504950, 0.0293332816), abs=1e-10)
    assert (se, freedom) == pytest.approx((0.0293332816, 9.49051726), abs=1e-8)
    assert found.high - found.value == pytest.approx(stats.t(9.49051726).ppf(0.975) * found.se)


@pytest.mark.parametrize(
    ("n", "horizon", "count"),
    [(3, 1, 2), (24, 1, 19), (999, 1, 44), (1009, 50, 19), (10007, 1, 48)],
)
def test_the_cosines_agree_with_the_fast_transform(n, horizon, count):
    x = np.random.default_rng(n).exponential(size=n)
    turns = np.exp(1j * np.pi * np.outer(np.arange(1, count + 1), np.arange(horizon)) / n)
    expected = fft.dct(x, norm="ortho")[1 : count + 1] / np.abs(turns.mean(axis=1)) / np.sqrt(n)
    np.testing.assert_allclose(LossSummary.of(x, horizon).cosines, expected, atol=1e-12)


@pytest.mark.parametrize(("n", "least_freedom"), [(999, 2), (1000, 4)])
def test_a_loss_reaches_further_up_than_down(n, least_freedom):
    x = np.random.default_rng(0).exponential(size=n) * np.linspace(1, 3, n)
    se, freedom = time_error(LossSummary.of(x).cosines, n)
    u = stats.t(max(freedom, least_freedom)).ppf(0.95) * se / x.mean()
    high = x.mean() * (1 + u * np.exp(u)) + 2 * (x.max() - x.mean()) / n
    found = mean_over_time(x, confidence=0.9)
    assert freedom < 4
    assert (found.low, found.high, found.count) == pytest.approx((x.mean() / np.exp(u), high, n))


@pytest.mark.parametrize(
    ("draw", "truth"),
    [
        (lambda rng: ar(rng, 0, 200), 0),
        (lambda rng: ar(rng, 0.7, 1000), 0),
        (lambda rng: ar(rng, 0.99, 1000), 0),
        (lambda rng: ar(rng, 0.7, 1000) ** 2, 1),
        (lambda rng: squared_garch(rng, 2000), 1),
    ],
)
def test_dependent_series_are_covered_and_seldom_warned_of(draw, truth):
    missed, warned = rates(draw(np.random.default_rng(0)), truth)
    assert missed < 0.05 + 2 * np.sqrt(0.05 * 0.95 / PATHS) and warned < 0.02


def test_independent_values_cost_little_width():
    x = np.random.default_rng(0).normal(size=(100, 2000))
    halves = [found.high - found.value for found in map(mean_over_time, x)]
    assert 1 < np.median(halves) / (1.96 / np.sqrt(2000)) < 1.3


def test_a_drift_is_covered_as_the_mean_over_these_steps():
    rng = np.random.default_rng(0)
    assert rates(rng.exponential(size=(PATHS, 1000)) * np.linspace(1, 2, 1000), 1.5) == (0, 0)


def test_one_step_that_decides_the_mean_is_warned_of():
    x = np.random.default_rng(0).normal(size=1000)
    with pytest.warns(tg.TempgenWarning, match="Too heavy-tailed") as said:
        mean_over_time(np.append(x, 1e4))
    assert said[0].message.args[0].code is tg.Cause.HEAVY_TAILS


def test_rows_that_share_a_date_count_once():
    x = np.random.default_rng(0).normal(size=100)
    dates = pd.date_range("2020", periods=100).repeat(20)
    values = pd.Series(x.repeat(20) + np.tile([-1, 1], 1000), dates)
    for rows in values, values.to_frame(), values.sample(frac=1, random_state=0):
        found = mean_over_time(rows)
        assert (found.high, found.count) == pytest.approx((mean_over_time(x).high, 100))


def test_the_half_widths_over_seeds_and_time_add_in_quadrature():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(4, 1000)) + 0.05 * rng.normal(size=(4, 1))
    time, seeds = mean_over_time(x.mean(0)), tg.stats.mean(x.mean(1))
    half = np.hypot(time.high - time.value, seeds.high - seeds.value)
    assert mean_over_time(x).se == pytest.approx(np.hypot(time.se, seeds.se))
    assert mean_over_time(x).high == pytest.approx(x.mean() + half)
    for same in (x[:1], x[[0, 0, 0]], x[0][:, None], np.insert(x[0], 5, np.nan)):
        assert mean_over_time(same).high == pytest.approx(mean_over_time(x[0]).high, rel=1e-12)


@pytest.mark.parametrize("seeds", [2, 3])
def test_few_seeds_are_covered_when_they_are_the_main_noise(seeds):
    rng, paths = np.random.default_rng(0), 1000
    x = rng.normal(size=(paths, 1, 200)) + 0.7 * rng.normal(size=(paths, seeds, 1))
    assert 0.005 < rates(x, 0)[0] < 0.05 + 2 * np.sqrt(0.05 * 0.95 / paths)


@pytest.mark.parametrize("unit", [1e-200, 1e90])
def test_the_unit_does_not_matter(unit):
    x = np.random.default_rng(0).exponential(size=300)
    assert mean_over_time(x * unit).high / unit == pytest.approx(mean_over_time(x).high)


@pytest.mark.parametrize(
    ("values", "horizon", "message"),
    [
        (range(2), 1, "at least 3 steps, and there are 2"),
        (range(71), 24, "at least 72 steps"),
        ([0.1] * 50, 1, "Every value is 0.1"),
        ([*range(50), np.inf], 1, "infinite at index 50"),
        ([np.nan] * 50, 1, "all missing"),
        ([], 1, "not be empty"),
        (range(50), 0, "horizon must be"),
    ],
)
def test_refusals(values, horizon, message):
    with pytest.raises(tg.TempgenError, match=message):
        mean_over_time(values, horizon)
