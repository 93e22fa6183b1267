import dataclasses
import math
import types

import numpy as np
import pandas as pd
import pytest
from report_tools import assert_readable

import tempgen_jax as tg
from tempgen_jax.studies._framework.claims import UNLEARNT
from tempgen_jax.studies._framework.recipes import LEARN, PLAIN
from tempgen_jax.studies._framework.study import Archive, Request
from tempgen_jax.studies._papers.scaling import claims, design, findings, trials

SLOPES = {0.2: -1.21, 0.6: -0.645, 0.8: -0.89}


def made_up(gap, contrary=False, n_effs=(500, 2000)):
    """Three grids, as an older record has them, whose gap is `gap(table)`."""
    tables = {}
    for name in ("matched", "fixed", "steps"):
        sizes = [1024, 16384] if name == "fixed" else n_effs
        grid = [[0.2, 0.8] if name == "steps" else list(SLOPES), sizes, [2, 4], range(4)]
        table = pd.MultiIndex.from_product(grid, names=["rho", "n_eff", "depth", "seed"])
        table = table.to_frame(index=False).assign(arm=name, status="ok")
        table = table.assign(n=table["n_eff"], size=table["n_eff"] / sizes[1])
        noise = 1 + 0.02 * (table["seed"] - 1.5)
        gaps = gap(table.assign(noise=noise))
        tables[name] = table.assign(
            gap=gaps,
            best_gap=-0.75 * gaps,
            gap_cv=noise / table["n"],
            gap_clipped=noise * (0.9 if contrary else 0.1),
            gap_bound=0.5,
            bound_note="40 anchors",
            bound_v1=100.0,
            l21_sum=noise * table["depth"] * table["n"] ** 0.1,
            test_loss=0.5,
            mean_loss=1.0,
        )
    return tables


def published(table):
    return 0.012 * table["size"] ** (table["rho"].map(SLOPES) * table["noise"])


def opposite(table):
    deep = np.where(table["depth"] == 4, 1.0, 0.001)
    return deep * table["size"] ** table["noise"] * table["noise"]


def derived(tables):
    return {name: trials.derive(table, 5) for name, table in tables.items()}


def fail(tables, cells):
    """Make the networks in `cells` lose to predicting the mean."""
    for table in tables.values():
        table.loc[table.eval(cells), "test_loss"] = 2.0
    return tables


@pytest.fixture
def analyse(monkeypatch):
    monkeypatch.setattr(findings, "figures", lambda _: {})
    monkeypatch.setattr(findings, "measures", lambda *_: ({}, {}))
    return lambda tables: findings.analyse(Archive("scaling", tables, {"kernel_size": 5}))


def one(found, words):
    (finding,) = [f for f in found.findings if words in f.claim and "Depth" not in f.claim]
    return finding


@pytest.mark.slow
def test_the_published_rates_are_supported_and_drawn():
    tables = made_up(published)
    found = findings.analyse(Archive("scaling", tables, {"kernel_size": 5}))
    assert [one(found, f"{rho} the gap falls").size for rho in SLOPES] == ["supported"] * 3
    assert {f.direction for f in found.findings if "the intercept" not in f.claim} == {"supported"}
    assert all(bool(finding.source) != finding.control for finding in found.findings)
    assert one(found, "its constants").source == "version 2"
    assert one(found, "noise, the gap falls").ours.value == pytest.approx(-1)
    assert "in line with the paper, and the gap grows more" in found.summary
    assert "About 75% of the gap is sampling noise" in found.summary
    assert not found.warnings
    assert_readable(found)
    assert "16 (100%) beat predicting the mean" in found.notes[0]

    numbered = {name.split("-")[1] for name in found.figures if "figure" in name}
    assert numbered == {"2", "3", "7", "11"}
    assert {"fixed-n-grid", "measures"} <= set(found.figures)
    lines = {line.get_label(): line for line in next(iter(found.figures.values()))[0].axes[0].lines}
    means = tables["matched"].query("rho == 0.2").groupby("n_eff")["gap"].mean().to_numpy()
    assert lines["noise floor"].get_ydata() == pytest.approx(0.75 * means)


@pytest.mark.slow
def test_opposite_data_contradict_every_claim(analyse):
    found = analyse(made_up(opposite, contrary=True))
    judged = [f for f in found.findings if f.source and "Depth" not in f.claim]
    assert {f.direction for f in judged if "the intercept" not in f.claim} == {"contradicted"}
    assert found.summary.startswith("Doubling the data widens the gap by about 100%, unlike")


@pytest.mark.slow
def test_networks_that_learn_nothing_decide_nothing(analyse):
    found = analyse(fail(made_up(published), "seed >= 0"))
    assert {f.withheld for f in found.findings if "floor falls" not in f.claim} == {UNLEARNT}
    assert found.summary.startswith("This run cannot say")
    assert found.warnings[0].startswith("In 100% of the settings")


def test_opposite_depths_are_not_pooled():
    tables = made_up(lambda t: t["size"] ** (t["noise"] * (t["depth"] - 3)))
    found = claims._slopes(derived(tables))
    theory = found["theory"].reported
    assert [(f.claim[:7], round(f.ours.value)) for f in theory] == [("Depth 2", -1), ("Depth 4", 1)]
    rest = dict.fromkeys(["depth", "depth, expected", "share"], found["theory"])
    summary = findings._summary(found | rest)
    assert summary == "How the gap changes with more data depends on the depth."
    unlearnt = claims._slopes(derived(fail(tables, "seed >= 0")))
    assert findings._summary(unlearnt | rest).startswith("This run cannot say")


