"""What each column of a table is for: a signal, the time, an ID or a label."""

import re
from itertools import islice, takewhile
from typing import NamedTuple

import numpy as np
import pandas as pd

from tempgen_jax.caveats import Cause, Caveat
from tempgen_jax.data._names import AS_THEY_STAND, find, find_each, fold, listing
from tempgen_jax.data._options import Options
from tempgen_jax.data._tables.clock import TIME_NAME, parts
from tempgen_jax.data._tables.table import Table
from tempgen_jax.data._time.dates import WEEK, month_number, packed, unix
from tempgen_jax.errors import DataError

ID_NAME = re.compile(
    r"(.*[ _.])?id|(subject|patient|participant|station|site|sensor|device|record|channel|series"
    r"|symbol|ticker|variable|store|item|trial|run|group|country|city)[ _.]?(id|no|name|code)?"
)
_COUNTER_NAME = re.compile(r"#1|unnamed: 0|no\.?|nr|n|i|index|idx|row|step|(sample|frame)( ?#)?")
_TELLING = re.compile("|".join(name.pattern for name in (ID_NAME, TIME_NAME, _COUNTER_NAME)))
_AMOUNT = re.compile(r"[-+]?[$€£¥(] ?-?[\d.,]+\)?|[-+]?[\d.,]+ ?[^\d\s]{1,4}")
_MOST_LABELS = 8
_MOST_ENTRIES = 10_000  # that are looked at, so a wide table is judged by fewer rows


class _Head(NamedTuple):
    """The first values of a column, roughly, and the steps between those of one record."""

    name: str
    values: np.ndarray
    steps: np.ndarray


