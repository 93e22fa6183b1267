"""A job as one compiled program, sharded over the devices."""

import collections
import functools
from collections.abc import Callable, Hashable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, PartitionSpec

from tempgen_jax.sweeps._cells import Trial
from tempgen_jax.sweeps._columns import anchor_spacing
from tempgen_jax.sweeps._devices import on_cpu
from tempgen_jax.sweeps._identity import describe, digest
from tempgen_jax.sweeps._planner import Batch, Job
from tempgen_jax.sweeps._sources import Recorded, Simulated
from tempgen_jax.sweeps._trial import Inputs, Recording, Static, run_trial

# With a device on every core, the helper tasks of YNNPACK's kernels find no free thread. They pile
# up until the program ends, at gigabytes for a long trial. Eigen's kernels are as fast.
_CPU_OPTIONS = {"xla_cpu_experimental_ynn_fusion_type": "", "xla_cpu_prefer_vector_width": 512}
_KEPT_PROGRAMS = 32
_compiled: collections.OrderedDict[Hashable, Any] = collections.OrderedDict()


def arguments(job: Job, batch: Batch) -> tuple[np.ndarray, Inputs]:
    """The slots in use on each device, and every lane's inputs. Spare lanes repeat a neighbour."""
    inputs = {
        trial: trial_inputs(job, trial) for slots in batch for lanes in slots for trial in lanes
    }
    spare = [next(iter(inputs))]
    trials = [
        trial
        for slots in batch
        for lanes in slots + [spare] * (job.slots - len(slots))
        for trial in lanes + lanes[-1:] * (job.width - len(lanes))
    ]

    def stack(*leaves: Any) -> np.ndarray:
        array = np.array(leaves)
        dtype = {"f": np.float32, "i": np.int32}.get(array.dtype.kind, array.dtype)
        return array.astype(dtype).reshape(-1, job.width, *array.shape[1:])

    counts = np.array([len(slots) for slots in batch], np.int32)
    return counts, jax.tree.map(stack, *(inputs[trial] for trial in trials))


def shared_rows(job: Job) -> Recording | None:
    """A recording's rows, padded so that a stretch can start anywhere."""
    source = job.trials[0].cell.source
    if not isinstance(source, Recorded):
        return None
    rows, split = job.static.rows, source.split
    train, test = (
        np.pad(x, ((0, rows), (0, 0)), constant_values=np.nan) for x in (split.train, split.test)
    )
    train_filled, test_filled = (
        np.pad(x, (0, rows)) for x in (split.train_filled, split.test_filled)
    )
    return Recording(train, test[:rows], train_filled, test_filled[:rows])


def program(static: Static, mesh: Any) -> Any:
    """The jitted function from `(*arguments, shared_rows)` to every lane's results."""
    each, shared = PartitionSpec("trials"), PartitionSpec()
    # With check_vma on, gradients of weights made inside, such as zero biases, are summed across
    # devices, which couples the trials.
    return jax.jit(
        jax.shard_map(
            functools.partial(_run_slots, static),
            mesh=mesh,
            in_specs=(each, each, shared),
            out_specs=each,
            check_vma=False,
        )
    )


def compiled(job: Job, *args: Any) -> Callable[..., Any]:
    """`program`, compiled for `args`. Recent programs are kept for later sweeps."""
    leaves, structure = jax.tree.flatten(args)
    model = job.static.model
    key = (
        type(model),
        digest(describe(model)),
        job.static[1:],
        structure,
        tuple(np.shape(leaf) for leaf in leaves),
        jax.config.values["jax_enable_x64"],
        jax.config.values["jax_default_matmul_precision"],
    )
    if key not in _compiled:
        mesh = Mesh(np.array(jax.local_devices()), ("trials",))
        _compiled[key] = _compile(program(job.static, mesh).lower(*args))
        if len(_compiled) > _KEPT_PROGRAMS:
            _compiled.popitem(last=False)
    _compiled.move_to_end(key)
    return _compiled[key]


def _compile(lowered: Any) -> Any:
    if on_cpu():
        try:
            return lowered.compile(_CPU_OPTIONS)
        except jax.errors.JaxRuntimeError as error:  # a later XLA may drop an option
            if "option" not in str(error).lower():
                raise
    return lowered.compile()


def _run_slots(static: Static, count: Any, inputs: Inputs, recording: Recording | None) -> Any:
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


def trial_inputs(job: Job, trial: Trial) -> Inputs:
    """What `trial` feeds to its job's program."""
    cell = trial.cell
    return Inputs(
        seed=np.uint32(trial.seed),
        n=cell.n,
        start=cell.source.stretch(trial.seed, cell.n, cell.training).start,
        spacing=min(anchor_spacing(cell), cell.n + 1),
        field=cell.model.receptive_field,
        depth=cell.model.depth if job.traces_depth else None,
        training=cell.training,
        process=cell.source.process if isinstance(cell.source, Simulated) else None,
    )
