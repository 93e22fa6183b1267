"""The devices that a sweep runs on."""

import collections
import functools
import importlib.metadata
import os
import platform
from typing import Any, NamedTuple

import jax
import psutil

from tempgen_jax import __version__, _checks
from tempgen_jax.errors import SettingsError

_JAX_SHARE = 0.75  # of a GPU's memory, by default


def use_cpu_cores(count: int | None = None) -> None:
    """Choose how many CPU cores a sweep uses, and make each a JAX device.

    Without it a sweep uses every core, and JAX shows one CPU device. Call this before anything
    else uses JAX.

    Args:
        count: The number of devices. The default is the number of cores that this process may use.

    Example:
        >>> import jax
        >>> import tempgen_jax as tg
        >>> tg.use_cpu_cores(1)  # leave the count out to use every core
        >>> len(jax.devices("cpu"))
        1
    """
    count = usable_cores() if count is None else _checks.whole("count", count, 1, 1024)
    try:
        jax.config.update("jax_num_cpu_devices", count)
    except RuntimeError:
        if len(jax.local_devices(backend="cpu")) != count:
            raise SettingsError(
                "JAX has already started, so its CPU devices are fixed. Call tg.use_cpu_cores() "
                "before anything else uses JAX."
            ) from None


def on_cpu() -> bool:
    """Whether sweeps run on CPU devices."""
    return jax.default_backend() == "cpu"


class Machine(NamedTuple):
    """What a sweep is planned for."""

    accelerator: bool
    devices: int  # on all hosts
    memory: int  # the bytes that one holds


def machine(accelerator_gib: float | None = None) -> Machine:
    """The devices in use, or one accelerator of that size."""
    if accelerator_gib is not None:
        gib = _checks.real("accelerator_gib", accelerator_gib, above=0, at_most=2**20)
        return Machine(True, 1, int(_JAX_SHARE * gib * 2**30))
    limit = (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit")
    memory = limit or psutil.virtual_memory().total // local_workers()
    return Machine(not on_cpu(), _workers(), memory)


def local_workers() -> int:
    """The devices of this host. A lone CPU process that has chosen none counts its cores."""
    chosen = jax.local_device_count() > 1 or jax.config.values["jax_num_cpu_devices"] > 0
    alone = on_cpu() and not jax.distributed.is_initialized()
    return usable_cores() if alone and not chosen else jax.local_device_count()


def _workers() -> int:
    return jax.device_count() if jax.process_count() > 1 else local_workers()


@functools.cache
def fingerprint(device: Any) -> list[Any]:
    """What a program compiled for `device` may rely on, such as a processor's instructions."""
    try:
        from jaxlib.xla_client import get_topology_for_devices

        features = get_topology_for_devices([device]).fingerprint()
    except (ImportError, AttributeError, jax.errors.JaxRuntimeError):  # jaxlib does not promise it
        features = platform.node()
    return [device.id, device.device_kind, device.client.platform_version, features]


def environment() -> dict[str, Any]:
    """The versions and the devices in use, as they are recorded beside each result."""
    versions = {"tempgen_jax": __version__, "python": platform.python_version()}
    versions |= {name: importlib.metadata.version(name) for name in ("jax", "flax", "optax")}
    kinds = collections.Counter(device.device_kind for device in jax.devices())
    if len(kinds) == 1:
        kinds = dict.fromkeys(kinds, _workers())
    devices = ", ".join(f"{count} x {kind}" for kind, count in kinds.items())
    return {"versions": versions, "devices": devices}


def usable_cores() -> int:
    """The CPU cores that this process may run on."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
