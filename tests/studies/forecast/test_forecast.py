import json
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from report_tools import assert_reads_at_a_glance

import tempgen_jax as tg
from tempgen_jax.cli import _running, main
from tempgen_jax.studies._forecast import design, figures, findings
from tempgen_jax.studies._framework import archive
from tempgen_jax.studies._framework.study import MAIN, Request

FIXTURE = Path(__file__).parents[2] / "fixtures" / "run_forecast"
SMALL = design.Preset(2, 20, 4, (1e-2,), 100_000)


def write(path, rows=300, names=("sales",), every=None):
    """Monthly values with a season of 12, and a hole in `every` rows."""
    noise = np.random.default_rng(0).normal(size=(rows, len(names)))
    values = 100 + 10 * np.sin(2 * np.pi * np.arange(rows) / 12)[:, None] + noise
    if every:
        values[every::every] = np.nan
    months = pd.date_range("1900-01-01", periods=rows, freq="MS", name="month")
    pd.DataFrame(values, months, list(names)).to_csv(path)
    return path


def designed(path, horizon=1, columns=(), **read):
    return design.design(Request("quick", (path,), columns, read, horizon))


@pytest.mark.slow
def test_the_command_chooses_ranks_resumes_and_rebuilds(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(_running, "_cache_compiled_programs", lambda: None)
    monkeypatch.setattr(tg, "use_cpu_cores", lambda: None)
    monkeypatch.setitem(design.PRESETS, "quick", SMALL)
    data, out = write(tmp_path / "in.csv", 1500, ("$a^$", "<b>")), tmp_path / "out"
    command = ["run", "forecast", "--data", str(data), "--horizon", "3", "--out", str(out)]
    assert main(command) == 0
    printed = " ".join(capsys.readouterr().out.split())
    page, shards = (out / "report.html").read_text(), set(out.rglob("*.npz"))
    # Repeating the season doubles the noise, which ridge averages away.
    assert re.search(r"ridge regression .*? but it rules out repeating the last season", printed)
    assert str(out / "report.html") in printed
    assert "effective sample size" in page and "<b>" not in page

    table = pd.read_csv(out / "results.csv").query("model == 'ridge'")
    penalty = table.groupby("penalty")["validation_loss"].mean().idxmin()
    ranking = (out / "tables" / "ranking-on-the-test-stretch.tex").read_text()
    mse = table.query("penalty == @penalty")["test_loss"].mean() / 2
    shown = re.search(rf"ridge & yes & ([\d.]+) \(.* & penalty {penalty:g} ", ranking)
    assert float(shown[1]) == pytest.approx(mse, abs=0.001)
    assert main(command) == 0 and set(out.rglob("*.npz")) == shards
    data.unlink()
    shutil.rmtree(out / "store")
    assert tg.studies.rebuild(out).report.read_text() == page


@pytest.mark.slow
def test_a_record_of_format_2_rebuilds(tmp_path):
    shutil.copy(FIXTURE / "record.json", tmp_path)
    outcome, saved = (
        tg.studies.rebuild(tmp_path),
        json.loads((FIXTURE / "findings.json").read_text()),
    )
    assert outcome.summary == saved["summary"] and "cover seeds and time" in outcome.notes[-1]
    drawn = {path.stem for path in tmp_path.glob("figures/*.png")}
    assert drawn == {"differences", "ranking", *saved["figures"]}
    assert_reads_at_a_glance(findings.analyse(archive.load(tmp_path)))


@pytest.mark.parametrize(
    ("kept", "low", "doubted", "text"),
    [
        (1, 0, False, "The TCN forecasts best, with a squared error 20% below that of ridge "),
        (1, 0, True, "The TCN seems to forecast best"),
        (2, 0, False, "whether the TCN or ridge regression forecasts best, but it rules out rep"),
        (3, 0, False, "ridge regression or repeating the last value forecasts best."),
        (3, np.nan, False, "too short to tell"),
    ],
)
def test_the_sentence_follows_the_ranking(kept, low, doubted, text):
    ranking = pd.DataFrame({"model": ["TCN", "ridge", "last value"], "loss": [0.8, 1, 2]})
    ranking = ranking.assign(low=low, may_be_best=np.arange(3) < kept)
    assert text in findings.sentence(ranking, doubted)


def test_the_first_figure_shows_each_paired_difference_from_the_best():
    noise = np.random.default_rng(0).normal(size=(4, 500))
    losses = {"worst": 3 + 0.1 * noise[0], "best": 0.1 * noise[1], "second": 1 + 0.1 * noise[2]}
    losses = {name: 20 + 4 * noise[3] + loss for name, loss in losses.items()}
    found = tg.rank(losses)
    ax = figures.behind(found.table, found.pairs, columns=2)
    assert [label.get_text() for label in ax.get_yticklabels()] == ["best", "second", "worst"]
    for name, ends in zip(["second", "worst"], ax.collections[0].get_segments()[1:], strict=True):
        # Negated, since values that are all positive get their interval on a log scale.
        paired = tg.stats.mean_over_time((losses["best"] - losses[name]) / 2)
        assert ends[:, 0] == pytest.approx([-paired.high, -paired.low])


def test_a_short_monthly_file_keeps_its_season_and_most_of_its_rows(tmp_path):
    sweep = designed(write(tmp_path / "a.csv"), 3).sweeps[MAIN]
    assert sweep.over[0]["model"]["last season"] == tg.Naive(12)
    assert sweep.training.context == 13 and sweep.over[0]["n"] > 120
    assert isinstance(sweep.model, tg.TCN)


def test_columns_are_forecast_apart_unless_they_are_covariates(tmp_path):
    path = write(tmp_path / "a.csv", names=("u", "v"))
    assert isinstance(designed(path).sweeps[MAIN].model, tg.PerChannel)
    assert isinstance(designed(path, target="u").sweeps[MAIN].model, tg.TCN)


def test_holes_shorten_the_context_or_get_the_fix_that_works(tmp_path):
    whole, holed = (write(tmp_path / f"{every}.csv", 3000, every=every) for every in (None, 41))
    assert [designed(one, 8).sweeps[MAIN].training.context for one in (whole, holed)] == [61, 12]
    assert "Holes leave only" in designed(holed, 8).warnings[-1]
    with pytest.raises(tg.DataError, match="--preprocess fill"):
        designed(holed, 36)
    assert designed(holed, 36, preprocess=["fill:2"])
    with pytest.raises(tg.DataError, match="never a target"):
        designed(holed, 41, preprocess=["fill:2"])


@pytest.mark.parametrize("horizon", [1, 12, 120])
def test_a_short_file_is_refused_with_a_length_that_works(tmp_path, horizon):
    with pytest.raises(tg.DataError, match="needs about") as refusal:
        designed(write(tmp_path / "a.csv", 60), horizon)
    rows = int(re.findall(r"about (\d+)", str(refusal.value))[0])
    assert designed(write(tmp_path / "b.csv", rows), horizon)


@pytest.mark.parametrize(
    ("study", "options", "message"),
    [
        ("forecast", {}, "one recording with --data"),
        ("forecast", {"horizon": 0}, "horizon"),
        ("fair", {"horizon": 2}, "--horizon is for"),
    ],
)
def test_refusals(study, options, message):
    with pytest.raises(tg.SettingsError, match=message):
        tg.studies.plan(study, **options)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("file", "season"), [("csv/ETTh1.csv", "24 rows"), ("csv/fred_DGS10_dot.csv", "none")]
)
def test_seasons_of_real_files(real_data, file, season):
    assert designed(real_data / file).settings["season"].startswith(season)
