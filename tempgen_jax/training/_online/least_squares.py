"""The best linear forecaster in a ball, which the online learner is measured against."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array

from tempgen_jax.complexity import euclidean
from tempgen_jax.models import Params

_BISECTIONS = 60


def least_squares(like: Params, rows: Array, reach: int, radius: Array | None) -> Params:
    """The best linear weights in the ball: ridge regression, with the least ridge that fits."""
    readout = like["params"]["readout"]
    lags, channels, outputs = readout["kernel"].shape
    count = len(rows) - reach
    design = rows[jnp.arange(count)[:, None] + jnp.arange(lags)].reshape(count, -1)
    if "bias" in readout:
        design = jnp.pad(design, ((0, 0), (0, 1)), constant_values=1)
    # Not the normal equations, which would square the condition number in float32.
    left, singular, right = jnp.linalg.svd(design, full_matrices=False)
    seen = singular > 1e-6 * singular[0]
    pull = jnp.where(seen, singular, 0)[:, None] * (left.T @ rows[reach:, :outputs])

    def solution(ridge: Any) -> Array:
        return pull / jnp.where(seen, singular**2 + ridge, 1)[:, None]

    ridge = 0.0
    if radius is not None:

        def halve(_: int, ends: Array) -> Array:
            middle = ends.mean()
            return ends.at[(euclidean(solution(middle)) <= radius).astype(int)].set(middle)

        ends = jnp.array([0, euclidean(pull) / radius])
        ridge = jax.lax.fori_loop(0, _BISECTIONS, halve, ends)[1]
    weights = right.T @ solution(ridge)
    best = {"kernel": weights[: lags * channels].reshape(lags, channels, outputs)}
    return {"params": {"readout": best | ({"bias": weights[-1]} if "bias" in readout else {})}}
