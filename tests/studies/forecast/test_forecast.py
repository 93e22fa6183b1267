import re
import shutil
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from report_tools import assert_readable

import tempgen_jax as tg
from tempgen_jax.cli import _running, main
from tempgen_jax.studies._forecast import ahead, design, figures, findings
from tempgen_jax.studies._framework import archive
from tempgen_jax.studies._framework.study import MAIN, Request, Sweep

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
    assert re.search(r"0\.[56]\d times that of repeating the last season", printed)
    assert all(str(out / name) in printed for name in ("report.html", "forecast.csv", "model"))
    assert page.index("It assumes that the next errors") < page.index("paired 95% interval")

    made = pd.read_csv(out / "forecast.csv")
    assert made["time"].unique().tolist() == ["2025-01-01", "2025-02-01", "2025-03-01"]
    truth = 100 + 10 * np.sin(2 * np.pi * (1499 + made["lead"]) / 12)
    assert made["forecast"].to_numpy() == pytest.approx(truth, abs=1.5)
    # The noise is standard normal, whose central 80% span 2.56.
    assert (made["high"] - made["low"]).mean() == pytest.approx(2.56, rel=0.2)
    again = tg.load_forecaster(out / "model").predict(data)
    assert again["forecast"].to_numpy() == pytest.approx(made["forecast"])
    assert "no verdict" not in page and "cover seeds and time" in page
    assert "effective sample size" in page and "<b>" not in page

    table = pd.read_csv(out / "results.csv")
    assert set(table["model"]) == {
        "training mean",
        "last value",
        "last season",
        "ridge",
        "TCN",
        "hybrid",
    }
    least = table.groupby("model")["validation_loss"].min()
    assert least["hybrid"] <= 1.0001 * least["ridge"]
    means = table.query("model == 'training mean'")
    assert means["test_loss"].to_numpy() == pytest.approx(means["mean_loss"], rel=0.01)
    cells = table.query("model == 'ridge'").groupby(["lags", "centre", "penalty"])
    lags, _, penalty = cell = cells["validation_loss"].mean().idxmin()
    ranking = (out / "tables" / "ranking-on-the-test-period.tex").read_text()
    mse = cells["test_loss"].mean()[cell] / 2
    shown = re.search(rf"ridge & yes & ([\d.]+) \(.*lags {lags:g}, penalty {penalty:g} ", ranking)
    assert float(shown[1]) == pytest.approx(mse, abs=0.001)
    assert main(command) == 0 and set(out.rglob("*.npz")) == shards
    capsys.readouterr()
    assert main([*command, "--preprocess", "difference"]) == 2
    refusal = " ".join(capsys.readouterr().err.split())
    assert "made without --preprocess" in refusal and f"--out {out}-2" in refusal
    write(data, 1501, ("$a^$", "<b>"))
    with pytest.raises(tg.StoreError, match=r"made on other data, .* --out"):
        tg.studies.plan("forecast", data=data, horizon=3, out=out)
    data.unlink()
    shutil.rmtree(out / "store")
    assert tg.studies.rebuild(out).report.read_text() == page


@pytest.mark.slow
def test_a_panel_is_tuned_and_each_record_is_forecast(tmp_path, monkeypatch):
    monkeypatch.setitem(design.PRESETS, "quick", SMALL)
    one = pd.read_csv(write(tmp_path / "in.csv"))
    noise = np.random.default_rng(1).normal(size=(3, len(one)))
    stores = (one.assign(store=f"s{at}", sales=one["sales"] + x) for at, x in enumerate(noise))
    pd.concat(stores).to_csv(tmp_path / "in.csv", index=False)
    found = tg.studies.run(
        "forecast", data=tmp_path / "in.csv", read={"id": "store"}, out=tmp_path, seconds=1
    )
    page = found.report.read_text()
    assert "in the record s2" in page and "RMSE in" not in page
    assert "the mean at each time" in found.notes[-1] and "split in time" in page
    assert pd.read_csv(found.files["Forecast"])["id"].tolist() == ["s0", "s1", "s2"]
    assert (tmp_path / "figures" / "race.png").exists()
    tuned = found.table.query("steps > 0").groupby("model")["learning_rate"].nunique()
    assert tuned.to_dict() == {"TCN": 2, "hybrid": 2}  # the fewest that a race finishes
    assert_readable(findings.analyse(archive.load(tmp_path)))


@pytest.mark.parametrize(
    ("kept", "needed", "warned", "text"),
    [
        (1, 50, False, "The TCN forecasts best, with a squared error 0.80 times that of ridge "),
        (1, 50, True, "The TCN seems to forecast best"),
        (2, 50, False, "The TCN leads, with a squared error 0.80 times that of ridge regression"),
        (3, 50, False, "cannot tell it from ridge regression or repeating the last value."),
        (2, 1234, False, "from ridge regression; about 1,200 test steps (now 50) would decide"),
        (2, np.inf, False, "even a thousand times the data would not decide it."),
        (3, None, False, "there is no verdict on which forecaster is best"),
    ],
)
def test_the_sentence_follows_the_ranking(kept, needed, warned, text):
    ranking = pd.DataFrame({"model": ["TCN", "ridge", "last value"], "loss": [0.8, 1, 2]})
    ranking = ranking.assign(may_be_best=np.arange(3) < kept)
    needed = needed and tg.stats.over_time.Needed("step", 50, needed, 3, 3)
    assert text in findings.sentence(ranking, needed, warned)


