"""Rows of entries as a table, as a text file and a sheet hold them."""

from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Any

import pandas as pd

from tempgen_jax.caveats import Cause, Caveat
from tempgen_jax.data._entries import Notation, is_number
from tempgen_jax.data._options import Options
from tempgen_jax.data._text import header
from tempgen_jax.data._text.footer import is_footer, like_a_row
from tempgen_jax.data._text.rows import Row, is_comment, shown
from tempgen_jax.errors import DataError

_MOST_REMARKS = 100


class Grid:
    """All of a `Table` but `chunks` and `complete`, from the first rows. `sep` divided them."""

    def __init__(self, head: list[Row], sep: str, options: Options, wanted: list[str]) -> None:
        self._options, self.notation = options, Notation(options.decimal, options.missing or ())
        # Series in rows may end where they will. A short last line alone is a file cut short.
        sizes = [len(row) for _, row in head if any(map(is_number, row[-2:]))]
        most = max((len(row) for _, row in head), default=0)
        self._ragged = options.time_axis == 1 and any(size < most for size in sizes[:-1])
        if self._ragged:
            head = [(line, row and row + [""] * (most - len(row))) for line, row in head]
        self._structure = structure = header.detect(head, sep, wanted, options, self.notation)
        self.names, self.kinds, self.notes = structure.names, structure.kinds, structure.notes
        self.warnings, self.index, self._blanks = [], [], {"skip": 0, "missing": 0}
        rows = list(structure.sample)
        while rows and is_footer(rows[-1][1], structure, self.notation):
            rows.pop()
        self.sample = pd.DataFrame([c for _, c in rows], [n for n, _ in rows], dtype=object)
        self.sample = self.sample.reindex(columns=range(len(self.names)), fill_value="")
        self.notation.ambiguous_point = sep == ";"
        numeric = [i for i, kind in enumerate(self.kinds) if kind == "number"]
        self.notation.learn(self.sample.to_numpy()[:, numeric].ravel().tolist())
        # Alone in its column a blank is a missing value, unless the text is double-spaced.
        spaced = len(rows) > 2 and all(b[0] - a[0] > 1 for a, b in pairwise(rows))
        lone = len(self.names) == 1 and not spaced
        self._blank_rows = options.blank_rows or ("missing" if lone else "skip")

    def _data(self, rows: Iterable[Row]) -> Iterator[Row]:
        """The rows that are neither blank nor comments, or an error at the first bad one."""
        width, padding = len(self.names), [""] * self._structure.width
        for line, entries in rows:
            if not entries or is_comment(entries, self.notation):
                self._blanks[fate := "skip" if entries else self._blank_rows] += 1
                if fate == "skip":
                    continue
            if (len(entries) < width and any(entries) and not self._ragged) or any(entries[width:]):
                raise DataError(
                    f"Line {line} has {len(entries)} field(s) where the table has {width}: "
                    f"{shown(entries, self._structure.sep)}. The file may be cut short or "
                    "garbled. Correct the line, or drop the last lines with footer=."
                )
            yield line, (entries + padding)[: len(padding)]

    def _footer(self, last: Iterable[list[str]]) -> int:
        """How many of the `last` rows, from the bottom up, are no data."""
        stated, keep_blanks = self._options.footer, self._options.blank_rows == "missing"
        dropped, spacing, remarks = [], 0, 0
        for entries in last:
            spacing += not entries and not keep_blanks and len(dropped) == spacing
            kept = keep_blanks and not any(entries) and not remarks
            short = (len(self.names) - len(entries)) * (self._options.time_axis == 1)
            padded = entries + [""] * short * any(entries)  # a short series is no remark
            is_data = kept or not is_footer(padded, self._structure, self.notation)
            if is_data if stated is None else len(dropped) - spacing == stated:
                break
            dropped.append(entries)
            if (remarks := remarks + any(entries)) > _MOST_REMARKS and stated is None:
                return spacing  # too long for a footer
        if lines := [entries for entries in dropped if entries]:
            top = shown(lines[-1], self._structure.sep)
            note = f"Skipped {len(lines)} line(s) below the data, from {top}"
            self.notes.append(f"{note} (footer= gives their number).")
            if stated is None and like_a_row(dropped[-1], self._structure.kinds):
                text = (
                    f"The data ends at {top}, which was taken for a footer. If it marks "
                    "a missing value, name it with missing=. If not, footer= confirms it."
                )
                self.warnings.append(Caveat(text, Cause.FOOTER, line=top, count=len(lines)))
        return len(dropped)

    def _missing(self, columns: Iterable[Any], texts: list[int]) -> dict[int, Any]:
        """What marks a missing value in each column. As a label, NA may be Namibia."""
        labels = {i: {""} for i in texts if self.kinds[i] != "date"}
        return dict.fromkeys(columns, self.notation.spellings) | labels

    def _note_blanks(self) -> None:
        if (count := self._blanks["missing"]) and self._options.blank_rows is None:
            text = (
                f"{count:,} blank line(s) in the only column were read as "
                "missing values. If they are only spacing, pass blank_rows='skip'."
            )
            self.warnings.append(Caveat(text, Cause.BLANK_LINES, count=count))
        if self._blanks["skip"]:
            self.notes.append(f"Skipped {self._blanks['skip']:,} blank or comment line(s).")
