"""The values of `measures=`, against NumPy, closed forms and dense Hessians."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.flatten_util import ravel_pytree
from sweep_tools import LINEAR, MODEL, TRAINING, assert_same

import tempgen_jax as tg
from tempgen_jax._random import stream
from tempgen_jax.sweeps._measures.built_in import top_eigenvalue

pytestmark = pytest.mark.filterwarnings("ignore::tempgen_jax.TempgenWarning")

BOTH = {"distance": "distance", "sharpness": "sharpness"}


def path_of(seed, n):
    return np.asarray(tg.AR1().sample(stream(jax.random.key(seed), "train"), n + 32))


def weights(params, initial, windows):
    return sum(x.size for x in jax.tree.leaves(params))


@jax.jit
def loss_by_window(params, initial, windows):
    return windows.mean(lambda x, y: jnp.sum((windows.predict(params, x) - y) ** 2))


@pytest.mark.parametrize(
    "values",
    [[-2.0], [0.0, 0.0], [-9.0, -3.0, -1.0], [-50.0, *np.linspace(0, 1, 39)], np.geomspace(1, 1e6)],
)
def test_lanczos_finds_the_largest_eigenvalue_and_not_the_largest_in_size(values):
    basis = np.linalg.qr(np.random.default_rng(0).normal(size=(len(values),) * 2))[0]
    matrix = jnp.asarray(basis * values @ basis.T, jnp.float32)
    found = top_eigenvalue(lambda v: matrix @ v, len(values))
    assert found == pytest.approx(max(values), rel=1e-3)


@pytest.mark.slow
def test_a_network_s_measures_are_those_of_its_own_weights_in_any_layout():
    measures = BOTH | {"weights": weights, "by_window": loss_by_window}
    alone = tg.sweep(tg.AR1(), MODEL, TRAINING, {"n": 300, "depth": 1}, 1, measures=measures)
    over = {"n": [300, 2500], "depth": [1, 2]}
    fused = tg.sweep(tg.AR1(), MODEL, TRAINING, over, 2, measures=measures, layout="fused")
    assert_same(alone.table, fused.table.iloc[:1], 2e-3)
    assert fused.measures == tuple(measures)
    assert set(measures) <= set(tg.stats.rank_measures(fused)["measure"])
    np.testing.assert_allclose(fused.table["by_window"], fused.table["train_loss"], rtol=1e-5)
    assert fused.table["weights"].tolist() == [21, 21, 73, 73] * 2

    row = fused.table.iloc[3]
    end, unravel = ravel_pytree(fused.weights(row))
    start, x = ravel_pytree(fused.weights(row, initial=True))[0], path_of(1, 300)
    assert row["distance"] == pytest.approx(np.linalg.norm(end - start), rel=1e-5)

    def loss(flat):
        return jnp.mean((MODEL.apply(unravel(flat), x)[31:-1] - x[32:]) ** 2)

    dense = np.asarray(jax.jit(jax.hessian(loss))(end), float)
    assert row["sharpness"] == pytest.approx(np.linalg.eigvalsh(dense)[-1], rel=1e-3)


@pytest.mark.slow
def test_solved_models_hybrids_and_diverged_trials():
    hybrid = tg.Hybrid(tg.Ridge(4), MODEL)
    models = {"naive": tg.Naive(), "linear": LINEAR, "ridge": tg.Ridge(4), "hybrid": hybrid}
    over = [{"n": 300, "model": models}]
    over += [{"n": 300, "model": {"linear": LINEAR}, "learning_rate": 1e30}]
    with pytest.warns(tg.TempgenWarning, match="diverged"):
        results = tg.sweep(tg.AR1(), LINEAR, TRAINING, over, 1, measures=BOTH)
    naive, linear, ridge, both, diverged = results.table.itertuples()
    assert (naive.distance, naive.sharpness, ridge.distance) == (0, 0, 0)
    assert np.isnan([diverged.distance, diverged.sharpness]).all()
    lags = np.lib.stride_tricks.sliding_window_view(path_of(0, 300)[28:-1, 0], 4)
    exact = 2 * np.linalg.eigvalsh(lags.T @ lags / 300)[-1]
    assert linear.sharpness == pytest.approx(exact, rel=1e-3)
    # The gate, which opens from 0 to 1, is no part of the way that the network has come.
    ends = (results.weights(both, initial=x)["params"]["network"] for x in (False, True))
    moved = np.subtract(*(ravel_pytree(x)[0] for x in ends))
    assert both.distance == pytest.approx(np.linalg.norm(moved), rel=1e-5)
    assert both.sharpness > 0


@pytest.mark.slow
def test_a_function_meets_only_whole_training_windows_of_a_panel_with_holes():
    """Each value is its row's number, from 1. A logarithm would be infinite on a filled hole."""
    values = np.tile(np.arange(1.0, 1501), (3, 1))[..., None]
    values[0, 100:110] = values[2, 700] = np.nan
    series = tg.Series(values, scaling="none", split_by="time")
    training = dataclasses.replace(TRAINING, context=4, validation_size="auto", learning_rate=0)

    def slope(params, initial, windows):
        return jax.grad(lambda a: windows.mean(lambda x, y: a * jnp.log(x).sum()))(1.0)

    measures = {
        "count": lambda params, initial, windows: windows.count,
        "target": lambda params, initial, windows: windows.mean(lambda x, y: y),
        "logs": slope,
    }
    (row,) = tg.sweep(series, LINEAR, training, seeds=1, measures=measures).table.to_dict("records")
    rows = np.lib.stride_tricks.sliding_window_view(values[..., 0], 5, axis=1).reshape(-1, 5)
    rows = rows[np.isfinite(rows).all(axis=1)]
    earliest = rows[np.argsort(rows[:, -1], kind="stable")][: row["n"]]
    assert row["count"] == row["n"] < 3 * 1100
    assert np.isfinite(row["validation_loss"])
    assert row["target"] == pytest.approx(earliest[:, -1].mean(), rel=1e-5)
    assert row["logs"] == pytest.approx(np.log(earliest[:, :-1]).sum(axis=1).mean(), rel=1e-5)


@pytest.mark.parametrize(
    ("measures", "message"),
    [
        (["sharpnes"], "sharpness"),
        ([weights], 'measures={"name": weights}'),
        (weights, "a list of names, or a dict"),
        ({"gap": weights}, "keeps for its own columns"),
        ({"test_mae": weights}, "keeps for its own columns"),
        ({"rho": weights}, "both an axis and a measure"),
        ({"a": lambda params: 0}, r"'a' fails: TypeError.*\(params, initial, windows\)"),
        ({"a": lambda p, i, w: float(w.loss(p))}, "JAX must be able to trace it"),
        ({"a": lambda p, i, w: jnp.ones(2)}, r"returns float32 of shape \(2,\)"),
        ({"a": lambda p, i, w: 1j * w.count}, "returns complex"),
        ({"a": lambda p, i, w: None}, "returns a NoneType"),
        ({"a": lambda p, i, w: p["params"]["conv_9"]}, "KeyError: 'conv_9'"),
    ],
)
def test_a_bad_measure_is_refused_before_anything_trains(measures, message, tmp_path):
    arguments = tg.AR1(), LINEAR, TRAINING, {"n": 300, "rho": 0.5}
    for run in (tg.plan, tg.sweep):
        with pytest.raises(tg.SettingsError, match=message):
            run(*arguments, measures=measures, store=tmp_path)
    assert not list(tmp_path.rglob("*.npz"))
