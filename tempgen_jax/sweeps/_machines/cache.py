"""Compiled programs on disk, within a size limit.

JAX's own cache is a setting of the whole process, and finds a program only after tracing it. What
comes from it cannot be copied to other cores either. So sweeps keep their own, by its settings.
"""

import contextlib
import functools
import hashlib
import importlib.metadata
import math
import os
import pickle
import sys
import tempfile
from pathlib import Path
from typing import Any

import jax

from tempgen_jax import __version__

MOST_BYTES = 2**30
_LIMIT = "jax_compilation_cache_max_size"
_SUFFIX = ".program"
_LIBRARIES = ("jax", "jaxlib", "flax", "optax", "numpy", "scipy")
# Taken as the package loads, so that an edit made while a process runs names none of its programs.
_SOURCE = [
    (path.name, path.stat().st_size, path.stat().st_mtime_ns)
    for path in sorted(Path(__file__).parents[2].rglob("*.py"))
]


def cache_home() -> Path:
    """Where programs are kept if the user has named no folder."""
    import platformdirs

    return platformdirs.user_cache_path("tempgen_jax", appauthor=False) / "xla"


def folder() -> Path | None:
    """Within the folder of JAX's cache, if there is one. None if nothing is to be kept."""
    settings = jax.config.values
    named = settings["jax_compilation_cache_dir"]
    off = not settings["jax_enable_compilation_cache"] or not settings[_LIMIT]
    if off or "://" in (named or ""):
        return None
    with contextlib.suppress(ImportError):  # `bench` is also run from a bare checkout
        return Path(named or cache_home()) / "sweeps"


def context() -> str:
    """All that decides what a function compiles to, apart from the function and the device."""
    settings = {
        name: value
        for name, value in sorted(jax.config.values.items())
        if "cache" not in name and name != "jax_num_cpu_devices"
    }
    flags = [os.environ.get(name) for name in ("XLA_FLAGS", "LIBTPU_INIT_ARGS")]
    return repr([_versions(), _SOURCE, settings, flags])


def read(place: Path | None, name: str) -> Any:
    """What `write` kept, or None if it is missing or damaged."""
    if place is not None:
        with contextlib.suppress(OSError):
            content = (path := place / (name + _SUFFIX)).read_bytes()
            if hashlib.sha256(content[32:]).digest() == content[:32]:
                with contextlib.suppress(OSError):
                    os.utime(path)
                return pickle.loads(content[32:])
    return None


def write(place: Path | None, name: str, value: Any) -> None:
    """Keep `value`, and drop what was used longest ago. A failure only costs compile time."""
    if place is None:
        return
    content, limit = pickle.dumps(value), jax.config.values[_LIMIT]
    with contextlib.suppress(OSError):
        place.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=place, delete=False) as file:
            file.write(hashlib.sha256(content).digest() + content)
        Path(file.name).replace(place / (name + _SUFFIX))
        room = MOST_BYTES if limit < 0 else limit
        files = [(x.stat().st_mtime, x.stat().st_size, x.path) for x in os.scandir(place)]
        for _, size, path in sorted(files, reverse=True):
            if (room := room - size) < 0:
                Path(path).unlink()


def unseen_by_jax() -> contextlib.AbstractContextManager[Any] | None:
    """A context in which JAX's own cache keeps no program, or None if it may keep them."""
    if not jax.config.values["jax_compilation_cache_dir"]:
        return contextlib.nullcontext()
    if folder() is None:  # it is the user's remote one, or off
        return (
            None if jax.config.values["jax_enable_compilation_cache"] else contextlib.nullcontext()
        )
    try:
        from jax._src.config import persistent_cache_min_compile_time_secs as least_seconds
    except ImportError:  # it has no public name
        return None
    return least_seconds(math.inf)


@functools.cache
def _versions() -> list[str]:
    return [sys.version, __version__, *map(importlib.metadata.version, _LIBRARIES)]
