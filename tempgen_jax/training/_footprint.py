"""Estimate a trial's memory and arithmetic from shapes alone."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import jax.extend.core
import jax.numpy as jnp

from tempgen_jax import _checks
from tempgen_jax._windows import Task
from tempgen_jax.models import (
    Model,
    cached_by_model,
    is_solved,
    kind,
    predict,
    weight_shapes,
)
from tempgen_jax.training._settings import Training
from tempgen_jax.training._targets import SCORE_BLOCK

_LEAST_STEP = 5e5  # what even an empty step costs
_COPIES_OF_A_PATH = 10  # noise, values, ranks, masks and their padded copies
_COPIES_OF_AN_ERROR = 6  # targets, rivals and their errors
_COPIES_OF_WEIGHTS = 6  # with gradients, optimiser state and updates


class Footprint(NamedTuple):
    """The size of one model on one kind of data."""

    weights: int  # how many
    channels: int
    field: int
    bytes_per_row: float  # of all that a forward pass computes
    cost_per_row: float
    solved: bool  # in closed form

    def training_memory(self, training: Training, rows: int, aside: int) -> int:
        """Bytes for a trial that holds `rows` rows, and sets its weights `aside` so many times."""
        step = 2 * training.batch * (training.chunk + self.field)  # forward and backward
        stored = rows * (self.channels + 1) + (_COPIES_OF_WEIGHTS + aside) * self.weights
        return int(step * self.bytes_per_row + 4 * stored)

    def scoring_memory(self, rows: int) -> int:
        """Bytes to draw and to score paths that have `rows` rows in all."""
        stored = _COPIES_OF_A_PATH * rows * self.channels + _COPIES_OF_WEIGHTS * self.weights
        return int((SCORE_BLOCK + self.field) * self.bytes_per_row + 4 * stored)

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
    weights = sum(leaf.size for leaf in jax.tree.leaves(params))
    steps = [step for step, _ in _equations(traced.jaxpr)]
    # A recurrent or a per-channel model uses each weight many times for a row.
    products = sum(times * _products(step) for step, times in _equations(traced.jaxpr)) / rows
    cost = 2 * (max(weights, products) + 1000)  # 1000: the cost of a tiny model
    # Fusion avoids making many of these arrays, so this errs high.
    made = sum(math.prod(getattr(var.aval, "shape", ())) for step in steps for var in step.outvars)
    outputs = traced.out_avals[0].shape[-1]  # pyright: ignore[reportAttributeAccessIssue]
    made += _COPIES_OF_AN_ERROR * rows * len(task.leads) * outputs
    solved, field = is_solved(model), model.receptive_field
    return Footprint(weights, task.channels, field, 4 * made / rows, cost, solved)


def check_step(model: Model, task: Task, training: Training) -> None:
    """Refuse a batch that cannot fit. On CPU it would get the process killed."""
    targets = training.batch * training.chunk
    if targets > SCORE_BLOCK and jax.default_backend() == "cpu" and not is_solved(model):
        size = footprint(model, task)
        # The forward pass alone, so that a step which would just fit is not refused.
        needed = training.batch * (training.chunk + size.field) * size.bytes_per_row
        _checks.memory(f"A step on {targets:,} targets", needed, "Lower batch or chunk.")


def _equations(jaxpr: Any, times: int = 1) -> Iterator[tuple[Any, int]]:
    """Each equation, with how often it runs."""
    for step in jaxpr.eqns:
        yield step, times
        for inner in jax.extend.core.jaxprs_in_params(step.params):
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
