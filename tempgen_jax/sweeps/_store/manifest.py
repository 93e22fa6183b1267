"""A store's manifest: which experiment it holds, and which rows its table has."""

import json
from pathlib import Path
from typing import Any

from tempgen_jax.errors import StoreError
from tempgen_jax.sweeps._design.cells import Experiment, row_key
from tempgen_jax.sweeps._design.grid import PARTS
from tempgen_jax.sweeps._design.identity import Description

Manifest = dict[str, Any]

FORMAT = 1
_KIND = "tempgen_jax store"
_SHAPE = {"base": dict, "labelled": dict, "axes": list, "cells": list, "warnings": list}


def read_manifest(path: Path) -> Manifest:
    """The manifest at `path`, if this version can read it."""
    try:
        manifest = json.loads(path.read_bytes())
    except ValueError:
        manifest = {"kind": _KIND}
    if not isinstance(manifest, dict) or manifest.get("kind") != _KIND:
        raise StoreError(f"{path} belongs to something else. Choose another folder for the store.")
    version = manifest.get("format")
    if isinstance(version, int) and version > FORMAT:
        raise StoreError(
            f"The store {path.parent} has format {version}, and this version of tempgen_jax reads "
            f"up to format {FORMAT}. Upgrade tempgen_jax."
        )
    if version != FORMAT or not all(isinstance(manifest.get(k), t) for k, t in _SHAPE.items()):
        raise StoreError(
            f"{path} is damaged. Delete that one file and run the same sweep again: the finished "
            "trials are in the shards, and will be found."
        )
    return manifest


def manifest_of(experiment: Experiment) -> Manifest:
    """The manifest of a store that holds `experiment` alone."""
    return {
        "kind": _KIND,
        "format": FORMAT,
        "base": experiment.base,
        "labelled": experiment.labelled,
        "axes": experiment.axes,
        "cells": [cell.row | {"seeds": experiment.seeds} for cell in experiment.cells],
        "warnings": experiment.warnings,
    }


def merged(old: Manifest, new: Manifest, folder: Path) -> Manifest:
    """`old` extended by `new`, which may differ from it only along axes."""
    axes = list(dict.fromkeys(old["axes"] + new["axes"]))
    for part in old["base"].keys() & new["base"].keys():
        _compare(old["base"][part], new["base"][part], part, f"The {part}", axes, folder)
    for part, labelled in new["labelled"].items():
        for label in labelled.keys() & old["labelled"][part].keys():
            what = f"The {part} {label!r}"
            _compare(old["labelled"][part][label], labelled[label], part, what, axes, folder)

    cells = {row_key(cell): cell for cell in old["cells"]}
    for cell in new["cells"]:
        seeds = cells.get(row_key(cell), {"seeds": []})["seeds"] + cell["seeds"]
        cells[row_key(cell)] = cell | {"seeds": list(dict.fromkeys(seeds))}
    return new | {
        "base": new["base"] | old["base"],
        "labelled": {
            part: new["labelled"][part] | old["labelled"][part] for part in new["labelled"]
        },
        "axes": axes,
        "cells": list(cells.values()),
        "warnings": list(dict.fromkeys(old["warnings"] + new["warnings"])),
    }


def axis_value(cell: dict[str, Any], axis: str) -> Any:
    """The value that a cell of the manifest has on `axis`, or None if it has no such setting."""
    if axis in ("arm", "source", "model"):
        return cell["labels"].get(axis)
    prefix, _, field = axis.rpartition(".")
    parts = [prefix] if prefix else PARTS
    value = next((cell[part][field] for part in parts if field in cell[part]), None)
    return json.dumps(value) if isinstance(value, list | dict) else value  # so that it groups


def _compare(
    old: Description, new: Description, part: str, what: str, axes: list[str], folder: Path
) -> None:
    free = {axis.removeprefix(f"{part}.") for axis in axes}
    # A setting that only one side knows came with a later version, and is in the trials' names.
    for name in [name for name in new if name in old and name not in free]:
        if old[name] != new[name]:
            change = {
                "data": "has other data than",
                "code": "has other code than",
            }.get(name, f"has {name} = {new[name]!r}, not the {old[name]!r} of")
            fix = "" if name in ("type", "data", "code") else f", or make {name} an axis"
            raise StoreError(
                f"{what} {change} the one that the store {folder} was made with. Use another "
                f"store{fix}."
            )
