import numpy as np
import pandas as pd
import pytest

from tempgen_jax.studies._framework.study import Archive, Request
from tempgen_jax.studies._scaling import design, findings

SLOPES = {0.2: -1.21, 0.6: -0.645, 0.8: -0.89}


def made_up(gap, contrary=False):
    """Three arms whose gap is `gap(table)`, with the noise of a seed as a factor."""
    tables = {}
    for name in ("matched", "fixed", "steps"):
        sizes = [1024, 16384] if name == "fixed" else [500, 2000]
        grid = [[0.2, 0.8] if name == "steps" else list(SLOPES), sizes, [2, 4], range(4)]
        table = pd.MultiIndex.from_product(grid, names=["rho", "n_eff", "depth", "seed"])
        table = table.to_frame(index=False).assign(arm=name, status="ok")
        table = table.assign(n=table["n_eff"], size=table["n_eff"] / sizes[1])
        noise = 1 + 0.02 * (table["seed"] - 1.5)
        growth = (table["depth"] * table["n"] ** 0.1) ** (-1 if contrary else 1)
        tables[name] = table.assign(
            gap=gap(table.assign(noise=noise)),
            gap_clipped=noise * (0.9 if contrary else 0.1),
            gap_bound=0.5,
            bound_note="40 anchors",
            bound_v1=1.0 if contrary else 100.0,
            l21_sum=noise * growth,
            test_loss=2.0 if contrary else 0.5,
            mean_loss=1.0,
        )
    return tables


def published(table):
    return 0.04 * table["size"] ** (table["rho"].map(SLOPES) * table["noise"])


def opposite(table):
    deep = np.where(table["depth"] == 4, 1.0, 0.001)
    return deep * table["size"] ** table["noise"] * table["noise"]


@pytest.fixture
def analyse(monkeypatch):
    monkeypatch.setattr(findings, "figures", lambda _: {})
    return lambda tables: findings.analyse(Archive("scaling", tables, {"kernel_size": 5}))


def one(found, words):
    (finding,) = [finding for finding in found.findings if words in finding.claim]
    return finding


@pytest.mark.parametrize(("gap", "verdict"), [(published, "supported"), (opposite, "contradicted")])
def test_the_verdicts_follow_the_data(analyse, gap, verdict):
    found = analyse(made_up(gap, contrary=gap is opposite))
    judged = [finding for finding in found.findings if "the intercept" not in finding.claim]
    assert [finding.direction for finding in judged] == [verdict] * 17
    assert [finding.size for finding in found.findings[:8]] == [verdict] * 8
    assert f"-0.645 is {verdict}" in found.summary
    assert ("Fixed N: In 12 of 12 cells" in " ".join(found.warnings)) == (gap is opposite)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("gap", "verdicts"),
    [
        (
            lambda t: (
                t["noise"] * (0.43 * np.sqrt(t["depth"] * 5 * np.log(t["n"]) / t["n"]) + 2.57)
            ),
            ["supported", "supported", "contradicted"],
        ),
        (lambda t: t["size"] ** (-0.5 * t["noise"]), ["contradicted", "contradicted", "supported"]),
    ],
)
def test_the_calibration_and_the_theory_are_judged_by_size(analyse, gap, verdicts):
    found = analyse(made_up(gap))
    assert [one(found, w).size for w in ("the slope", "the intercept", "theory")] == verdicts


def test_vacuous_bounds_decide_nothing_and_a_diverged_trial_takes_its_curve(analyse):
    tables = made_up(published)
    for table in tables.values():
        few = table["size"] < 1
        table["gap_bound"] = np.where(few, np.nan, 30.0)
        table["bound_note"] = np.where(few, "too few anchors: 1", "vacuous")
    lost = tables["matched"].eval("rho == 0.2 and seed == 0")
    tables["matched"].loc[lost & (tables["matched"]["size"] < 1), "status"] = "diverged"
    found = analyse(tables)
    assert one(found, "its constants").direction == "inconclusive"
    assert "Of 126 trials, 49.2% have too few anchors" in one(found, "its constants").note
    assert [found.findings[index].ours.count for index in (0, 3)] == [3, 4]


def test_the_papers_figures_are_drawn_from_the_means():
    tables = made_up(published)
    drawn = findings.analyse(Archive("scaling", tables, {"kernel_size": 5})).figures
    numbered = {name.split("-")[1]: ax for name, (ax, _) in drawn.items() if "figure" in name}
    assert set(numbered) == {"2", "3", "7", "11"}
    assert {"fixed-n-grid", "measures"} <= set(drawn)
    means = tables["matched"].query("rho == 0.2").groupby("n_eff")["gap"].mean() / 100
    assert numbered["2"].lines[0].get_ydata() == pytest.approx(means.to_numpy())


def test_the_paper_preset_has_the_published_grids():
    sweeps = design.design(Request("paper")).sweeps.values()
    trials = [
        sweep.seeds * np.prod([len(axis) for axis in sweep.over.values()]) for sweep in sweeps
    ]
    assert trials == [288, 960, 144]