def test_the_answer_gives_the_noise_of_depths_that_differ():
    tables = made_up(published)
    tables["fixed"]["best_gap"] = tables["fixed"].eval("gap * 1.6 / depth")
    said = findings._noise(claims._noise(derived(tables))["share"])
    assert said.startswith("About 40% to 80% of the gap, by depth, is sampling noise")


@pytest.mark.parametrize(
    ("cells", "sizes", "depths", "note"),
    [
        ("n == 500 and depth == 4", [1000, 2000, 4000], [2, 4], "It starts at N_eff 1,000"),
        ("n == 1000 and depth == 4", [500, 1000, 2000, 4000], [2], "3 of 6 (rho 0.2, depth 2;"),
        ("n == 4000 and depth == 2", [500, 1000, 2000, 4000], [4], "3 of 6 (rho 0.2, depth 4;"),
    ],
)
def test_a_fit_keeps_what_has_learnt(cells, sizes, depths, note):
    table = fail(made_up(published, n_effs=(500, 1000, 2000, 4000)), cells)["matched"]
    basis = trials.for_fit(trials.derive(table, 5), "n_eff", ["rho", "depth"])
    assert [list(basis.trials[name].unique()) for name in ("n_eff", "depth")] == [sizes, depths]
    assert note in basis.note


def test_a_limit_is_tested_on_cells_that_learn():
    tables = fail(made_up(lambda t: t["noise"] * np.where(t["depth"] == 4, 2, 0.05)), "depth == 4")
    found = claims._range(derived(tables))["largest"].pooled
    assert (found.ours.value, found.direction) == (pytest.approx(0.05), "supported")
    assert "leaves out" in found.note


def test_the_calibration_is_judged_by_size():
    def line(t):
        return t["noise"] * (0.43 * np.sqrt(t["depth"] * 5 * np.log(t["n"]) / t["n"]) + 2.57)

    for gap, verdict in [(line, "supported"), (lambda t: 2 * line(t), "contradicted")]:
        found = claims._calibration(derived(made_up(gap)))
        assert [judged.pooled.size for judged in found.values()] == [verdict] * 2


def test_the_ratio_is_judged_at_a_radius_of_one():
    tables = made_up(lambda t: 0.2 * t["noise"])
    results = {name: types.SimpleNamespace(table=table) for name, table in tables.items()}
    saved = design.design(Request("quick")).compute(results, None)["matched"]
    by_hand = 8 * math.sqrt(2 * 5 * math.log(2000) / 2000) + 1 + math.sqrt(math.log(20) / 2000)
    assert saved.query("n == 2000 and depth == 2")["bound_v1_r1"].tolist() == pytest.approx(
        [by_hand] * 12
    )
    found = claims._bounds(derived(tables))["ratio"]
    assert found.depths[2].ours.value == pytest.approx(0.2 / by_hand)
    assert found.pooled.direction == "contradicted"
    assert "measured norm as R it is 0.002." in found.pooled.note


def test_vacuous_bounds_decide_nothing_and_a_diverged_trial_takes_its_curve():
    tables = made_up(published)
    for table in tables.values():
        few = table["size"] < 1
        table["gap_bound"] = np.where(few, np.nan, 30.0)
    lost = tables["matched"].eval("rho == 0.2 and seed == 0 and size < 1")
    tables["matched"].loc[lost, "status"] = "diverged"
    bound, slopes = claims._bounds(derived(tables))["bound"].pooled, claims._slopes(derived(tables))
    assert bound.direction == "inconclusive"
    assert "Of 126 trials, 49.2% have too few anchors" in bound.note
    assert [slopes[f"abs_gap {rho}"].pooled.ours.count for rho in (0.2, 0.6)] == [3, 4]


@pytest.mark.parametrize("recipe", [LEARN, PLAIN])
def test_the_paper_preset_has_the_published_grids(recipe):
    sweeps = design.design(Request("paper", recipe=recipe)).sweeps
    counts = [s.seeds * sum(len(row["depth"]) for row in s.over) for s in sweeps.values()]
    assert counts == [288, 960, 144]
    last = {name: sweep.over[-1].get("validation_size") for name, sweep in sweeps.items()}
    last_weights = {"validation_size": None, "keep": "last", "check_start": False}
    model = tg.TCN(weight_init="he")
    training = tg.Training(epochs=100, test_size=100_000, **last_weights)
    if recipe is LEARN:
        assert last == {"matched": 16000 * 9 // 8, "fixed": 16384 // 8, "steps": 16000 * 9 // 8}
        model = dataclasses.replace(model, weight_init="identity")
        training = dataclasses.replace(training, keep="best", checks=100)
    else:
        assert set(last.values()) == {None}
    assert (sweeps["fixed"].model, sweeps["fixed"].training) == (model, training)


def test_slow_growth_that_is_only_the_noise_floors_stays_out_of_the_answer():
    tables = derived(made_up(published))
    assert "more slowly" in findings._growth(claims._depth(tables))
    steep = {name: t.assign(gap_cv=t["gap_cv"] * t["depth"]) for name, t in tables.items()}
    assert findings._growth(claims._depth(steep)) == ""