class Roles:
    """The roles of the columns that were not `chosen` as signals, judged by the first rows.

    Attributes:
        where: The columns that select rows, with their values.
        id: The columns that tell the records apart.
        time: The columns that tell the time.
        counted: Whether that is at most a row counter.
    """

    def __init__(self, table: Table, chosen: list[int], options: Options) -> None:
        names, kinds, self._table = table.names, table.kinds, table
        self.where = {find(str(name), names): value for name, value in options.where.items()}
        self.id = find_each(options.id or [], names)
        self._keys, self._parts = [*self.where, *self.id], parts(names)
        self._heads, self.options = self._suspects(), options
        taken = {*chosen, *self._keys}
        free = [i for i in self._heads if i not in taken and kinds[i] == "number"]
        ids = [i for i in free if _is_id(self._heads[i])]
        time = find_each(options.time or [], names)
        if options.time is None:
            time = [i for i in table.index if kinds[i] in ("date", "clock") and i not in self.id]
            if len(table.index) > 1 or not time or self._repeats(time[0]):
                time = self._time_columns(free, taken)
        counters = [i for i in free if _is_counter(self._heads[i])]
        counters += [i for i in table.index[::-1] if i in free and i not in ids]
        if self.id and len(table.sample.drop_duplicates(self.id)) > 1:  # not the table's own count
            counters = [i for i in counters if not table.sample[i].is_unique]
        self.counted = options.time is None and not time
        self.time = counters[:1] if self.counted else time
        self._ids = [i for i in free if i not in self.time and (i in table.index or i in ids)]

    def signals(self) -> list[int]:
        """The columns that may be signals."""
        taken = {*self.time, *self._keys, *self._ids, *self._table.index}
        return [i for i in range(len(self._table.names)) if i not in taken and self._is_signal(i)]

    def labels(self, chosen: list[int]) -> list[int]:
        """The columns that may tell stacked series apart."""
        texts = [i for i, kind in enumerate(self._table.kinds) if kind == "text"]
        taken = {*self.time, *self._keys, *chosen}
        found = (i for i in self._ids + texts if i not in taken and self._is_label(i))
        return [] if self.options.time is False else list(islice(found, _MOST_LABELS))

    def _is_index(self, column: int) -> bool:
        """Whether a column of numbers looks like a time or a row counter."""
        head = self._heads.get(column) if self._table.kinds[column] == "number" else None
        return head is not None and (_is_counter(head) or _is_time(head) or _is_stamp(head))

    def caveats(self, chosen: list[int]) -> list[Caveat]:
        """Warnings of a signal that may be the time, and of a clock that places no row."""
        table, names = self._table, self._table.names
        counting = [names[i] for i in chosen if self._is_index(i)]
        found = [
            Caveat(
                f"Column {name!r} looks like a time or a row counter.",
                Cause.TIME_AS_SIGNAL,
                column=name,
            )
            for name in counting
        ]
        if self.counted:
            taken = {*self.time, *self._keys, *self._ids, *(chosen if len(chosen) == 1 else [])}
            for i, head in self._heads.items():
                agrees = table.complete and _is_counter(head) and (head.steps > 0).all()
                if i not in taken and not agrees and _ticks(head, 0.25):
                    fix = f"time={names[i]!r}" + " and date_format=" * (table.kinds[i] == "text")
                    text = f"Column {names[i]!r} steps like a clock, but was not read as the time."
                    text += f" If it is, pass {fix}. Otherwise {AS_THEY_STAND}."
                    return [*found, Caveat(text, Cause.UNREAD_TIME, column=names[i])]
        return found

    def refuse_coarse_times(self, chosen: list[int]) -> None:
        """Refuse times that repeat, if a column that counts within each of them says why."""
        sample, names, keys = self._table.sample, self._table.names, [*self._keys, *self.time]
        sample = sample.loc[(sample[self.time] != "").all(axis=1)]
        if self.options.repeats or 3 * sample.duplicated(keys).sum() < max(len(sample), 1):
            return
        for i in (i for i in range(min(len(names), 100)) if i not in (*keys, *chosen)):
            counts = sample[i].str.fullmatch(r"\D{0,4}\d{1,4}").all()
            if counts and 2 * sample[i].nunique() <= len(sample):
                if sample.duplicated([*keys, i]).any():
                    continue
                time = [names[at] for at in self.time]
                raise DataError(
                    f"The times in {listing(time)} are repeated, and column {names[i]!r} tells "
                    f"their rows apart. If it is part of the time, pass time={[*time, names[i]]}. "
                    f"If it names series, pass id={[*(names[at] for at in self.id), names[i]]}."
                )

    def _suspects(self) -> dict[int, _Head]:
        """The columns that their name, size or drift may give a role, found in one pass."""
        table, names = self._table, self._table.names
        rows = [row for row in table.sample.to_numpy(object) if any(row)]
        rows.sort(key=lambda row: row[self._keys].tolist())
        rows = np.array(rows[: max(20, _MOST_ENTRIES // len(names))]).reshape(-1, len(names))
        marks = str.maketrans(",", ".", ".") if table.notation.decimal == "," else {}
        readers = {"number": lambda e: e.translate(marks) if marks else e, "text": _digits}
        found = [i for i, kind in enumerate(table.kinds) if kind in readers and len(rows)]
        entries = [entry for i in found for entry in map(readers[table.kinds[i]], rows[:, i])]
        values = np.asarray(pd.to_numeric(np.array(entries, object), errors="coerce"), float)
        values = np.where(np.abs(values) < 1e100, values, np.nan).reshape(len(found), len(rows))
        steps = np.diff(values)[:, (rows[1:, self._keys] == rows[:-1, self._keys]).all(axis=1)]
        up, down = (steps > 0).sum(axis=1), (steps < 0).sum(axis=1)
        odd = (np.abs(up - down) >= 0.4 * np.maximum(up + down, 1)) | (values > 1e7).all(axis=1)
        odd |= np.isin(found, table.index) | (not steps.shape[1])
        heads = {i: _Head(names[i], values[at], steps[at]) for at, i in enumerate(found)}
        named = {i for i in found if self._parts[i] or _TELLING.fullmatch(fold(names[i]))}
        return {i: heads[i] for i, drifts in zip(found, odd, strict=True) if drifts or i in named}

    def _is_signal(self, column: int) -> bool:
        table, kind = self._table, self._table.kinds[column]
        if kind == "number":
            dated = self._parts[column] in ("year", "quarter", "month", "day", "doy", "hour")
            return not self._is_index(column) and not (dated and fold(table.names[column]) != "hr")
        if kind == "text":  # numbers with units get refused, not passed over for another column
            entries = table.sample[column]
            return 2 * sum(map(bool, map(_AMOUNT.fullmatch, entries))) > len(entries)
        return kind == "missing" and not table.complete  # values may start further down

    def _is_label(self, column: int) -> bool:
        """Whether a column is named as an ID or repeats itself, as remarks and counters do not."""
        name, entries = self._table.names[column], self._table.sample[column]
        if self._is_index(column) or all(map(month_number, entries)):
            return False
        return bool(ID_NAME.fullmatch(fold(name))) or 2 * len(set(entries)) <= len(entries)

    def _repeats(self, column: int) -> bool:
        """Whether a record has one entry of this column twice, or may have further down."""
        sample = self._table.sample
        alone = self._keys and not self._table.complete and not sample.duplicated(self._keys).any()
        return bool(alone or sample.duplicated([*self._keys, column]).any())

    def _time_columns(self, free: list[int], taken: set[int]) -> list[int]:
        """The columns that tell the time best, out of `free` (numeric) and those of text."""
        table, heads = self._table, self._heads
        dates, clocks, texts = (
            [i for i, found in enumerate(table.kinds) if found == kind and i not in self._keys]
            for kind in ("date", "clock", "text")
        )
        texts = [i for i in texts if i in heads and i not in taken]
        months = [i for i in texts if month_number(table.sample[i].iloc[0])]
        at: dict[str, int] = {"month": months[0]} if months else {}
        for i in reversed([i for i in free if self._parts[i]]):
            part, values = self._parts[i] or "", np.nan_to_num(heads[i].values)
            whole = part in ("year", "second") or not (values % 1).any()
            if whole and not (part == "hour" and values.max() > 24):  # HR may be a heart rate
                at[part] = i

        def leading(*keys: str) -> list[int]:
            return [at[key] for key in takewhile(at.__contains__, keys)]

        of_day = clocks[:1] or leading("hour", "minute", "second")
        dates = dates or [i for i in texts if WEEK.fullmatch(table.sample[i].iloc[0])]
        if dates:  # beside one row a day, a time of day is no part of the axis
            date = min(dates, key=lambda i: not TIME_NAME.fullmatch(fold(table.names[i])))
            return [date] + (of_day if self._repeats(date) else [])
        for keys in (("year", "month", "day"), ("year", "doy")):
            if len(leading(*keys)) == len(keys):
                return leading(*keys) + of_day
        if len(weeks := leading("year", "week")) == 2 and np.nanmax(heads[weeks[1]].values) <= 54:
            return weeks
        for i in (i for i in free if _is_time(heads[i])):
            return [i] + (of_day if re.match("dat", fold(table.names[i])) else [])
        # Times in an unknown spelling get refused, since they may run backwards or skip.
        unknown = [i for i in texts if TIME_NAME.fullmatch(fold(table.names[i]))]
        unknown = [i for i in unknown if not np.isnan(heads[i].values).all()]
        calendar = max(leading("year", "month"), leading("year", "quarter"), key=len)
        stamps = [i for i in free if _is_stamp(heads[i])]
        return unknown[:1] or calendar or stamps[:1] or clocks[:1]


def _digits(entry: str) -> float:
    """The number that a text such as "FY2019" or "day 12" may count by."""
    return month_number(entry) or float(re.sub(r"\D", "", entry)[:15] or "nan")


def _ticks(head: _Head, slack: float) -> bool:
    """Whether a column steps like a clock: one way but for restarts, and mostly by one step."""
    moves = head.steps[np.abs(head.steps) > 0]
    if len(moves) < 4:
        return False
    usual = np.sort(moves)[len(moves) // 2]
    near = int(np.sum(np.abs(moves - usual) <= slack * abs(usual)))
    return near >= (0.5 * len(moves) if (moves * usual > 0).all() else 0.7 * len(head.steps))


def _is_stamp(head: _Head) -> bool:
    big = head.values[0] > 1e8 and not ID_NAME.fullmatch(fold(head.name))
    return bool(big and _ticks(head, 0.01) and unix(head.values) is not None)


def _is_id(head: _Head) -> bool:
    if not ID_NAME.fullmatch(fold(head.name)) or (np.nan_to_num(head.values) % 1).any():
        return False
    return int(np.sum(head.steps < 0)) <= 0.1 * len(head.steps) or len(np.unique(head.values)) <= 10


def _is_counter(head: _Head) -> bool:
    """Whether a column counts rows or ticks, perhaps with restarts."""
    name, values, steps = head
    named = _COUNTER_NAME.fullmatch(fold(name)) and name != "#1"
    if len(steps) == 0 or np.isnan(steps).any():
        return bool(named and len(values) > 1 and not len(steps))
    if named and np.mean(np.abs(steps) == 1) > 0.5:
        return True
    if len(steps) < 2 or (step := np.sort(steps)[len(steps) // 2]) == 0:
        return False
    if name == "#1" and len(steps) >= 10:  # an unnamed first column, with holes or rounding
        onward = (steps * step > 0.5 * step**2) | np.isin(steps, values[0] - values)
        return bool(onward.all() and np.mean(np.abs(steps - step) < 0.4 * abs(step)) >= 0.8)
    even = (np.abs(steps - step) < 1e-6 * abs(step)).all()
    return bool(even and (len(steps) >= 4 or (step == 1 and values[0] in (0, 1))))


def _is_time(head: _Head) -> bool:
    """Whether a numeric column is named as a time and mostly moves one way, as T in K does not."""
    name, values, steps = head
    moves = steps[np.abs(steps) > 0]
    if not TIME_NAME.fullmatch(fold(name)):
        likely = len(moves) > 1 and values[0] > 1e5 and (values[0] > 1e7 or _ticks(head, 0))
        return likely and packed(values) is not None
    if re.match("date|datum|time.?stamp", fold(name)) or (len(values) > 1 and not len(steps)):
        return True
    if name == "T" and len(moves) and np.ptp(np.abs(moves)) > 0.5 * np.median(np.abs(moves)):
        return False
    return len(moves) > 0 and bool(max(np.mean(moves > 0), np.mean(moves < 0)) >= 0.75)
