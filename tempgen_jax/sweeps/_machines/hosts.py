"""Several hosts that run one sweep. Each trains its own trials, and process 0 alone writes.

They talk through the key-value store of JAX's coordinator. A collective would need the same number
of devices on each host, and would give up on a host that is merely slow.
"""

import atexit
import contextlib
import functools
import itertools
import json
from collections.abc import Callable, Generator
from typing import Any, NamedTuple, TypeVar

import jax

from tempgen_jax import errors
from tempgen_jax.errors import SettingsError
from tempgen_jax.sweeps._machines import cluster

T = TypeVar("T")

_CHUNK = 2**21  # bytes, under gRPC's usual limit on a message
_WAIT_MS, _FETCH_MS = 1000, 600_000  # Python hears of a signal only between waits
_turns = itertools.count()


class Codec(NamedTuple):
    """How a value travels. It is never pickled, since the coordinator trusts whoever connects."""

    encode: Callable[[Any], bytes]
    decode: Callable[[bytes], Any]


_JSON = Codec(lambda value: json.dumps(value).encode(), json.loads)


def use_hosts(*, bind_address: str | None = None) -> None:
    """Join the other processes of a cluster job, if this is one, so that sweeps use them all.

    It calls `jax.distributed.initialize` under `srun` or `mpirun` with several tasks, on a TPU pod,
    or when TEMPGEN_COORDINATOR (host:port), TEMPGEN_PROCESSES and TEMPGEN_PROCESS_ID are set.
    Otherwise it does nothing, so one script serves everywhere. Call it before anything else uses
    JAX, and after `use_cpu_cores`. The `tempgen` command does it for you.

    Args:
        bind_address: Where process 0 listens, as host or host:port. The default is
            TEMPGEN_BIND_ADDRESS, or else the address that the others dial.

    Example:
        >>> import tempgen_jax as tg
        >>> tg.use_hosts()
    """
    if jax.distributed.is_initialized() or (options := cluster.options(bind_address)) is None:
        return
    try:
        jax.distributed.initialize(**options)
    except (RuntimeError, ValueError) as error:
        raise SettingsError(
            f"Cannot join the other hosts: {error} Call tg.use_hosts() before anything else uses "
            "JAX, on every host."
        ) from error
    # This starts JAX while the hosts are together: it waits only 2 minutes for their devices.
    if jax.process_count() > 1:
        _client()


def is_leader() -> bool:
    """Whether this process is the one that writes. A lone process is."""
    return not jax.distributed.is_initialized() or jax.process_index() == 0


def exchange(
    action: Callable[[], T],
    combine: Callable[[list[T]], Any],
    up: Codec = _JSON,
    down: Codec = _JSON,
) -> Any:
    """Run `action` on every host, and `combine` on process 0, whose result all of them get.

    An error on any host is raised on all, so that none waits. Process 0's own values never travel.
    """
    if jax.process_count() == 1:
        return combine([action()])
    turn, host = next(_turns), jax.process_index()
    if host:
        with _telling(f"{turn}/{host}"):
            _send(f"{turn}/{host}", up.encode(action()))
        return down.decode(_receive(turn, 0))
    with _telling(f"{turn}/0"):
        values = [action(), *(up.decode(_receive(turn, x)) for x in range(1, jax.process_count()))]
        _client().key_value_delete(f"tempgen/{turn - 1}")  # every host is past it
        result = combine(values)
        _send(f"{turn}/0", down.encode(result))
    return result


def gather(action: Callable[[], Any]) -> list[Any]:
    """The JSON value that `action` returns on each host."""
    return exchange(action, list)


def together(action: Callable[[], T]) -> T:
    """This host's result of `action`, unless it fails on any."""
    results: list[T] = []
    exchange(lambda: results.append(action()), len)
    return results[0]


def from_leader(action: Callable[[], Any], codec: Codec = _JSON) -> Any:
    """Run `action` on process 0 alone, and give its result to every host."""
    return exchange(lambda: None, lambda _: action(), down=codec)


def share(names: list[str]) -> set[str]:
    """This host's part of `names`, in proportion to its devices.

    Process 0's order holds, since hosts with other devices may order them otherwise.
    """
    counts = [len(jax.local_devices(host)) for host in range(jax.process_count())]
    owners = [host for nth in range(max(counts)) for host, n in enumerate(counts) if nth < n]
    dealt, me = zip(from_leader(lambda: names), itertools.cycle(owners)), jax.process_index()
    return {name for name, owner in dealt if owner == me}


@functools.cache
def _client() -> Any:
    try:
        from jax._src.distributed import global_state  # as Orbax does: it has no public name

        joined = global_state.client is not None
    except (ImportError, AttributeError) as error:
        raise SettingsError(
            f"JAX {jax.__version__} has moved the client through which hosts talk ({error}). "
            "Upgrade tempgen_jax, install an earlier JAX, or run on one host."
        ) from error
    if not joined:  # the hosts of a TPU pod see each other's devices regardless
        raise SettingsError(
            "This host has not joined the others. Call tg.use_hosts() first on each. If it finds "
            "no cluster, set TEMPGEN_COORDINATOR, TEMPGEN_PROCESSES and TEMPGEN_PROCESS_ID."
        )
    ended = f"tempgen/ended/{jax.process_index()}"

    @atexit.register
    def leave() -> None:
        # JAX notices a killed host, but one that exits keeps its heartbeat, awaiting the rest.
        if global_state.client is not None:
            with contextlib.suppress(jax.errors.JaxRuntimeError):
                global_state.client.key_value_set(ended, "ended")

    return global_state.client


@contextlib.contextmanager
def _telling(name: str) -> Generator[None]:
    """Send any error in place of the message `name`."""
    try:
        yield
    except Exception as error:  # whatever it is, the others must hear of it
        _send(name, str(error).encode(errors="replace"), type(error).__name__)
        raise


def _send(name: str, content: bytes, error: str = "") -> None:
    starts = range(0, len(content), _CHUNK)
    for chunk, start in enumerate(starts):
        _client().key_value_set_bytes(f"tempgen/{name}/{chunk}", content[start : start + _CHUNK])
    _client().key_value_set(f"tempgen/{name}/sent", json.dumps([len(starts), error]))


def _receive(turn: int, host: int) -> bytes:
    """What `host` sends in this turn, however long it takes."""
    name, client = f"tempgen/{turn}/{host}", _client()
    ended = False
    while (header := _wait(f"{name}/sent")) is None:
        if ended:
            raise errors.TempgenError(
                f"Process {host} ended before the others, and its own output says why. With a "
                "store, run the same command again to go on."
            )
        # It may have sent just before it ended, so look once more.
        ended = any(
            key.endswith(f"/{host}") for key, _ in client.key_value_dir_get("tempgen/ended")
        )
    chunks, error = json.loads(header)
    content = b"".join(
        client.blocking_key_value_get_bytes(f"{name}/{chunk}", _FETCH_MS) for chunk in range(chunks)
    )
    if error:
        raise getattr(errors, error, RuntimeError)(content.decode())
    return content


def _wait(key: str) -> str | None:
    try:
        return _client().blocking_key_value_get(key, _WAIT_MS)
    except jax.errors.JaxRuntimeError as error:
        if "DEADLINE_EXCEEDED" not in str(error):
            raise
        return None
