"""A user's array as checked, centred channels that no longer have units."""

import dataclasses
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from tempgen_jax._arrays import OVER_TIME, as_numbers
from tempgen_jax.errors import DataError
from tempgen_jax.mixing._records import Panel, Records, records_of


@dataclasses.dataclass(frozen=True, eq=False)
class Channel:
    """One column, from its first observed row to its last."""

    name: str | None
    values: np.ndarray  # mean 0 and variance 1 where observed, 0 where missing
    observed: np.ndarray | None  # None if every row of `values` is
    count: int  # observed values
    rows: int  # all rows, missing ones at both ends included
    mean: float
    first: int  # the row of `values[0]`
    pooled: "Pooled | None" = None  # if each value is the sum of concurrent records at one time


@dataclasses.dataclass(frozen=True, eq=False)
class Pooled:
    """The records behind a channel of sums."""

    panel: Panel
    whole: Channel  # all their rows, end to end
    share: float  # the sums' squares over the values': 1 if the records are independent


def channels(x: Any) -> Iterator[Channel]:
    """Each column of `x` in turn, so that only one is held in memory."""
    records = records_of(x)
    table = _table(x if records is None else records.table)
    for index, name in enumerate(_names(x, table.shape[1])):
        whole = standardised(table[:, index], name)
        yield whole if records is None or records.tick is None else _summed(whole, records)


def _summed(whole: Channel, records: Records) -> Channel:
    """Series that share shocks are not independent evidence, so the time is the unit."""
    assert records.tick is not None
    seen = np.arange(whole.count) if whole.observed is None else np.flatnonzero(whole.observed)
    rows = whole.first + seen
    panel = Panel.of(whole.values[seen], records.record[rows], records.tick[rows])
    if not panel.values.size:
        raise DataError(
            f"{_subject(whole.name)} is constant within each record, so it has no autocorrelation "
            "and no effective sample size. Choose another column."
        )
    totals = panel.totals(panel.values)
    share = float(np.nansum(totals**2)) / panel.values.size
    if share < 1e-18:  # the records mirror each other, so one of them shows all there is
        totals = panel.totals(panel.values * (panel.record == panel.record[0]))
    return dataclasses.replace(standardised(totals, whole.name), pooled=Pooled(panel, whole, share))


def _subject(name: str | None) -> str:
    return "The series" if name is None else f"Column {name!r}"


def _table(x: Any) -> np.ndarray:
    fix = "Use NaN where a value is missing. To open a file, use tg.read."
    table = as_numbers(x, "A series", OVER_TIME, fix=fix)
    table = table.reshape(len(table), -1)
    if table.shape[1] > table.shape[0]:
        raise DataError(
            f"Shape {table.shape} has more channels than rows. Time runs down the rows: "
            "transpose it."
        )
    return table


def _names(x: Any, width: int) -> list[str | None]:
    for attribute in ("columns", "names"):
        names = getattr(x, attribute, None)
        if names is not None and len(names) == width:
            return [str(name) for name in names]
    if width > 1:
        return [str(index) for index in range(width)]
    name = getattr(x, "name", None)
    return [name if isinstance(name, str) else None]


def standardised(column: np.ndarray, name: str | None = None) -> Channel:
    """One column of float64 as a channel."""
    subject, rows = _subject(name), column.size
    observed = ~np.isnan(column)
    count = int(np.count_nonzero(observed))
    if count < 2:
        raise DataError(
            f"{subject} is too short: it has {count} of the 2 values that a correlation needs. "
            "Choose another column or record more."
        )
    low, high = float(np.fmin.reduce(column)), float(np.fmax.reduce(column))
    if math.isinf(low) or math.isinf(high):
        row = int(np.argmax(np.isinf(column)))
        raise DataError(f"{subject} is infinite at index {row:,}. Mark missing values with NaN.")
    if low == high:
        raise DataError(
            f"{subject} is constant (every value is {low:g}), so it has no autocorrelation and "
            "no effective sample size. Choose another column."
        )
    span = slice(int(observed.argmax()), rows - int(observed[::-1].argmax()))
    observed = observed[span]
    # Scaling by a power of two is exact, and keeps sums and squares inside float64's range.
    _, exponent = math.frexp(max(-low, high))
    values = np.ldexp(column[span], -exponent)
    missing = np.flatnonzero(~observed)
    mean = 0.0
    for _ in range(2):  # the second pass removes what rounding left of a large offset
        values[missing] = 0.0
        shift = float(values.sum()) / count
        values -= shift
        mean += shift
    values[missing] = 0.0
    values /= math.sqrt(np.einsum("i,i", values, values) / count)
    mask = None if count == values.size else observed
    return Channel(name, values, mask, count, rows, math.ldexp(mean, exponent), span.start)
