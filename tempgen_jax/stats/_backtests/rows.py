"""The series, time and cutoff of each row of a table, and its means by unit of evidence."""

import dataclasses
import functools
import math
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from tempgen_jax.errors import DataError
from tempgen_jax.stats._backtests.layout import Layout, fold
from tempgen_jax.stats._units import Units, by_unit
from tempgen_jax.stats._verdicts.columns import by_model

Columns = dict[Hashable, Any]
_ABOUT = "{}, at other dates like these"


def columns_of(table: Any) -> tuple[Columns, dict[str, Any]]:
    """The columns by name, with the levels of an index that place the rows, and their roles."""
    if hasattr(table, "to_frame") and not isinstance(table, pd.Index):
        table = table.to_frame()
    columns = dict(by_model(table))
    indexes = [one.index for one in columns.values() if isinstance(one, pd.Series)]
    if not indexes or len(indexes[0]) != len(indexes[-1]):
        return columns, {}
    index, roles = indexes[0], {}
    for at, name in enumerate(index.names):
        level = index.get_level_values(at)
        dated = isinstance(level, pd.DatetimeIndex | pd.PeriodIndex)
        if fold(name) == "cutoff":
            role = "cutoff"
        elif dated or fold(name) in ("time", "ds", "date"):
            role = "time"
        else:
            role = "id" if index.nlevels > 1 or fold(name) == "unique_id" else None
        labels = index.nlevels == 1 and not dated and level.dtype.kind == "O" and level.is_unique
        if role is None or labels or name == "row" or name in columns:
            continue
        columns[name := f"index {at}" if name is None else name] = level
        roles[role] = [*roles.get(role, []), name] if role == "id" else name
    return columns, roles


@dataclasses.dataclass(frozen=True, eq=False)
class Rows:
    """Where the rows of a table lie. What it does not tell is None."""

    series: Any  # each row's place in `ids`
    ids: Any
    time: Any  # dates in UTC, or numbers
    cutoff: Any

    @functools.cached_property
    def cutoffs(self) -> tuple[np.ndarray, Any]:
        """Each row's place among the cutoffs, and those, oldest first."""
        return pd.factorize(self.cutoff, sort=True)

    @functools.cached_property
    def windows(self) -> np.ndarray:
        """A number for each forecast window, which is one series at one cutoff."""
        codes, cutoffs = self.cutoffs
        if self.ids is None:
            return codes
        windows = self.series * len(cutoffs) + codes
        return windows if len(self.ids) * len(cutoffs) <= len(codes) else pd.factorize(windows)[0]

    @functools.cached_property
    def ends(self) -> np.ndarray:
        """The last time that was forecast from each cutoff."""
        return extremes(np.maximum, self.time, self.cutoffs[0])

    @property
    def overlap(self) -> int:
        """The most cutoffs from one of them up to its last target: the horizon, in cutoffs."""
        cutoffs = self.cutoffs[1]
        return int((np.searchsorted(cutoffs, self.ends) - np.arange(len(cutoffs))).max())

    @property
    def full_overlap(self) -> int:
        """What `overlap` would be if the cutoffs went on at their usual stride."""
        cutoffs, overlap = self.cutoffs[1], self.overlap
        if overlap < len(cutoffs) or len(cutoffs) == 1:
            return overlap
        strides = (self.ends - cutoffs).max() / np.median(np.diff(cutoffs))
        return max(overlap, math.ceil(strides - 0.1))  # months differ in length

    def units(self, losses: Mapping[Hashable, np.ndarray], horizon: int) -> Units:
        """The mean losses of each cutoff, time or record, over the rows that every model has."""
        if self.cutoff is not None:
            return self._by_cutoff(losses)
        if self.ids is None and (self.time is None or (self.time[1:] > self.time[:-1]).all()):
            return Units(losses, "step", horizon, "")
        place = np.arange(len(self.series)) if self.time is None else self.time
        index = pd.Index(place, name="row" if self.time is None else "time")
        order = np.lexsort((place,) if self.ids is None else (place, self.series))
        if self.ids is not None:
            index = pd.MultiIndex.from_arrays([self.series, index], names=["id", index.name])
        found = by_unit(pd.DataFrame(losses, index, copy=False).iloc[order], horizon)
        means = found.losses if found.unit == "step" else found.losses.dropna()
        return found._replace(losses={name: means[name].to_numpy() for name in losses})

    def _by_cutoff(self, losses: Mapping[Hashable, np.ndarray]) -> Units:
        """Means over the leads, and then over the series that are present."""
        whole = complete(losses)
        kept = slice(None) if whole.all() else whole
        codes, windows = self.cutoffs[0][kept], self.windows[kept]
        weights = 1 / np.bincount(windows)[windows]
        present = np.bincount(codes, weights)
        means = {
            name: np.bincount(codes, weights * one[kept])[present > 0] / present[present > 0]
            for name, one in losses.items()
        }
        about = _ABOUT.format("this series" if self.ids is None else "these series")
        return Units(means, "cutoff", self.overlap, about)

    def place(self, row: Any) -> str:
        """A row as a message names it."""
        parts = {"series": None if self.ids is None else self.ids[self.series[row]]}
        for role, values in (("cutoff", self.cutoff), ("time", self.time)):
            parts[role] = None if values is None else _shown(values[row])
        named = ", ".join(f"{role} {value}" for role, value in parts.items() if value is not None)
        return f"row {row + 1:,}" + f" ({named})" * bool(named)


