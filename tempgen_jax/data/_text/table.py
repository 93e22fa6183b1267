"""Delimited text as a table, read in blocks by pandas' C parser."""

import csv
import io
import re
from collections import deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from tempgen_jax.data._entries import Notation, quote
from tempgen_jax.data._options import HEAD_ROWS, Options
from tempgen_jax.data._text import header
from tempgen_jax.data._text.file import TextFile
from tempgen_jax.data._text.footer import is_footer, without_footer
from tempgen_jax.data._text.rows import is_comment, split
from tempgen_jax.errors import DataError

_THREADS = 2
_ISO = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d{1,6})?)?)?")


class TextTable:
    """A `Table` over a text file, which may be gzipped."""

    def __init__(self, path: Path, options: Options, wanted: list[str], *_: object) -> None:
        self._file, self._options = TextFile(path, options.encoding), options
        lines, self.complete = self._file.head(HEAD_ROWS + (options.header or 0))
        if not any(line.strip() for line in lines):
            raise DataError("The file is empty.")
        if (options.header or 0) > len(lines):
            raise DataError(f"header={options.header} is past the head of the file.")
        self.notation = Notation(options.decimal, options.missing)
        self._structure = structure = header.detect(lines, wanted, options, self.notation)
        self.names, self.kinds = structure.names, structure.kinds
        self.notes, self.warnings, self.index = list(structure.notes), [], []
        if self._file.encoding != "utf-8-sig":
            self.notes.append(f"The encoding is {self._file.encoding} (encoding=).")
        rows = list(structure.sample)
        while rows and is_footer(rows[-1][1], structure, self.notation):
            rows.pop()
        self.sample = pd.DataFrame([c for _, c in rows], [n for n, _ in rows], dtype=object)
        self.sample = self.sample.reindex(columns=range(len(self.names)), fill_value="")
        self.notation.doubt_point = structure.sep == ";"
        numeric = [i for i, kind in enumerate(self.kinds) if kind == "number"]
        self.notation.learn(entries[i] for _, entries in rows for i in numeric)
        self._blank_lines = self._blank_values = 0
        # Alone in its column a blank is a missing value, unless the text is double-spaced.
        spaced = len(rows) > 2 and all(b[0] - a[0] > 1 for a, b in pairwise(rows))
        lone = len(self.names) == 1 and not spaced
        self._blank_rows = options.blank_rows or ("missing" if lone else "skip")
        # NumPy reads ISO times of one length straight from bytes, several times faster than pandas.
        self._iso = {
            i: len(rows[0][1][i])
            for i, kind in enumerate(self.kinds)
            if kind == "date" and rows and not options.date_format and not options.where
            if _ISO.fullmatch(rows[0][1][i])
        }

    def chunks(self, numbers: list[int], texts: list[int]) -> Iterator[pd.DataFrame]:
        for block, line, state, parsed in self._parsed_ahead(numbers, texts):
            frame = parsed.result()
            if state != self.notation.decimal:  # an earlier block has settled the decimal mark
                frame = self._fast(block, line, block.count("\n"), numbers, texts)
            yield self._careful(block, line, numbers, texts) if frame is None else frame
        if self._blank_values and self._options.blank_rows is None:
            self.warnings.append(
                f"{self._blank_values:,} blank line(s) in the only column were read as missing "
                "values. If they are only spacing, pass blank_rows='skip'."
            )
        if self._blank_lines:
            self.notes.append(f"Skipped {self._blank_lines:,} blank or comment line(s).")

    def _parsed_ahead(self, numbers: list[int], texts: list[int]) -> Iterator[tuple[Any, ...]]:
        """Each block with its parse under way. pandas' parser lets other threads run."""
        # Freeing one large, untouched buffer makes glibc keep the parser's memory between blocks.
        # Otherwise it is unmapped and faulted in again, which takes as long as the parsing.
        np.empty(30 * 2**20, np.uint8)
        with ThreadPoolExecutor(_THREADS) as pool:
            waiting: deque[tuple[Any, ...]] = deque()
            for block, line, count in self._blocks():
                parsed = pool.submit(self._fast, block, line, count, numbers, texts)
                waiting.append((block, line, self.notation.decimal, parsed))
                if len(waiting) > _THREADS:
                    yield waiting.popleft()
            yield from waiting

    def _blocks(self) -> Iterator[tuple[str, int, int]]:
        """Each block of the body, with its first line's number and how many lines it has."""
        line = self._structure.start
        for block, last in self._file.blocks(line):
            if last:
                block = without_footer(
                    block, self._structure, self.notation, self._options, self.notes, self.warnings
                )
            if count := _count(block, "\n"):
                yield block, line, count
            line += count

    def _fast(
        self, block: str, line: int, count: int, numbers: list[int], texts: list[int]
    ) -> pd.DataFrame | None:
        """The block, if each line is one full row. pandas would pad a short row silently."""
        sep, width = self._structure.sep, self._structure.width
        if sep != " " and _count(block, sep) != count * (width - 1):
            return None
        if "#" in block and (block[0] == "#" or "\n#" in block):
            return None
        try:
            frame = self._parse(block, sep, numbers, texts)
        except ValueError:
            return None
        if frame.shape != (count, width):
            return None
        if sep == " " and frame[width - 1].isna().to_numpy().any():
            if len(block.split()) != count * width:
                return None
        elif frame.iloc[:, len(self.names) :].notna().to_numpy().any():
            return None
        return frame.set_axis(pd.RangeIndex(line, line + count))

    def _careful(self, block: str, line: int, numbers: list[int], texts: list[int]) -> pd.DataFrame:
        """The block without its blank and comment lines, or an error at its first bad line."""
        lines, width = block.split("\n")[:-1], len(self.names)
        kept, index = io.StringIO(), []
        writer = csv.writer(kept, quoting=csv.QUOTE_ALL, lineterminator="\n")
        for number, entries in split(lines, self._structure.sep, line, strict=True):
            if not entries and self._blank_rows == "missing":
                self._blank_values += 1
                entries = [""] * width
            if not entries or is_comment(entries, self.notation):
                self._blank_lines += 1
                continue
            if (len(entries) < width and any(entries)) or any(entries[width:]):
                raise DataError(
                    f"Line {number} has {len(entries)} field(s) where the table has {width}: "
                    f"{quote(lines[number - line])}. The file may be cut short or garbled. "
                    "Correct the line, or drop the last lines with footer=."
                )
            writer.writerow((entries + [""] * (width - len(entries)))[:width])
            index.append(number)
        if not index:
            return pd.DataFrame(columns=range(width))
        return self._parse(kept.getvalue(), ",", numbers, texts).set_axis(index)

    def _parse(self, block: str, sep: str, numbers: list[int], texts: list[int]) -> pd.DataFrame:
        notation = self.notation
        if notation.decimal is None and notation.doubt_point and "." in block:
            texts = texts + numbers  # 1.234 must be looked at before it becomes a float
        # Dates stay text unasked, and pandas then builds no Python string for each.
        types = {"date": None, "text": "category"}
        dtype = {i: kind for i in texts if (kind := types.get(self.kinds[i], object))}
        iso = {i: f"S{length + 1}" for i, length in self._iso.items() if i in texts}
        frame = self._read_csv(block, sep, texts, dtype | iso)
        try:
            for i in iso:
                entries = np.asarray(frame[i], iso[i])
                if (np.strings.str_len(entries) != self._iso[i]).any():
                    raise ValueError("the times differ in length")
                frame[i] = entries.astype("datetime64[us]")
        except (ValueError, KeyError):  # as text they get their line number, or another spelling
            return self._read_csv(block, sep, texts, dtype)
        return frame

    def _read_csv(self, block: str, sep: str, texts: list[int], dtype: Any) -> pd.DataFrame:
        notation, columns = self.notation, range(self._structure.width)
        return pd.read_csv(
            io.BytesIO(block.encode()),
            sep=r"\s+" if sep == " " else sep,
            header=None,
            dtype=dtype,
            decimal=notation.decimal or ".",
            na_values={i: [""] if i in texts else list(notation.spellings) for i in columns},
            keep_default_na=False,
            skipinitialspace=True,
            low_memory=False,
        )


def _count(block: str, character: str) -> int:
    """`block.count` for an ASCII character, several times faster."""
    return int(np.count_nonzero(np.frombuffer(block.encode(), np.uint8) == ord(character)))
