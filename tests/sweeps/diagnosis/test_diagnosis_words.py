"""What a diagnosis says of its figures."""

import dataclasses
import json
import math
import re

import pandas as pd
import pytest

import tempgen_jax as tg
from tempgen_jax.stats import Estimate, gaps


def made(values, named, half=0.05, naive=(math.nan, math.nan), train=1.0):
    rows = {"value": values, "low": [x - half for x in values], "high": [x + half for x in values]}
    gap, none = sum(values), pd.DataFrame()
    parts = pd.DataFrame(rows | {"named": list(map(bool, named))}, gaps.CAUSES)
    ends = Estimate(gap, gap - half, gap + half, half / 2, 3)
    return tg.Diagnosis(train, train + gap, ends, parts, none, "unknown", none, naive=naive)


@pytest.mark.parametrize(
    ("found", "words"),
    [
        (made([0.3, 0, 0], [1, 0, 0]), "30% above the training loss because of overfitting."),
        (
            made([1, 2, 0], [1, 1, 0]),
            "4 times the training loss because of a harder test period and o",
        ),
        (
            made([0.1, -0.5, 0], [1, 1, 0]),
            "because of an easier test period, in spite of overfitting",
        ),
        (made([0.2, -0.3, 0], [1, 0, 0]), "10% below the training loss, in spite of overfitting."),
        (
            made([0.1, 0.1, 0.1], [0, 0, 0]),
            "30% above the training loss, but no one cause is shown.",
        ),
        (made([0.3, -0.27, 0], [1, 0, 0]), "may be luck, but the fits do show overfitting."),
        (made([0, 0.02, 0], [0, 0, 0], 0.01), "2.0% above the training loss, which is little."),
        (made([0, 0.4, 0], [0, 0, 0], 1), "40% above the training loss, which may be luck."),
        (made([0, 0.4, 0], [0, 0, 0], 1, (2, 2.7)), "much as for a naive forecast, which may be"),
        (made([0, 0.4, 0], [0, 0, 0], 1, (2, 2.1)), "training loss, which may be luck."),
        (made([0.5, 0, 0], [1, 0, 0], train=-2.0), "is 0.5 above the training loss because of"),
        (made([0, 0, 0], [0, 0, 0], 0), "is about equal to the training loss."),
    ],
)
def test_the_sentence(found, words):
    assert words in found.summary


def test_whole_records_are_no_period():
    found = dataclasses.replace(made([0, 0.3, 0.2], [0, 1, 1]), covers="seeds and records")
    assert "harder test records" in found.summary
    assert not re.search("period|later|Difference", " ".join([found.summary, *found.answers]))


def test_it_survives_json_and_is_drawn():
    found = dataclasses.replace(made([0.3, 0, 0], [1, 0, 0]), warnings=(tg.Caveat("Odd."),))
    again = tg.Diagnosis._from_json(json.loads(json.dumps(found._to_json())))
    assert repr(again) == repr(found) and again.parts.equals(found.parts)
    (ax,) = tg.plot.diagnosis(again).axes
    assert sorted(bar.get_width() for bar in ax.patches) == pytest.approx([0, 0, 0.3, 0.3])
    with pytest.raises(tg.SettingsError, match="diagnose returns"):
        tg.plot.diagnosis(found.parts)
