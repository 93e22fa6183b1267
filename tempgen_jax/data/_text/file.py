"""A text file, gzipped or not, as its first lines and as blocks of whole lines."""

import codecs
import gzip
import io
import zlib
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tempgen_jax.data._options import MAX_LINE, check_size
from tempgen_jax.errors import DataError

_HEAD = 2**18  # characters that the structure is guessed from
_BLOCK = 2**21
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}


class TextFile:
    def __init__(self, path: Path, encoding: str | None) -> None:
        self._path = path
        check_size(size=path.stat().st_size)
        with self._bytes() as file:
            self.encoding = encoding or _encoding(file.read(_HEAD))

    def head(self, most: int) -> tuple[list[str], bool]:
        """Up to `most` of the first lines, and whether they are all."""
        with self._text() as file:
            lines = _read_lines(file, _HEAD).split("\n")
            while len(lines) < 10 and (more := _read_lines(file, 1)):
                lines[-1:] = more.split("\n")
            return lines[:most], len(lines) <= most and not file.read(1)

    def blocks(self, start: int) -> Iterator[tuple[str, bool]]:
        """Each block from line `start` on, and whether it is the last."""
        size = 0
        with self._text() as file:
            for _ in range(start - 1):
                file.readline()
            block = _read_block(file)
            while block:
                ahead = _read_block(file)
                if len(ahead) < _BLOCK:  # keep the footer in one piece
                    block, ahead = block + ahead, ""
                size += len(block)
                check_size(size=size)
                yield block, not ahead
                block = ahead

    @contextmanager
    def _bytes(self) -> Generator[Any]:
        with self._path.open("rb") as file:
            try:
                yield gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == b"\x1f\x8b" else file
            except (EOFError, zlib.error, gzip.BadGzipFile) as error:
                raise DataError(f"The gzip data is cut short or garbled: {error}.") from error

    @contextmanager
    def _text(self) -> Generator[io.TextIOWrapper]:
        # A byte that cannot be decoded is harmless in a remark, and is refused in a number.
        with self._bytes() as file, io.TextIOWrapper(file, self.encoding, "replace") as text:
            try:
                yield text
            except UnicodeError as error:
                raise DataError(f"The text is not {self.encoding}: {error}.") from error


def _encoding(head: bytes) -> str:
    for mark, name in _MARKS.items():
        if head.startswith(mark):
            return name
    for offset, name in enumerate(("utf-16-be", "utf-16-le")):
        if head[offset::2].count(0) > len(head) / 3 > 10 * head[1 - offset :: 2].count(0):
            return name
    try:
        codecs.getincrementaldecoder("utf-8")().decode(head)
    except UnicodeDecodeError:
        return "utf-8-sig" if head.startswith(codecs.BOM_UTF8) else "cp1252"
    return "utf-8-sig"


def _read_lines(file: io.TextIOWrapper, size: int) -> str:
    """About `size` characters, up to the end of a line."""
    text = file.read(size)
    rest = file.readline(MAX_LINE)
    text += rest
    if "\0" in text:  # pandas would end a number there
        raise DataError(
            "The file holds NUL bytes, so it is binary or garbled. "
            "Unpack it if it is not text. A WFDB record needs its .hea file beside it."
        )
    if len(rest) == MAX_LINE:
        raise DataError(
            f"A line is longer than {MAX_LINE:,} characters, which is the limit. "
            "Time must run down the file, one row a step."
        )
    return text.removeprefix("\ufeff")


def _read_block(file: io.TextIOWrapper) -> str:
    """The next lines, ending outside quotes unless a quote stands alone, as in 5" of rain."""
    block = _read_lines(file, _BLOCK)
    if '"' in block and block.count('"') % 2:
        for _ in range(100):
            block += (line := _read_lines(file, 0))
            if not line or line.count('"') % 2:
                break
    return block
