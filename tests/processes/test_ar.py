import jax
import numpy as np
import pytest
import scipy.linalg

import tempgen_jax as tg

VAR2 = [[[0.5, 0.4], [-0.3, 0.2]], [[0.1, 0.0], [0.5, 0.3]]]
COVARIANCE = [[1.0, 0.6], [0.6, 2.0]]
CASES = [([1.6, -0.64], 1.0), ([0.0, 0.0, -0.8], 2.0), (VAR2, COVARIANCE), ([0.0, 0.0], 1.0)]


def responses(coefficients, count=700):
    """The moving-average weights, straight from the recursion."""
    a = np.array(coefficients)
    a = a.reshape(-1, 1, 1) if a.ndim == 1 else a
    psi = [np.eye(a.shape[1])]
    for t in range(1, count):
        psi.append(sum(a[j] @ psi[t - 1 - j] for j in range(min(t, len(a)))))
    return np.array(psi)


def covariance_of(coefficients, noise, length):
    """Of `length` consecutive values."""
    psi = responses(coefficients)
    driven = psi @ np.atleast_2d(noise)
    gamma = np.array([np.einsum("tij,tkj->ik", driven[k:], psi[: 700 - k]) for k in range(length)])
    both = np.concatenate([gamma[:0:-1].swapaxes(1, 2), gamma])
    blocks = both[np.subtract.outer(np.arange(length), np.arange(length)) + length - 1]
    return blocks.swapaxes(1, 2).reshape(length * psi.shape[1], -1)


def dense_tau(coefficients, noise, window, count):
    gamma = covariance_of(coefficients, noise, count + window)
    d = len(gamma) // (count + window)
    size, total = d * (window + 1), np.zeros_like(gamma)
    for t in range(0, d * count, d):
        total[t : t + size, t : t + size] += np.linalg.inv(gamma[:size, :size])
    root = np.linalg.cholesky(gamma)
    return np.linalg.eigvalsh(root.T @ total @ root)[-1]


@pytest.mark.parametrize(("coefficients", "noise"), [CASES[0], CASES[2]])
def test_paths_are_stationary_from_step_zero(coefficients, noise):
    process, count = tg.AR(coefficients, noise), 4000
    keys = jax.random.split(jax.random.key(0), count)
    paths = np.reshape(jax.jit(jax.vmap(lambda key: process.sample(key, 5)))(keys), (count, -1))
    gamma = covariance_of(coefficients, noise, 5)
    # Whitened, so that the small innovations are checked as closely as the large values.
    white = np.linalg.solve(np.linalg.cholesky(gamma), paths.T)
    assert np.abs(white @ white.T / count - np.eye(len(gamma))).max() < 4.5 * (2 / count) ** 0.5


@pytest.mark.slow
def test_order_one_is_ar1_and_marginal_scale_has_variance_one():
    sample = jax.jit(lambda process: process.sample(jax.random.key(1), 300))
    for scale in ("marginal", "innovation"):
        expected = sample(tg.AR1(0.8, scale))
        np.testing.assert_allclose(sample(tg.AR([0.8], scale=scale)), expected, atol=1e-5)
    ratio = sample(tg.AR(VAR2, scale="innovation")) / sample(tg.AR(VAR2))
    assert np.median(ratio) ** 2 == pytest.approx(np.trace(covariance_of(VAR2, np.eye(2), 1)) / 2)
    lags = np.arange(60)
    assert np.all(tg.AR([-0.9]).beta(lags) >= tg.AR1(-0.9).beta(lags))
    assert tg.AR([0.8]).envelope == pytest.approx(tg.AR1(0.8).envelope)


@pytest.mark.parametrize("horizon", [1, 4])
def test_the_best_predictor_is_the_gaussian_conditional_mean(horizon):
    gamma = covariance_of(VAR2, COVARIANCE, 6 + horizon)
    x = np.random.default_rng(0).normal(size=(6, 2)).astype(np.float32)
    expected = gamma[-2:, :12] @ np.linalg.solve(gamma[:12, :12], x.ravel())
    found = jax.jit(lambda p: p.best_predictor(x, horizon))(tg.AR(VAR2, COVARIANCE))
    np.testing.assert_allclose(found[-1], expected, atol=1e-5)


