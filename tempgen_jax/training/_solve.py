"""The weights of the models that have a closed form."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.custom_batching import sequential_vmap
from jaxtyping import Array, Bool, Float

from tempgen_jax._windows import Task
from tempgen_jax.models import (
    Model,
    Params,
    cached_by_model,
    least_squares_of,
    own_channels,
    starts_solved,
    unwrapped,
    weight_shapes,
)

_MOST_FOR_A_START = 2048  # inputs, with whose cube the cost grows

# From a block's number to its inputs, its targets, and which of them are scored.
ReadBlock = Callable[
    [Any],
    tuple[Float[Array, "rows inputs"], Float[Array, "windows *leads C"], Bool[Array, " windows"]],
]


class Problem(NamedTuple):
    """A least-squares problem in its singular directions. It serves every penalty."""

    singular: Array  # 0 along a direction that is only rounding, and NaN if the data overflow
    right: Array
    along: Array  # the targets, along each direction
    missed: Array  # the squared error that no weights can remove
    rows: Array  # less one for an intercept
    means: tuple[Array, Array] | None  # with an intercept, of the inputs and of the targets


def reduced(model: Model, task: Task, read: ReadBlock, blocks: Any) -> Problem:
    """That of a linear model on the first `blocks` blocks that `read` gives, which may be traced.

    Blocks are folded one by one into a triangular factor, so memory does not grow with them.
    """
    ridge, shape = unwrapped(model), _shape(model, task)
    size, outputs = math.prod(shape[:2]) + ridge.bias, math.prod(shape[2:])

    def fold(index: Any, carry: tuple[Array, ...]) -> tuple[Array, ...]:
        inputs, targets, scored = read(index)
        design = inputs[jnp.arange(len(scored))[:, None] + jnp.arange(ridge.lags)]
        if ridge is not model:  # each channel of a window is a row of its own
            channels = own_channels("PerChannel", task)
            design, targets = (jnp.moveaxis(a, -1, 1) for a in (design[..., channels], targets))
            design, targets = (a.reshape(-1, *a.shape[2:], 1) for a in (design, targets))
            scored = jnp.repeat(scored, len(channels))
        elif task.classes == 2 and shape[-1] == 1:  # one score, positive for the second class
            targets = targets[..., 1:] - targets[..., :1]
        else:
            targets = targets[..., : shape[-1]]
        if (levels := _levels(model, task)) is not None:
            mean = design.mean(axis=1, keepdims=True)
            design, targets = design - mean, targets - (mean @ levels).reshape(-1, *shape[2:])
        design, targets = (a.reshape(len(scored), -1) for a in (design, targets))
        design = jnp.pad(design, ((0, 0), (int(ridge.bias), 0)), constant_values=1)
        new = (jnp.where(scored[:, None], a, 0).astype(jnp.float32) for a in (design, targets))
        factor, pulled, missed = _fold(*map(jnp.vstack, zip(carry[:2], new, strict=True)))
        return factor, pulled, carry[2] + missed, carry[3] + scored.sum(dtype=jnp.float32)

    with jax.default_matmul_precision("highest"):
        start = jnp.zeros((size, size), jnp.float32), jnp.zeros((size, outputs), jnp.float32)
        start += (jnp.float32(0),) * 2
        factor, pulled, missed, count = jax.lax.fori_loop(0, blocks, fold, start)
        # With the ones first, the factor's other rows are those of the problem about the means.
        first, ones = int(ridge.bias), jnp.where(factor[0, 0], factor[0, 0], 1)
        means = (factor[0, 1:] / ones, pulled[0] / ones) if ridge.bias else None
        floor = jnp.abs(factor[:, first:]).max()  # that leaves rounding of the means' size
        factor, pulled = factor[first:, first:], pulled[first:]
        if _levels(model, task) is not None:  # only rounding is left along the means: pin them to 0
            pins = np.tile(np.eye(shape[1], dtype=np.float32), shape[0]) / shape[0] ** 0.5
            factor = jnp.vstack([factor, floor * pins])
            pulled = jnp.pad(pulled, ((0, len(pins)), (0, 0)))
        finite = jnp.isfinite(factor).all()
        left, singular, right = _svd(jnp.where(finite, factor, 0))  # LAPACK may hang on infinity
        rounding = jnp.finfo(jnp.float32).eps * (4 + jnp.sqrt(blocks))
        singular = jnp.where(singular > rounding * jnp.maximum(singular[0], floor), singular, 0)
        singular = jnp.where(finite, singular, jnp.nan)
        return Problem(singular, right, left.T @ pulled, missed, count - first, means)


def solve(model: Model, task: Task, problem: Problem, penalty: Any) -> Params:
    """The ridge solution. `penalty` may be traced, and with None cross-validation picks one."""
    shape, levels = _shape(model, task), _levels(model, task)
    with jax.default_matmul_precision("highest"):
        penalty = _cross_validated(problem) if penalty is None else penalty
        unseen = problem.singular == 0
        singular = jnp.where(unseen, 1, problem.singular)
        gains = jnp.where(unseen, 0, 1 / (singular + penalty / singular)).astype(jnp.float32)
        kernel = (problem.right.T @ (gains[:, None] * problem.along)).reshape(*shape[:2], -1)
        if levels is not None:  # a far level would multiply any rounding in their sums
            kernel -= kernel.mean(axis=0)
        whole = kernel if levels is None else kernel + levels / shape[0]
        readout = {"kernel": whole.reshape(shape)}
        if problem.means is not None:
            explained = problem.means[0] @ kernel.reshape(-1, kernel.shape[2])
            readout["bias"] = (problem.means[1] - explained).reshape(shape[2:])
    return {"params": {"readout": readout}}


@cached_by_model
def _shape(model: Model, task: Task) -> tuple[int, ...]:
    return weight_shapes(model, task)["params"]["readout"]["kernel"].shape


def _levels(model: Model, task: Task) -> np.ndarray | None:
    """For a model that centres, the map from its channels' means to its outputs at each lead."""
    if not getattr(unwrapped(model), "centre", False):
        return None
    _, inputs, *_, outputs = _shape(model, task)
    own = own_channels("Ridge with centre", task) if unwrapped(model) is model else [0]
    return np.tile(np.eye(inputs, dtype=np.float32)[:, own[:outputs]], len(task.leads))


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
    left, singular, right = jnp.linalg.svd(matrix, full_matrices=False)
    return left, singular, right


def _cross_validated(problem: Problem) -> Array:
    """The penalty with the least generalised cross-validation error (Golub, Heath and Wahba)."""
    singular, _, along, missed, count, _ = problem
    penalties = singular[0] ** 2 * jnp.logspace(-12, 3, 121, dtype=singular.dtype)[:, None]
    left_out = jnp.where(singular > 0, penalties / (singular**2 + penalties), 1)
    errors = missed + left_out**2 @ jnp.sum(along**2, axis=1)
    # Counting each weight 1.4 times (Kim and Gu) stops it from interpolating a short series.
    freedom = count - 1.4 * jnp.sum(1 - left_out, axis=1)
    return penalties[jnp.argmin(jnp.where(freedom > 0, errors / freedom**2, jnp.inf)), 0]


def solved_part(model: Model, task: Task) -> Model | None:
    """What least squares is run for. A mere start is not worth it beyond some size."""
    linear = least_squares_of(model)
    dear = starts_solved(model) and math.prod(_shape(model, task)[:2]) > _MOST_FOR_A_START
    return None if dear else linear
