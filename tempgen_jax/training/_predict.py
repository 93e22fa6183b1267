"""A trained model's forecasts on any values."""

import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from tempgen_jax import models
from tempgen_jax._windows import Task, as_horizon
from tempgen_jax.data import Series
from tempgen_jax.errors import DataError
from tempgen_jax.models import Model, ModelLike, Params, as_model, check_model
from tempgen_jax.training._rows import arranged, as_rows, may_be_labels, task_of
from tempgen_jax.training._targets import SCORE_BLOCK, usable_rows


def predict(
    model: ModelLike, params: Params, values: ArrayLike | Series, horizon: int | Sequence[int] = 1
) -> Float[Array, "windows *leads outputs"]:
    """A forecast from each full window of `values`, with dropout off. It is safe under `jit`.

    Row i comes from the window that ends at row `i + receptive_field - 1`, and is NaN if that
    window holds a missing value. The last row forecasts what follows the values.

    Args:
        model: Any model that `fit` takes.
        params: Its weights, from `fit` or `Results.weights`.
        values: An array of shape (time, channels) or (time,), scaled as in training. A `Series`
            names targets and inputs, and must ask for no scaling: see `Split.as_series`.
        horizon: As in the model's `Training`. The result has the shape (windows, outputs) for a
            whole number, and (windows, leads, outputs) for several leads.

    Example:
        >>> import tempgen_jax as tg
        >>> tg.predict(tg.Naive(season=2), {}, [1, 2, 3], horizon=range(1, 4))[..., 0].tolist()
        [[1.0, 2.0, 1.0], [2.0, 3.0, 2.0]]
    """
    model, rows, horizon = as_model(model), as_rows(values), as_horizon(horizon)
    check_model(model)
    task = task_of(values if isinstance(values, Series) else rows.shape[1], horizon)
    if isinstance(values, Series):
        rows = arranged(values, rows)[0][:, : task.inputs]
        if may_be_labels(values):  # these rows may lack a class that the weights know
            window = jnp.zeros((model.receptive_field, task.inputs), jnp.float32)
            call = functools.partial(models.call, model, key=None, task=task)
            if (outputs := jax.eval_shape(call, params, window).shape[-1]) > 1:
                task = task._replace(classes=outputs)
    return _predict_rows(model, params, rows, task)


def _predict_rows(model: Model, params: Params, rows: Any, task: Task) -> Array:
    """`predict`, on rows that hold the input channels of `task`."""
    field = model.receptive_field
    windows = len(rows) - field + 1
    if windows < 1:
        raise DataError(
            f"The values have {len(rows):,} rows, but a full window has {field:,}. Pass more rows."
        )
    length = min(windows, SCORE_BLOCK)  # a block at a time, so that memory grows with the result
    padded = jnp.pad(jnp.nan_to_num(rows), ((0, -windows % length), (0, 0)))

    def block(start: Array) -> Array:
        inputs = jax.lax.dynamic_slice_in_dim(padded, start, length + field - 1)
        return models.predict(model, params, inputs, task=task)

    with jax.default_matmul_precision("highest"):
        blocks = jax.lax.map(block, jnp.arange(0, windows, length))
    forecasts = blocks.reshape(-1, *blocks.shape[2:])[:windows]
    return jnp.where(usable_rows(rows, field - 1)[field - 1 :], forecasts.T, jnp.nan).T
