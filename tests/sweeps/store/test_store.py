"""Resuming, extending and refusing a store."""

import dataclasses
import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sweep_tools import LINEAR, TRAINING, assert_same

import tempgen_jax as tg
from tempgen_jax import _frozen
from tempgen_jax.sweeps._engine import runner
from tempgen_jax.sweeps._store import folder

FIXTURES = Path(__file__).parents[2] / "fixtures"
OVER = {"rho": [0.2, 0.8], "n": [900]}


def sweep(store, over=OVER, seeds=2, source=None, model=LINEAR, training=TRAINING, **options):
    return tg.sweep(source or tg.AR1(), model, training, over, seeds, store=store, **options)


def remaining(store, over=OVER, seeds=2):
    return tg.plan(tg.AR1(), LINEAR, TRAINING, over, seeds, store=store).remaining


@pytest.fixture
def one_trial_a_batch(monkeypatch):
    monkeypatch.setattr(runner, "_SHARD", 1)


@pytest.mark.slow
def test_an_interrupted_sweep_resumes_to_the_same_table(tmp_path, monkeypatch, one_trial_a_batch):
    add = folder.Store.add

    def add_then_stop(self, *args):
        add(self, *args)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(folder.Store, "add", add_then_stop)
        sweep(tmp_path, seeds=5)
    kept = len(tg.load(tmp_path).table)
    assert 0 < kept == 10 - remaining(tmp_path, seeds=5) < 10
    pd.testing.assert_frame_equal(sweep(tmp_path, seeds=5).table, sweep(None, seeds=5).table)
    assert sweep(tmp_path, seeds=5).timings["compile"] == 0


def test_more_seeds_values_and_axes_reuse_what_is_stored(tmp_path):
    sweep(tmp_path)
    wider = {"rho": [0.8, 0.5], "n": [900], "learning_rate": [0.01, 0.1]}
    assert remaining(tmp_path, wider, 3) == 12 - 2
    assert len(sweep(tmp_path, wider, 3).table) == 12
    everything = tg.load(tmp_path).table
    assert len(everything) == 14
    assert everything.query("rho == 0.2")["learning_rate"].tolist() == [0.01, 0.01]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"source": tg.AR1(scale="innovation")}, "source has scale = 'innovation', not the 'marg"),
        ({"model": tg.Linear(lags=5)}, "model has lags = 5, not the 4"),
        ({"model": tg.MLP(lags=4)}, "model has type = 'MLP'"),
        ({"training": dataclasses.replace(TRAINING, epochs=3)}, "epochs = 3.*make epochs an axis"),
    ],
)
def test_another_experiment_is_refused_and_nothing_changes(tmp_path, changes, message):
    before = sweep(tmp_path).table
    with pytest.raises(tg.StoreError, match=message):
        sweep(tmp_path, **changes)
    assert_same(tg.load(tmp_path).table, before)


def test_a_label_cannot_change_its_meaning(tmp_path):
    sweep(tmp_path, {"n": 900, "model": {"a": LINEAR}})
    with pytest.raises(tg.StoreError, match="model 'a' has lags = 5"):
        sweep(tmp_path, {"n": 900, "model": {"a": tg.Linear(lags=5)}})


def test_a_setting_added_later_renames_no_trial(tmp_path, monkeypatch):
    from tempgen_jax._settings import pytree

    monkeypatch.setitem(_frozen.LATER["Training"], "warmup", 0)
    namespace = {"__module__": tg.Training.__module__}
    later = dataclasses.make_dataclass(
        "Training", [("warmup", int, 5)], bases=(tg.Training,), frozen=True, namespace=namespace
    )
    later.__module__ = tg.Training.__module__
    training = pytree(later)(**dataclasses.asdict(TRAINING))
    sweep(tmp_path)
    arguments = (tg.AR1(), LINEAR, training, OVER | {"warmup": [0, 5]}, 2)
    assert tg.plan(*arguments, store=tmp_path).remaining == 4


