"""Dates and times of day, as microseconds."""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import date
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from tempgen_jax.data._entries import SPAN_END, Notation, quote
from tempgen_jax.data._names import AS_THEY_STAND
from tempgen_jax.data._options import Options
from tempgen_jax.data._time.sampling import DAY, SECOND, Times
from tempgen_jax.data._zones import zone_of
from tempgen_jax.errors import DataError, SettingsError

NO_TIME = np.iinfo(np.int64).min
PRESENT = ["now", "today"]  # which pandas reads as the current time, whatever the format
ISO = r"[0-9]{4}-[0-9-]{5}(?:[T ](?:[01][0-9]|2[0-3]):[0-9:.]{2,15}(Z|[-+][0-9]{2}:[0-9]{2})?)?"
WEEK = re.compile(r"(?i)([12]\d{3})-?W(\d\d?)(?:-?([1-7]))?")

_MONTHS = "january february march april may june july august september october november december"
_MONTH_NUMBERS = {m[:n]: i for i, m in enumerate(_MONTHS.split(), 1) for n in (3, 4, 9)}
_PACKED = {6: "%Y%m", 8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
_OF_DAY = re.compile(r"(?i)(\d{1,6}):([0-5]\d)(?::([0-5]\d))?(?:[.,](\d+))?\s*(?:([AP])M)?")
_zone = "1970-01-01 00:00{}".format
_DAY_CLOCK_ZONE = (
    r"(?is)^(.*?)(?:(?:T|,? {1,9})(\d\d?:\d\d?(?::\d\d?(?:[.,]\d+)?)?(?: ?[AP]M)?"
    r"|(?:(?<=\dT)|(?<=\d{4}-\d\d-\d\d ))\d{2,6}(?:\.\d+)?) ?(Z|UTC|GMT|[-+]\d\d(?::?\d\d)?)?)?$"
)
_SHORT = re.compile(r"(?<![-/.:\d])(\d\d?)([-/.])(\d\d?)[-/.](\d{4}|\d\d)(?!\d)")
_SHORT_YEAR = re.compile(r"(?i)^[4-9]\d(?=-[a-z])|^\d\d(?=-\d|[- ][a-z]+$)|(?<!\d)\d\d$")
_ORDERS = {"day first": r"\4-\3-\1", "month first": r"\4-\1-\3", "year first": r"\1-\3-\4"}


class Dates:
    """Reads a column of dates chunk by chunk, in every order of day and month that still fits."""

    def __init__(self, name: str, example: str, notation: Notation, options: Options) -> None:
        self._name, self._example, self._stated = name, example, options.date_format
        self._kind, self._short_year, orders = notation.kind, False, [""]
        self._spans = bool(SPAN_END.search(example)) and not SPAN_END.search(_sample(self._stated))
        if not self._stated and (short := _SHORT.search(example)):
            orders = ["day first"] if short[2] == "." else ["day first", "month first"]
            if options.dayfirst is not None:
                orders = ["day first" if options.dayfirst else "month first"]
            elif len(short[4]) == 2:
                orders.append("year first")
        self._parts: dict[str, list[np.ndarray]] = {order: [] for order in orders}
        self._offsets: list[np.ndarray] = []
        self._zone: str | None = None

    def add(self, entries: pd.Series) -> None:
        readings, offsets = self._parse(entries)
        self._zone = zone_of(entries)
        self._offsets.append(np.broadcast_to(offsets if np.any(offsets) else 0, len(entries)))
        bad = {order: times == NO_TIME for order, times in readings.items()}
        fit = [order for order in readings if not bad[order].any()]
        if not fit:  # blame the entry that stopped the longest reading
            refuse(entries, max(bad.values(), key=np.argmax), self._name, "a date (date_format=)")
        self._parts = {order: [*self._parts[order], readings[order]] for order in fit}

    def finish(self, label: str, notes: list[str]) -> Times:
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
                f"Write them in full, or {AS_THEY_STAND}."
            )
        if order:
            notes.append(f"Dates are read {order} (dayfirst=, date_format=).")
        if self._spans:
            notes.append(f"Each span of time in {label} is placed at its start.")
        offsets = np.concatenate(self._offsets) if any(map(np.any, self._offsets)) else None
        return Times(times, label, offsets=offsets, zone=self._zone)

    def _parse(self, entries: pd.Series) -> tuple[dict[str, np.ndarray], Any]:
        """The times in UTC for each order, with NO_TIME for a bad entry, and their offsets."""
        if entries.dtype.kind == "M":
            times, local = _ticks(entries), _ticks(entries.dt.tz_localize(None))
            return dict.fromkeys(self._parts, times), local - times if entries.dt.tz else 0
        text = entries.astype("string").fillna("").str.strip()
        if self._spans:
            text = text.str.replace(SPAN_END, "", regex=True)
        if not self._stated and text.str.fullmatch(ISO).all():
            zones = text.str[-6:].str.replace("^(?:[^-+].*|.*[^:]..)$", "", regex=True)
            return dict.fromkeys(self._parts, _convert(text, "ISO8601")), -_spelled(zones, _zone)
        # Days, clocks and zones each repeat, so pandas has few distinct texts to work out.
        day, clock, zone = (part for _, part in text.str.extract(_DAY_CLOCK_ZONE).items())
        shift = _spelled(zone, _zone)
        if self._stated:
            return {"": _convert(text.mask(text.isin(PRESENT)), self._stated)}, -shift
        clock = _spelled(clock, lambda at: re.sub("01 24", "02 00", f"1970-01-01 {at}", count=1))
        days = {order: _spelled(day, partial(self._plain, order)) for order in self._parts}
        bad = np.minimum(clock, shift) == NO_TIME
        return {
            order: np.where(bad | (day == NO_TIME), NO_TIME, day + clock + shift)
            for order, day in days.items()
        }, -shift

    def _plain(self, order: str, day: str) -> str:
        """`day` with nothing left for pandas to guess: the order, the century or the year."""
        if week := WEEK.fullmatch(day):
            with suppress(ValueError):
                return str(date.fromisocalendar(int(week[1]), int(week[2]), int(week[3] or 1)))
        if period := re.fullmatch(r"(?i)(\d{4})[- ]?(?:Q([1-4])|M(\d\d?))", day):
            return f"{period[1]}-{period[3] or 3 * int(period[2]) - 2}-01"
        if short := _SHORT.search(day):
            day = short.expand(_ORDERS[order]) if order and short.end() == len(day) else ""
        if not re.search(r"\d{4}", day):
            self._short_year = True
            day = _SHORT_YEAR.sub(lambda y: f"{19 + (int(y[0]) < 69)}{y[0]}", day, count=1)
        whole = re.fullmatch(r"\d{8}", day) or self._kind(day) == "date"
        return day if whole and re.search(r"(?<!\d)(?!00)\d{4}", day) else ""


