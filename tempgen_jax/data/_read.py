"""`read` and `columns`: from a path to the reader of its format."""

import dataclasses
import os
from collections.abc import Generator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tempgen_jax import _checks
from tempgen_jax.data._formats import detect, edf, wfdb
from tempgen_jax.data._options import Options, as_names
from tempgen_jax.data._series import Series
from tempgen_jax.errors import DataError, SettingsError

if TYPE_CHECKING:
    import pandas as pd

    from tempgen_jax.data._tables.table import Table

_ANY_TABLE = "blank_rows decimal missing time dayfirst date_format gaps repeats where"
_KEYWORDS = {
    "text": f"{_ANY_TABLE} encoding sep header footer",
    "Excel": f"{_ANY_TABLE} sheet header footer",
    "NumPy": f"{_ANY_TABLE} key time_axis",
    "Parquet": _ANY_TABLE,
    "pandas": _ANY_TABLE,
    "EDF": "",
    "WFDB": "",
}
_SERIES_SETTINGS = ("rate", "stride", "test_fraction", "buffer", "preprocess", "scaling")


def read(
    path: "str | os.PathLike[str] | pd.DataFrame | pd.Series",
    column: str | Sequence[str] | None = None,
    **overrides: Any,
) -> Series:
    """Read a recording from text (gzipped too), Excel, Parquet, NumPy, WFDB, EDF or pandas.

    Each guess about the file is listed in `notes`, with the keyword that overrides it. Where a
    file can be read in two ways, it is refused with the cause.

    Args:
        path: A local file, whose format is told by its content, or a pandas object, whose index is
            the time. A WFDB record may be named with or without ".hea" or ".dat".
        column: The signal's name in any letter case, or a list of names. "#2" is the second
            column. It may be left out when the file has one signal.
        **overrides: `rate`, `stride`, `test_fraction`, `buffer`, `preprocess` and `scaling` as in
            `Series`. For tables:

            - `sheet` of a workbook, `key` of an npz file, and an array's `time_axis` (0 or 1).
            - `encoding`, `sep` (" " for any run of spaces) and `decimal` ("." or ",").
            - `header`: its line number from 1, or False. `footer`: how many last lines to drop.
            - `blank_rows`: "skip" or "missing".
            - `missing`: more numbers or texts that mark a missing value.
            - `time`: the time column or columns, or False to take the rows as they stand.
            - `dayfirst`, or a `date_format` as for `strptime`.
            - `gaps`: skipped times become NaN within the file's "calendar" (the default), become
              NaN everywhere ("missing"), or are ignored ("close").
            - `repeats`: merge rows of one time by "first", "last" or "mean".
            - `where`: {column: value}, to select one series from a long table.

    Raises:
        DataError: The file is missing, damaged, ambiguous or over a limit.
        SettingsError: An override is unknown or invalid.

    Example:
        >>> import pathlib, tempfile
        >>> import tempgen_jax as tg
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     path = pathlib.Path(folder, "river.csv")
        ...     _ = path.write_text("Date;Level\\n16.5.2024;2,5\\n14.5.2024;1,5\\n13.5.2024;1")
        ...     series = tg.read(path)
        >>> series.names, series.values.ravel().tolist()
        (('Level',), [1.0, 1.5, nan, 2.5])
    """
    overrides, settings = _sorted(overrides)
    wanted = [] if column is None else as_names("column", column)
    with _located(path, overrides) as (kind, source):
        if kind in ("WFDB", "EDF"):
            series = (wfdb if kind == "WFDB" else edf).read_record(source, wanted)
        else:
            from tempgen_jax.data._tables.assemble import to_series

            options = Options(**overrides)
            with _opened(kind, source, wanted, options) as table:
                series = to_series(table, wanted, options)
    if not isinstance(path, str | os.PathLike):
        return dataclasses.replace(series, **settings)
    notes = series.notes
    if kind not in ("WFDB", detect.named(source)):
        notes = (f"The content is {kind}, whatever the file's name says.", *notes)
    return dataclasses.replace(series, origin=Path(path).name, notes=notes, **settings)


