"""Which rows of a series are scored, and the windows that go with them."""

from collections.abc import Callable
from typing import Any, NamedTuple

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from tempgen_jax._windows import reach_of
from tempgen_jax.errors import DataError

Count = Int[Array, ""] | int


class Targets(NamedTuple):
    """A series and the rows of it that are scored. The shapes do not depend on how many are."""

    values: Float[Array, "time channels"]  # zero where missing, and after the last target
    rank: Int[Array, " time"]  # 1 at the first target, 2 at the second; 0 at other rows
    first: Int[Array, ""]
    stop: Int[Array, ""]  # one past the last target
    count: Int[Array, ""]  # pyright: ignore[reportIncompatibleMethodOverride]


class Run(NamedTuple):
    """Consecutive targets, and the input rows that their windows cover."""

    inputs: Float[Array, "rows channels"]
    targets: Float[Array, "length channels"]
    scored: Bool[Array, " length"]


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


def usable_rows(values: Any, reach: Count) -> Any:
    """Whether each row, and the `reach` rows before it, exist and hold no missing value.

    A NumPy array is handled in NumPy, so that planning compiles nothing.
    """
    on_host = isinstance(values, np.ndarray)
    xp = np if on_host else jnp
    row = xp.arange(len(values), dtype=np.int32)
    holes = xp.where(xp.isfinite(values).all(axis=1), -1, row)
    last_hole = np.maximum.accumulate(holes) if on_host else jax.lax.cummax(jnp.asarray(holes))
    return row - last_hole > reach


def select_targets(
    values: Float[ArrayLike, "time channels"],
    reach: Count,
    n: Count,
    *,
    complete: bool = False,
    filled: Any = False,
) -> Targets:
    """The first `n` usable rows of `values`.

    `complete` promises that no value is missing. `filled` marks rows that may only be inputs.
    """
    values = jnp.asarray(values)
    chex.assert_rank([values, reach, n], [2, 0, 0])
    row = jnp.arange(len(values), dtype=jnp.int32)
    if complete:
        rank = jnp.maximum(row - reach + 1, 0)
    else:
        usable = usable_rows(values, reach) & jnp.logical_not(filled)
        rank = jnp.where(usable, jnp.cumsum(usable, dtype=jnp.int32), 0)
    rank = jnp.where(rank <= n, rank, 0)
    stop = jnp.max(jnp.where(rank > 0, row + 1, 0))
    first = jnp.min(jnp.where(rank > 0, row, stop))
    kept = jnp.isfinite(values) & (row < stop)[:, None]
    return Targets(jnp.where(kept, values, 0), rank, first, stop, jnp.max(rank))


def run_reader(targets: Targets, field: int, horizon: int, length: int) -> Callable[[Count], Run]:
    """A function from a row to the run of `length` targets that starts there."""
    # A slice that left the array would be moved, not cut, so both ends are padded.
    reach = reach_of(field, horizon)
    values = jnp.pad(targets.values, ((reach, length), (0, 0)))
    scored = jnp.pad(targets.rank > 0, (0, length))

    def read(start: Count) -> Run:
        rows = jax.lax.dynamic_slice_in_dim(values, start, reach + length)
        mask = jax.lax.dynamic_slice_in_dim(scored, start, length)
        return Run(rows[:-horizon], rows[reach:], mask)

    return read


def run_starts(targets: Targets, length: int) -> tuple[Int[Array, " runs"], Int[Array, ""]]:
    """The starts of the runs that tile the targets, then filler; and how many are real."""
    size = -(-len(targets.rank) // length)
    scored = jnp.pad(targets.rank > 0, (0, size * length))
    tiles = jax.lax.dynamic_slice_in_dim(scored, targets.first, size * length)
    occupied = tiles.reshape(size, length).any(axis=1)
    (index,) = jnp.nonzero(occupied, size=size)
    return targets.first + length * index.astype(jnp.int32), occupied.sum(dtype=jnp.int32)
