"""Which rows of a series are scored, and the windows that go with them."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from tempgen_jax._windows import Task, reach_of
from tempgen_jax.training._settings import Training

SCORE_BLOCK = 2048

Count = Int[Array, ""] | int


class Tiles(NamedTuple):
    """The runs of one length that cover the targets."""

    starts: Int[Array, " runs"]  # then filler
    count: Int[Array, ""]  # pyright: ignore[reportIncompatibleMethodOverride]


class Targets(NamedTuple):
    """A series and the rows of it that are scored. The shapes do not depend on how many are."""

    padded: Float[Array, "rows channels"]  # the values, after any margin
    rank: Int[Array, " time"]  # 1 at the first target, 2 at the second; 0 at other rows
    count: Int[Array, ""]  # pyright: ignore[reportIncompatibleMethodOverride]
    tiles: dict[int, Tiles]  # by their length

    @property
    def values(self) -> Array:
        """A row for each of `rank`. It is zero where missing, and after the last target."""
        return self.padded[len(self.padded) - len(self.rank) :]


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


def check_block(training: Training) -> int:
    """The targets that a check scores at once: a step's, so that it costs a fixed share of any."""
    return min(max(training.batch * training.chunk, 128), SCORE_BLOCK)


def run_lengths(training: Training) -> tuple[int, ...]:
    """Of the runs that `training` reads, in steps, checks and scores."""
    return tuple(sorted({training.chunk, check_block(training), SCORE_BLOCK}))


def select_targets(
    values: Float[ArrayLike, "time channels"],
    usable: Bool[ArrayLike, " time"] | Int[ArrayLike, ""],
    n: Int[ArrayLike, ""],
    lengths: Sequence[int] = (SCORE_BLOCK,),
    margin: int = 0,
) -> Targets:
    """The first `n` usable rows of `values`, to be read in runs of those `lengths`.

    `usable` marks them. Where no value is missing, it may be the number of the first one. A
    `margin` of zeros lets a run be read with more history than the series has.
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
    # A slice that left the array would be moved, not cut.
    values = jnp.pad(jnp.where((row < stop)[:, None], values, 0), ((margin, max(lengths)), (0, 0)))
    tiles = {length: _tiles(rank > 0, first, length) for length in lengths}
    return Targets(values, jnp.pad(rank, (0, max(lengths))), jnp.max(rank), tiles)


def _tiles(scored: Array, first: Array, length: int) -> Tiles:
    size = -(-len(scored) // length)
    runs = jax.lax.dynamic_slice_in_dim(jnp.pad(scored, (0, size * length)), first, size * length)
    occupied = runs.reshape(size, length).any(axis=1)
    index = jnp.argsort(~occupied, stable=True, dtype=jnp.int32)
    return Tiles(first + length * index, occupied.sum(dtype=jnp.int32))


def read_run(targets: Targets, field: int, task: Task, length: int, start: Count) -> Run:
    """The run of `length` targets from row `start`, for a model that reads `field` rows."""
    cut = functools.partial(jax.lax.dynamic_slice_in_dim, allow_negative_indices=False)
    reach, margin = reach_of(field, task.leads[-1]), len(targets.padded) - len(targets.rank)
    rows = cut(targets.padded, start + (margin - reach), reach + length)
    ahead = rows if task.targets is None else rows[:, list(task.targets)]
    if task.lead_axis:
        places = jnp.arange(length)[:, None] + reach_of(field, jnp.array(task.leads))
        ahead = ahead.at[places].get(mode="promise_in_bounds", wrap_negative_indices=False)
    scored = cut(targets.rank, start, length) > 0
    return Run(rows[: length + field - 1, : task.inputs], ahead[-length:], scored)


def stacked(parts: Sequence[Targets]) -> Targets:
    """Parts of any sizes on one axis, so that a loop over them is compiled once."""

    def stack(*leaves: Array) -> Array:
        shape = max(leaf.shape for leaf in leaves)
        room = [[(0, a - b) for a, b in zip(shape, x.shape, strict=True)] for x in leaves]
        return jnp.stack([jnp.pad(x, r) if r else x for x, r in zip(leaves, room, strict=True)])

    return jax.tree.map(stack, *parts)
