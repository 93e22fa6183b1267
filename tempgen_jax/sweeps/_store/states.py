"""The states of unfinished trials, as named arrays, on their way to and from a store."""

import io
from collections.abc import Mapping
from typing import Any

import numpy as np

from tempgen_jax.sweeps._store.shards import as_npz

Arrays = dict[str, np.ndarray]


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


def _name(index: int, leaf: Any) -> str:
    return " ".join(map(str, (index, leaf.dtype, *leaf.shape)))
