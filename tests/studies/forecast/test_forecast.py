import re
import shutil

import numpy as np
import pandas as pd
import pytest
from report_tools import assert_readable

import tempgen_jax as tg
from tempgen_jax.cli import _running, main
from tempgen_jax.studies._forecast import design, figures, findings
from tempgen_jax.studies._framework import archive
from tempgen_jax.studies._framework.study import MAIN, Request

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
    assert "no verdict" not in page and "cover seeds and time" in page
    assert "effective sample size" in page and "<b>" not in page

    table = pd.read_csv(out / "results.csv").query("model == 'ridge'")
    penalty = table.groupby("penalty")["validation_loss"].mean().idxmin()
    ranking = (out / "tables" / "ranking-on-the-test-period.tex").read_text()
    mse = table.query("penalty == @penalty")["test_loss"].mean() / 2
    shown = re.search(rf"ridge & yes & ([\d.]+) \(.* & penalty {penalty:g} ", ranking)
    assert float(shown[1]) == pytest.approx(mse, abs=0.001)
    assert main(command) == 0 and set(out.rglob("*.npz")) == shards
    data.unlink()
    shutil.rmtree(out / "store")
    assert tg.studies.rebuild(out).report.read_text() == page


@pytest.mark.slow
def test_a_panels_report_names_its_record_and_its_unit(tmp_path, monkeypatch):
    monkeypatch.setitem(design.PRESETS, "quick", SMALL)
    one = pd.read_csv(write(tmp_path / "in.csv"))
    noise = np.random.default_rng(1).normal(size=(3, len(one)))
    stores = (one.assign(store=f"s{at}", sales=one["sales"] + x) for at, x in enumerate(noise))
    pd.concat(stores).to_csv(tmp_path / "in.csv", index=False)
    found = tg.studies.run("forecast", data=tmp_path / "in.csv", read={"id": "store"}, out=tmp_path)
    page = found.report.read_text()
    assert "in the record s2" in page and "RMSE" not in page
    assert "the mean at each time" in found.notes[-1] and "split in time" in page
    assert_readable(findings.analyse(archive.load(tmp_path)))


@pytest.mark.parametrize(
    ("kept", "needed", "warned", "text"),
    [
        (1, 50, False, "The TCN forecasts best, with a squared error 0.80 times that of ridge "),
        (1, 50, True, "The TCN seems to forecast best"),
        (2, 50, False, "whether the TCN or ridge regression forecasts best, but it rules out rep"),
        (3, 50, False, "ridge regression or repeating the last value forecasts best. The TCN lea"),
        (2, 1234, False, "that of ridge regression; about 1,200 test steps (now 50) would decide"),
        (2, np.inf, False, "even a thousand times the data would not decide it."),
        (3, None, False, "there is no verdict on which forecaster is best"),
    ],
)
def test_the_sentence_follows_the_ranking(kept, needed, warned, text):
    ranking = pd.DataFrame({"model": ["TCN", "ridge", "last value"], "loss": [0.8, 1, 2]})
    ranking = ranking.assign(may_be_best=np.arange(3) < kept)
    needed = needed and tg.stats.over_time.Needed("step", 50, needed, 3, 3)
    assert text in findings.sentence(ranking, needed, warned)


def test_the_first_figure_shows_each_paired_ratio_to_the_best():
    noise = np.random.default_rng(0).normal(size=(4, 500))
    losses = {"worst": 3 + 0.1 * noise[0], "best": 0.1 * noise[1], "second": 1 + 0.1 * noise[2]}
    losses = {name: 20 + 4 * noise[3] + loss for name, loss in losses.items()}
    found = tg.rank(losses)
    ax = figures.behind(found.table, found.pairs, columns=2)
    assert [label.get_text() for label in ax.get_yticklabels()] == ["best", "second", "worst"]
    for name, ends in zip(["second", "worst"], ax.collections[0].get_segments()[1:], strict=True):
        pair = tg.rank({name: losses[name], "best": losses["best"]}).pairs.iloc[0]
        assert ends[:, 0] == pytest.approx([pair["ratio_low"], pair["ratio_high"]])


@pytest.mark.filterwarnings("ignore::tempgen_jax.TempgenWarning")
def test_beside_a_perfect_forecast_it_shows_the_difference():
    found = tg.rank({"perfect": np.zeros(99), "other": np.random.default_rng(0).random(99)})
    assert "less that of perfect" in figures.behind(found.table, found.pairs, 1).get_xlabel()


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
