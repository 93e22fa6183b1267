"""Losses reduced to their units of evidence: more series never replace more dates."""

from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

Unit = Literal["step", "time", "cutoff", "record"]

FEWEST_RECORDS = 3  # for an interval over records


class Units(NamedTuple):
    """Losses with a row for each unit, oldest first."""

    losses: Any  # of the type that was given
    unit: Unit
    horizon: int  # in units
    about: str  # what an interval over them speaks of. Empty for one series
    codes: np.ndarray | None = None  # the unit of each row that was given, if rows were joined


def by_unit(losses: Any, horizon: int = 1) -> Units:
    """Average the rows of each time, or of each whole record. Other losses pass unchanged.

    The index decides: it has a level "time" or holds dates, or it is ("id", "row"), as from
    `Series.to_frame` and `Results.losses`. A row with NaN in any column counts in no mean.
    """
    if not isinstance(losses, pd.Series | pd.DataFrame):
        return Units(losses, "step", horizon, "")
    index = losses.index
    if list(index.names) == ["id", "row"]:
        records = pd.factorize(index.get_level_values("id"))
        if len(records[1]) >= FEWEST_RECORDS:
            about = "other records like these"
            return Units(_means(losses, *records), "record", 1, about, records[0])
        about = "other steps of these records, which are too few to speak of others"
        return Units(losses, "step", horizon, about)
    if (level := _time_level(index)) is None:
        return Units(losses, "step", horizon, "")
    ticks, times = pd.factorize(index.get_level_values(level), sort=True)
    if index.nlevels == 1 and len(times) == len(index):
        return Units(losses, "step", horizon, "")
    # Series whose clocks are offset put several times within one step of each.
    steps = np.diff(ticks) if index.nlevels > 1 else ticks[:0]
    per_step = int(np.median(steps[steps > 0])) if (steps > 0).any() else 1
    about = "these series, at other times like these"
    return Units(_means(losses, ticks, times), "time", horizon * per_step, about, ticks)


def _time_level(index: Any) -> int | None:
    levels = index.levels if index.nlevels > 1 else [index]
    dated = (isinstance(one, pd.DatetimeIndex | pd.PeriodIndex) for one in levels)
    if "time" in index.names:
        return index.names.index("time")
    return next((at for at, is_dated in enumerate(dated) if is_dated), None)


def _means(losses: Any, codes: np.ndarray, units: Any) -> Any:
    whole = pd.DataFrame(losses).notna().all(axis=1).to_numpy()
    means = losses[whole].groupby(codes[whole]).mean()
    return means.reindex(range(len(units))).set_axis(pd.Index(units))
