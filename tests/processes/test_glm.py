import jax
import numpy as np
import pytest

import tempgen_jax as tg

A = np.array([[0.8, 0.3], [-0.2, 0.7]])
PROCESS = tg.StableGLM(matrix=A, negative_slope=0.2, noise=0.5)


def advance(states, random):
    inputs = states @ A.T
    return np.where(inputs > 0, inputs, 0.2 * inputs) + 0.5 * random.normal(size=states.shape)


def test_the_default_matrix_has_the_published_spectrum():
    weights = tg.StableGLM().weights
    np.testing.assert_allclose(np.linalg.eigvalsh(weights), [0.3] * 13 + [0.9] * 12)
    assert np.abs(weights - tg.StableGLM(matrix_seed=1).weights).max() > 0.05


@pytest.mark.slow
def test_the_first_rows_have_the_law_of_a_long_run():
    random, count = np.random.default_rng(0), 5000
    keys = jax.random.split(jax.random.key(0), count)
    paths = np.asarray(jax.jit(jax.vmap(lambda key: PROCESS.sample(key, 2)))(keys))
    late = np.zeros((count, 2))
    for _ in range(100):
        late = advance(late, random)
    later = advance(late, random)
    ours, theirs = (np.c_[x, x**2, y, x * y] for x, y in (paths.swapaxes(0, 1), (late, later)))
    assert np.all(np.abs(ours.mean(0) - theirs.mean(0)) < 4 * theirs.std(0) * (2 / count) ** 0.5)


def test_a_given_start_is_row_zero_and_is_forgotten():
    key, sample = jax.random.key(0), jax.jit(PROCESS.sample, static_argnums=1)
    path = np.asarray(sample(key, 200, start=np.array([9.0, -9.0])))
    assert path[0].tolist() == [9, -9]
    np.testing.assert_allclose(path[150:], sample(key, 200)[150:], atol=1e-5)
    with pytest.raises(tg.SettingsError, match="start must have shape"):
        PROCESS.sample(key, 200, start=[1.0])


@pytest.mark.parametrize("horizon", [1, 2])
def test_the_best_predictor_is_the_simulated_mean(horizon):
    random, x = np.random.default_rng(0), np.array([[0.3, -0.6]], np.float32)
    states = x.repeat(200_000, axis=0)
    for _ in range(horizon):
        states = advance(states, random)
    error = jax.jit(lambda p: p.best_predictor(x, horizon))(PROCESS)[0] - states.mean(axis=0)
    assert np.all(np.abs(error) < 4 * states.std(axis=0) / len(states) ** 0.5)


def test_tau_matches_the_variance_of_means_and_the_linear_case():
    random, states, total = np.random.default_rng(0), np.zeros((4000, 2)), 0
    for step in range(1100):
        states = advance(states, random)
        total += states * (step >= 100)
    assert PROCESS.tau == pytest.approx(np.max(total.var(0) / 1000 / states.var(0)), rel=0.12)
    linear = tg.StableGLM(matrix=A, negative_slope=1)
    assert linear.tau == pytest.approx(tg.AR(A).tau, rel=0.1)
    assert tg.StableGLM(dimension=1, rho=0).tau == 1


@pytest.mark.parametrize("rho", [0, 0.3, 0.99])
def test_beta_is_above_the_exact_one_of_the_linear_case(rho):
    lags = np.arange(300)
    assert np.all(tg.StableGLM(1, rho, negative_slope=1).beta(lags) >= tg.AR1(rho).beta(lags))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"rho": 1}, "rho"),
        ({"negative_slope": 2}, "negative_slope"),
        ({"noise": 0}, "noise"),
        ({"dimension": 10**6}, "dimension"),
        ({"matrix": [[0.5, 2], [0, 0.5]]}, "unstable"),
        ({"matrix": A, "rho": 0.5}, "not both"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(tg.SettingsError, match=message):
        tg.StableGLM(**settings)
