"""Losses, each from the errors on all channels to one number per target."""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import optax
from jaxtyping import Array, Float

Loss = Callable[[Float[Array, "targets channels"]], Float[Array, " targets"]]


def clipped_loss(errors: Any) -> Any:
    """min(1, |error|^2 / 4) over the last axis, in the array's own library and precision.

    It lies in [0, 1] and is 1-Lipschitz, which is what the bounds need.
    """
    return ((errors**2).sum(axis=-1) / 4).clip(max=1)


LOSSES: dict[str, Loss] = {
    "squared": lambda error: jnp.sum(error**2, axis=-1),
    "absolute": lambda error: jnp.sum(jnp.abs(error), axis=-1),
    "huber": lambda error: jnp.sum(optax.huber_loss(error), axis=-1),
    "clipped": clipped_loss,
}
