"""Measures in a store: added later, resumed, and never mixed with another function's."""

import dataclasses

import jax
import numpy as np
import pytest
from sweep_tools import LINEAR, MODEL, TRAINING, assert_same, programs

import tempgen_jax as tg
from tempgen_jax.sweeps._engine.columns import check_measures
from tempgen_jax.sweeps._measures import fingerprints

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::tempgen_jax.TempgenWarning")]

GRID = (tg.AR1(), LINEAR, TRAINING, {"n": [900]})
FACTOR = {"value": 1.0}


@jax.jit  # whose trace JAX would keep
def _scaled(x):
    return FACTOR["value"] * x


def start_loss(params, initial, windows):
    return _scaled(windows.loss(initial))


OWN = {"distance": "distance", "start_loss": start_loss}


def test_a_finished_store_gains_a_measure_without_training(tmp_path):
    before = tg.sweep(*GRID, 2, store=tmp_path)
    plan = tg.plan(*GRID, 3, store=tmp_path, measures=OWN)
    assert (plan.remaining, plan.programs) == (3, 1)
    with programs() as used:
        tg.sweep(*GRID, 2, store=tmp_path, measures=["distance"])
        after = tg.sweep(*GRID, 2, store=tmp_path, measures=OWN)
    assert {"steps", "score"}.isdisjoint(used)
    assert tg.plan(*GRID, 2, store=tmp_path, measures=OWN).remaining == 0
    assert_same(before.table, after.table)
    assert_same(after.table, tg.sweep(*GRID, 2, measures=OWN, layout="pooled").table, 1e-4)
    assert set(after.table) - set(before.table) == set(OWN)
    for name in before.table:
        with pytest.raises(tg.SettingsError, match="keeps for its own columns"):
            check_measures([name], [])

    tg.sweep(*GRID, 3, store=tmp_path)
    loaded = tg.load(tmp_path)
    assert set(loaded.measures) == set(OWN)
    assert_same(after.table, loaded.table.iloc[:2])
    assert loaded.table.loc[2, list(OWN)].isna().all()


def test_without_stored_weights_trials_train_again(tmp_path):
    tg.sweep(*GRID, 1, store=tmp_path, keep_weights=False)
    tg.sweep(*GRID, 1, store=tmp_path, keep_weights=False, measures=OWN)
    fresh = tg.sweep(*GRID, 1, measures=OWN).table
    np.testing.assert_allclose(tg.load(tmp_path).table[list(OWN)], fresh[list(OWN)], 1e-6)


def test_measures_whose_trial_was_lost_make_no_row(tmp_path):
    tg.sweep(*GRID, 1, store=tmp_path)
    (shard,) = tmp_path.glob("shards/*.npz")
    whole = tg.sweep(*GRID, 1, store=tmp_path, measures=OWN).table
    shard.write_bytes(b"")
    assert tg.load(tmp_path).table.empty
    assert_same(whole, tg.sweep(*GRID, 1, store=tmp_path, keep_weights=False).table)


def test_another_function_under_a_stored_name_is_refused(tmp_path, monkeypatch):
    def sweep(measures, model=LINEAR, label="a", **options):
        over = {"n": 900, "model": {label: model}}
        return tg.sweep(*GRID[:3], over, 1, store=tmp_path, measures=measures, **options).table

    first = sweep(OWN)
    assert_same(first, sweep({"start_loss": lambda p, start, w: _scaled(w.loss(start))}))
    for other in ({"distance": "sharpness"}, {"distance": start_loss}, {"start_loss": "distance"}):
        with pytest.raises(tg.StoreError, match="is another function"):
            sweep(other, same_code=True)
    with pytest.raises(tg.StoreError, match="'start_loss' has other code"):
        sweep({"start_loss": lambda params, initial, windows: _scaled(windows.loss(params))})

    monkeypatch.setitem(FACTOR, "value", 2.0)
    with pytest.raises(tg.StoreError, match="'start_loss' has other code"):
        sweep(OWN, MODEL, "b")  # which no stored trial has
    assert sweep({"twice": start_loss})["twice"][0] == pytest.approx(2 * first["start_loss"][0])
    monkeypatch.setattr(fingerprints, "tracer", lambda: "a later JAX")
    with pytest.raises(tg.StoreError, match="may have other code"):
        sweep(OWN)
    sweep(OWN, same_code=True)
    assert_same(first, sweep(OWN))


def test_functions_that_differ_only_in_the_argument_that_they_read_share_no_program():
    measures = {"end": lambda p, _, w: w.loss(p), "start": lambda _, p, w: w.loss(p)}
    table = tg.sweep(*GRID, 1, measures=measures).table
    assert table["end"][0] == pytest.approx(table["train_loss"][0], rel=1e-5)
    assert table["start"][0] > 1.1 * table["end"][0]
    for at, name in enumerate(["prediction", "target"]):
        again = tg.sweep(*GRID, 1, metrics={"mean": lambda *given, at=at: given[at]}).table
        table[name] = again["test_mean"]
    assert table["prediction"][0] != table["target"][0]


def test_a_later_axis_cannot_hide_behind_a_stored_measure(tmp_path):
    tg.sweep(*GRID, 1, store=tmp_path, measures={"rho": "distance"})
    with pytest.raises(tg.SettingsError, match="both an axis and a measure"):
        tg.sweep(*GRID[:3], {"n": 900, "rho": [0.1]}, 1, store=tmp_path)


def test_tuning_measures_its_finalists_from_their_true_start(tmp_path):
    """They go on from checkpoints, which do not hold the start."""
    training = dataclasses.replace(TRAINING, validation_size=200)
    over = {"n": 900, "learning_rate": [0.001, 0.01, 0.03]}
    tuned = tg.tune(tg.AR1(), LINEAR, training, over, 1, store=tmp_path, measures=["distance"])
    assert len(tuned.table) == 2
    for row in tuned.table.itertuples():
        end, start = (jax.tree.leaves(tuned.weights(row, initial=x))[0] for x in (False, True))
        assert row.distance == pytest.approx(np.linalg.norm(end - start), rel=1e-5)
    again = tg.tune(tg.AR1(), LINEAR, training, over, 1, store=tmp_path, measures=OWN)
    assert (again.table["start_loss"] > 0).all()
