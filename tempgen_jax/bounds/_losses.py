"""Losses in [0, 1], one for each window, which is what every bound is about."""

import functools
from collections.abc import Callable
from typing import Any, Literal

import jax
import numpy as np
from numpy.typing import ArrayLike

from tempgen_jax import _checks
from tempgen_jax._arrays import OVER_TIME, as_numbers
from tempgen_jax._windows import Task, reach_of
from tempgen_jax.errors import DataError, NotCovered
from tempgen_jax.models import (
    CHECKED_WINDOWS,
    Model,
    Params,
    check_causality,
    is_confined,
    jitted,
    predict,
    readout_shape,
    unwrapped,
)
from tempgen_jax.training import LOSSES, check_plain, clipped_loss

# "clipped", or a function from errors of shape (windows, outputs) to losses in [0, 1].
Loss = Literal["clipped"] | Callable[[np.ndarray], ArrayLike]

_BLOCK = CHECKED_WINDOWS
_CLIP = "Clip it, as in min(1, err^2 / 4), or divide by a limit that was known before the data."


def checked_losses(losses: Any, name: str = "The losses") -> np.ndarray:
    """`losses` as one float64 column, or a refusal."""
    column = _numbers(losses, name)
    if column.shape[1] != 1:
        raise DataError(
            f"{name} must be one column, not shape {column.shape}. To certify from a series' "
            "values, pass model= and params=."
        )
    column = column[:, 0]
    if (missing := np.isnan(column)).any():
        raise NotCovered(
            f"{name} hold NaN, first at index {missing.argmax():,}. Dropping them could flatter "
            "the model: set them to 1, the worst loss, and every certificate covers them."
        )
    if (outside := (column < 0) | (column > 1)).any():
        at = outside.argmax()
        raise NotCovered(
            f"{name} must lie in [0, 1], but index {at:,} holds {column[at]:.6g}. No bound covers "
            f"an unbounded loss. {_CLIP}"
        )
    return column


def checked_values(values: Any, reach: int) -> np.ndarray:
    """`unbroken` values that a model can read as they are."""
    check_one_path(values, "The values")
    check_plain(values)
    return unbroken(values, reach)


def unbroken(values: Any, reach: int) -> np.ndarray:
    """`values` as (time, channels) with at least one complete window, or a refusal."""
    rows = _numbers(values, "The values")
    if (bad := ~np.isfinite(rows).all(axis=1)).any():
        raise NotCovered(
            f"The values are missing or infinite at row {bad.argmax():,}, and a bound needs an "
            "unbroken path. Use an unbroken period, or give tg.certify losses with a 1 for "
            "each broken window."
        )
    if len(rows) <= reach:
        raise NotCovered(
            f"Too few blocks: {len(rows):,} rows hold no window of {reach + 1:,}. Use more data."
        )
    return rows


def window_losses(
    model: Model, params: Params, rows: np.ndarray, horizon: int, loss: Loss
) -> np.ndarray:
    """The model's loss on each complete window of `checked_values`, with dropout off."""
    check_bounded(loss)
    return losses_of(window_errors(model, params, rows, horizon), loss)


def window_errors(model: Model, params: Params, rows: np.ndarray, horizon: int) -> np.ndarray:
    """Each prediction less its target, in the shape (windows, outputs)."""
    check_task(model, params, rows.shape[1])
    reach = reach_of(model.receptive_field, horizon)
    predictions = _predictions(model, params, rows[:-horizon], horizon)
    return predictions - rows[reach:, : predictions.shape[1]]


def trivial_losses(
    model: Model, params: Params, rows: np.ndarray, reach: int, loss: Loss
) -> np.ndarray:
    """The loss of predicting zero for each of the model's outputs, on the same windows."""
    x = jax.ShapeDtypeStruct((model.receptive_field, rows.shape[1]), np.float32)
    outputs = jax.eval_shape(functools.partial(predict, model), params, x).shape[1]
    return losses_of(-rows[reach:, :outputs], loss)


