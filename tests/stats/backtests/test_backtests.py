import json

import numpy as np
import pandas as pd
import pytest
from backtest_tools import backtest, dated
from scipy import stats

import tempgen_jax as tg

pytestmark = pytest.mark.filterwarnings("ignore::tempgen_jax.errors.TempgenWarning")
TABLE, HISTORY = backtest()
MODELS = ["Last", "High"]


def squared(table):
    return table[MODELS].sub(table["y"], axis=0) ** 2


def losses(found):
    return dict(zip(found.table["model"], found.table["loss"], strict=True))


def kept(found):
    return set(found.table.query("may_be_best")["model"])


def warned(found):
    return {one.code: one for one in found.warnings}


def assert_same(found, expected):
    for name in ("table", "pairs"):
        pd.testing.assert_frame_equal(getattr(found, name), getattr(expected, name))


def test_leads_are_averaged_and_then_the_series_that_are_present():
    table = TABLE.sample(frac=0.7, random_state=0)
    windows = squared(table).groupby([table["cutoff"], table["unique_id"]]).mean()
    found = tg.rank(table)
    assert_same(found, tg.rank(windows.groupby("cutoff").mean().reset_index(drop=True), 3))
    assert (found.unit, found.steps, found.horizon, found.loss) == ("cutoff", 30, 3, "squared")
    means = squared(table).groupby(table["unique_id"]).mean()
    assert list(found.by_series) == ["id", "model", "loss"] and len(found.by_series) == 8
    for id, model, loss in found.by_series.to_numpy():
        assert loss == pytest.approx(means.loc[id, model])


@pytest.mark.parametrize(
    "change",
    [
        dated,
        lambda t: dated(t, "MS"),
        lambda t: dated(t, "B").astype({"ds": str, "cutoff": str}),
        lambda t: dated(t, "h", pd.Timestamp("2024-03-29", tz="Europe/Berlin")),
        lambda t: dated(t).assign(
            **{name: dated(t)[name].dt.to_period("D") for name in ("ds", "cutoff")}
        ),
        lambda t: t.rename(columns={n: n.upper() for n in t if n not in MODELS}),
        lambda t: t.set_index("unique_id"),
        lambda t: t.set_index(["unique_id", "cutoff", "ds"]),
        lambda t: t.rename(columns={"unique_id": "shop"}),
        lambda t: t.reset_index().assign(h=t["ds"] - t["cutoff"]),
        lambda t: t.convert_dtypes().astype({"unique_id": "category"}),
        lambda t: t[::-1].to_dict("list"),
    ],
)
def test_each_spelling_of_a_backtest_gives_the_same(change):
    assert_same(tg.rank(change(TABLE)), tg.rank(TABLE))


def test_columns_of_other_names_and_two_ids():
    table = TABLE.rename(columns={"ds": "week", "cutoff": "made", "y": "sales", "unique_id": "a"})
    table["b"] = table["a"].isin(["s0", "s1"]) * 1
    table["a"] = table["a"].isin(["s0", "s2"]) * 1
    found = tg.rank(table, actual="Sales", id=["a", "b"], time="week", cutoff="made")
    assert_same(found, tg.rank(TABLE))
    assert set(found.by_series["id"]) == {"0/0", "0/1", "1/0", "1/1"}


@pytest.mark.parametrize(
    ("stride", "leads", "horizon"), [(1, 1, 1), (8, 8, 1), (8, 9, 2), (1, 6, 6)]
)
def test_the_horizon_comes_from_the_cutoffs(stride, leads, horizon):
    assert tg.rank(backtest(2, 30, stride, leads)[0], 99).horizon == horizon


def test_series_on_offset_cutoffs_overlap_each_other():
    table = backtest(2, 30, 4, 4)[0]
    table.loc[table["unique_id"] == "s1", ["ds", "cutoff"]] += 1
    assert (tg.rank(table).steps, tg.rank(table).horizon) == (60, 2)


def test_a_panel_with_no_cutoffs_is_reduced_to_its_dates():
    table = dated(backtest(5, 60, 1, 1)[0]).drop(columns="cutoff")
    expected = tg.rank(squared(table).groupby(table["ds"]).mean(), 2)
    by_row = pd.concat([table[["unique_id", "ds"]], squared(table)], axis=1)
    series = tg.read(by_row, MODELS, id="unique_id")
    for given in (table.sample(frac=1), by_row, by_row.set_index(["unique_id", "ds"]), series):
        found = tg.rank(given, 2)
        assert_same(found, expected)
        assert found.unit == "time" and set(found.by_series["id"]) == set(table["unique_id"])
    assert_same(tg.rank(squared(table).set_axis(table["ds"]), 2), expected)


