"""What an entry holds (a number, a date, a time of day, text or nothing), and its value."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from typing import Any, Literal

import numpy as np
import pandas as pd

from tempgen_jax.errors import DataError

Kind = Literal["number", "date", "clock", "text", "missing"]
VALUES = ("number", "date", "clock")

MISSING = (
    *("", ".", "..", "...", "?", "-", "--", "---", "\N{EN DASH}", "\N{EM DASH}", "\\N"),
    *("NA", "N/A", "n.a.", "NaN", "-NaN", "NaT", "<NA>", "null", "None", "nil", "missing"),
    *("#N/A", "#NA", "#NV", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?", "#NULL!"),
    *("#WERT!", "#ZAHL!", "#BEZUG!", "#N/D", "#N/B", "#N/A N/A", "n.a", "n.d.", "k.A."),
)

_MINUS = "\N{MINUS SIGN}"
_GROUPERS = " '\N{RIGHT SINGLE QUOTATION MARK}\xa0\u2009\u202f"


def _number_pattern(decimal: str, grouper: str) -> str:
    whole = rf"[0-9]+|[1-9][0-9]{{0,2}}(?:[{grouper}{_GROUPERS}][0-9]{{3}})+"
    digits, sign = rf"(?:{whole})(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+", f"[-+{_MINUS}]?"
    return rf"{sign}(?:{digits})(?:[eE]{sign}[0-9]+)?"


_NUMBER = {".": re.compile(_number_pattern(".", ",")), ",": re.compile(_number_pattern(",", "."))}
_THOUSANDS = {".": re.compile(f"[,{_GROUPERS}]"), ",": re.compile(f"[.{_GROUPERS}]")}
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = re.compile(
    rf"""(?:[a-z]{{3,9}},?\ )?
    (?: \d{{1,4}}([-/.])\d{{1,2}}\1\d{{1,4}} | \d{{4}}[-/]\d\d? | \d\d?[-/]\d{{4}} | \d{{8}}(?=T)
      | \d{{4}}[- ]?[QM]\d\d? | (?:\d{{1,4}}[-/. ]*)?{_MONTH}[-/ ]*\d{{1,4}}(?:[-/, ]+\d{{4}})?
      | \d{{4}}[-/ ]{_MONTH} )
    (?: (?:T|,?\ +)\d\d?(?::\d\d|\d{{2,4}}(?!\d)|$)[-+:.,\d\ ]*[a-z ]{{0,7}}[-+:\d]* )?""",
    re.IGNORECASE | re.VERBOSE,
)
_CLOCK = re.compile(r"'?\d+:\d\d(?::\d\d)?(?:[.,]\d+)?(?: ?[AP]M)?'?", re.IGNORECASE)
# What follows the start of a span of time. "2024-01-01 06:00-07:00" has an offset, and is no span.
SPAN_END = re.compile(
    r"(?:(?<=\w)(?: (?:-|to) | ?\N{EN DASH} ?)(?=.{0,9}\d)|(?<=[\dZ])/(?=\d{4}-\d\d-)"
    r"|(?:(?<=^\d:\d\d)|(?<=^\d\d:\d\d))-(?=\d\d?:\d\d$)).*"
)
_FLOAT = re.compile(r"[-+]?(\d+\.?\d*(e[-+]?\d+)?|inf)", re.IGNORECASE)


def is_number(entry: str) -> bool:
    return bool(_NUMBER["."].fullmatch(entry) or _NUMBER[","].fullmatch(entry))


def _shows(entries: Iterable[str], mark: str) -> bool:
    """Whether some entry is a number with this decimal mark alone."""
    other = ".,".replace(mark, "")
    marked = (entry for entry in entries if mark in entry or entry.count(other) > 1)
    return any(_NUMBER[mark].fullmatch(e) and not _NUMBER[other].fullmatch(e) for e in marked)


def quote(entry: Any) -> str:
    """An entry as a message shows it."""
    text = entry if isinstance(entry, str) else "" if pd.isna(entry) else str(entry)
    return repr(text if len(text) <= 40 else text[:37] + "...")


class Notation:
    """How one table writes its numbers and missing values.

    Args:
        decimal: The decimal mark, or None until an entry such as 0,5 or 1,234.5 shows it.
        missing: The user's own spellings of a missing value.
    """

    def __init__(self, decimal: str | None, missing: Iterable[str]) -> None:
        self.decimal = decimal
        self.ambiguous_point = False  # whether 1.234 may mean 1234, as it may between semicolons
        missing = [text.strip() for text in missing]
        self.codes = [float(text) for text in missing if _FLOAT.fullmatch(text)]
        self.spellings = {case(s) for s in (*MISSING, *missing) for case in (str, str.lower)}
        self.grouped = False  # whether a thousands separator was met
        self.faults: dict[tuple[Any, str], str] = {}  # what an infinity at a line and column means

    def kind(self, entry: str) -> Kind:
        if is_number(entry):
            return "number"
        if entry.lower() in self.spellings:
            return "missing"
        if _DATE.fullmatch(entry := SPAN_END.sub("", entry)):
            return "date"
        return "clock" if _CLOCK.fullmatch(entry) else "text"

    def column_kind(self, entries: Sequence[str]) -> Kind:
        """The commonest kind of value, with ties against text."""
        if entries and all(map(is_number, entries[:: len(entries) // 10 + 1])):
            return "number"
        counts: Counter[Kind] = Counter(self.kind(entry) for entry in entries)
        del counts["missing"]
        kinds: list[Kind] = ["missing", "date", "clock", "number", "text"]
        return max(kinds, key=counts.__getitem__)

    def learn(self, entries: Collection[str]) -> None:
        """Settle the decimal mark, if `entries` show it and agree."""
        marks = [mark for mark in ".," if self.decimal is None and _shows(entries, mark)]
        self.decimal = marks[0] if len(marks) == 1 else self.decimal

    def plain(self, entry: str) -> str | None:
        """A number as Python spells it, unless it has two readings or none."""
        marks = self.decimal or (".," if self.ambiguous_point or "," in entry else ".")
        found = {_THOUSANDS[m].sub("", entry) for m in marks if _NUMBER[m].fullmatch(entry)}
        return found.pop().replace(",", ".").replace(_MINUS, "-") if len(found) == 1 else None

    def numbers(self, entries: pd.Series, name: str) -> np.ndarray:
        """The values of a column whose index holds line numbers. Nothing is coerced to NaN."""
        if entries.dtype.kind in "iuf":
            values = entries.to_numpy(np.float64, na_value=np.nan, copy=True)
        else:
            values = self._parse(entries, name)
        if self.codes:
            values[np.isin(values, self.codes)] = np.nan
        if (infinite := np.isinf(values)).any():
            line = entries.index[int(infinite.argmax())]
            usual = "is infinite. Correct it, or read it as missing with missing=['inf', '-inf']."
            raise DataError(
                self.faults.get((line, name), f"Line {line} of column {name!r} {usual}")
            )
        return values

    def notes(self) -> list[str]:
        """What was guessed of the numbers that have been read."""
        comma = ["The decimal mark is a comma (decimal=)."] * (self.decimal == ",")
        return comma + ["Numbers have thousands separators (decimal=)."] * self.grouped

    def fault(self, entry: str) -> str:
        """Why `plain` has no reading of an entry, and the fix."""
        if not is_number(entry):
            return f"is not a number. Correct it, or read it as NaN with missing=[{quote(entry)}]."
        if self.decimal:
            return f"does not have the decimal mark {self.decimal!r}. Correct it, or set decimal=."
        return "is ambiguous. Say which is the decimal mark, with decimal='.' or decimal=','."

    def _parse(self, entries: pd.Series, name: str) -> np.ndarray:
        codes, distinct = pd.factorize(entries.astype("string").fillna("").str.strip())
        self.learn(words := distinct.tolist())
        if self.decimal is None and _shows(words, ","):  # both marks occur: refuse the commas
            self.decimal = "."
        values = np.full(len(words), np.nan)
        for i, word in enumerate(words):
            if word.lower() not in self.spellings:
                if (plain := self.plain(word)) is None:
                    place = f"Line {entries.index[(codes == i).argmax()]} of column {name!r}"
                    raise DataError(f"{place}: {quote(word)} {self.fault(word)}")
                values[i] = float(plain)
                self.grouped |= len(plain) < len(word)
        return values[codes]
