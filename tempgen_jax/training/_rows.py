"""From a user's values to float32 rows, and to the task that a model has on them."""

import dataclasses
from typing import Any

import numpy as np

from tempgen_jax import _checks
from tempgen_jax._arrays import OVER_TIME, as_numbers
from tempgen_jax._windows import Task
from tempgen_jax.data import Series, not_labels, roles
from tempgen_jax.errors import DataError, NotCovered, SettingsError

_FOR_CLASSES = ("cross_entropy", "focal_loss", "multiclass_")  # in the name of a loss


def check_unscaled(values: Any) -> None:
    """Refuse a `Series` that asks for a scaling, where a model would meet its values unscaled."""
    if isinstance(values, Series) and values.scaling != "none":
        raise SettingsError(
            f"This Series has scaling={values.scaling!r}, but here its values would be used as "
            "they are, and weights do not hold a scaling. To scale as a sweep does, write parts = "
            'tg.split(series), and pass parts.as_series("train") or parts.as_series("test"); '
            "parts.restore(forecasts) is in the data's units again. To train and predict without "
            'scaling, pass dataclasses.replace(series, scaling="none"). Weights from '
            "tg.import_network need values in the units that their module was trained on."
        )


def check_plain(values: Any) -> None:
    """Refuse a `Series` that asks for more than to predict its first channels from all of them."""
    check_unscaled(values)
    if not isinstance(values, Series):
        return
    found, every = roles(values), tuple(range(len(values.names)))
    if values.exclude or found.classes or found.targets not in (None, every):
        raise NotCovered(
            "This predicts the first channels from all of them, so it would ignore the target, "
            "exclude or labels of this Series. Give tg.certify the losses, one for each window; or "
            "pass an array with the targets first, and a model whose outputs= counts them."
        )


def may_be_labels(series: Series) -> bool:
    """Whether the one target holds numbers of classes, and `labels` does not deny it."""
    if len(series.target) != 1 or series.labels is False:
        return False
    found = roles(series)
    return not len(not_labels(series.values[:, found.columns[(found.targets or [0])[0]]]))


def for_loss(series: Series, loss: Any) -> Series:
    """`series`, whose target holds labels if `loss` is for classes."""
    name = loss if isinstance(loss, str) else getattr(loss, "__name__", "")
    if series.labels or not any(word in name for word in _FOR_CLASSES):
        return series
    if may_be_labels(series):
        return dataclasses.replace(series, labels=True)
    found = roles(series)
    shares = series.values[:, [found.columns[at] for at in found.targets or range(found.inputs)]]
    if series.scaling != "none" or ((shares < 0) | (shares > 1)).any():  # else they are soft labels
        raise SettingsError(
            f"The loss {name} is for classes, but the target is a signal, or is scaled like one. "
            "Name it and mark it, as in tg.Series(..., target=, labels=True)."
        )
    return series


def as_rows(values: Any) -> Any:
    """`values` as float32 of shape (time, channels), or a refusal."""
    check_unscaled(values)
    rows = as_numbers(values, "values", OVER_TIME, cast=False)
    if not _checks.is_traced(rows):
        rows = as_float32(np.asarray(rows), "The series")
    return rows.reshape(len(rows), -1).astype(np.float32)


def as_float32(values: np.ndarray, name: str) -> np.ndarray:
    """`values` in float32. One that overflowed would pass for missing, so it is refused."""
    with np.errstate(over="ignore"):
        single = values.astype(np.float32)
    if (overflowed := np.isinf(single)).any():
        raise DataError(
            f"{name} holds {values[overflowed][0]:.3g}, beyond the range of float32. Rescale the "
            "values, or write NaN where one is missing."
        )
    return single


def task_of(source: Series | int, horizon: Any, known: Any = None) -> Task:
    """What is predicted from a series, or from that many plain channels.

    `known` holds the roles of the series, which take a pass over its labels to find.
    """
    if isinstance(source, Series):
        found = known or roles(source)
        task = Task(found.inputs, horizon, found.targets, found.classes)
    else:
        task = Task(source, horizon)
    if task.leads[0] == 0 and min(task.targets or [0]) < task.inputs:
        raise SettingsError(
            "horizon is 0 and the target is also an input, so the model would be shown the answer. "
            "Use a horizon of at least 1, or keep the target out of the inputs, as in "
            'tg.Series(..., target="label", exclude="label").'
        )
    return task


def arranged(series: Series, rows: np.ndarray, filled: Any = False) -> tuple[np.ndarray, Any]:
    """The channels of `rows` that the task of `series` uses, and the rows that are no targets.

    A missing value of a target that is no input bars its own row, and breaks no window.
    """
    found = roles(series)
    if found.columns != tuple(range(rows.shape[1])):
        rows = rows[:, list(found.columns)]
    unknown = np.isnan(rows[:, found.inputs :])
    if unknown.any():
        rows = np.hstack([rows[:, : found.inputs], np.nan_to_num(rows[:, found.inputs :])])
    return rows, unknown.any(axis=1) | filled
