"""Compile a job's program for this host's devices, and keep it for later sweeps."""

import collections
import functools
from collections.abc import Callable, Hashable
from typing import Any

import jax
import numpy as np

from tempgen_jax.sweeps._engine.planner import Job
from tempgen_jax.sweeps._engine.program import program, run_slots
from tempgen_jax.sweeps._engine.trial import Static
from tempgen_jax.sweeps._machines import compiler, cores

_KEPT_PROGRAMS = 32
_compiled: collections.OrderedDict[Hashable, list[Any]] = collections.OrderedDict()


def compiled(job: Job, *args: Any) -> tuple[Callable[..., Any], list[str]]:
    """A function from arguments like `args` to every lane's results, and any new fallback."""
    leaves, structure = jax.tree.flatten(args)
    private = cores.private_devices() if job.private_cores else []
    key = (
        job.key,
        job.static.rows,
        structure,
        tuple(np.shape(leaf) for leaf in leaves),
        len(private),
        jax.config.values["jax_enable_x64"],
        jax.config.values["jax_default_matmul_precision"],
    )
    if key not in _compiled:
        _compiled[key] = _executables(job.static, args, private)
        if len(_compiled) > _KEPT_PROGRAMS:
            _compiled.popitem(last=False)
    _compiled.move_to_end(key)
    uncopied = [cores.UNCOPIED] if len(_compiled[key]) < len(private) else []
    return functools.partial(_run, _compiled[key]), uncopied


def _executables(static: Static, args: Any, private: list[Any]) -> list[Any]:
    """One for each private device, or else one that spans JAX's own devices."""
    if private:
        count, *rest = share = _share(args, 0, len(private))
        function = jax.jit(functools.partial(run_slots, static))

        def compile_for(device: Any) -> Any:
            return function.lower(*jax.device_put(share, device)).compile(compiler.options(True))

        if copies := cores.on_each(compile_for, private, (0 * count, *rest)):
            return copies
    return [program(static, jax.local_devices()).lower(*args).compile(compiler.options(False))]


def _run(executables: list[Any], *args: Any) -> Any:
    # A call returns at once, so all of them run together.
    started = [run(*_share(args, i, len(executables))) for i, run in enumerate(executables)]
    shares = jax.device_get(jax.block_until_ready(started))
    return jax.tree.map(lambda *parts: np.concatenate(parts), *shares)


def _share(args: Any, index: int, shares: int) -> Any:
    *divided, recording = args
    return *jax.tree.map(lambda x: np.split(x, shares)[index], divided), recording
