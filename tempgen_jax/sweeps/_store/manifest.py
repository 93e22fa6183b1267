"""A store's manifest: which experiment it holds, and which rows its table has."""

import json
import re
from pathlib import Path
from typing import Any

from tempgen_jax._windows import Task, as_horizon
from tempgen_jax.caveats import as_caveat
from tempgen_jax.data import Undoing, as_steps, undoing
from tempgen_jax.errors import StoreError
from tempgen_jax.models import is_ours
from tempgen_jax.sweeps import checked_json
from tempgen_jax.sweeps._design.cells import Experiment, row_key
from tempgen_jax.sweeps._design.grid import PARTS
from tempgen_jax.sweeps._design.identity import Description, added_defaults, describe, digest
from tempgen_jax.sweeps._design.sources import Recorded
from tempgen_jax.sweeps._store import before_checksums

Manifest = dict[str, Any]

FORMAT = 3
_KIND = "tempgen_jax store"


def read_manifest(path: Path) -> Manifest:
    """The manifest at `path`, if this version can read it."""
    damaged = StoreError(
        f"{path} is damaged. Delete that one file and run the same sweep again: the finished "
        "trials are in the shards, and will be found."
    )
    try:
        manifest = json.loads(path.read_bytes())
    except (ValueError, RecursionError):
        raise damaged from None
    found = manifest if isinstance(manifest, dict) else {}
    if found.get("kind") != _KIND:
        if {"labelled", "axes", "cells"} <= found.keys():
            raise damaged
        raise StoreError(f"{path} belongs to something else. Choose another folder for the store.")
    version = manifest.get("format")
    if isinstance(version, int) and version > FORMAT:
        raise StoreError(
            f"The store {path.parent} has format {version}, and this version of tempgen_jax reads "
            f"up to format {FORMAT}. Upgrade tempgen_jax."
        )
    try:
        intact = checked_json.verify(manifest) or before_checksums.is_intact(manifest)
    except ValueError:
        intact = False
    if not intact or version not in range(1, FORMAT + 1):
        raise damaged
    return manifest if version == FORMAT else _migrated(manifest)


def _migrated(manifest: Manifest) -> Manifest:
    """Formats 1 and 2 leave 20 epochs unsaid. Format 1 has no fingerprints of code."""
    training = manifest["base"]["training"]
    if training.get("epochs") is None and training.get("steps") is None:
        training = training | {"epochs": 20}
    base = manifest["base"] | {"training": training}
    # Format 2 took an excluded target of whole numbers for labels, and named its trials so.
    sources = [(None, base.get("source", {})), *manifest["labelled"]["source"].items()]
    guessed = [label for label, source in sources if _may_have_had_labels(source)]
    return {"code": {}} | manifest | {"format": FORMAT, "base": base, "guessed_labels": guessed}


def _may_have_had_labels(source: Description) -> bool:
    target = source.get("target", ())
    return len(target) == 1 and target[0] in source["exclude"] and source["labels"] is None


def manifest_of(experiment: Experiment, code: dict[str, Any], measures: Any = ()) -> Manifest:
    """The manifest of a store that holds `experiment` alone, with those fingerprints."""
    task = experiment.cells[0].task
    sources = {cell.source for cell in experiment.cells if isinstance(cell.source, Recorded)}
    base, labelled = {}, {"source": {}, "model": {}}
    for (part, label), item in experiment.given.items():
        (base if label is None else labelled[part])[part if label is None else label] = describe(
            item
        )
    return {
        "kind": _KIND,
        "format": FORMAT,
        "base": {part: base[part] for part in PARTS if part in base},
        "labelled": labelled,
        "axes": experiment.axes,
        "cells": [cell.row | {"seeds": experiment.seeds} for cell in experiment.cells],
        "warnings": [caveat.to_json() for caveat in experiment.warnings],
        "layouts": {s.layout_name: s.layout for s in sources if s.layout},
        "code": code,
        "measures": dict(measures),
        "guessed_labels": [],
        "task": task_json(task),
    } | _for_forecasters(experiment)


