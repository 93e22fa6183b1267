"""Compile programs on every core, once each, and load them on the devices that ask for them."""

import collections
import contextlib
import ctypes
import dataclasses
import functools
import hashlib
import os
import re
import threading
import time
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple

import jax
from jax.experimental import serialize_executable
from jax.sharding import make_single_device_sharding

from tempgen_jax.sweeps._machines import cache, devices

_CPU_OPTIONS: dict[str, Any] = {
    # When every thread is busy, YNNPACK's helper tasks pile up until the program ends, at gigabytes
    # for a long trial. Eigen's kernels are as fast.
    "xla_cpu_experimental_ynn_fusion_type": "",
    "xla_cpu_prefer_vector_width": 512,
    "xla_cpu_parallel_codegen_split_count": 1,  # the cores have other programs to compile
    "xla_backend_optimization_level": 1,  # higher levels take longer and run no faster
}
# On one thread, splitting a loop gains nothing, and reusing buffers keeps them in cache.
_ONE_THREAD_OPTIONS: dict[str, Any] = {
    "xla_disable_hlo_passes": "cpu-parallel-task-assigner",
    "xla_cpu_scheduler_type": "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED",
}
# A program that runs only briefly compiles several times sooner unoptimised.
_QUICK_OPTIONS: dict[str, Any] = {"xla_backend_optimization_level": 0}
_QUICKER_WHERE_KNOWN: dict[str, Any] = {"xla_cpu_use_fusion_emitters": False}

_KEPT = 256
_KEPT_LOADED = 128  # each takes about 100 of a process's memory maps, of which Linux allows 65,530
_FOREIGN_CALL = re.compile(r"custom_call @(?!tempgen_)")  # which JAX makes ready as it lowers


class _Saved(NamedTuple):
    """A compiled program as it is kept on disk, and copied to other cores."""

    serialized: tuple[Any, Any, Any]
    shapes: Any
    needs_lowering: bool


@dataclasses.dataclass(eq=False)
class _Built:
    """A program that is compiling or compiled."""

    shapes: Any  # of its results
    first: Any  # the device that it is compiled for
    made: Future[Any] = dataclasses.field(default_factory=Future)  # `_Saved`, or else an executable


_built: collections.OrderedDict[Hashable, _Built] = collections.OrderedDict()
_loaded: collections.OrderedDict[tuple[_Built, Any], Any] = collections.OrderedDict()  # by device
_lock = threading.Lock()  # sweeps may run in several threads


class Program:
    """A function that runs on any of a sweep's devices, from any thread."""

    def __init__(self, build: Callable[[Any], _Built], compiler: "Compiler") -> None:
        self._build, self._compiler = build, compiler
        self._built = build(compiler.devices[0])
        self.shapes, self.held = self._built.shapes, {}  # executables, by the device that uses each

    def __call__(self, device: Any, *args: Any) -> Any:
        return self.on(device)(*jax.tree.leaves(args))

    def on(self, device: Any) -> Any:
        """The executable for `device`, once it is there."""
        if device not in self.held:
            started, built = time.perf_counter(), self._built
            # Each core's runtime numbers its one device alike, and so can load a copy.
            copies = isinstance(built.made.result(), _Saved) and device.id == built.first.id
            if device != built.first and not copies:
                built = self._compiler.ask(lambda: self._build(device))
            if isinstance(found := built.made.result(), _Saved):
                found = _loaded.get((built, device)) or _load(found, device)
                _keep(_loaded, (built, device), found, _KEPT_LOADED)
            self.held[device] = found
            self._compiler.waits.append(time.perf_counter() - started)
        return self.held[device]


