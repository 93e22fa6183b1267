"""Tell whether a manifest from before checksums is intact: by its shape, and by what it repeats."""

from typing import Any

from tempgen_jax.sweeps import checked_json
from tempgen_jax.sweeps._design.grid import PARTS
from tempgen_jax.sweeps._design.identity import Description, added_defaults

_NUMBER = int | float
_CELL = dict.fromkeys(PARTS, dict) | {
    "identity": str,
    "labels": {"arm?": str, "source?": str, "model?": str},
    "n": int,
    "n_eff": _NUMBER,
    "seeds": [int],
}
_FORMAT_1 = {
    "kind": str,
    "format": int,
    "base": {"source?": dict, "model?": dict, "training": dict},
    "labelled": {"source": {str: dict}, "model": {str: dict}},
    "axes": [str],
    "cells": [_CELL],
    "warnings": [str],
}
_LATER = {"names?": {str: str}, "channels?": [str], "units?": ([_NUMBER], type(None))}
_PROBES = "best path gradient large small start training usual decay steps factors".split()  # noqa: SIM905
_FINGERPRINT = dict.fromkeys(("digest", "constants", "by"), str) | {
    "name?": list | dict,
    "outputs": {f"{name}?": [_NUMBER] for name in _PROBES} | {"stated": [_NUMBER]},
}
_FORMAT_2 = _FORMAT_1 | {
    "cells": [_CELL | _LATER | {"n_eff": _NUMBER | None}],
    "code": {str: _FINGERPRINT},
    "task": [(int, [int], type(None))],
}


def is_intact(manifest: dict[str, Any]) -> bool:
    """Whether nothing shows damage. Every cell repeats the settings that it was varied from."""
    first = manifest.get("format") == 1
    if not checked_json.fits(manifest, _FORMAT_1 if first else _FORMAT_2):
        return False
    if not first and len(manifest["task"]) != 4:
        return False
    for cell in manifest["cells"]:
        for part in PARTS:
            label = cell["labels"].get(part)
            given = manifest["base"] if label is None else manifest["labelled"][part]
            origin = given.get(part if label is None else label, {})
            free = {axis.removeprefix(f"{part}.") for axis in manifest["axes"]}
            if not _agree(origin, cell[part], free, first):
                return False
    return True


def _agree(origin: Description, varied: Description, free: set[str], first: bool) -> bool:
    kind = origin.get("type")
    if not isinstance(kind, str) or varied.get("type") != kind:
        return False
    # A preprocessing axis may bring a rate, and format 2 replaces a hash of the source.
    optional = {"rate"} | (set() if first else {"code"})
    added = added_defaults(kind).keys()
    if not first and not (added & origin.keys() and added & varied.keys()):  # one is from format 1
        optional |= added
    if origin.keys() - optional != varied.keys() - optional:
        return False
    built_in = first and "code" not in origin  # there, no axis mixes numbers with text
    for name in origin.keys() & varied.keys():
        values = origin[name], varied[name]
        kinds = set(map(_kind, values))
        mixed = built_in and kinds == {float, str} and None not in values
        if mixed or (len(kinds) > 1 and name not in free):
            return False
    return kind != "Training" or isinstance(varied.get("steps"), int)


def _kind(value: Any) -> type:
    """A number may stand for None, as where a cell has worked out its steps."""
    return float if isinstance(value, _NUMBER | None) else type(value)
