"""Typed columns as a table: pandas objects, and what Parquet and NumPy files are read into."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from tempgen_jax.data._entries import Kind, Notation
from tempgen_jax.data._options import HEAD_ROWS, Options, check_width
from tempgen_jax.errors import DataError


class FrameTable:
    """A `Table` over a DataFrame. The levels of its index follow the columns.

    Args:
        head: The whole frame, or its first rows if `load` is given.
        load: Gives all rows of the columns at some positions, with the index.
    """

    def __init__(
        self,
        head: pd.DataFrame,
        options: Options,
        notes: list[str] | None = None,
        load: Callable[[list[int]], pd.DataFrame] | None = None,
    ) -> None:
        check_width(head.shape[1])
        if head.empty:
            raise DataError("The table is empty.")
        self.notes, self.warnings = notes or [], []
        self.complete = len(head) < HEAD_ROWS
        self.notation = Notation(options.decimal, options.missing or ())
        self._load = load or (lambda positions: head.iloc[:, positions])
        self._width = head.shape[1]
        levels = _levels(head.index)
        first = head.iloc[:HEAD_ROWS]
        raw = [first.iloc[:, i] for i in range(self._width)]
        raw += [pd.Series(first.index.get_level_values(level)) for level in levels]
        self.index = list(range(self._width, len(raw)))
        self.names = [_name(label, i) for i, label in enumerate(head.columns)]
        self.names += [_name(head.index.names[level] or "index", 0) for level in levels]
        columns = [self._typed(column) for column in raw]
        entries = [["" if pd.isna(e) else str(e).strip() for e in c.tolist()] for c in columns]
        self.kinds: list[Kind] = [self._kind(*pair) for pair in zip(columns, entries, strict=True)]
        for i, column in enumerate(columns):
            if self.notation.decimal == "," and column.dtype.kind == "f":
                entries[i] = [entry.replace(".", ",") for entry in entries[i]]
        self.sample = pd.DataFrame(dict(enumerate(entries)), dtype=object)

    def chunks(self, numbers: list[int], texts: list[int]) -> Iterator[pd.DataFrame]:
        needed = sorted({*numbers, *texts})
        stored = [i for i in needed if i < self._width]
        frame = self._load(stored)
        columns = {i: frame.iloc[:, at] for at, i in enumerate(stored)}
        for i in needed[len(stored) :]:
            columns[i] = pd.Series(frame.index.get_level_values(i - self._width))
        rows = pd.RangeIndex(1, len(frame) + 1)
        yield pd.DataFrame({i: self._typed(columns[i]).set_axis(rows) for i in needed}, copy=False)

    def _typed(self, column: Any) -> pd.Series:
        """The column as numbers, times, durations or text."""
        if isinstance(column.dtype, pd.PeriodDtype):
            return column.dt.to_timestamp()
        if isinstance(column.dtype, pd.CategoricalDtype):
            column = column.astype(object).infer_objects()
        if column.dtype.kind in "iu" and not column.hasnans:
            return pd.Series(column.to_numpy())
        if column.dtype.kind in "biuf":
            return pd.Series(column.to_numpy(np.float64, na_value=np.nan))
        if column.dtype.kind == "m":
            return column.astype("timedelta64[us]")
        if column.dtype.kind == "M":
            times = pd.DatetimeIndex(pd.to_datetime(column))
            local = pd.Series(times.tz_localize(None))
            # Days keep their own calendar. In UTC they would start at changing hours.
            daily = times.tz is None or local.dt.normalize().equals(local)
            return local if daily else pd.Series(times)
        if isinstance(column.dtype, pd.StringDtype):
            return column
        column = column.astype(object)
        if pd.api.types.infer_dtype(column) in ("decimal", "floating", "integer", "boolean"):
            return column.where(column.notna(), np.nan).astype(np.float64)
        return column.map(self._text, na_action="ignore").astype("string")

    def _text(self, entry: Any) -> str:
        if isinstance(entry, float | np.floating):  # so that 1.234 cannot pass for thousands
            return f"{entry:.17e}".replace(".", self.notation.decimal or ".")
        return entry.decode(errors="replace") if isinstance(entry, bytes) else str(entry)

    def _kind(self, column: pd.Series, texts: list[str]) -> Kind:
        """What a typed column holds. Numbers that are text may settle the decimal mark."""
        if column.dtype.kind in "mM":
            return "clock" if column.dtype.kind == "m" else "date"
        if column.dtype.kind in "iuf" and any(texts):
            return "number"
        if (kind := self.notation.column_kind(texts)) == "number":
            self.notation.learn(texts)
        return kind


def _levels(index: pd.Index) -> range:
    """The levels of an index, unless it only remembers where the rows once stood."""
    if index.nlevels == 1 and index.name is None and index.dtype.kind in "iu":
        rising = index.is_monotonic_increasing
        return range(int(rising and not isinstance(index, pd.RangeIndex)))
    return range(index.nlevels)


def _name(label: Any, position: int) -> str:
    parts = label if isinstance(label, tuple) else [label]
    return " ".join(" ".join(map(str, parts)).split()) or f"#{position + 1}"
