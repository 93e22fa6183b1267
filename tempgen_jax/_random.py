"""Random draws that depend on a key and a name, never on a shape or a place in a grid."""

import zlib
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

_BLOCK = 256  # part of what a seed means: another size would draw other numbers


def stream(key: PRNGKeyArray, name: str) -> PRNGKeyArray:
    """The key of the stream called `name`."""
    return jax.random.fold_in(key, np.uint32(zlib.crc32(name.encode())))


def rows(
    key: PRNGKeyArray, length: int, width: int, draw: Callable[..., Array] = jax.random.normal
) -> Float[Array, "length width"]:
    """Independent rows, of which the first k are the same whatever `length` is."""

    def block(index: Array) -> Array:
        return draw(jax.random.fold_in(key, index), (_BLOCK, width), dtype=jnp.float32)

    blocks = jax.vmap(block)(jnp.arange(-(-length // _BLOCK), dtype=jnp.uint32))
    return blocks.reshape(-1, width)[:length]
