import itertools

import jax
import numpy as np
import pandas as pd
import pytest
from report_tools import assert_readable
from scipy import stats

import tempgen_jax as tg
from tempgen_jax.studies._framework.study import MAIN, Archive
from tempgen_jax.studies._papers.certificates import design, monitored
from tempgen_jax.studies._papers.certificates import trial as trials
from tempgen_jax.studies._papers.certificates.trial import (
    BLOCKING,
    GAUSSIAN,
    HOEFFDING,
    PAC_BAYES,
    PAPER,
)

# At rho 0.999 the Gaussian route finds a few independent windows, and blocking finds none.
TINY = design.Preset(2, (0.999,), (), (1,), n=8000)


GOOD = {GAUSSIAN: 0.1, BLOCKING: 0.12, HOEFFDING: 0.14, PAC_BAYES: 0.11, PAPER: 5}


def analysed(bounds, **columns):
    random = np.random.default_rng(0)
    table = pd.DataFrame(
        {"method": method, "seed": seed, "bound": bound + 0.001 * random.normal()}
        for (method, bound), seed in itertools.product(bounds.items(), range(6))
    ).assign(rho=0.8, n=99, true_risk=0.09, trivial_risk=0.23, uses_holdout=True)
    table["certified"] = ~table["method"].isin([trials.IID, trials.MONITOR, trials.MARTINGALE])
    tables = {MAIN: table.assign(**columns)}
    return design.STUDY.analyse(Archive("certificates", tables, {"rho": 0.8, "n": 99}))


def test_the_verdicts_follow_the_data_of_a_record_with_no_monitor():
    bad = {GAUSSIAN: 0.4, BLOCKING: 0.3, HOEFFDING: 0.3, PAC_BAYES: 0.3, PAPER: 0.05}
    for bounds, verdict, misses in ((GOOD, "supported", 0), (bad, "contradicted", 6)):
        found = analysed(bounds | {trials.IID: 0.01})  # its misses are not a certificate's
        assert [finding.direction for finding in found.findings] == [verdict] * 7
        assert f"Of all 30 certificates, {misses} fell below" in found.notes[1]
        assert ("not enough" in found.summary) == ("not vacuous" in found.summary) == bool(misses)


def test_nothing_is_concluded_from_a_model_that_has_not_learnt():
    found = analysed(GOOD, true_risk=0.24)
    assert [finding.direction for finding in found.findings[:6]] == ["inconclusive"] * 6
    assert "has not learnt" in found.summary
    assert "held-out model does not beat predicting zero" in " ".join(found.warnings)


@pytest.mark.parametrize(("margin", "verdict"), [(0.01, "supported"), (-0.01, "contradicted")])
def test_the_monitor_is_judged_against_the_risk_so_far(margin, verdict):
    found = analysed(GOOD | {trials.MONITOR: 0.05}, risk_so_far=0.04, least_margin=margin)
    assert found.findings[-1].direction == verdict
    assert f"on {6 * (margin < 0)} of 6 paths" in found.notes[1]
    assert "Of all 30 certificates, 0 fell below" in found.notes[2]  # though 0.05 is below 0.09
    assert all(finding.control for finding in found.findings)
    assert_readable(found)


@pytest.mark.parametrize(("bound", "verdict"), [(0.1, "supported"), (0.05, "contradicted")])
def test_the_martingale_bound_is_judged_against_the_risk_of_the_training_rows(bound, verdict):
    bounds = GOOD | {trials.MARTINGALE: bound, trials.PAPER_BESIDE: 6}
    found = analysed(bounds, risk_so_far=0.08, depth=3)
    assert [finding.direction for finding in found.findings[-2:]] == [verdict, "supported"]
    assert "Of all 36 certificates, 0 fell below" in " ".join(found.notes)
    for text in (found.summary, found.figures["growth"][1], found.figures["bounds"][1]):
        assert "training rows, each given its past" in text
        assert "nothing of later rows" in text
    assert_readable(found)