def test_a_rival_that_only_the_number_of_pairs_saves_is_named_apart():
    ranking = pd.DataFrame({"model": ["TCN", "ridge", "last value"], "loss": [0.8, 1, 2]})
    needed = tg.stats.over_time.Needed("step", 50, 50, 3, 3)
    text = findings.sentence(ranking.assign(may_be_best=True), needed, beaten=["last value"])
    assert text.endswith("from ridge regression, nor quite rule out repeating the last value.")


def test_a_tie_between_ridge_and_its_hybrid_still_has_a_winner():
    ranking = pd.DataFrame({"model": ["hybrid", "ridge", "TCN", "last season"]})
    ranking = ranking.assign(loss=[1, 1.02, 2, 10], may_be_best=[True, True, False, False])
    assert findings.sentence(
        ranking, tg.stats.over_time.Needed("step", 50, 50, 3, 3), used="ridge"
    ) == (
        "The hybrid, tied with ridge regression, forecasts best, with a squared error 0.50 times "
        "that of the TCN and 0.10 times that of repeating the last season. Validation chose ridge "
        "regression for the forecast."
    )


def test_each_paired_ratio_is_drawn_against_the_best():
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
    assert sweep.over[2]["model"]["last season"] == tg.Naive(12)
    assert sweep.training.context == 13 and sweep.over[0]["n"] > 120
    assert isinstance(sweep.model, tg.TCN)


def test_columns_are_forecast_apart_unless_they_are_covariates(tmp_path):
    path = write(tmp_path / "a.csv", names=("u", "v"))
    assert isinstance(designed(path).sweeps[MAIN].model, tg.PerChannel)
    assert isinstance(designed(path, target="u").sweeps[MAIN].model, tg.TCN)


def test_holes_shorten_the_context_or_get_the_fix_that_works(tmp_path):
    whole, holed = (write(tmp_path / f"{every}.csv", 3000, every=every) for every in (None, 41))
    assert [designed(one, 8).sweeps[MAIN].training.context for one in (whole, holed)] == [61, 13]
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
        ("fair", {"seconds": 2}, "--seconds is for"),
        ("forecast", {"seconds": 0}, "seconds"),
        ("forecast", {"season": 2.5}, "season"),
    ],
)
def test_refusals(study, options, message):
    with pytest.raises(tg.SettingsError, match=message):
        tg.studies.plan(study, **options)


def test_a_season_is_found_before_differences_and_may_be_overruled(tmp_path):
    path = write(tmp_path / "a.csv")

    def season(**options):
        return re.search("season: (.*)", tg.studies.plan("forecast", data=path, **options))[1]

    assert season(read={"preprocess": ["seasonal:12"]}) == "12 rows (a year)"
    assert [season(season=rows) for rows in (6, 1)] == ["6 rows (given)", "none (given)"]
    with pytest.raises(tg.SettingsError, match="Lower --season"):
        season(season=200)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("file", "leads", "season"),
    [("ETTh1", 1, "24 rows"), ("airline_passengers", 12, "12 rows"), ("exchange_rate", 1, "none")],
)
def test_seasons_of_real_files(real_data, file, leads, season):
    assert designed(real_data / f"csv/{file}.csv", leads).settings["season"].startswith(season)


@pytest.mark.slow
def test_after_differences_the_last_level_may_be_best(tmp_path, monkeypatch):
    monkeypatch.setitem(design.PRESETS, "quick", SMALL)
    walk = 200 + np.random.default_rng(0).normal(size=1500).cumsum()
    pd.DataFrame({"y": walk}).to_csv(path := tmp_path / "walk.csv", index=False)
    options = {"read": {"preprocess": ["difference"]}, "horizon": 2, "out": tmp_path}
    found = tg.studies.run("forecast", data=path, **options)
    saved = archive.load(tmp_path)
    last = saved.details["ranking"].set_index("model").loc["last value"]
    origins = np.arange(len(walk) - 2)[-saved.context["tested"] :]
    errors = walk[origins[:, None] + [1, 2]] - walk[origins, None]
    assert last["may_be_best"] and "mean change" in set(found.table["model"])
    assert last["loss"] * saved.context["scales"][0] ** 2 == pytest.approx((errors**2).mean(), 1e-3)
    made = pd.read_csv(found.files["Forecast"])
    assert made["forecast"].to_numpy() == pytest.approx(walk[-1], abs=0.5)
    assert saved.details["history"].iloc[-1].tolist() == [
        made["time"][0] - 1,
        "y",
        pytest.approx(walk[-1]),
    ]


@pytest.mark.slow
def test_on_co2_ridge_or_its_hybrid_leads_by_far(real_data, tmp_path, monkeypatch):
    monkeypatch.setitem(design.PRESETS, "quick", SMALL)
    data = real_data / "csv/co2_weekly.csv"
    summary = tg.studies.run("forecast", data=data, horizon=13, out=tmp_path).summary
    assert re.match(r"(Ridge|The hybrid)[^.]* squared error .*0\.0\d+ times that of", summary)
    pairs = archive.load(tmp_path).details["pairs"].set_index(["first", "second"])
    assert pairs.loc["last season", "ridge"]["p"] < 0.05


@pytest.mark.slow
def test_long_forecasts_take_memory_only_for_what_is_drawn():
    series = tg.Series(np.random.default_rng(0).normal(size=(30_000, 7)))
    planned = Sweep(series, tg.Naive(), tg.Training(horizon=range(1, 721)), {"n": 100}, 1)
    results = tg.sweep(**vars(planned))
    tracemalloc.start()
    drawn = ahead.backtest(results, results.table.iloc[0], planned, 0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    everything = 5280 * 720 * 7 * 5 * 8  # bytes, in a table of five columns
    assert drawn["lead"].max() == 720 and peak < everything / 3
