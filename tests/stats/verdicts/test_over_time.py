import warnings

import numpy as np
import pytest
from scipy import fft, signal, stats

import tempgen_jax as tg
from tempgen_jax.stats import mean_over_time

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
    found = mean_over_time(np.arange(1, 201) ** 2 % 101 / 101 - 0.45)
    assert (found.value, found.se) == pytest.approx((0.0499504950, 0.0257696138), abs=1e-10)
    assert found.high - found.value == pytest.approx(stats.t(4).ppf(0.975) * found.se)


@pytest.mark.parametrize(
    ("n", "horizon", "cosines"), [(24, 1, 2), (1000, 1, 7), (1009, 50, 5), (100_003, 1, 32)]
)
def test_it_agrees_with_the_fast_cosine_transform(n, horizon, cosines):
    x = np.random.default_rng(n).exponential(size=n)
    se = np.sqrt(np.mean(fft.dct(x, norm="ortho")[1 : cosines + 1] ** 2) / n)
    factor = np.exp(stats.t(cosines).ppf(0.95) * se / x.mean())
    found = mean_over_time(x, horizon, confidence=0.9)
    expected = (se, x.mean() / factor, x.mean() * factor, n)
    assert (found.se, found.low, found.high, found.count) == pytest.approx(expected, rel=1e-10)


@pytest.mark.parametrize(
    ("draw", "truth"),
    [
        (lambda rng: ar(rng, 0, 200), 0),
        (lambda rng: ar(rng, 0.7, 1000), 0),
        (lambda rng: ar(rng, 0.9, 5000), 0),
        (lambda rng: ar(rng, 0.7, 1000) ** 2, 1),
    ],
)
def test_short_memory_is_covered_and_seldom_warned_of(draw, truth):
    missed, warned = rates(draw(np.random.default_rng(0)), truth)
    assert abs(missed - 0.05) < 3 * np.sqrt(0.05 * 0.95 / PATHS) and warned < 0.07


@pytest.mark.parametrize(
    ("draw", "truth", "least"),
    [
        (lambda rng: ar(rng, 0.99, 1000), 0, 0.75),
        (lambda rng: ar(rng, 0.9**0.5, 200) ** 2, 1, 0.65),
        (lambda rng: squared_garch(rng, 1000), 1, 0.7),
        (lambda rng: rng.standard_t(3, (PATHS, 1000)) ** 2, 3, 0.35),
    ],
)
def test_where_it_misses_too_often_it_warns(draw, truth, least):
    missed, warned = rates(draw(np.random.default_rng(0)), truth)
    assert missed > 0.07 and warned > least


def test_a_warning_names_its_cause():
    x = np.random.default_rng(0).normal(size=1000)
    with pytest.warns(tg.TempgenWarning, match="Too dependent"):
        mean_over_time(x + np.linspace(0, 3, 1000))
    with pytest.warns(tg.TempgenWarning, match="Too heavy-tailed"):
        mean_over_time(np.append(x, 1e4))


def test_the_half_widths_over_seeds_and_time_add_in_quadrature():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(4, 1000)) + 0.05 * rng.normal(size=(4, 1))
    time, seeds = mean_over_time(x.mean(0)).se ** 2, x.mean(1).var(ddof=1) / 4
    half = np.sqrt(stats.t([7, 3]).ppf(0.975) ** 2 @ [time, seeds])
    assert mean_over_time(x).se == pytest.approx(np.sqrt(time + seeds))
    assert mean_over_time(x).high == pytest.approx(x.mean() + half)
    for same in (x[:1], x[[0, 0, 0]], x[0][:, None], np.insert(x[0], 5, np.nan)):
        assert mean_over_time(same).high == pytest.approx(mean_over_time(x[0]).high, rel=1e-12)


@pytest.mark.parametrize("seeds", [2, 3])
def test_few_seeds_are_covered_when_they_are_the_main_noise(seeds):
    rng, paths = np.random.default_rng(0), 1000
    x = rng.normal(size=(paths, 1, 200)) + 0.7 * rng.normal(size=(paths, seeds, 1))
    assert 0.005 < rates(x, 0)[0] < 0.05 + 2 * np.sqrt(0.05 * 0.95 / paths)


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_the_unit_does_not_matter(unit):
    x = np.random.default_rng(0).exponential(size=300)
    assert mean_over_time(x * unit).high / unit == pytest.approx(mean_over_time(x).high)


@pytest.mark.parametrize(
    ("values", "horizon", "message"),
    [
        (range(23), 1, "at least 24 steps, and there are 23"),
        (range(100), 24, "at least 192 steps"),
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
