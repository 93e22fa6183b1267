import csv
import json
import re

import pandas as pd
import pytest

import tempgen_jax as tg
from tempgen_jax.reporting import overview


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
    diverged, useless = found["warnings"]
    assert diverged.endswith("diverged: 1 of 2 at bad.")
    assert "1 of 2 cells" in useless and "(bad)" in useless
    assert "lowest mean test loss is 0.6" in found["summary"]
    files = {path.name for path in (tmp_path / "figures").iterdir()}
    assert files == {"gap.png", "gap.pdf", "test_loss.png", "test_loss.pdf"}
    assert set(re.findall(r'(?:src|href)="(\w+):', page)) == {"data"}


def test_a_result_that_stands_before_the_seed_is_no_axis(tmp_path):
    table = trials()[["arm", "status", "gap", "test_loss", "mean_loss", "seed"]]
    assert "Cells: 2. Seeds: 2. The lowest mean test loss is 0.6" in (
        tg.report(table, tmp_path).read_text()
    )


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
    assert "At horizon 1 to 24, good, the test loss is 0.6" in found["summary"]
    assert "Its test $a/^$ is 3." in overview(table.assign(horizon=3))["summary"]
    assert "metric-1" in found["figures"] and "metrics" in found["tables"]
    assert "No &lt;cores&gt;." in page.read_text() and "gap_cv" not in page.read_text()


@pytest.mark.slow
def test_a_baseline_is_no_poor_model(tmp_path):
    results = tg.sweep(tg.AR1(rho=0.1), tg.Naive(), tg.Training(test_size=999), {"n": 99}, 2)
    assert (results.table["test_loss"] > results.table["mean_loss"]).all()
    tg.report(results, tmp_path)
    assert json.loads((tmp_path / "findings.json").read_text())["warnings"] == []
