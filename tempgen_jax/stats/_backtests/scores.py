"""The loss of each model on each row of a table, which holds forecasts or the losses themselves."""

import dataclasses
from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from tempgen_jax import _checks
from tempgen_jax._arrays import as_numbers
from tempgen_jax.caveats import Cause, Caveat
from tempgen_jax.errors import DataError, SettingsError
from tempgen_jax.stats._backtests.guesses import clock_of, refuse_forecasts
from tempgen_jax.stats._backtests.layout import Layout, fold, layout, names_a_loss
from tempgen_jax.stats._backtests.rows import (
    Columns,
    Rows,
    columns_of,
    complete,
    extremes,
    refuse_duplicates,
    rows_of,
    series_of,
    times_of,
)
from tempgen_jax.stats._verdicts.columns import same_size
from tempgen_jax.stats._verdicts.ranking import listed

_LARGEST = 1e70  # whose square is squared again in a variance
_LOSSES = {
    "squared": "the squared error",
    "absolute": "the absolute error",
    "mase": "MASE",
    "pinball": "the pinball loss",
}


@dataclasses.dataclass(frozen=True, eq=False)
class Scored:
    """A loss for each model and row, with NaN where there is none."""

    losses: dict[Hashable, np.ndarray]
    rows: Rows
    loss: str | None  # None if the table held losses
    coverage: pd.DataFrame | None
    notes: list[str]
    warnings: list[Caveat]


def scored(
    table: Any,
    *,
    loss: str | None = None,
    history: Any = None,
    season: int = 1,
    models: Any = None,
    **stated: Any,
) -> Scored:
    """Score `table`. `stated` names its columns by role: actual, id, time and cutoff."""
    season = _checks.whole("season", season)
    loss = None if loss is None else _checks.choice("loss", loss, _LOSSES)
    if loss is not None and stated.get("actual") is False:
        raise SettingsError("loss scores forecasts, and these are said to be losses. Leave it out.")
    columns, roles, guessed = _laid_out(table, models, loss is not None, stated)
    values = {name: _numbers(columns[name], name, roles) for name in roles.numbers}
    keys = [*roles.id, *(name for name in (roles.time, roles.cutoff) if name is not None)]
    same_size({name: len(columns[name]) for name in [*values, *keys]}, "steps")
    rows = rows_of(columns, roles, guessed)
    notes = [f"Left out, as no models: {_quoted(roles.unused)}."] if roles.unused else []
    if roles.actual is None:
        unsaid = stated.get("actual") is None and not any(map(names_a_loss, values))
        if unsaid and rows.time is not None and len(values) > 1:
            notes.append("The columns are taken as losses. For forecasts, name the actual values.")
        return Scored(values, rows, None, None, notes, [])

    loss, said = loss or "squared", []
    for name, one in values.items():
        if max(np.fmax.reduce(one), -np.fmin.reduce(one)) > _LARGEST:
            huge = np.abs(one) > _LARGEST
            raise DataError(
                f"Column {name!r} holds {one[huge.argmax()]:g} in {rows.place(huge.argmax())}, "
                "which is too large to score. Correct it, or leave that model out."
            )
    actual = values.pop(roles.actual)
    if np.isnan(actual).all():
        raise DataError(f"Column {roles.actual!r} is empty, so there is nothing to score against.")
    if empty := [name for name, one in values.items() if np.isnan(one).all()]:
        said.append(empty_columns(empty))
    points = {m: values[name] for m, name in roles.points.items() if name not in empty}
    quantiles = {
        model: {q: values[name] for q, name in own.items() if name not in empty}
        for model, own in roles.quantiles.items()
    }
    quantiles = {model: own for model, own in quantiles.items() if own}
    note = f"The loss is {_LOSSES[loss]} of the forecasts of {roles.actual!r}"
    if loss == "pinball":
        losses, levels = _pinball(actual, quantiles)
        note += f", averaged over the quantiles {', '.join(f'{q:g}' for q in levels)}"
    else:
        losses = {model: one - actual for model, one in points.items()}
        for errors in losses.values():
            (np.square if loss == "squared" else np.abs)(errors, out=errors)
    if not losses:
        raise DataError("No model has point forecasts. To score quantiles, use the loss 'pinball'.")
    if others := [model for model in {**points, **quantiles} if model not in losses]:
        lack = "interval" if loss == "pinball" else "point forecast"
        text = f"Left out, for want of any {lack}: {_quoted(others)}."
        said.append(Caveat(text, Cause.EMPTY_COLUMN, columns=list(map(str, others))))
    if loss == "mase":
        scales = _scales(history, roles, rows, season, said)
        losses = {model: one / scales for model, one in losses.items()}
        note += f", scaled by each series' naive error at lag {season:,} before its first forecast"
    notes.insert(0, f"{note}.")
    if history is not None and loss != "mase":
        notes.append("The history is not used: it scales MASE alone.")
    if not complete(losses).any():
        raise DataError("No row has a forecast by every model. Leave out those with most holes.")
    return Scored(losses, rows, loss, _coverage(actual, quantiles), notes, said)


