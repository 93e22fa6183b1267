"""Excel workbooks, whose sheets have titles and footers as text does."""

import datetime
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd

from tempgen_jax.data._entries import Notation, is_number, quote
from tempgen_jax.data._formats.format import Format
from tempgen_jax.data._libraries import guarded, library
from tempgen_jax.data._names import find, fold, listing
from tempgen_jax.data._options import HEAD_ROWS, MAX_ENTRIES, Options
from tempgen_jax.data._text.grid import Grid
from tempgen_jax.errors import DataError

_MOST_ROWS = 2**20  # Excel's own
_UNSAVED = "is a formula with no saved value. Open the workbook in a spreadsheet, and save it."
_FAULT = "1e999"  # stands for a bad cell, which is refused only if its column is read


class _Sheet(Grid):
    def __init__(self, rows: list[list[str]], options: Options, wanted: list[str]) -> None:
        head = enumerate(rows[: HEAD_ROWS + (options.header or 0)], 1)
        super().__init__([row for row in head if any(row[1])], "\t", options, wanted)
        self._rows = [[] if row == [""] else row for row in rows[self._structure.start - 1 :]]
        # A margin beside the table, with a title in it, is no signal that starts further down.
        empty = [i for i, kind in enumerate(self.kinds) if kind == "missing"]
        self.complete = not any(is_number(row[i]) for row in rows[HEAD_ROWS:] for i in empty)

    def chunks(self, numbers: list[int], texts: list[int]) -> Iterator[pd.DataFrame]:
        rows = self._rows[: len(self._rows) - self._footer(reversed(self._rows))]
        data = dict(self._data(enumerate(rows, self._structure.start)))
        frame = pd.DataFrame([*data.values()], [*data], dtype=object)
        yield frame.mask(frame.isin(self._missing(frame, texts)))
        self._note_blanks()


def _open(path: Path, options: Options, wanted: list[str], head: bool) -> _Sheet:
    """The chosen sheet, or only its first rows if `head`."""
    openpyxl = library("openpyxl", "excel", "Reading an Excel workbook")
    most = 2 * HEAD_ROWS + (options.header or 0) if head else None
    rows, spelled, unset, faults = [], {}, set(), {}
    # openpyxl judges a path by its extension, so it gets an open file.
    with guarded("The Excel workbook"), path.open("rb") as file:
        book = openpyxl.load_workbook(file, read_only=True, data_only=True)
        sheet = _choose(book.worksheets, options.sheet, wanted)
        for r, row in enumerate(_rows(sheet, most)):
            rows.append(entries := [_text(cell) for cell in row])
            for c, cell in enumerate(row):
                if cell.data_type == "s" and is_number(entries[c]):
                    spelled[r, c] = entries[c]
                elif cell.value is None and cell.data_type == "n" and hasattr(cell, "row"):
                    unset.add((r, c))
        formulas = unset and _rows(openpyxl.load_workbook(file, read_only=True)[sheet.title], most)
        for cell in (cell for row in formulas for cell in row if cell.data_type == "f"):
            if (at := (cell.row - 1, cell.column - 1)) in unset:
                rows[at[0]][at[1]], faults[at] = _FAULT, _UNSAVED
    notation = Notation(options.decimal, ())  # of the numbers that are stored as text
    notation.learn(spelled.values())
    notation.ambiguous_point = any("," in entry for entry in spelled.values())
    for (r, c), entry in spelled.items():
        rows[r][c] = notation.plain(entry) or _FAULT
        if rows[r][c] == _FAULT:
            faults[r, c] = f"holds the text {quote(entry)}, which {notation.fault(entry)}"
    used = sorted({c for row in rows for c, entry in enumerate(row) if entry})
    _check_size(len(rows), len(rows) * len(used))
    rows = [[row[c] if c < len(row) else "" for c in used] for row in rows]
    table = _Sheet(rows, replace(options, decimal="."), wanted)
    table.notes.insert(0, f"The sheet is {sheet.title!r} (sheet=).")
    if spelled:
        table.notes.append(f"{len(spelled):,} number(s) were stored as text (decimal=).")
    names, letter = dict(zip(used, table.names, strict=False)), openpyxl.utils.get_column_letter
    for (r, c), fault in faults.items():
        table.notation.faults[r + 1, names.get(c, "")] = f"Cell {letter(c + 1)}{r + 1} {fault}"
    return table


def _choose(sheets: list[Any], name: str | None, wanted: list[str]) -> Any:
    if name is not None:
        return sheets[find(name, [sheet.title for sheet in sheets], "sheet")]
    heads = {s: [[*map(_text, row)] for row in _rows(s, 200)] for s in sheets}
    found = [s for s in sheets if sum(any(map(is_number, row)) for row in heads[s]) > 1]
    found = [s for s in found if s.sheet_state == "visible"] or found or sheets
    words = {s: {fold(entry) for row in heads[s] for entry in row} for s in found}
    found = [s for s in found if words[s] >= set(map(fold, wanted))] or found
    if len(found) > 1:
        raise DataError(
            f"There are {len(found)} sheets: {listing([sheet.title for sheet in found])}. "
            "Choose with sheet= (--read sheet=NAME on the command line)."
        )
    return found[0]


def _rows(sheet: Any, most: int | None) -> Iterator[Any]:
    sheet.reset_dimensions()  # some programs declare too few rows, and others far too many
    cells = 0
    for count, row in enumerate(islice(sheet.iter_rows(), most), 1):
        _check_size(count, cells := cells + len(row))
        yield row


def _check_size(rows: int, entries: int) -> None:
    if rows > _MOST_ROWS or entries > MAX_ENTRIES:
        raise DataError(
            f"The sheet is over the limit of {_MOST_ROWS:,} rows or {MAX_ENTRIES:,} cells. "
            "Save it as CSV or Parquet."
        )


def _text(cell: Any) -> str:
    if cell.value is None or cell.data_type == "e":
        return "#N/A" * (cell.data_type == "e")
    if isinstance(cell.value, datetime.timedelta):
        minutes, seconds = divmod(cell.value.total_seconds(), 60)
        return f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:09.6f}"
    return " ".join(str(cell.value).split())


FORMAT = Format(
    "Excel", ".xlsx .xlsm .xls", member="^xl/", read=_open, keywords="sheet header footer"
)
