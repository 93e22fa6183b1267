import dataclasses
import itertools
import json

import numpy as np
import pandas as pd
import pytest
import scipy.signal
import scipy.stats

import tempgen_jax as tg
from tempgen_jax.studies._fair import ar2, design, statistics
from tempgen_jax.studies._fair.arms import DIFFERENCES
from tempgen_jax.studies._fair.findings import _CONTROLS
from tempgen_jax.studies._framework.paired import reduction
from tempgen_jax.studies._framework.stretches import overlap
from tempgen_jax.studies._framework.study import MAIN, Archive, Request

TINY = design.Preset((1,), seeds=3, n_eff=200, epochs=2, recording_steps=30, width=4, test_size=999)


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


def synthetic(shrink, **changes):
    table = invented("rho", (0.2, 0.8), dict.fromkeys(DIFFERENCES, shrink) | changes)
    return design.STUDY.analyse(Archive("fair", {MAIN: table}))


def recorded(shrink, persistence, reliable=True, tau=2.0, stride=1):
    sides = (4 * stride, stride)
    table = invented("stride", sides, dict.fromkeys(["matched N_eff", "equal N"], shrink))
    table = table.assign(persistence_loss=persistence, train_start=0, train_stop=9)
    full = {"stride": stride, "training targets": 99, "tau": 8.0, "reliable": True, "reasons": []}
    thin = full | {"stride": sides[0], "tau": tau, "reliable": reliable, "reasons": ["A cycle."]}
    context = {"recording": "x", "strides": [full, thin]}
    return design.STUDY.analyse(Archive("fair", {MAIN: table}, context))


def directions(analysis):
    return [finding.direction for finding in analysis.findings]


def write_series(path, length, missing=0.0):
    random = np.random.default_rng(0)
    values = scipy.signal.lfilter([1], [1, -0.8], random.normal(size=length))
    values[random.random(length) < missing] = np.nan
    pd.DataFrame({"level": values, "other": values[::-1]}).to_csv(path, index=False, na_rep="NA")
    return path


@pytest.mark.parametrize(
    ("shrink", "direction", "size", "reading"),
    [
        (0.76, "supported", "supported", "does shrink the gap."),
        (0.3, "supported", "contradicted", "by less than"),
        (0.0, "inconclusive", "contradicted", "no clear effect"),
        (-0.5, "contradicted", "contradicted", "larger"),
    ],
)
def test_every_verdict_follows_the_data(shrink, direction, size, reading):
    analysis = synthetic(shrink)
    assert directions(analysis)[:8] == [direction] * 8
    assert [finding.size for finding in analysis.findings[:7]] == [size, None, *[size] * 5]
    assert analysis.findings[0].ours.value == pytest.approx(shrink, abs=0.01)
    assert reading in analysis.summary


@pytest.mark.slow
def test_each_control_reads_its_own_arm():
    for arm in list(DIFFERENCES)[1:]:
        findings = synthetic(0.76, **{arm: -0.5}).findings
        flipped = [finding.claim for finding in findings if finding.direction == "contradicted"]
        assert flipped == [f"The reduction remains {_CONTROLS[arm]}."]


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
    _, d, p = statistics.findings((weak, strong), arms=5)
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
    assert often.iloc[:, -1].tolist() == once.iloc[:, -1].tolist()


def test_signed_and_absolute_gaps_are_told_apart():
    weak = np.arange(1.0, 13)[:, None]
    found = statistics.table({"arm": (weak, -weak)}).set_index("gap").iloc[:, -1]
    assert found.to_dict() == {"absolute": "0%", "signed": "200%"}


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


def test_verdicts_on_a_recording_follow_the_data():
    assert directions(recorded(0.5, persistence=0.9)) == ["supported"] * 3
    assert directions(recorded(-0.5, persistence=0.1)) == ["contradicted"] * 3
    assert directions(recorded(0.5, 0.9, tau=8.0))[1:] == ["inconclusive"] * 2
    unreliable = recorded(0.5, 0.9, reliable=False)
    assert directions(unreliable) == ["supported", "inconclusive", "supported"]
    assert unreliable.warnings[0] == "N_eff is unreliable at stride 4. A cycle."


def test_overlap_is_the_mean_over_pairs():
    assert overlap([0, 5, 20], [10, 15, 30]) == pytest.approx(0.5 / 3)


