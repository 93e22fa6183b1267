"""What each column of a table is for: a signal, the time, an ID or a label."""

import re
from itertools import takewhile

import numpy as np
import pandas as pd

from tempgen_jax.data._entries import Kind
from tempgen_jax.data._names import find, fold
from tempgen_jax.data._options import Options
from tempgen_jax.data._tables.table import Table
from tempgen_jax.data._time.clock import TIME_NAME, packed_dates, part

ID_NAME = re.compile(
    r"(.*[ _.])?id|(subject|patient|participant|station|site|sensor|device|record|channel|series"
    r"|symbol|ticker|variable|store|item|trial|run|group|country|city)[ _.]?(id|no|name|code)?"
)
_COUNTER_NAME = re.compile(r"#1|unnamed: 0|no\.?|nr|n|i|index|idx|row|step|(sample|frame)( ?#)?")
_AMOUNT = re.compile(r"[-+]?[$€£¥(] ?-?[\d.,]+\)?|[-+]?[\d.,]+ ?[^\d\s]{1,4}")
_MOST_LABELS = 8


class Roles:
    """The roles of the columns that were not `chosen` as signals, judged by the first rows.

    Attributes:
        where: The columns that select rows, with their values.
        time: The columns that tell the time.
    """

    def __init__(self, table: Table, chosen: list[int], options: Options) -> None:
        names, heads = table.names, _numeric_heads(table)
        self._table, self._heads = table, heads
        self.where = {find(str(name), names): value for name, value in options.where.items()}
        free = {i: head for i, head in heads.items() if i not in chosen and i not in self.where}
        ids = [i for i in free if _is_id(names[i], heads[i])]
        if options.time is None:
            time = [i for i in table.index if table.kinds[i] in ("date", "clock")]
            if len(table.index) > 1 or not time or table.sample[time[0]].duplicated().any():
                time = _time_columns(names, table.kinds, free, table.sample)
            self.time = time or [i for i in table.index if i in free and i not in ids][-1:]
        else:
            self.time = [find(name, names) for name in options.time or []]
        self._ids = [i for i in free if i not in self.time and (i in table.index or i in ids)]

    def signals(self) -> list[int]:
        """The columns that may be signals."""
        taken = {*self.time, *self.where, *self._ids, *self._table.index}
        return [i for i in range(len(self._table.names)) if i not in taken and self._is_signal(i)]

    def labels(self, chosen: list[int]) -> list[int]:
        """The columns that may tell stacked series apart."""
        texts = [i for i, kind in enumerate(self._table.kinds) if kind == "text"]
        taken = {*self.time, *self.where, *chosen}
        return [i for i in self._ids + texts if i not in taken and self._is_label(i)][:_MOST_LABELS]

    def is_index(self, column: int) -> bool:
        """Whether a column of numbers looks like a time or a row counter."""
        name, head = self._table.names[column], self._heads.get(column)
        return head is not None and (_is_counter(name, head) or _is_time(name, head))

    def _is_signal(self, column: int) -> bool:
        table = self._table
        name, kind, entries = table.names[column], table.kinds[column], table.sample[column]
        if column in self._heads:
            dated = part(name) in ("year", "quarter", "month", "day", "doy", "hour")
            return not self.is_index(column) and not (dated and fold(name) != "hr")
        if kind == "text":  # numbers with units get refused, not passed over for another column
            return 2 * sum(map(bool, map(_AMOUNT.fullmatch, entries))) > len(entries)
        return kind == "missing" and not table.complete  # values may start further down

    def _is_label(self, column: int) -> bool:
        """Whether a column is named as an ID or repeats itself, as remarks and counters do not."""
        name, entries = self._table.names[column], self._table.sample[column]
        if column in self._heads and _is_counter(name, self._heads[column]):
            return False
        return bool(ID_NAME.fullmatch(fold(name))) or 2 * len(set(entries)) <= len(entries)


def _numeric_heads(table: Table) -> dict[int, np.ndarray]:
    """The first values of each numeric column, roughly: they only help to guess its role."""
    comma = table.notation.decimal == ","
    rows = [row for row in table.sample.to_numpy() if any(row)]
    numeric = [i for i, kind in enumerate(table.kinds) if kind == "number" and rows]
    return {i: np.array([_rough(row[i], comma) for row in rows]) for i in numeric}


