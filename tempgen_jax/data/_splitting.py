"""Where a recording is cut: in time, or between whole records."""

import math
import weakref
from typing import Any, NamedTuple

import numpy as np

from tempgen_jax.data._leaks import moving_together
from tempgen_jax.errors import DataError

_BUFFER_SHARE = 0.02
_TELLING = 100  # rows, from which shared shocks would show
_ROUNDING = 1e-12

_timelines: weakref.WeakKeyDictionary[Any, "Timeline"] = weakref.WeakKeyDictionary()


class Cut(NamedTuple):
    """Rows of the series. Where records are cut in time, each is an array with one for each."""

    train_stop: Any
    test_start: Any
    test_stop: Any


class Timeline(NamedTuple):
    """Each row's place on one axis, so that a cut through all records is one number."""

    places: np.ndarray  # they rise within a record
    starts: np.ndarray
    embargo: np.ndarray  # each record's buffer, in places
    clocked: bool  # whether equal places are equal times, and not equal shares

    def rows_at(self, place: Any) -> np.ndarray:
        """Each record's first row at `place` or later, or its end."""
        lengths = np.diff(self.starts, append=len(self.places))
        earlier = self.places < np.repeat(np.broadcast_to(place, len(lengths)), lengths) - _ROUNDING
        return self.starts + np.add.reduceat(earlier, self.starts, dtype=int)


def in_time(series: Any) -> bool:
    """Whether `series` has several records, each of which is cut in time."""
    by = series.split_by or ("time" if series.concurrent and not series.labels else "record")
    return len(series.starts) > 1 and by == "time"


def split_note(series: Any) -> str:
    """How several records are split, and what that tests."""
    how = "in time, which tests these series later"
    how = how if in_time(series) else "whole, which tests new series"
    return f"The {len(series.starts):,} records are split {how} (split_by=)."


def records_of(series: Any, rows: Any) -> np.ndarray:
    """The number of the record that each of `rows` belongs to."""
    return np.searchsorted(series.starts, rows, side="right") - 1


def record_ids(series: Any) -> list[Any]:
    """Each record's ID, or else its number."""
    return list(series.ids or range(len(series.starts)))


def cut(series: Any) -> Cut:
    """The row at which training stops, and those at which testing starts and stops."""
    rows, starts, whole = len(series.values), series.starts, not in_time(series)
    whole &= len(starts) > 1
    if whole:
        held_out = min(max(round(series.test_fraction * len(starts)), 1), len(starts) - 1)
        edges = (*starts[-held_out:], rows)
    else:
        edges = range(rows - round(series.test_fraction * rows), rows + 1)
    if series.folds > max(len(edges) - 1, 1):
        raise DataError(
            f"The test period has {len(edges) - 1:,} {'records' if whole else 'rows'}, "
            f"too few for {series.folds:,} folds. Raise test_fraction, or lower folds."
        )
    start, stop = (edges[(len(edges) - 1) * (series.fold + i) // series.folds] for i in (0, 1))
    if not in_time(series):
        return Cut(start - (0 if whole else int(embargo(series, rows))), start, stop)
    line = timeline(series)
    first, last = np.append(np.sort(line.places), math.inf)[[start, stop]]
    return Cut(*map(line.rows_at, (first - line.embargo, first, last)))


def timeline(series: Any) -> Timeline:
    """The axis along which one record, or several, are cut in time."""
    if series not in _timelines:
        starts, rows = np.array(series.starts), len(series.values)
        lengths = np.diff(starts, append=rows)
        if len(starts) == 1:
            line = Timeline(np.arange(rows), starts, embargo(series, lengths), True)
        elif _share_a_clock(series, starts, lengths):
            places, step = _ticks(series.times)
            rows_apart = step * embargo(series, np.full(len(starts), (places.max() + 1) / step))
            line = Timeline(places, starts, rows_apart, True)
        else:
            within = np.arange(rows) - starts.repeat(lengths)
            places = (within + 0.5) / lengths.repeat(lengths)
            line = Timeline(places, starts, embargo(series, lengths) / lengths, False)
        _timelines[series] = line
    return _timelines[series]


def offsets(series: Any) -> np.ndarray:
    """How many steps after the first record each one starts, by the clock. Without one, 0."""
    starts, times = np.array(series.starts), series.times
    stops = np.append(starts[1:], len(series.values))
    if times is None or len(starts) == 1 or len(starts) == len(times):
        return np.zeros(len(starts), int)
    # Steps are counted where some record ran, since months and working days are uneven.
    distinct, places = np.unique(times, return_inverse=True)
    first, last = places[starts], places[stops - 1]
    running = np.cumsum(np.bincount(first, minlength=len(distinct)) - np.bincount(last))[:-1] > 0
    gaps = np.diff(distinct).astype(float)
    ticks = np.append(0, np.where(running, 1, gaps / gaps[running].mean()).cumsum())
    return np.rint((ticks[first] - ticks[first[0]]) / _ticks(times)[1]).astype(int)


def embargo(series: Any, rows: Any) -> Any:
    """The rows that are dropped before a held-out period, in a record of so many `rows`."""
    return np.ceil(_BUFFER_SHARE * rows) if series.buffer is None else series.buffer + 0 * rows


def _ticks(times: np.ndarray) -> tuple[np.ndarray, float]:
    """The rank of each time, and how many ranks one step spans: more if clocks are offset."""
    places = np.unique(times, return_inverse=True)[1]
    steps = np.diff(places)
    return places, float(np.median(steps[steps > 0])) if (steps > 0).any() else 1.0


def _share_a_clock(series: Any, starts: np.ndarray, lengths: np.ndarray) -> bool:
    """Numbers that all count from 0 or 1 may be no clock, but each series' own age.

    They are one if that changes no cut, or unless the records are seen not to move together.
    """
    if series.times is None:
        return False
    if series.times.dtype.kind == "M" or not np.ptp(lengths) or np.median(lengths) < _TELLING:
        return True
    if set(series.times[starts]) not in ({0}, {1}):
        return True
    order = np.argsort(lengths, kind="stable")
    groups = np.array_split(order, 2), (order[::2], order[1::2])
    return any(moving_together(series, *two) is not None for two in groups)
