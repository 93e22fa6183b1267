"""Targets, covariates and labels."""

import dataclasses

import numpy as np
import pandas as pd
import pytest

import tempgen_jax as tg
from tempgen_jax.data import processed, roles

VALUES = np.random.default_rng(0).normal(size=(200, 3))
CLASSES = np.arange(200) // 7 % 3
LABELLED = np.column_stack([VALUES[:, 0], CLASSES, VALUES[:, 1]])
TABLE = (
    "day,Load,state,OT\n2024-01-01,1,walk,7\n2024-01-02,4,none,3\n"
    "2024-01-04,2,NA,9\n2024-01-05,8,sit,1\n"
)
STEPS = ["difference", "fill:3", "seasonal:4", "bandpass:1,20", "resample:30"]


def series(values=VALUES, **settings):
    return tg.Series(values, ("a", "b", "c"), rate=100, **settings)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, ((0, 1, 2), 3, None, 0)),
        ({"target": " C"}, ((0, 1, 2), 3, (2,), 0)),
        ({"exclude": "a"}, ((1, 2), 2, None, 0)),
        ({"target": ["c", "#1"], "exclude": ["a", "b"]}, ((2, 0), 1, (0, 1), 0)),
        ({"target": "b"}, ((0, 1, 2), 3, (1,), 0)),
        ({"target": "b", "exclude": "b"}, ((0, 2, 1), 2, (2,), 0)),
        ({"target": "b", "exclude": "b", "labels": True}, ((0, 2, 1), 2, (2,), 3)),
        ({"target": "b", "labels": True}, ((0, 1, 2), 3, (1,), 3)),
        ({"target": "a", "exclude": "a"}, ((1, 2, 0), 2, (2,), 0)),
    ],
)
def test_roles(settings, expected):
    assert roles(series(LABELLED, **settings)) == expected


@pytest.mark.parametrize(("top", "classes"), [(0, 2), (1, 2), (999, 1000)])
def test_labels_are_numbered_from_zero(top, classes):
    found = tg.Series([[1, 0], [2, None], [3, top]], target="x2", exclude="x2", labels=True)
    assert roles(found).classes == classes


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"target": "cc"}, "no channel 'cc'. Did you mean 'c'"),
        ({"exclude": ["a", "b", "c"]}, "at least one"),
        ({"target": 1}, "name or a list"),
        ({"labels": True}, "needs one target"),
        ({"labels": True, "target": "a"}, "whole numbers"),
        ({"labels": "yes"}, "True or False"),
    ],
)
def test_bad_roles_are_refused(settings, message):
    with pytest.raises(tg.TempgenError, match=message):
        series(**settings)


@pytest.mark.parametrize("step", STEPS)
def test_steps_leave_labels_alone_and_ignore_their_holes(step):
    values = LABELLED.copy()
    values[20:22, 1] = values[50, 0] = np.nan
    steps = ["fill:3", step]
    (record,) = processed(series(values, target="b", exclude="b", labels=True, preprocess=steps))
    (alone,) = processed(tg.Series(values[:, [0, 2]], rate=100, preprocess=steps))
    np.testing.assert_array_equal(record.values[:, [0, 2]], alone.values)
    np.testing.assert_array_equal(record.filled, alone.filled)
    np.testing.assert_array_equal(record.values[:, 1], values[alone.rows, 1])


def test_labels_that_are_the_only_input_are_left_alone():
    found = tg.Series(CLASSES, target="x", labels=True, preprocess="difference").prepared()
    np.testing.assert_array_equal(found.values[:, 0], CLASSES)


def test_a_target_that_is_no_input_is_processed_and_never_made_up():
    values = VALUES.copy()
    values[20, 1] = np.nan
    steps = ["fill:3", "difference"]
    (record,) = processed(series(values, target="b", exclude="b", preprocess=steps))
    np.testing.assert_array_equal(record.values[1:], np.diff(values, axis=0))
    assert not record.filled.any()


def test_steps_do_not_turn_a_target_into_labels():
    values = np.column_stack([VALUES[:, 0], CLASSES.cumsum() + 0.5])
    found = tg.Series(values, target="x2", exclude="x2", preprocess="difference")
    assert roles(found.prepared()).classes == 0


def test_steps_are_fitted_before_the_stop_that_is_given():
    (record,) = processed(series(preprocess="seasonal:4"), train_stop=40)
    means = VALUES[:40].reshape(10, 4, 3).mean(axis=0)
    np.testing.assert_allclose(record.values, VALUES - np.tile(means, (50, 1)))


@pytest.mark.parametrize(
    ("keywords", "names", "target", "exclude"),
    [
        ({"target": "ot"}, ("Load", "OT"), ("OT",), ()),
        ({"target": "#2", "column": "OT"}, ("OT", "Load"), ("Load",), ()),
        ({"target": ["OT"], "column": "OT", "exclude": "load"}, ("OT",), ("OT",), ()),
        ({"exclude": "#4"}, ("Load", "OT"), (), ("OT",)),
    ],
)
def test_read_passes_roles_on(read, keywords, names, target, exclude):
    found = read(TABLE, **keywords)
    assert (found.names, found.target, found.exclude) == (names, target, exclude)


def test_a_text_target_is_read_as_labels(read):
    found = read(TABLE, target="state", exclude="state")
    np.testing.assert_array_equal(found.values[:, 1], [2, 0, np.nan, np.nan, 1])
    assert roles(found) == ((0, 2, 1), 2, (2,), 3)
    assert any("0 is 'none', 1 is 'sit', 2 is 'walk'" in note for note in found.notes)
    assert read(TABLE, target="state", missing="None").class_names == ("sit", "walk")


def test_read_refuses_bad_targets(read):
    with pytest.raises(tg.DataError, match="Did you mean 'Load'"):
        read(TABLE, target="laod")
    with pytest.raises(tg.DataError, match="no mean"):
        read(TABLE, target="state", repeats="mean")
    with pytest.raises(tg.DataError, match="not a number"):
        read("a,b\n1,$3\n5,$4\n2,$9\n", target="b")
    frame = pd.DataFrame({"x": np.sin(np.arange(1001)), "y": [f"w{i}" for i in range(1001)]})
    with pytest.raises(tg.DataError, match="1,001 different texts"):
        tg.read(frame, target="y")


def test_joined_records_agree_on_what_a_label_means():
    texts = ["walk", "sit", "walk"], ["walk", "run", "run"]
    records = [
        tg.read(pd.DataFrame({"x": [3, 1, 4 + i], "y": texts[i]}), target="y") for i in (0, 1)
    ]
    both = tg.Series.join(records)
    assert [both.class_names[int(code)] for code in both.values[:, 1]] == [*texts[0], *texts[1]]


def test_roles_survive_replace():
    found = dataclasses.replace(tg.Series(VALUES, ("a", "a", "c"), target="#2"), stride=2)
    assert roles(found).targets == (1,)
