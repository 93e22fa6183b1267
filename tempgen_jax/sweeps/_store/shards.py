"""A shard: one batch's results in one npz file, named after its checksum."""

import collections
import hashlib
import io
import json
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from tempgen_jax.models import Params
from tempgen_jax.sweeps._store.files import write_atomically


class Finished(NamedTuple):
    """A trial's result."""

    id: str
    columns: dict[str, Any]
    arrays: Mapping[str, np.ndarray]
    weights: Params | None


def pack(finished: list[Finished], environment: dict[str, Any]) -> bytes:
    """A shard. The member "index" is JSON, and each trial's weights are one flat array.

    The trials' arrays of one name lie end to end in the member "array NAME".
    """
    index: dict[str, Any] = {"environment": environment, "trials": {}}
    members, named, ends = {}, collections.defaultdict(list), collections.Counter()
    for trial in finished:
        entry: dict[str, Any] = {"columns": trial.columns, "arrays": {}}
        index["trials"][trial.id] = entry
        for name, array in trial.arrays.items():
            entry["arrays"][name] = [ends[name], array.shape]
            ends[name] += array.size
            named[f"array {name}"].append(array.ravel())
        if trial.weights is not None:
            leaves = jax.tree.leaves_with_path(trial.weights)
            entry["weights"] = [[[key.key for key in path], x.shape] for path, x in leaves]
            flat = [x.ravel().astype(np.promote_types(x.dtype, np.float32)) for _, x in leaves]
            members[trial.id] = np.concatenate(flat) if flat else np.zeros(0, np.float32)
    members |= {name: np.concatenate(parts) for name, parts in named.items()}
    return as_npz({"index": np.frombuffer(json.dumps(index).encode(), np.uint8)} | members)


def as_npz(arrays: Mapping[str, Any]) -> bytes:
    """The content of an npz file."""
    buffer = io.BytesIO()
    np.savez(buffer, **arrays)
    return buffer.getvalue()


def read_arrays(path: Path, name: str) -> dict[str, np.ndarray] | None:
    """The array called `name` of each trial that has one, or None if the shard is damaged."""
    if (index := read_index(path)) is None:
        return None
    with np.load(path) as shard:
        flat = shard[f"array {name}"]
    places = {trial: entry["arrays"].get(name) for trial, entry in index["trials"].items()}
    return {
        trial: flat[place[0] : place[0] + math.prod(place[1])].reshape(place[1])
        for trial, place in places.items()
        if place
    }


def write_shard(folder: Path, shard: bytes) -> Path:
    """Save what `pack` made."""
    path = folder / f"{_name(hashlib.sha256(shard))}.npz"
    write_atomically(path, shard)
    return path


def read_index(path: Path) -> dict[str, Any] | None:
    """A shard's environment and trials, or None if any byte of the file has changed."""
    with path.open("rb") as file:
        if _name(hashlib.file_digest(file, "sha256")) != path.stem:
            return None
    with np.load(path) as shard:
        return json.loads(shard["index"].tobytes())


def read_weights(path: Path, trial: str) -> Params | None:
    """A trial's weights as nested dicts, or None if the shard is damaged."""
    if (index := read_index(path)) is None:
        return None
    with np.load(path) as shard:
        flat = shard[trial]
    params: dict[str, Any] = {}
    for (*parents, name), shape in index["trials"][trial]["weights"]:
        node = params
        for parent in parents:
            node = node.setdefault(parent, {})
        leaf, flat = np.split(flat, [np.prod(shape, dtype=int)])
        node[name] = leaf.reshape(shape)
    return params


def _name(checksum: Any) -> str:
    return checksum.hexdigest()[:32]
