import csv
import json
import re

import jax
import numpy as np
import pandas as pd
import pytest
from report_tools import assert_readable

import tempgen_jax as tg
from tempgen_jax.reporting import details_of, overview
from tempgen_jax.studies._framework.study import Analysis


def trials(arms=("good", "bad")):
    return pd.DataFrame(
        {
            "arm": [arms[0]] * 2 + [arms[1]] * 2,
            "seed": [0, 1, 0, 1],
            "status": ["ok", "ok", "ok", "diverged"],
            "test_loss": [0.5, 0.7, 1.5, float("nan")],
            "mean_loss": 1.0,
            "gap": [-1 / 3, 1e-17, 0.25, float("nan")],
        }
    )


def test_the_default_report_describes_the_cells(tmp_path):
    page = tg.report(trials(), tmp_path).read_text()
    found = json.loads((tmp_path / "findings.json").read_text())
    assert [one["code"] for one in found["warnings"]] == ["diverged", "no_skill"]
    assert found["warnings"][0]["figures"] == {"count": 1, "of": 4, "unit": "trials"}
    diverged, useless = (one["message"] for one in found["warnings"])
    assert diverged.startswith("1 of 4 trials diverged.")
    assert diverged.endswith("diverged: 1 of 2 at bad.")
    assert "1 of 2 cells" in useless and "(bad)" in useless
    assert found["title"] == "Which setting predicts best?"
    assert found["summary"] == (
        '"good" is the best on test, but is not clearly better than "bad": it has 0.33 times the '
        "loss. Its test loss is 0.6, not clearly better than predicting the mean."
    )
    files = {path.name for path in (tmp_path / "figures").iterdir()}
    assert files == {"gap.png", "gap.pdf", "test_loss.png", "test_loss.pdf"}
    assert set(re.findall(r'(?:src|href)="(\w+):', page)) == {"data"}


def test_a_result_that_stands_before_the_seed_is_no_axis(tmp_path):
    table = trials()[["arm", "status", "gap", "test_loss", "mean_loss", "seed"]]
    assert "Cells: 2. Seeds: 2." in tg.report(table, tmp_path).read_text()