def test_records_with_no_times_count_whole():
    parts = np.random.default_rng(0).exponential(size=(12, 30, 2))
    found = tg.rank(tg.Series.join([tg.Series(part) for part in parts]))
    assert (found.unit, found.steps, len(found.by_series)) == ("record", 12, 24)


def test_an_id_that_counts_the_rows_is_none():
    table = squared(TABLE).assign(id=range(len(TABLE)))
    assert_same(tg.rank(table, 5), tg.rank(squared(TABLE), 5))


def test_mase_is_scaled_by_the_rows_up_to_the_first_cutoff():
    table = TABLE.query("unique_id != 's0' or cutoff > 30")
    first = table.groupby("unique_id")["cutoff"].min()
    found = tg.rank(table, loss="mase", history=HISTORY.sample(frac=1), season=3)
    for id, model, loss in found.by_series.to_numpy():
        past = HISTORY.query("unique_id == @id")["y"].to_numpy()[: first[id] + 1]
        own = table.query("unique_id == @id")
        error = (own[model] - own["y"]).abs().mean()
        assert loss == pytest.approx(error / np.abs(past[3:] - past[:-3]).mean())
    series = tg.read(HISTORY, "y", id="unique_id", time="ds")
    assert_same(tg.rank(table, loss="mase", history=series, season=3), found)


def test_a_series_with_no_scale_is_named():
    history = HISTORY.query("unique_id != 's1'").assign(
        y=lambda t: t["y"] * (t["unique_id"] != "s2")
    )
    found = tg.rank(TABLE, loss="mase", history=history)
    assert warned(found)[tg.Cause.UNSCALED_SERIES].figures["ids"] == ["s1", "s2"]
    assert set(found.by_series["id"]) == {"s0", "s3"}


def test_the_pinball_loss_is_a_twentieth_of_the_interval_score():
    found = tg.rank(TABLE, loss="pinball")
    for model, level, coverage, width in found.coverage.to_numpy():
        y, low, high = (TABLE[name] for name in ("y", f"{model}-lo-80", f"{model}-hi-80"))
        score = high - low + 10 * (y - y.clip(low, high)).abs()
        assert losses(found)[model] == pytest.approx(score.mean() / 20)
        expected = 0.8, y.between(low, high).mean(), (high - low).mean()
        assert (level, coverage, width) == pytest.approx(expected)
    found = tg.rank(TABLE.drop(columns=["High-lo-80", "High-hi-80"]), loss="pinball")
    assert list(losses(found)) == ["Last"] and "'High'" in found.warnings[0]
    assert_same(tg.rank(TABLE.rename(columns={"High": "High-median"})), tg.rank(TABLE))


@pytest.mark.parametrize("loss", ["squared", "absolute", "mase", "pinball"])
def test_the_m4_backtest(real_data, loss):
    table, history = (pd.read_csv(real_data / f"m4/m4_hourly_{n}.csv.gz") for n in ("cv", "train"))
    oracle = json.loads((real_data / "m4/m4_hourly_oracle.json").read_text())
    scores = next(one for name, one in oracle.items() if "first cutoff" in name)
    found = tg.rank(table, loss=loss, history=history, season=24)
    name = {"squared": "mse", "absolute": "mae", "mase": "mase", "pinball": "mqloss"}[loss]
    assert losses(found) == pytest.approx(scores[name], rel=1e-9)
    coverage = dict(found.coverage[["model", "coverage"]].to_numpy())
    assert coverage == pytest.approx(scores["coverage_level80"])
    if loss != "pinball":
        assert kept(found) == set(oracle["arch MCS"][name]["included"])


