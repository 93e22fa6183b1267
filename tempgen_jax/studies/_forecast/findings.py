"""The report of `forecast`: one sentence, the forecasts, the ranking, and what needs care."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from tempgen_jax.reporting import finished_trials, show, show_details, trial_warnings
from tempgen_jax.stats import Estimate
from tempgen_jax.studies._forecast.figures import forecasts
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
    ranking = details.get("ranking", _means(chosen))
    doubts, best = list(details["doubts"]["text"]), ranking["model"].iloc[0]
    figures, errors = show_details(chosen, ["model"], details)
    names = [one["column"] for one in facts["holds"]]
    drawn = details["forecasts"]["channel"].nunique()
    caption = f"Forecasts by {_SPOKEN[best]} at the end of the test targets, in the data's units"
    caption += f", for {drawn} of the {len(names):,} columns" * (drawn < len(names))
    figures = {"forecast": (forecasts(details["forecasts"]), f"{caption}.")} | figures
    tables = {"Ranking on the test stretch": _ranking(ranking, chosen, facts)}
    if "pairs" in details:
        tables["Differences on the test stretch"] = _pairs(details["pairs"], len(names))
    tables |= {"What the series holds": _holds(facts["holds"])} | errors
    tables["Every setting that was tried"] = _tried(table, chosen, len(names))
    subject = ", ".join(names) if len(names) <= _NAMED else f"{len(names):,} columns"
    ahead = f"1 to {facts['leads']:,} steps" if facts["leads"] > 1 else "one step"
    opening = ["forecast", "Ranking on the test stretch", "error_by_lead", "learning_curves"]
    return Analysis(
        f"Forecasting {subject} in {facts['origin']}, {ahead} ahead",
        sentence(ranking, bool(doubts)),
        warnings=[*doubts, *_warnings(chosen, ranking, facts["holds"])],
        figures=figures,
        tables=tables,
        opening=[name for name in opening if name in figures | tables],
        notes=[_holds_sentence(facts["holds"])],
    )


def sentence(ranking: Any, doubted: bool = False) -> str:
    """Which model is best, or that the data cannot tell. `ranking` has the lowest loss first."""
    losses = dict(zip(ranking["model"], ranking["loss"], strict=True))
    best, second, *_ = losses
    if ranking["low"].isna().all():
        return (
            "The test stretch is too short to tell which forecaster is best, though "
            f"{_SPOKEN[best]} had the lowest error on it."
        )
    left = [_SPOKEN[name] for name in ranking.loc[ranking["may_be_best"], "model"]]
    if len(left) > 1:
        out = [_SPOKEN[name] for name in losses if _SPOKEN[name] not in left]
        ruled = f", but it rules out {_listed(out, 'and')}" if out else ""
        return f"The data cannot tell whether {_listed(left, 'or')} forecasts best{ruled}."
    gains = [
        f"{_percent(1 - losses[best] / losses[name])} below that of {_SPOKEN[name]}"
        for name in dict.fromkeys([second, LAST])
        if name != best and losses[name] > 0
    ]
    verb = "seems to forecast best (see the warnings)" if doubted else "forecasts best"
    text = f"{_SPOKEN[best]} {verb}, with a squared error {_listed(gains, 'and')}."
    return text[0].upper() + text[1:]


def _percent(share: float) -> str:
    return "over 99%" if share > 0.99 else f"{100 * share:.2g}%"


def _listed(items: Sequence[str], word: str) -> str:
    return f" {word} ".join(filter(None, [", ".join(items[:-1]), items[-1]]))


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
        if len(scales) == 1:
            value, low, high = (math.sqrt(x) * scales[0] for x in (row.loss, row.low, row.high))
            rows[-1]["RMSE in the data's units"] = Estimate(value, low, high, math.nan, 1)
        rows[-1]["chosen on validation"] = _setting(chosen[chosen["model"] == row.model].iloc[0])
    return pd.DataFrame(rows)


def _pairs(pairs: Any, columns: int) -> pd.DataFrame:
    return pd.DataFrame(
        {"models": f"{pair.first} minus {pair.second}"}
        | {"scaled MSE": _mse(pair.difference, pair, columns)}
        | {"p, before correction": f"{pair.p:.2g}"}
        for pair in pairs.itertuples()
    )


def _tried(table: Any, chosen: Any, columns: int) -> pd.DataFrame:
    """Without test losses, which must play no part in the choice."""
    table = table.assign(setting=table.apply(_setting, axis=1))
    return pd.DataFrame(
        {"model": model, "setting": setting}
        | {"scaled MSE on validation": show(cell["validation_loss"].mean(skipna=False) / columns)}
        | {"chosen": bool(cell["trial"].isin(chosen["trial"]).any())}
        for (model, setting), cell in table.groupby(["model", "setting"], sort=False)
    )


def _holds(holds: Sequence[Mapping[str, Any]]) -> pd.DataFrame:
    return pd.DataFrame(
        {"column": one["column"], "values before the test stretch": one["values"]}
        | {"N_eff": Estimate(one["n_eff"], *one["interval"], se=math.nan, count=1)}
        | {"reliable": one["reliable"]}
        for one in holds
    )


def _holds_sentence(holds: Sequence[Mapping[str, Any]]) -> str:
    one = min(holds, key=lambda one: one["n_eff"])
    name = f"{one['column']}, the most dependent column," if len(holds) > 1 else "the series"
    return (
        f"Before the test stretch, {name} has {one['values']:,} values, worth about "
        f"{show(one['n_eff'])} independent ones (N_eff). That estimate is "
        f"{'reliable' if one['reliable'] else 'unreliable: the warnings say why'}."
    )


def _warnings(chosen: Any, ranking: Any, holds: Sequence[Mapping[str, Any]]) -> list[str]:
    found = trial_warnings(chosen, ["model"], judged=True)
    if ranking["loss"].iloc[0] >= chosen["mean_loss"].mean():
        found.append("No model beats predicting the training mean, so none is worth using here.")
    one = min(holds, key=lambda one: one["n_eff"])
    if not one["reliable"]:
        found.append(
            f"The N_eff of {one['column']} is unreliable. The ranking does not use it. "
            f"{' '.join(one['doubts'])}"
        )
    return found
