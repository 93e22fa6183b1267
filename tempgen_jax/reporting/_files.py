"""Write a run's files whole or not at all, in forms that other programs read safely."""

import dataclasses
import json
import math
import os
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from tempgen_jax import _checks
from tempgen_jax.errors import StoreError

_FORMULA_STARTS = ("=", "+", "-", "@")


def writable_folder(path: str | os.PathLike[str]) -> Path:
    """`path` as a folder that exists and takes files, so that a run fails before it trains."""
    folder = Path(path)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        reason = "it is a file" if isinstance(error, FileExistsError) else error.strerror
        raise StoreError(f"Cannot write to {folder}: {reason}. Choose another folder.") from None
    return folder


def write_bytes(path: Path, content: bytes) -> None:
    """Replace `path` in one step, so that an interrupted run leaves the old file."""
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        partial.write_bytes(content)
        partial.replace(path)
    except OSError as error:
        raise StoreError(f"Cannot write {path}: {error.strerror}.") from None
    finally:
        partial.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    """Replace `path` with UTF-8 text. A file name that is not UTF-8 gets question marks."""
    write_bytes(path, text.encode("utf-8", errors="replace"))


def strict_json(content: Any) -> str:
    """JSON that any parser accepts: NaN and the infinities become null."""
    return json.dumps(_finite(content), indent=2, ensure_ascii=False, allow_nan=False) + "\n"


def spreadsheet_csv(table: pd.DataFrame) -> str:
    """CSV in which no text can run as a formula. Numbers keep every digit and their sign."""
    safe = table.copy()
    for name in table.columns:
        if not pd.api.types.is_numeric_dtype(table[name]):
            safe[name] = table[name].astype(object).map(_as_text)
    # With this line ending the writer quotes both CR and LF, so that neither starts a row.
    return safe.rename(columns=_as_text).to_csv(index=False, lineterminator="\r\n")


def _as_text(value: Any) -> Any:
    if isinstance(value, str) and value.lstrip().startswith(_FORMULA_STARTS):
        return f"'{value}"
    return value


def _finite(value: Any) -> Any:
    value = _checks.plain(value)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        value = dataclasses.asdict(value)
    if isinstance(value, Mapping):
        return {str(key): _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if value is None or isinstance(value, int | str) else str(value)
