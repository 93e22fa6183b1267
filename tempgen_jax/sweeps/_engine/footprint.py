"""Estimate a trial's memory and arithmetic from shapes alone."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import jax.extend.core
import jax.numpy as jnp

from tempgen_jax.errors import SettingsError, TempgenError
from tempgen_jax.models import Model, cached_by_model, initialise, predict
from tempgen_jax.training import SCORE_BLOCK, Training

_COPIES_OF_A_PATH = 10  # noise, values, ranks, masks and their padded copies
_COPIES_OF_WEIGHTS = 6  # with gradients, optimiser state and updates


class Footprint(NamedTuple):
    """The size of one model on one kind of data."""

    weights: int  # how many
    channels: int
    field: int
    bytes_per_row: float  # of all that a forward pass computes
    calls_back: bool  # to Python

    def memory(self, training: Training, rows: int) -> int:
        """Bytes for one trial whose paths have `rows` rows in all."""
        step = 2 * training.batch * (training.chunk + self.field)  # forward and backward
        activations = max(step, SCORE_BLOCK + self.field) * self.bytes_per_row
        stored = _COPIES_OF_A_PATH * rows * self.channels + _COPIES_OF_WEIGHTS * self.weights
        return int(activations + 4 * stored)

    def cost(self, training: Training, n: int, test_rows: int) -> float:
        """Roughly the floating-point operations of one trial, to balance and to time batches."""
        trained = 3 * training.steps_for(n) * training.batch * (training.chunk + self.field / 2)
        return (
            2 * (self.weights + 1000) * (trained + n + test_rows)
        )  # 1000: the cost of a tiny model


@cached_by_model
def footprint(model: Model, channels: int) -> Footprint:
    """Trace `model` without compiling it. A model that cannot take such data is refused here."""
    rows = model.receptive_field + 511
    x = jax.ShapeDtypeStruct((rows, channels), jnp.float32)
    try:
        params = jax.eval_shape(lambda: initialise(jax.random.key(0), model, channels))
        traced = jax.make_jaxpr(lambda params, x: predict(model, params, x))(params, x)
    except TempgenError:
        raise
    except Exception as error:  # a user's module can raise anything
        raise SettingsError(
            f"{type(model).__name__} fails on an input of shape (time, channels) = {x.shape}: "
            f"{type(error).__name__}: {error}"
        ) from error
    weights = sum(leaf.size for leaf in jax.tree.leaves(params))
    steps = list(_equations(traced.jaxpr))
    # Fusion avoids making many of these arrays, so this errs high.
    made = sum(math.prod(getattr(var.aval, "shape", ())) for step in steps for var in step.outvars)
    calls_back = any("callback" in step.primitive.name for step in steps)
    return Footprint(weights, channels, model.receptive_field, 4 * made / rows, calls_back)


def _equations(jaxpr: Any) -> Iterator[Any]:
    yield from jaxpr.eqns
    for inner in jax.extend.core.subjaxprs(jaxpr):
        yield from _equations(inner)
