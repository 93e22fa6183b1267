"""The time of each row of a table, from the columns that tell it."""

import re

import numpy as np
import pandas as pd

from tempgen_jax.data._names import AS_THEY_STAND, fold, listing
from tempgen_jax.data._options import Options
from tempgen_jax.data._tables.table import Table
from tempgen_jax.data._time import dates
from tempgen_jax.data._time.dates import month_number
from tempgen_jax.data._time.sampling import DAY, SECOND, Times
from tempgen_jax.errors import DataError

_PART = re.compile(
    r"(?P<year>(?:iso.?)?year|yr|yyyy|yy|jahr)|(?P<quarter>quarter|qtr)|(?P<month>month|mon|mo|monat)"
    r"|(?P<day>day|dy|dd|tag)|(?P<doy>doy|day.?of.?year)|(?P<week>(?:iso.?)?week(?:.?(?:no|number|of.?year))?|wk|kw|woche)"
    r"|(?P<hour>hour(?:.?(?:ending|beginning|of.?day))?|hr|hh|stunde|hora|heure)"
    r"|(?P<minute>minute|min|mn)|(?P<second>second|sec|ss)"
)
_LENGTHS = {"clock": 1, "hour": 3600 * SECOND, "minute": 60 * SECOND, "second": SECOND}
TIME_NAME = re.compile(
    r"(?:(?:unix|elapsed|epoch|utc|local)[ _]?)?"
    r"(?:t|ts|time|date|date.?time|time.?stamp|datum|zeit|epoch|elapsed|(?:milli)?seconds|millis"
    r"|week|period)(?:[ _]?[(\[]?(s|sec|seconds|ms|us|μs|ns|min|h|d|days|utc)[)\]]?)?"
)
_UNITS = {"s": 1, "sec": 1, "seconds": 1, "ms": 1e-3, "us": 1e-6, "μs": 1e-6, "ns": 1e-9}
_UNITS |= {"min": 60, "h": 3600, "d": 86_400, "days": 86_400}


def parts(names: list[str]) -> list[str | None]:
    """The part of a date that each column is named for. Its neighbours say what "mm" is."""
    names = ["", *map(fold, names), ""]
    found = [match.lastgroup if (match := _PART.fullmatch(name)) else None for name in names]
    for i in (i for i, name in enumerate(names) if name == "mm"):
        dated = names[i - 1] in ("yy", "yyyy", "dd") or found[i + 1] in ("day", "year")
        found[i] = "minute" if names[i - 1] == "hh" else "month" if dated else None
    return found[1:-1]


