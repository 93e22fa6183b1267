"""What a sweep does with no settings, and the frozen table that lets those change."""

import dataclasses
import json
import re
import shutil
from pathlib import Path

import flax.linen as nn
import numpy as np
import pandas as pd
import pytest

import tempgen_jax as tg
from tempgen_jax import _frozen
from tempgen_jax.sweeps import checked_json
from tempgen_jax.sweeps._design.cells import resolve
from tempgen_jax.sweeps._design.identity import settings

FIXTURES = Path(__file__).parents[2] / "fixtures"
NOISE = np.random.default_rng(0).normal(size=(1000, 2))
OLD = {"epochs": 20, "validation_size": None, "keep": "last"}
CLASSIFY = tg.Training(horizon=0, loss="cross_entropy")


def experiment(source, model=None, training=None, over=None):
    return resolve(source, model or tg.Linear(2), training, over or {}, 1)


def labelled(values, **more):
    frame = pd.DataFrame({"x": NOISE[:, 0], "y": values})
    return tg.read(frame, target="y", exclude="y", **more)


def test_the_frozen_table_is_never_edited_and_has_every_setting():
    assert checked_json.checksum(_frozen.FIRST) == "f72966a3e8aea7d9cc916cbe"
    parts = [tg.Series([1.0]), tg.Training(), tg.TCN(), tg.MLP(), tg.Linear(), tg.Naive()]
    for part in [*parts, tg.AR1(), tg.GARCH(), tg.Switching()]:
        assert [s.name for s in settings(part) if s.unnamed is dataclasses.MISSING] == []


@pytest.mark.parametrize(
    ("source", "model", "training", "name"),
    [  # the names that 0d11582 gave
        (tg.AR1(), tg.TCN(weight_init="he"), OLD, "459a4fc1c528009d81114a5f"),
        (tg.GARCH(), tg.PerChannel(tg.Linear(weight_init="he")), OLD, "562195886ac890f7e1f6a20b"),
        (tg.Series(np.arange(999.0) % 7), tg.Ridge(3), OLD, "6c2fcb8ca9199089121be0fd"),
        (
            tg.AR1(),
            tg.MLP(),
            {"epochs": 20, "validation_size": 9, "check_start": False},
            "adfb34157e2d8bd01c3f0b11",
        ),
    ],
)
def test_the_old_spellings_give_the_released_names(source, model, training, name):
    assert experiment(source, model, tg.Training(**training), {"n": 500}).cells[0].identity == name


@pytest.mark.parametrize(
    ("name", "source", "model", "training", "arguments"),
    [
        (
            "store_defaults",
            tg.AR1(),
            tg.TCN(depth=1, width=2),
            tg.Training(),
            "model weight_init='he' and the training epochs=20, validation_size=None, keep='last'",
        ),
        (
            "store_best_counts",
            tg.Series(np.c_[np.arange(900) % 7, np.arange(900) % 3], target="x2", exclude="x2"),
            tg.Ridge(2),
            tg.Training(epochs=1, validation_size=50, keep="best"),
            "source labels=True and the training check_start=False",
        ),
    ],
)
def test_a_store_of_other_defaults_is_refused_with_the_arguments_that_extend_it(
    tmp_path, name, source, model, training, arguments
):
    store = shutil.copytree(FIXTURES / name, tmp_path / name)
    parts = {"source": source, "model": model, "training": training}
    with pytest.raises(tg.StoreError, match=re.escape(f"give the {arguments}.")):
        tg.plan(**parts, over={"n": 300}, seeds=2, store=store)
    for part, given in (each.split(" ", 1) for each in arguments.split(" and the ")):
        parts[part] = dataclasses.replace(parts[part], **eval(f"dict({given})"))
    assert tg.plan(**parts, over={"n": 300}, seeds=2, store=store).remaining == 1
    before = tg.load(store).table
    tg.sweep(**parts, over={"n": 300}, seeds=1, store=store)  # which writes the newest format
    assert json.loads((store / "manifest.json").read_text())["format"] == 3
    pd.testing.assert_frame_equal(tg.load(store).table, before)
    assert tg.plan(**parts, over={"n": 300}, seeds=2, store=store).remaining == 1


