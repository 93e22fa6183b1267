import itertools
import math

import numpy as np
import pandas as pd
import pytest
from report_tools import assert_readable

import tempgen_jax as tg
from tempgen_jax.data import Digits
from tempgen_jax.studies._framework.study import MAIN, Archive
from tempgen_jax.studies._papers.mnist import design, findings
from tempgen_jax.studies._papers.mnist import trial as trials


@pytest.fixture
def analysed(monkeypatch):
    """Analyse a table whose gap and bound are functions of the parameters and n."""
    for name in ("loss_figure", "gap_figure"):
        monkeypatch.setattr(findings, name, lambda _: None)

    def analyse(gap, bound, test_size=10**8):
        random = np.random.default_rng(0)
        table = pd.DataFrame(
            {
                "classifier": each.name,
                "parameters": each.parameters,
                "n": n,
                "seed": seed,
                "gap": gap(each.parameters, n) * (1 + 0.001 * (seed - 2) * random.uniform(1, 2)),
                "hoeffding": bound,
                "vc": bound if each == trials.BINARY else math.nan,
            }
            for each, n, seed in itertools.product(trials.CLASSIFIERS, (100, 400, 1600), range(5))
        ).assign(test_size=test_size, train_accuracy=1.0, test_accuracy=0.9)
        table = table.assign(train_loss=0.1, test_loss=0.3)
        return design.STUDY.analyse(Archive("mnist", {MAIN: table}))

    return analyse


def root(parameters, n):
    return 0.01 * math.sqrt(parameters / n)


def test_the_verdicts_follow_the_data(analysed):
    found = analysed(root, 0.9).findings
    assert [f.direction for f in found] == ["supported"] * 8
    assert [f.size for f in found[:4]] == ["supported"] * 4
    found = analysed(lambda parameters, n: 1e-4 / root(parameters, n), 1e-4).findings
    assert [f.direction for f in found] == ["contradicted"] * 8
    assert [f.size for f in found[:4]] == ["contradicted"] * 4


def test_a_vacuous_bound_decides_nothing(analysed, monkeypatch):
    assert "below 1 for 3 of the 3" in analysed(root, 0.9).summary
    monkeypatch.undo()  # draw the figures
    found = analysed(root, 2.01)
    assert [f.direction for f in found.findings[4:]] == ["inconclusive"] * 4
    assert "vacuous until n reaches 6,465" in found.notes[0]  # 1600 * 2.01^2 = 6464.16
    assert found.summary.startswith("No: even the smallest Hoeffding bound is 2,")
    assert_readable(found)


def test_intervals_include_the_error_of_the_test_set(analysed):
    found = analysed(root, 0.9, test_size=2000).findings
    assert found[-1].ours.se == pytest.approx(math.sqrt(0.9 * 0.1 / 2000), rel=0.01)
    assert "cannot be told from 0 at n = 1,600" in found[0].withheld
    assert found[2].ours.se > 0.02


def test_the_parameter_counts():
    assert [each.parameters for each in trials.CLASSIFIERS] == [785, 7850, 784 * 64 + 64 + 650]


def test_one_program_trains_on_the_subset_and_no_more():
    # Each digit lights a pixel of its own, so a label can be learnt only by training on it.
    labels = np.random.default_rng(0).integers(0, 2, 400).astype(np.uint8)
    digits = Digits(255 * np.eye(400, 784, dtype=np.uint8), labels)
    before = trials.trial._cache_size()
    rows = design._rows(trials.BINARY, design.Preset(400, (100,), 2), digits, digits)
    table = pd.DataFrame(rows)
    assert trials.trial._cache_size() == before + 1
    assert table["n"].tolist() == [100, 100, 400, 400]
    assert (table["train_accuracy"] == 1).all()
    se = math.sqrt(300 / 4) / 400  # of guessing the other 300
    np.testing.assert_allclose(table["gap"][:2], 150 / 400, atol=4 * se)
    assert (table["gap"][2:] == 0).all()
    np.testing.assert_allclose(table["train_loss"][2:], table["test_loss"][2:], rtol=1e-5)
    hoeffding = np.sqrt((785 * 32 * math.log(2) + math.log(20)) / (2 * table["n"]))
    np.testing.assert_allclose(table["hoeffding"], hoeffding)


def test_the_test_digits_alone_are_split_and_it_is_said(real_data):
    pool, test, _ = design._load(real_data / "mnist", design.PRESETS["quick"])
    assert (len(pool.labels), len(test.labels)) == (8000, 2000)
    assert not set(map(bytes, pool.images)) & set(map(bytes, test.images))
    assert "only the 10,000 test digits" in tg.studies.plan("mnist", data=real_data / "mnist")


def test_what_it_cannot_use_is_refused(tmp_path, monkeypatch):
    for wrong in ({"data": [tmp_path, tmp_path]}, {"data": tmp_path, "columns": "x"}):
        with pytest.raises(tg.SettingsError, match="one --data folder"):
            tg.studies.plan("mnist", **wrong)
    few = Digits(np.zeros((100, 784), np.uint8), np.arange(100) % 10)
    monkeypatch.setattr(design, "read_mnist", lambda _: (few, few))
    with pytest.raises(tg.DataError, match="too few zeros and ones: 20"):
        tg.studies.plan("mnist", data=tmp_path)
