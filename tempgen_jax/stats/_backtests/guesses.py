"""What a table's values show where its names do not: its time, and whether it holds forecasts."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from tempgen_jax.errors import DataError
from tempgen_jax.stats._backtests.layout import SAY_WHICH, Layout, names_a_loss
from tempgen_jax.stats._backtests.rows import Columns, series_of, times_of

_SAMPLE = 100_000  # rows
_EVEN = 0.7  # the share of a clock's steps that are the usual one
_FLOOR = 0.25  # of the median. Losses come nearer to 0, and the level of a series does not


def clock_of(columns: Columns, roles: Layout, others: list[Hashable]) -> Hashable | None:
    """The one of `others` that holds dates, or else counts evenly within each series."""
    head = {name: pd.Series(np.asarray(columns[name][:_SAMPLE])) for name in [*others, *roles.id]}
    found = [name for name in others if _is_dated(head[name])]
    if not found and roles.id:
        series = series_of({name: head[name] for name in roles.id})[0]
        found = [name for name in others if _counts(head[name], series)]
    if len(found) > 1:
        raise DataError(
            f"Both {found[0]!r} and {found[1]!r} may hold the time. Name it with time=, and any "
            "cutoff with cutoff=."
        )
    return next(iter(found), None)


def refuse_forecasts(columns: Columns, roles: Layout) -> None:
    """Refuse a panel's columns as losses if they all look like the level of a series."""
    if len(roles.points) < 2 or any(map(names_a_loss, roles.points)):
        return
    head: Any = pd.DataFrame({k: np.asarray(columns[k][:_SAMPLE]) for k in roles.points.values()})
    head = head.apply(pd.to_numeric, errors="coerce").dropna()
    lowest = head.groupby(np.asarray(columns[roles.id[0]][:_SAMPLE])[head.index]).quantile
    apart = (lowest(0.05) > _FLOOR * lowest(0.5)).mean() > 0.5
    if len(head) and (apart | (head.min() < 0)).all():
        raise DataError(
            f"Columns such as {head.columns[0]!r} never come near 0, or go below it, so they may "
            f"be values and forecasts. {SAY_WHICH}"
        )


def _is_dated(column: Any) -> bool:
    if column.dtype.kind != "O":
        return column.dtype.kind in "mM"
    try:
        return times_of(column.dropna(), "").dtype.kind == "M"
    except DataError:
        return False


def _counts(column: Any, series: np.ndarray) -> bool:
    if column.dtype.kind not in "iuf" or not (column % 1 == 0).all():
        return False
    order = np.lexsort((column, series))
    steps = np.diff(column.to_numpy()[order])[np.diff(series[order]) == 0]
    return bool(len(steps) > 2 and steps.all() and np.mean(steps == np.median(steps)) >= _EVEN)
