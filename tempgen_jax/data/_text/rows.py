"""Lines of delimited text as rows of cells, and which of them are comments or data."""

import csv
import re
from collections import Counter
from itertools import pairwise

from tempgen_jax.data._entries import Kind, Notation, is_number
from tempgen_jax.errors import DataError

Row = tuple[int, list[str]]  # the line that it starts on, and its cells

VALUES = ("number", "date", "clock")


def split(lines: list[str], sep: str, first: int = 1, strict: bool = False) -> list[Row]:
    """`lines` as rows of stripped cells. A blank line has no cells."""
    if sep == " ":
        lines = [line.replace("\t", " ").strip() for line in lines]
    # A comment may hold a lone quote, which must not swallow the lines after it.
    fed = (f"{line.replace(chr(34), '') if line[:1] == '#' else line}\n" for line in lines)
    reader = csv.reader(fed, delimiter=sep, skipinitialspace=True)
    rows: list[Row] = []
    done = 0
    try:
        for cells in reader:
            if strict and reader.line_num > done + 1 and _swallows_rows(cells, sep):
                raise csv.Error("a quote is never closed")
            rows.append((first + done, [c.strip() for c in cells] if lines[done].strip() else []))
            done = reader.line_num
    except csv.Error as error:
        raise DataError(f"Line {first + done} is garbled: {error}. Correct it.") from error
    return rows


def _swallows_rows(cells: list[str], sep: str) -> bool:
    """Whether a quoted cell with line breaks holds what look like further rows."""
    for cell in cells:
        for line in cell.split("\n")[1:]:
            fields = line.split(sep)
            if len(fields) >= len(cells) and any(is_number(field.strip()) for field in fields):
                return True
    return False


def is_comment(cells: list[str], notation: Notation) -> bool:
    """Whether a row starts with "#", as neither #N/A, a label #3 nor Excel's ##### does."""
    return (
        bool(cells)
        and cells[0][:1] == "#"
        and (cells[0] == "#" or cells[0][1] == " " or not any(map(is_number, cells[1:])))
        and notation.kind(cells[0]) == "text"
        and not re.fullmatch("#{2,}", cells[0])
    )


def is_data(cells: list[str], kinds: list[Kind], notation: Notation) -> bool:
    if is_comment(cells, notation):
        return False
    pairs = [(notation.kind(cell), kind) for cell, kind in zip(cells, kinds, strict=False)]
    if any(seen == kind and kind in ("date", "clock") for seen, kind in pairs):
        return True
    if len(cells) < len(trimmed([kind if kind != "missing" else "" for kind in kinds])):
        return False
    values = [seen for seen, kind in pairs if kind in VALUES]
    if "number" in values:
        if pairs[0][0] == "text" and pairs[0][1] in VALUES:
            return bool(re.match(r"[-+.]?\d", cells[0]))  # unlike "Rate,100"
        return "text" not in values or not any(kind == "date" for _, kind in pairs)
    if any(seen != "missing" for seen in values) or "date" in kinds:
        return False
    # Values written as NA are data. Empty ones may be the padding of a title.
    written = any(cell for cell, kind in zip(cells, kinds, strict=False) if kind in VALUES)
    return written or len(cells) == 1


def trimmed(cells: list[str]) -> list[str]:
    return cells[: max((i + 1 for i, cell in enumerate(cells) if cell), default=0)]


def usual_rows(rows: list[Row], notation: Notation) -> list[list[str]]:
    """The later rows that hold a value and have the commonest width."""
    found = [
        cells
        for _, cells in rows
        if any(notation.kind(cell) in VALUES for cell in cells) and not is_comment(cells, notation)
    ]
    found = found[len(found) // 3 :]
    widths = Counter(map(len, found)).most_common(1)
    return [cells for cells in found if len(cells) == widths[0][0]]


def counts_up(cells: list[str]) -> bool:
    return all(re.fullmatch(r"[0-9]{1,18}", cell) for cell in cells) and all(
        int(b) - int(a) == 1 for a, b in pairwise(cells)
    )
