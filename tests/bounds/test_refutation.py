"""Data that rule out the stated mixing get no certificate, and data that follow it do."""

import jax
import numpy as np
import pytest
from scipy import signal

import tempgen_jax as tg
from tempgen_jax.bounds._refutation import longest_time, refutation

N, WHITE = 16_384, tg.AR1(rho=0.0)
ZERO = {"params": {"readout": {"kernel": np.zeros((1, 1, 1), np.float32)}}}


def autoregression(rho, rng, n=N):
    scale = np.where(np.arange(n) > 0, np.sqrt(1 - rho**2), 1)
    return signal.lfilter([1], [1, -rho], scale * rng.normal(size=n))


def garch(rng):
    x, variance = rng.normal(size=N), 1.0
    for t in range(N):
        x[t] *= variance**0.5
        variance = 0.01 + 0.08 * x[t] ** 2 + 0.91 * variance
    return x


def switching(rng):
    return np.where(np.cumsum(rng.random(N) < 0.001) % 2, 1.3, 0.55) * rng.normal(size=N)


def long_memory(rng):
    weights = np.cumprod(np.append(1, 1 - 0.6 / np.arange(1, N)))  # d = 0.4
    return signal.fftconvolve(rng.normal(size=2 * N), weights, "valid") / np.linalg.norm(weights)


@pytest.mark.parametrize("sample", [garch, switching, long_memory])
def test_dependent_losses_refute_independence(sample):
    rng = np.random.default_rng(0)
    for _ in range(3):
        found = tg.certify(np.minimum(1, sample(rng) ** 2 / 4), window=1, mixing=WHITE, trivial=1)
        assert not found.certified and found.refuted.startswith("the losses are worth at most")
    assert found.refuted in str(found).splitlines()[0] and "tg.monitor" in str(found)
    assert "ertificate" not in str(found) and "beats" not in str(found)


def test_values_refute_what_the_losses_of_a_good_model_hide():
    x, model = autoregression(0.99, np.random.default_rng(0)), tg.Linear(lags=1)
    params = jax.tree.map(lambda w: w + 0.99, ZERO)
    losses = np.minimum(1, (x[1:] - 0.99 * x[:-1]) ** 2 / 4)
    for mixing in (WHITE, tg.AR1(rho=0.9), tg.AR1(rho=0.99)):
        for found in (
            tg.certify(x, model=model, params=params, mixing=mixing),
            tg.bound("counting", model, params, x, mixing=mixing),
            tg.bounds.online(losses, mixing=mixing, delay=2000, window=1, values=x),
        ):
            assert found.certified == (mixing.rho == 0.99)
            assert found.certified or not found.beats_trivial
    assert "not tested" in str(tg.bounds.online(losses, mixing=WHITE, delay=2, window=1))


@pytest.mark.slow
def test_a_posterior_is_tested_too():
    x, model = autoregression(0.99, np.random.default_rng(0), 4000), tg.Linear(lags=1)
    posterior = tg.fit_posterior(jax.random.key(0), model, x, mixing=WHITE, steps=1, prefix=0)
    assert tg.certify(x, model=model, params=posterior, mixing=WHITE).refuted


def test_one_channel_of_clustered_variance_is_enough():
    rng = np.random.default_rng(0)
    rows = np.stack([rng.normal(size=N), garch(rng)], axis=1)
    assert "distances of the values of channel 1" in refutation(tg.Mixing.of(WHITE), 1, {}, rows)


def test_the_limit_is_met_by_a_sticky_coin():
    """Its beta is 0.9^k / 2, its variance 1/4 and its autocorrelation time 19."""
    mixing = tg.Mixing.exponential(-np.log(0.9), 0.5)
    assert 19 <= longest_time(mixing, 0, 0.25, N) < 19.5
    assert longest_time(tg.Mixing.independent(), 15, 0.01, N) == 31
    assert longest_time(tg.Mixing.of(tg.AR1(rho=0.8)), 15, 0.01, N) == pytest.approx(24)


@pytest.mark.parametrize("n", [30, 150, 2000])
def test_true_assumptions_on_their_very_limit_stand(n):
    rng, independent = np.random.default_rng(0), tg.Mixing.independent()
    coin, alarms = tg.Mixing.exponential(-np.log(0.9), 0.5), []
    for _ in range(25):
        alarms += [
            refutation(independent, 0, {"rare": 1.0 * (rng.random(n) < 3 / n)}),
            refutation(independent, 0, {"uniform": rng.random(n)}),
            refutation(coin, 0, {"sticky": np.cumsum(rng.random(n) < 0.05) % 2.0}),
            refutation(tg.Mixing.of(tg.AR1(0.8)), 0, {}, autoregression(0.8, rng, n)[:, None]),
        ]
    assert sum(alarm is not None for alarm in alarms) <= 2


def test_a_steady_rise_refutes_independence_and_no_rise_does_not():
    random, independent = np.random.default_rng(0), tg.Mixing.independent()
    for rise, refuted in ((0.0, 0), (0.17, 20)):
        paths = random.random((20, 4000)) < 0.2 + np.linspace(0, rise, 4000)
        bounds = [tg.certify(x, mixing=independent, window=0, method="hoeffding") for x in paths]
        assert sum(not bound.certified for bound in bounds) == refuted
