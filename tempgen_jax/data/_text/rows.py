"""Lines of delimited text as rows of entries, and which of them are comments or data."""

import csv
import re
from collections import Counter
from itertools import pairwise
from typing import Any

from tempgen_jax.data._entries import SPAN_END, VALUES, Kind, Notation, is_number, quote
from tempgen_jax.errors import DataError

Row = tuple[int, list[str]]  # the line that it starts on, and its entries


def split(lines: list[str], sep: str, first: int = 1, strict: bool = False) -> list[Row]:
    """`lines` as rows of stripped entries. A blank line has no entries."""
    if sep == " ":
        lines = [line.replace("\t", " ").strip() for line in lines]
    # A comment may hold a lone quote, which must not swallow the lines after it.
    fed = (f"{line.replace(chr(34), '') if line[:1] == '#' else line}\n" for line in lines)
    reader = csv.reader(fed, delimiter=sep, skipinitialspace=True)
    rows: list[Row] = []
    done = 0
    try:
        for entries in reader:
            if strict and reader.line_num > done + 1 and _swallows_rows(entries, sep):
                raise csv.Error("a quote is never closed")
            blank = not lines[done].strip() and sep not in lines[done]  # bare tabs are empty fields
            rows.append((first + done, [] if blank else [entry.strip() for entry in entries]))
            done = reader.line_num
    except csv.Error as error:
        raise DataError(f"Line {first + done} is garbled: {error}. Correct it.") from error
    return rows


def shown(entries: list[str], sep: str) -> str:
    return quote(sep.join(entries).strip())


def _swallows_rows(entries: list[str], sep: str) -> bool:
    """Whether a quoted entry with line breaks holds what look like further rows."""
    lines = (line.split(sep) for entry in entries for line in entry.split("\n")[1:])
    return any(is_number(c.strip()) for row in lines if len(row) >= len(entries) for c in row)


def is_comment(entries: list[str], notation: Notation) -> bool:
    """Whether a row starts with "#", as neither #N/A, a label #3 nor Excel's ##### does."""
    return (
        bool(entries)
        and entries[0][:1] == "#"
        and (entries[0] == "#" or entries[0][1] == " " or not any(map(is_number, entries[1:])))
        and notation.kind(entries[0]) == "text"
        and not re.fullmatch("#{2,}", entries[0])
    )


def is_period(entries: list[str]) -> bool:
    """Whether a row holds only a span of time, as a title that says what a table covers does."""
    return filled(entries) == 1 and bool(SPAN_END.search(entries[0]))


def is_data(entries: list[str], kinds: list[Kind], notation: Notation) -> bool:
    if is_comment(entries, notation) or is_period(entries):
        return False
    pairs = [(notation.kind(entry), kind) for entry, kind in zip(entries, kinds, strict=False)]
    if any(seen == kind and kind in ("date", "clock") for seen, kind in pairs):
        return True
    if len(entries) < filled([kind != "missing" for kind in kinds]):
        return False
    values = [seen for seen, kind in pairs if kind in VALUES]
    if "number" in values:
        if pairs[0][0] == "text" and pairs[0][1] in VALUES:
            return bool(re.match(r"[-+.]?\d", entries[0]))  # unlike "Rate,100"
        return "text" not in values or not any(kind == "date" for _, kind in pairs)
    if any(seen != "missing" for seen in values) or "date" in kinds:
        return False
    # Values written as NA are data. Empty ones may be the padding of a title.
    written = any(entry for entry, kind in zip(entries, kinds, strict=False) if kind in VALUES)
    return written or len(entries) == 1


def filled(entries: list[Any]) -> int:
    """How many entries there are, up to the last that is not empty."""
    return next((i for i in range(len(entries), 0, -1) if entries[i - 1]), 0)


def usual_rows(rows: list[Row], notation: Notation) -> list[list[str]]:
    """The later rows that hold a value and have the commonest width."""
    found = [row for _, row in rows if any(notation.kind(entry) in VALUES for entry in row)]
    found = [row for row in found if not is_comment(row, notation)]
    found = found[len(found) // 3 :]
    widths = Counter(map(len, found)).most_common(1)
    return [entries for entries in found if len(entries) == widths[0][0]]


def kinds_of(rows: list[Row], notation: Notation) -> list[Kind]:
    """What each field of a usual row holds."""
    return [notation.column_kind(field) for field in zip(*usual_rows(rows, notation), strict=True)]


def counts_up(entries: list[str]) -> bool:
    return all(re.fullmatch(r"[0-9]{1,18}", entry) for entry in entries) and all(
        int(b) - int(a) == 1 for a, b in pairwise(entries)
    )
