"""Delimited text as a table, read in blocks by pandas' C parser."""

import csv
import io
import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from itertools import chain, pairwise, takewhile
from pathlib import Path
from typing import Any, cast

import numpy as np
import pandas as pd

from tempgen_jax.data._entries import is_number
from tempgen_jax.data._options import HEAD_ROWS, Options
from tempgen_jax.data._text import file
from tempgen_jax.data._text.grid import Grid
from tempgen_jax.data._text.rows import split
from tempgen_jax.data._text.separator import SEPARATORS, first_rows
from tempgen_jax.data._time.dates import ISO, PRESENT


class TextTable(Grid):
    def __init__(self, path: Path, options: Options, wanted: list[str], head: bool) -> None:
        self._open, encoding = file.opener(path, options.encoding, not head)
        with self._open() as text:
            lines, self.complete = file.head(text, HEAD_ROWS + (options.header or 0))
        rows, sep = first_rows(lines, options)
        super().__init__(rows, sep, options, wanted)
        if sep in SEPARATORS:
            self.notes.insert(0, f"Fields are separated by {SEPARATORS[sep]}.")
        if encoding != "utf-8":
            self.notes.append(f"The encoding is {encoding} (encoding=).")
        first = [] if options.date_format or options.where else self.sample[:1].to_numpy().flat
        self._iso = [i for i, e in enumerate(first) if (m := re.fullmatch(ISO, e)) and not m[1]]

    def chunks(self, numbers: list[int], texts: list[int]) -> Iterator[pd.DataFrame]:
        # Freeing one large, untouched buffer makes glibc keep the parser's memory between blocks.
        # Otherwise it is unmapped and faulted in again, which takes as long as the parsing.
        np.empty(30 * 2**20, np.uint8)
        sep, line = self._structure.sep, self._structure.start
        with self._open() as text, ThreadPoolExecutor(2) as pool:  # the parser lets others run
            found = file.blocks(text, line, self._structure.width)
            blocks = (self._without_footer(block) if last else block for block, last in found)
            fast = partial(self._fast, numbers=numbers, texts=texts)
            jobs = ((block, self.notation.decimal, pool.submit(fast, block)) for block in blocks)
            for (block, mark, job), _ in pairwise(chain(jobs, [cast(Any, None)])):
                # The block before may have settled the decimal mark.
                frame = job.result() if mark == self.notation.decimal else fast(block)
                if frame is not None:
                    yield frame.set_axis(pd.RangeIndex(line, line + len(frame)))
                elif rows := dict(self._data(split(block.split("\n")[:-1], sep, line, True))):
                    clean = io.StringIO()
                    csv.writer(clean, delimiter=sep, quoting=csv.QUOTE_ALL).writerows(rows.values())
                    yield self._parse(clean.getvalue().encode(), numbers, texts).set_axis([*rows])
                line += block.count("\n") if frame is None else len(frame)
        self._note_blanks()

    def _without_footer(self, block: str) -> str:
        def whole(line: str) -> bool:  # unlike the end of a quoted entry with line breaks
            return stated or not (line.count('"') % 2 and any(map(is_number, line.split(","))))

        lines, stated = block.removesuffix("\n").split("\n"), self._options.footer is not None
        sep, below = self._structure.sep, takewhile(whole, reversed(lines))
        last = (split([line], sep)[0][1] or ["", ""] * bool(line) for line in below)
        return "\n".join([*lines[: len(lines) - self._footer(last)], ""])

    def _fast(self, block: str, numbers: list[int], texts: list[int]) -> pd.DataFrame | None:
        """The block, if each line is one full row. pandas would pad a short row silently."""
        sep, width, data = self._structure.sep, self._structure.width, block.encode()
        codes = np.frombuffer(data, np.uint8)
        ends, marks, due = codes == ord("\n"), codes == ord(sep), width - 1
        if sep == " ":  # mark the start of each field, since a run of spaces is one separator
            marks, due = np.diff((codes > ord(" ")).view(np.int8), prepend=np.int8(0)) > 0, width
        count = np.count_nonzero(ends)
        full = np.count_nonzero(marks) == count * due
        if full and len({*numbers, *texts}) < len(self.names):  # or pandas refuses a long row
            full = ends[np.flatnonzero(marks | ends)[due :: due + 1]].all()
        # Skipping spaces slows the parser.
        padded = " " in block and (np.append(True, marks | ends)[:-1] & (codes == 32)).any()
        if full and not ("#" in block and (block[0] == "#" or "\n#" in block)):
            with suppress(ValueError):
                frame = self._parse(data, numbers, texts, bool(padded))
                unnamed = frame.loc[:, len(self.names) :].isna().to_numpy()
                if len(frame) == count and frame.shape[1] <= width and unnamed.all():
                    return frame
        return None

    def _parse(self, data: bytes, numbers: list[int], texts: list[int], pad: bool = False) -> Any:
        sep, width, notation = self._structure.sep, self._structure.width, self.notation
        if notation.decimal is None and notation.ambiguous_point and b"." in data:
            texts = texts + numbers  # 1.234 must be looked at before it becomes a float
        columns = {*numbers, *texts, *range(len(self.names), width)}
        labels = [i for i in texts if self.kinds[i] != "date"]
        dtype: Any = {i: "category" if self.kinds[i] == "text" else object for i in labels}
        iso = [i for i in self._iso if i in texts and i not in labels and columns >= {*range(i)}]
        if iso and b"o" in data and any(word.encode() in data for word in PRESENT):  # "o": quick
            iso = []
        frame = pd.read_csv(
            io.BytesIO(data),
            sep=r"\s+" if sep == " " else sep,
            header=None,
            usecols=sorted(columns) if len(columns) < width else None,
            dtype=dtype,
            parse_dates=iso,  # faster than text; read as labels and as places in usecols alike
            date_format="ISO8601",
            decimal=notation.decimal or ".",
            na_values=self._missing(columns, texts) if labels else list(notation.spellings),
            keep_default_na=False,
            skipinitialspace=pad,
            low_memory=False,
        )
        if len(columns) < width and frame.isna().to_numpy().all(axis=1).any():
            rest = [i for i in range(width) if i not in texts]  # to tell if the whole row is empty
            return self._parse(data, rest, texts, pad)
        return frame
