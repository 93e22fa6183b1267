"""Find out whether this process is one of a cluster job's, and where they meet."""

import contextlib
import ipaddress
import os
import re
import socket
import warnings
from typing import Any

from tempgen_jax import _checks
from tempgen_jax.caveats import Cause, Caveat
from tempgen_jax.errors import SettingsError, TempgenWarning

_BY_HAND = ("TEMPGEN_PROCESSES", "TEMPGEN_PROCESS_ID")
# A launcher's variables: the number of processes, this one's among them, and its number on its
# host. MPI is first, since under Slurm it starts its own daemons with srun.
_LAUNCHERS = {
    "ompi": ("OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_LOCAL_RANK"),
    "slurm": ("SLURM_STEP_NUM_TASKS", "SLURM_PROCID", "SLURM_LOCALID"),
    "mpich": ("PMI_SIZE", "PMI_RANK", "MPI_LOCALRANKID"),
}
# JAX does not know MPICH, and only its later releases know Open MPI 5, through mpi4py.
_DETECTORS = {"ompi": "OmpiCluster", "slurm": "SlurmCluster"}
_JAX_CHANGED = (ImportError, AttributeError, TypeError)  # its detectors are private
_LOOKUP_SECONDS = 300  # as in jax.distributed.initialize
_ADDRESS = re.compile(r"(\[[^\[\]\s]+\]|[^:\[\]\s/]+)(?::([0-9]{1,5}))?")
_SET_COORDINATOR = "Set TEMPGEN_COORDINATOR to process 0's host:port"
_OR_ALONE = "or TEMPGEN_PROCESSES=1 to run alone."
_SET_BIND = "Set TEMPGEN_BIND_ADDRESS, or bind_address=, to"


def options(bind_address: str | None) -> dict[str, Any] | None:
    """All that `jax.distributed.initialize` needs, or None outside a cluster job."""
    bind_address = bind_address or _first("TEMPGEN_BIND_ADDRESS", "JAX_COORDINATOR_BIND_ADDRESS")
    bind = _split(bind_address) if bind_address else None
    try:
        found = _job(_first("TEMPGEN_COORDINATOR", "JAX_COORDINATOR_ADDRESS"))
    except SettingsError:
        raise
    except (*_JAX_CHANGED, OSError, RuntimeError, ValueError) as error:
        raise SettingsError(
            f"JAX cannot find this job's other hosts ({error}). {_SET_COORDINATOR}, {_OR_ALONE}"
        ) from error
    if found is None:
        return None
    address, count, index, local = found
    host, _, port = address.rpartition(":")
    if not (host and port.isdecimal() and 0 < int(port) < 2**16):
        raise SettingsError(f"The coordinator {address!r} has no valid port. {_SET_COORDINATOR}.")
    # Left to itself, JAX listens on every interface.
    host, port = (bind[0], bind[1] or port) if bind else (host, port)
    if index == 0:
        _check_listening(host.strip("[]"), int(port))
    own_gpu = local is not None and not os.environ.get("JAX_LOCAL_DEVICE_IDS")
    return {
        "coordinator_address": address,
        "coordinator_bind_address": f"{host}:{port}",
        "num_processes": count,
        "process_id": index,
        "local_device_ids": [local] if own_gpu else None,
        "cluster_detection_method": "deactivate",
    }


