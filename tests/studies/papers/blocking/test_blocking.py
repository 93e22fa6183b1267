import math

import numpy as np
import pandas as pd
import pytest
import scipy.stats
from report_tools import assert_readable

import tempgen_jax as tg
from tempgen_jax.studies._framework.checkpoints import Checkpoints
from tempgen_jax.studies._framework.study import MAIN, Archive
from tempgen_jax.studies._papers.blocking import design, trial

PROCESS = tg.AR1(math.exp(-0.5))


def analysed(**columns):
    table = trial.delays(PROCESS, 16_384, [0, 13, 61]).assign(paths=1000, **columns)
    record = Archive("blocking", {MAIN: table}, {"rho": PROCESS.rho, "n": 16_384})
    return design.STUDY.analyse(record)


def verdicts(**columns):
    return [f.size or f.direction for f in analysed(**columns).findings]


def test_the_answer_follows_the_table():
    found = analysed(misses=200)
    assert "is too short" in found.summary
    assert "is enough" in analysed(misses=5).summary
    assert [f.source or f.control for f in found.findings] == ["version 1"] * 4 + [True] * 4
    assert_readable(found)


def test_each_verdict_follows_the_table():
    assert verdicts(misses=5, failure=0.01) == ["supported"] * 8
    assert verdicts(misses=200, failure=0.5, delay=19, anchors=819) == ["contradicted"] * 8
    assert verdicts(misses=50)[2:] == ["supported", "contradicted", *["inconclusive"] * 4]


def test_the_costs_meet_their_closed_forms_and_the_best_delay_is_best():
    table = trial.delays(PROCESS, 16_384, [0, 13]).set_index(["rule", "window"])
    paper = table.loc["paper", 0]
    assert (paper["delay"], paper["anchors"]) == (20, 780)
    assert paper["failure_envelope"] == pytest.approx(779 * math.exp(-10.5))
    assert paper["failure"] == pytest.approx(779 * math.exp(-10.5) / math.pi)  # beta -> rho^k / pi
    assert table.loc[("paper", 13), "failure"] == 1
    spacings = np.arange(30, 200)
    anchors = 16_384 // spacings
    left = 0.05 - (anchors - 1) * PROCESS.beta(spacings - 13)
    radii = np.sqrt(-np.log(left[left > 0]) / (2 * anchors[left > 0]))
    assert table.loc[("best", 13), "radius"] == pytest.approx(radii.min())


@pytest.mark.slow
def test_miss_rates_meet_the_arcsine_law():
    # The signs of Gaussians with correlation r have covariance arcsin(r) / (2 pi).
    n, paths, process = 2000, 2000, tg.AR1(1e-9)
    table = trial.delays(process, n, [0, 9]).assign(radius=0.0201)
    for row, count in zip(table.itertuples(), trial.misses(process, n, table, paths), strict=True):
        lags = np.arange(1 - row.anchors, row.anchors)
        shared = np.maximum(0, 1 - abs(lags) * (row.delay + 1) / (row.window + 1))
        variance = np.sum((row.anchors - abs(lags)) * np.arcsin(shared)) / (2 * np.pi)
        edge = math.floor(row.anchors * (0.5 - row.radius)) + 0.5
        rate = scipy.stats.norm.cdf(edge, row.anchors / 2, math.sqrt(variance))
        assert count == pytest.approx(paths * rate, abs=4 * math.sqrt(paths * rate * (1 - rate)))


@pytest.mark.slow
def test_the_study_runs_and_draws_the_papers_figures(tmp_path, monkeypatch):
    monkeypatch.setitem(design.PATHS, "quick", 20)
    outcome = tg.studies.run("blocking", out=tmp_path)
    assert sorted(set(outcome.table["window"])) == [0, 13, 61, 253, 1021]
    assert [finding.size for finding in outcome.findings[:2]] == ["supported"] * 2
    assert sorted(path.name[:8] for path in tmp_path.glob("figures/figure-*.png")) == [
        "figure-1",
        "figure-6",
    ]


def test_each_batch_of_paths_is_a_checkpoint(tmp_path):
    process, keep = tg.AR1(0.9), Checkpoints(tmp_path, "").keep
    table = pd.DataFrame({"window": [0, 3], "delay": [0, 1], "radius": [0.05, 0.1]})
    counts = trial.misses(process, 50, table, 200, keep)
    np.testing.assert_array_equal(counts, trial.misses(process, 50, table, 200))
    assert counts.all() and len(list(tmp_path.glob("pieces/*"))) == 2