def columns(
    path: "str | os.PathLike[str] | pd.DataFrame | pd.Series", **overrides: Any
) -> list[str]:
    """The names of a file's signals, each of which `read` takes as `column`.

    Times, row counters, IDs and text are left out. Only the header or the first rows are read,
    except of a NumPy file. Columns that share a name are given by position, as in "#2".

    Args:
        path: As for `read`.
        **overrides: As for `read`.

    Example:
        >>> import pandas as pd
        >>> import tempgen_jax as tg
        >>> tg.columns(pd.DataFrame({"No": [1, 2, 3], "rain": [4, 0, 1], "wind": [2, 7, 3]}))
        ['rain', 'wind']
    """
    overrides, _ = _sorted(overrides)
    with _located(path, overrides) as (kind, source):
        if kind in ("WFDB", "EDF"):
            names = (wfdb if kind == "WFDB" else edf).signal_names(source)
            found = range(len(names))
        else:
            from tempgen_jax.data._tables.roles import Roles

            options = Options(**overrides)
            with _opened(kind, source, [], options, head=True) as table:
                names, found = table.names, Roles(table, [], options).signals()
    return [names[i] if names.count(names[i]) == 1 else f"#{i + 1}" for i in found]


def _sorted(keywords: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The keywords for the reader, and those for the `Series`."""
    known = [*(field.name for field in dataclasses.fields(Options)), *_SERIES_SETTINGS]
    for name in keywords:
        _checks.choice("keyword", name, known)
    keywords = {name: value for name, value in keywords.items() if value is not None}
    return keywords, {name: keywords.pop(name) for name in _SERIES_SETTINGS if name in keywords}


@contextmanager
def _located(path: Any, overrides: dict[str, Any]) -> Generator[tuple[str, Any]]:
    """The format and what its reader takes. Errors raised meanwhile get the file's name."""
    if not isinstance(path, str | os.PathLike):
        import pandas as pd

        if isinstance(path, pd.Series):
            path = path.to_frame("x" if path.name is None else path.name)
        if not isinstance(path, pd.DataFrame):
            raise SettingsError(
                f"read takes a path or a pandas object, not a {type(path).__name__}. "
                "For an array, use tg.Series(values)."
            )
        yield _accepting("pandas", overrides), path
        return
    if "://" in str(path):
        raise DataError(f"{path} is an address. Download the file, and give its path.")
    file = Path(os.path.expanduser(path))  # noqa: PTH111 (Path's raises on Excel's ~$ files)
    try:
        record = wfdb.find_record(file)
        if record is None and not file.exists():
            raise DataError(f"There is no such file or WFDB record in {file.absolute().parent}.")
        if record is None and not file.is_file():
            raise DataError("This is a folder or a pipe. Give the path of a file.")
        yield _accepting("WFDB" if record else detect.detect(file), overrides), record or file
    except DataError as error:
        raise DataError(f"{file.name or file}: {error}") from error.__cause__
    except OSError as error:
        raise DataError(f"Cannot read {file}: {error.strerror or error}.") from error


def _accepting(kind: str, overrides: dict[str, Any]) -> str:
    if extra := [name for name in overrides if name not in _KEYWORDS[kind].split()]:
        raise SettingsError(f"{', '.join(extra)} cannot be set for {kind} data. Leave it out.")
    return kind


@contextmanager
def _opened(
    kind: str, source: Any, wanted: list[str], options: Options, head: bool = False
) -> Generator["Table"]:
    # Imported here, so that a Series made from an array does not load pandas.
    from tempgen_jax.data._formats import excel, parquet
    from tempgen_jax.data._formats import numpy as _numpy
    from tempgen_jax.data._tables import frame
    from tempgen_jax.data._text import table as _text

    if kind == "Excel":
        with excel.open_table(source, wanted, options, head) as table:
            yield table
    elif kind == "text":
        yield _text.TextTable(source, wanted, options)
    elif kind == "pandas":
        yield frame.FrameTable(source, options)
    else:
        yield (parquet if kind == "Parquet" else _numpy).open_table(source, options)
