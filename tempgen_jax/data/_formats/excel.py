"""Excel workbooks. A sheet is laid out as text is, so it goes through the reader of text."""

import csv
import datetime
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd

from tempgen_jax.data._entries import Notation, is_number, plain_number, quote
from tempgen_jax.data._formats.format import TableFormat
from tempgen_jax.data._libraries import guarded, library
from tempgen_jax.data._names import find, fold, listing
from tempgen_jax.data._options import HEAD_ROWS, MAX_ENTRIES, Options, check_width
from tempgen_jax.data._text.table import TextTable
from tempgen_jax.errors import DataError

_MOST_ROWS = 2**20  # Excel's own
_UNSAVED = (
    "is a formula with no saved value. Open the workbook in a spreadsheet program, and save it."
)

Place = tuple[int, int]  # a row and a column, from 0


class _SheetTable(TextTable):
    """A sheet's text, and the entries that are refused if their column is read."""

    faults: dict[int, dict[int, str]]  # by column and line

    def chunks(self, numbers: list[int], texts: list[int]) -> Iterator[pd.DataFrame]:
        for chunk in super().chunks(numbers, texts):
            for i in numbers + texts:
                for line, message in self.faults.get(i, {}).items():
                    if line in chunk.index:
                        raise DataError(message)
            yield chunk


@contextmanager
def _open(path: Path, options: Options, wanted: list[str], head: bool) -> Generator[TextTable]:
    """The chosen sheet, or only its first rows if `head`."""
    openpyxl = library("openpyxl", "excel", "Reading an Excel workbook")
    most = 2 * HEAD_ROWS + (options.header or 0) if head else None
    # openpyxl judges a path by its extension, so it gets an open file.
    with guarded("The Excel workbook"), path.open("rb") as file:
        with closing(openpyxl.load_workbook(file, read_only=True, data_only=True)) as book:
            sheet = _choose(book.worksheets, options.sheet, wanted)
            rows, spelled, unset = _entries(sheet, most)
        faults = _unspell(rows, spelled, options.decimal)
        if unset:
            with closing(openpyxl.load_workbook(file, read_only=True)) as book:
                for r, c in sorted(unset & _formulas(book[sheet.title], len(rows))):
                    rows[r][c], faults[r, c] = "0", _UNSAVED
    used = sorted({c for row in rows for c, entry in enumerate(row) if entry})
    if not used:
        raise DataError(f"The sheet {sheet.title!r} is empty.")
    _check_size(len(rows), len(rows) * len(used))
    with TemporaryDirectory() as folder:
        text = Path(folder, "sheet.tsv")
        _write(text, rows, used)
        table = _SheetTable(text, replace(options, sep="\t", decimal="."), wanted)
        table.notes[0] = f"The sheet is {sheet.title!r} (sheet=)."  # in place of the separator
        if spelled:
            table.notes.append(f"{len(spelled):,} number(s) were stored as text (decimal=).")
        table.faults = {}
        for (r, c), fault in faults.items():
            name = f"{openpyxl.utils.get_column_letter(c + 1)}{r + 1}"
            table.faults.setdefault(used.index(c), {})[r + 1] = f"Cell {name} {fault}"
        # A margin beside the table, with a title in it, is no signal that starts further down.
        empty = [used[i] for i, kind in enumerate(table.kinds) if kind == "missing"]
        later = (row[c] for row in rows[HEAD_ROWS:] for c in empty if c < len(row))
        table.complete = not any(map(is_number, later))
        del rows
        yield table


def _write(path: Path, rows: list[list[str]], columns: list[int]) -> None:
    with path.open("w", encoding="utf-8-sig", errors="replace", newline="") as file:
        writer = csv.writer(file, delimiter="\t", lineterminator="\n")
        for row in rows:
            entries = [row[c] if c < len(row) else "" for c in columns]
            writer.writerow([] if entries == [""] else entries)


def _formulas(sheet: Any, most: int) -> set[Place]:
    rows = enumerate(islice(_rows(sheet), most))
    return {(r, c) for r, row in rows for c, cell in enumerate(row) if cell.data_type == "f"}


def _rows(sheet: Any) -> Iterator[Any]:
    sheet.reset_dimensions()  # some programs declare too few rows, and others far too many
    return sheet.iter_rows()


def _choose(sheets: list[Any], name: str | None, wanted: list[str]) -> Any:
    if name is not None:
        return sheets[find(name, [sheet.title for sheet in sheets], "sheet")]
    if len(sheets) == 1:
        return sheets[0]
    heads = {sheet: _entries(sheet, 200)[0] for sheet in sheets}
    found = [s for s in sheets if sum(any(map(is_number, row)) for row in heads[s]) > 1]
    found = [s for s in found if s.sheet_state == "visible"] or found or sheets
    if wanted:
        words = {s: {fold(entry) for row in heads[s] for entry in row} for s in found}
        found = [s for s in found if words[s] >= set(map(fold, wanted))] or found
    if len(found) > 1:
        raise DataError(
            f"There are {len(found)} sheets: {listing([sheet.title for sheet in found])}. "
            "Choose with sheet= (--read sheet=NAME on the command line)."
        )
    return found[0]


def _entries(sheet: Any, most: int | None) -> tuple[list[list[str]], list[Place], set[Place]]:
    """The cells as text, the numbers that were text, and the cells that may be formulas."""
    rows, spelled, unset, count = [], [], set(), 0
    for r, row in enumerate(islice(_rows(sheet), most)):
        entries = []
        for c, cell in enumerate(row):
            value = cell.value
            entries.append("#N/A" if cell.data_type == "e" else _text(value))
            if isinstance(value, str) and is_number(entries[-1]):
                spelled.append((r, c))
            elif value is None and cell.data_type == "n" and hasattr(cell, "row"):
                unset.add((r, c))
        count += len(entries)
        _check_size(r + 1, count)
        rows.append(entries)
    check_width(len({c for row in rows[:HEAD_ROWS] for c, entry in enumerate(row) if entry}))
    return rows, spelled, unset


def _check_size(rows: int, entries: int) -> None:
    if rows > _MOST_ROWS or entries > MAX_ENTRIES:
        raise DataError(
            f"The sheet is over the limit of {_MOST_ROWS:,} rows or {MAX_ENTRIES:,} cells. "
            "Save it as CSV or Parquet."
        )


def _text(value: Any) -> str:
    if value is None:
        return ""
    if isinstance(value, datetime.timedelta):
        minutes, seconds = divmod(value.total_seconds(), 60)
        return f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:09.6f}"
    return " ".join(str(value).split())


def _unspell(rows: list[list[str]], places: list[Place], decimal: str | None) -> dict[Place, str]:
    """Respell numbers stored as text as real ones are spelled, and return those that cannot be."""
    notation, faults = Notation(decimal, ()), {}
    notation.learn(rows[r][c] for r, c in places)
    commas = any("," in rows[r][c] for r, c in places)
    for r, c in places:
        entry = rows[r][c]
        marks = notation.decimal or (".," if commas else ".")
        readings = {plain_number(entry, mark) for mark in marks} - {None}
        if len(readings) == 1:
            rows[r][c] = str(readings.pop())
        else:
            rows[r][c] = "0"
            faults[r, c] = (
                f"holds the text {quote(entry)}, which is ambiguous, since its mark may separate "
                "thousands or decimals. Correct it, or pass decimal='.' or decimal=','."
            )
    return faults


FORMAT = TableFormat(
    "Excel", ".xlsx .xlsm .xls", member="^xl/", read=_open, keywords="sheet header footer"
)
