"""A logarithm that is as exact on every device. A TPU's own is too coarse for an upper bound."""

import math

import jax
import jax.numpy as jnp
from jaxtyping import Array


@jax.custom_jvp
def log(x: Array) -> Array:
    """The natural log of x >= 0, from its exact exponent and a series. Its slope at 0 is 0."""
    mantissa, exponent = jnp.frexp(x)
    low = mantissa < math.sqrt(0.5)
    mantissa = jnp.where(low, 2 * mantissa, mantissa)
    ratio, series = (mantissa - 1) / (mantissa + 1), 0
    for power in range(jnp.finfo(x.dtype).bits // 6 * 2 + 1, 0, -2):  # |ratio| < 0.172
        series = series * ratio**2 + 2 / power
    value = (exponent - low).astype(x.dtype) * math.log(2) + ratio * series
    return jnp.where(x == 0, -jnp.inf, jnp.where(jnp.isfinite(x), value, x))


log.defjvps(lambda tangent, _, x: tangent / jnp.where(x == 0, jnp.inf, x))