def test_weights_can_be_left_out_and_had_later(tmp_path):
    with pytest.raises(tg.StoreError, match="keep_weights=True"):
        sweep(tmp_path, keep_weights=False).weights(0)
    results = sweep(tmp_path)
    loaded = tg.load(tmp_path)
    kernel = loaded.weights(loaded.table.iloc[3])["params"]["readout"]["kernel"]
    np.testing.assert_array_equal(kernel, results.weights(3)["params"]["readout"]["kernel"])
    assert len(loaded.table) == 4
    with pytest.raises(tg.SettingsError, match="from 0 to 3"):
        loaded.weights(4)


@pytest.mark.parametrize("damage", ["truncate", "flip", "empty"])
def test_only_a_damaged_shards_trials_run_again(tmp_path, damage):
    sweep(tmp_path, seeds=[0])
    (shard,) = tmp_path.glob("shards/*.npz")
    whole = sweep(tmp_path).table
    data = bytearray(shard.read_bytes())
    data[-400] ^= 1
    shard.write_bytes({"truncate": data[:500], "flip": data, "empty": b""}[damage])
    with pytest.warns(tg.TempgenWarning, match="corrupt or truncated"):
        assert tg.load(tmp_path).table["seed"].tolist() == [1, 1]
    assert remaining(tmp_path) == 2
    with pytest.warns(tg.TempgenWarning, match=shard.name):
        assert_same(sweep(tmp_path).table, whole)


def test_a_damaged_manifest_loses_no_trial(tmp_path):
    sweep(tmp_path)
    (tmp_path / "manifest.json").write_text('{"kind": "tempg')
    with pytest.raises(tg.StoreError, match="Delete that one file"):
        sweep(tmp_path)
    (tmp_path / "manifest.json").unlink()
    assert remaining(tmp_path) == 0


def test_a_newer_format_a_foreign_folder_and_a_second_writer_are_refused(tmp_path):
    with folder.writing(tmp_path), pytest.raises(tg.StoreError, match="Another sweep"):
        sweep(tmp_path)
    (tmp_path / "manifest.json").write_text(json.dumps({"kind": "tempgen_jax store", "format": 99}))
    with pytest.raises(tg.StoreError, match="format 99"):
        tg.load(tmp_path)
    (tmp_path / "manifest.json").write_text('{"name": "my web app"}')
    with pytest.raises(tg.StoreError, match="something else"):
        sweep(tmp_path)
    with pytest.raises(tg.StoreError, match="Cannot"):
        sweep(tmp_path / "manifest.json" / "inside a file")


@pytest.mark.slow
def test_the_format_1_fixture_opens_whole_and_extends(tmp_path):
    """Never write this fixture again: it stands for the stores that users already have."""
    store = shutil.copytree(FIXTURES / "store_format_1", tmp_path / "store")
    expected = pd.read_csv(FIXTURES / "store_format_1.csv")
    loaded = tg.load(store)
    pd.testing.assert_frame_equal(loaded.table[expected.columns], expected, rtol=1e-12)
    model = tg.TCN(depth=2, width=4, kernel_size=3, weight_init="he")
    for row in loaded.table.itertuples():
        assert tg.norms(model, loaded.weights(row)).l21_sum == pytest.approx(row.l21_sum, rel=1e-5)

    training = tg.Training(
        epochs=2, chunk=64, context=32, test_size=2000, learning_rate=0.01, validation_size=None
    )
    arguments = (tg.AR1(), model, training, {"rho": [0.2, 0.8], "n_eff": [100]})
    assert tg.plan(*arguments, seeds=3, store=store).remaining == 2
    extended = tg.sweep(*arguments, seeds=3, store=store).table
    assert_same(extended.query("seed < 2"), expected, 1e-12)
    # Old and new trials are pooled, so a seed must still mean the same trial.
    assert_same(tg.sweep(*arguments, seeds=2).table, expected, 1e-3)
