"""Compile kernel.cc beside itself, once for each instruction set.

CXX names the compiler, and CXXFLAGS adds options. The installer runs this file, and has only
jaxlib, so it imports nothing of the package.
"""

import hashlib
import importlib.util
import os
import platform
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

HERE = Path(__file__).parent
SOURCE = HERE / "kernel.cc"
FAILURE = "failure.txt"  # why the last build made nothing


class Form(NamedTuple):
    """The kernel for one instruction set."""

    label: str
    lanes: int  # floats in a vector
    flags: tuple[str, ...]


FORMS = {  # narrowest first
    "portable": Form("portable", 4, ()),
    "avx2": Form("AVX2", 8, ("-mavx2", "-mfma")),
    "avx512": Form("AVX-512", 16, ("-mavx512f", "-mfma", "-mprefer-vector-width=512")),
}
_FLAGS = ("-std=c++17", "-O2", "-ffp-contract=fast", "-fno-exceptions", "-shared", "-fPIC")


class _BuildError(Exception):
    """Its message completes "the kernel was not built, since"."""


def file_name(form: str) -> str:
    """It holds the source's hash, so that a library from an older source is never loaded."""
    return f"kernel-{form}-{hashlib.sha256(SOURCE.read_bytes()).hexdigest()[:12]}.so"


def build(folder: Path = HERE) -> list[Path]:
    """The libraries that could be made in `folder`, or else a file that says why none could."""
    on_x86 = platform.machine().lower() in ("x86_64", "amd64")
    made = []
    for form in FORMS if on_x86 else ["portable"]:
        try:
            made.append(_compile(form, folder))
        except _BuildError as error:
            print(f"tempgen_jax: the {form} kernel was not built, since {error}.", file=sys.stderr)
            if not made:
                (folder / FAILURE).write_text(str(error), "utf-8")
                made.append(folder / FAILURE)
            break
    for stale in {*folder.glob("kernel-*.so"), folder / FAILURE}.difference(made):
        stale.unlink(missing_ok=True)
    return made


def _compile(form: str, folder: Path) -> Path:
    target = folder / file_name(form)
    draft = target.with_suffix(f".{os.getpid()}.tmp")  # a running sweep may have the target mapped
    flags = [*_FLAGS, *FORMS[form].flags, *shlex.split(os.environ.get("CXXFLAGS", ""))]
    command = [*_compiler(), *flags, "-isystem", _headers(), str(SOURCE), "-o", str(draft)]
    try:
        done = subprocess.run(command, capture_output=True, text=True, errors="replace")
        if done.returncode:
            lines = done.stderr.splitlines()
            cause = next((line for line in lines if "error" in line), f"status {done.returncode}")
            raise _BuildError(f"{command[0]} failed: {cause}")
        return draft.replace(target)
    except OSError as error:
        raise _BuildError(f"{command[0]} did not run: {error.strerror}") from error
    finally:
        draft.unlink(missing_ok=True)


def _compiler() -> list[str]:
    if named := shlex.split(os.environ.get("CXX", "")):
        return named
    if found := next(filter(shutil.which, ("c++", "g++", "clang++")), None):
        return [found]
    raise _BuildError("no C++ compiler was found")


def _headers() -> str:
    jaxlib = importlib.util.find_spec("jaxlib")
    if jaxlib is None or jaxlib.origin is None:
        raise _BuildError("jaxlib's headers were not found")
    return str(Path(jaxlib.origin).parent / "include")
