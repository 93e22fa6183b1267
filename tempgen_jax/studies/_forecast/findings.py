"""The report of `forecast`: one sentence, the ranking, the forecasts, and what needs care."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from tempgen_jax.caveats import Cause, Caveat, as_caveat
from tempgen_jax.reporting import (
    deciding,
    draw_race,
    finished_trials,
    pair_estimates,
    show,
    show_details,
    show_ratio,
    trial_warnings,
)
from tempgen_jax.stats import Estimate, over_time
from tempgen_jax.studies._forecast.ahead import COVERAGE, FORECAST, MODEL
from tempgen_jax.studies._forecast.entrants import (
    DRIFT,
    HYBRID,
    LAST,
    MEAN,
    RIDGE,
    RULES,
    SEASON,
    TCN,
    TWIN,
    settings_of,
)
from tempgen_jax.studies._forecast.figures import behind, forecasts, future, ranked
from tempgen_jax.studies._framework.claims import listed
from tempgen_jax.studies._framework.recordings import steps_ahead, subject_of
from tempgen_jax.studies._framework.study import MAIN, Analysis, Archive

_SPOKEN = {
    MEAN: "the training mean",
    DRIFT: "repeating the mean change",
    LAST: "repeating the last value",
    SEASON: "repeating the last season",
    RIDGE: "ridge regression",
    TCN: "the TCN",
    HYBRID: "the hybrid",
}


def analyse(archive: Archive) -> Analysis:
    """Which family forecasts best at the settings that validation chose."""
    table, facts, details = archive.tables[MAIN], archive.context, archive.details or {}
    if "chosen" not in details:  # of several hosts, only the leader has them
        return Analysis("Forecasts", "")
    chosen = table[table["trial"].isin(details["chosen"]["trial"])]
    over = over_time.covers(over_time.with_cosines(chosen, details))
    ranking, needed, caveats = _means(chosen), None, []
    if timed := over != "seeds":  # an older record's own ranking is not used
        ranking = details["ranking"]
        needed = over_time.Needed.of(next(details["needed"].itertuples()))
        caveats = list(map(as_caveat, details["doubts"]["text"]))
    best = ranking["model"].iloc[0]
    figures, errors = show_details(chosen, ["model"], details)
    names = [one["column"] for one in facts["holds"]]
    caption = f"Forecasts by {_SPOKEN[best]} at the end of the test targets, in the data's units"
    caption += _part(details["forecasts"], facts)
    # An older record did not enter the mean.
    mean_loss = None if "used" in details else chosen["mean_loss"].mean()
    figures = {
        "ranking": (
            ranked(ranking, mean_loss, len(names)),
            "Each forecaster's error on the test period"
            + f", with a 95% interval over {over}. The verdict rests on paired ratios, not on "
            "whether these overlap" * timed + ".",
        ),
        "forecast": (forecasts(details["forecasts"]), f"{caption}."),
    } | figures
    tables = {"Ranking on the test period": _ranking(ranking, chosen, facts)}
    if timed:
        caption = (
            f"Each forecaster's error over that of {_SPOKEN[best]}, with a paired 95% interval "
            f"over {over}. Ruling one out also allows for the number of pairs."
        )
        figures = {
            "differences": (behind(ranking, details["pairs"], len(names)), caption)
        } | figures
        tables["Differences on the test period"] = _pairs(details["pairs"], len(names))
    used = details["used"]["model"].iloc[0] if "ahead" in details else ""
    beaten = (
        list(over_time.against(details["pairs"], best).query("p < 0.05").index) if timed else []
    )
    summary, notes, files = sentence(ranking, needed, bool(caveats), used, beaten), [], {}
    if used:
        figures = {"ahead": _ahead(details, facts)} | figures
    if "used" in details:
        files = {"Forecast": FORECAST, "Model": MODEL}
        caveats += map(as_caveat, details["remarks"]["text"])
    if "race" in details:
        figures["race"] = (
            draw_race(details["race"]),
            "The tuning's race: each setting's validation loss, until it was dropped.",
        )
    if facts.get("differenced"):
        notes.append(
            "The ranking and the forecasts are about the original values. Validation losses, "
            "learning curves and the errors by lead and channel are about their differences."
        )
    tables |= {"What the series holds": _holds(facts["holds"])} | errors
    tables["Every setting that was tried"] = _tried(table, chosen, len(names))
    subject = subject_of(names)
    ahead = steps_ahead(facts["leads"])
    tcn = "a temporal convolutional network (TCN)"
    networks = f", {tcn} and their hybrid" if HYBRID in set(chosen["model"]) else f" and {tcn}"
    return Analysis(
        f"Which forecaster is best for {subject}?",
        summary,
        warnings=[*_warnings(chosen, ranking, mean_loss), *caveats],
        figures=figures,
        tables=tables,
        notes=[*notes, _holds_sentence(facts["holds"])],
        files=files,
        about=f"Simple rules, ridge regression{networks} forecast {facts['origin']}, "
        f"{ahead} ahead.",
    )


def sentence(
    ranking: Any,
    needed: over_time.Needed | None,
    warned: bool = False,
    used: str = "",
    beaten: Sequence[str] = (),
) -> str:
    """Which model leads, by how much, and which may be as good. The lowest loss is first.

    Without `needed` there was no interval over time. `used` made the forecast. The `beaten` lose to
    the leader in a test of that pair alone, which may not be enough to rule them out.
    """
    losses = dict(zip(ranking["model"], ranking["loss"], strict=True))
    best, *others = losses
    rivals = [name for name in ranking.loc[ranking["may_be_best"], "model"] if name != best]
    twin = TWIN.get(best) if TWIN.get(best) in rivals else None
    second, *rest = (name for name in others if name != twin)
    rivals = [name for name in rivals if name != twin]
    named = [second, *[name for name in rest if name in RULES and second not in RULES][:1]]
    ratios = [(losses[best] / losses[name], name) for name in named if losses[name] > 0]
    parts = [f"{show_ratio(ratio)} times that of {_SPOKEN[name]}" for ratio, name in ratios]
    margin = f", with a squared error {listed(parts)}" if parts else ""
    chose = f"validation chose {_SPOKEN[used]} for the forecast" if used else ""
    if needed is None:
        first = "With no interval over time, there is no verdict on which forecaster is best"
        clauses = [f"on this test period {_SPOKEN[best]} leads{margin}"]
    else:
        verb = "seems to forecast best (see the warnings)" if warned else "forecasts best"
        tied = f", tied with {_SPOKEN[twin]}," if twin else ""
        first = f"{_SPOKEN[best]}{tied} {'leads' if rivals else verb}{margin}"
        groups = {"tell it from": False, "quite rule out": True}
        unsure = [
            f"{words} {listed(names, 'or')}"
            for words, lost in groups.items()
            if (names := [_SPOKEN[name] for name in rivals if (name in beaten) == lost])
        ]
        clauses = unsure and [f"the data cannot {', nor '.join(unsure)}", deciding(needed)]
    second = "; ".join(filter(None, [*clauses, chose * (not clauses or used != best)]))
    return " ".join(f"{text[0].upper()}{text[1:]}." for text in (first, second) if text)


def _ahead(details: Mapping[str, Any], facts: Mapping[str, Any]) -> tuple[Any, str]:
    frame, used = details["ahead"], _SPOKEN[details["used"]["model"].iloc[0]]
    bands = (
        f" The band holds {COVERAGE:.0%} of its test errors at each lead. It assumes that the next "
        "errors will be like those, in size and in bias, and covers each step, not the whole path."
    )
    return future(details["history"], frame), (
        f"The forecast after the file's end{_part(frame, facts)}. It is by {used}, which "
        f"validation chose, fitted again on all rows.{bands * ('low' in frame)}"
    )


def _part(frame: Any, facts: Mapping[str, Any]) -> str:
    """Which columns and record are drawn."""
    drawn, columns = frame["channel"].nunique(), len(facts["holds"])
    text = f", for {drawn} of the {columns:,} columns" * (drawn < columns)
    return text + (f", in the record {frame['id'].iloc[0]}" if "id" in frame else "")


def _means(chosen: Any) -> Any:
    """A ranking without intervals."""
    means = finished_trials(chosen).groupby("model")["test_loss"].mean().sort_values()
    return means.reset_index(name="loss").assign(low=math.nan, high=math.nan, may_be_best=True)


def _mse(value: float, ends: Any, columns: int) -> Estimate:
    """A loss sums over columns, and this is their mean."""
    return Estimate(value / columns, ends.low / columns, ends.high / columns, math.nan, 1)


def _setting(trial: Any) -> str:
    found = settings_of(trial)
    centred = ["centred"] * bool(found.pop("centre", False))
    return ", ".join(centred + [f"{name.replace('_', ' ')} {show(x)}" for name, x in found.items()])


def _ranking(ranking: Any, chosen: Any, facts: Mapping[str, Any]) -> pd.DataFrame:
    rows, scales = [], facts["scales"]
    for row in ranking.itertuples():
        loss = _mse(row.loss, row, len(scales))
        rows.append({"model": row.model, "may be best": row.may_be_best, "scaled MSE": loss})
        if len(scales) == 1 and scales[0]:  # records with a scale each have no common unit
            value, low, high = (math.sqrt(x) * scales[0] for x in (row.loss, row.low, row.high))
            rows[-1]["RMSE in the data's units"] = Estimate(value, low, high, math.nan, 1)
        rows[-1]["chosen on validation"] = _setting(chosen[chosen["model"] == row.model].iloc[0])
    return pd.DataFrame(rows)


def _pairs(pairs: Any, columns: int) -> pd.DataFrame:
    return pd.DataFrame(
        {"models": f"{pair.first} against {pair.second}"}
        | dict(
            zip(["ratio", "difference in scaled MSE"], pair_estimates(pair, columns), strict=True)
        )
        | {"p, before correction": pair.p}
        for pair in pairs.itertuples()
    )


def _tried(table: Any, chosen: Any, columns: int) -> pd.DataFrame:
    """Without test losses, which must play no part in the choice."""
    table = table.assign(setting=table.apply(_setting, axis=1))
    return pd.DataFrame(
        {"model": model, "setting": setting}
        | {"scaled MSE on validation": cell["validation_loss"].mean(skipna=False) / columns}
        | {"chosen": bool(cell["trial"].isin(chosen["trial"]).any())}
        for (model, setting), cell in table.groupby(["model", "setting"], sort=False)
    )


def _holds(holds: Sequence[Mapping[str, Any]]) -> pd.DataFrame:
    return pd.DataFrame(
        {"column": one["column"], "values before the test period": one["values"]}
        | {"N_eff": Estimate(one["n_eff"], *one["interval"], se=math.nan, count=1)}
        | {"reliable": one["reliable"]}
        for one in holds
    )


def _holds_sentence(holds: Sequence[Mapping[str, Any]]) -> str:
    one = min(holds, key=lambda one: one["n_eff"])
    name = f"{one['column']}, the most dependent column," if len(holds) > 1 else "the series"
    why = f"unreliable, and the ranking does not use it. {' '.join(one['doubts'])}"
    return (
        f"Before the test period, {name} has {one['values']:,} values, worth about "
        f"{show(one['n_eff'])} independent ones (N_eff, the effective sample size). That estimate "
        f"is {'reliable.' if one['reliable'] else why}"
    )


def _warnings(chosen: Any, ranking: Any, mean_loss: float | None) -> list[Caveat]:
    useless = "No model beats predicting the training mean, so none is worth using here."
    best = ranking.iloc[0]
    beaten = best["model"] != MEAN and (mean_loss is None or best["loss"] < mean_loss)
    found = [Caveat(useless, Cause.NO_SKILL)] * (not beaten)
    return found + trial_warnings(chosen, ["model"], judged=True)
