import jax
import jax.numpy as jnp
import numpy as np
import pytest

import tempgen_jax as tg

KEY = jax.random.key(0)


@pytest.mark.parametrize("scale", ["marginal", "innovation"])
def test_stationary_from_step_zero(scale):
    paths, rhos = 4000, np.array([-0.9, 0.0, 0.95])
    draw = jax.vmap(lambda key, rho: tg.AR1(rho, scale).sample(key, 4)[:, 0], (0, None))
    samples = jax.jit(jax.vmap(draw, (None, 0)))(jax.random.split(KEY, paths), rhos)
    lag = np.abs(np.arange(4) - np.arange(4)[:, None])
    for rho, x in zip(rhos, np.asarray(samples), strict=True):
        variance = 1 if scale == "marginal" else 1 / (1 - rho**2)
        error = np.abs(x.T @ x / paths / variance - rho**lag)
        assert np.all(error < 4 * np.sqrt((1 + rho ** (2 * lag)) / paths))


def test_one_key_gives_every_rho_and_length_the_same_noise():
    noise = np.asarray(tg.AR1(0.0).sample(KEY, 600))
    x = np.asarray(tg.AR1(0.8, "innovation").sample(KEY, 300))
    np.testing.assert_allclose(x[1:] - 0.8 * x[:-1], noise[1:300], atol=1e-5)
    assert len(np.unique(noise)) > 595  # no block of draws repeats


def test_x64_leaves_the_draws_unchanged():
    single = tg.AR1(0.8).sample(KEY, 300)
    with jax.enable_x64():
        double = tg.AR1(0.8).sample(jax.random.key(0), 300)
    assert double.dtype == np.float32
    np.testing.assert_allclose(double, single, atol=1e-6)


def test_stacked_processes_pass_through_jit_and_vmap():
    processes = [tg.AR1(-0.3), tg.AR1(0.8)]
    stacked = jax.tree.map(lambda *rhos: jnp.array(rhos), *processes)
    paths = jax.jit(jax.vmap(lambda process: process.sample(KEY, 300)))(stacked)
    np.testing.assert_allclose(paths, [p.sample(KEY, 300) for p in processes], atol=1e-5)


def test_best_predictor_leaves_errors_uncorrelated_with_the_input():
    process, n = tg.AR1(-0.7), 40_000
    x = process.sample(KEY, n)
    error = np.asarray(x)[3:] - np.asarray(process.best_predictor(x, horizon=3))[:-3]
    assert abs(np.mean(error * np.asarray(x)[:-3])) < 4 * np.sqrt(3 / n)


def test_tau_is_the_sum_of_the_autocorrelations():
    for rho in (-0.9, 0.0, 0.8):
        assert tg.AR1(rho).tau == pytest.approx(1 + 2 * np.sum(rho ** np.arange(1, 500)))


def test_beta_matches_known_values():
    known = {0.01: 0.0031834, 0.1: 0.0320691, 0.2: 0.0653776, 0.4: 0.1402040, 0.5: 0.1846085}
    known |= {0.6: 0.2367162, 0.8: 0.3855556, 0.9: 0.5148819, 0.99: 0.8015101}
    assert {x: tg.AR1(x).beta(1) for x in known} == pytest.approx(known, abs=1e-7)
    assert tg.AR1(0.0).beta([0, 1]).tolist() == [1, 0]


@pytest.mark.parametrize(("rho", "k"), [(0.8, 5), (-0.9, 1), (0.5, 13), (0.5, 14)])
def test_beta_is_the_total_variation_from_independence(rho, k):
    u, step = np.linspace(-8, 8, 801, retstep=True)
    v, r = u[:, None], rho**k
    joint = np.exp(-(u**2 - 2 * r * u * v + v**2) / (2 * (1 - r**2))) / np.sqrt(1 - r**2)
    distance = np.abs(joint - np.exp(-(u**2 + v**2) / 2)).sum() * step**2 / (4 * np.pi)
    assert tg.AR1(rho).beta(k) == pytest.approx(distance, rel=2e-4)


@pytest.mark.parametrize("rho", [0.0, -0.5, 0.9, 0.999999])
def test_beta_falls_and_stays_under_the_envelope(rho):
    k = np.arange(1, 200)
    beta, (constant, rate) = tg.AR1(rho).beta(k), tg.AR1(rho).envelope
    assert np.all(np.diff(beta) <= 0)
    assert np.all((beta >= 0) & (beta <= constant * np.exp(-rate * k)))


@pytest.mark.parametrize("rho", [1, -1.0, 1 - 1e-12, np.nan, "0.5", True, None, [0.2], 10**400])
def test_bad_rho_is_refused(rho):
    with pytest.raises(tg.SettingsError, match="rho"):
        tg.AR1(rho)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: tg.AR1(scale="marginl"), "Did you mean 'marginal'"),
        (lambda: tg.AR1().sample(KEY, 0), "length"),
        (lambda: tg.AR1().sample(0, 10), "random key"),
        (lambda: tg.AR1().sample(jax.random.split(KEY), 10), "vmap"),
        (lambda: tg.AR1().beta(-1), "lag"),
        (lambda: tg.AR1().beta(1.5), "lag"),
    ],
)
def test_bad_arguments_are_refused(call, message):
    with pytest.raises(tg.SettingsError, match=message):
        call()
