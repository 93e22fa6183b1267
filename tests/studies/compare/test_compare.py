import csv
import html
import json

import numpy as np
import pandas as pd
import pytest
from report_tools import assert_readable
from scipy import stats
from scipy.signal import lfilter

import tempgen_jax as tg
from tempgen_jax.cli import _running, main
from tempgen_jax.studies._compare import design, findings
from tempgen_jax.studies._compare.command import gather
from tempgen_jax.studies._compare.facts import length
from tempgen_jax.studies._compare.pairs import pairs
from tempgen_jax.studies._framework import archive

NAMES = ["=1+1", "<script>", "$x^$"]
SAID = {"survives": "still does", "reverses": "a smaller one", "no clear difference": "N or at"}
SAID["appears only when matched"] = "only at matched N_eff: a has more"


def ar1(rho, rows=20_000, seed=0):
    return lfilter([1], [1, -rho], np.random.default_rng(seed).normal(size=rows))


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """The command on two AR(1) paths and a random walk, whose file is then deleted."""
    folder = tmp_path_factory.mktemp("compare")
    values = dict(zip(NAMES, [ar1(0.4), ar1(0.8, seed=1), ar1(1, seed=2)], strict=True))
    pd.DataFrame(values).to_csv(folder / "in.csv", index=False)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_running, "_cache_compiled_programs", lambda: None)
        patch.setattr(tg, "use_cpu_cores", lambda: None)
        patch.setitem(design.PRESETS, "quick", design.Preset(1, 8, 1500, 6, 600))
        assert main(["compare", str(folder / "in.csv"), "--out", str(folder / "out")]) == 0
    (folder / "in.csv").unlink()
    page = (folder / "out/report.html").read_text()
    return tg.studies.rebuild(folder / "out"), page, values


@pytest.mark.slow
def test_the_report_is_rebuilt_without_the_data(run):
    outcome, page, _ = run
    assert outcome.report.read_text() == page
    assert_readable(findings.analyse(archive.load(outcome.report.parent)))


def test_names_stay_text(run):
    outcome, page, _ = run
    assert "<script>" not in page
    assert all(html.escape(name) in page for name in NAMES)
    with (outcome.report.parent / "results.csv").open() as file:
        assert {row["source"] for row in csv.DictReader(file)} == {"'=1+1", "<script>", "$x^$"}
    # Matplotlib raises on $x^$ if it reads it as a formula.
    drawn = json.loads((outcome.report.parent / "findings.json").read_text())["figures"]
    assert {"series_3", "gap"} <= set(drawn)


def test_the_arms_equalise_what_they_say(run):
    outcome, _, values = run
    table = outcome.table
    assert table["steps"].nunique() == table[table["arm"] == "equal N"]["n"].nunique() == 1
    matched = table[table["arm"] == "matched N_eff"]
    true = matched["n"] / matched["source"].map({NAMES[0]: 1.4 / 0.6, NAMES[1]: 9})
    assert true.to_numpy() == pytest.approx(600, rel=0.2)
    row = matched.iloc[-1]
    own = tg.dependence(values[row["source"]][row["train_start"] : row["train_stop"]])
    assert row["achieved_n_eff"] == pytest.approx(row["n"] / own.tau, rel=1e-3)


def test_a_random_walk_shows_no_skill_and_cannot_be_matched(run):
    outcome = run[0]
    assert [one.direction == "supported" for one in outcome.findings[-3:]] == [True, True, False]
    assert any("no skill on $x^$" in text for text in outcome.warnings)
    assert "--preprocess difference" in outcome.notes[0]
    assert any("$x^$ is too short to match" in text for text in outcome.warnings)
    assert any("N_eff of $x^$ is unreliable" in text for text in outcome.warnings)
    # The best losses are 0.84 and 0.36, whatever the size.
    claim = "At matched N_eff, =1+1 has a larger test loss than <script>."
    assert [one.direction for one in outcome.findings if one.claim == claim] == ["supported"]
    assert "test loss cannot be judged for 2 and survives for 1 of the 3 pairs" in outcome.summary


