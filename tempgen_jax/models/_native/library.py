"""Choose a compiled form of the kernel, and register it with XLA."""

import ctypes
import functools
import os
from pathlib import Path

import jax

from tempgen_jax.models._native.build import FAILURE, FORMS, HERE, file_name

_REBUILD = "to build it: python -m tempgen_jax.models._native"


def chosen_form() -> tuple[str | None, str]:
    """The form that runs, or None, and a phrase that says which path that is and why."""
    wanted = os.environ.get("TEMPGEN_KERNEL", "")
    return _load(HERE, wanted if wanted in FORMS else "auto")


def target(direction: str, form: str) -> str:
    """The name by which XLA knows a call."""
    return f"tempgen_{direction}_{form}"


@functools.cache
def _load(folder: Path, wanted: str) -> tuple[str | None, str]:
    built = {form: path for form in FORMS if (path := folder / file_name(form)).exists()}
    if "portable" not in built:
        failure = folder / FAILURE
        cause = failure.read_text("utf-8") if failure.exists() else "this source was not installed"
        return None, f"jax: the kernel was not built, since {cause} ({_REBUILD})"
    try:
        lanes = ctypes.CDLL(str(built["portable"])).tempgen_lanes()
        usable = [form for form in built if FORMS[form].lanes <= lanes]
        form = usable[-1] if wanted == "auto" else wanted
        if form not in usable:
            return None, f"jax: TEMPGEN_KERNEL={form}, but this machine has no such kernel"
        _register(form, built[form])
    except OSError as error:
        return None, f"jax: this system cannot load the kernel: {error} ({_REBUILD})"
    except RuntimeError as error:
        return None, f"jax: this jaxlib cannot load it: {error} ({_REBUILD})"
    return form, f"native, {FORMS[form].label}"


@functools.cache
def _register(form: str, path: Path) -> None:
    """XLA asks each call for its version of the interface, and raises if it has dropped that."""
    library = ctypes.CDLL(str(path))
    for direction in ("forward", "backward"):
        call = jax.ffi.pycapsule(getattr(library, f"tempgen_{direction}"))
        jax.ffi.register_ffi_target(target(direction, form), call, platform="cpu")
