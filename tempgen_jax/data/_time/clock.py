"""The time of each row of a table, from the columns that tell it."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from tempgen_jax.data._entries import Kind, Notation
from tempgen_jax.data._names import fold, listing
from tempgen_jax.data._options import Options
from tempgen_jax.data._time.dates import DAY, SECOND, Dates, times_of_day
from tempgen_jax.errors import DataError

_PARTS = {
    "year": "year|yr|yyyy|yy|jahr",
    "quarter": "quarter|qtr",
    "month": "month|mon|mo|monat",
    "day": "day|dy|dd|tag",
    "doy": "doy|day.?of.?year",
    "hour": "hour|hr|hh|stunde",
    "minute": "minute|min|mn",
    "second": "second|sec|ss",
}
_LENGTHS = {"hour": 3600 * SECOND, "minute": 60 * SECOND, "second": SECOND}
TIME_NAME = re.compile(
    r"(?:(?:unix|elapsed|epoch|utc|local)[ _]?)?"
    r"(?:t|ts|time|date|date.?time|time.?stamp|datum|zeit|epoch|elapsed|(?:milli)?seconds|millis"
    r"|week|period)(?:[ _]?[(\[]?(s|sec|seconds|ms|us|μs|ns|min|h|d|days|utc)[)\]]?)?"
)
_UNITS = {"s": 1, "sec": 1, "seconds": 1, "ms": 1e-3, "us": 1e-6, "μs": 1e-6, "ns": 1e-9}
_UNITS |= {"min": 60, "h": 3600, "d": 86_400, "days": 86_400}
_PACKED = {6: "%Y%m", 8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}


@dataclass(frozen=True)
class Times:
    values: np.ndarray
    label: str  # the columns, as messages name them
    dated: bool = False  # microseconds since 1970
    unit: float | None = None  # in seconds

    def show(self, value: float) -> str:
        if not self.dated:
            return f"{value:.12g}"
        return str(np.datetime64(int(value), "us")).removesuffix(".000000").replace("T", " ")


def part(name: str) -> str | None:
    """The part of a date that a column called `name` holds."""
    return next((key for key, words in _PARTS.items() if re.fullmatch(words, fold(name))), None)


class Clock:
    """Gathers the time columns chunk by chunk, and joins them into one time a row."""

    def __init__(
        self,
        columns: dict[int, tuple[str, Kind]],
        sample: pd.DataFrame,
        notation: Notation,
        options: Options,
    ) -> None:
        self._columns, self._notation = columns, notation
        self._dates: dict[int, Dates] = {}
        self._parts: dict[int, list[np.ndarray]] = {i: [] for i in columns}
        for i, (name, kind) in columns.items():
            first = i == next(iter(columns))
            if kind in ("date", "text") or (first and options.date_format):
                example = next((c for c in sample[i] if notation.kind(c) == kind), "")
                self._dates[i] = Dates(name, example, options)
        self.numbers = [i for i, (_, kind) in columns.items() if kind in ("number", "missing")]
        self.numbers = [i for i in self.numbers if i not in self._dates]
        self.texts = [i for i in columns if i not in self.numbers]
        self.label = listing([name for name, _ in columns.values()])

    def add(self, chunk: pd.DataFrame) -> None:
        for i, (name, _) in self._columns.items():
            entries = chunk.loc[:, i]
            if i in self._dates:
                self._dates[i].add(entries)
            elif i in self.texts:
                self._parts[i].append(times_of_day(entries, name))
            else:
                values = self._notation.numbers(entries, name)
                if np.isnan(values).any():
                    raise DataError(
                        f"Line {chunk.index[np.isnan(values).argmax()]} has no time in column "
                        f"{name!r}. Correct it, or pass time=False to take the rows as they stand."
                    )
                self._parts[i].append(values)

    def finish(self, notes: list[str]) -> Times:
        found = self._gathered(notes)
        if len(found) == 1 and "date" not in found and "clock" not in found:
            found = {"number": found.popitem()[1]}
        if "number" in found:
            name = next(iter(self._columns.values()))[0]
            times = _from_numbers(found.pop("number"), name, notes)
            if not found:
                return times
            if not times.dated:
                raise self._cannot_join()
            found["date"] = times.values
        if list(found) == ["clock"]:
            return Times(_unwrapped(found["clock"]) / SECOND, self.label, unit=1.0)
        if "date" not in found and "year" not in found:
            raise self._cannot_join()
        values = found["date"] if "date" in found else self._from_parts(found)
        if len(found) > 1 and not (values % DAY).any():  # unless the date has its own time of day
            values = values + found.get("clock", 0)
            for key, length in _LENGTHS.items():
                if key in found:
                    values = values + np.rint(found[key] * length).astype(np.int64)
        return Times(values, self.label, dated=True, unit=1 / SECOND)

    def _gathered(self, notes: list[str]) -> dict[str, np.ndarray]:
        """Each column under what it holds: "date", "clock", a part of a date, or "number"."""
        found: dict[str, np.ndarray] = {}
        for i, (name, _) in self._columns.items():
            if i in self._dates:
                key, values = "date", self._dates[i].finish(notes)
            else:
                key = "clock" if i in self.texts else part(name) or "number"
                values = np.concatenate(self._parts.pop(i))
            if key in found:
                raise self._cannot_join()
            found[key] = values
        return found

    def _from_parts(self, found: dict[str, np.ndarray]) -> np.ndarray:
        year = found["year"]
        year = year + np.where(year < 69, 2000, np.where(year < 100, 1900, 0))
        month = found.get("month", 3 * found.get("quarter", np.ones(1)) - 2)
        day = found.get("day", found.get("doy", np.ones(1)))
        bad = (year < 1) | (year > 9999) | (month < 1) | (month > 12) | (day < 1) | (day > 366)
        if not bad.any():
            months = ((year - 1970) * 12 + month - 1).astype(np.int64).astype("datetime64[M]")
            days = months.astype("datetime64[D]") + (day - 1).astype(np.int64)
            bad = (days.astype("datetime64[M]") != months) & ("day" in found)
            if not bad.any():
                return days.astype(np.int64) * DAY
        raise DataError(
            f"Row {bad.argmax() + 1:,} of the data has no valid date in {self.label}. "
            "Correct it, or pass time=False to take the rows as they stand."
        )

    def _cannot_join(self) -> DataError:
        return DataError(
            f"The columns {self.label} do not make one time. Give time= one column, a date and a "
            "time of day, or columns called year, month, day, hour, minute and second."
        )


def _unwrapped(clock: np.ndarray) -> np.ndarray:
    """Times of day, counted on past each midnight."""
    if clock.min() < 0 or clock.max() >= DAY:  # a duration does not wrap
        return clock
    steps = np.diff(clock, prepend=clock[0])
    return clock - DAY * np.cumsum(np.sign(steps) * (np.abs(steps) > DAY // 2))


def packed_dates(values: np.ndarray, lengths: tuple[int, ...]) -> np.ndarray | None:
    """Numbers such as 20240131 as dates, if all of them are."""
    digits = len(f"{values[0]:.0f}")
    years = values / 10.0 ** (digits - 4)
    if digits not in lengths or not np.all((years >= 1800) & (years < 2200) & (values % 1 == 0)):
        return None
    text = pd.Series(values.astype(np.int64)).astype(str)
    dates = pd.to_datetime(text, format=_PACKED[digits], errors="coerce")
    return None if dates.isna().any() else dates.to_numpy("datetime64[us]").astype(np.int64)


def _from_numbers(values: np.ndarray, name: str, notes: list[str]) -> Times:
    label, match = repr(name), TIME_NAME.fullmatch(fold(name))
    unit = _UNITS.get(match[1] or fold(name)) if match else None
    low, high = values.min(), values.max()
    dates, how = None, ""
    if unit is None:
        dates = packed_dates(values, tuple(_PACKED) if match else (8, 12, 14))
        how = "digits of a date"
    if dates is None and match:
        for scale in (1, 1e3, 1e6, 1e9):
            if 3e8 * scale < low and high < 5e9 * scale:
                dates, how = np.rint(values * (SECOND / scale)).astype(np.int64), "Unix time"
        if re.match("dat", fold(name)) and low > 10_000 and high < 80_000:
            dates = np.rint((values - 25_569) * DAY / 1000).astype(np.int64) * 1000
            how = "a spreadsheet's day numbers"
    if dates is None:
        return Times(values, label, unit=unit)
    notes.append(f"Column {label} is read as {how} (date_format=).")
    return Times(dates, label, dated=True, unit=1 / SECOND)