class Clock:
    """Gathers the time columns chunk by chunk, and joins them into one time a row."""

    def __init__(self, table: Table, columns: list[int], options: Options) -> None:
        names = [table.names[i] for i in columns]
        self._table, self._label, self._dates = table, listing(names), None
        self._columns: dict[str, int] = {}  # by what they hold
        for i, name, part in zip(columns, names, parts(names), strict=True):
            kind, sample = table.kinds[i], table.sample[i]
            key = "clock" if kind == "clock" else part if part and len(names) > 1 else "number"
            if kind == "text" and len(names) > 1 and any(map(month_number, sample)):
                key = "month"
            elif kind in ("date", "text") or (i == columns[0] and options.date_format):
                example = next((c for c in sample if table.notation.kind(c) == kind), "")
                key, self._dates = "date", dates.Dates(name, example, table.notation, options)
            self._columns[key] = i
        self._parts = {key: [] for key in self._columns if key != "date"}
        numbers = [self._columns[key] for key in self._parts]
        self.numbers = [i for i in numbers if table.kinds[i] in ("number", "missing")]
        self.texts = [i for i in columns if i not in self.numbers]

    def add(self, chunk: pd.DataFrame) -> None:
        if self._dates:
            self._dates.add(chunk.loc[:, self._columns["date"]])
        for key, found in self._parts.items():
            entries, name = chunk.loc[:, (i := self._columns[key])], self._table.names[i]
            if i in self.numbers:
                found.append(self._table.notation.numbers(entries, name))
            else:
                found.append(dates.each(entries, dates.of_day if key == "clock" else month_number))
            dates.refuse(entries, ~(np.abs(found[-1]) < 1e100), name, "a time")

    def finish(self, records: np.ndarray, notes: list[str]) -> Times:
        notes.append(f"Time is taken from {self._label} (time=).")
        found = {key: np.concatenate(self._parts.pop(key)) for key in list(self._parts)}
        alone, times = len(self.numbers + self.texts) == 1, None
        if self._dates:
            times = self._dates.finish(self._label, notes)
        elif "number" in found:
            name = self._table.names[self._columns["number"]]
            times = _from_numbers(found.pop("number"), name, notes)
        elif "year" in found and "week" in found:
            times = Times(self._from_weeks(found["year"], found.pop("week")), self._label)
            found = {key: part for key, part in found.items() if key != "year"}
        elif "year" in found:
            times = Times(self._from_parts(found), self._label)
        elif alone:
            clock = pd.Series(found["clock"])
            if clock.min() >= 0 and clock.max() < DAY:  # a time of day counts on past midnight
                clock = clock.groupby(records).transform(np.unwrap, period=DAY)
            return Times(clock.to_numpy() / SECOND, self._label, unit=1.0)
        twice = len(self._columns) < len(self.numbers + self.texts)
        if self._dates and [*found] in (["number"], ["hour"]):
            found = _within_day(*found.popitem())
        if times is None or twice or {"number", "week"} & {*found} or not (alone or times.dated):
            raise DataError(
                f"The columns {self._label} do not make one time. Give time= one column, a date "
                "and a time of day, a year and a week, or columns called year, month, day, hour, "
                f"minute and second. Or {AS_THEY_STAND}."
            )
        if found and not (times.values % DAY).any():  # unless the date has its own time of day
            of_day = sum(found.get(key, 0) * length for key, length in _LENGTHS.items())
            times.values = times.values + np.rint(np.clip(of_day, -1e17, 1e17)).astype(np.int64)
        return times

    def _from_weeks(self, year: np.ndarray, week: np.ndarray) -> np.ndarray:
        """The Monday of each ISO week. The first holds the 4th of January."""

        def first_monday(year: np.ndarray) -> np.ndarray:
            fourth = self._from_parts({"year": year}) // DAY + 3
            return fourth - (fourth + 3) % 7  # 1970 began on a Thursday

        days = first_monday(year) + 7 * (np.clip(week, 0, 54).astype(np.int64) - 1)
        if (bad := (week < 1) | (week % 1 > 0) | (days >= first_monday(year + 1))).any():
            raise DataError(
                f"Row {bad.argmax() + 1:,} of the data has no ISO week in {self._label}. "
                f"Correct it, or {AS_THEY_STAND}."
            )
        return days * DAY

    def _from_parts(self, found: dict[str, np.ndarray]) -> np.ndarray:
        year = found["year"]
        year = year + np.where(year < 69, 2000, np.where(year < 100, 1900, 0))
        month = found.get("month", 3 * found.get("quarter", np.ones(1)) - 2)
        day = found.get("day", found.get("doy", np.ones(1)))
        bad = (year < 1) | (year > 9999) | (month < 1) | (month > 12) | (day < 1) | (day > 366)
        months = np.where(bad, 0, (year - 1970) * 12 + month - 1).astype(np.int64).view("M8[M]")
        days = months + np.where(bad, 0, day - 1).astype(np.int64).view("m8[D]")
        if (bad := bad | (days.astype("M8[M]") != months) & ("day" in found)).any():
            raise DataError(
                f"Row {bad.argmax() + 1:,} of the data has no valid date in {self._label}. "
                f"Correct it, or {AS_THEY_STAND}."
            )
        return days.astype(np.int64) * DAY


def _within_day(key: str, values: np.ndarray) -> dict[str, np.ndarray]:
    """A column beside a date: hours, times such as 1430, or the numbers of a day's equal parts."""
    top, whole = values.max(), not (values % 1).any() and values.min() >= 0
    if whole and 300 < top <= 2400 and (values % 100 < 60).all():
        return {"hour": values // 100, "minute": values % 100}
    count = top + 1 - (first := min(values.min(), 1))
    if whole and count > 0 and 1440 % count == 0 and (key != "hour" or top >= 47):
        return {"minute": (values - first) * 1440 / count}
    return {key: values}


def _from_numbers(values: np.ndarray, name: str, notes: list[str]) -> Times:
    match = TIME_NAME.fullmatch(fold(name))
    unit = _UNITS.get(match[1] or fold(name)) if match else None
    found, how = None if unit else dates.packed(values), "digits of a date"
    if found is None:
        found, how = dates.unix(values), "Unix time"
    if match and re.match("dat", fold(name)) and values.min() > 10_000 and values.max() < 80_000:
        found = np.rint((values - 25_569) * DAY / 1000).astype(np.int64) * 1000
        how = "a spreadsheet's day numbers"
    if found is None:
        return Times(values, repr(name), unit=unit)
    notes.append(f"Column {name!r} is read as {how} (date_format=).")
    return Times(found, repr(name))
