"""Which rows of a series are scored, and the windows that go with them."""

from collections.abc import Callable
from typing import Any, NamedTuple

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from tempgen_jax._windows import Task, reach_of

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
    targets: Float[Array, "length *leads predicted"]
    scored: Bool[Array, " length"]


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


def target_rows(values: Any, barred: Any, reach: Count, span: int = 0) -> Any:
    """Whether each row can be a target. With several leads, a target's row is the farthest one.

    `barred` marks rows that may only be inputs, and `span` is as in `Task`.
    """
    xp = np if isinstance(values, np.ndarray) else jnp
    free = xp.logical_not(xp.broadcast_to(barred, len(values)))
    if span:
        free = usable_rows(xp.where(free, 0, xp.nan)[:, None], span)
    return usable_rows(values, reach) & free


def select_targets(
    values: Float[ArrayLike, "time channels"], usable: Bool[ArrayLike, " time"] | Count, n: Count
) -> Targets:
    """The first `n` usable rows of `values`.

    `usable` marks them. Where no value is missing, it may be the number of the first one.
    """
    values, usable = jnp.asarray(values), jnp.asarray(usable)
    chex.assert_rank([values, n], [2, 0])
    row = jnp.arange(len(values), dtype=jnp.int32)
    if usable.ndim:
        rank = jnp.where(usable, jnp.cumsum(usable, dtype=jnp.int32), 0)
        values = jnp.where(jnp.isfinite(values), values, 0)
    else:
        rank = jnp.maximum(row - usable.astype(jnp.int32) + 1, 0)
    rank = jnp.where(rank <= n, rank, 0)
    stop = jnp.max(jnp.where(rank > 0, row + 1, 0))
    first = jnp.min(jnp.where(rank > 0, row, stop))
    return Targets(jnp.where((row < stop)[:, None], values, 0), rank, first, stop, jnp.max(rank))


def run_reader(targets: Targets, field: int, task: Task, length: int) -> Callable[[Count], Run]:
    """A function from a row to the run of `length` targets that starts there."""
    # A slice that left the array would be moved, not cut, so both ends are padded.
    reach = reach_of(field, task.leads[-1])
    values = jnp.pad(targets.values, ((reach, length), (0, 0)))
    scored = jnp.pad(targets.rank > 0, (0, length))

    def read(start: Count) -> Run:
        rows = jax.lax.dynamic_slice_in_dim(values, start, reach + length)
        ahead = rows if task.targets is None else rows[:, list(task.targets)]
        if task.lead_axis:
            ahead = ahead[jnp.arange(length)[:, None] + reach_of(field, jnp.array(task.leads))]
        mask = jax.lax.dynamic_slice_in_dim(scored, start, length)
        return Run(rows[: length + field - 1, : task.inputs], ahead[-length:], mask)

    return read


def run_starts(targets: Targets, length: int) -> tuple[Int[Array, " runs"], Int[Array, ""]]:
    """The starts of the runs that tile the targets, then filler; and how many are real."""
    size = -(-len(targets.rank) // length)
    scored = jnp.pad(targets.rank > 0, (0, size * length))
    tiles = jax.lax.dynamic_slice_in_dim(scored, targets.first, size * length)
    occupied = tiles.reshape(size, length).any(axis=1)
    (index,) = jnp.nonzero(occupied, size=size)
    return targets.first + length * index.astype(jnp.int32), occupied.sum(dtype=jnp.int32)
