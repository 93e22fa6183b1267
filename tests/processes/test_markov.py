import jax
import numpy as np
import pytest

import tempgen_jax as tg

P = np.array([[0.1, 0.9, 0.0], [0.0, 0.6, 0.4], [0.7, 0.1, 0.2]])  # not reversible
VALUES = np.array([[-1.0, 2.0], [0.5, 2.0], [3.0, 0.0]])
PI = np.linalg.matrix_power(P, 500)[0]
CHAIN = tg.MarkovChain(P, VALUES)


def test_the_first_steps_have_the_stationary_law():
    chain, count = tg.MarkovChain(P), 10_000
    keys = jax.random.split(jax.random.key(0), count)
    paths = np.asarray(jax.jit(jax.vmap(lambda key: chain.sample(key, 3)[:, 0]))(keys), int)
    found = np.bincount(paths @ [9, 3, 1], minlength=27) / count
    expected = np.einsum("i,ij,jk->ijk", PI, P, P).ravel()
    assert np.all(np.abs(found - expected) <= 4 * np.sqrt(expected / count))


def test_the_known_truth_matches_matrix_powers():
    powers = np.array([np.linalg.matrix_power(P, k) for k in range(200)])
    beta = np.abs(powers - PI).sum(axis=2) @ PI / 2
    np.testing.assert_allclose(CHAIN.stationary, PI)
    np.testing.assert_allclose(CHAIN.beta(np.arange(200)), beta, atol=1e-13)
    scale, rate = CHAIN.envelope
    assert np.all(beta[1:] <= scale * np.exp(-rate * np.arange(1, 200)) + 1e-13)
    centred = VALUES - PI @ VALUES
    covariances = np.einsum("i,ic,kij,jc->kc", PI, centred, powers, centred)
    assert CHAIN.tau == pytest.approx(np.max(2 * covariances.sum(axis=0) / covariances[0] - 1))
    assert CHAIN.gaussian_tau(3) is None
    found = jax.jit(lambda chain: chain.best_predictor(VALUES[::-1], 3))(CHAIN)
    np.testing.assert_allclose(found, (powers[3] @ VALUES)[::-1], atol=1e-6)


@pytest.mark.parametrize(("e", "f"), [(0.05, 0.2), (0.9, 0.8), (1e-6, 3e-6), (0.5, 0.5)])
def test_two_states_match_the_closed_form_far_below_rounding(e, f):
    lags = np.unique(np.geomspace(1, 2**50, 300).round())
    expected = 2 * e * f / (e + f) ** 2 * abs(1 - e - f) ** lags
    found = tg.MarkovChain([[1 - e, e], [f, 1 - f]]).beta(lags)
    np.testing.assert_allclose(found, expected, rtol=1e-7, atol=1e-40)


@pytest.mark.parametrize(
    ("transition", "values", "message"),
    [
        ([[0.5, 0.4], [0.5, 0.5]], None, "not stochastic: row 0 sums to 0.9"),
        ([[0.5, 0.5], [1.5, -0.5]], None, "row 1 has a negative"),
        ([[0.5, 0.5], [0, 1]], None, "reducible: state 1 never reaches state 0"),
        (np.roll(np.eye(3), 1, axis=1), None, "period 3"),
        ([[1, 1e-9], [1e-9, 1]], None, "nearly reducible"),
        ([[1.0]], None, "one state"),
        ([0.5, 0.5], None, "square"),
        (P, [1, 2], "each of the 3 states"),
        (P, [1, 1, 1], "constant"),
    ],
)
def test_bad_settings_are_refused(transition, values, message):
    with pytest.raises(tg.SettingsError, match=message):
        tg.MarkovChain(transition, values)
