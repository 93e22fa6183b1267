"""Many of a learner's steps at once. Each loop ends where as many calls of `step` would."""

from typing import Any

import jax
import jax.numpy as jnp

from tempgen_jax.training._learner import Learner, State, _chosen
from tempgen_jax.training._targets import Count


def advance(learner: Learner, state: State, steps: Count) -> State:
    """After `steps` more steps, which may be traced. It asks about checks only where one is due."""
    if learner._solved:
        return state
    stop = state.step + jnp.minimum(steps, learner._last - state.step).astype(jnp.int32)

    def descend(state: State, stop: Any) -> State:
        def one(moving: Any) -> Any:
            now = _with(state, moving)
            return learner._descend(now, learner._runs(now, now.step))[:3]

        return _with(state, jax.lax.while_loop(lambda x: x[0] < stop, one, state[:3]))

    if not learner._checks:
        return descend(state, stop)
    return jax.lax.while_loop(
        lambda state: (state.step < stop) | (learner._due(state) <= stop),
        lambda state: learner._check_if_due(descend(state, jnp.minimum(learner._due(state), stop))),
        state,
    )


def segment(learner: Learner, state: State, steps: int) -> State:
    """After one loop of fixed length, in which an accelerator never asks its host to go on.

    The weights of every step are set aside, and those of the checks are judged after the loop.
    """
    first = state.step

    def one(moving: Any, runs: Any) -> Any:
        now = _with(state, moving)
        aside = learner._point(now) if learner._checks else None
        return _chosen(now.step < learner._last, learner._descend(now, runs)[:3], moving), aside

    order = learner._runs(state, first + jnp.arange(steps, dtype=jnp.int32))
    moving, aside = jax.lax.scan(one, state[:3], order)
    state = _with(state, moving)
    if not learner._checks:
        return state

    def check(state: State) -> State:
        at, latest = learner._due(state) - first, learner._point(state)
        return learner._check(
            state, _chosen(at < steps, jax.tree.map(lambda x: x[at], aside), latest)
        )

    return jax.lax.while_loop(lambda state: learner._due(state) <= state.step, check, state)


def _with(state: State, moving: Any) -> State:
    """A loop carries only the fields that a step changes."""
    return State._make((*moving, *state[3:]))