@pytest.mark.parametrize(("cutoffs", "needed"), [(1, 3), (2, 9), (8, 9)])
def test_too_few_cutoffs_name_no_winner(cutoffs, needed):
    table = backtest(40, cutoffs)[0]
    found = tg.rank(table, confidence=0.9)
    assert kept(found) == set(MODELS) and f"at least {needed} cutoffs" in found.verdict
    assert warned(found)[tg.Cause.FEW_CUTOFFS].figures == {"count": cutoffs, "needed": needed}
    means = squared(table).groupby(table["unique_id"]).mean()
    expected = stats.ttest_rel(means["Last"], means["High"]).confidence_interval(0.9)
    assert found.over_series.iloc[0, 3:].tolist() == pytest.approx(list(expected))
    assert "other series like these, on these same dates" in " ".join(str(found).split())
    assert tg.rank(backtest(29, cutoffs)[0]).over_series is None


def test_cutoffs_that_are_said_to_be_independent_get_the_plain_t():
    means = squared(TABLE).groupby(TABLE["cutoff"]).mean()[::3]
    found = tg.rank(TABLE, independent=True)
    assert found.pairs["p"][0] == pytest.approx(stats.ttest_rel(*means.T.to_numpy()).pvalue)
    assert found.steps == 10 and "stated to be independent" in str(found)
    assert kept(tg.rank(backtest(40, 4)[0], independent=True)) == set(MODELS)


@pytest.mark.slow
def test_shared_shocks_name_few_false_winners():
    rng, runs, named = np.random.default_rng(0), 200, np.zeros(2)
    own, cutoff = np.indices((30, 20)).reshape(2, -1)
    for _ in range(runs):
        y = (rng.normal(size=20) + rng.normal(size=(30, 20))).ravel()
        forecasts = {"y": y, "low": np.full(600, -1), "high": np.full(600, 1)}
        keys = {"unique_id": own, "ds": cutoff + 1, "cutoff": cutoff}
        named += [len(kept(tg.rank(forecasts | keys))) == 1, abs(y.mean()) > 1.96 * stats.sem(y)]
    assert named[0] / runs < 0.05 + 2 * np.sqrt(0.05 * 0.95 / runs) and named[1] / runs > 0.4


def test_a_series_that_holds_most_of_the_loss_is_named():
    table = TABLE.copy()
    table.loc[table["unique_id"] == "s2", ["y", *MODELS]] *= 100
    assert warned(tg.rank(table))[tg.Cause.DOMINANT_SERIES].figures["id"] == "s2"
    assert not tg.rank(TABLE).warnings