def _sample(date_format: str | None) -> str:
    """A text of the shape that a format describes."""
    return re.sub("%.", "0", date_format or "")


def refuse(entries: pd.Series, bad: np.ndarray, name: str, what: str) -> None:
    if bad[at := int(bad.argmax())]:
        raise DataError(
            f"Line {entries.index[at]} of column {name!r}: {quote(entries.iloc[at])} is not "
            f"{what}. Correct it, or {AS_THEY_STAND}."
        )


def each(entries: pd.Series, read: Callable[[Any], float | None]) -> np.ndarray:
    """The number that `read` finds in each entry, or NaN."""
    if entries.dtype.kind == "m":
        return entries.to_numpy() / np.timedelta64(1, "us")
    codes, distinct = pd.factorize(entries, use_na_sentinel=False)
    return np.array(list(map(read, distinct)), float)[codes]


def month_number(entry: object) -> int | None:
    return _MONTH_NUMBERS.get(str(entry).strip(" .").lower())


def of_day(entry: object) -> int | None:
    """An entry such as 14:05, 2:05:30 PM or 3:07.25 (minutes and seconds)."""
    if not (match := _OF_DAY.fullmatch(SPAN_END.sub("", str(entry).strip().strip("'")))):
        return None
    hour, minute, second, fraction, half = match.groups()
    if fraction and not second:
        hour, minute, second = 0, hour, minute
    hour = int(hour) % 12 + 12 * (half in "pP") if half else int(hour)
    return round(1e6 * (hour * 3600 + int(minute) * 60 + float(f"{second or 0}.{fraction or 0}")))


def packed(values: np.ndarray) -> np.ndarray | None:
    """Numbers such as 20240131 as dates, if all of them are. Hour 24 ends a day."""
    digits = len(f"{values[0]:.0f}")
    years = values / 10.0 ** (digits - 4)
    if digits not in _PACKED or not np.all((years >= 1800) & (years < 2200) & (values % 1 == 0)):
        return None
    hour = 10 ** max(digits - 10, 0)
    late = (values % (100 * hour) == 24 * hour) & (digits >= 10)
    found = _convert((values - 24 * hour * late).astype(np.int64).astype(str), _PACKED[digits])
    return None if found.min() == NO_TIME else found + DAY * late


def unix(values: np.ndarray) -> np.ndarray | None:
    """Seconds since 1970, or thousandths and so on, as dates, if all fall in 1979 to 2128."""
    for scale in (1, 1e3, 1e6, 1e9):
        if 3e8 * scale < values.min() and values.max() < 5e9 * scale:
            return np.rint(values * (SECOND / scale)).astype(np.int64)
    return None


def _convert(text: Any, form: str = "mixed") -> np.ndarray:
    """Texts as times in UTC, and NO_TIME for those that are none."""
    try:
        return _ticks(pd.to_datetime(text, format=form, errors="coerce", utc=True, cache=False))
    except (ValueError, re.error) as error:
        raise SettingsError(f"date_format {form!r} is invalid: {error}") from error


def _spelled(entries: pd.Series, spell: Any) -> np.ndarray:
    codes, distinct = pd.factorize(entries.fillna(""))
    return _convert([spell(text) for text in distinct])[codes]


def _ticks(times: Any) -> np.ndarray:
    return times.to_numpy("datetime64[us]").view(np.int64)
