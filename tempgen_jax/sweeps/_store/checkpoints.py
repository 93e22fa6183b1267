"""Checkpoints: the states of unfinished trials, on their way to and from a store.

A file holds the trials of one device. Each leaf of the state is kept as bytes, since npz knows no
bfloat16, under a name that gives its type and its shape in one trial. The last leaf, the random
keys, is left out: it follows from the seed.
"""

import hashlib
import io
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tempgen_jax.sweeps._store.shards import as_npz
from tempgen_jax.training import State

Arrays = dict[str, np.ndarray]

_CHECKSUM_BYTES = 64
_TRIALS = "trials"


def as_arrays(trials: list[str], state: list[np.ndarray]) -> Arrays:
    """The leaves of `state`, which have a row for each trial."""
    raw = [np.ascontiguousarray(leaf).reshape(-1).view(np.uint8) for leaf in state[:-1]]
    return {_TRIALS: np.array(trials)} | dict(zip(_names(state), raw, strict=True))


def restored(state: list[np.ndarray], stored: Sequence[Arrays | None]) -> list[np.ndarray]:
    """`state`, with each lane's checkpoint in its place if it has one of those shapes."""
    state, names = [leaf.copy() for leaf in state], _names(state)
    for lane, arrays in enumerate(stored):
        if arrays is not None and list(arrays) == names:
            for leaf, raw in zip(state, arrays.values(), strict=False):
                leaf[lane] = raw.view(leaf.dtype).reshape(leaf.shape[1:])
    return state


def step_of(arrays: Arrays) -> int:
    """How far one trial's checkpoint has come."""
    return int(next(iter(arrays.values())).view(np.int32)[0])


def curve_of(arrays: Arrays) -> np.ndarray:
    """The training and the validation loss at each of its checks, or NaN at those yet to come."""
    return arrays[next(reversed(arrays))].view(np.float32).reshape(-1, 2)


def as_file(arrays: Arrays) -> tuple[str, list[str], bytes]:
    """A file's name, its trials, and its content: an npz, and then a checksum."""
    trials, content = arrays[_TRIALS].tolist(), as_npz(arrays)
    name = hashlib.sha256(" ".join(trials).encode()).hexdigest()[:32]
    return name, trials, content + _checksum(name, content)


def from_file(name: str, file: bytes) -> dict[str, Arrays]:
    """By trial, what a file holds, or nothing if any byte has changed."""
    content, checksum = file[:-_CHECKSUM_BYTES], file[-_CHECKSUM_BYTES:]
    if checksum != _checksum(name, content):
        return {}
    with np.load(io.BytesIO(content)) as members:
        arrays = dict(members)
    trials = arrays.pop(_TRIALS, np.array([name])).tolist()  # a file may be named after its one
    rows = {key: raw.reshape(len(trials), len(raw) // len(trials)) for key, raw in arrays.items()}
    return {trial: {key: x[at] for key, x in rows.items()} for at, trial in enumerate(trials)}


def encoded(groups: Mapping[str, Mapping[str, np.ndarray]]) -> bytes:
    """Groups of arrays, as bytes for another host."""
    return as_npz({f"{key}:{k}": x for key, group in groups.items() for k, x in group.items()})


def decoded(content: bytes) -> dict[str, Arrays]:
    """The reverse of `encoded`."""
    groups: dict[str, Arrays] = {}
    with np.load(io.BytesIO(content)) as arrays:
        for name, array in arrays.items():
            key, _, member = name.partition(":")
            groups.setdefault(key, {})[member] = array
    return groups


def _checksum(name: str, content: bytes) -> bytes:
    # With the fields, since a version that lays a state out otherwise may have the same shapes.
    checksum = hashlib.sha256(" ".join([name, *State._fields[:-1]]).encode())
    checksum.update(content)
    return checksum.hexdigest().encode()


def _names(state: list[Any]) -> list[str]:
    return [" ".join(map(str, (i, x.dtype, *x.shape[1:]))) for i, x in enumerate(state[:-1])]