def predict_ahead(model: Model, horizon: int, params: Params, x: jax.Array) -> jax.Array:
    """The first channels of `x` at one lead, which is the task that the bounds cover."""
    return predict(model, params, x, task=Task(x.shape[1], horizon))


def check_task(model: Model, params: Params, channels: int) -> None:
    """Refuse weights whose outputs would be compared with something that they do not predict."""
    shape = readout_shape(model, params)
    if shape is None:
        return
    fix = "Give tg.certify the losses, one for each window, with window= and horizon=."
    if len(shape) > 1:
        raise NotCovered(f"These weights have an axis of leads, which this does not cover. {fix}")
    if unwrapped(model) is model and not getattr(model, "outputs", None) and shape != (channels,):
        raise NotCovered(
            f"These weights give shape {shape} for {channels} channel(s), so they predict "
            f"named targets or labels, or belong to other values. {fix}"
        )


def check_window(model: Model, params: Params | None, rows: np.ndarray, horizon: int) -> None:
    """Refuse a user's module that reads outside its window, with these weights or random ones."""
    if not is_confined(model):
        check_causality(model, horizon=horizon, params=params, values=rows)


def check_bounded(loss: Loss) -> None:
    """Refuse a loss that has no upper limit."""
    if not callable(loss) and _checks.choice("loss", loss, LOSSES) != "clipped":
        raise NotCovered(
            f'The {loss} loss is unbounded, so no finite sample bounds its mean. loss="clipped", '
            "which is min(1, err^2 / 4), is covered."
        )


def losses_of(errors: np.ndarray, loss: Loss) -> np.ndarray:
    """The checked loss of each row of errors."""
    if not callable(loss):
        return checked_losses(clipped_loss(errors), "The model's losses")
    losses = checked_losses(loss(errors), "The model's losses")
    if len(losses) != len(errors):
        raise DataError(
            f"loss must give one value for each of {len(errors):,} windows, not {len(losses):,}."
        )
    return losses


def _predictions(model: Model, params: Params, inputs: np.ndarray, horizon: int) -> np.ndarray:
    """In blocks of one shape, so that memory and compiling do not grow with the series."""
    lead = model.receptive_field - 1
    count = len(inputs) - lead
    padded = np.pad(inputs.astype(np.float32), ((0, -count % _BLOCK), (0, 0)))
    run = functools.partial(jitted(model, predict_ahead, 0), horizon)
    with jax.default_matmul_precision("highest"):
        blocks = [run(params, padded[at : at + lead + _BLOCK]) for at in range(0, count, _BLOCK)]
    return np.concatenate(blocks, dtype=np.float64)[:count]


def several_records(data: Any) -> bool:
    """Whether `data` is a `Series` of several records, or a pandas object indexed like one."""
    if isinstance(starts := getattr(data, "starts", None), tuple):
        return len(starts) > 1
    if not hasattr(data, "isna") or not hasattr(data, "index"):
        return False
    levels = [data.index.unique(at) for at in range(data.index.nlevels)]
    timed = [one.name in ("time", "row", "ds") or hasattr(one, "year") for one in levels]
    if not any(timed):  # a year and a month also make two levels, but only one path
        return False
    others = (len(one) > 1 for at, one in enumerate(levels) if at != timed.index(True))
    return any(others) or not data.index.is_unique


def check_one_path(data: Any, name: str) -> None:
    """Refuse several records, whose rows end to end would pass for more evidence than they are."""
    if several_records(data):
        raise NotCovered(
            f"{name} hold several records, and this needs one unbroken path. Select one record, "
            'or give tg.certify the losses, indexed by ("id", "time") as in Series.to_frame().'
        )


def _numbers(data: Any, name: str) -> np.ndarray:
    check_one_path(data, name)
    array = as_numbers(data, name, OVER_TIME, fix="Give a row for each step.", parse=True)
    return array.reshape(len(array), -1)