@pytest.mark.parametrize(("coefficients", "noise"), CASES)
def test_tau_beta_and_the_envelope_match_the_covariances(coefficients, noise):
    process, gamma = tg.AR(coefficients, noise), covariance_of(coefficients, noise, 300)
    d = process.channels
    taus = [2 * gamma[i, i::d].sum() / gamma[i, i] - 1 for i in range(d)]
    assert process.tau == pytest.approx(max(taus))
    size = 6 * d  # more past and future than the order
    root = np.linalg.inv(np.linalg.cholesky(gamma[:size, :size]))
    for k in (1, 2, 5, 20, 45):
        cross = gamma[:size, (5 + k) * d :][:, :size]
        x = scipy.linalg.svdvals(root @ cross @ root.T)
        hellinger = np.sqrt(-np.expm1(np.sum(np.log1p(-(x**2)) / 2 - np.log1p(-(x**2) / 4))))
        assert tg.AR1(x[0]).beta(1) <= hellinger <= process.beta(k) * (1 + 1e-6)
        assert process.beta(k) <= (1.1 if hellinger < 0.1 else 2) * hellinger + 1e-12
        scale, rate = process.envelope
        assert np.linalg.norm(x) <= scale * np.exp(-rate * k) * (1 + 1e-6)


@pytest.mark.parametrize(
    ("coefficients", "window", "finite", "limit"),
    [([0, 0.9], 0, 17.872, 19), ([1.6, -0.64], 5, 21.911, 22), ([1, -0.5], 5, 10.151, 10.162)],
)
def test_the_gaussian_tau_of_ar2(coefficients, window, finite, limit):
    assert dense_tau(coefficients, 1.0, window, 200) == pytest.approx(finite, abs=1e-3)
    assert tg.AR(coefficients).gaussian_tau(window) == pytest.approx(limit, abs=1e-3)


@pytest.mark.parametrize(("coefficients", "noise"), CASES)
@pytest.mark.parametrize("window", [0, 1, 7])
def test_the_gaussian_tau_is_just_above_the_dense_eigenvalue(coefficients, noise, window):
    dense = dense_tau(coefficients, noise, window, 250)
    assert dense <= tg.AR(coefficients, noise).gaussian_tau(window) <= 1.04 * dense


def test_the_gaussian_tau_finds_a_peak_that_a_grid_would_miss():
    radius, angle = 0.99999, 1.2345
    a, b = 2 * radius * np.cos(angle), -(radius**2)
    variance = (1 - b) / ((1 + b) * ((1 - b) ** 2 - a**2))
    peak = 1 / ((1 - radius**2) * np.sin(angle)) ** 2 / variance
    assert peak <= tg.AR([a, b]).gaussian_tau(0) <= peak * (1 + 1e-6)
    assert tg.AR([-0.6]).gaussian_tau(5000) == pytest.approx(5004)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"coefficients": [0.5, 0.5]}, "unstable"),
        ({"coefficients": [[0.9, 0.5], [0.5, 0.9]]}, "unstable"),
        ({"coefficients": -np.poly([0.97] * 8)[1:]}, "unstable"),
        ({"coefficients": []}, "finite numbers"),
        ({"coefficients": [np.nan]}, "finite numbers"),
        ({"coefficients": ["0.5"]}, "finite numbers"),
        ({"coefficients": [[0.5, 0.1]]}, "square"),
        ({"coefficients": [[0.5, 0.1], [0.1]]}, "same length"),
        ({"coefficients": [0.0] * 257}, "limit is 256"),
        ({"coefficients": VAR2, "covariance": [[1, 2], [2, 1]]}, "positive definite"),
        ({"coefficients": VAR2, "covariance": [[1, 0.5], [0, 1]]}, "symmetric"),
        ({"coefficients": VAR2, "covariance": [[1]]}, "2 x 2"),
        ({"coefficients": [0.5], "scale": "unit"}, "marginal"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(tg.SettingsError, match=message):
        tg.AR(**settings)
