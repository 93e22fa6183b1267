"""Run a recurrence over n rows in O(log n) iterations, where iterations are what costs.

A CPU takes nanoseconds for a row of the plain loop, and no other form does less work. An
accelerator launches a kernel for each, so it gets a form that advances all rows at once.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

Step = Callable[[Any, Array], tuple[Any, Array]]

STRIDE = 16  # rows of a block, and a power of two. Only a state for each block is held.


class Leap(NamedTuple):
    """What `STRIDE` steps without noise do to a state, in a basis where no power of it grows."""

    change: Any  # that matrix less the identity, which keeps the digits of a root near 1
    into: Any  # that basis
    back: Any


def scan(step: Step, start: Any, rows: Array, at_once: Callable[..., Any]) -> Any:
    """`jax.lax.scan` on CPU. Elsewhere `at_once(start, rows)`, which must give the same."""
    in_turn = functools.partial(jax.lax.scan, step)
    return jax.lax.platform_dependent(start, rows, cpu=in_turn, default=at_once)


def linear(
    weights: Float[Array, "channels size"],
    start: Float[Array, " size"],
    shocks: Float[Array, "time channels"],
    leap: Leap | None = None,
) -> Float[Array, "time channels"]:
    """x[t] = weights @ state + shocks[t], where the state is the last values, oldest first.

    A state of one number needs no `leap`.
    """
    if not len(shocks):
        return shocks

    def at_once(start: Array, shocks: Array) -> tuple[Array, Array]:
        return start, linear_at_once(weights, start, shocks, leap)

    return scan(functools.partial(_linear_step, weights), start, shocks, at_once)[1]


@jax.jit  # so that it is traced once for all programs, which matters to a CPU that never runs it
def linear_at_once(weights: Array, start: Array, shocks: Array, leap: Leap | None = None) -> Array:
    """`linear` in 2 `STRIDE` + log2(time / `STRIDE`) iterations."""
    step = functools.partial(_linear_step, weights)
    change, into, back = _scalar_leap(weights) if leap is None else leap
    times = functools.partial(jnp.matmul, precision="highest")
    blocks = in_blocks(shocks)
    count = blocks.shape[1]

    def double(level: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        ends, change = carry
        earlier = _delayed(ends, 1 << level, 0)
        return ends + (earlier + times(earlier, change.T)), 2 * change + times(change, change)

    # Where each block ends from its own shocks alone, and then with what earlier ones leave it.
    ends, _ = jax.lax.scan(jax.vmap(step), jnp.pad(start[None], ((0, count - 1), (0, 0))), blocks)
    ends, _ = jax.lax.fori_loop(0, _levels(count), double, (times(ends, into.T), change))
    starts = jnp.concatenate([start[None], times(ends[:-1], back.T)])
    return from_starts(step, starts, blocks)[: len(shocks)]


def prefixes(then: Callable[[Array, Array], Array], maps: Array, identity: Array) -> Array:
    """At row t, maps 0 to t applied in turn. `then(first, second)` joins two arrays of them."""

    def double(level: Array, maps: Array) -> Array:
        return then(_delayed(maps, 1 << level, identity), maps)

    return jax.lax.fori_loop(0, _levels(len(maps)), double, maps)


def in_blocks(rows: Float[Array, "time width"]) -> Float[Array, "stride blocks width"]:
    """`rows` cut into blocks that stand side by side. Zeros fill the last."""
    padded = jnp.pad(rows, ((0, -len(rows) % STRIDE), (0, 0)))
    return padded.reshape(-1, STRIDE, rows.shape[1]).swapaxes(0, 1)


def from_starts(step: Step, starts: Array, blocks: Array) -> Array:
    """The outputs of all blocks end to end, given the state before each."""
    _, outputs = jax.lax.scan(jax.vmap(step), starts, blocks)
    return outputs.swapaxes(0, 1).reshape(-1, *outputs.shape[2:])


def _linear_step(weights: Array, state: Array, shock: Array) -> tuple[Array, Array]:
    if weights.size == 1:  # a sum of one term is slower to compile
        value = weights[0] * state + shock
        return value, value
    value = jnp.sum(weights * state, axis=1) + shock
    return jnp.concatenate([state[len(value) :], value]), value


def _scalar_leap(rho: Array) -> Leap:
    change = (rho - 1) * (rho + 1)
    for _ in range(_levels(STRIDE) - 1):
        change *= 2 + change
    return Leap(change, jnp.ones_like(rho), jnp.ones_like(rho))


def _delayed(rows: Array, lag: Array, fill: Any) -> Array:
    padded = jnp.concatenate([jnp.full_like(rows, fill), rows])
    return jax.lax.dynamic_slice_in_dim(padded, len(rows) - lag, len(rows))


def _levels(count: int) -> int:
    return (count - 1).bit_length()
