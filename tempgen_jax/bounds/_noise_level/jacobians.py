"""Residuals (n, outputs) and derivatives (n, outputs, parameters), given or from a model."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree

from tempgen_jax._arrays import OVER_TIME, as_numbers
from tempgen_jax._windows import reach_of
from tempgen_jax.bounds._losses import check_one_path, check_task, check_window, predict_ahead
from tempgen_jax.errors import DataError, SettingsError
from tempgen_jax.models import ModelLike, Params, as_model, check_model, kind
from tempgen_jax.training import check_plain

_MAX_PARAMETERS = 4096
_MAX_ENTRIES = 20_000_000
_SLOPES = ("time", "time parameters", "time outputs parameters")


def given(data: Any, jacobians: Any) -> tuple[np.ndarray, np.ndarray]:
    """A user's residuals and Jacobians, checked against each other."""
    residuals = _rows(data, "The residuals")
    jacobians = _finite(jacobians, "The jacobians", _SLOPES)
    slopes = jacobians if jacobians.ndim == 3 else jacobians.reshape(len(jacobians), 1, -1)
    if slopes.shape[:2] != residuals.shape:
        n, outputs = residuals.shape
        raise DataError(
            f"The jacobians must have shape ({n}, {outputs}, parameters) to match the residuals, "
            f"not {jacobians.shape}. For one output, the middle axis may be left out."
        )
    _check_size(*slopes.shape)
    return residuals, slopes


def of_model(
    model: ModelLike, params: Params, data: Any, horizon: int
) -> tuple[np.ndarray, np.ndarray]:
    """The residuals and Jacobians on each complete window, with dropout off."""
    check_plain(data)
    model = as_model(model)
    values, field = _rows(data, "The values"), check_model(model)
    check_task(model, params, values.shape[1])
    if not jax.tree.leaves(params):
        raise DataError(f"{kind(model)} has no weights here, so nothing was fitted. Use tg.Ridge.")
    reach = reach_of(field, horizon)
    if (n := len(values) - reach) < 2:
        raise DataError(f"{len(values):,} rows are too few for windows of {reach + 1:,}. Use more.")
    check_window(model, params, values, horizon)
    flat, unravel = ravel_pytree(params)

    def output(weights: Any, window: Any) -> Any:
        return predict_ahead(model, horizon, unravel(weights), window)[0]

    window = jax.ShapeDtypeStruct((field, values.shape[1]), np.float32)
    (outputs,) = jax.eval_shape(output, flat, window).shape
    _check_size(n, outputs, flat.size)
    inputs = jnp.asarray(values, jnp.float32)

    def one(start: Any) -> tuple[Any, Any]:
        window = jax.lax.dynamic_slice_in_dim(inputs, start, field)
        return output(flat, window), jax.jacrev(output)(flat, window)

    batch = min(n, 128)  # starts past the end are clamped, and spare a second program
    with jax.default_matmul_precision("highest"):
        found = jax.lax.map(one, jnp.arange(n + -n % batch), batch_size=batch)
    predictions = _finite(np.asarray(found[0])[:n], "The model's predictions", OVER_TIME)
    slopes = _finite(np.asarray(found[1])[:n], "The model's derivatives", _SLOPES)
    # A derivative that is zero but for rounding must not count as a direction.
    sizes = np.abs(slopes).max(axis=(0, 1))
    return values[reach:, :outputs] - predictions, slopes * (sizes > 1e-6 * sizes.max())


def _rows(data: Any, name: str) -> np.ndarray:
    check_one_path(data, name)
    array = _finite(data, name, OVER_TIME)
    return array.reshape(len(array), -1)


def _finite(values: Any, name: str, shapes: tuple[str, ...]) -> np.ndarray:
    array = as_numbers(values, name, shapes, fix="Give a row for each step.")
    bad = ~(np.abs(array) < 1e100)  # larger squares could overflow
    if bad.any():
        raise DataError(
            f"{name} are missing, infinite or above 1e100 at row {np.argwhere(bad)[0, 0]:,}. Use "
            "an unbroken stretch of finite numbers."
        )
    return array


def _check_size(n: int, outputs: int, parameters: int) -> None:
    if parameters > _MAX_PARAMETERS or n * outputs * parameters > _MAX_ENTRIES:
        raise SettingsError(
            f"{parameters:,} parameters and {n * outputs:,} predictions are past the limits of "
            f"{_MAX_PARAMETERS:,} parameters and {_MAX_ENTRIES:,} derivatives. Use a smaller "
            "model, or a shorter stretch and divide its trace by your own n."
        )