@pytest.mark.slow
def test_each_arm_equalises_what_it_says(tmp_path, monkeypatch):
    monkeypatch.setitem(design.PRESETS, "quick", dataclasses.replace(TINY, ar2_seeds=3))
    table = tg.studies.run("fair", out=tmp_path).table
    assert table["part"].value_counts().to_dict() == {MAIN: 5 * 2 * 3, "ar2": 3 * 2 * 3}
    matched = table[table["arm"] == ar2.MATCHED]
    # tau = (1 + b) ((1 - b)^2 - a^2) / ((1 - b) (1 - a - b)^2) for the coefficients a and b.
    assert set(matched["n"]) == {round(200 * 0.88 / 0.576), round(200 * 0.312 / 0.028)}
    assert matched["n_eff_achieved"].mean() == pytest.approx(200, rel=0.3)
    for arm, trials in table.groupby("arm"):
        side = "source" if arm in ar2.ARMS else "rho"
        sides = trials.groupby(side)[["n", "steps", "best_loss"]].mean()
        differs = ~np.isclose(sides.iloc[0], sides.iloc[1], rtol=1e-3)
        names = ", ".join(itertools.compress(["rows", "steps", "noise"], differs))
        assert (names or "nothing") == DIFFERENCES[arm.removeprefix("AR(2) ")]


@pytest.mark.slow
def test_a_recording_runs_and_its_report_outlives_the_file(tmp_path, monkeypatch):
    monkeypatch.setitem(design.PRESETS, "quick", TINY)
    path = write_series(tmp_path / "level.csv", 12_000)
    outcome = tg.studies.run("fair", data=path, columns="level", out=tmp_path / "out")
    sizes = outcome.table.groupby(["arm", "stride"])["n"].first()
    assert sizes["equal N"].nunique() == 1
    # AR(1) at 0.8 has tau 9, and every 4th sample of it is AR(1) at 0.8 ** 4, with tau 2.39.
    assert sizes["matched N_eff"].tolist() == pytest.approx([200 * 9, 200 * 2.39], rel=0.25)
    page = outcome.report.read_bytes()
    path.unlink()
    outcome.report.unlink()
    assert tg.studies.rebuild(tmp_path / "out").report.read_bytes() == page
    assert len(json.loads((tmp_path / "out" / "findings.json").read_text())["findings"]) == 3


def test_gaps_in_a_recording_lower_the_depth(tmp_path):
    def depths(missing):
        path = write_series(tmp_path / "level.csv", 30_000, missing)
        return design.STUDY.design(Request("quick", (path,), ("level",))).settings["depths"]

    # 0.97 ** 13 of the windows at depth 2 are whole, and 0.97 ** 29 < 1/2 at depth 3.
    assert (depths(0.0), depths(0.03)) == ([2, 4], [2])


def test_a_recording_is_thinned_from_the_stride_that_it_was_read_with(tmp_path):
    path = write_series(tmp_path / "level.csv", 30_000)
    made = design.STUDY.design(Request("quick", (path,), ("level",), {"stride": 3}))
    assert [grid["stride"] for grid in made.sweeps[MAIN].over] == [[3, 12]] * 2
    assert made.context["strides"][0]["tau"] == pytest.approx(1.512 / 0.488, rel=0.15)  # 0.8 ** 3
    found = recorded(0.5, persistence=0.9, stride=3)
    assert directions(found) == ["supported"] * 3
    assert "from stride 12 to 3" in found.summary


def test_options_for_reading_need_a_recording():
    with pytest.raises(tg.SettingsError, match="one recording with --data"):
        tg.studies.plan("fair", read={"preprocess": ["difference"]})


def test_a_short_recording_is_refused_with_the_length_that_works(tmp_path):
    with pytest.raises(tg.DataError, match="about 1,400"):
        tg.studies.plan("fair", data=write_series(tmp_path / "a.csv", 300), columns="level")
    path = write_series(tmp_path / "b.csv", 1400)
    assert "strides: 1, 2" in tg.studies.plan("fair", data=path, columns="level")


@pytest.mark.slow
def test_on_an_ecg_the_model_has_skill_and_n_eff_is_unreliable(real_data, tmp_path, monkeypatch):
    monkeypatch.setitem(design.PRESETS, "quick", design.Preset((2,), seeds=3, recording_seeds=3))
    outcome = tg.studies.run("fair", data=real_data / "wfdb" / "100", columns="MLII", out=tmp_path)
    assert directions(outcome)[:2] == ["supported", "inconclusive"]
    assert any("unreliable" in warning and "cycle" in warning for warning in outcome.warnings)
