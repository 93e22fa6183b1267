"""Losses, each from the errors on all channels to one number per target."""

from collections.abc import Callable

import jax.numpy as jnp
import optax
from jaxtyping import Array, Float

Loss = Callable[[Float[Array, "targets channels"]], Float[Array, " targets"]]

LOSSES: dict[str, Loss] = {
    "squared": lambda error: jnp.sum(error**2, axis=-1),
    "absolute": lambda error: jnp.sum(jnp.abs(error), axis=-1),
    "huber": lambda error: jnp.sum(optax.huber_loss(error), axis=-1),
    # In [0, 1] and 1-Lipschitz, which is what the bounds need.
    "clipped": lambda error: jnp.minimum(1, jnp.sum(error**2, axis=-1) / 4),
}
