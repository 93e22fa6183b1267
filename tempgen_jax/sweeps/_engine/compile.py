"""Compile a job's programs for this host's devices, and keep them for later sweeps."""

import collections
import functools
from collections.abc import Callable, Hashable
from typing import Any

import jax
import numpy as np

from tempgen_jax.sweeps._engine.planner import Job
from tempgen_jax.sweeps._engine.program import Saved, Work, program, run_slots, saved_shapes
from tempgen_jax.sweeps._engine.trial import Inputs, Recording, Static
from tempgen_jax.sweeps._machines import compiler, cores

_KEPT = 64
_compiled: collections.OrderedDict[Hashable, Any] = collections.OrderedDict()


def compiled(
    job: Job, stage: str, work: Work, recording: Recording | None
) -> tuple[Callable[..., Any], list[str]]:
    """A function from arguments like these to their results in NumPy, and any new fallback."""
    private = cores.private_devices() if job.private_cores else []
    executables = _kept(
        job,
        (work, recording),
        (stage, len(private)),
        lambda: _executables(job.static, stage, work, recording, private),
    )
    uncopied = [cores.UNCOPIED] if len(executables) < len(private) else []
    return functools.partial(_run, executables), uncopied


def blank_state(job: Job, inputs: Inputs, recording: Recording | None) -> Saved:
    """What stands for the state of a trial that has not started."""
    args = inputs, recording
    shapes = _kept(job, args, "state", lambda: saved_shapes(job.static, *args))
    return [np.zeros(leaf.shape, leaf.dtype) for leaf in shapes]


def _kept(job: Job, args: Any, purpose: Hashable, make: Callable[[], Any]) -> Any:
    leaves, structure = jax.tree.flatten(args)
    key = (
        job.key,
        (job.static.rows, job.static.segment, job.kernel),
        purpose,
        structure,
        tuple(np.shape(leaf) for leaf in leaves),
        jax.config.values["jax_enable_x64"],
        jax.config.values["jax_default_matmul_precision"],
    )
    if key not in _compiled:
        _compiled[key] = make()
        compiler.release_memory()
        if len(_compiled) > _KEPT:
            _compiled.popitem(last=False)
    _compiled.move_to_end(key)
    return _compiled[key]


def _executables(
    static: Static, stage: str, work: Work, recording: Recording | None, private: list[Any]
) -> list[Any]:
    """One for each private device, or else one that spans JAX's own devices."""
    if private:
        share = _share(work, 0, len(private))
        function = jax.jit(functools.partial(run_slots, static, stage))

        def compile_for(device: Any) -> Any:
            lowered = function.lower(*jax.device_put((share, recording), device))
            return lowered.compile(compiler.options(True))

        idle = share._replace(count=0 * share.count), recording
        if copies := cores.on_each(compile_for, private, idle):
            return copies
    lowered = program(static, stage, jax.local_devices()).lower(work, recording)
    return [lowered.compile(compiler.options(False))]


def _run(executables: list[Any], work: Work, recording: Recording | None) -> Any:
    # A call returns at once, so all of them run together.
    started = [
        run(_share(work, i, len(executables)), recording) for i, run in enumerate(executables)
    ]
    shares = jax.device_get(jax.block_until_ready(started))
    return jax.tree.map(lambda *parts: np.concatenate(parts), *shares)


def _share(work: Work, index: int, shares: int) -> Work:
    return jax.tree.map(lambda x: np.split(x, shares)[index], work)
