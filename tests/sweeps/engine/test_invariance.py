"""A trial's result depends on its own settings and seed, and on nothing else."""

import dataclasses

import flax.linen as nn
import jax
import numpy as np
import pytest
from sweep_tools import LINEAR, MODEL, TRAINING, assert_same, compilations, programs, run_python

import tempgen_jax as tg
from tempgen_jax.sweeps._engine import lanes, runner

OVER = {"rho": [0.2, 0.8], "depth": [1, 2], "n": [150, 900]}


@pytest.fixture(scope="module")
def grid():
    return tg.sweep(tg.AR1(), MODEL, TRAINING, over=OVER, seeds=3)


@pytest.mark.slow
@pytest.mark.parametrize("depth", [1, 2])  # in the grid, the first is scored as the second
def test_alone_and_in_a_grid(grid, depth):
    alone = tg.sweep(tg.AR1(rho=0.8), MODEL, TRAINING, over={"n": 150, "depth": depth}, seeds=[2])
    among = grid.table.query(f"rho == 0.8 and depth == {depth} and n == 150 and seed == 2")
    assert_same(alone.table, among, 1e-5)
    np.testing.assert_equal(alone.weights(0), grid.weights(among))


def test_order_of_the_grid(grid):
    backwards = {name: values[::-1] for name, values in reversed(OVER.items())}
    assert_same(tg.sweep(tg.AR1(), MODEL, TRAINING, backwards, [2, 1, 0]).table, grid.table)


@pytest.mark.slow
def test_fused_is_one_program_and_equals_grouped(grid):
    with programs() as seen:
        fused = tg.sweep(tg.AR1(), MODEL, TRAINING, over=OVER, seeds=3, layout="fused")
    assert len(seen["steps"]) == 1
    assert_same(fused.table, grid.table, 1e-4)
    for row in (0, len(grid.table) - 1):  # a shallow trial's weights lose the gated layers
        jax.tree.map(
            lambda a, b: np.testing.assert_allclose(a, b, atol=1e-4),
            fused.weights(row),
            grid.weights(row),
        )


@pytest.mark.slow
def test_fused_equals_grouped_with_every_option_on_a_recording_with_gaps():
    values = np.random.default_rng(0).normal(size=(1500, 2))
    values[[5, 300, 301, 1400], 0] = np.nan
    model = dataclasses.replace(MODEL, residual=True, weight_norm=True, dropout=0.2, outputs=1)
    training = tg.Training(steps=6, chunk=64, batch=2, horizon=2, clip_norm=1.0)
    sweep = tg.Series(values), model, training
    with pytest.warns(tg.TempgenWarning, match="receptive field varies from 5 to 13"):
        fused = tg.sweep(*sweep, {"depth": [1, 2], "n": 700}, 2, layout="fused").table
    shallow = tg.sweep(*sweep, {"depth": 1, "n": 700}, 2, layout="grouped").table
    assert_same(fused.query("depth == 1"), shallow, 1e-4)  # the one with layers to leave out


@pytest.mark.slow
@pytest.mark.parametrize("private", [True, False])  # accelerators have no private runtimes
def test_four_devices_equal_one(grid, tmp_path, private):
    out = run_python(f"""
        import os, jax, tempgen_jax as tg
        os.environ["PJRT_NPROC"] = "3"
        from sweep_tools import MODEL, TRAINING, programs
        from tempgen_jax.sweeps._machines import compiler, cores
        tg.use_cpu_cores(4)
        if not {private}:
            cores._runtime = lambda *_: None
        over = {OVER | {"depth": [2]}}
        with programs() as seen:
            tg.sweep(tg.AR1(), MODEL, TRAINING, over=over, seeds=3, store={str(tmp_path)!r})
        (steps,) = seen["steps"].values()
        used = {{device for built, device in compiler._loaded if built.shapes == steps.shapes}}
        print(len(used), len({{id(device.client) for device in used}}))
        assert os.environ["PJRT_NPROC"] == "3"
    """)
    four, on_cpu = tg.load(tmp_path), jax.default_backend() == "cpu"
    assert four.info["devices"].startswith("4 x") or not on_cpu
    assert_same(four.table, grid.table.query("depth == 2"), 1e-5)
    assert out.split() == ["4", "4" if private else "1"] or not on_cpu


