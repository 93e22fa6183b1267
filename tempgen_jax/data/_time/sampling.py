"""Rows with times as an evenly sampled series: in order, once each, with holes as NaN."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from tempgen_jax.data._options import MAX_VALUES, Options
from tempgen_jax.data._time.clock import Times
from tempgen_jax.data._time.dates import DAY
from tempgen_jax.errors import DataError

_JITTER = 0.35  # how far, in steps, a row may be from where it is due
_MOST_GROWTH = 20

_Map = Callable[[np.ndarray], np.ndarray]


def arrange(
    values: np.ndarray, times: Times, options: Options, notes: list[str], warnings: list[str]
) -> tuple[np.ndarray, np.ndarray, float | None]:
    """`values` with one row a time step, oldest first, their times, and any rate in Hz."""
    values, when = _in_order(values, times, options, notes)
    if len(when) < 2:
        return values, when, None
    if _is_even(when):
        return values, when, _rate(float(when[1] - when[0]), times)
    if options.gaps == "close":
        notes.append("The rows are unevenly spaced, and are taken as consecutive (gaps=).")
        return values, when, None
    index, rate, closed_days, due = _places(when, times, options, notes)
    length = int(index[-1]) + 1
    skipped = length - len(values)
    if not skipped:
        return values, when, rate
    at = np.diff(index).argmax()
    longest = f"the longest gap runs from {times.show(when[at])} to {times.show(when[at + 1])}"
    if length > max(_MOST_GROWTH * len(values), 1000) or length * values.shape[1] > MAX_VALUES:
        raise DataError(
            f"The times in {times.label} skip {skipped:,} steps for only {len(values):,} rows: "
            f"{longest}. Correct them, or pass gaps='close' to take the rows as consecutive."
        )
    message = f"{skipped:,} skipped time step(s) became missing values; {longest} (gaps=)."
    if closed_days and np.diff(index).max() <= 5:
        message += " If they are holidays, pass gaps='close' to take the rows as consecutive."
    (warnings if skipped > length / 10 else notes).append(message)
    filled = np.full((length, values.shape[1]), np.nan)
    every, holes = np.empty(length, when.dtype), np.delete(np.arange(length), index)
    filled[index], every[index], every[holes] = values, when, due(holes)
    return filled, every, rate


def _in_order(
    values: np.ndarray, times: Times, options: Options, notes: list[str]
) -> tuple[np.ndarray, np.ndarray]:
    when = times.values
    if (when[1:] < when[:-1]).any():
        if (when[1:] <= when[:-1]).all():
            notes.append("The newest row came first, so the rows were reversed (time=False).")
        else:
            notes.append("The rows were out of order, and were sorted by time (time=False).")
        order = np.argsort(when, kind="stable")
        values, when = values[order], when[order]
    again = when[1:] == when[:-1]
    if not again.any():
        return values, when
    if options.repeats is None:
        raise DataError(
            f"The time {times.show(when[1:][again].min())} is repeated in {times.label} "
            f"({again.sum():,} repeats in all). If the table stacks several series, select one "
            "with where={column: value}. If it is one series, merge the repeats with "
            "repeats='first', 'last' or 'mean', or take the rows as they stand with time=False "
            "(right for coarse timestamps, or local time as the clocks go back)."
        )
    notes.append(f"{again.sum():,} repeated time(s) were merged by repeats={options.repeats!r}.")
    merged = pd.DataFrame(values).groupby(when).agg(options.repeats)
    return merged.to_numpy(), merged.index.to_numpy()


def _is_even(when: np.ndarray) -> bool:
    step, size = float(when[1] - when[0]), 2**16  # in pieces, which need no second long array
    pieces = (np.diff(when[at : at + size + 1]) for at in range(0, len(when) - 1, size))
    return all(np.abs(piece - step).max() <= 1e-9 * step for piece in pieces)


def _places(
    when: np.ndarray, times: Times, options: Options, notes: list[str]
) -> tuple[np.ndarray, float | None, bool, _Map]:
    """Each row's time step, the rate, whether whole days are left out, and each step's time."""
    steps = np.diff(when)
    if times.dated and steps.min() >= 25 * DAY:
        # Midnight on the 1st may fall in the month before, in UTC.
        shift = DAY if (when % DAY).any() else 0
        months = (when + shift).astype("datetime64[us]").astype("datetime64[M]").astype(np.int64)
        if np.diff(months).all() and (steps % (28 * DAY)).any():
            index = np.concatenate([[0], _count_steps(np.diff(months), when, times)[0].cumsum()])
            return index, None, False, lambda at: _by_month(at, index, months, when)
    counts, step = _count_steps(steps, when, times)
    rate, closed_days, reopen = _rate(step, times), False, np.asarray
    index = ticks = np.concatenate([[0], counts.cumsum()])
    if times.dated and index[-1] >= len(index) and options.gaps != "missing":
        index, calendar, reopen = _on_calendar(index, int(when[0]), step)
        if calendar:
            notes.append(f"The calendar is {calendar}: the rest is not missing (gaps=).")
            closed_days = step >= DAY / 2
            rate = None if closed_days else rate
    return index, rate, closed_days, lambda at: np.interp(reopen(at), ticks, when)


def _by_month(at: np.ndarray, index: np.ndarray, months: np.ndarray, when: np.ndarray) -> Any:
    """The times of steps `at`: as far from a month's start, or its end, as the rows are."""

    def start(month: np.ndarray) -> np.ndarray:
        return month.astype("datetime64[M]").astype("datetime64[us]").astype(np.int64)

    end = min(0, 1, key=lambda end: np.ptp(when - start(months + end)))
    due = np.rint(np.interp(at, index, months)).astype(np.int64)
    return start(due + end) + (when - start(months + end))[index.searchsorted(at, "right") - 1]


