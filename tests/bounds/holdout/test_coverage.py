"""Certificates miss the true risk at most delta of the time, where the i.i.d. bound does not."""

import numpy as np
import pytest
from scipy import signal, stats

import tempgen_jax as tg
from tempgen_jax.bounds._holdout.certificate import Holdout, running_means

PATHS, DELTA = 2000, 0.05
LIMIT = DELTA + 3 * np.sqrt(DELTA * (1 - DELTA) / PATHS)


def autoregression(rho, n, rng):
    """The loss 1[x > 0.5] is as dependent as the values, which is the hard case."""
    scale = np.where(np.arange(n) > 0, np.sqrt(1 - rho**2), 1)
    losses = [
        signal.lfilter([1], [1, -rho], scale * rng.normal(size=n)) > 0.5 for _ in range(PATHS)
    ]
    return tg.AR1(rho=rho), np.array(losses), stats.norm.sf(0.5)


def sticky_chain(flip, n, rng):
    flips = rng.random((PATHS, n)) < flip
    flips[:, 0] = rng.random(PATHS) < 0.5
    chain = tg.MarkovChain([[1 - flip, flip], [flip, 1 - flip]])
    return chain, np.cumsum(flips, axis=1) % 2 == 1, 0.5


def miss_rate(mixing, losses, risk, method, route):
    holdout = Holdout(tg.Mixing.of(mixing), 0, DELTA, method, route, "before", 1, None)
    tiling = holdout.averaged(losses.shape[1])  # it sees no data, so every path shares it

    def bound(path):
        return holdout.value(tiling, running_means(1.0 * path, tiling.span)[tiling.used])

    public = tg.certify(losses[0], mixing=mixing, window=0, method=method, route=route)
    assert public.terms["bound from all losses"] == pytest.approx(bound(losses[0]))
    # From the luckiest path up, until so many in a row are covered that the rest will be.
    order = np.argsort(losses[:, tiling.used].sum(axis=1))
    assert bound(losses[order[PATHS // 2]]) < 1
    missed = []
    for path in order:
        missed.append(bound(losses[path]) < risk)
        if len(missed) >= 100 and not any(missed[-100:]):
            break
    return sum(missed) / PATHS


@pytest.mark.slow
@pytest.mark.parametrize(
    ("make", "setting", "n"),
    [
        (autoregression, 0.8, 2000),
        (autoregression, 0.95, 10_000),
        (autoregression, 0.99, 50_000),
        (sticky_chain, 0.02, 12_000),
    ],
)
def test_coverage(make, setting, n):
    process, losses, risk = make(setting, n, np.random.default_rng(0))
    routes = ["anchors", "coupling", "slack"] + ["gaussian"] * (make is autoregression)
    for route in routes:
        for method in ("betting", "bernstein", "kl", "hoeffding"):
            assert miss_rate(process, losses, risk, method, route) <= DELTA, (route, method)

    # These two add to the mean loss a width that does not depend on the path.
    delay = tg.bounds.online_delay(process, n, window=0)
    online = tg.bounds.online(np.zeros(n), mixing=process, delay=delay, window=0)
    counting = tg.bounds.finite_class(1, n, mixing=process, window=0)
    for width, used in ((online.value, n - n % delay), (counting.value, n)):
        assert width < 0.5 and np.mean(losses[:, :used].mean(axis=1) + width < risk) <= DELTA

    assert miss_rate(tg.Mixing.independent(), losses, risk, "kl", "auto") > LIMIT


@pytest.mark.slow
def test_tuned_bets_cover_a_skewed_loss_with_few_samples():
    """With independent data no blocking leaves room, so this tests the inequalities alone."""
    rng, risk = np.random.default_rng(1), 0.3 / 3.3
    for method in ("betting", "bernstein"):
        pilot = rng.beta(0.3, 3, 200)
        holdout = Holdout(tg.Mixing.independent(), 0, 0.2, method, "auto", "elsewhere", 1, pilot)
        tiling = holdout.tiling(100)
        bounds = np.array([holdout.value(tiling, rng.beta(0.3, 3, 100)) for _ in range(400)])
        assert np.mean(bounds < risk) <= 0.2 and np.median(bounds) < 1.5 * risk
