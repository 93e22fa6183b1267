"""A runtime for each CPU core, so that a trial stays on one thread.

JAX's CPU devices share one thread pool, and XLA splits each matmul across it. With every core
busy that gains nothing, and the hand-overs cost time and cache. No option turns it off, but a
runtime whose pool has one thread splits nothing.
"""

import functools
import os
from collections.abc import Callable
from typing import Any

import jax
from jax.experimental import serialize_executable

from tempgen_jax.sweeps._machines.devices import on_cpu, usable_cores

_POOL_SIZE = "PJRT_NPROC"  # read once, as a runtime starts
_SHARED = "so the cores share one thread pool, which is 5 to 20% slower."
UNCOPIED = f"A program that calls back to Python cannot be copied to each core, {_SHARED}"


def can_be_private() -> bool:
    """Whether there are several CPU devices to give a runtime each."""
    return on_cpu() and jax.local_device_count() > 1


def fallbacks(private: bool) -> list[str]:
    """Why trials will not get a core each. `private` says whether a runtime for each would pay."""
    if on_cpu() and jax.local_device_count() == 1 < usable_cores():
        return [
            f"Trials run one at a time, on a machine with {usable_cores()} cores. Call "
            "tg.use_cpu_cores() before anything else uses JAX."
        ]
    if private and not private_devices():
        return [f"This version of jaxlib cannot make a runtime for each core, {_SHARED}"]
    return []


@functools.cache
def private_devices() -> list[Any]:
    """A single-threaded stand-in for each CPU device, or none if they cannot help or be made."""
    if not can_be_private():
        return []
    before = os.environ.get(_POOL_SIZE)
    os.environ[_POOL_SIZE] = "1"
    try:
        from jaxlib.xla_client import make_cpu_client

        return [make_cpu_client(num_devices=1).devices()[0] for _ in jax.local_devices()]
    except (ImportError, TypeError):  # jaxlib does not promise to keep this function
        return []
    finally:
        if before is None:
            del os.environ[_POOL_SIZE]
        else:
            os.environ[_POOL_SIZE] = before


def on_each(compile_for: Callable[[Any], Any], devices: list[Any], idle: Any) -> list[Any]:
    """One program, loaded on each of `devices`, or on none if it cannot be copied.

    `idle` holds arguments on which the program does no work.
    """
    first = compile_for(devices[0])
    try:
        saved = serialize_executable.serialize(first)
    except Exception:  # a model that calls back to Python fails with whatever pickle raises
        return []
    load = functools.partial(serialize_executable.deserialize_and_load, *saved)
    try:
        second = load(devices[1].client)
        jax.block_until_ready(second(*idle))
    except jax.errors.JaxRuntimeError:
        # A program from the persistent cache is copied without its code. The cache has it, though.
        return [first, *map(compile_for, devices[1:])]
    return [first, second, *(load(device.client) for device in devices[2:])]
