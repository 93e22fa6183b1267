"""No bound vouches for a module that reads outside its window."""

from collections.abc import Callable

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import signal

import tempgen_jax as tg
from tempgen_jax.bounds._pac_bayes.posterior import fingerprint

KEY, PROCESS = jax.random.key(0), tg.AR1(rho=0.8)
X = signal.lfilter([0.6], [1, -0.8], np.random.default_rng(0).normal(size=(3000, 1)), axis=0)


class Centred(nn.Module):
    receptive_field: int = 3

    @nn.compact
    def __call__(self, x):
        return nn.Conv(1, (3,))(x)  # Flax pads both sides


class Recurrent(nn.Module):
    receptive_field: int = 32

    @nn.compact
    def __call__(self, x):
        return nn.Dense(1)(nn.RNN(nn.GRUCell(4, name="cell"))(x))


class Plain(nn.Module):
    body: Callable
    receptive_field: int = 1

    def __call__(self, x):
        return self.body(x)


def lagged(x, lag):
    return jnp.pad(x, ((lag, 0), (0, 0)))[: len(x)]


def running_mean(x):
    sums = jnp.cumsum(x, axis=0)
    return (sums - lagged(sums, 16)) / 16


PEEK = {"params": {"Conv_0": {"kernel": np.float32([[[0]], [[0]], [[1]]]), "bias": np.zeros(1)}}}


@pytest.mark.parametrize(
    "attempt",
    [
        lambda: tg.certify(X, model=Centred(), params=PEEK, mixing=PROCESS),
        lambda: tg.bound("counting", Centred(), PEEK, X, mixing=PROCESS),
        lambda: tg.noise_level(X, model=Centred(), params=PEEK),
        lambda: tg.fit_posterior(KEY, Centred(), X, mixing=PROCESS),
        lambda: tg.certify(X, model=tg.PerChannel(Centred()), params=PEEK, mixing=PROCESS),
    ],
)
def test_a_module_that_reads_its_target_is_refused(attempt):
    with pytest.raises(tg.SettingsError, match="not causal"):
        attempt()


@pytest.mark.slow
def test_the_online_learner_shows_a_module_nothing_but_its_window():
    run = tg.fit_online(KEY, Centred(), X, delay=40)
    assert run.clipped_losses.mean() > 0.08  # the best possible is 0.090


@pytest.mark.slow
def test_a_gru_is_refused_once_its_weights_give_it_a_long_memory():
    model = Recurrent()
    tg.check_causality(model)
    params = jax.jit(model.init)(KEY, np.zeros((32, 1)))
    params["params"]["cell"]["iz"]["bias"] -= 2
    params["params"]["cell"]["hn"]["kernel"] *= 0.5  # it now forgets within its window
    assert tg.certify(X, model=model, params=params, mixing=PROCESS).certified

    params["params"]["cell"]["iz"]["bias"] += 6  # each step keeps 98% of the state
    shifted = np.concatenate([-X[:-32], X[-32:]])
    assert abs(model.apply(params, X) - model.apply(params, shifted))[-1] > 1e-3
    posterior = tg.Posterior(
        params,
        jax.tree.map(lambda w: np.full(w.shape, 1e-3, np.float32), params),
        params,
        1e-3,
        0,
        model,
        1,
        fingerprint(X),
    )
    for attempt in (
        lambda: tg.check_causality(model, params=params),
        lambda: tg.certify(X, model=model, params=params, mixing=PROCESS),
        lambda: tg.certify(X, model=model, params=posterior, mixing=PROCESS),
    ):
        with pytest.raises(tg.SettingsError, match=r"further back.*of 32.*tg\.Windowed"):
            attempt()


@pytest.mark.parametrize(
    ("body", "field"),
    [
        (lambda x: x + lagged(x, 1), 1),
        (lambda x: x + lagged(x, 5000), 3),
        (lambda x: x + lagged(x, 300), 300),
        (lambda x: x + lagged(x, 30_000), 10_000),
        (lambda x: x + 1e-7 * jnp.cumsum(x, axis=0), 3),  # far below the tolerance at each step
        (lambda x: 1000 + x + 0.01 * lagged(x, 3), 3),
        (lambda x: jnp.hstack([1e4 * x[:, :1], x[:, 1:] + 0.01 * lagged(x, 3)[:, 1:]]), 3),
        (lambda x: x + lagged(x - x.mean(axis=1, keepdims=True), 3), 3),  # blind to a shift
        (running_mean, 15),
    ],
)
def test_far_slow_and_small_leaks_are_found(body, field):
    with pytest.raises(tg.SettingsError, match="further back"):
        tg.check_causality(Plain(body, field), 2, params={})


def by_fourier(x):
    size = len(x) + 16
    spectrum = jnp.fft.rfft(x, size, axis=0) * jnp.fft.rfft(jnp.ones((16, 1)), size, axis=0)
    return jnp.fft.irfft(spectrum, size, axis=0)[: len(x)]


@pytest.mark.parametrize(
    ("body", "field", "values"),
    [
        (running_mean, 16, X),
        (running_mean, 16, X + 10),
        (by_fourier, 16, X + 1000),
        (lambda x: lagged(x, 9999), 10_000, X),
        (jnp.log, 1, np.exp(X)),
        (jnp.zeros_like, 1, np.zeros(9)),
    ],
)
def test_rounding_is_no_leak(body, field, values):
    tg.check_causality(Plain(body, field), params={}, values=values)


def test_a_leak_that_only_the_users_values_open_is_found():
    model = Plain(lambda x: jnp.where(x > 50, jnp.roll(x, -1, axis=0), x))
    tg.check_causality(model, params={})
    with pytest.raises(tg.SettingsError, match="not causal"):
        tg.certify(X + 100, model=model, params={}, mixing=PROCESS)


def test_what_cannot_be_checked_is_refused():
    with pytest.raises(tg.SettingsError, match="not finite on these values"):
        tg.check_causality(Plain(jnp.log), params={}, values=-np.ones(9))
    with pytest.raises(tg.DataError, match="no complete row"):
        tg.check_causality(Plain(jnp.log), values=[np.nan] * 9)
