"""Rows with times as an evenly sampled series: in order, once each, with holes as NaN."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from tempgen_jax.caveats import Cause, Caveat
from tempgen_jax.data._names import AS_THEY_STAND
from tempgen_jax.data._options import MAX_VALUES, Options
from tempgen_jax.errors import DataError

SECOND = 10**6
DAY = 86_400 * SECOND
_JITTER = 0.35  # how far, in steps, a row may be from where it is due
_MOST_GROWTH = 20

_Due = Callable[[np.ndarray, np.ndarray], np.ndarray]  # the times so many steps after some rows
_Places = tuple[np.ndarray, _Due]


@dataclass
class Times:
    values: np.ndarray  # whole microseconds since 1970 if they are dates, and floats otherwise
    label: str  # the columns, as messages name them
    unit: float | None = 1 / SECOND  # in seconds
    offsets: np.ndarray | None = None  # of local time from UTC
    zone: str | None = None  # its name, where the table has one

    @property
    def dated(self) -> bool:
        return self.values.dtype.kind == "i"

    def rate(self, step: float) -> float | None:
        return self.unit and float(f"{1 / step / self.unit:.12g}")

    def show(self, row: Any) -> str:
        value = self.values[row]
        text = str(value.astype("datetime64[us]")) if self.dated else f"{value:.12g}"
        return text.removesuffix(".000000").replace("T", " ")


@dataclass
class Rows:
    """The rows of one or several records, which share one time step and one calendar."""

    values: np.ndarray
    records: np.ndarray  # the number of each row's record
    times: Times
    options: Options
    notes: list[str]
    warnings: list[Caveat]

    def arrange(self) -> float | None:
        """Leave one row a time step, oldest first in each record. Returns any rate in Hz."""
        self._sort()
        self._merge()
        times, inner = self.times, self.records[1:] == self.records[:-1]
        if not inner.any():
            return None
        steps = np.diff(times.values)
        step = float(steps[inner.argmax()])
        if (~inner | (steps >= step * (1 - 1e-9)) & (steps <= step * (1 + 1e-9))).all():
            return times.rate(step)
        if self.options.gaps == "close":
            self.notes.append("The rows are unevenly spaced, and are taken as consecutive (gaps=).")
            return None
        when, closed_days = times.values, False
        if times.dated and steps[inner].min() >= 25 * DAY:
            # Midnight on the 1st may fall in the month before, in UTC.
            months = _months(when + (DAY if (when % DAY).any() else 0))
            if np.diff(months)[inner].all() and (steps[inner] % (28 * DAY)).any():
                counts, step = _count_steps(np.diff(months), inner, times)
                return self._fill(counts, lambda row, n: _by_month(when, months, row, n * step))
        counts, step = _count_steps(steps, inner, times)
        gappy = times.dated and counts.max() > 1 and self.options.gaps != "missing"
        if gappy and (calendar := _on_calendar(times, inner, step, self.notes)):
            self._fill(*calendar, closed_days := step >= DAY / 2)
        else:
            self._fill(counts, lambda row, n: when[row] + steps[row] / counts[row] * n)
        return None if closed_days else times.rate(step)

    def _take(self, rows: np.ndarray) -> None:
        self.values, self.records, times = self.values[rows], self.records[rows], self.times
        times.values = times.values[rows]
        times.offsets = None if times.offsets is None else times.offsets[rows]

    def _sort(self) -> None:
        when, now, then = self.times.values, self.records[1:], self.records[:-1]
        if not ((now < then) | (now == then) & (when[1:] < when[:-1])).any():
            return
        if self.options.gaps is None and self.times.dated and not now.any() and _is_typical(when):
            raise DataError(
                f"The months in {self.times.label} follow each other but come from different "
                "years, as in a typical year. Pass time=False to take the rows as they stand."
            )
        self._take(order := np.lexsort((when, self.records)))
        if (back := np.diff(order)[np.diff(self.records) == 0] < 0).any():
            done = "newest first, and were reversed" if back.all() else "sorted by time"
            self.notes.append(f"The rows were {done} (time=False).")

    def _merge(self) -> None:
        times, records, how = self.times, self.records, self.options.repeats
        when = times.values
        again = np.append(False, (when[1:] == when[:-1]) & (records[1:] == records[:-1]))
        if not again.any():
            return
        if how is None:
            raise DataError(
                f"The time {times.show(again.argmax())} is repeated in {times.label} "
                f"({again.sum():,} repeats in all). If the table stacks several series, name the "
                "columns that tell them apart with id=, or select one with where={column: value}. "
                "If rows were written twice, merge them with repeats='first', 'last' or 'mean'. "
                f"If the times are coarse, name all their columns with time=, or {AS_THEY_STAND}."
            )
        self.notes.append(f"{again.sum():,} repeated time(s) were merged by repeats={how!r}.")
        merged = pd.DataFrame(self.values).groupby(np.cumsum(~again)).agg(how).to_numpy()
        self._take(~again)
        self.values = merged

    def _fill(self, counts: np.ndarray, due: _Due, closed_days: bool = False) -> None:
        """Insert missing rows, so that each row lies `counts` steps before the next."""
        times, values, at = self.times, self.values, counts.argmax()
        length = int(counts.sum(dtype=float)) + 1
        if not (skipped := length - len(values)):
            return
        longest = f"the longest gap runs from {times.show(at)} to {times.show(at + 1)}"
        if length > max(_MOST_GROWTH * len(values), 1000) or length * values.shape[1] > MAX_VALUES:
            raise DataError(
                f"The times in {times.label} skip {skipped:,} steps for only {len(values):,} rows: "
                f"{longest}. Correct them, or pass gaps='close' to take the rows as consecutive."
            )
        message = f"{skipped:,} skipped time step(s) became missing values; {longest} (gaps=)."
        if closed_days and counts[at] <= 5:
            message += " If they are holidays, pass gaps='close' to take the rows as consecutive."
        if skipped > length / 10:
            self.warnings.append(Caveat(message, Cause.SKIPPED_STEPS, count=skipped, of=length))
        else:
            self.notes.append(message)
        index = np.append(0, counts.cumsum())
        rows = np.arange(len(index)).repeat(np.append(counts, 1))
        holes = np.delete(np.arange(length), index)
        missed = due(rows[holes], holes - index[rows[holes]])
        self._take(rows)
        self.values[holes], times.values[holes] = np.nan, missed


def _months(when: np.ndarray) -> np.ndarray:
    return when.astype("datetime64[us]").astype("datetime64[M]").astype(np.int64)


def _is_typical(when: np.ndarray) -> bool:
    """Whether the rows go once through the months, while the year jumps to and fro."""
    moves = np.diff(_months(when))
    within = (moves % 12).max() == 1 and (moves % 12).sum() <= 12
    return bool(within and moves.min() < -1 and np.ptp(when) > 366 * DAY)


def _by_month(when: np.ndarray, months: np.ndarray, row: np.ndarray, on: np.ndarray) -> np.ndarray:
    """The times `on` months after some rows: as far from a month's start, or end, as those are."""

    def start(month: np.ndarray) -> np.ndarray:
        return month.astype("datetime64[M]").astype("datetime64[us]").astype(np.int64)

    month = months[row] + min(0, 1, key=lambda end: np.ptp(when - start(months + end)))
    return start(month + np.rint(on).astype(np.int64)) + when[row] - start(month)


