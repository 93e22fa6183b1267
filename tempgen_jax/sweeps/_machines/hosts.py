"""Several hosts that run one sweep. Each trains its own trials, and process 0 alone writes."""

import json
import os
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import numpy as np
from jax.experimental import multihost_utils

from tempgen_jax import _checks, errors
from tempgen_jax.errors import SettingsError

T = TypeVar("T")

_VARIABLES = ("TEMPGEN_COORDINATOR", "TEMPGEN_PROCESSES", "TEMPGEN_PROCESS_ID")
_DONE, _FAILED = b"+", b"!"


def use_hosts() -> None:
    """Join the other processes of a cluster job, if this is one, so that sweeps use them all.

    It calls `jax.distributed.initialize` under `srun` or `mpirun` with several tasks, on a TPU pod,
    or when TEMPGEN_COORDINATOR (host:port), TEMPGEN_PROCESSES and TEMPGEN_PROCESS_ID are set.
    Otherwise it does nothing, so one script serves everywhere. Call it before anything else uses
    JAX, and after `use_cpu_cores`. The `tempgen` command does it for you.

    Example:
        >>> import tempgen_jax as tg
        >>> tg.use_hosts()
    """
    if jax.distributed.is_initialized() or (options := _cluster()) is None:
        return
    try:
        jax.distributed.initialize(**options)
    except (RuntimeError, ValueError) as error:
        raise SettingsError(
            f"Cannot join the other hosts: {error} Call tg.use_hosts() before anything else uses "
            "JAX, on every host."
        ) from error


def is_leader() -> bool:
    """Whether this process is the one that writes. A lone process is."""
    return not jax.distributed.is_initialized() or jax.process_index() == 0


def gather(action: Callable[[], bytes]) -> list[bytes]:
    """What `action` returns on each host. An error on any is raised on all, so that none waits."""
    if jax.process_count() == 1:
        return [action()]
    failure = None
    try:
        mine = _DONE + action()
    except Exception as error:  # whatever it is, the others must hear of it
        failure = error
        mine = _FAILED + json.dumps([type(error).__name__, str(error)]).encode()
    sizes = np.ravel(multihost_utils.process_allgather(np.int32(len(mine))))
    room = 1 << int(sizes.max()).bit_length()  # few shapes, and so few programs
    rows = multihost_utils.process_allgather(np.frombuffer(mine.ljust(room), np.uint8))
    replies = [row[:size].tobytes() for row, size in zip(rows, sizes, strict=True)]
    if failure is not None:
        raise failure
    for reply in replies:
        if reply[:1] == _FAILED:
            kind, message = json.loads(reply[1:])
            raise getattr(errors, kind, RuntimeError)(message)
    return [reply[1:] for reply in replies]


def together(action: Callable[[], T]) -> T:
    """This host's result of `action`, unless it fails on any."""
    results: list[T] = []
    gather(lambda: results.append(action()) or b"")
    return results[0]


def from_leader(action: Callable[[], Any]) -> Any:
    """Run `action` on process 0 alone, and give its JSON result to every host."""
    if jax.process_count() == 1:
        return action()
    return json.loads(gather(lambda: json.dumps(action()).encode() if is_leader() else b"")[0])


def _cluster() -> dict[str, Any] | None:
    """The arguments for `jax.distributed.initialize`, or None outside a cluster job."""
    address, count, index = given = [os.environ.get(name, "") for name in _VARIABLES]
    if any(given):
        if not (":" in address and count.isdecimal() and index.isdecimal()):
            raise SettingsError(
                f"Set all of {', '.join(_VARIABLES)}: process 0's host:port, the number of "
                "processes, and this one's number from 0."
            )
        _checks.whole(f"{_VARIABLES[1]} less {_VARIABLES[2]}", int(count) - int(index))
        return {
            "coordinator_address": address,
            "coordinator_bind_address": address,  # the default listens on every interface
            "num_processes": int(count),
            "process_id": int(index),
            "cluster_detection_method": "deactivate",
        }
    tasks = [os.environ.get(name, "1") for name in ("SLURM_STEP_NUM_TASKS", "OMPI_COMM_WORLD_SIZE")]
    pod = "," in os.environ.get("TPU_WORKER_HOSTNAMES", "")
    return {} if pod or any(count != "1" for count in tasks) else None
