"""Estimate a trial's memory and arithmetic from shapes alone."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import jax.extend.core
import jax.numpy as jnp

from tempgen_jax import _checks
from tempgen_jax._windows import Task
from tempgen_jax.complexity import MESH_PER_TAP
from tempgen_jax.models import (
    Model,
    cached_by_model,
    is_solved,
    kind,
    predict,
    weight_shapes,
)
from tempgen_jax.training._settings import Training
from tempgen_jax.training._targets import SCORE_BLOCK, check_block

_LEAST_STEP = 5e5  # what even an empty step costs
_COPIES_OF_A_PATH = 10  # noise, values, ranks, masks and their padded copies
_COPIES_OF_AN_ERROR = 6  # targets, rivals and their errors
_COPIES_OF_WEIGHTS = 4  # with Adam's moments and the best so far, or with gradients and updates
_COPIES_OF_A_KERNEL = 3 * MESH_PER_TAP  # for its operator norm
# A compiler fuses these into what reads them.
_VIEWS = {"slice", "squeeze", "reshape", "transpose", "broadcast_in_dim", "convert_element_type"}


class Footprint(NamedTuple):
    """The size of one model on one kind of data."""

    weights: int  # how many
    channels: int
    field: int
    bytes_per_row: float  # of all that a forward pass computes, and so may keep for its gradient
    widest: float  # the bytes for a row in its largest array
    largest: int  # the weights in one array
    cost_per_row: float
    solved: bool  # in closed form

    def held_memory(self, rows: int) -> int:
        """Bytes of a trial's state, and of so many rows of its data."""
        return 4 * (rows * (self.channels + 1) + _COPIES_OF_WEIGHTS * self.weights)

    def step_memory(self, training: Training, aside: int) -> int:
        """Further bytes while it trains, if it sets its weights `aside` so many times."""
        rows = max(training.batch * (training.chunk + self.field), check_block(training))
        copies = _COPIES_OF_WEIGHTS + aside
        return int(rows * (self.bytes_per_row + self.widest) + 4 * copies * self.weights)

    def scoring_memory(self, rows: int) -> int:
        """Further bytes to draw, solve, score and measure it, on `rows` rows in all."""
        stored = _COPIES_OF_A_PATH * rows * self.channels + _COPIES_OF_WEIGHTS * self.weights
        block = (SCORE_BLOCK + self.field) * (self.bytes_per_row + self.widest)
        return int(max(block, 4 * _COPIES_OF_A_KERNEL * self.largest) + 4 * stored)

    def step_cost(self, training: Training) -> float:
        """Roughly the floating-point operations of one step, to balance and to time rounds."""
        return (
            3 * training.batch * (training.chunk + self.field / 2) * self.cost_per_row + _LEAST_STEP
        )

    def scoring_cost(self, n: int, test_rows: int) -> float:
        """The same for all that is no step."""
        return self.cost_per_row * (n * (self.field if self.solved else 1) + test_rows)


@cached_by_model
def footprint(model: Model, task: Task) -> Footprint:
    """Trace `model` without compiling it."""
    rows = model.receptive_field + 511
    x = jax.ShapeDtypeStruct((rows, task.inputs), jnp.float32)
    with _checks.users_code(f"{kind(model)} fails on an input of shape {x.shape}", ""):
        params = weight_shapes(model, task)
        traced = jax.make_jaxpr(lambda params, x: predict(model, params, x, task=task))(params, x)
    sizes, steps = [leaf.size for leaf in jax.tree.leaves(params)], list(_equations(traced.jaxpr))
    # A recurrent or a per-channel model uses each weight many times for a row.
    products = sum(times * _products(step) for step, times in steps) / rows
    cost = 2 * (max(sum(sizes), products) + 1000)  # 1000: the cost of a tiny model
    # Fusion avoids making some of these arrays too, so this errs high.
    made = [
        times * math.prod(getattr(var.aval, "shape", ()))
        for step, times in steps
        if step.primitive.name not in _VIEWS
        for var in step.outvars
    ]
    outputs = traced.out_avals[0].shape[-1]  # pyright: ignore[reportAttributeAccessIssue]
    errors = _COPIES_OF_AN_ERROR * rows * len(task.leads) * outputs
    return Footprint(
        weights=sum(sizes),
        channels=task.channels,
        field=model.receptive_field,
        bytes_per_row=4 * (sum(made) + errors) / rows,
        widest=4 * max(made, default=0) / rows,
        largest=max(sizes, default=0),
        cost_per_row=cost,
        solved=is_solved(model),
    )


def check_step(model: Model, task: Task, training: Training) -> None:
    """Refuse a batch that cannot fit. On CPU it would get the process killed."""
    targets = training.batch * training.chunk
    if targets > SCORE_BLOCK and jax.default_backend() == "cpu" and not is_solved(model):
        size = footprint(model, task)
        # The forward pass alone, so that a step which would just fit is not refused.
        needed = training.batch * (training.chunk + size.field) * size.bytes_per_row
        _checks.memory(f"A step on {targets:,} targets", needed, "Lower batch or chunk.")


def _equations(jaxpr: Any, times: int = 1) -> Iterator[tuple[Any, int]]:
    """Each equation that calls no others, with how often it runs."""
    for step in jaxpr.eqns:
        if not (called := list(jax.extend.core.jaxprs_in_params(step.params))):
            yield step, times
        for inner in called:
            yield from _equations(
                inner, times * (step.params["length"] if step.primitive.name == "scan" else 1)
            )


def _products(step: Any) -> float:
    """The multiplications of a matmul or a convolution."""
    if step.primitive.name == "dot_general":
        summed = [
            step.invars[0].aval.shape[axis] for axis in step.params["dimension_numbers"][0][0]
        ]
        return step.outvars[0].aval.size * math.prod(summed)
    if step.primitive.name == "conv_general_dilated":
        kernel = step.invars[1].aval
        return (
            step.outvars[0].aval.size
            * kernel.size
            / kernel.shape[step.params["dimension_numbers"].rhs_spec[0]]
        )
    return 0
