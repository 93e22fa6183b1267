"""What a format declares. A new one is a module with a `FORMAT`, named in `detect.py`."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Any

from tempgen_jax import _checks
from tempgen_jax.data._options import Options, check_size
from tempgen_jax.errors import DataError, SettingsError

_ANY_TABLE = "blank_rows decimal missing time dayfirst date_format gaps repeats where id time_axis"


@dataclass(frozen=True)
class Format:
    """A format of tables, or one that states its signals and their rate, and so has `names`.

    For tables, `read` gives a `Table` from the source, the options, the wanted names, and whether
    the first rows do. Otherwise it gives a `Series` from the path, those names and any `keywords`.
    """

    name: str
    suffixes: str = ""
    keywords: str = ""  # the fields of `Options` that it takes, besides those of any table
    _: KW_ONLY
    read: Callable[..., Any]
    names: Callable[[Path], list[str]] | None = None
    magic: bytes = b""  # a pattern for the first 256 bytes
    weak_magic: bytes = b""  # one that counts only together with a suffix
    member: str = ""  # a pattern for a name in a zip archive
    locate: Callable[[Path], Path | None] | None = None  # for a recording of several files

    def options(self, overrides: dict[str, Any]) -> Options:
        known = f"{self.keywords} {_ANY_TABLE * (self.names is None)}".split()
        if extra := ", ".join(name for name in overrides if name not in known):
            raise SettingsError(f"{extra} cannot be set for {self.name} data. Leave it out.")
        return Options(**overrides)

    def across(self, options: Options) -> bool:
        """Whether each row is a series. A format that lists `time_axis` turns its own table."""
        return options.time_axis == 1 and "time_axis" not in self.keywords


def check_unpacked(values: int, size: int = 0) -> None:
    """Refuse `size` bytes of a binary file, and three float64 copies of its values, if too many."""
    check_size(values, size)
    _checks.memory("Unpacking it", size + 24 * values, "Split the file.", DataError)