@pytest.mark.slow
def test_small_batches_change_nothing(grid, monkeypatch, tmp_path):
    monkeypatch.setattr(runner, "_SHARD", 1)
    monkeypatch.setattr(lanes, "ROUND_SECONDS", 1e-9)  # a step at a time
    results = tg.sweep(tg.AR1(), MODEL, TRAINING, over=OVER, seeds=3, store=tmp_path)
    assert len(list(tmp_path.glob("shards/*"))) > 2 or jax.default_backend() != "cpu"
    assert_same(results.table, grid.table)


@pytest.mark.slow
def test_traced_axes_add_no_program():
    model = tg.Linear(lags=3)
    over = {"rho": [0.1, 0.5, 0.9], "n": [100, 333, 900], "learning_rate": [0.1, 0.01]}
    with programs() as first:
        table = tg.sweep(tg.AR1(), model, TRAINING, over=over, seeds=4, layout="grouped").table
    assert set(map(len, first.values())) == {1} and len(table) == 72
    if jax.default_backend() == "cpu":  # an accelerator's vmap width follows the trial count
        with compilations() as second:
            tg.sweep(tg.AR1(), model, TRAINING, {"rho": [-0.3], "n": [700], "steps": [3, 9]}, 40)
        assert not second


@pytest.mark.slow
def test_each_program_depends_only_on_its_own_shapes():
    over = {"depth": [1, 2], "optimizer": ["adam", "sgd"], "dropout": [0.1, 0.3], "n": 900}
    with programs() as seen:
        mixed = tg.sweep(tg.AR1(), MODEL, TRAINING, over, 1, layout="grouped").table
    counts = {name: len(each) for name, each in seen.items()}
    shared, own = ["targets", "test", "score", "norms"], ["start", "steps", "keep"]
    assert counts == dict.fromkeys(shared, 1) | dict.fromkeys(own, 4)
    alone = tg.sweep(tg.AR1(), MODEL, TRAINING, {"dropout": 0.3, "n": 900}, 1).table
    assert_same(alone, mixed.query("depth == 2 and optimizer == 'adam' and dropout == 0.3"), 1e-5)
    assert mixed["train_loss"].nunique() == 8


@pytest.mark.slow
@pytest.mark.parametrize("layout", ["grouped", "fused"])
def test_a_diverged_trial_is_marked_and_touches_no_other(layout):
    training = dataclasses.replace(TRAINING, optimizer="sgd", clip_norm=1e30)
    over = {"n": 900, "learning_rate": [0.01, 1e6]}
    with pytest.warns(tg.TempgenWarning, match="2 of 4 trials diverged"):
        mixed = tg.sweep(tg.AR1(), LINEAR, training, over, 2, layout=layout)
    calm = tg.sweep(tg.AR1(), LINEAR, training, {"n": 900}, 2, layout="grouped")
    assert mixed.table["status"].tolist() == ["ok", "ok", "diverged", "diverged"]
    assert mixed.table.loc[2:, ["gap", "train_loss", "gap_bound"]].isna().all(axis=None)
    assert_same(mixed.table[:2], calm.table, 1e-5)
    assert mixed.summary("gap")[["trials", "diverged"]].values.tolist() == [[2, 2]]


@pytest.mark.slow
def test_many_tiny_trials_run_abreast_and_end_alike(grid):
    sweep = tg.AR1(rho=0.8), MODEL, TRAINING, {"n": [150, 900]}, 32
    assert (
        tg.plan(*sweep).lanes > 4 * tg.plan(*sweep[:4], 3).lanes or jax.default_backend() != "cpu"
    )
    assert_same(
        tg.sweep(*sweep).table.query("seed < 3"),
        grid.table.query("rho == 0.8 and depth == 2"),
        1e-4,
    )


@pytest.mark.slow
def test_a_mesh_or_64_bits_in_the_callers_context_are_no_obstacle():
    class Wide(nn.Module):
        receptive_field = 1

        @nn.compact
        def __call__(self, x):
            return nn.Dense(1, param_dtype=np.float64)(x)

    with jax.enable_x64(), jax.set_mesh(jax.make_mesh((1,), ("d",))):
        results = tg.sweep(tg.AR1(), Wide(), TRAINING, {"n": 150}, 2, layout="pooled")
    assert results.weights(0)["params"]["Dense_0"]["kernel"].dtype == np.float64
