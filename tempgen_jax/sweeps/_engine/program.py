"""A round as one function, sharded over the devices.

It keeps nothing between calls: a trial's state comes in and goes out, and its data are drawn again.
"""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, PartitionSpec

from tempgen_jax.sweeps._engine.trial import Course, Inputs, Recording, Static

Saved = list[Any]  # the leaves of a trial's state, as plain arrays


class Work(NamedTuple):
    """A round's arguments. Each leaf's first axis is shared out among the devices."""

    count: Any  # pyright: ignore[reportIncompatibleMethodOverride]
    steps: Any  # by slot
    finish: Any  # by slot
    inputs: Inputs  # by slot and lane
    saved: Saved  # by lane, for the first slot. All zeros starts a trial


def program(static: Static, stage: str, devices: list[Any]) -> Any:
    """The jitted `run_slots` of every device."""
    each, shared = PartitionSpec("trials"), PartitionSpec()
    # With check_vma on, gradients of weights made inside, such as zero biases, are summed across
    # devices, which couples the trials.
    return jax.jit(
        jax.shard_map(
            functools.partial(run_slots, static, stage),
            mesh=Mesh(np.array(devices), ("trials",)),
            in_specs=(each, shared),
            out_specs=each,
            check_vma=False,
        )
    )


def saved_shapes(static: Static, inputs: Inputs, recording: Recording | None) -> Saved:
    """The shapes of one trial's state."""
    return jax.eval_shape(lambda *args: _saved(Course(static, *args).start()), inputs, recording)


def run_slots(static: Static, stage: str, work: Work, recording: Recording | None) -> Any:
    """One device's share: the last slot's states, and every slot's outcomes."""
    slots, width = work.inputs.seed.shape
    lane = functools.partial(_run_lane, static, stage, recording)

    @jax.jit  # traced once, for its shapes and for the loop
    def run_lanes(slot: Any, saved: Saved) -> Any:
        inputs, steps, finish = jax.tree.map(
            lambda x: x[slot], (work.inputs, work.steps, work.finish)
        )
        if width > 1:
            return jax.vmap(lane, (0, 0, None, None, None))(inputs, saved, slot == 0, steps, finish)
        inputs, saved = jax.tree.map(lambda x: x[0], (inputs, saved))
        one = lane(inputs, saved, slot == 0, steps, finish)
        return jax.tree.map(lambda x: x[None], one)

    def run_slot(slot: Any, carry: Any) -> Any:
        saved, outcomes = run_lanes(slot, carry[0])
        return saved, jax.tree.map(lambda all_, one: all_.at[slot].set(one), carry[1], outcomes)

    first = jnp.int32(0)
    if stage != "whole":
        saved, outcomes = run_lanes(first, work.saved)
        return saved, jax.tree.map(lambda x: x[None], outcomes)
    shapes = run_lanes.eval_shape(first, work.saved)[1]
    empty = jax.tree.map(lambda x: jnp.zeros((slots, *x.shape), x.dtype), shapes)
    # Spare slots cost nothing: the loop stops before them.
    return jax.lax.fori_loop(first, work.count[0], run_slot, (work.saved, empty))


def _run_lane(
    static: Static,
    stage: str,
    recording: Recording | None,
    inputs: Inputs,
    saved: Saved,
    resumes: Any,
    steps: Any,
    finish: Any,
) -> Any:
    course = Course(static, inputs, recording)
    start = jax.jit(course.start)
    state = _restored(saved, start.eval_shape())
    if stage == "score":
        return None, course.finish(state)
    state = jax.lax.cond(resumes & (state.step > 0), lambda: state, start)
    if stage == "train":
        return _saved(course.advance_by(state, static.segment)), None
    state, score = course.advance(state, steps), jax.jit(course.finish)
    blank = jax.tree.map(jnp.zeros_like, score.eval_shape(state))
    return _saved(state), jax.lax.cond(finish, lambda: score(state), lambda: blank)


def _is_key(leaf: Any) -> bool:
    return jnp.issubdtype(leaf.dtype, jax.dtypes.prng_key)  # a noisy optimiser keeps one


def _saved(state: Any) -> Saved:
    return [jax.random.key_data(x) if _is_key(x) else x for x in jax.tree.leaves(state)]


def _restored(saved: Saved, like: Any) -> Any:
    shapes, structure = jax.tree.flatten(like)
    return structure.unflatten(
        jax.random.wrap_key_data(x, impl=jax.random.key_impl(jnp.zeros_like(s)))
        if _is_key(s)
        else x
        for x, s in zip(saved, shapes, strict=True)
    )
