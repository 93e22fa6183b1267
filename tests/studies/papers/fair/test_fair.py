import dataclasses
import itertools
import re

import jax
import numpy as np
import pandas as pd
import pytest
import scipy.stats
from report_tools import assert_readable

import tempgen_jax as tg
from tempgen_jax.studies._framework import archive
from tempgen_jax.studies._framework.claims import Judged
from tempgen_jax.studies._framework.study import MAIN, Archive
from tempgen_jax.studies._papers.depths import reduction
from tempgen_jax.studies._papers.fair import ar2, design, noises, statistics
from tempgen_jax.studies._papers.fair.arms import DIFFERENCES, WORDS

TINY = design.Preset((1,), seeds=3, n_eff=200, epochs=2, width=4, test_size=999, noise_seeds=2)


@pytest.fixture(autouse=True)
def few_resamples(monkeypatch):
    monkeypatch.setitem(tg.stats.bootstrap.__kwdefaults__, "resamples", 100)


def invented(axis, sides, shrink):
    """Trials in which the second of `sides` has its gap reduced by `shrink[arm]`."""
    random = np.random.default_rng(0)
    rows = []
    for arm, side, depth, seed in itertools.product(shrink, sides, (2, 4), range(12)):
        noise = 0.02 * random.normal()
        gap = depth * (1 + seed / 12) * (1 - shrink[arm] * (side == sides[1])) + noise
        rows.append({"arm": arm, axis: side, "depth": depth, "seed": seed, "gap": gap})
    table = pd.DataFrame(rows)
    losses = {"train_loss": 0.4, "test_loss": 0.5, "best_loss": 0.3, "mean_loss": 1.0}
    return table.assign(
        **losses, gap_cv=table["gap"], best_gap=-table["gap"], status="ok", n=9, n_eff=3, steps=9
    )


def trials(shrink, **changes):
    return invented("rho", (0.2, 0.8), dict.fromkeys(DIFFERENCES, shrink) | changes)


def analysed(table):
    return design.STUDY.analyse(Archive("fair", {MAIN: table}))


def directions(analysis):
    return [finding.direction for finding in analysis.findings]


@pytest.mark.parametrize(
    ("shrink", "direction", "size", "reading"),
    [
        (0.76, "supported", "supported", r"Yes: .* 76% smaller \(.* never trained also gets 76%"),
        (0.3, "supported", "contradicted", "Yes: .* 30% smaller"),
        (0.0, "inconclusive", "contradicted", "Not clearly: .* no clear effect"),
        (-0.5, "contradicted", "contradicted", "Not by itself: .* 50% larger"),
    ],
)
def test_every_verdict_follows_the_data(shrink, direction, size, reading):
    analysis = analysed(trials(shrink))
    headline, *_ = claims = [one for one in analysis.findings if not one.control]
    controls = [one for one in analysis.findings if one.control and "Depth" not in one.claim]
    assert headline.size == size
    assert headline.ours.value == pytest.approx(shrink, abs=0.01)
    assert {one.direction for one in (headline, *controls)} == {direction}
    assert (len(controls), {one.source for one in claims}) == (7, {"version 1"})
    assert re.match(reading, analysis.summary)


def test_opposite_depths_are_each_reported_and_nowhere_pooled():
    shallow, deep = (trials(0.76, **{"all equal": shrink}) for shrink in (0.22, -0.14))
    analysis = analysed(pd.concat([shallow.query("depth == 2"), deep.query("depth == 4")]))
    assert "22% smaller at depth 2 but 14% larger at depth 4." in analysis.summary
    alone = [one for one in analysis.findings if one.claim.endswith(f"{WORDS['all equal']}.")]
    assert [one.claim[:8] for one in alone] == ["Depth 2:", "Depth 4:"]
    pooled = analysis.tables["The paper's statistics, where the depths do not oppose"]
    assert set(DIFFERENCES) - set(pooled["comparison"]) == {"all equal"}
    assert_readable(analysis)


@pytest.mark.parametrize("deep", [0.76, -0.5])
def test_networks_that_lose_to_the_mean_give_no_verdict(deep):
    table = pd.concat([trials(0.76).query("depth == 2"), trials(deep).query("depth == 4")])
    table["best_gap"] = np.where(table["rho"] == 0.2, 0.2, 0.1) + table["seed"] / 100
    analysis = analysed(table.assign(test_loss=np.where(table["rho"] == 0.2, 1.1, 0.5)))
    decided = [one.claim for one in analysis.findings if one.direction != "inconclusive"]
    assert decided == ["The best predictor, which is never trained, shows such a reduction too."]
    assert analysis.summary.startswith("This run cannot tell")


@pytest.mark.parametrize("name", noises.SOURCES)
def test_the_losses_autocorrelation_time_is_that_of_simulated_squared_errors(name):
    process = noises.SOURCES[name]
    if name == "GARCH":  # a lighter tail, so that the sums below have a variance
        process = dataclasses.replace(process, alpha=0.05)
    x = np.asarray(process.sample(jax.random.key(0), 2**21 + 1), float)[:, 0]
    losses = (x[1:] - process.rho * x[:-1]) ** 2
    sums = losses.reshape(-1, 2048).sum(axis=1)
    error = np.sqrt(2 / len(sums))
    assert sums.var() / 2048 / losses.var() == pytest.approx(
        noises.loss_tau(process), rel=3 * error
    )


@pytest.mark.slow
def test_each_control_reads_its_own_arm():
    for arm in list(DIFFERENCES)[1:]:
        findings = analysed(trials(0.76, **{arm: -0.5})).findings
        flipped = [finding.claim for finding in findings if finding.direction == "contradicted"]
        assert flipped == [f"The reduction remains {WORDS[arm]}."]