def rows_of(columns: Columns, roles: Layout, guessed_id: bool) -> Rows:
    """The rows' places, which must differ, and put each cutoff before its targets."""
    series, ids = series_of({name: columns[name] for name in roles.id})
    time, cutoff = (
        None if name is None else times_of(columns[name], name)
        for name in (roles.time, roles.cutoff)
    )
    if ids is not None and guessed_id and cutoff is None and len(ids) == len(series):
        series = ids = None  # it counts the rows
    rows = Rows(series, ids, time, cutoff)
    if cutoff is not None:
        if time is None:
            raise DataError(
                f"Column {roles.cutoff!r} holds cutoffs, but none holds the times that were "
                "forecast. Name it with time= (--time on the command line)."
            )
        if (time.dtype.kind == "M") != (cutoff.dtype.kind == "M"):
            raise DataError(
                f"One of {roles.time!r} and {roles.cutoff!r} holds dates, and the other numbers. "
                "Write both on one clock."
            )
        if (late := cutoff >= time).any():
            raise DataError(
                f"The cutoff is at or after its target in {rows.place(late.argmax())}, and in "
                f"{late.sum():,} row(s) in all. A cutoff is the last time that the model knew. "
                "Correct it, or see whether the two columns are swapped."
            )
    if time is not None and (cutoff is not None or ids is not None):
        refuse_duplicates(rows, "The table")
    return rows


def refuse_duplicates(rows: Rows, what: str) -> None:
    ticks, times = pd.factorize(rows.time)
    groups = rows.series if rows.cutoff is None else rows.windows
    keys = ticks if groups is None else groups * len(times) + ticks
    ordered = keys if (keys[1:] >= keys[:-1]).all() else np.sort(keys)
    if (ordered[1:] > ordered[:-1]).all():
        return
    again = pd.Series(keys).duplicated().to_numpy()
    fix = "If other columns tell series apart, name them all with id= (--id on the command line)."
    if rows.cutoff is None and what == "The table":
        fix += " If forecast windows overlap, name their cutoffs with cutoff= (--cutoff)."
    first = (keys == keys[again.argmax()]).argmax()
    raise DataError(
        f"{what} has {again.sum():,} duplicate row(s): {rows.place(again.argmax())} repeats row "
        f"{first + 1:,}. Keep one of each. {fix}"
    )


def series_of(labels: Columns) -> tuple[Any, Any]:
    """The number of each row's series, and the IDs. Those of several columns are joined by "/"."""
    series = ids = None
    for name, values in labels.items():
        codes, distinct = pd.factorize(pd.Series(values))
        own = np.asarray(distinct)
        if (codes < 0).any():
            raise DataError(f"Row {codes.argmin() + 1:,} has no ID in column {name!r}. Fill it in.")
        if series is None or ids is None:
            series, ids = codes, pd.Index(own)
        else:
            series, pairs = pd.factorize(series * len(own) + codes)
            left, right = np.divmod(pairs, len(own))
            parts = zip(ids.take(left), own[right], strict=True)
            ids = pd.Index([f"{first}/{second}" for first, second in parts])
    return series, ids


def times_of(values: Any, name: Hashable) -> np.ndarray:
    """Numbers, or dates in UTC. Text must be ISO 8601, which has one reading."""
    column: Any = pd.Series(values)
    if (missing := column.isna().to_numpy()).any():
        raise DataError(f"Row {missing.argmax() + 1:,} has no time in column {name!r}. Fill it in.")
    if column.dtype.kind in "iuf":
        return column.to_numpy()
    if column.dtype.kind == "m":
        return column.dt.total_seconds().to_numpy()
    if column.dtype.kind == "M":
        return column.to_numpy("datetime64[us]")
    codes, distinct = pd.factorize(column)
    distinct: Any = pd.Index(distinct.tolist())
    if isinstance(distinct, pd.PeriodIndex):
        distinct = distinct.to_timestamp()
    elif distinct.dtype.kind == "O":
        numbers: Any = pd.to_numeric(distinct.astype(str), errors="coerce")
        dates = pd.to_datetime(distinct.astype(str), format="ISO8601", utc=True, errors="coerce")
        if numbers.hasnans and dates.hasnans:
            raise DataError(
                f"Column {name!r} holds {distinct[dates.isna()][0]!r}, which is neither a number "
                "nor an ISO 8601 date. Convert it with pandas.to_datetime and its format, or give "
                "the file to the command line."
            )
        distinct = dates if numbers.hasnans else numbers
    return times_of(distinct, name)[codes]


def extremes(which: np.ufunc, times: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """The first or the last time of each group. The groups count from 0."""
    ticks = times.view(np.int64) if times.dtype.kind == "M" else times
    found = np.full(groups.max() + 1, ticks.min() if which is np.maximum else ticks.max())
    which.at(found, groups, ticks)
    return found.view(times.dtype)


def complete(losses: Mapping[Hashable, np.ndarray]) -> np.ndarray:
    """Whether each row has a loss for every model."""
    return ~functools.reduce(np.logical_or, map(np.isnan, losses.values()))


def _shown(time: Any) -> str:
    if isinstance(time, np.datetime64):
        return str(pd.Timestamp(time)).removesuffix(" 00:00:00")
    return f"{time:.15g}"
