import itertools
import math

import numpy as np
import pandas as pd
import pytest
from report_tools import assert_readable

from tempgen_jax.studies._framework.study import MAIN, Archive
from tempgen_jax.studies._papers.rademacher import design, findings
from tempgen_jax.studies._papers.rademacher import trial as trials
from tempgen_jax.studies._papers.rademacher.design import PRESETS
from tempgen_jax.studies._papers.rademacher.trial import DEEP, L2, REFERENCE


@pytest.fixture
def analysed(monkeypatch):
    """Analyse a table whose estimate, and its share of the bound, are functions of the cell."""
    monkeypatch.setattr(findings, "figure", lambda *_: None)

    def analyse(estimate, share):
        random, rows = np.random.default_rng(0), []
        for name, cell in trials.cells(PRESETS["quick"]):
            full = {"width": 1, "depth": 1} | cell
            value = estimate(**full)
            bound = value / share(full["depth"])
            rows += [
                {"class": name, **cell, "seed": seed, "bound": bound, "label": ""}
                | {"estimate": value * (1 + error), "neyshabur": bound if name == DEEP else np.nan}
                for seed, error in enumerate(random.permutation([-0.01, 0, 0.01]))
            ]
        return design.STUDY.analyse(Archive("", {MAIN: pd.DataFrame(rows)}, REFERENCE))

    return analyse


def test_the_verdicts_follow_the_data(analysed):
    found = analysed(lambda n, width, **_: (width / n) ** 0.5, lambda depth: 0.9 / depth**0.2)
    assert {f.direction for f in found.findings} == {"supported"}
    assert {f.size for f in found.findings} == {"supported", None}
    assert not found.warnings
    found = analysed(
        lambda n, dimension, width, **_: n * dimension * width, lambda depth: 2 * depth
    )
    # Khinchine's bound is a lower one, and the estimate does grow with the width.
    assert [i for i, f in enumerate(found.findings) if f.direction != "contradicted"] == [4, 10]
    assert {f.size for f in found.findings} == {"contradicted", None}


def test_the_report_is_readable(analysed, monkeypatch):
    monkeypatch.undo()  # draw the figures
    found = analysed(lambda n, **_: n**-0.5, lambda depth: 0.8 / depth)
    assert "Linear models reach 80% to 80% of their bound. Networks reach 20% to" in found.summary
    assert_readable(found)


def test_a_search_that_falls_short_decides_nothing(analysed):
    found = analysed(lambda width, depth, **_: 1 / (width * depth), lambda depth: 0.5 / depth)
    assert found.findings[4].direction == "contradicted"
    assert [f.direction for f in found.findings[-2:]] == ["inconclusive"] * 2
    assert len(found.warnings) == 3


def test_padding_leaves_the_complexity_as_it_is():
    x = np.random.default_rng(3).standard_normal((256, 32))[:10, :3]
    signs = np.array(list(itertools.product([-1, 1], repeat=10)))
    exact = np.linalg.norm(signs @ x, axis=1).mean() / 10
    row = trials.trial(L2, {"n": 10, "dimension": 3}, 3, PRESETS["quick"])
    assert abs(row["estimate"] - exact) < 4 * row["se"] < 0.05 * exact
    assert row["bound"] == pytest.approx(np.linalg.norm(x) / 10)
    assert row["label"] == "exact supremum"


def test_each_class_gets_its_own_bound():
    x, cell = np.tile([3.0, 4.0], (100, 1)), {"width": 9, "depth": 3}
    found = [trials._bounds(name, cell, x) for name in trials.AXES]
    golowich = 0.5 * (1 + math.sqrt(8 * math.log(2)))
    expected = [0.5, 0.4 * math.sqrt(2 * math.log(4)), 3.0, golowich]
    assert [each["bound"] for each in found] == pytest.approx(expected)
    assert found[-1]["neyshabur"] == pytest.approx(4.0)


@pytest.mark.parametrize("preset", PRESETS.values())
def test_the_reference_is_on_every_axis_and_holds_every_sample(preset):
    assert all(REFERENCE[axis] in values for axis, values in preset.axes.items())
    assert all(REFERENCE[axis] == max(preset.axes[axis]) for axis in ("n", "dimension"))
