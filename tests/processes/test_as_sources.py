"""What the processes with array settings have in common."""

import dataclasses

import jax
import numpy as np
import pytest

import tempgen_jax as tg

TRAINING = tg.Training(steps=200, chunk=64, context=8, test_size=4000, learning_rate=0.02)
STICKY, LOOSE = [[0.9, 0.1], [0.1, 0.9]], [[0.7, 0.3], [0.3, 0.7]]
# A process, an axis, and the best predictor's loss at each value of it.
CASES = [
    (tg.AR([0.5, 0.2], covariance=2), "coefficients", [[0.5, 0.2], [1.0, -0.5]], [2, 2]),
    (tg.MarkovChain(STICKY, [-1, 1]), "transition", [STICKY, LOOSE], [0.36, 0.84]),
    (tg.StableGLM(2, negative_slope=0.9, noise=1), "rho", [0.5, 0.9], [2, 2]),
]
EACH = pytest.mark.parametrize(("process", "axis", "values", "losses"), CASES)


@pytest.mark.slow
@EACH
def test_an_axis_over_the_numbers_is_one_program(process, axis, values, losses):
    arguments = {"over": {axis: values, "n_eff": [500]}, "seeds": 2}
    assert tg.plan(process, tg.Linear(lags=2), TRAINING, **arguments).programs == 1
    results = tg.sweep(process, tg.Linear(lags=2), TRAINING, **arguments)
    np.testing.assert_allclose(results.table["best_loss"], np.repeat(losses, 2), rtol=0.15)
    assert results.table["excess_risk"].between(-0.01, 0.1).all()
    assert results.summary("gap", by=axis)["seeds"].tolist() == [2, 2]


@pytest.mark.slow
@EACH
def test_a_longer_path_begins_with_the_shorter_under_vmap(process, axis, values, losses):
    each = [dataclasses.replace(process, **{axis: value}) for value in values]
    stacked, key = jax.tree.map(lambda *leaves: np.stack(leaves), *each), jax.random.key(3)
    paths = jax.jit(jax.vmap(lambda p: p.sample(key, 600)))(stacked)
    assert paths.dtype == np.float32
    for length in (1, 300):
        short = jax.jit(each[1].sample, static_argnums=1)(key, length)
        np.testing.assert_allclose(short, np.asarray(paths)[1, :length], atol=1e-4)


@EACH
def test_beta_falls_to_zero_at_any_lag(process, axis, values, losses):
    beta = process.beta(np.geomspace(1, 2**50, 3000).round().reshape(2, -1))
    assert beta.shape == (2, 1500) and np.all(np.diff(beta.ravel()) <= 0) and beta[-1, -1] == 0
    assert tg.Mixing.of(process).beta(7, window=2) == process.beta(5)
    assert len({process, dataclasses.replace(process)}) == 1


@pytest.mark.parametrize(
    ("process", "message"),
    [
        (tg.StableGLM(2), "horizon of 1 or 2"),
        (tg.MarkovChain(np.full((3, 3), 1 / 3), [0, 1, 1]), "hidden"),
    ],
)
def test_planning_refuses_a_process_without_a_best_predictor(process, message):
    with pytest.raises(tg.SettingsError, match=message):
        tg.plan(process, tg.Linear(lags=2), tg.Training(horizon=3), over={"n": [100]}, seeds=1)


def test_a_process_cannot_be_made_from_traced_numbers():
    with pytest.raises(tg.SettingsError, match="outside jit"):
        jax.jit(lambda a: tg.AR([a, 0.1]))(0.5)
