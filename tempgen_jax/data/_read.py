"""`read`: from a path to the reader of its format."""

import dataclasses
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tempgen_jax import _checks
from tempgen_jax.data._options import Options, as_names
from tempgen_jax.data._series import Series
from tempgen_jax.errors import DataError, SettingsError

_SERIES_SETTINGS = ("rate", "stride", "test_fraction", "buffer", "preprocess", "scaling")


def read(
    path: str | os.PathLike[str], column: str | Sequence[str] | None = None, **overrides: Any
) -> Series:
    """Read a recording from delimited text (gzipped too) or a WFDB record.

    Each guess about the file is listed in `notes`, with the keyword that overrides it. Where a
    file can be read in two ways, it is refused with the cause.

    Args:
        path: A local file. A WFDB record may be named with or without ".hea" or ".dat".
        column: The signal's name in any letter case, or a list of names. "#2" is the second
            column. It may be left out when the file has one signal.
        **overrides: `rate`, `stride`, `test_fraction`, `buffer`, `preprocess` and `scaling` as in
            `Series`. For text:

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
    if not isinstance(path, str | os.PathLike):
        raise SettingsError(
            f"read takes a path, not a {type(path).__name__}. For an array, use tg.Series(values)."
        )
    known = [*(field.name for field in dataclasses.fields(Options)), *_SERIES_SETTINGS]
    for name in overrides:
        _checks.choice("keyword", name, known)
    overrides = {name: value for name, value in overrides.items() if value is not None}
    settings = {name: overrides.pop(name) for name in _SERIES_SETTINGS if name in overrides}
    wanted = [] if column is None else as_names("column", column)
    if "://" in str(path):
        raise DataError(f"{path} is an address. Download the file, and give its path.")
    file = Path(os.path.expanduser(path))  # noqa: PTH111 (Path's raises on Excel's ~$ files)
    try:
        series = _read_file(file, wanted, overrides)
    except DataError as error:
        raise DataError(f"{file.name or file}: {error}") from error.__cause__
    except OSError as error:
        raise DataError(f"Cannot read {file}: {error.strerror or error}.") from error
    return dataclasses.replace(series, origin=file.name, **settings)


def _read_file(file: Path, wanted: list[str], overrides: dict[str, Any]) -> Series:
    # Imported here, so that a Series made from an array does not load pandas.
    from tempgen_jax.data import _table, _text, _wfdb

    record = _wfdb.find_record(file)
    if record is not None:
        if overrides:
            raise SettingsError(f"{', '.join(overrides)} cannot be set for a WFDB record.")
        return _wfdb.read_record(record, wanted)
    options = Options(**overrides)
    if not file.exists():
        raise DataError(f"There is no such file or WFDB record in {file.absolute().parent}.")
    if not file.is_file():
        raise DataError("This is a folder or a pipe. Give the path of a file.")
    if file.suffix.lower() == ".edf":
        raise DataError("This is an EDF file, not delimited text. Save the signals as CSV.")
    return _table.to_series(_text.TextTable(file, wanted, options), wanted, options)