def _count_steps(steps: np.ndarray, inner: np.ndarray, times: Times) -> tuple[np.ndarray, float]:
    """How many time steps lie between each row and the next (1 between records), and how long."""
    own = steps[inner]
    usual = float(np.quantile(own, 0.5, method="lower"))
    step = float(own[np.abs(own - usual) <= 0.45 * usual].mean())  # evens out rounding
    ratio = np.where(inner, np.minimum(steps, 1e12 * step) / step, 1)
    counts = np.rint(ratio)
    off = (counts < 1) | ((np.abs(ratio - counts) > _JITTER) & (counts < 10))
    if not off.any():
        # Exact times with a few changes of the clocks have the usual step, not the mean one.
        return counts.astype(np.int64), usual if np.mean(own == usual) > 0.9 else step
    least = own.min()
    if np.mean(own == least) >= 0.2 and not (own % least).any() and own.max() < 1e12 * least:
        return (np.where(inner, steps, least) // least).astype(np.int64), float(least)
    raise DataError(
        f"The times in {times.label} are not evenly spaced: from {times.show(at := off.argmax())} "
        f"to {times.show(at + 1)} is {ratio[at]:.3g} of the usual step. Resample the series, or "
        "pass gaps='close' to take the rows as consecutive."
    )


def _on_calendar(times: Times, inner: np.ndarray, step: float, notes: list[str]) -> _Places | None:
    """The steps between rows, without the local weekdays and hours that never have a row."""
    per_day = round(DAY / step)
    if per_day < 1 or abs(per_day * step / DAY - 1) > 1e-3:
        return None
    local = times.values + (0 if times.offsets is None else times.offsets)
    starts = np.flatnonzero(np.append(True, ~inner))
    ticks = np.append(0, np.rint(np.diff(local) / step).astype(np.int64).cumsum())
    first = local[starts] // (DAY // per_day) + 3 * per_day  # 1970 began on a Thursday
    ticks += (first - ticks[starts]).repeat(np.diff(starts, append=len(local)))
    day, slot = np.divmod(ticks, per_day)
    week, weekday = np.divmod(day, 7)
    days, slots, words = np.unique(weekday), np.unique(slot), []
    span = np.maximum.reduceat(day, starts) - day[starts]
    weekdays = days.tolist() == [0, 1, 2, 3, 4] and np.diff(week)[inner].any()
    if weekdays or (len(days) < 7 and span.max() >= 28):
        words.append("weekdays only" if weekdays else f"{len(days)} days a week")
    else:
        days = np.arange(7)
    if len(slots) < per_day and span.max() >= 2 and len(ticks) >= 2.5 * len(slots):
        words.append(f"{len(slots):,} of the {per_day:,} steps in a day")
        slot = np.searchsorted(slots, slot)
    else:
        slots = range(per_day)
    closed = (week * len(days) + np.searchsorted(days, weekday)) * len(slots) + slot
    counts = np.where(inner, np.diff(closed), 1)
    if not words or counts.min() < 1 or len(closed) < 0.7 * (counts.sum() + 1):  # or too sparse
        return None

    def due(row: np.ndarray, n: np.ndarray) -> np.ndarray:
        day, slot = np.divmod(closed[row] + n, len(slots))
        tick = (day // len(days) * 7 + days[day % len(days)]) * per_day + np.asarray(slots)[slot]
        near = row + (2 * tick > ticks[row] + ticks[row + 1])  # whose offset from UTC holds
        return times.values[near] + (tick - ticks[near]) * (DAY // per_day)

    notes.append(f"The calendar is {', and '.join(words)}: the rest is not missing (gaps=).")
    return counts, due
