"""Estimate a trial's memory and arithmetic from shapes alone."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import jax.extend.core
import jax.numpy as jnp

from tempgen_jax import _checks
from tempgen_jax._windows import Task
from tempgen_jax.models import Model, cached_by_model, initialise, is_solved, kind, predict
from tempgen_jax.training import SCORE_BLOCK, Training

_COPIES_OF_A_PATH = 10  # noise, values, ranks, masks and their padded copies
_COPIES_OF_AN_ERROR = 6  # targets, rivals and their errors
_COPIES_OF_WEIGHTS = 6  # with gradients, optimiser state and updates


class Footprint(NamedTuple):
    """The size of one model on one kind of data."""

    weights: int  # how many
    channels: int
    outputs: int
    field: int
    bytes_per_row: float  # of all that a forward pass computes
    calls_back: bool  # to Python
    solved: bool  # in closed form

    def memory(self, training: Training, rows: int) -> int:
        """Bytes for one trial whose paths have `rows` rows in all."""
        step = 2 * training.batch * (training.chunk + self.field)  # forward and backward
        activations = max(step, SCORE_BLOCK + self.field) * self.bytes_per_row
        stored = _COPIES_OF_A_PATH * rows * self.channels + _COPIES_OF_WEIGHTS * self.weights
        return int(activations + 4 * stored)

    def cost(self, training: Training, n: int, test_rows: int) -> float:
        """Roughly the floating-point operations of one trial, to balance and to time batches."""
        trained = 3 * training.steps_for(n) * training.batch * (training.chunk + self.field / 2)
        trained = n * self.field if self.solved else trained
        return (
            2 * (self.weights + 1000) * (trained + n + test_rows)
        )  # 1000: the cost of a tiny model


@cached_by_model
def footprint(model: Model, task: Task) -> Footprint:
    """Trace `model` without compiling it."""
    rows = model.receptive_field + 511
    x = jax.ShapeDtypeStruct((rows, task.inputs), jnp.float32)
    with _checks.users_code(f"{kind(model)} fails on an input of shape {x.shape}", ""):
        params = jax.eval_shape(lambda: initialise(jax.random.key(0), model, task))
        traced = jax.make_jaxpr(lambda params, x: predict(model, params, x, task=task))(params, x)
    weights = sum(leaf.size for leaf in jax.tree.leaves(params))
    steps = list(_equations(traced.jaxpr))
    # Fusion avoids making many of these arrays, so this errs high.
    made = sum(math.prod(getattr(var.aval, "shape", ())) for step in steps for var in step.outvars)
    calls_back = any("callback" in step.primitive.name for step in steps)
    outputs = traced.out_avals[0].shape[-1]  # pyright: ignore[reportAttributeAccessIssue]
    made += _COPIES_OF_AN_ERROR * rows * len(task.leads) * outputs
    solved, field = is_solved(model), model.receptive_field
    return Footprint(weights, task.channels, outputs, field, 4 * made / rows, calls_back, solved)


def _equations(jaxpr: Any) -> Iterator[Any]:
    yield from jaxpr.eqns
    for inner in jax.extend.core.subjaxprs(jaxpr):
        yield from _equations(inner)
