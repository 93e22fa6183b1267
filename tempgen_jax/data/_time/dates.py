"""Dates and times of day, as microseconds."""

import re
from datetime import datetime
from itertools import product

import numpy as np
import pandas as pd

from tempgen_jax.data._entries import quote
from tempgen_jax.data._options import Options
from tempgen_jax.errors import DataError, SettingsError

SECOND = 10**6
DAY = 86_400 * SECOND
NO_TIME = np.iinfo(np.int64).min

_CLOCKS = ["%H:%M", "%H:%M:%S", "%H:%M:%S.%f", "%H:%M:%S,%f"]
_CLOCKS += [clock.replace("%H", "%I") + half for clock in _CLOCKS[:3] for half in (" %p", "%p")]
_TIMES = ["", *map("".join, product((" ", "T", ", "), _CLOCKS, ("", "%z", " %z", " %Z")))]
_NAMED = [
    day + date.replace("%b", month).replace("%Y", year)
    for day, month, year in product(("", "%a, ", "%a ", "%A, "), ("%b", "%B"), ("%Y", "%y"))
    for date in (
        *("%d %b %Y", "%d-%b-%Y", "%d/%b/%Y", "%d%b%Y", "%d. %b %Y", "%b %d, %Y", "%b %d %Y"),
        *("%b-%d-%Y", "%b %Y", "%b-%Y", "%Y-%b-%d", "%Y-%b", "%Y %b"),
    )
]
_YEAR_FIRST = ["%Y/%m/%d", "%Y-%m-%d", "%Y.%m.%d", "%Y/%m", "%m/%Y", "%m-%Y", "%YM%m"]
_SHORT = re.compile(r"\d\d?([-/.])\d\d?\1(\d{4}|\d\d)(?!\d)")
_ORDERS = {"day first": "%d/%m/%Y", "month first": "%m/%d/%Y", "year first": "%Y/%m/%d"}


class Dates:
    """Reads a column of dates chunk by chunk, in every order of day and month that still fits."""

    def __init__(self, name: str, example: str, options: Options) -> None:
        self._name, self._example, self._stated = name, example, options.date_format
        self._formats: dict[str, list[str]] = {"": _YEAR_FIRST + _NAMED}
        short = None if self._stated else _SHORT.match(example)
        self._short_year = bool(short) and len(short[2]) == 2
        if short:
            orders = ["day first"] if short[1] == "." else ["day first", "month first"]
            if options.dayfirst is not None:
                orders = ["day first" if options.dayfirst else "month first"]
            elif self._short_year:
                orders.append("year first")
            year = "%y" if self._short_year else "%Y"
            self._formats = {
                order: [_ORDERS[order].replace("/", mark).replace("%Y", year) for mark in "/-."]
                for order in orders
            }
        self._parts: dict[str, list[np.ndarray]] = {order: [] for order in self._formats}

    def add(self, entries: pd.Series) -> None:
        failures = []
        if entries.dtype.kind != "M" and not pd.api.types.is_string_dtype(entries.dtype):
            entries = entries.astype("string")
        for order in list(self._parts):
            times, bad = self._parse(entries, self._formats[order])
            if bad is None:
                self._parts[order].append(times)
            else:
                failures.append(bad)
                del self._parts[order]
        if not self._parts:
            at = max(failures)
            raise DataError(
                f"Line {entries.index[at]} of column {self._name!r}: {quote(entries.iloc[at])} "
                "is not a date in a known spelling. Correct it, give date_format=, or pass "
                "time=False to take the rows as they stand."
            )

    def finish(self, notes: list[str]) -> np.ndarray:
        readings = {order: np.concatenate(parts) for order, parts in self._parts.items()}
        self._parts.clear()
        if "year first" in readings and len(readings) > 1:
            # Swapping days with years makes a month last decades.
            spans = {order: np.ptp(times) for order, times in readings.items()}
            first = spans.pop("year first") < min(spans.values())
            readings = {o: t for o, t in readings.items() if (o == "year first") == first}
        (order, times), *others = readings.items()
        if any(not np.array_equal(times, other) for _, other in others):
            raise DataError(
                f"The dates in column {self._name!r}, such as {quote(self._example)}, are "
                "ambiguous: the day or the month may come first. Pass dayfirst=True or False."
            )
        if self._short_year and np.abs(np.diff(times)).max(initial=0) > 50 * 365 * DAY:
            raise DataError(
                f"The two-digit years in column {self._name!r} leave the century ambiguous. "
                "Write them in full, or pass time=False to take the rows as they stand."
            )
        if order:
            notes.append(f"Dates are read {order} (dayfirst=, date_format=).")
        return times

    def _parse(self, entries: pd.Series, dates: list[str]) -> tuple[np.ndarray, int | None]:
        """The times, and the position of the first entry that is not one."""
        if entries.dtype.kind == "M":
            times = entries.to_numpy("datetime64[us]").astype(np.int64)
            return times, int(times.argmin()) if (times == NO_TIME).any() else None
        if self._stated:
            try:
                times = _convert(entries.astype("string").str.strip(), self._stated)
            except (ValueError, re.error) as error:
                raise SettingsError(f"date_format {self._stated!r} is invalid: {error}") from error
            return times, int(times.argmin()) if (times == NO_TIME).any() else None
        times = np.full(len(entries), NO_TIME)
        if re.match(r"\d{4}-\d\d|\d{8}T", self._example):
            times = _convert(entries, "ISO8601")
        left = np.flatnonzero(times == NO_TIME)
        text = entries.iloc[left].astype("string").fillna("").str.strip()
        text = text.str.replace(
            r"^(\d{4})[- ]?[Qq]([1-4])$", lambda m: f"{m[1]}/{3 * int(m[2]) - 2}", regex=True
        )
        while len(left):  # one pass for each spelling: midnight often has no time of day
            form = _format(text.iloc[0], dates)
            if form is None or (found := _convert(text, form))[0] == NO_TIME:
                return times, int(left[0])
            self._short_year |= "%y" in form
            times[left] = found
            left, text = left[found == NO_TIME], text.loc[found == NO_TIME]
        return times, None


