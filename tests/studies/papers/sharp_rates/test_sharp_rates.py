import numpy as np
import pandas as pd
import pytest
from report_tools import assert_readable
from scipy.optimize import least_squares

import tempgen_jax as tg
from tempgen_jax.studies._framework.study import MAIN, Archive
from tempgen_jax.studies._papers.sharp_rates import design
from tempgen_jax.studies._papers.sharp_rates import trial as trials

LINEAR = tg.StableGLM(matrix=0.7 * np.eye(3), negative_slope=1.0)


def variance(t):
    """Of a channel of LINEAR at step t, from a start of variance 1."""
    return 0.49**t + 0.01 * (1 - 0.49**t) / 0.51


def test_each_rollout_has_the_law_of_its_step_and_owes_nothing_to_its_neighbour():
    random = np.random.default_rng(0)
    x = np.array([trials.rollouts(LINEAR, 50, random)[0] for _ in range(400)])
    scaled = x / np.sqrt(variance(np.arange(50)))[:, None]
    assert trials.memory(LINEAR) < 45
    assert np.abs(np.mean(scaled**2, axis=(0, 2)) - 1).max() < 4 * np.sqrt(2 / 1200)
    assert abs(np.mean(scaled[:, 1:] * scaled[:, :-1])) < 4 / np.sqrt(49 * 1200)


@pytest.mark.parametrize("n", [3, 100, 5000])
def test_the_excess_risk_is_the_time_average_over_fresh_paths(n):
    tests = [trials.FreshPaths(LINEAR, np.random.default_rng(seed)) for seed in range(10)]
    found = tg.stats.mean([test.excess_risk(0.6 * np.eye(3), n) for test in tests])
    assert found.value == pytest.approx(0.03 * variance(np.arange(n)).mean(), abs=4 * found.se)


def test_the_fit_reaches_the_minimum_that_another_solver_finds():
    process = tg.StableGLM(dimension=4)
    x, y = trials.trajectory(process, 1000, np.random.default_rng(0))

    def errors(flat):
        return (trials.link(x @ flat.reshape(4, 4).T, 0.5) - y).ravel()

    other = least_squares(errors, process.weights.ravel()).x
    np.testing.assert_allclose(trials.least_squares(x, y, 0.5).ravel(), other, atol=2e-3)


@pytest.mark.parametrize(
    ("case", "path", "free"), [("horizon", 2.449, 0.832), ("misspecified", 9, 1)]
)
def test_the_cases_where_dependence_costs_meet_their_closed_forms(case, path, free):
    table = pd.DataFrame(
        [row for seed in range(4) for row in trials.autoregression(case, 0.8, [2000], seed)]
    )
    found = 2000 * table.groupby("independent")[["limit", "excess_risk"]].mean()
    assert found["limit"].tolist() == pytest.approx([path, free], abs=1e-3)
    assert found["excess_risk"].tolist() == pytest.approx([path, free], rel=4 * np.sqrt(2 / 800))


@pytest.mark.slow
def test_a_run_writes_its_table_and_report(tmp_path, monkeypatch):
    monkeypatch.setattr(design, "RHOS", {"glm": (0.5,), "horizon": (0.8,)})
    monkeypatch.setitem(design.PRESETS, "quick", (2, (200, 1000)))
    outcome = tg.studies.run("sharp-rates", out=tmp_path)
    table = pd.read_csv(tmp_path / "results.csv")
    assert list(table)[:6] == ["case", "rho", "n", "independent", "seed", "excess_risk"]
    glm = table[(table["case"] == "glm") & (table["n"] == 1000)]
    assert glm["limit"].tolist() == pytest.approx([6.25e-3] * 4)
    assert glm["predicted"].tolist() == pytest.approx([6.25e-3] * 4, rel=0.1)
    assert table["blocking"].isna().equals(table["independent"])
    assert outcome.report.exists()


def analysed(case, path, free, spread=0.01, blocking=10.0):
    noise = np.array([[1, -1] * 4, [1, 1, -1, -1] * 2])
    rows = [
        {"independent": arm, "seed": seed, "excess_risk": risk * (1 + spread * noise[+arm, seed])}
        for arm, risk in ((False, path), (True, free))
        for seed in range(8)
    ]
    table = pd.DataFrame(rows).assign(
        case=case, rho=0.9, n=5000, predicted=1.0, limit=1.0, blocking=blocking
    )
    return design.STUDY.analyse(Archive("sharp-rates", {MAIN: table}))


def verdicts(*arguments, **options):
    return [finding.direction for finding in analysed(*arguments, **options).findings]


def test_the_answer_follows_the_table():
    found = analysed("glm", 1, 1)
    assert found.summary.startswith("Hardly when each step's noise is new")
    assert [finding.control for finding in found.findings] == [False, True, True, False, True]
    assert_readable(found)
    assert analysed("glm", 1, 1, spread=0.5).summary.startswith("Not clearly")
    said = analysed("horizon", 3, 1).summary
    assert said.startswith("Yes when the errors are correlated: one trajectory has 3.0 times")


def test_each_verdict_flips():
    assert verdicts("glm", 1, 1) == ["supported"] * 5
    assert verdicts("glm", 20, 0.5) == ["contradicted"] * 5
    assert verdicts("glm", 1, 1, spread=0.5, blocking=1.0) == ["inconclusive"] * 5
    for case in ("horizon", "misspecified"):
        assert verdicts(case, 1, 0.3) == ["supported"] * 2
        assert verdicts(case, 0.3, 1) == ["contradicted"] * 2
