"""`read` and `columns`: from a path to the reader of its format."""

import dataclasses
import os
from collections.abc import Hashable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypedDict, Unpack

from tempgen_jax import _checks
from tempgen_jax.data._channels import positions
from tempgen_jax.data._names import find_each, spelled
from tempgen_jax.data._options import as_names
from tempgen_jax.data._series import Scaling, Series, SplitBy
from tempgen_jax.data._splitting import split_note
from tempgen_jax.data._steps import Step

if TYPE_CHECKING:
    import pandas as pd

_SERIES_SETTINGS = ("rate", "stride", "test_fraction", "buffer", "preprocess", "scaling")
_SERIES_SETTINGS += ("target", "exclude", "labels", "split_by")


_Names = str | Sequence[str]


class Overrides(TypedDict, total=False):
    """The keywords of `read`, which describes them. None is as if one were left out."""

    encoding: str | None
    sep: str | None
    header: int | Literal[False] | None
    footer: int | None
    blank_rows: Literal["skip", "missing"] | None
    decimal: Literal[".", ","] | None
    missing: str | float | Sequence[str | float] | None
    time: _Names | Literal[False] | None
    dayfirst: bool | None
    date_format: str | None
    gaps: Literal["calendar", "missing", "close"] | None
    repeats: Literal["first", "last", "mean"] | None
    where: Mapping[str, Hashable] | None
    id: _Names | None
    sheet: str | int | None
    key: str | None
    time_axis: Literal[0, 1] | None
    partial: bool | None
    rate: float | None
    stride: int | None
    test_fraction: float | None
    buffer: int | None
    preprocess: Step | str | Sequence[Step | str] | None
    scaling: Scaling | None
    target: _Names | None
    exclude: _Names | None
    labels: bool | None
    split_by: SplitBy | None


def read(
    path: "str | os.PathLike[str] | pd.DataFrame | pd.Series",
    column: str | Sequence[str] | None = None,
    **overrides: Unpack[Overrides],
) -> Series:
    """Read a recording from text (gzipped too), Excel, Parquet, NumPy, WFDB, EDF or pandas.

    Each guess about the file is listed in `notes`, with the keyword that overrides it. Where a
    file can be read in two ways, it is refused with the cause.

    Args:
        path: A local file, whose format is told by its content, or a pandas object, whose index is
            the time. A WFDB record may be named with or without ".hea", ".dat" or ".mat".
            `partial=True` reads the whole records of an EDF file that is cut short.
        column: The signal's name in any letter case, or a list of names. "#2" is the second
            column. It may be left out when the file has one signal. With `target` or `exclude`,
            leaving it out reads every signal.
        **overrides: `rate`, `stride`, `test_fraction`, `buffer`, `preprocess`, `scaling`, `target`,
            `exclude`, `labels` and `split_by` as in `Series`. A target is read even if `column`
            leaves it out, and one of text is read as labels. For tables:

            - `sheet` of a workbook, and `key` of an npz file.
            - `time_axis`: 1 if each row is a series (of a NumPy array, a channel), or 0.
            - `encoding`, `sep` (" " for any run of spaces) and `decimal` ("." or ",").
            - `header`: its line number from 1, or False. `footer`: how many last lines to drop.
            - `blank_rows`: "skip" or "missing".
            - `missing`: more numbers or texts that mark a missing value.
            - `time`: the time column or columns, or False to take the rows as they stand.
            - `dayfirst`, or a `date_format` as for `strptime`.
            - `gaps`: holes in the times become NaN within the file's "calendar" (the default),
              NaN everywhere ("missing"), or are ignored ("close").
            - `repeats`: merge rows of one time by "first", "last" or "mean".
            - `where`: {column: value}, to select one series from a long table.
            - `id`: the column or columns that tell a long table's records apart, to read them all.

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
    from tempgen_jax.data._formats import detect  # late, since a Series alone needs no pandas
    from tempgen_jax.data._tables import wide
    from tempgen_jax.data._tables.assemble import to_series
    from tempgen_jax.data._tables.roles import Roles

    given, settings = _sorted(overrides)
    wanted = [] if column is None else as_names("column", column)
    target = as_names("target", settings["target"]) if settings.get("target") else []
    by_role = target or settings.get("exclude")
    with detect.located(path) as (kind, source):
        options = kind.options(given)
        if kind.across(options):
            series = wide.read_rows(kind.read(source, options, [], False), wanted, options)
        elif kind.names is None:
            table = kind.read(source, options, wanted + target, False)
            if "time_axis" not in kind.keywords:
                wide.check_downward(table, options)
            aims = positions("target", target, table.names, "column")
            if by_role:
                signals = Roles(table, aims, options).signals()
                wanted = _with_roles(wanted, table.names, signals, settings)
            series = to_series(table, wanted, options, aims)
        else:
            if by_role:
                names = kind.names(source)
                wanted = _with_roles(wanted, names, range(len(names)), settings)
            series = kind.read(source, wanted, **given)
    if series.class_names:
        settings.setdefault("labels", True)
    if isinstance(path, str | os.PathLike):
        settings["origin"] = Path(path).name
        if not kind.locate and kind is not detect.named(source):
            note = f"The content is {kind.name}, whatever the file's name says."
            settings["notes"] = (note, *series.notes)
    series = dataclasses.replace(series, **settings)
    if len(series.starts) > 1:
        series = dataclasses.replace(series, notes=(*series.notes, split_note(series)))
    return series


def columns(
    path: "str | os.PathLike[str] | pd.DataFrame | pd.Series", **overrides: Unpack[Overrides]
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
    from tempgen_jax.data._formats import detect
    from tempgen_jax.data._tables.roles import Roles
    from tempgen_jax.data._tables.wide import VALUE

    given, _ = _sorted(overrides)
    with detect.located(path) as (kind, source):
        options = kind.options(given)
        if kind.across(options):
            return [VALUE]
        if kind.names is None:
            table = kind.read(source, options, [], True)
            return spelled(Roles(table, [], options).signals(), table.names)
        return spelled(range(len(names := kind.names(source))), names)


def _with_roles(
    wanted: list[str], names: list[str], signals: Iterable[int], settings: dict[str, Any]
) -> list[str]:
    """The columns to read. The roles in `settings` then name channels, and no longer columns."""
    at = {key: positions(key, settings.get(key), names, "column") for key in ("target", "exclude")}
    chosen = find_each(wanted, names) or sorted({*signals, *at["target"]})
    chosen += [i for i in at["target"] if i not in chosen]
    kept = [names[i] for i in chosen]
    for key, found in at.items():
        settings[key] = spelled([chosen.index(i) for i in found if i in chosen], kept)
    return spelled(chosen, names)


def _sorted(keywords: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The keywords for the reader, and those for the `Series`."""
    for name in keywords:
        _checks.choice("keyword", name, Overrides.__annotations__)
    given = {name: value for name, value in keywords.items() if value is not None}
    return given, {name: given.pop(name) for name in _SERIES_SETTINGS if name in given}
