"""Time the PyTorch baselines and sgemm in worker processes, each at the best of its settings."""

import multiprocessing
import os
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any, NamedTuple, Self

from _output import cores
from tempgen_jax.sweeps._workload import CHUNK, TAPS, WIDTH, context

_MATMUL_FORMS = ("time first", "time last", "gather")
_JAX_OPTIONS = {"jax": {}, "jax, no YNNPACK": {"xla_cpu_experimental_ynn_fusion_type": ""}}
_barrier: Any = None  # set in each worker


class Setting(NamedTuple):
    """One way to run a job: the arguments of a function in `_torch_tcn`, and who runs it."""

    processes: int
    threads: int
    arguments: dict[str, Any]


class Best(NamedTuple):
    """The fastest setting, and its units of work a second over all of its processes."""

    rate: float
    job: str
    chosen: Setting

    @property
    def setting(self) -> dict[str, Any]:
        """`chosen`, for the saved results."""
        processes, threads, arguments = self.chosen
        return {"processes": processes, "threads": threads} | arguments


class Baselines:
    """The workers. They use the GPU if JAX does and PyTorch can, and otherwise the CPU."""

    def __init__(self, backend: str, smoke: bool) -> None:
        self._trying, self._timing = (0.0, 0.02) if smoke else (0.15, 0.3)
        # Workers inherit these. OpenBLAS picks its own best kernels, and glibc keeps freed
        # tensors' pages instead of faulting them in again at every step.
        for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
            os.environ.pop(name, None)
        os.environ["MALLOC_MMAP_THRESHOLD_"] = str(2**25)
        os.environ["MALLOC_TRIM_THRESHOLD_"] = str(2**30)
        spawn = multiprocessing.get_context("spawn")
        # JAX's sgemm has workers of its own, so that its threads never sit beside PyTorch's.
        self._pools, self._jax_pools = (
            {
                count: ProcessPoolExecutor(count, spawn, start, (spawn.Barrier(count),))
                for count in {1, cores()}
            }
            for start in (_start_worker, _start_jax_worker)
        )
        on_gpu = backend == "gpu" and self._pools[1].submit(_has_cuda).result()
        self.device = "cuda" if on_gpu else "cpu"
        self.compile_errors: list[str] = []
        self.shares_device = on_gpu or backend == "cpu"
        self._threads = [1] if on_gpu else sorted({1, min(2, cores()), min(4, cores()), cores()})
        self._teams = [(1, 1)] if on_gpu else sorted({(1, cores()), (cores(), 1)})
        self._lanes = (1, 2) if smoke else (1, 64, 512) if on_gpu else (1, 4, 16, 64)
        self._sizes = (256,) if smoke else (4096, 8192) if on_gpu else (1024, 2048)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for pool in (*self._pools.values(), *self._jax_pools.values()):
            pool.shutdown(cancel_futures=True)

    def check(self, depth: int) -> None:
        """Raise unless every PyTorch form computes the same function as `tg.TCN`."""
        import jax
        import numpy as np

        import tempgen_jax as tg

        model = tg.TCN(depth=depth, weight_init="he")
        x = np.random.default_rng(0).standard_normal((context(depth) + CHUNK, 1), np.float32)
        with jax.default_matmul_precision("highest"):
            weights = jax.jit(model.init)(jax.random.key(0), x)
            expected = jax.jit(model.apply)(weights, x)[context(depth) :, 0]
        kernels = [np.asarray(layer.kernel) for layer in model.network(weights).layers]
        for form in ("conv1d", *_MATMUL_FORMS):
            found = self._pools[1].submit(_predictions, form, kernels, x[:, 0]).result()
            np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-4, err_msg=form)

    def loop(self, depth: int) -> Best:
        """Trial-steps a second with `conv1d`, one trial at a time."""
        arguments = {"form": "conv1d", "depth": depth, "lanes": 1}
        return self._best("train", [Setting(1, threads, arguments) for threads in self._threads])

    def tuned(self, depth: int) -> Best:
        """Trial-steps a second as matmuls, over forms, vmap widths and processes."""
        settings = [
            Setting(*team, {"form": form, "depth": depth, "lanes": lanes})
            for team in self._teams
            for form in _MATMUL_FORMS
            for lanes in self._lanes
        ]
        return self._best("train", settings)

    def compiled(self, eager: Best) -> Best | None:
        """That setting under `torch.compile`, with its vmap or none. None if it does not run."""
        arguments = eager.chosen.arguments | {"compiled": True}
        settings = [
            eager.chosen._replace(arguments=arguments | {"lanes": lanes})
            for lanes in {1, arguments["lanes"]}
        ]
        try:
            return self._best(eager.job, settings)
        except Exception as error:  # it needs a C++ compiler, and its errors have no common kind
            self.compile_errors.append(str(error))
            print("torch.compile did not run. The JSON file says why.")
            return None

    def again(self, best: Best) -> float:
        """The rate of the same setting, measured now."""
        return self._rate(best.job, best.chosen, 2 * self._timing)

    def evaluation(self, depth: int) -> Best:
        """Targets scored a second by the loop's model."""
        settings = [
            Setting(1, threads, {"form": "conv1d", "depth": depth, "block": block})
            for threads in self._threads
            for block in (2_000, 10_000, 100_000)
        ]
        return self._best("evaluate", settings)

    def sgemm(self) -> Best:
        """The most float32 FLOP/s that any library's large matmul reaches. A GPU may use TF32."""
        on_cpu = self.device == "cpu"
        settings = [
            Setting(*team, {"library": library, "size": size})
            for team in self._teams
            for library in (("numpy", "torch", *_JAX_OPTIONS) if on_cpu else ("torch",))
            for size in self._sizes
        ]
        return self._best("sgemm", settings)

    def _best(self, job: str, settings: list[Setting]) -> Best:
        """Try each briefly, then time the best two afresh, so that luck does not set the figure."""
        tried = sorted(settings, key=lambda setting: -self._rate(job, setting, self._trying))
        finalists = [
            Best(
                statistics.median(self._rate(job, setting, self._timing) for _ in range(3)),
                job,
                setting,
            )
            for setting in tried[:2]
        ]
        return max(finalists, key=lambda best: best.rate)

    def _rate(self, job: str, setting: Setting, seconds: float) -> float:
        pool, task = self._pools[setting.processes], (_time, self.device, job, setting, seconds)
        if setting.arguments.get("library") in _JAX_OPTIONS:
            pool, task = self._jax_pools[setting.processes], (_time_jax, setting, seconds)
        futures = [pool.submit(*task) for _ in range(setting.processes)]
        return sum(future.result() for future in futures)