def empty_columns(names: list[Any]) -> Caveat:
    """The warning that these columns hold nothing."""
    text = f"Left out, as wholly empty: {_quoted(names)}."
    return Caveat(text, Cause.EMPTY_COLUMN, columns=list(map(str, names)))


def _laid_out(
    table: Any, models: Any, forecasts: bool, stated: dict[str, Any]
) -> tuple[Columns, Layout, bool]:
    """The columns, their roles, and whether the ID is only a guess."""
    columns, indexed = columns_of(table)
    stated = indexed | {role: name for role, name in stated.items() if name is not None}
    levels = [
        name for one in indexed.values() for name in (one if isinstance(one, list) else [one])
    ]
    named = [fold(name) for one in stated.values() for name in np.ravel(np.array(one, object))]
    names = [name for name in columns if name not in levels or fold(name) in named]
    texts = [name for name in names if _is_text(columns[name])]
    roles = layout(names, texts, models=models, forecasts=forecasts, **stated)
    if roles.time is None and roles.cutoff is None and "time" not in stated:
        taken = [roles.actual, *roles.id, *(roles.numbers if models else ())]
        if (clock := clock_of(columns, roles, [n for n in names if n not in taken])) is not None:
            roles = layout(names, texts, models=models, forecasts=forecasts, time=clock, **stated)
    unsaid = roles.actual is None and "actual" not in stated and not models
    if unsaid and roles.time is not None and set(roles.id) - set(levels):
        refuse_forecasts(columns, roles)
    return columns, roles, "id" not in stated


def _is_text(values: Any) -> bool:
    if getattr(getattr(values, "dtype", None), "kind", None) not in ("O", "U"):
        return False
    numbers: Any = pd.to_numeric(pd.Series(values).dropna()[:100].astype(str), errors="coerce")
    return bool(len(numbers) and numbers.isna().all())


def _numbers(values: Any, name: Hashable, roles: Layout) -> np.ndarray:
    what = f"The losses of {name!r}" if roles.actual is None else f"Column {name!r}"
    fix = "" if name == roles.actual else "If it is no model, name it as id= or time=, or drop it."
    return as_numbers(values, what, ["time"], fix=fix)


def _pinball(actual: np.ndarray, quantiles: dict[Any, dict[float, Any]]) -> tuple[Columns, list]:
    """Each model's mean loss over the quantiles that all of them forecast, and those."""
    levels = sorted(set.intersection(*map(set, quantiles.values()))) if quantiles else []
    if not levels:
        raise DataError(
            "The pinball loss needs intervals of one level from each model, in columns such as "
            "Model-lo-80 and Model-hi-80. Add them, or choose the models that have them."
        )
    losses = {}
    for model, own in quantiles.items():
        errors = ((q, actual - own[q]) for q in levels)
        losses[model] = sum(np.maximum(q * e, (q - 1) * e) for q, e in errors) / len(levels)
    return losses, levels


def _coverage(actual: np.ndarray, quantiles: dict[Any, dict[float, Any]]) -> pd.DataFrame | None:
    """The share of targets within each central interval, and its mean width."""
    found = []
    for model, own in quantiles.items():
        for q in sorted((q for q in own if q < 0.5 and round(1 - q, 9) in own), reverse=True):
            low, high = own[q], own[round(1 - q, 9)]
            if (known := ~np.isnan(low + high + actual)).any():
                inside = np.count_nonzero((low <= actual) & (actual <= high)) / known.sum()
                found.append((model, round(1 - 2 * q, 9), inside, (high - low)[known].mean()))
    names = pd.Index(["model", "level", "coverage", "width"])
    return pd.DataFrame(found, columns=names) if found else None


