"""A batch of trials as one function, sharded over the devices."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, PartitionSpec

from tempgen_jax.sweeps._engine.trial import Inputs, Recording, Static, run_trial


def program(static: Static, devices: list[Any]) -> Any:
    """The jitted function from `(*arguments, shared_rows)` to every lane's results."""
    each, shared = PartitionSpec("trials"), PartitionSpec()
    # With check_vma on, gradients of weights made inside, such as zero biases, are summed across
    # devices, which couples the trials.
    return jax.jit(
        jax.shard_map(
            functools.partial(run_slots, static),
            mesh=Mesh(np.array(devices), ("trials",)),
            in_specs=(each, each, shared),
            out_specs=each,
            check_vma=False,
        )
    )


def run_slots(static: Static, count: Any, inputs: Inputs, recording: Recording | None) -> Any:
    """One device's share of a batch. Spare slots cost nothing: the loop stops before them."""
    slots, width = inputs.seed.shape
    trial = functools.partial(run_trial, static, recording=recording)

    @jax.jit  # traced once, for its shapes and for the loop
    def run_lanes(lanes: Inputs) -> Any:
        if width > 1:
            return jax.vmap(trial)(lanes)
        return jax.tree.map(lambda x: x[None], trial(jax.tree.map(lambda x: x[0], lanes)))

    def lanes_of(slot: Any) -> Inputs:
        return jax.tree.map(lambda x: x[slot], inputs)

    def run_slot(slot: Any, results: Any) -> Any:
        return jax.tree.map(
            lambda all_, one: all_.at[slot].set(one), results, run_lanes(lanes_of(slot))
        )

    shapes = run_lanes.eval_shape(lanes_of(0))
    empty = jax.tree.map(lambda x: jnp.zeros((slots, *x.shape), x.dtype), shapes)
    return jax.lax.fori_loop(jnp.int32(0), count[0], run_slot, empty)