def kernel() -> tuple[bool, str]:
    """Whether a sweep of the reference workload uses the native kernel, and which path it takes."""
    import jax

    from tempgen_jax.models import TCN, forms_for

    forms, why = forms_for(TCN(width=WIDTH, kernel_size=TAPS), jax.default_backend() != "cpu")
    return "native" in forms, why


def _start_worker(barrier: Any) -> None:
    import torch

    global _barrier
    _barrier = barrier
    # What JAX does by default: no denormals on a CPU, TF32 on a GPU.
    torch.set_flush_denormal(True)
    if torch.cuda.is_available():
        torch.set_float32_matmul_precision("high")
        torch.backends.cudnn.benchmark = True


def _start_jax_worker(barrier: Any) -> None:
    global _barrier
    _barrier = barrier
    os.environ["JAX_PLATFORMS"] = "cpu"
    if barrier.parties > 1 and hasattr(
        os, "sched_setaffinity"
    ):  # JAX starts a thread for each core
        os.sched_setaffinity(0, {sorted(os.sched_getaffinity(0))[barrier.wait(timeout=300)]})


def _has_cuda() -> bool:
    import torch

    return torch.cuda.is_available()


def _predictions(*arguments: Any) -> Any:
    import _torch_tcn

    return _torch_tcn.predictions(*arguments)


def _time(device: str, job: str, setting: Setting, seconds: float) -> float:
    """One worker's units of work a second, while the others of its team run too."""
    import threadpoolctl
    import torch

    import _torch_tcn

    torch.set_num_threads(setting.threads)
    wait = torch.cuda.synchronize if device == "cuda" else lambda: None
    call, units = getattr(_torch_tcn, job)(device, **setting.arguments)
    with threadpoolctl.threadpool_limits(setting.threads, "blas"):
        return units * _calls_a_second(call, wait, seconds)


def _time_jax(setting: Setting, seconds: float) -> float:
    """As `_time`, for JAX's sgemm."""
    import jax
    import numpy as np

    size, options = setting.arguments["size"], _JAX_OPTIONS[setting.arguments["library"]]
    a, b = map(jax.device_put, np.random.default_rng(0).standard_normal((2, size, size), "f"))
    lowered = jax.jit(jax.numpy.matmul).lower(a, b)
    try:
        product = lowered.compile(options)
    except jax.errors.JaxRuntimeError:  # this XLA lacks the option
        product = lowered.compile()
    rate = _calls_a_second(lambda: product(a, b).block_until_ready(), lambda: None, seconds)
    return 2 * size**3 * rate


def _calls_a_second(call: Callable[[], Any], wait: Callable[[], Any], seconds: float) -> float:
    call()
    wait()
    _barrier.wait(timeout=300)
    calls, started = 0, time.perf_counter()
    while not calls or time.perf_counter() - started < seconds:
        call()
        calls += 1
    wait()
    return calls / (time.perf_counter() - started)
