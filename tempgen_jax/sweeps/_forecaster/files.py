"""A saved forecaster: a folder with one JSON file, and the file of arrays that it names."""

import hashlib
import io
import json
import os
import re
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from tempgen_jax.errors import StoreError
from tempgen_jax.sweeps import checked_json
from tempgen_jax.sweeps._store.files import write_atomically
from tempgen_jax.sweeps._store.folder import as_folder
from tempgen_jax.sweeps._store.shards import as_npz

FORMAT = 1
INDEX = "forecaster.json"
_KIND = "tempgen_jax forecaster"
_ARRAYS = re.compile(r"arrays-[0-9a-f]{24}\.npz")


def write(path: Any, content: dict[str, Any], arrays: dict[str, np.ndarray]) -> Path:
    """The JSON is replaced last, so whenever the process dies one whole forecaster is there."""
    folder, packed = as_folder(path, "path"), as_npz(arrays)
    index = {"kind": _KIND, "format": FORMAT, "arrays": _name(packed)} | content
    try:
        folder.mkdir(parents=True, exist_ok=True)
        write_atomically(folder / index["arrays"], packed)
        write_atomically(folder / INDEX, checked_json.dumps(index).encode())
        for old in folder.iterdir():
            if _ARRAYS.fullmatch(old.name) and old.name != index["arrays"]:
                old.unlink()
    except (OSError, StoreError) as error:
        reason = getattr(error.__cause__ or error, "strerror", error)
        reason = "it is a file" if isinstance(error, FileExistsError) else reason
        raise StoreError(f"Cannot write to {folder}: {reason}. Choose another folder.") from error
    return folder


def read(path: Any) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """What `write` was given. `path` may also be the JSON file, or a run's folder."""
    given = as_folder(path, "path")
    places = [given / INDEX, given / "model" / INDEX, *[given] * (given.name == INDEX)]
    if (file := next(filter(os.path.isfile, places), None)) is None:
        raise StoreError(
            f"There is no forecaster at {given}. Give the folder that Forecaster.save wrote, or "
            "the folder model of a `tempgen run forecast`."
        )
    try:
        index = json.loads(file.read_bytes())
        if index["kind"] == _KIND and index["format"] > FORMAT:
            raise StoreError(
                f"The forecaster {file.parent} has format {index['format']}, and this version of "
                f"tempgen_jax reads up to format {FORMAT}. Upgrade tempgen_jax."
            )
        if not checked_json.verify(index) or not _ARRAYS.fullmatch(index["arrays"]):
            raise ValueError
        if _name(packed := (file.parent / index["arrays"]).read_bytes()) != index["arrays"]:
            raise ValueError
        with np.load(io.BytesIO(packed), allow_pickle=False) as arrays:
            return index, dict(arrays)
    except StoreError:
        raise
    except PermissionError as error:
        raise StoreError(f"Cannot read {error.filename}: {error.strerror}.") from None
    except (OSError, ValueError, LookupError, TypeError, RecursionError, zipfile.BadZipFile):
        raise StoreError(
            f"The forecaster {file.parent} is damaged or incomplete. Copy the whole folder again, "
            "or save it again."
        ) from None


def _name(packed: bytes) -> str:
    return f"arrays-{hashlib.sha256(packed).hexdigest()[:24]}.npz"
