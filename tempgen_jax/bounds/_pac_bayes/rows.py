"""A series inside a program: padded so that few shapes are compiled, and read a run at a time."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from tempgen_jax._windows import reach_of
from tempgen_jax.models import Model, Params, predict

_SHORTEST = 2**15


class Runs(NamedTuple):
    """The runs of one length that meet a counted window. Each such window is in as many."""

    values: Any  # with a margin of that length at each end
    counted: Any  # whether the window that begins at each of those rows counts
    starts: Any  # then filler
    number: Any  # of the starts
    factor: Any  # from a run's mean, with 0 for a window that does not count, to the whole mean


def padded(rows: np.ndarray, fill: float = 0.0) -> np.ndarray:
    """`rows`, lengthened to a power of two."""
    extra = max(_SHORTEST, 1 << (len(rows) - 1).bit_length()) - len(rows)
    return np.concatenate([rows, np.full((extra, *rows.shape[1:]), fill, rows.dtype)])


def patched(rows: np.ndarray) -> np.ndarray:
    """`rows` with real ones in the holes. A constant could make a user's module divide by zero."""
    whole: Any = np.isfinite(rows).all(axis=1)
    return np.where(whole[:, None], rows, np.resize(rows[whole], rows.shape))


def runs_of(rows: np.ndarray, counted: np.ndarray, length: int) -> Runs:
    """`counted` says of each window of `rows` whether it counts."""
    values = patched(np.pad(rows, ((length, length), (0, 0)), constant_values=np.nan))
    marks = np.pad(counted, (length, len(values) - len(counted) - length))
    before = np.append(0, marks.cumsum())
    starts = np.flatnonzero(before[length:] > before[:-length]).astype(np.int32)
    values, marks = padded(values.astype(np.float32)), padded(marks)
    table = np.pad(starts, (0, len(marks) - len(starts)))
    return Runs(values, marks, table, len(starts), len(starts) / int(counted.sum()))


def random_run(
    model: Model, horizon: int, length: int, key: PRNGKeyArray, params: Params, runs: Runs
) -> tuple[Array, Float[Array, "length outputs"]]:
    """The first window of one of `runs`, and its errors, which are 0 where one does not count."""
    reach = reach_of(model.receptive_field, horizon)
    start = runs.starts[jax.random.randint(key, (), 0, runs.number, jnp.int32)]
    rows = jax.lax.dynamic_slice_in_dim(runs.values, start, reach + length)
    predictions = predict(model, params, rows[:-horizon])
    errors = predictions - rows[reach:, : predictions.shape[1]]
    counted = jax.lax.dynamic_slice_in_dim(runs.counted, start, length)
    return start - length, jnp.where(counted[:, None], errors, 0)