@pytest.mark.parametrize("share", [0.02, 0.2, 0.5])
@pytest.mark.parametrize("panel", [False, True])
def test_no_model_wins_by_skipping_its_worst_rows(share, panel):
    steady, skips = np.random.default_rng(0).normal(size=(2, 6000)) ** 2
    table = pd.DataFrame({"steady": steady, "skips": skips, "bad": 3 * steady})
    table.loc[skips > np.quantile(skips, 1 - share), "skips"] = np.nan
    if panel:
        table = table.assign(unique_id=np.arange(6000) // 1500, ds=np.arange(6000) % 1500)
    assert kept(tg.rank(table.dropna())) == {"skips"}
    found = tg.rank(table)
    assert kept(found) == {"steady", "skips"} and "steady may be as good" in found.verdict
    assert list(warned(found)[tg.Cause.SKIPPED_FORECASTS].figures["counts"]) == ["skips"]


def test_a_clear_lead_survives_a_few_holes_and_a_warm_up():
    good, poor = np.random.default_rng(0).normal(size=(2, 4000)) ** 2 * [[1], [1.4]]
    good[:300] = np.nan
    found = tg.rank({"good": good, "poor": poor})
    assert kept(found) == {"good"} and tg.Cause.SKIPPED_FORECASTS not in warned(found)
    good[::400] = np.nan
    found = tg.rank({"good": good, "poor": poor})
    assert kept(found) == {"good"} and "stands even if" in found.warnings[-1]


def test_a_model_cannot_win_by_leaving_out_a_series():
    table = TABLE.assign(High=TABLE["Last"] + 1)
    table.loc[table["unique_id"] != "s0", "Last"] = np.nan
    assert tg.rank(table).table["may_be_best"].all()


def test_an_empty_column_is_named():
    with pytest.warns(tg.TempgenWarning, match="wholly empty: 'Failed'"):
        assert_same(tg.rank(TABLE.assign(Failed=np.nan)), tg.rank(TABLE))


def test_forecasts_are_never_taken_for_losses():
    plain = TABLE[["y", *MODELS]]
    for table in (plain, plain.rename(columns={"y": "Actual"})):
        assert_same(tg.rank(table), tg.rank(squared(TABLE)))
    assert len(tg.rank(plain, actual=False).table) == 3
    by_row = pd.concat([TABLE[["unique_id", "ds", "cutoff"]], squared(TABLE)], axis=1)
    assert_same(tg.rank(by_row, actual=False), tg.rank(TABLE))


@pytest.mark.parametrize(
    ("table", "settings", "message"),
    [
        (pd.concat([TABLE, TABLE[7:8]]), {}, r"row 601 \(series s0, cutoff 21, time 24\).* row 8"),
        (TABLE.drop(columns="cutoff"), {}, "duplicate.*cutoff="),
        (TABLE.drop(columns="unique_id"), {}, "duplicate.*id="),
        (dated(TABLE.assign(cutoff=TABLE["cutoff"] + 2)), {}, "after its target.*2024-01-22"),
        (TABLE.drop(columns="ds"), {}, "time="),
        (TABLE.drop(columns="y"), {}, "'cutoff' suggests a table of forecasts"),
        (TABLE[MODELS].assign(**{"Real price": 1.0}), {}, "'Real price' suggests"),
        (TABLE[["y", "Last"]].assign(x=1.0), {}, "may hold losses, or forecasts"),
        (TABLE[["y", "Last"]].assign(loss=1.0), {}, "may hold losses, or forecasts"),
        (TABLE[MODELS], {"loss": "absolute"}, "no column holds their targets"),
        (TABLE.assign(ds=dated(TABLE)["ds"]), {}, "one clock"),
        (TABLE.assign(ds="01/02/2024"), {}, "ISO 8601"),
        (TABLE.assign(ds=TABLE["ds"].mask(TABLE.index == 4)), {}, "Row 5 has no time"),
        (TABLE.assign(unique_id=TABLE["unique_id"].mask(TABLE.index == 4)), {}, "Row 5 has no ID"),
        (TABLE.assign(High=1e200), {}, "too large to score"),
        (TABLE[MODELS] * 1e200, {}, "no usable variance"),
        (TABLE.assign(y=np.nan), {}, "nothing to score against"),
        (TABLE.assign(remark="a"), {}, "'remark' must be an array of real numbers"),
        (TABLE, {"actual": "sales"}, "no column 'sales'"),
        (TABLE, {"models": ["Last", "last"]}, "given twice"),
        (TABLE, {"loss": "mase"}, "history="),
        (TABLE, {"loss": "mase", "history": HISTORY, "season": 50}, "MASE has no scale"),
        (TABLE, {"loss": "mase", "history": dated(HISTORY)}, "needs times like"),
        (TABLE, {"loss": "mase", "history": pd.concat([HISTORY] * 2)}, "history has .* duplicate"),
        (TABLE[["y", *MODELS]], {"loss": "pinball"}, "Model-lo-80"),
    ],
)
def test_refusals(table, settings, message):
    with pytest.raises(tg.TempgenError, match=message):
        tg.rank(table, **settings)


def shops(time):
    rng = np.random.default_rng(0)
    y = 50 + rng.normal(size=(3, 20, 40)) + rng.normal(size=(3, 1, 40))
    keys = {"shop": np.arange(20).repeat(40), "when": np.tile(time, 20)}
    return pd.DataFrame(keys | dict(zip(["sales", "A", "B"], y.reshape(3, -1), strict=True)))


@pytest.mark.parametrize("models", [None, ["A", "B"]])
@pytest.mark.parametrize("kind", ["dates", "text", "numbers"])
def test_a_time_under_any_name_is_found_by_its_values(kind, models):
    days = pd.date_range("2025-01-01", periods=40)
    table = shops({"dates": days, "text": days.astype(str), "numbers": 7 * np.arange(40)}[kind])
    found = tg.rank(table, actual="sales", id="shop", models=models)
    assert (found.unit, found.steps, len(found.table)) == ("time", 40, 2)


def test_a_panel_of_forecasts_with_no_usual_name_is_not_ranked_as_losses():
    table = shops(np.arange(40)).rename(columns={"shop": "unique_id", "when": "ds"})
    with pytest.raises(tg.DataError, match="may be values and forecasts"):
        tg.rank(table)
    assert len(tg.rank(table, actual=False).table) == 3
    table[["A", "B"]] = table[["A", "B"]].sub(table.pop("sales"), axis=0) ** 2
    assert len(tg.rank(table).table) == 2