def _scales(history: Any, roles: Layout, rows: Rows, season: int, said: list[Caveat]) -> Any:
    """For each row, its series' mean absolute change over a season, before its first forecast."""
    if history is None:
        raise SettingsError(
            "MASE is scaled by each series' rows before its first forecast. Pass them as history= "
            "(--history FILE on the command line), with the season's length as season= (--season)."
        )
    past, values = _history(history, roles, rows)
    own = np.zeros(len(values), int) if past.ids is None else past.series
    ids = pd.Index(["the series"]) if rows.ids is None else rows.ids
    if past.ids is not None and rows.ids is not None:
        own = ids.astype(str).get_indexer(past.ids.astype(str))[own]
    series = 0 if rows.ids is None else rows.series
    known = own >= 0
    if past.time is not None and rows.time is not None:
        starts = rows.time if rows.cutoff is None else rows.cutoff
        first = extremes(np.minimum, starts, np.broadcast_to(series, len(starts)))
        known &= past.time < first[own] if rows.cutoff is None else past.time <= first[own]
    order = np.flatnonzero(known)
    order = order[np.lexsort((order if past.time is None else past.time[order], own[order]))]
    own, values = own[order], values[order]
    changes = np.abs(values[season:] - values[:-season])
    paired = (own[season:] == own[:-season]) & np.isfinite(changes)
    means: Any = pd.Series(changes[paired]).groupby(own[season:][paired]).mean()
    scales = means.where(means > 0).reindex(range(len(ids))).to_numpy()
    lacking = list(map(str, ids[np.isnan(scales)]))
    why = f"no change at lag {season:,} in its history before its first forecast"
    if len(lacking) == len(ids):
        raise DataError(
            f"MASE has no scale, since each series has {why}. The history needs the same IDs, and "
            f"more than {season:,} earlier row(s) of each."
        )
    if lacking:
        text = (
            f"{len(lacking):,} of {len(ids):,} series have no MASE and are left out, as each has "
            f"{why}: {listed(lacking)}."
        )
        said.append(Caveat(text, Cause.UNSCALED_SERIES, ids=lacking, of=len(ids)))
    return scales[series]


def _history(history: Any, roles: Layout, rows: Rows) -> tuple[Rows, np.ndarray]:
    """The places and values of earlier rows, whose columns are named as usual or as the table's."""
    columns, indexed = columns_of(history)
    try:
        own = history_layout(list(columns), roles, indexed, list(columns))
        time = None if own.time is None else times_of(columns[own.time], own.time)
        past = Rows(*series_of({name: columns[name] for name in own.id}), time, None)
        values = as_numbers(columns[own.numbers[0]], "Its values", ["time"])
    except DataError as error:
        raise DataError(f"In the history: {error}") from None
    several = [one.ids is not None and len(one.ids) > 1 for one in (past, rows)]
    if any(several) and (past.ids is None or rows.ids is None):
        raise DataError("Only one of the history and the table has IDs. Give both the same column.")
    if rows.time is not None:
        if time is None or (time.dtype.kind == "M") != (rows.time.dtype.kind == "M"):
            raise DataError(
                f"The history needs times like those in {roles.time!r}, to tell which of its rows "
                "came before the forecasts. Give it that column."
            )
        refuse_duplicates(past, "The history")
    return past, values


def history_layout(
    names: list[Any], roles: Layout, found: dict[str, Any], numbers: list[Any]
) -> Layout:
    """The roles of a history's columns. Its one point column, of `numbers`, has the values."""
    known = set(map(fold, names))
    if roles.id and known.issuperset(map(fold, roles.id)):
        found = found | {"id": roles.id}
    if roles.time is not None and fold(roles.time) in known:
        found = found | {"time": roles.time}
    values = [roles.actual] if fold(roles.actual) in known else None
    own = layout(
        names, actual=False, cutoff=False, models=values, id=found.get("id"), time=found.get("time")
    )
    own = dataclasses.replace(own, points={n: n for n in own.points if values or n in numbers})
    if len(own.points) != 1:
        raise DataError(f"There is no column {roles.actual!r} of true values. Give it that name.")
    return own


def _quoted(names: list[Any]) -> str:
    return listed([repr(name) for name in names])
