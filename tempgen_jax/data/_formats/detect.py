"""Which format a file is in, and what the readers of binary formats share."""

import importlib
import re
import warnings
import zipfile
from collections.abc import Generator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tempgen_jax.data._options import MAX_BYTES
from tempgen_jax.errors import DataError, TempgenError

_SUFFIXES = {
    "Excel": (".xlsx", ".xlsm", ".xls"),
    "Parquet": (".parquet", ".pq"),
    "NumPy": (".npy", ".npz"),
    "EDF": (".edf", ".bdf", ".rec"),
}
_REFUSED = {
    rb"\xd0\xcf\x11\xe0": "an old (.xls) or password-protected Excel workbook",
    rb"(?i)(\xef\xbb\xbf)?\s*<(\?xml|!doctype|html|table)\b": "a web page or XML",
    rb"\x89HDF": "an HDF5 file",
    rb"MATLAB \d": "a MATLAB file",
    rb"%PDF-": "a PDF file",
    rb"ARROW1": "an Arrow (Feather) file",
    rb"\x80[\x02-\x05]": "a pickle, which can run code when it is opened",
    rb"BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd|7z\xbc\xaf": "compressed, but not with gzip",
}
_MOST_INFLATION = 100


def detect(path: Path) -> str:
    """The format, by content: "text", "Excel", "Parquet", "NumPy" or "EDF"."""
    with path.open("rb") as file:
        head = file.read(256)
    if head.startswith(b"PK\x03\x04"):
        return _zipped(path)
    if head.startswith(b"PAR1\x15"):
        return "Parquet"
    if head.startswith(b"\x93NUMPY"):
        return "NumPy"
    stamped = re.fullmatch(rb"(\d\d[.:]\d\d[.:]..){2}", head[168:184])
    if head.startswith(b"\xffBIOSEMI") or (
        b"0       ".startswith(head[:8]) and (stamped or named(path) == "EDF")
    ):
        return "EDF"
    for pattern, what in _REFUSED.items():
        if re.match(pattern, head):
            raise _unsupported(what)
    return "text"


def named(path: Path) -> str:
    """The format that the extension stands for."""
    return next((kind for kind, ends in _SUFFIXES.items() if path.suffix.lower() in ends), "text")


def _zipped(path: Path) -> str:
    with guarded("The Excel workbook or zip archive"), zipfile.ZipFile(path) as archive:
        members = archive.infolist()
    names = {member.filename for member in members}
    size = sum(member.file_size for member in members)
    if size > min(MAX_BYTES, max(2**30, _MOST_INFLATION * path.stat().st_size)):
        raise DataError(
            f"The archive unpacks to {size / 2**30:,.1f} GiB, over the limit of 1 GiB or "
            f"{_MOST_INFLATION} times its size, and {MAX_BYTES / 2**30:g} GiB in all. "
            "Save the data uncompressed, or split it."
        )
    if "xl/workbook.bin" in names:
        raise _unsupported("a binary Excel workbook (.xlsb)")
    if any(name.startswith("xl/") for name in names):
        return "Excel"
    if any(name.endswith(".npy") for name in names):
        return "NumPy"
    if "content.xml" in names:
        raise _unsupported("an OpenDocument file (.ods)")
    raise DataError("This is a zip archive. Unpack it, and give the path of a file inside.")


def _unsupported(what: str) -> DataError:
    return DataError(f"This is {what}. Save the table as .xlsx, CSV or Parquet.")


def library(module: str, extra: str, task: str) -> Any:
    """The optional module that `task` needs, or an error with the line that installs it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise DataError(
            f"{task} needs the {extra} extra. "
            f'In a clone of the project, run: pip install ".[{extra}]"'
        ) from error


@contextmanager
def guarded(what: str) -> Generator[None]:
    """Turn whatever a library raises on a damaged file, even a bare Exception, into a DataError."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about styles, or faults that are checked for here
            yield
    except TempgenError:
        raise
    except FileNotFoundError as error:
        name = Path(error.filename or str(error)).name
        raise DataError(f"{what}'s file {name} is missing from its folder.") from error
    except MemoryError as error:
        raise DataError(f"{what} does not fit in memory. Split it.") from error
    except Exception as error:
        cause = " ".join(f"{type(error).__name__}: {error}".split())[:200]
        raise DataError(f"{what} is cut short or garbled ({cause}). Copy it again.") from error