def _rough(entry: str, comma: bool) -> float:
    try:
        value = float(entry.replace(".", "").replace(",", ".") if comma else entry)
    except ValueError:
        return np.nan
    return value if abs(value) < 1e100 else np.nan


def _is_id(name: str, head: np.ndarray) -> bool:
    whole = bool(np.all(np.nan_to_num(head) % 1 == 0))
    steps = np.diff(head)
    orderly = np.mean(steps >= 0) >= 0.9 or len(np.unique(head)) <= 10 if len(steps) else True
    return whole and bool(ID_NAME.fullmatch(fold(name))) and bool(orderly)


def _is_counter(name: str, head: np.ndarray) -> bool:
    """Whether a column that begins with `head` counts rows or ticks, perhaps with restarts."""
    steps = np.diff(head)
    if len(steps) == 0 or np.isnan(steps).any():
        return False
    if _COUNTER_NAME.fullmatch(fold(name)) and name != "#1" and np.mean(np.abs(steps) == 1) > 0.5:
        return True
    step = np.median(steps)
    if len(steps) < 2 or step == 0:
        return False
    even = np.abs(steps - step) < 1e-6 * abs(step)
    if name == "#1" and len(steps) >= 10:  # an unnamed first column, with holes or rounding
        onward = (steps / step > 0.5) | (head[1:] == head[0])
        return bool(onward.all() and np.mean(np.abs(steps / step - 1) < 0.4) >= 0.8)
    return bool(even.all() and (len(steps) >= 4 or (step == 1 and head[0] in (0, 1))))


def _is_time(name: str, head: np.ndarray) -> bool:
    """Whether a numeric column is named as a time and mostly moves one way, as T in K does not."""
    steps = np.diff(head[~np.isnan(head)])
    moves = steps[steps != 0]
    if not TIME_NAME.fullmatch(fold(name)):
        return len(moves) > 1 and packed_dates(head, (8, 12, 14)) is not None
    if re.match("date|datum|time.?stamp", fold(name)):
        return True
    if name == "T" and len(moves) and np.ptp(np.abs(moves)) > 0.5 * np.median(np.abs(moves)):
        return False
    return len(moves) > 0 and bool(max(np.mean(moves > 0), np.mean(moves < 0)) >= 0.75)


def _time_columns(
    names: list[str], kinds: list[Kind], heads: dict[int, np.ndarray], sample: pd.DataFrame
) -> list[int]:
    """The columns that tell the time best, out of `heads` (numeric) and those of dates."""
    parts: dict[str | None, int] = {}
    for i in reversed(heads):
        if part(names[i]) == "hour" and (heads[i] > 24).any():  # HR may be a heart rate
            continue
        if np.all(np.nan_to_num(heads[i]) % 1 == 0) or part(names[i]) in ("year", "second"):
            parts[part(names[i])] = i
    dates = [i for i, kind in enumerate(kinds) if kind == "date"]
    dates.sort(key=lambda i: not TIME_NAME.fullmatch(fold(names[i])))
    clocks = [i for i, kind in enumerate(kinds) if kind == "clock"]
    numeric = [i for i in heads if _is_time(names[i], heads[i])]
    of_day = clocks[:1] or _leading(parts, "hour", "minute", "second")
    if dates:  # beside one row a day, a time of day is no part of the axis
        return dates[:1] + (of_day if sample[dates[0]].duplicated().any() else [])
    for keys in (("year", "month", "day"), ("year", "doy")):
        if len(_leading(parts, *keys)) == len(keys):
            return _leading(parts, *keys) + of_day
    if numeric:
        return numeric[:1] + (of_day if re.match("dat", fold(names[numeric[0]])) else [])
    calendar = max(_leading(parts, "year", "month"), _leading(parts, "year", "quarter"), key=len)
    counters = [i for i in heads if _is_counter(names[i], heads[i])]
    # Times in an unknown spelling get refused, since they may run backwards or skip.
    unknown = [i for i, kind in enumerate(kinds) if kind == "text"]
    unknown = [i for i in unknown if TIME_NAME.fullmatch(fold(names[i]))]
    unknown = [i for i in unknown if any(re.search(r"\d", entry) for entry in sample[i])]
    return unknown[:1] or calendar or clocks[:1] or counters[:1]


def _leading(parts: dict[str | None, int], *keys: str) -> list[int]:
    """The columns of these parts of a date, up to the first that is absent."""
    return [parts[key] for key in takewhile(parts.__contains__, keys)]
