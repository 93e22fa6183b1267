import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.signal import fftconvolve, lfilter

import tempgen_jax as tg
from tempgen_jax.mixing._reliability import _MEMORIES, _least_costs

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
N = 16_384


def arfima(d, rng):
    lags = np.arange(1, 4 * N)
    weights = np.cumprod(np.r_[1, (lags - 1 + d) / lags])
    return fftconvolve(rng.normal(size=5 * N - 1), weights, "valid")


@pytest.mark.slow
@pytest.mark.parametrize("d", [0.2, 0.3, 0.4])
def test_long_memory_is_unreliable(d):
    rng = np.random.default_rng(0)
    found = [tg.dependence(arfima(d, rng)) for _ in range(80)]
    assert np.mean([not one.reliable for one in found]) >= 0.85
    assert np.mean(["long memory" in "".join(one.warnings) for one in found]) > 0.5


@pytest.mark.slow
def test_two_thousand_values_show_it_and_the_distance_inherits_it():
    rng = np.random.default_rng(0)
    found = [tg.dependence(arfima(0.3, rng)[:2000]) for _ in range(60)]
    assert np.mean([not (one.reliable or one.distance_reliable) for one in found]) >= 0.85


@pytest.mark.slow
@pytest.mark.parametrize("rho", [0, 0.5, 0.8, 0.95])
def test_short_memory_seldom_gets_a_warning(rho):
    paths = lfilter([1], [1, -rho], np.random.default_rng(1).normal(size=(100, N + 200)))[:, 200:]
    assert np.mean([not tg.dependence(x).reliable for x in paths]) <= 0.05


@pytest.mark.parametrize(
    ("ma", "ar"),
    [*(([1] * size, [1]) for size in (10, 20, 40, 100)), ([1], [1, -1.94, 0.9409])],
    ids=["mean of 10", "mean of 20", "mean of 40", "mean of 100", "double root"],
)
def test_a_smoothed_series_has_no_long_memory(ma, ar):
    paths = lfilter(ma, ar, np.random.default_rng(4).normal(size=(40, N + 500)))[:, 500:]
    assert sum("long memory" in "".join(tg.dependence(x).warnings) for x in paths) <= 4


@pytest.mark.slow
def test_one_long_hole_is_no_long_memory():
    paths = lfilter([1], [1, -0.8], np.random.default_rng(2).normal(size=(100, N)))
    paths[:, 2000:-100] = np.nan
    assert np.mean([not tg.dependence(x).reliable for x in paths]) <= 0.05


@pytest.mark.parametrize(("corner", "floor"), [(0.01, 1e-3), (0.2, 0.5), (3, 0)])
def test_the_grid_finds_what_an_optimiser_does(corner, floor):
    f = np.arange(1, 501) / 500
    power = np.random.default_rng(3).exponential(1 / (1 + (f / corner) ** 2) + floor)

    def cost(p, d):
        shape = f ** (-2 * d) * (1 / (1 + (f / np.exp(p[0])) ** 2) + np.exp(p[1]))
        return f.size * np.log(np.sum(power / shape)) + np.log(shape).sum()

    starts, bounds = ([-5, -2], [-3, -6], [-1, 0], [1, -4]), [(-9, 3), (-15, 5)]
    best = [min(minimize(cost, s, (d,), bounds=bounds).fun for s in starts) for d in _MEMORIES]
    assert _least_costs(f, power, np.ones(f.size)) == pytest.approx(best, abs=0.25)
