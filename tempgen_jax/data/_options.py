"""The keywords that override a reader's guesses, and the limits on what is read."""

import io
import numbers
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from tempgen_jax import _checks
from tempgen_jax.errors import DataError, SettingsError

MAX_BYTES = 16 * 2**30  # after unpacking
MAX_LINE = 2**20  # characters
MAX_COLUMNS = 10_000
MAX_VALUES = 500_000_000  # rows x chosen channels
MAX_ENTRIES = 50_000_000  # of a sheet
HEAD_ROWS = 1000  # that guesses are made from
DOWNWARD = "Time must run down the table, one row a step."

_CLEAN: dict[str, Callable[[str, Any], Any]] = {
    "decimal": lambda name, value: _checks.choice(name, value, (".", ",")),
    "blank_rows": lambda name, value: _checks.choice(name, value, ("skip", "missing")),
    "gaps": lambda name, value: _checks.choice(name, value, ("calendar", "missing", "close")),
    "repeats": lambda name, value: _checks.choice(name, value, ("first", "last", "mean")),
    "time_axis": lambda name, value: _checks.whole(name, value, 0, 1),
    "header": lambda _, value: _checks.whole("header (a line number)", value),
    "footer": lambda name, value: _checks.whole(name, value, 0, 1000),
    **dict.fromkeys(("dayfirst", "partial"), _checks.flag),
    **dict.fromkeys(("sheet", "key"), lambda _, value: str(value)),  # a sheet may be called 2024
    **dict.fromkeys(("time", "id"), lambda name, value: as_names(name, value)),
}


@dataclass(frozen=True)
class Options:
    """What the user said about a table. None leaves the choice to the reader."""

    encoding: str | None = None
    sep: str | None = None
    header: int | bool | None = None
    footer: int | None = None
    blank_rows: str | None = None
    decimal: str | None = None
    missing: Any = None
    time: Any = None
    dayfirst: bool | None = None
    date_format: str | None = None
    gaps: str | None = None
    repeats: str | None = None
    where: Mapping[str, Any] = field(default_factory=dict)
    id: Any = None
    sheet: str | None = None
    key: str | None = None
    time_axis: int | None = None
    partial: bool = False

    def __post_init__(self) -> None:
        for name, clean in _CLEAN.items():
            value = getattr(self, name)
            if value is not None and not (value is False and name in ("header", "time")):
                object.__setattr__(self, name, clean(name, value))
        if self.encoding is not None:
            try:
                io.TextIOWrapper(io.BytesIO(), self.encoding)
            except (LookupError, TypeError, ValueError):
                raise SettingsError(
                    f"Unknown encoding {self.encoding!r}. Try 'utf-8', 'utf-16' or 'cp1252'."
                ) from None
        if self.sep not in (None, *",;\t |:~^"):
            raise SettingsError(f"sep must be a tab, a space or one of ,;|:~^ not {self.sep!r}.")
        if self.date_format is not None and "%" not in str(self.date_format):
            raise SettingsError(f"date_format looks like '%d/%m/%Y', not {self.date_format!r}.")
        if not isinstance(self.where, Mapping):
            raise SettingsError(f"where looks like {{'site': 'north'}}, not {self.where!r}.")
        if self.missing is None:
            return
        missing = self.missing if isinstance(self.missing, list | tuple | set) else [self.missing]
        if not all(isinstance(item, str | numbers.Real) for item in missing):
            raise SettingsError(f"missing takes numbers and texts, not {self.missing!r}.")
        object.__setattr__(self, "missing", tuple(str(item) for item in missing))


def check_size(values: int = 0, size: int = 0) -> None:
    if values > MAX_VALUES or size > MAX_BYTES:
        found = f"{values:,} values" if values > MAX_VALUES else f"{size / 2**30:,.1f} GiB"
        limits = f"{MAX_VALUES:,} values and {MAX_BYTES / 2**30:g} GiB"
        raise DataError(f"There are {found} or more, and the limits are {limits}. Split the file.")


def check_width(columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise DataError(f"The table is over the limit of {MAX_COLUMNS:,} columns. {DOWNWARD}")


def as_names(setting: str, value: Any) -> list[str]:
    """A name, or several, as a list."""
    names = [value] if isinstance(value, str) else value
    if isinstance(names, list | tuple) and names and all(isinstance(n, str) for n in names):
        return list(names)
    raise SettingsError(f"{setting} must be a column's name or a list of names, not {value!r}.")