def _for_forecasters(experiment: Experiment) -> Manifest:
    """What makes a forecaster of a trial's weights. Cells share their preparations."""
    preparations, names, forecasters = {}, {}, {}
    for cell in experiment.cells:
        source = cell.source
        key = source.split(cell.training) if isinstance(source, Recorded) else len(source.predicted)
        if key not in names:
            content = source.preparation(cell.training).to_json()
            names[key] = digest(content)
            preparations[names[key]] = content
        forecasters[cell.identity] = {
            "preparation": names[key],
            "task": task_json(cell.task),
            "built_in": is_ours(cell.model),
        }
    return {"preparations": preparations, "forecasters": forecasters}


def task_json(task: Task) -> list[Any]:
    """As plain data."""
    horizon, targets = task.horizon, task.targets and list(task.targets)
    return [task.inputs, list(task.leads) if task.lead_axis else horizon, targets, task.classes]


def task_from(content: list[Any]) -> Task:
    """The reverse of `task_json`."""
    inputs, horizon, targets, classes = content
    return Task(inputs, as_horizon(horizon), targets and tuple(targets), classes)


def undoing_of(cell: dict[str, Any]) -> Undoing | None:
    """`Cell.undoing`, for a cell of the manifest. That writes a range as its text."""
    source, horizon = cell.get("source", {}), cell.get("training", {}).get("horizon", 1)
    labels = source.get("labels") or "cross_entropy" in str(cell.get("training", {}).get("loss"))
    if source.get("type") != "Series" or labels:
        return None
    leads = range(*map(int, re.findall(r"\d+", horizon))) if isinstance(horizon, str) else horizon
    leads = [leads] if isinstance(leads, int) else leads
    found = undoing(as_steps(source["preprocess"]), source["stride"], leads)
    return found if found.steps else None


def first_task(manifest: Manifest) -> Task | None:
    """The task on which the store first probed a user's code."""
    return task_from(manifest["task"]) if "task" in manifest else None


def merged(old: Manifest, new: Manifest) -> Manifest:
    """`old` extended by `new`, which has passed `check_settings`."""

    def key(cell: dict[str, Any]) -> str:
        # An N_eff that nobody asked for is an estimate, which a later version may improve.
        return row_key(cell if "n_eff" in old["axes"] + new["axes"] else cell | {"n_eff": None})

    cells = {key(cell): cell for cell in old["cells"]}
    for cell in new["cells"]:
        seeds = cells.get(key(cell), {"seeds": []})["seeds"] + cell["seeds"]
        cells[key(cell)] = cell | {"seeds": list(dict.fromkeys(seeds))}
    return new | {
        "base": _first(old["base"], new["base"]),
        "labelled": {
            part: _first(old["labelled"][part], new["labelled"][part]) for part in new["labelled"]
        },
        "axes": list(dict.fromkeys(old["axes"] + new["axes"])),
        "cells": list(cells.values()),
        "warnings": [
            *{as_caveat(each): each for each in old["warnings"] + new["warnings"]}.values()
        ],
        **{key: old.get(key, {}) | new[key] for key in ("layouts", "preparations", "forecasters")},
        **{key: old.get(key, {}) | new[key] for key in ("code", "measures")},
        "task": old.get("task", new["task"]),
        "guessed_labels": old["guessed_labels"],
    }


def axis_value(cell: dict[str, Any], axis: str) -> Any:
    """The value that a cell of the manifest has on `axis`, or None if it has no such setting."""
    if axis in ("arm", "source", "model"):
        return cell["labels"].get(axis)
    if axis in cell.get("names", ()):
        return cell["names"][axis]
    prefix, _, field = axis.rpartition(".")
    parts = [cell[part] for part in ([prefix] if prefix else PARTS)]
    parts.sort(key=lambda part: field in added_defaults(part["type"]))  # as in formats 1 and 2
    parts = [added_defaults(part["type"]) | part for part in parts]
    value = next((part[field] for part in parts if field in part), None)
    return json.dumps(value) if isinstance(value, list | dict) else value  # so that it groups


def _first(old: dict[str, Description], new: dict[str, Description]) -> dict[str, Description]:
    """The descriptions that came first, less those by a source hash, which has now been checked."""
    return old | {key: new[key] for key in new if key not in old or "code" in old[key]}
