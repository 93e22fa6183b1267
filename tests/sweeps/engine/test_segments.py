"""However a trial is cut into segments, pooled, stopped or resumed, it ends the same."""

import collections
import dataclasses
import threading

import chex
import flax.linen as nn
import jax
import numpy as np
import optax
import pandas as pd
import pytest
from sweep_tools import LINEAR, MODEL, TRAINING, assert_same

import tempgen_jax as tg
from tempgen_jax.sweeps._engine import lanes, planner
from tempgen_jax.sweeps._engine.programs import Programs
from tempgen_jax.sweeps._machines import cores, devices
from tempgen_jax.sweeps._store.folder import Store

pytestmark = pytest.mark.slow

VALIDATED = dataclasses.replace(TRAINING, validation_size=99, checks=5, keep="best")
DROPPING = dataclasses.replace(MODEL, dropout=0.2)


@pytest.fixture
def counts(monkeypatch):
    """What the programs are really asked to do, read from the states that go in and come out."""
    advance, counted, lock = Programs.advance, collections.Counter(), threading.Lock()

    def counting(programs, device, inputs, carried, steps, form):
        if device is None:
            return advance(programs, device, inputs, carried, steps, form)
        before, job = np.array(carried[1][0]), programs.job
        carried = advance(programs, device, inputs, carried, steps, form)
        with lock:
            counted.update(sequential=job.segment, run=job.width * job.segment)
            counted.update(steps=int((carried[1][0] - before).sum()))
        return carried

    monkeypatch.setattr(Programs, "advance", counting)
    monkeypatch.setattr(devices, "machine", lambda _=None: devices.Machine(False, 1, 2**33))
    monkeypatch.setattr(cores, "workers", lambda *_: jax.local_devices()[:1])
    return counted


@pytest.mark.slow
def test_a_pool_does_what_its_plan_says(counts):
    sweep = (
        tg.AR1(),
        LINEAR,
        dataclasses.replace(TRAINING, epochs=10),
        {"n": [150, 400, 900, 1900]},
        5,
    )
    plan, pooled = tg.plan(*sweep, layout="pooled"), tg.sweep(*sweep, layout="pooled")
    assert counts["steps"] == pooled.table["steps"].sum()
    assert plan.lanes == pytest.approx(counts["steps"] / counts["sequential"]) and plan.lanes > 8
    assert plan.padding == pytest.approx(1 - counts["steps"] / counts["run"]) and plan.padding > 0
    assert_same(pooled.table, tg.sweep(*sweep, layout="grouped").table, 1e-4)


@pytest.mark.slow
@pytest.mark.parametrize(  # more checks than a segment has steps, and fewer
    ("model", "depths", "epochs", "checks"),
    [(DROPPING, {"depth": [1, 2]}, 1, 5), (LINEAR, {}, 12, 3)],
)
def test_a_pool_equals_grouped_and_fuses_depths(model, depths, epochs, checks, monkeypatch):
    training = dataclasses.replace(VALIDATED, epochs=epochs, checks=checks)
    sweep = tg.AR1(), model, training, depths | {"n": [150, 500]}, 2
    grouped = tg.sweep(*sweep, layout="grouped")
    monkeypatch.setattr(devices, "machine", lambda _=None: devices.Machine(True, 1, 2**33))
    assert (tg.plan(*sweep).layout, tg.plan(*sweep).programs) == ("pooled", 1)
    pooled = tg.sweep(*sweep)
    assert_same(pooled.table, grouped.table, 1e-3)
    pd.testing.assert_frame_equal(pooled.curves, grouped.curves, rtol=1e-3)
    chex.assert_trees_all_close(pooled.weights(0), grouped.weights(0), atol=1e-3)


@pytest.mark.slow
def test_a_users_code_on_a_recording_with_holes_is_the_same_in_a_pool():
    values = np.random.default_rng(0).normal(size=(900, 2))
    values[[5, 300, 850], 0] = np.nan
    training = tg.Training(
        epochs=3,
        chunk=32,
        batch=2,
        horizon=[1, 3],
        optimizer=lambda rate: optax.noisy_sgd(rate, key=0),
        loss=optax.log_cosh,
        norm_cap=2.0,
        norm_kind="frobenius",
    )
    models = {"rnn": tg.Windowed(nn.SimpleCell(3), window=3), "ridge": tg.Ridge(3)}
    sweep = tg.Series(values), None, training, {"model": models, "n": [100, 600]}, 2
    pooled, grouped = (tg.sweep(*sweep, layout=x, metrics="mae") for x in ("pooled", "grouped"))
    assert_same(pooled.table, grouped.table, 1e-4)
    pd.testing.assert_series_equal(pooled.losses(1), grouped.losses(1), atol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("layout", ["grouped", "pooled"])
def test_a_stopped_trial_goes_on_from_its_saved_state(layout, tmp_path, monkeypatch):
    sweep = tg.AR1(), DROPPING, dataclasses.replace(VALIDATED, epochs=12), {"n": [150, 500]}, 1
    monkeypatch.setitem(planner._LONGEST_SEGMENT, True, 8)
    whole = tg.sweep(*sweep, layout=layout)
    save, advance, starts = Store.save_checkpoint, Programs.advance, []

    def save_then_stop(store, arrays):
        save(store, arrays)
        if list(arrays.values())[1].view(np.int32).max() >= 40:
            raise KeyboardInterrupt

    def noting(programs, device, inputs, carried, steps, form):
        if device is not None and inputs.training.steps.max() == 96:
            starts.append(np.max(carried[1][0]))
        return advance(programs, device, inputs, carried, steps, form)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(lanes, "ROUND_SECONDS", 1e-9)
        patch.setattr(lanes, "_CHECKPOINT_SECONDS", 0)
        patch.setattr(Store, "save_checkpoint", save_then_stop)
        tg.sweep(*sweep, layout=layout, store=tmp_path)
    (tmp_path / "states" / "other.npz").write_bytes(b"PK damaged")
    monkeypatch.setattr(Programs, "advance", noting)
    resumed = tg.sweep(*sweep, layout=layout, store=tmp_path)
    assert starts[0] == 40 and not list(tmp_path.glob("states/*"))
    assert_same(resumed.table, whole.table, 0 if layout == "grouped" else 1e-5)
    pd.testing.assert_frame_equal(resumed.curves, whole.curves)


@pytest.mark.slow
def test_a_pool_keeps_one_checkpoint_file_and_refills_in_groups(tmp_path, monkeypatch):
    sweep = tg.AR1(), LINEAR, dataclasses.replace(VALIDATED, epochs=9), {"n": [150, 400, 900]}, 7
    monkeypatch.setattr(cores, "workers", lambda *_: jax.local_devices()[:1])
    monkeypatch.setattr(planner, "_MAX_GROUP", 2)
    monkeypatch.setattr(lanes, "ROUND_SECONDS", 1e-9)
    monkeypatch.setattr(lanes, "_CHECKPOINT_SECONDS", 0)
    save, sizes = Store.save_checkpoint, []

    def noting(store, arrays):
        save(store, arrays)
        sizes.append(len(arrays["trials"]))
        assert len(Store(tmp_path).read_checkpoints()) >= sizes[-1]

    monkeypatch.setattr(Store, "save_checkpoint", noting)
    pooled = tg.sweep(*sweep, layout="pooled", store=tmp_path)
    assert max(sizes) > 4 and not list(tmp_path.glob("states/*"))
    assert_same(pooled.table, tg.sweep(*sweep, layout="grouped").table, 1e-4)
