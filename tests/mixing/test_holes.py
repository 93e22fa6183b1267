import dataclasses

import numpy as np
import pytest
from scipy.signal import lfilter

import tempgen_jax as tg

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def holed(rho, missing, rng):
    """An AR(1) path with holes, and the exact N_eff of its observed values."""
    seen = 1.0 * (rng.random(6000) >= missing)
    x = np.where(seen, lfilter([1], [1, -rho], rng.normal(size=6100))[100:], np.nan)
    return x, seen.sum() ** 2 / (2 * seen @ lfilter([1], [1, -rho], seen) - seen.sum())


@pytest.mark.slow
@pytest.mark.parametrize("rho", [0.5, 0.9])
@pytest.mark.parametrize("missing", [0.02, 0.1, 0.5, 0.85])
def test_the_interval_covers_at_any_share_missing(rho, missing):
    rng = np.random.default_rng(7)
    paths = [holed(rho, missing, rng) for _ in range(150)]
    low, high = np.transpose([tg.dependence(x).interval for x, _ in paths])
    truth = np.array([size for _, size in paths])
    assert np.mean((low <= truth) & (truth <= high)) >= 0.92
    assert np.median(high / low) < 3


@pytest.mark.parametrize("missing", [0.7, 0.85, 0.93])
def test_tau_of_a_sparse_series_is_near_the_truth_or_has_a_warning(missing):
    rng = np.random.default_rng(0)
    found = [tg.dependence(holed(0.9, missing, rng)[0]) for _ in range(60)]
    assert np.mean([not one.reliable or 19 / 2 < one.tau < 19 * 2 for one in found]) >= 0.9
    assert missing > 0.9 or np.mean([one.reliable for one in found]) >= 0.8


@pytest.mark.parametrize("stride", [1, 2])
def test_nothing_is_missing_between_records(stride):
    rows = lfilter([1], [1, -0.5], np.random.default_rng(0).normal(size=(50, 120)))
    series = dataclasses.replace(tg.Series.join(map(tg.Series, rows)), stride=stride)
    found = tg.dependence(series)
    assert (found.n, found.n_missing) == (6000 / stride, 0)
    assert found.tau == pytest.approx(found.n / found.n_eff)
    rows[3, 10] = np.nan
    assert tg.dependence(tg.Series(rows[..., None])).n_missing == 1
