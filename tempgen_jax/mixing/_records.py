"""Several records as one series: end to end, or summed at each time if they ran side by side."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np


class Records(NamedTuple):
    """The rows of a `Series`, with nothing between its records."""

    table: np.ndarray
    record: np.ndarray  # the number of each row's
    tick: np.ndarray | None  # its time step, from 0, if the records are concurrent


def records_of(x: Any) -> Records | None:
    """None unless `x` is a `Series` of several records."""
    starts = getattr(x, "starts", None)
    if not isinstance(starts, tuple) or len(starts) < 2:
        return None
    frame = x.to_frame()
    table, record = frame.to_numpy(), np.asarray(frame.index.codes[0], np.int64)
    when = frame.index.get_level_values(1).to_numpy()
    later = np.flatnonzero(np.diff(record)) + 1
    late = x.concurrent and np.isnan(table[np.minimum(later + 1, len(table) - 1)]).any()
    if later.size and np.isnan(table[later]).all() and not (late and x.times is None):
        # `Series.prepared` has put a missing row before each record but the first.
        when = when - (record > 0) if x.times is None else when
        table, record, when = (np.delete(part, later, axis=0) for part in (table, record, when))
    if not x.concurrent:
        return Records(table, record, None)
    tick = np.unique(when, return_inverse=True)[1]
    steps = np.diff(tick)[np.diff(record) == 0]
    # Records whose clocks are offset put several times within one step of each.
    return Records(table, record, tick // max(int(np.median(steps)) if steps.size else 1, 1))


@dataclasses.dataclass(frozen=True, eq=False)
class Panel:
    """The observed values of concurrent records, each record's with mean 0 and variance 1."""

    values: np.ndarray
    record: np.ndarray
    tick: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray, record: np.ndarray, tick: np.ndarray) -> "Panel":
        """Constant records hold no evidence, and are left out."""
        centred = cls(values, record, tick).centred(values)
        spread = np.sqrt(_means(centred**2, record))
        varies = spread > 1e-12 * _means(np.abs(values), record)
        return cls(centred[varies] / spread[varies], record[varies], tick[varies])

    def centred(self, values: np.ndarray) -> np.ndarray:
        """`values` less the mean of their record."""
        return values - _means(values, self.record)

    def totals(self, values: np.ndarray) -> np.ndarray:
        """The sum at each time, or NaN. These add up to the pooled sum, whoever is present."""
        return np.where(np.bincount(self.tick) > 0, np.bincount(self.tick, values), np.nan)

    @property
    def lifetime(self) -> float:
        """How many time steps the record of a typical value spans."""
        first = np.flatnonzero(np.diff(self.record, prepend=-1))
        sizes = np.diff(first, append=self.record.size)
        return float(np.average(self.tick[first + sizes - 1] - self.tick[first] + 1, weights=sizes))


def _means(values: np.ndarray, record: np.ndarray) -> np.ndarray:
    """For each value, the mean of its record."""
    return (np.bincount(record, values) / np.maximum(np.bincount(record), 1))[record]
