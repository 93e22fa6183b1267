"""The report of `forecast`: one sentence, the ranking, the forecasts, and what needs care."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from tempgen_jax.caveats import Cause, Caveat, as_caveat
from tempgen_jax.reporting import (
    deciding,
    finished_trials,
    pair_estimates,
    show,
    show_details,
    show_ratio,
    trial_warnings,
)
from tempgen_jax.stats import Estimate, over_time
from tempgen_jax.studies._forecast.figures import behind, forecasts, ranked
from tempgen_jax.studies._framework.claims import listed
from tempgen_jax.studies._framework.study import MAIN, Analysis, Archive

LAST, SEASON, RIDGE, TCN = "last value", "last season", "ridge", "TCN"
_SPOKEN = {
    LAST: "repeating the last value",
    SEASON: "repeating the last season",
    RIDGE: "ridge regression",
    TCN: "the TCN",
}
_TUNED = {RIDGE: "penalty", TCN: "learning_rate"}
_NAMED = 3  # columns in the title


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
    drawn = details["forecasts"]["channel"].nunique()
    caption = f"Forecasts by {_SPOKEN[best]} at the end of the test targets, in the data's units"
    caption += f", for {drawn} of the {len(names):,} columns" * (drawn < len(names))
    if "id" in details["forecasts"]:
        caption += f", in the record {details['forecasts']['id'].iloc[0]}"
    figures = {
        "ranking": (
            ranked(ranking, chosen["mean_loss"].mean(), len(names)),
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
    tables |= {"What the series holds": _holds(facts["holds"])} | errors
    tables["Every setting that was tried"] = _tried(table, chosen, len(names))
    subject = ", ".join(names) if len(names) <= _NAMED else f"{len(names):,} columns"
    ahead = f"1 to {facts['leads']:,} steps" if facts["leads"] > 1 else "one step"
    return Analysis(
        f"Which forecaster is best for {subject}?",
        sentence(ranking, needed, bool(caveats)),
        warnings=[*_warnings(chosen, ranking), *caveats],
        figures=figures,
        tables=tables,
        notes=[_holds_sentence(facts["holds"])],
        about=f"Simple rules, ridge regression and a temporal convolutional network (TCN) forecast "
        f"{facts['origin']}, {ahead} ahead.",
    )


def sentence(ranking: Any, needed: over_time.Needed | None, warned: bool = False) -> str:
    """Which model is best, or that the data cannot tell. `ranking` has the lowest loss first.

    Without `needed` there was no interval over time.
    """
    losses = dict(zip(ranking["model"], ranking["loss"], strict=True))
    best, second, *_ = losses
    _, *rivals = ranking.loc[ranking["may_be_best"], "model"]

    def margin(*others: str) -> str:
        ratios = [(losses[best] / losses[name], name) for name in others if losses[name] > 0]
        parts = [f"{show_ratio(ratio)} times that of {_SPOKEN[name]}" for ratio, name in ratios]
        return f", with a squared error {listed(parts)}" if parts else ""

    if needed is None:
        return (
            "With no interval over time, there is no verdict on which forecaster is best. On this "
            f"test period {_SPOKEN[best]} leads{margin(second)}."
        )
    leader = _SPOKEN[best][0].upper() + _SPOKEN[best][1:]
    if rivals:
        left = [_SPOKEN[name] for name in (best, *rivals)]
        out = [_SPOKEN[name] for name in losses if _SPOKEN[name] not in left]
        ruled = f", but it rules out {listed(out)}" if out else ""
        more = deciding(needed)
        return (
            f"The data cannot tell whether {listed(left, 'or')} forecasts best{ruled}. "
            f"{leader} leads{margin(rivals[0])}{more and '; '}{more}."
        )
    verb = "seems to forecast best (see the warnings)" if warned else "forecasts best"
    simple = [name for name in losses if name in (LAST, SEASON) and name not in (best, second)]
    return f"{leader} {verb}{margin(second, *simple[:1])}."


def _means(chosen: Any) -> Any:
    """A ranking without intervals."""
    means = finished_trials(chosen).groupby("model")["test_loss"].mean().sort_values()
    return means.reset_index(name="loss").assign(low=math.nan, high=math.nan, may_be_best=True)


def _mse(value: float, ends: Any, columns: int) -> Estimate:
    """A loss sums over columns, and this is their mean."""
    return Estimate(value / columns, ends.low / columns, ends.high / columns, math.nan, 1)


def _setting(trial: Any) -> str:
    name = _TUNED.get(trial["model"])
    return f"{name.replace('_', ' ')} {show(trial[name])}" if name else ""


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


def _warnings(chosen: Any, ranking: Any) -> list[Caveat]:
    useless = "No model beats predicting the training mean, so none is worth using here."
    found = [Caveat(useless, Cause.NO_SKILL)] * bool(
        ranking["loss"].iloc[0] >= chosen["mean_loss"].mean()
    )
    return found + trial_warnings(chosen, ["model"], judged=True)
