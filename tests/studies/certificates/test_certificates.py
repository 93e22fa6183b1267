import itertools

import jax
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import tempgen_jax as tg
from tempgen_jax.studies._certificates import design
from tempgen_jax.studies._certificates import trial as trials
from tempgen_jax.studies._certificates.trial import BLOCKING, GAUSSIAN, HOEFFDING, PAC_BAYES, PAPER
from tempgen_jax.studies._framework.study import MAIN, Archive

# At rho 0.999 the Gaussian route finds a few independent windows, and blocking finds none.
TINY = design.Preset(2, (0.999,), (), n=8000)


def analysed(bounds):
    random = np.random.default_rng(0)
    table = pd.DataFrame(
        {"method": method, "seed": seed, "bound": bound + 0.001 * random.normal()}
        for (method, bound), seed in itertools.product(bounds.items(), range(6))
    ).assign(rho=0.8, n=99, true_risk=0.09, trivial_risk=0.23, uses_holdout=True)
    table["certified"] = table["method"] != trials.IID
    return design.STUDY.analyse(Archive("certificates", {MAIN: table}, {"rho": 0.8, "n": 99}))


def test_the_verdicts_follow_the_data():
    good = {GAUSSIAN: 0.1, BLOCKING: 0.12, HOEFFDING: 0.14, PAC_BAYES: 0.11, PAPER: 5}
    bad = {GAUSSIAN: 0.4, BLOCKING: 0.3, HOEFFDING: 0.3, PAC_BAYES: 0.3, PAPER: 0.05}
    for bounds, verdict, misses in ((good, "supported", 0), (bad, "contradicted", 6)):
        found = analysed(bounds | {trials.IID: 0.01})  # its misses are not a certificate's
        assert [finding.direction for finding in found.findings] == [verdict] * 7
        assert f"Of all 30 certificates, {misses} fell below" in found.summary


@pytest.mark.slow
@pytest.mark.usefixtures("optimised")
def test_a_tiny_run(tmp_path, monkeypatch):
    monkeypatch.setitem(design.PRESETS, "quick", TINY)
    outcome = tg.studies.run("certificates", out=tmp_path)
    table = pd.read_csv(tmp_path / "results.csv")
    columns = "rho n seed method bound true_risk trivial_risk uses_holdout certified note"
    assert list(table) == columns.split()
    assert not table.duplicated(["rho", "n", "seed", "method"]).any()

    usual = table[table["rho"] == 0.8].set_index("method")
    assert set(tg.bounds.METHODS) | {"online", PAC_BAYES} < set(usual.index)
    assert set(usual.index[~usual["certified"]]) == {trials.IID, "paper-v1", "neyshabur-2018"}
    assert (usual["uses_holdout"] == usual.index.str.startswith("held-out")).all()
    assert (usual["bound"] > usual["true_risk"])[usual["certified"]].all()
    assert usual.loc[[GAUSSIAN, BLOCKING, PAC_BAYES], "bound"].max() < 0.2
    zero, best = (q * stats.chi2.cdf(1 / q, 3) + stats.chi2.sf(1 / q, 1) for q in (0.25, 0.09))
    assert usual["trivial_risk"].to_numpy() == pytest.approx(zero, abs=0.004)
    assert usual["true_risk"].between(best - 0.002, zero).all()

    refused = table["bound"].isna()
    assert refused.any()
    assert (refused == table["note"].notna()).all()
    assert not table.loc[refused, "certified"].any()
    assert f"{refused.sum()} bound(s) were refused" in outcome.warnings[0]


@pytest.mark.slow
def test_the_online_learner_is_the_librarys():
    x, test = (np.asarray(tg.AR1(0.8).sample(jax.random.key(s), 250 * 1015)) for s in (0, 1))
    key, x = jax.random.key(2), x[: TINY.n]
    losses, risk = trials.online_losses(key, x, 6000, 40, test.reshape(250, -1, 1))
    run = tg.fit_online(key, trials.MODEL, x[:6000], delay=40, learning_rate=trials.ONLINE_RATE)
    np.testing.assert_allclose(losses[:1000], run.clipped_losses[:1000], atol=1e-4)
    assert risk == pytest.approx(float(run.clipped_losses.mean()), abs=0.015)
