"""A runtime for each CPU core, so that a trial stays on one thread.

JAX's CPU devices share one thread pool, and XLA splits each matmul across it. With every core
busy that gains nothing, and the hand-overs cost time and cache. No option turns it off, but a
runtime whose pool has one thread splits nothing.
"""

import functools
import os
from pathlib import Path
from typing import Any

import jax

from tempgen_jax.sweeps._machines.devices import local_workers, on_cpu

_POOL_SIZE = "PJRT_NPROC"  # read once, as a runtime starts
_MAP_LIMIT = Path("/proc/sys/vm/max_map_count")
_MAPS_OF_A_RUNTIME, _OTHER_MAPS = 850, 24_000


def threads_for(trials: int, workers: int) -> int:
    """The threads of each runtime, so that few trials use all cores. 0 means JAX's devices."""
    if not on_cpu() or min(trials, workers, local_workers()) == 1:
        return 0
    return min(max(workers // trials, -(-local_workers() // _most_runtimes())), local_workers())


def workers(threads: int, trials: int) -> list[Any]:
    """The devices on which this host runs that many trials."""
    count = min(local_workers() // max(threads, 1), trials)
    private = [_runtime(threads, index) for index in range(count)] if threads else [None]
    return jax.local_devices()[:trials] if None in private else private


def fallbacks(threads: int) -> list[str]:
    """Why trials will not get a core each."""
    if not threads or _runtime(threads, 0) is not None:
        crowded = (
            f"Linux's vm.max_map_count lets only {_most_runtimes()} trials run at once. Raise it."
        )
        return [crowded] * (bool(threads) and local_workers() > _most_runtimes())
    return [
        "This version of jaxlib cannot make a runtime for each core, so trials run on JAX's own "
        "devices, which is slower. Call tg.use_cpu_cores() first, so that each core is one."
    ]


def one_blas_thread() -> Any:
    """Until this is restored. LAPACK's threads spin beside busy cores, and take 5 times as long."""
    import scipy.linalg  # noqa: F401 (it loads the library that JAX calls)
    from threadpoolctl import threadpool_limits

    return threadpool_limits(1, "blas")


def _most_runtimes() -> int:
    """Each loads its own programs, and LLVM aborts a process that has run out of memory maps."""
    limit = int(_MAP_LIMIT.read_text()) if _MAP_LIMIT.exists() else 2**31
    return max((limit - _OTHER_MAPS) // _MAPS_OF_A_RUNTIME, 1)


@functools.cache
def _runtime(threads: int, index: int) -> Any:
    """The device of a new runtime, or None if none can be made."""
    before = os.environ.get(_POOL_SIZE)
    os.environ[_POOL_SIZE] = str(threads)
    try:
        from jaxlib.xla_client import make_cpu_client

        return make_cpu_client(asynchronous=False, num_devices=1).devices()[0]
    except (ImportError, TypeError):  # jaxlib does not promise to keep this function
        return None
    finally:
        if before is None:
            del os.environ[_POOL_SIZE]
        else:
            os.environ[_POOL_SIZE] = before
