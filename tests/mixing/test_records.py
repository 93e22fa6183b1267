"""N_eff of several records, against the exact variance of their pooled mean."""

import dataclasses

import numpy as np
import pytest
from scipy.signal import lfilter

import tempgen_jax as tg
from tempgen_jax.caveats import Cause

RECORDS, TIMES = 20, 1500


def ar(rng, rho, *shape):
    return lfilter([np.sqrt(1 - rho**2)], [1, -rho], rng.normal(size=(*shape, TIMES + 100)))[
        ..., 100:
    ]


def present(layout):
    place, time = np.arange(RECORDS)[:, None] / RECORDS, np.arange(TIMES) / TIMES
    return {
        "balanced": time >= 0 * place,
        "ragged": time >= 0.7 * place,
        "staggered": (time >= 0.84 * place) & (time < 0.84 * place + 0.2),
    }[layout]


def panel(seed, shared, rho, layout):
    """Records of any level and scale, in which a share of the variance is common."""
    rng, seen = np.random.default_rng(seed), present(layout)
    x = np.sqrt(shared) * ar(rng, rho) + np.sqrt(1 - shared) * ar(rng, rho, RECORDS)
    x = rng.lognormal(size=(RECORDS, 1)) * x + 10 * rng.normal(size=(RECORDS, 1))
    sizes = seen.sum(axis=1)
    starts = tuple(sizes.cumsum() - sizes)
    return tg.Series(x[seen], starts=starts, times=np.nonzero(seen)[1], concurrent=True)


def exact(shared, rho, layout):
    seen = present(layout).astype(float)
    covariance = rho ** np.abs(np.subtract.outer(np.arange(TIMES), np.arange(TIMES)))
    common, own = seen.sum(0) @ covariance @ seen.sum(0), np.sum(seen @ covariance * seen)
    return seen.sum() ** 2 / (shared * common + (1 - shared) * own)


@pytest.mark.parametrize("layout", ["balanced", "ragged", "staggered"])
@pytest.mark.parametrize(("shared", "rho"), [(0, 0), (0, 0.6), (0.25, 0.6), (1, 0)])
def test_the_closed_form(shared, rho, layout):
    truth = exact(shared, rho, layout)
    found = [tg.dependence(panel(seed, shared, rho, layout)) for seed in range(20)]
    assert np.median([one.n_eff for one in found]) == pytest.approx(truth, rel=0.15)
    assert sum(one.interval[0] <= truth <= one.interval[1] for one in found) >= 17
    assert sum(one.reliable for one in found) >= 17
    one = found[0]
    assert (one.n, one.n_missing, one.records) == (present(layout).sum(), 0, RECORDS)
    assert one.tau == pytest.approx(one.n / one.n_eff)
    if shared in (0, 1):
        assert (Cause.SHARED_SHOCKS in [text.code for text in one.warnings]) == bool(shared)


def test_copies_add_nothing_to_the_values_or_the_distance():
    x = ar(np.random.default_rng(0), 0.6)
    alone = tg.dependence(x)
    copies = tg.dependence(tg.Series(np.tile(x, (8, 1))[..., None], concurrent=True))
    assert copies.n_eff == pytest.approx(alone.n_eff)
    assert copies.distance_n_eff == pytest.approx(alone.distance_n_eff)


@pytest.mark.parametrize("times", [True, False])
def test_prepared_rows_give_the_same(times):
    series = panel(0, 0.5, 0.6, "balanced")
    series = series if times else dataclasses.replace(series, times=None)
    assert tg.dependence(series.prepared()) == tg.dependence(series)


def test_thinned_records_whose_clocks_are_offset():
    x = ar(np.random.default_rng(0), 0.9)
    rows = np.concatenate([np.arange(first, TIMES) for first in (0, 1, 2)])
    starts = (0, TIMES, 2 * TIMES - 1)
    series = tg.Series(x[rows], starts=starts, times=rows, concurrent=True, stride=3)
    assert tg.dependence(series).n_eff == pytest.approx(tg.dependence(x).n_eff, rel=0.3)


def test_other_records_are_measured_end_to_end():
    x = ar(np.random.default_rng(0), 0.6, 5)
    found = tg.dependence(tg.Series(x[..., None]))
    assert found == dataclasses.replace(tg.dependence(tg.Series(x.ravel())), records=5)


def test_constant_and_mirrored_records():
    x = ar(np.random.default_rng(0), 0.6)
    flat = tg.Series(np.stack([x, 0 * x + 0.1])[..., None], concurrent=True)
    assert tg.dependence(flat).n_eff == pytest.approx(tg.dependence(x).n_eff)
    mirrored = tg.dependence(tg.Series(np.stack([x, -x])[..., None], concurrent=True))
    assert Cause.CAPPED_N_EFF in [text.code for text in mirrored.warnings]
    with pytest.raises(tg.DataError, match="constant within each record"):
        tg.dependence(tg.Series(np.stack([0 * x, 0 * x + 1])[..., None], concurrent=True))