@pytest.mark.parametrize(
    ("shift", "verdicts"),
    [
        (1.5, ("supported", "supported", "supported")),
        (5.0, ("supported", "contradicted", "supported")),
        (0.0, ("inconclusive", "contradicted", "contradicted")),
        (-1.5, ("contradicted", "contradicted", "supported")),
    ],
)
def test_the_papers_statistics_follow_the_data(shift, verdicts):
    random = np.random.default_rng(0)
    strong = random.normal(10, 1, (40, 2))
    weak = strong + shift + random.normal(0, 0.1, (40, 2))
    table = pd.DataFrame(
        itertools.product((0.2, 0.8), range(40), (2, 4)), columns=["rho", "seed", "depth"]
    )
    table = table.assign(gap=np.ravel([weak, strong]), status="ok")
    found = tg.studies.Finding("", tg.stats.mean([1, 2]), expected="above")
    d, p = statistics.findings(table, Judged(found, {2: found, 4: found}, True), arms=5)
    assert (d.direction, d.size, p.direction) == verdicts
    oracle = scipy.stats.ttest_ind(weak.ravel(), strong.ravel(), equal_var=False).pvalue
    assert p.ours.value == pytest.approx(min(1, 10 * oracle), rel=1e-6, abs=0)
    oracle = scipy.stats.ttest_ind_from_stats(0.074, 0.081, 12, 0.018, 0.036, 12, False).pvalue
    assert f"p = {oracle:.3f}" in p.note
    assert "d = 0.89" in d.note


def test_repeating_a_depth_flatters_welch_but_not_the_bootstrap():
    sides = np.random.default_rng(0).normal([[[3]], [[2]]], 1, (2, 12, 1))
    once, often = (statistics.table({"arm": tuple(np.tile(sides, k))}) for k in (1, 4))
    assert (often["Welch p"] < once["Welch p"] / 10).all()
    for a, b in zip(often.iloc[:, -1], once.iloc[:, -1], strict=True):
        assert vars(a.share) == pytest.approx(vars(b.share))


def test_signed_and_absolute_gaps_are_told_apart():
    weak = np.arange(1.0, 13)[:, None]
    found = statistics.table({"arm": (weak, -weak)}).set_index("gap").iloc[:, -1]
    assert found.map(lambda x: x.share.value).to_dict() == {"absolute": 0, "signed": 2}


@pytest.mark.parametrize(
    ("shrink", "achieved", "verdict"),
    [(0.5, 3.1, "supported"), (-0.5, 2.0, "contradicted"), (-0.5, 4.0, "contradicted")],
)
def test_verdicts_on_ar2_follow_the_data(shrink, achieved, verdict):
    table = invented("source", ("weak", "strong"), dict.fromkeys(ar2.ARMS, shrink))
    table["n_eff_achieved"] = np.where(table["source"] == "strong", achieved, 3.0)
    assert directions(ar2.analyse(table)) == [verdict] * 5


def test_a_diverged_trial_takes_its_partner_with_it():
    table = invented("rho", (0.2, 0.8), {"arm": 0.0})
    table.loc[(table["rho"] == 0.8) & (table["depth"] == 4), "status"] = "diverged"
    assert reduction(table, "gap", "rho", 0.2, 0.8).value == pytest.approx(0, abs=0.01)


def test_a_run_in_which_everything_diverged_decides_nothing():
    table = invented("rho", (0.2, 0.8), dict.fromkeys(DIFFERENCES, 0.76))
    analysis = design.STUDY.analyse(Archive("fair", {MAIN: table.assign(status="diverged")}))
    assert set(directions(analysis)) == {"inconclusive"}
    assert "diverged: 12 of 12 at matched N_eff, rho 0.2, depth 2" in analysis.warnings[0]


@pytest.mark.slow
def test_each_arm_equalises_what_it_says(tmp_path, monkeypatch):
    monkeypatch.setitem(design.PRESETS, "quick", dataclasses.replace(TINY, ar2_seeds=3))
    table = tg.studies.run("fair", out=tmp_path).table
    assert table["part"].value_counts().to_dict() == {
        MAIN: 5 * 2 * 3,
        "ar2": 3 * 2 * 3,
        "noises": 24,
    }
    assert (table["validation_size"] == np.ceil(table["n"] / 8)).all()
    assert_readable(design.STUDY.analyse(archive.load(tmp_path)))
    sizes = table.query("part == 'noises'").groupby(["arm", "source", "rho"])["n"].first()
    assert sizes[noises.VALUES].tolist() == [300, 1800] * 3
    assert sizes[noises.LOSSES].tolist() == [4304, 4304, 200, 200, 2987, 2987]
    table = table.query("part != 'noises'")
    matched = table[table["arm"] == ar2.MATCHED]
    # tau = (1 + b) ((1 - b)^2 - a^2) / ((1 - b) (1 - a - b)^2) for the coefficients a and b.
    assert set(matched["n"]) == {round(200 * 0.88 / 0.576), round(200 * 0.312 / 0.028)}
    assert matched["n_eff_achieved"].mean() == pytest.approx(200, rel=0.3)
    for arm, own in table.groupby("arm"):
        side = "source" if arm in ar2.ARMS else "rho"
        sides = own.groupby(side)[["n", "steps", "best_loss", "mean_loss"]].mean()
        # The variance is measured on a test path, and more than doubles where it differs.
        differs = ~np.isclose(*sides.to_numpy(), rtol=[1e-3, 1e-3, 1e-3, 0.3])
        names = ", ".join(itertools.compress(["rows", "steps", "noise", "variance"], differs))
        assert names == DIFFERENCES[arm.removeprefix("AR(2) ")]