def test_text_stays_text_and_numbers_stay_exact(tmp_path):
    table = trials(["=1+1", "<script>\r=2"]).assign(**{"@note": [-1.5, "-x", None, "\t+1"]})
    finding = tg.studies.Finding("<script>", tg.stats.mean([1.0]), published=2, note="<script>")
    page = tg.report(
        table, tmp_path, title="<script>", findings=[finding], settings={"<script>": "<script>"}
    )
    assert "<script" not in page.read_text()
    with (tmp_path / "results.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    assert [row["arm"] for row in rows[::2]] == ["'=1+1", "<script>\r=2"]
    assert [row["'@note"] for row in rows] == ["-1.5", "'-x", "", "'\t+1"]
    assert [float(row["gap"]) for row in rows[:3]] == [-1 / 3, 1e-17, 0.25]
    found = json.loads((tmp_path / "findings.json").read_text(), parse_constant=pytest.fail)
    assert found["findings"][0]["ours"]["low"] is None
    assert found["findings"][0]["size"] == "inconclusive"


def test_a_new_report_removes_only_its_own_old_figures(tmp_path):
    tg.report(trials(), tmp_path, figures={"old": (tg.plot.figure(), "")})
    (tmp_path / "figures" / "mine.png").touch()
    tg.report(trials(), tmp_path, figures={})
    assert [path.name for path in (tmp_path / "figures").iterdir()] == ["mine.png"]


def test_bad_places_are_refused(tmp_path):
    with pytest.raises(tg.SettingsError, match="Name a figure"):
        tg.report(trials(), tmp_path, figures={"../up": (tg.plot.figure(), "")})
    (tmp_path / "file").touch()
    with pytest.raises(tg.StoreError, match="is a file"):
        tg.report(trials(), tmp_path / "file")


def test_odd_axes_metrics_and_empty_columns(tmp_path):
    table = trials().assign(train_loss=0.4, gap_cv=float("nan"), n_eff=float("nan"))
    table.insert(0, "clip_norm", [None, None, 1.0, 1.0])
    table.insert(0, "horizon", ["range(1, 25)"] * 2 + [3] * 2)
    table = table.assign(**{"train_$a/^$": 2.0, "test_$a/^$": [3.0, 3.0, 9.0, 9.0]})
    page = tg.report(table, tmp_path, info={"devices": "1 x cpu", "fallbacks": ["No <cores>."]})
    found = json.loads((tmp_path / "findings.json").read_text())
    assert "At horizon 1 to 24, good, the mean test loss is 0.6" in " ".join(found["notes"])
    assert "Its test $a/^$ is 3." in overview(table.assign(horizon=3))["notes"][1]
    assert "metric-1" in found["figures"] and "metrics" in found["tables"]
    assert "No &lt;cores&gt;." in page.read_text() and "gap_cv" not in page.read_text()


@pytest.mark.slow
def test_a_baseline_is_no_poor_model(tmp_path):
    results = tg.sweep(tg.AR1(rho=0.1), tg.Naive(), tg.Training(test_size=999), {"n": 99}, 2)
    assert (results.table["test_loss"] > results.table["mean_loss"]).all()
    assert (results.table["steps"] == 0).all()
    tg.report(results, tmp_path)
    assert json.loads((tmp_path / "findings.json").read_text())["warnings"] == []


def three_seeds(losses, **columns):
    """Two cells of depth, whose seeds differ by a hundredth."""
    rows = [(d, s, x * (1 + s / 100)) for d, x in enumerate(losses, 1) for s in range(3)]
    table = pd.DataFrame(rows, columns=["depth", "seed", "test_loss"])
    return table.assign(
        mean_loss=3.0, persistence_loss=1.0, trial=table.index.astype(str), **columns
    )


def test_the_answer_says_whether_the_best_is_clear_and_beats_the_baselines():
    found = overview(three_seeds([2.5, 2.0]))
    assert found["summary"] == (
        '"depth 2" is the best on test, and is clearly better than "depth 1", with 0.80 times the '
        "loss. Its test loss is 2.02, better than predicting the mean but no better than repeating "
        "the last value."
    )
    assert_readable(Analysis(**found))
    misled = three_seeds([2.5, 2.0], validation_loss=[1.0] * 3 + [2.0] * 3)
    assert overview(misled)["summary"].startswith(
        '"depth 1" is the best on validation, but "depth 2" is clearly better on test.'
    )


def test_processes_that_differ_are_not_ranked_against_each_other():
    summary = overview(three_seeds([2.0, 0.5]).rename(columns={"depth": "rho"}))["summary"]
    assert summary == (
        "The settings differ in rho, so their losses cannot be compared. The model clearly beats "
        "predicting the mean in every case, and repeating the last value in 1 of 2 cases."
    )


def test_a_baseline_shows_no_settings_of_descent():
    table = three_seeds([2.5, 2.0], steps=[0] * 3 + [50] * 3, learning_rate=[0.1] * 3 + [0.2] * 3)
    cells = overview(table, ["depth", "learning_rate", "steps"])["tables"]["Each cell"]
    assert cells[["learning_rate", "steps"]].to_numpy().tolist() == [["", ""], [0.2, 50]]


def test_a_grid_too_large_for_rows_still_has_its_baselines():
    ax, _ = overview(three_seeds(range(1, 33)))["figures"]["test_loss"]
    levels = {line.get_label(): set(line.get_ydata()) for line in ax.lines}
    assert (levels["mean"], levels["last value"]) == ({3.0}, {1.0})


def test_a_lead_over_a_baseline_that_chance_explains_is_not_clear():
    losses = {"test_loss": [0.9, 1.05, 0.99], "mean_loss": 1.0, "persistence_loss": 2.0}
    table = pd.DataFrame({"seed": range(3), "status": "ok", **losses})
    assert overview(table)["summary"].endswith(
        "better than repeating the last value but not clearly better than predicting the mean."
    )
    assert (
        "test loss in this test period is 0.98" in overview(table.assign(train_start=0))["summary"]
    )


def test_a_users_own_headings_get_no_meaning_of_ours(tmp_path):
    table = pd.DataFrame({"seed": [0, 1, 0, 1], "depth": [1, 1, 2, 2], "a_b": [4, 6, 1, 2]})
    page = tg.report(table, tmp_path, tables={"Wells": table}).read_text()
    for text in page, (tmp_path / "tables/wells.tex").read_text().replace("\\_", "_"):
        assert ("a_b" in text, "layers" in text) == (True, False)
    assert tg.plot.curves(table, "depth", "a_b").get_xlabel() == "depth"
    assert tg.plot.curves(table.assign(trial="x"), "depth", "a_b").get_xlabel() == "depth (layers)"


class Noise(tg.Process):
    width: float = 1.0  # named like a model's setting

    def sample(self, key, length):
        return self.width * jax.random.normal(key, (length,))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::tempgen_jax.TempgenWarning")
@pytest.mark.parametrize(
    ("source", "over", "apart"),
    [
        (Noise(), {"width": [0.5, 2.0]}, "width"),
        (
            tg.Series(np.random.default_rng(0).normal(size=(900, 2)).cumsum(0)),
            {"outputs": [1, 2]},
            "number of outputs",
        ),
        (Noise(), {"penalty": [0.0, 1e3]}, ""),
    ],
)
def test_only_cells_with_one_task_have_a_winner(source, over, apart):
    results = tg.sweep(source, tg.Ridge(2), tg.Training(test_size=999), over | {"n": 99}, 3)
    summary = overview(results.table, details=details_of(results))["summary"]
    refusal = f"The settings differ in {apart}, so their losses cannot be compared."
    assert summary.startswith(refusal if apart else '"penalty'), summary


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::tempgen_jax.TempgenWarning")
def test_validation_chooses_only_among_cells_that_share_its_targets():
    series = tg.Series(np.random.default_rng(0).normal(size=(900, 2)).cumsum(0))
    for over, part in [({"n": [99, 500]}, "test"), ({"n": 99, "penalty": [0, 9]}, "validation")]:
        results = tg.sweep(series, tg.Ridge(2), over=over, seeds=3)
        summary = overview(results.table, details=details_of(results))["summary"]
        assert f"is the best on {part}," in summary


def test_an_unknown_axis_of_a_bare_table_may_change_the_task():
    summary = overview(three_seeds([2.0, 0.5]).rename(columns={"depth": "theta"}))["summary"]
    assert summary.startswith("The settings differ in theta, so their losses cannot be compared.")


def test_a_network_that_keeps_its_start_is_no_baseline():
    table = three_seeds([2.5, 2.0], steps=50, kept_step=0, learning_rate=[0.1] * 3 + [0.2] * 3)
    rows = [(trial, step, 1.0, 1.0 + step) for trial in "345" for step in (0, 50)]
    curves = pd.DataFrame(rows, columns=["trial", "step", "train_loss", "validation_loss"])
    cells = overview(table, ["learning_rate"], {"curves": curves})["tables"]["Each cell"]
    assert cells[["learning_rate", "kept_step"]].to_numpy().tolist() == [["", ""], [0.2, "0"]]
