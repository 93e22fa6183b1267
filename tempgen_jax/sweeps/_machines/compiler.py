"""The options that make XLA's CPU programs fast, as far as this XLA still has them."""

import contextlib
import ctypes
import functools
import os
from typing import Any

import jax

from tempgen_jax.sweeps._machines.devices import on_cpu

_CPU_OPTIONS: dict[str, Any] = {
    # When every thread is busy, YNNPACK's helper tasks pile up until the program ends, at gigabytes
    # for a long trial. Eigen's kernels are as fast.
    "xla_cpu_experimental_ynn_fusion_type": "",
    "xla_cpu_prefer_vector_width": 512,
    "xla_backend_optimization_level": 1,  # higher levels take longer and run no faster
}
# On one thread, splitting a loop gains nothing, and reusing buffers keeps them in cache.
_ONE_THREAD_OPTIONS: dict[str, Any] = {
    "xla_disable_hlo_passes": "cpu-parallel-task-assigner",
    "xla_cpu_scheduler_type": "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED",
}


def options(one_thread: bool) -> dict[str, Any]:
    """What to compile a program with."""
    wanted = _wanted(one_thread)
    return {name: wanted[name] for name in wanted.keys() - _refused(*wanted.items())}


def fallbacks(one_thread: bool) -> list[str]:
    """A sentence for each option that `options` had to leave out."""
    return [
        f"This version of XLA refuses the option {name}, so programs are compiled without it."
        for name in _refused(*_wanted(one_thread).items())
    ]


def release_memory() -> None:
    """Give back what compiling freed. glibc keeps it, so each program would raise the peak."""
    with contextlib.suppress(AttributeError, OSError, TypeError):  # other systems lack the call
        ctypes.CDLL(None).malloc_trim(0)


def _wanted(one_thread: bool) -> dict[str, Any]:
    """Ours, apart from any that the user has set in XLA_FLAGS."""
    ours = _CPU_OPTIONS | (_ONE_THREAD_OPTIONS if one_thread else {}) if on_cpu() else {}
    flags = os.environ.get("XLA_FLAGS", "")
    return {name: value for name, value in ours.items() if f"--{name}=" not in flags}


@functools.cache
def _refused(*wanted: tuple[str, Any]) -> list[str]:
    """XLA checks an option only as it compiles, so it is given an empty program."""

    def try_options() -> None: ...

    try:
        jax.jit(try_options).lower().compile(dict(wanted))
    except jax.errors.JaxRuntimeError:
        return [wanted[0][0]] if len(wanted) == 1 else [n for o in wanted for n in _refused(o)]
    return []
