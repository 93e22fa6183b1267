"""The states of unfinished trials, as named arrays, on their way to and from a store."""

import hashlib
import io
from collections.abc import Mapping
from typing import Any

import numpy as np

from tempgen_jax.sweeps._store.shards import as_npz
from tempgen_jax.training import State

Arrays = dict[str, np.ndarray]

_CHECKSUM_BYTES = 64


def as_arrays(leaves: list[Any]) -> Arrays:
    """Bytes, since npz knows no bfloat16, named so that they cannot pass for another state's."""
    return {
        _name(i, leaf): np.ascontiguousarray(leaf).reshape(-1).view(np.uint8)
        for i, leaf in enumerate(leaves)
    }


def as_leaves(arrays: Arrays, like: list[Any]) -> list[Any] | None:
    """The state that `as_arrays` was given, or None if it is not of the shapes of `like`."""
    names = [_name(i, leaf) for i, leaf in enumerate(like)]
    if list(arrays) != names:
        return None
    return [arrays[k].view(x.dtype).reshape(x.shape) for k, x in zip(names, like, strict=True)]


def sealed(trial: str, arrays: Mapping[str, np.ndarray]) -> bytes:
    """A state's file: an npz, and then a checksum."""
    content = as_npz(arrays)
    return content + _checksum(trial, content)


def unsealed(trial: str, file: bytes) -> Arrays | None:
    """The reverse of `sealed`, or None if any byte has changed."""
    content, checksum = file[:-_CHECKSUM_BYTES], file[-_CHECKSUM_BYTES:]
    if checksum != _checksum(trial, content):
        return None
    with np.load(io.BytesIO(content)) as arrays:
        return dict(arrays)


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


def _checksum(trial: str, content: bytes) -> bytes:
    # With the fields, since a version that lays a state out otherwise may have the same shapes.
    checksum = hashlib.sha256(" ".join([trial, *State.__annotations__]).encode())
    checksum.update(content)
    return checksum.hexdigest().encode()


def _name(index: int, leaf: Any) -> str:
    return " ".join(map(str, (index, leaf.dtype, *leaf.shape)))