def _job(address: str) -> tuple[str, int, int, int | None] | None:
    """The coordinator, the number of processes, this one's, and its number on its host."""
    if _first(*_BY_HAND):
        if os.environ.get(_BY_HAND[0]) == "1" and os.environ.get(_BY_HAND[1], "0") == "0":
            return None
        if not (address and all(os.environ.get(name, "").isdecimal() for name in _BY_HAND)):
            raise _incomplete()
        count, index = (int(os.environ[name]) for name in _BY_HAND)
        _checks.whole(" less ".join(_BY_HAND), count - index)
        return address, count, index, None
    sizes = {name: os.environ[x[0]] for name, x in _LAUNCHERS.items() if x[0] in os.environ}
    for launcher, size in sizes.items():
        if size != "1":
            _, rank, local = map(os.environ.get, _LAUNCHERS[launcher])
            name = None if address else _DETECTORS.get(launcher)
            known = _detector(name) if name else None
            if not (address or (known and known.is_env_present())):
                raise SettingsError(
                    f"This is one of {size} processes, but JAX does not know their launcher, such "
                    f"as Open MPI 5 or MPICH. {_SET_COORDINATOR}, {_OR_ALONE}"
                )
            address = address or _coordinator(known)
            return address, int(size), int(rank or ""), int(local) if local else None
    known = None if sizes else _other_cluster()
    if known and (count := known.get_process_count()) > 1:
        address = address or _coordinator(known)
        return address, count, known.get_process_id(), known.get_local_process_id()
    if os.environ.get("TEMPGEN_COORDINATOR") and not (sizes or known):
        raise _incomplete()
    return None


def _other_cluster() -> Any:
    """JAX's detector for a job that no launcher's variables show, or None."""
    if "SLURM_STEP_NODELIST" in os.environ and (job := _detector("SlurmCluster")).is_env_present():
        return job
    # On a host with TPU chips, and only there, JAX asks the cloud. A lone host must run without an
    # answer. One that is not alone is then refused at its first exchange.
    with contextlib.suppress(*_JAX_CHANGED, OSError):
        for pod in map(_detector, ("GceTpuCluster", "GkeTpuCluster")):
            if pod.is_env_present() and pod.get_process_count():
                return pod
    # Any pod of Kubernetes looks like a job to JAX, but only an indexed job numbers its pods.
    if "JOB_COMPLETION_INDEX" in os.environ and (job := _detector("K8sCluster")).is_env_present():
        return job
    return None


def _detector(name: str) -> Any:
    # JAX's public route detects and listens in one call, which leaves no say in where it listens.
    from jax._src import clusters

    return getattr(clusters, name)


def _coordinator(known: Any) -> str:
    return known.get_coordinator_address(_LOOKUP_SECONDS, os.environ.get("JAX_COORDINATOR_PORT"))


def _check_listening(host: str, port: int) -> None:
    """JAX crashes where it cannot listen, and waits for minutes where nobody can reach it."""
    bound, failure = [], None
    try:
        found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError) as error:
        found, failure = [], error
    for family, *_, address in found:
        try:
            socket.create_server(address, family=family).close()
            bound.append(address[0])
        except OSError as error:
            failure = error
    if not bound:
        raise SettingsError(
            f"Process 0 cannot listen on {host}:{port} ({failure}). {_SET_BIND} an address of this "
            "host, or give the coordinator a port that is free."
        )
    if all(map(_is_loopback, bound)) and not _is_loopback(host):
        text = (
            f"On this host {host} means {bound[0]}, which no other host can reach. {_SET_BIND} its "
            "address on the cluster's network, and TEMPGEN_COORDINATOR to the same with a port."
        )
        caveat = Caveat(text, Cause.LOOPBACK_ADDRESS, host=host, address=bound[0])
        warnings.warn(caveat, TempgenWarning, stacklevel=4)


def _is_loopback(host: str) -> bool:
    with contextlib.suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"


def _split(address: str) -> tuple[str, str | None]:
    found = _ADDRESS.fullmatch(address) if isinstance(address, str) else None
    if not found or not 0 < int(found[2] or 1) < 2**16:
        raise SettingsError(
            f"The bind address must be like 10.0.0.5, 10.0.0.5:8476 or [::1], not {address!r}."
        )
    return found[1], found[2]


def _first(*names: str) -> str:
    return next(filter(None, map(os.environ.get, names)), "")


def _incomplete() -> SettingsError:
    return SettingsError(
        f"Set all of TEMPGEN_COORDINATOR, {', '.join(_BY_HAND)}: process 0's host:port, the number "
        "of processes, and this one's number from 0."
    )
