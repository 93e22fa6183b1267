import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import tempgen_jax as tg

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def switching(length, seed, rate=0.01):
    """Uncorrelated values whose scale is 1 or 3, and the exact tau of their size."""
    rng = np.random.default_rng(seed)
    scale = 1 + 2 * ((rng.random(length) < rate).cumsum() % 2)
    slow, total = 2 / np.pi, 5 - 4 * 2 / np.pi  # variances of E(|x| given scale) and of |x|
    return scale * rng.normal(size=length), 1 + slow / total * (1 - 2 * rate) / rate


@pytest.mark.slow
@pytest.mark.parametrize(("length", "missing"), [(20_000, 0), (100_000, 0), (100_000, 0.3)])
def test_the_interval_covers_the_exact_size(length, missing):
    hits = []
    for seed in range(50):
        x, tau = switching(length, seed)
        x[np.random.default_rng(100 + seed).random(length) < missing] = np.nan
        found = tg.dependence(x)
        low, high = found.distance_interval
        truth = length * (1 - missing) / (1 + (1 - missing) * (tau - 1))
        hits.append((low <= truth <= high, found.distance_reliable, high / low < 8))
    assert np.all(np.mean(hits, axis=0) >= 0.86)  # 95% less 3 standard errors


def test_garch_values_are_uncorrelated_and_their_sizes_are_not():
    x, variance = np.random.default_rng(0).normal(size=100_000), 1.0
    for t in range(x.size):
        x[t] *= variance**0.5
        variance = 0.01 + 0.08 * x[t] ** 2 + 0.91 * variance
    found = tg.dependence(x)
    assert found.reliable and found.n_eff > x.size / 2
    batches = np.abs(x - x.mean()).reshape(50, -1)
    assert found.distance_n_eff == pytest.approx(50 * batches.var() / batches.mean(1).var(), 0.5)
    assert found.distance_interval[1] < x.size / 15


def test_two_values_have_one_size():
    x = np.repeat(np.random.default_rng(0).permutation(np.arange(2000) % 2), 3)
    found = tg.dependence(x)
    assert (found.distance_n_eff, found.distance_interval) == (found.n_eff, found.interval)


def test_each_figure_has_its_own_channel_and_its_own_caveats():
    noise = np.random.default_rng(0).normal(size=20_000)
    growing = noise * np.linspace(1, 2, noise.size)
    found = tg.dependence(pd.DataFrame({"slow": lfilter([1], [1, -0.5], noise), "wider": growing}))
    assert (found.column, found.reliable, found.warnings) == ("slow", True, ())
    assert found.distance_n_eff == tg.dependence(growing).distance_n_eff
    assert not found.distance_reliable
    assert found.distance_warnings == (
        "Column 'wider': The distance from the mean does not settle.",
    )