def times_of_day(entries: pd.Series, name: str) -> np.ndarray:
    """Entries such as 14:05, 2:05:30 PM or 3:07.25 (minutes and seconds)."""
    if entries.dtype.kind == "m" and not entries.hasnans:
        return entries.to_numpy("timedelta64[us]").astype(np.int64)
    pattern = r"(?i)^\s*(\d{1,6}):([0-5]\d)(?::([0-5]\d))?(?:[.,](\d+))?\s*(?:([AP])M)?\s*$"
    codes, distinct = pd.factorize(entries.astype("string").fillna(""))
    times = np.empty(len(distinct), np.int64)
    for i, text in enumerate(distinct):
        match = re.match(pattern, text.strip("'"))
        if not match:
            raise DataError(
                f"Line {entries.index[(codes == i).argmax()]} of column {name!r}: {quote(text)} is "
                "not a time of day. Correct it, or pass time=False to take the rows as they stand."
            )
        hour, minute, second, fraction, half = match.groups()
        if fraction and not second:
            hour, minute, second = 0, hour, minute
        hour = int(hour) % 12 + 12 * (half in "pP") if half else int(hour)
        seconds = hour * 3600 + int(minute) * 60 + float(f"{second or 0}.{fraction or 0}")
        times[i] = round(seconds * SECOND)
    return times[codes]


def _convert(entries: pd.Series, form: str) -> np.ndarray:
    times = pd.to_datetime(entries, format=form, errors="coerce", utc=True, cache=False)
    return times.dt.tz_localize(None).to_numpy("datetime64[us]").astype(np.int64)


def _format(text: str, dates: list[str]) -> str | None:
    for date, time in product(dates, _TIMES[1:] if ":" in text else _TIMES[:1]):
        if ("%b" in date.lower()) != bool(re.search(r"(?i)(?!utc|gmt)\b[a-z]{3}|\d[a-z]{3}", text)):
            continue
        try:
            datetime.strptime(text, date + time)
        except ValueError:
            continue
        return date + time
    return None
