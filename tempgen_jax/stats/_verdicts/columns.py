"""Checked losses: an array of shape (seeds, time) for each model, paired and with no holes."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from tempgen_jax._arrays import OVER_TIME, as_numbers
from tempgen_jax.caveats import Cause, Caveat
from tempgen_jax.errors import DataError

Losses = dict[Hashable, np.ndarray]
_LARGEST = 1e145  # whose square, summed over any table, is still a float


def by_model(losses: Any) -> Mapping[Hashable, Any]:
    """The columns of a table, a `Series`, a mapping or an array, under their names."""
    if isinstance(losses, Mapping):
        indexes = [one.index for one in losses.values() if isinstance(one, pd.Series)]
        if any(len(one) == len(indexes[0]) and not one.equals(indexes[0]) for one in indexes):
            raise DataError(
                "The losses have different indexes, so their rows may be different steps. Join "
                "them in one DataFrame, or pass arrays to pair them by position."
            )
        return losses
    if isinstance(losses, pd.Series):
        losses = losses.to_frame()
    if isinstance(losses, pd.DataFrame):
        if not losses.columns.is_unique:
            twice = losses.columns[losses.columns.duplicated()][0]
            raise DataError(f"Two columns are called {twice!r}. Give each model its own name.")
        return dict(losses.items())
    array = as_numbers(losses, "losses", OVER_TIME, fix="Give a column for each model.")
    columns = array.reshape(len(array), -1).T
    names = getattr(losses, "names", None) or range(len(columns))
    return dict(zip(names, columns, strict=True))


def checked(
    losses: Mapping[Hashable, Any], shape: str, rows: str = "steps"
) -> tuple[Losses, list[Caveat]]:
    """Each model's losses as (seeds, time), and a sentence on anything that was dropped.

    `shape` names the axes that are given. A model with one seed stands for every seed. `rows`
    is what a message calls the entries over time.
    """
    if not losses:
        raise DataError("There are no losses. Give a column for each model.")
    arrays: Losses = {}
    for name, values in losses.items():
        array = as_numbers(values, f"The losses of {name!r}", [shape])
        array = array[:, None] if shape == "seeds" else np.atleast_2d(array)
        arrays[name] = np.ascontiguousarray(array)  # each pass down a wide table is slow
    same_size({name: one.shape[1] for name, one in arrays.items()}, "steps")
    sizes = {name: len(one) for name, one in arrays.items() if len(one) > 1 or shape == "seeds"}
    same_size(sizes, "seeds")
    holed = {name: one for name, one in arrays.items() if not _is_finite(name, one, shape)}
    if not holed:
        return arrays, []

    said = []
    seeds = np.ones(max(map(len, arrays.values())), bool)
    for name, one in holed.items():
        empty = np.isnan(one).all(axis=1)
        if empty.all():
            raise DataError(f"The losses of {name!r} are all missing. Leave that model out.")
        seeds &= ~empty
    if not seeds.all():
        said.append(_dropped(seeds, "seeds"))
        arrays = {name: one[seeds] if len(one) > 1 else one for name, one in arrays.items()}
    steps = np.ones(next(iter(holed.values())).shape[1], bool)
    for name in holed:
        steps &= ~np.isnan(arrays[name]).any(axis=0)
    if not steps.all():
        said.append(_dropped(steps, rows))
        arrays = {name: one[:, steps] for name, one in arrays.items()}
    return arrays, said


def same_size(sizes: dict[Hashable, int], what: str) -> None:
    """Refuse columns of different sizes."""
    for name, size in sizes.items():
        first = next(iter(sizes))
        if size != sizes[first]:
            raise DataError(
                f"{first!r} has {sizes[first]:,} {what} and {name!r} has {size:,}. Score every "
                f"model on the same {what}, with NaN where a loss is missing."
            )


def _is_finite(name: Hashable, array: np.ndarray, shape: str) -> bool:
    """Whether `array` holds no NaN. A loss that is infinite, or would overflow, is refused."""
    if array.min() > -_LARGEST and array.max() < _LARGEST:
        return True
    if (huge := np.argwhere(np.abs(array) >= _LARGEST)).size:
        value, at = array[tuple(huge[0])], huge[0, int(shape != "seeds")]
        size, lack = ("infinite", "mean") if np.isinf(value) else (f"{value:g}", "usable variance")
        raise DataError(
            f"The losses of {name!r} are {size} at index {at:,}, so they have no {lack}. Cap the "
            "loss, or leave that model out."
        )
    return False


def _dropped(kept: np.ndarray, what: str) -> Caveat:
    if not kept.any():
        raise DataError(
            f"None of the {what} has a loss for every model. Leave out the models with most holes."
        )
    count = np.sum(~kept)
    text = f"{count:,} of {kept.size:,} {what} lack a loss, and were dropped for every model."
    return Caveat(text, Cause.MISSING_LOSSES, count=count, of=kept.size, unit=what)
