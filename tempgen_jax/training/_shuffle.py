"""A random order of a traced number of items, computed one position at a time."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int, UInt32

_ROUNDS = 16


def shuffled(
    salt: UInt32[Array, ""], position: Int[Array, "*shape"], count: Int[Array, ""]
) -> Int[Array, "*shape"]:
    """The item at `position` of an endless sequence of permutations of `range(count)`.

    This is the swap-or-not shuffle of Hoang, Morris and Rogaway (2012). Unlike a sort it needs no
    array of length `count`, so the order is the same however the series is padded.
    """
    size = jnp.maximum(count, 1).astype(jnp.uint32)
    epoch, item = jnp.divmod(position.astype(jnp.uint32), size)
    epoch_salt = _mix(salt + _mix(epoch))

    def swap(round_: Array, item: Array) -> Array:
        round_salt = _mix(epoch_salt + jnp.asarray(round_, jnp.uint32))
        partner = (round_salt % size + size - item) % size
        heads = _mix(round_salt ^ _mix(jnp.maximum(item, partner) + 1)) >> 31
        return jnp.where(heads == 1, partner, item)

    return jax.lax.fori_loop(0, _ROUNDS, swap, item).astype(jnp.int32)


def _mix(x: Array) -> Array:
    """MurmurHash3's finaliser: each input bit flips about half of the output bits."""
    x = (x ^ (x >> 16)) * np.uint32(0x85EBCA6B)
    x = (x ^ (x >> 13)) * np.uint32(0xC2B2AE35)
    return x ^ (x >> 16)