def _count_steps(steps: np.ndarray, when: np.ndarray, times: Times) -> tuple[np.ndarray, float]:
    """How many time steps lie between each row and the next, and the length of one."""
    usual = float(np.quantile(steps, 0.5, method="lower"))
    step = float(steps[np.abs(steps - usual) <= 0.45 * usual].mean())  # evens out rounding
    ratio = steps / step
    counts = np.rint(ratio)
    off = (counts < 1) | ((np.abs(ratio - counts) > _JITTER) & (counts < 10)) | (counts > 1e12)
    if not off.any():
        # Exact times with a few changes of the clocks have the usual step, not the mean one.
        return counts.astype(np.int64), usual if np.mean(steps == usual) > 0.9 else step
    shortest = steps.min()
    if np.mean(steps == shortest) >= 0.2 and not (steps % shortest).any():
        return (steps // shortest).astype(np.int64), float(shortest)
    at = off.argmax()
    raise DataError(
        f"The times in {times.label} are not evenly spaced: from {times.show(when[at])} to "
        f"{times.show(when[at + 1])} is {ratio[at]:.3g} of the usual step. Resample the series, "
        "or pass gaps='close' to take the rows as consecutive."
    )


def _on_calendar(index: np.ndarray, start: int, step: float) -> tuple[np.ndarray, str, _Map]:
    """`index` without the weekdays and the hours that never have a row, and the way back."""
    per_day = round(DAY / step)
    if per_day < 1 or abs(per_day * step / DAY - 1) > 1e-3:
        return index, "", np.asarray
    first = start // (DAY // per_day) + 3 * per_day  # 1970 began on a Thursday
    day, slot = np.divmod(index + first, per_day)
    week, weekday = np.divmod(day, 7)
    days, slots = np.unique(weekday), np.unique(slot)
    weekdays = days.tolist() == [0, 1, 2, 3, 4] and week[-1] > week[0]
    words = []
    if weekdays or (len(days) < 7 and day[-1] - day[0] >= 28):
        words.append("weekdays only" if weekdays else f"{len(days)} days a week")
    else:
        days = np.arange(7)
    if len(slots) < per_day and day[-1] - day[0] >= 2 and len(index) >= 2.5 * len(slots):
        words.append(f"{len(slots):,} of the {per_day:,} steps in a day")
        slot = np.searchsorted(slots, slot)
    else:
        slots = range(per_day)
    closed = (week * len(days) + np.searchsorted(days, weekday)) * len(slots) + slot
    if not words or len(closed) < 0.7 * (np.ptp(closed) + 1):  # too sparse to show a calendar
        return index, "", np.asarray

    def reopen(at: np.ndarray) -> np.ndarray:
        day, slot = np.divmod(at + closed[0], len(slots))
        day = day // len(days) * 7 + days[day % len(days)]
        return day * per_day + np.asarray(slots)[slot] - first

    return closed - closed[0], ", and ".join(words), reopen


def _rate(step: float, times: Times) -> float | None:
    return None if times.unit is None else float(f"{1 / (step * times.unit):.12g}")