class Compiler:
    """One sweep's compiling. `ask` runs an action on the sweep's thread, which alone traces."""

    def __init__(self, used: Sequence[Any], one_thread: bool, ask: Callable[[Any], Any]) -> None:
        self.devices, self.ask, self._one_thread = used, ask, one_thread
        self.waits: collections.deque[float] = collections.deque()  # seconds, for an executable
        self._pool = ThreadPoolExecutor(devices.usable_cores())
        self._context, self._folder = cache.context(), cache.folder()

    def program(
        self,
        name: str,
        function: Callable[..., Any],
        args: Sequence[Any],
        *,
        known: str,
        code: Sequence[Hashable],
        quick: bool,
        spent: int | None,
    ) -> Program:
        """`function`, for arguments like `args`. A call gives up the one at the index `spent`.

        `known` tells it from any other function of ours, so that it is found without tracing it.
        On disk, one that may hold a user's `code` is known by its traced text instead.
        """
        leaves, structure = jax.tree.flatten(tuple(args))
        like = [(x.shape, x.dtype) for x in leaves]
        chosen = options(self._one_thread, quick)
        owners = [at for at, arg in enumerate(args) for _ in jax.tree.leaves(arg)]

        def flat(*leaves: Any) -> Any:
            return function(*structure.unflatten(leaves))

        flat.__name__ = name
        donated = [i for i, at in enumerate(owners) if at == spent]
        # A text without its unused arguments would not say which of two alike it reads.
        jitted = jax.jit(flat, donate_argnums=donated, keep_unused=bool(code))

        def build(device: Any) -> _Built:
            @functools.cache
            def lower() -> Any:
                on = make_single_device_sharding(device)
                return jitted.lower(*(jax.ShapeDtypeStruct(*x, sharding=on) for x in like))

            setting = repr([self._context, devices.fingerprint(device), like, chosen])
            described = _digest(setting, known, str(structure))
            key = described, device, *code
            with _lock:
                built = _built.get(key)
            if built is None or (built.made.done() and _failed(built.made)):
                filed = (
                    _digest(setting, lower().as_text(), _outputs(lower())) if code else described
                )
                built = self._start(filed, lower, chosen, device)
            _keep(_built, key, built, _KEPT)
            return built

        return Program(build, self)

    def close(self) -> None:
        """Wait for what is compiling, and start no more."""
        self._pool.shutdown(cancel_futures=True)

    def _start(self, name: str, lower: Callable[[], Any], chosen: Any, device: Any) -> _Built:
        saved: _Saved | None = cache.read(self._folder, name)
        built = _Built(saved and saved.shapes, device)

        def ready(saved: _Saved, executable: Any) -> _Saved:
            _keep(_loaded, (built, device), executable, _KEPT_LOADED)
            return saved

        if saved is not None and not saved.needs_lowering:
            with contextlib.suppress(jax.errors.JaxRuntimeError):  # then it is compiled again
                built.made.set_result(ready(saved, _load(saved, device)))
                return built
            saved = None
        lowered = lower()
        shapes = jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype), lowered.out_info)
        text, unseen = lowered.as_text(), cache.unseen_by_jax()

        def make() -> Any:
            if saved is not None:
                with contextlib.suppress(jax.errors.JaxRuntimeError):
                    return ready(saved, _load(saved, device))
            with unseen or contextlib.nullcontext():
                compiled = lowered.compile(chosen)
            _release_memory()
            if unseen is None or "callback" in text:  # a copy would lack its code
                return compiled
            try:
                serialized = serialize_executable.serialize(compiled)
            except Exception:  # whatever a backend raises that cannot do it
                return compiled
            new = _Saved(serialized, shapes, bool(_FOREIGN_CALL.search(text)))
            cache.write(self._folder, name, new)
            return ready(new, compiled)

        built.shapes, built.made = shapes, self._pool.submit(make)
        return built


def options(one_thread: bool, quick: bool = False) -> dict[str, Any]:
    """What to compile a program with."""
    wanted = _wanted(one_thread, quick)
    refused = _refused(*_wanted(one_thread, False).items())
    refused = [*refused, *_refused(*_QUICKER_WHERE_KNOWN.items())] if quick and wanted else refused
    return {name: value for name, value in wanted.items() if name not in refused}


def fallbacks(one_thread: bool) -> list[str]:
    """A sentence for each option that `options` had to leave out."""
    return [
        f"This version of XLA refuses the option {name}, so programs are compiled without it."
        for name in _refused(*_wanted(one_thread, False).items())
    ]


def _wanted(one_thread: bool, quick: bool) -> dict[str, Any]:
    """Ours, apart from any that the user has set in XLA_FLAGS."""
    ours = _CPU_OPTIONS | (_ONE_THREAD_OPTIONS if one_thread else {})
    ours |= _QUICK_OPTIONS | _QUICKER_WHERE_KNOWN if quick else {}
    flags = os.environ.get("XLA_FLAGS", "")
    return {k: v for k, v in ours.items() if devices.on_cpu() and f"--{k}=" not in flags}


@functools.cache
def _refused(*wanted: tuple[str, Any]) -> list[str]:
    """XLA checks an option only as it compiles, so it is given an empty program."""

    def try_options() -> None: ...

    try:
        jax.jit(try_options).lower().compile(dict(wanted))
    except jax.errors.JaxRuntimeError:
        return [wanted[0][0]] if len(wanted) == 1 else [n for o in wanted for n in _refused(o)]
    return []


def _keep(recent: collections.OrderedDict[Any, Any], key: Any, value: Any, most: int) -> None:
    with _lock:
        recent[key] = value
        recent.move_to_end(key)
        if len(recent) > most:
            recent.popitem(last=False)


def _load(saved: _Saved, device: Any) -> Any:
    return serialize_executable.deserialize_and_load(*saved.serialized, device.client, [device])


def _outputs(lowered: Any) -> str:
    return str(jax.tree.structure(lowered.out_info))


def _failed(future: Future[Any]) -> bool:
    return future.cancelled() or future.exception() is not None


def _digest(*texts: str) -> str:
    return hashlib.sha256("\0".join(texts).encode()).hexdigest()[:32]


def _release_memory() -> None:
    """glibc keeps what compiling freed, so each program would raise the peak."""
    with contextlib.suppress(AttributeError, OSError, TypeError):  # other systems lack the call
        ctypes.CDLL(None).malloc_trim(0)
