"""Random draws that depend on a key and a name, never on a shape or a place in a grid."""

import math
import zlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from tempgen_jax import _checks
from tempgen_jax.errors import SettingsError

_BLOCK = 256  # part of what a seed means: another size would draw other numbers


def key_of(seed: Any) -> PRNGKeyArray:
    """The key of a trial's seed, whatever generator the user has made JAX's default."""
    return jax.random.key(seed, impl="threefry2x32")


def stream(key: PRNGKeyArray, name: str) -> PRNGKeyArray:
    """The key of the stream called `name`."""
    return jax.random.fold_in(checked(key), _codes([name])[0])


def streams(key: PRNGKeyArray, names: Sequence[str]) -> PRNGKeyArray:
    """`stream` for each name. On CPU each separate draw is another loop to compile."""
    return jax.vmap(jax.random.fold_in, (None, 0))(checked(key), _codes(names))


def normals(key: PRNGKeyArray, shapes: Mapping[str, tuple[int, ...]]) -> dict[str, Array]:
    """A standard normal array for each name, which does not depend on the other names."""
    blocks = [-(-math.prod(shape) // _BLOCK) for shape in shapes.values()]

    def block(code: Any, index: Any) -> Array:
        block_key = jax.random.fold_in(jax.random.fold_in(key, code), index)
        return jax.random.normal(block_key, (_BLOCK,), jnp.float32)

    indices = np.concatenate([np.arange(count, dtype=np.uint32) for count in blocks])
    draws = jax.vmap(block)(np.repeat(_codes(list(shapes)), blocks), indices)
    parts = jnp.split(draws, np.cumsum(blocks)[:-1])
    return {
        name: part.ravel()[: math.prod(shape)].reshape(shape)
        for (name, shape), part in zip(shapes.items(), parts, strict=True)
    }


def rows(
    key: PRNGKeyArray, length: int, width: int, draw: Callable[..., Array] = jax.random.normal
) -> Float[Array, "length width"]:
    """Independent rows, of which the first k are the same whatever `length` is."""
    _checks.whole("The length of a path", length, 0, 2**31 - 1)

    def block(index: Array) -> Array:
        return draw(jax.random.fold_in(checked(key), index), (_BLOCK, width), dtype=jnp.float32)

    blocks = jax.vmap(block)(jnp.arange(-(-length // _BLOCK), dtype=jnp.uint32))
    return blocks.reshape(-1, width)[:length]


def checked(key: PRNGKeyArray) -> PRNGKeyArray:
    """`key`, if it is one random key."""
    try:
        single = jax.random.key_data(key).ndim == 1
    except (TypeError, ValueError):
        single = False
    if not single:
        raise SettingsError(
            f"key must be one JAX random key, such as jax.random.key(0), not {key!r}. "
            "For several keys, use jax.vmap."
        )
    return key


def _codes(names: Sequence[str]) -> np.ndarray:
    return np.array([zlib.crc32(name.encode()) for name in names], np.uint32)
