"""Random draws that depend on a key and a name, never on a shape or a place in a grid."""

import zlib
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from tempgen_jax.errors import SettingsError

_BLOCK = 256  # part of what a seed means: another size would draw other numbers


def stream(key: PRNGKeyArray, name: str) -> PRNGKeyArray:
    """The key of the stream called `name`."""
    return jax.random.fold_in(_checked(key), np.uint32(zlib.crc32(name.encode())))


def rows(
    key: PRNGKeyArray, length: int, width: int, draw: Callable[..., Array] = jax.random.normal
) -> Float[Array, "length width"]:
    """Independent rows, of which the first k are the same whatever `length` is."""

    def block(index: Array) -> Array:
        return draw(jax.random.fold_in(_checked(key), index), (_BLOCK, width), dtype=jnp.float32)

    blocks = jax.vmap(block)(jnp.arange(-(-length // _BLOCK), dtype=jnp.uint32))
    return blocks.reshape(-1, width)[:length]


def _checked(key: PRNGKeyArray) -> PRNGKeyArray:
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
