"""The weights of the models that have a closed form."""

import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax.custom_batching import sequential_vmap
from jaxtyping import Array, Bool, Float

from tempgen_jax._windows import Task
from tempgen_jax.models import Model, Params, is_naive, own_channels, unwrapped, weight_shapes

# From a block's number to its inputs, its targets, and which of them are scored.
ReadBlock = Callable[
    [Any],
    tuple[Float[Array, "rows inputs"], Float[Array, "windows *leads C"], Bool[Array, " windows"]],
]


def solve(model: Model, task: Task, read: ReadBlock, blocks: Any, penalty: Any) -> Params:
    """The weights of a linear model, from the first `blocks` blocks that `read` gives.

    `blocks` and `penalty` may be traced. The model's own penalty is ignored, and with None
    generalised cross-validation picks one. Blocks are folded one by one into a triangular factor,
    so memory does not grow with their number.
    """
    like = weight_shapes(model, task)
    if is_naive(model):
        return like
    ridge, shape = unwrapped(model), like["params"]["readout"]["kernel"].shape
    size, outputs = math.prod(shape[:2]) + ridge.bias, math.prod(shape[2:])

    def fold(index: Any, carry: tuple[Array, ...]) -> tuple[Array, ...]:
        inputs, targets, scored = read(index)
        design = inputs[jnp.arange(len(scored))[:, None] + jnp.arange(ridge.lags)]
        if ridge is not model:  # each channel of a window is a row of its own
            channels = own_channels("PerChannel", task)
            design, targets = (jnp.moveaxis(a, -1, 1) for a in (design[..., channels], targets))
            scored = jnp.repeat(scored, len(channels))
        elif task.classes == 2 and shape[-1] == 1:  # one score, positive for the second class
            targets = targets[..., 1:] - targets[..., :1]
        else:
            targets = targets[..., : shape[-1]]
        design, targets = (a.reshape(len(scored), -1) for a in (design, targets))
        design = jnp.pad(design, ((0, 0), (int(ridge.bias), 0)), constant_values=1)
        new = (jnp.where(scored[:, None], a, 0).astype(jnp.float32) for a in (design, targets))
        factor, pulled, missed = _fold(*map(jnp.vstack, zip(carry[:2], new, strict=True)))
        return factor, pulled, carry[2] + missed, carry[3] + scored.sum(dtype=jnp.float32)

    with jax.default_matmul_precision("highest"):
        start = jnp.zeros((size, size), jnp.float32), jnp.zeros((size, outputs), jnp.float32)
        start += (jnp.float32(0),) * 2
        factor, pulled, missed, count = jax.lax.fori_loop(0, blocks, fold, start)
        # With the ones first, the factor's other rows are those of the centred problem.
        first = int(ridge.bias)
        rounding = jnp.finfo(jnp.float32).eps * (4 + jnp.sqrt(blocks))
        floor = jnp.abs(factor[:, first:]).max()  # centring leaves rounding of the mean's size
        choose = functools.partial(_cross_validated, missed, count - first)
        shrink = choose if penalty is None else lambda *_: penalty
        weights = _shrunk(factor[first:, first:], pulled[first:], shrink, rounding, floor)
        readout = {"kernel": weights.reshape(shape)}
        if ridge.bias:
            rest = pulled[0] - factor[0, 1:] @ weights
            readout["bias"] = (rest / jnp.where(factor[0, 0], factor[0, 0], 1)).reshape(shape[2:])
    return {"params": {"readout": readout}}


def _in_turn_on_cpu(function: Callable[..., Any]) -> Callable[..., Any]:
    """Under `vmap`. Batched LAPACK calls deadlock when every CPU device makes one."""
    return functools.partial(
        jax.lax.platform_dependent, cpu=sequential_vmap(function), default=function
    )


@_in_turn_on_cpu
def _fold(design: Array, targets: Array) -> tuple[Array, Array, Array]:
    """A square problem with the same solution, and the squared error that no weights can remove.

    Normal equations would square its conditioning.
    """
    basis, factor = jnp.linalg.qr(design)
    pulled = jnp.matmul(basis.T, targets, precision="highest")
    return factor, pulled, jnp.sum((targets - jnp.matmul(basis, pulled, precision="highest")) ** 2)


@_in_turn_on_cpu
def _svd(matrix: Array) -> tuple[Array, Array, Array]:
    left, singular, right = jnp.linalg.svd(matrix)
    return left, singular, right


def _shrunk(factor: Array, pulled: Array, shrink: Any, rounding: Array, floor: Array) -> Array:
    """The ridge solution, with no weight on directions that are only rounding.

    `shrink` gives the penalty, from each direction's singular value and the targets along it.
    """
    finite = jnp.isfinite(factor).all()
    left, singular, right = _svd(jnp.where(finite, factor, 0))  # LAPACK may hang on infinity
    seen, along = singular > rounding * jnp.maximum(singular[0], floor), left.T @ pulled
    penalty = shrink(jnp.where(seen, singular, 0), along)
    singular = jnp.where(seen, singular, 1)
    gains = jnp.where(seen, 1 / (singular + penalty / singular), 0).astype(factor.dtype)
    return jnp.where(finite, right.T @ (gains[:, None] * along), jnp.nan)


def _cross_validated(missed: Array, count: Array, singular: Array, along: Array) -> Array:
    """The penalty with the least generalised cross-validation error (Golub, Heath and Wahba)."""
    penalties = singular[0] ** 2 * jnp.logspace(-12, 3, 121, dtype=singular.dtype)[:, None]
    left_out = jnp.where(singular > 0, penalties / (singular**2 + penalties), 1)
    errors = missed + left_out**2 @ jnp.sum(along**2, axis=1)
    # Counting each weight 1.4 times (Kim and Gu) stops it from interpolating a short series.
    freedom = count - 1.4 * jnp.sum(1 - left_out, axis=1)
    return penalties[jnp.argmin(jnp.where(freedom > 0, errors / freedom**2, jnp.inf)), 0]