def test_each_source_of_an_old_store_keeps_its_own_kind_of_target(tmp_path):
    def sources(labels=None):
        values = {"real": NOISE, "count": np.c_[NOISE[:, 0], np.arange(1000) % 3]}
        made = {name: tg.Series(x, target="x2", exclude="x2") for name, x in values.items()}
        return made | {"count": dataclasses.replace(made["count"], labels=labels)}

    def plan(labels):
        over = {"source": sources(labels)}
        return tg.plan(over["source"]["real"], tg.Ridge(1), training, over, 1, store=store)

    store, training = (
        shutil.copytree(FIXTURES / "store_two_targets", tmp_path / "s"),
        tg.Training(**OLD),
    )
    with pytest.raises(tg.StoreError, match="give the source 'count' labels=True"):
        plan(None)
    assert plan(True).remaining == 0


def test_all_of_a_long_test_period_is_tested_unless_asked():
    series = tg.Series(np.random.default_rng(0).normal(size=600_000))
    for training, count in ((tg.Training(), 119_998), (tg.Training(test_size=50), 50)):
        assert experiment(series, training=training).trials[0].stretches[1].targets == count


@pytest.mark.parametrize("over", [{}, {"n": 300}, {"n": 700}])
def test_the_default_validation_set_is_shared_and_never_trained_on(over):
    training = tg.Training(horizon=range(1, 5))
    found = resolve(tg.Series(NOISE), tg.Linear(), training, over | {"lags": [2, 30]}, 20)
    predicted = set()
    for train, test, validation in (trial.stretches for trial in found.trials):
        first = validation.stop - validation.targets - 3  # the nearest lead of the first target
        assert train.stop <= first and validation.stop == 780 and test.part is not train.part
        predicted.add(first)
    assert len(predicted) == 1 or over == {"n": 700}  # there the longer window leaves less room


def test_an_n_that_leaves_no_room_trains_without_validation_and_says_so():
    found = experiment(tg.Series(NOISE), over={"n": 778})
    assert len(found.trials[0].stretches) == 2 and found.cells[0].training.keep == "last"
    assert [caveat.code for caveat in found.warnings] == [tg.Cause.NO_VALIDATION]


@pytest.mark.parametrize(
    ("labels", "more", "training", "classes"),
    [
        (np.arange(1000) % 5, {}, tg.Training(), 0),
        (np.arange(1000) % 5, {}, CLASSIFY, 5),
        (np.arange(1000) % 5, {"labels": True}, tg.Training(), 5),
        (["a", "b"] * 500, {}, tg.Training(), 2),
    ],
)
def test_whole_numbers_are_counts_unless_something_says_classes(labels, more, training, classes):
    assert experiment(labelled(labels, **more), training=training).cells[0].task.classes == classes


def test_a_class_that_only_the_test_period_has_is_named():
    series = labelled(["idle", "run"] * 480 + ["fault"] * 40)
    (caveat,) = experiment(series, training=CLASSIFY).warnings
    assert caveat.code is tg.Cause.UNSEEN_CLASS and "'fault'" in caveat
    assert caveat.figures == {"classes": ["fault"], "count": 40, "of": 199}


def test_training_rows_of_one_class_are_refused():
    with pytest.raises(tg.DataError, match="training rows hold one class of 'y'"):
        experiment(labelled([0] * 900 + [1] * 100), training=CLASSIFY)


@pytest.mark.slow
@pytest.mark.parametrize("early", [0.0, np.nan])
def test_a_covariate_that_never_varies_in_training_is_left_out(early):
    promo = np.r_[np.full(850, early), 1e6 * NOISE[850:, 1]]
    series = tg.Series(np.c_[NOISE[:, 0], promo], ("y", "promo"), target="y")
    with pytest.warns(tg.TempgenWarning, match="without 'promo'"):
        found = tg.sweep(series, tg.Ridge(4), seeds=1).table["test_loss"].item()
    alone = tg.sweep(tg.Series(NOISE[:, 0]), tg.Ridge(4), seeds=1).table["test_loss"].item()
    assert found == pytest.approx(alone, rel=1e-4)


@pytest.mark.slow
def test_a_store_that_holds_norms_of_kernels_that_were_never_applied_is_refused(
    tmp_path, monkeypatch
):
    class Normed(nn.Module):
        receptive_field: int = 1

        @nn.compact
        def __call__(self, x):
            return nn.WeightNorm(nn.Dense(1))(x)

    arguments = (
        tg.AR1(),
        Normed(),
        tg.Training(steps=1, test_size=99, validation_size=None),
        {"n": 99},
        1,
    )
    with monkeypatch.context() as released:
        released.setattr("tempgen_jax.complexity._norms.check_applied", lambda *_: None)
        tg.sweep(*arguments, store=tmp_path)
    with pytest.raises(tg.StoreError, match="are not its own"):
        tg.plan(*arguments, store=tmp_path)