@pytest.mark.parametrize("offset", [0, 0.5, -1.9, 4])
def test_the_conditional_risk_is_the_integral_of_the_clipped_loss(offset):
    error = stats.norm(offset, 0.6)
    exact = error.expect(lambda e: e**2 / 4, lb=-2, ub=2) + error.cdf(-2) + error.sf(2)
    assert monitored.conditional_risk(offset, 0.8) == pytest.approx(exact)


def test_the_risk_so_far_follows_the_path_and_not_the_stationary_law():
    # Predicting zero on a path that starts far out, and has not yet returned.
    noise = np.sqrt(1 - 0.999**2) * np.random.default_rng(0).standard_normal(400)
    x = np.array(list(itertools.accumulate(noise, lambda x, e: 0.999 * x + e, initial=3.0)))
    seen = monitored.monitored(0.999, x[:, None], np.zeros((400, 1)), 0.05)
    assert seen["risk_so_far"] == pytest.approx(np.minimum(1, x[1:] ** 2 / 4).mean(), abs=0.01)
    assert seen["bound"] >= seen["risk_so_far"] > 0.5  # the stationary risk is 0.23


@pytest.mark.slow
@pytest.mark.usefixtures("optimised")
def test_a_tiny_run(tmp_path, monkeypatch):
    monkeypatch.setitem(design.PRESETS, "quick", TINY)
    outcome = tg.studies.run("certificates", out=tmp_path)
    table = pd.read_csv(tmp_path / "results.csv")
    columns = "rho n seed method bound true_risk trivial_risk uses_holdout certified note"
    columns += " depth risk_so_far least_margin"
    assert list(table) == columns.split()
    assert not table.duplicated(["rho", "n", "depth", "seed", "method"]).any()

    usual = table[(table["rho"] == 0.8) & (table["depth"] == 3)].set_index("method")
    assert set(tg.bounds.METHODS) | {"online", PAC_BAYES} < set(usual.index)
    uncertified = {trials.IID, trials.MONITOR, trials.MARTINGALE, "paper-v1", "neyshabur-2018"}
    assert set(usual.index[~usual["certified"]]) == uncertified
    assert (usual["uses_holdout"] == usual.index.str.startswith(("held-out", "monitor"))).all()
    assert (usual["bound"] > usual["true_risk"])[usual["certified"]].all()
    assert usual.loc[[GAUSSIAN, BLOCKING, PAC_BAYES], "bound"].max() < 0.2
    zero, best = (q * stats.chi2.cdf(1 / q, 3) + stats.chi2.sf(1 / q, 1) for q in (0.25, 0.09))
    assert usual["trivial_risk"].to_numpy() == pytest.approx(zero, abs=0.004)
    assert usual["true_risk"].between(best - 0.002, zero).all()

    seen = usual.loc[trials.MONITOR]
    np.testing.assert_allclose(seen["risk_so_far"], seen["true_risk"], atol=0.003)
    assert (seen["bound"] - seen["risk_so_far"]).between(0, 0.02).all()

    ours = table[(table["method"] == trials.MARTINGALE) & (table["rho"] == 0.8)]
    assert sorted(ours["depth"]) == [1, 1, 3, 3]
    np.testing.assert_allclose(ours["risk_so_far"], ours["true_risk"], atol=0.003)
    assert (ours["bound"] - ours["risk_so_far"]).between(0, 0.03).all()

    refused = table["bound"].isna()
    assert refused.any()
    assert (refused == table["note"].notna()).all()
    assert not table.loc[refused, "certified"].any()
    assert f"{refused.sum()} bound(s) were refused" in " ".join(outcome.notes)


@pytest.mark.slow
def test_the_online_learner_is_the_librarys():
    x, test = (np.asarray(tg.AR1(0.8).sample(jax.random.key(s), 250 * 1015)) for s in (0, 1))
    key, x = jax.random.key(2), x[: TINY.n]
    losses, risk = trials.online_losses(key, x, 6000, 40, test.reshape(250, -1, 1))
    run = tg.fit_online(key, trials.MODEL, x[:6000], delay=40, learning_rate=trials.ONLINE_RATE)
    np.testing.assert_allclose(losses[:1000], run.clipped_losses[:1000], atol=1e-4)
    assert risk == pytest.approx(float(run.clipped_losses.mean()), abs=0.015)
