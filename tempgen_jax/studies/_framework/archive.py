"""Save and load the archive of a run: one JSON file, with its tables column by column."""

import json
import math
import re
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from tempgen_jax.caveats import Cause, Caveat, as_caveat
from tempgen_jax.errors import StoreError
from tempgen_jax.reporting import write_text
from tempgen_jax.studies._framework.study import Archive
from tempgen_jax.sweeps import checked_json

FILE = "record.json"
DAMAGE = (ValueError, LookupError, TypeError, AttributeError)  # what a changed key can cause
# Formats 1 and 2 hold each warning as text, and too few cosines. Format 1 lacks "details".
_FORMAT = 3
_TABLES = ("tables", "details")
_TABLE = {str: {"floats": bool, "values": list}}
_FORMAT_1 = {
    "format": int,
    "study": str,
    "tables": {str: _TABLE},
    "context": dict,
    "settings": dict,
    "warnings": [str],
    "info": {"versions": {str: str}, "devices": str, "fallbacks?": [str]},
}
_SHAPES = {1: _FORMAT_1, 2: _FORMAT_1 | {"details": ({str: _TABLE}, type(None))}}
# The words of formats 1 and 2 for the causes that an analysis may also warn of.
_OLD_WORDS = {
    Cause.DIVERGED: "trials diverged",
    Cause.COLLAPSED: "collapsed to a constant",
    Cause.UNDERFITTED: "The model loses to",
    Cause.UNRELIABLE_N_EFF: "N_eff.* is unreliable",
}


def save(archive: Archive, folder: Path) -> None:
    """Write the archive. Every float comes back exactly."""
    content = {"format": _FORMAT, **vars(archive)}
    del content["vouched"]
    content["warnings"] = [as_caveat(one).to_json() for one in archive.warnings]
    for kind in _TABLES:
        if content[kind] is not None:
            content[kind] = {
                name: {column: _encode(table[column]) for column in table.columns}
                for name, table in content[kind].items()
            }
    write_text(folder / FILE, checked_json.dumps(content) + "\n")


def load(folder: Path) -> Archive:
    """The archive that a run left in `folder`."""
    path = folder / FILE
    try:
        content = json.loads(path.read_bytes())
        if (version := content["format"]) > _FORMAT:
            raise StoreError(f"{path} has the newer format {version}. Upgrade tempgen_jax.")
        verified = checked_json.verify(content)
        if not (verified or checked_json.fits(content, _SHAPES[version])):
            raise ValueError("a key is missing, unknown or of the wrong type")
        del content["format"]
        content["warnings"] = list(
            map(_from_text if version < 3 else as_caveat, content["warnings"])
        )
        for kind in _TABLES:
            if content.get(kind) is not None:
                content[kind] = {
                    name: pd.DataFrame({key: _decode(**saved) for key, saved in table.items()})
                    for name, table in content[kind].items()
                }
        return Archive(**content, vouched=verified)
    except StoreError:
        raise
    except (OSError, RecursionError, *DAMAGE) as error:
        raise damaged(folder, error) from None


def damaged(folder: Path, error: Exception) -> StoreError:
    """The error for a record that cannot be used."""
    return StoreError(
        f"Cannot read {folder / FILE} ({type(error).__name__}: {error}). Delete it and repeat the "
        "run, which will reuse the work saved beside it."
    )


def _from_text(text: str) -> Caveat:
    causes = (cause for cause, words in _OLD_WORDS.items() if re.search(words, text))
    return Caveat(text, next(causes, Cause.UNKNOWN))


def _encode(column: Any) -> dict[str, Any]:
    if column.dtype.kind == "f":  # JSON has no NaN or infinity, but float() reads their names
        values = column.to_numpy(float, na_value=np.nan).tolist()
        return {"floats": True, "values": [x if math.isfinite(x) else str(x) for x in values]}
    return {"floats": False, "values": column.astype(object).where(column.notna(), None).tolist()}


def _decode(floats: bool, values: list[Any]) -> Any:
    return np.array(values, dtype=float) if floats else values