def judged(equal, matched, labels="ab", spread=0.01, achieved=100, noise=0.0, **changes):
    """The first pair of made-up trials, in which the first series has the given extra gap."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {"arm": arm, "source": label, "seed": seed, "status": "ok", "train_loss": 1.0}
        | {"gap": (label == "a") * (shift + spread * (-1) ** seed), "test_loss": rng.normal(1)}
        | {"achieved_n_eff": achieved}
        for arm, shift in (("equal N", equal), ("matched N_eff", matched))
        for label in labels
        for seed in range(10)
    )
    facts = {"too_short": "", "reliable": True} | changes
    facts["noise"] = {"train": [noise, 6], "test": [0.0, 6], "scale": [0.0, 6]}
    return pairs(table, [facts | {"label": label} for label in labels], 100)[0]


@pytest.mark.parametrize(
    ("equal", "matched", "changes", "verdict"),
    [
        (0.2, 0.1, {}, "survives"),
        (-0.2, -0.1, {}, "survives"),
        (0.2, -0.1, {}, "reverses"),
        (0.2, 0.0, {}, "does not survive"),
        (0.0, 0.1, {}, "appears only when matched"),
        (0.0, 0.0, {}, "no clear difference"),
        (0.01, 0.005, {}, "inconclusive"),
        (0.2, 0.1, {"reliable": False}, "inconclusive"),
        (0.2, 0.1, {"too_short": "yes"}, "inconclusive"),
        (0.2, 0.1, {"achieved": 200}, "inconclusive"),
        (0.2, 0.1, {"achieved": 50}, "inconclusive"),
        (0.2, 0.1, {"noise": 0.2}, "no clear difference"),
    ],
)
def test_the_verdict_follows_the_data(equal, matched, changes, verdict):
    pair = judged(equal, matched, **changes)
    assert pair.verdict == verdict
    assert pair.high == ("a" if equal >= 0 else "b")
    assert SAID.get(verdict, verdict) in pair.sentence


@pytest.mark.parametrize(("labels", "count"), [("ab", 1), ("abcd", 6)])
def test_intervals_are_corrected_for_the_number_of_pairs(labels, count):
    found = judged(0.2, 0.1, labels).equal.ours
    test = stats.ttest_1samp(0.2 + 0.01 * (-1) ** np.arange(10), 0)
    assert (found.low, found.high) == pytest.approx(test.confidence_interval(1 - 0.05 / count))


def test_the_shared_error_is_that_of_a_sample_variance():
    found = [tg.stats.over_time.relative_error(ar1(0.8, seed=seed) ** 2)[0] for seed in range(40)]
    # A few paths look persistent, and get far more. The median of 40 errs by about 3%.
    assert np.median(found) == pytest.approx(np.sqrt(2 * 1.64 / 0.36 / 20_000), rel=0.15)


def test_files_and_columns_are_paired_and_labelled(tmp_path):
    files = [tmp_path / "a.csv", tmp_path / "b.csv"]
    for seed, file in enumerate(files):
        pd.DataFrame({"u": ar1(0, 50, seed), "v": ar1(0, 50, 9 + seed)}).to_csv(file, index=False)
    assert list(gather(files[0], [], {})) == ["u", "v"]
    assert list(gather(files, ["u"], {})) == ["a.csv", "b.csv"]
    assert gather(files, ["u", "v"], {})["v"].values[:, 0] == pytest.approx(ar1(0, 50, 10))
    assert list(gather([tg.Series([1, 2]), tg.Series([3, 4])], [], {})) == ["x (1)", "x (2)"]
    with pytest.raises(tg.SettingsError, match="2 files and 3 columns"):
        gather(files, ["u", "v", "u"], {})


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ([], "at least two"),
        (tg.Series(np.eye(9)), "at most 8"),
        (np.eye(3), "use tg.Series"),
        ([tg.Series(np.eye(2))] * 2, "2 channels"),
        ({"a": tg.Series(ar1(0)), "b": tg.Series(ar1(0, 300))}, "b is too short.*about 700 rows"),
        ({"a": tg.Series(ar1(0)), "b": tg.Series(np.ones(900))}, "b: .*constant"),
    ],
)
def test_refusals(data, message):
    with pytest.raises(tg.TempgenError, match=message):
        tg.studies.plan_comparison(data)


def test_the_plan_tells_of_short_series_and_unequal_rates():
    data = {"a": tg.Series(ar1(0), rate=100), "b": tg.Series(ar1(0.9, 2000), rate=50)}
    plan = tg.studies.plan_comparison(data)
    assert "b is too short to match" in plan
    assert "no matched arm" in plan
    assert "a: 100 Hz; b: 50 Hz" in plan


@pytest.mark.parametrize(("stride", "difference"), [(1, "difference."), (2, "difference:2.")])
def test_advice_counts_rows_before_thinning(stride, difference):
    daily = 3 * np.sin(2 * np.pi * np.arange(20_000) / 24) + ar1(0)
    series = {"a": tg.Series(daily, stride=stride), "b": tg.Series(ar1(1), stride=stride)}
    made = design.design(series, "quick", design.PRESETS["quick"])
    advice = findings._advice(made.context["series"], [], [])
    assert "seasonal:24." in advice
    assert advice.endswith(difference)


def test_an_ecg_is_described_in_beats(real_data):
    leads = gather(real_data / "wfdb/100", [], {})
    preset = design.PRESETS["quick"]
    first, _ = design.design(leads, "quick", preset).context["series"]
    assert (first["label"], first["unit"], first["reliable"]) == ("MLII", "mV", False)
    assert length(2870, first) == "2,870 rows (7.97 s, 10 beats)"
