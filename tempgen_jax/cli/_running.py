"""What the commands that train share: setting JAX up, and printing what was found."""

import contextlib
import os
import shutil
import textwrap
import warnings
from typing import TYPE_CHECKING

import tempgen_jax as tg

if TYPE_CHECKING:
    from tempgen_jax.studies import Outcome


def prepare(dry_run: bool) -> None:
    """Use every core and host, and keep compiled programs for the next run."""
    with contextlib.suppress(tg.TempgenError):  # a backend that has started keeps its devices
        tg.use_cpu_cores()
    tg.use_hosts()
    if not dry_run:
        _cache_compiled_programs()


def _cache_compiled_programs() -> None:
    import jax
    from platformdirs import user_cache_path

    if "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS" not in os.environ:
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)  # small programs too
    if "JAX_COMPILATION_CACHE_DIR" in os.environ:
        return
    folder = user_cache_path("tempgen_jax", appauthor=False) / "xla"
    with contextlib.suppress(OSError):  # a read-only home only costs compile time
        folder.mkdir(parents=True, exist_ok=True)
        if os.access(folder, os.W_OK):
            jax.config.update("jax_compilation_cache_dir", str(folder))


def print_outcome(outcome: "Outcome") -> None:
    """The findings, the summary and where the report is. Of several hosts, one prints."""
    from tempgen_jax.sweeps import is_leader

    if not is_leader():
        return
    for warning in outcome.warnings:
        warnings.warn(warning, tg.TempgenWarning, stacklevel=1)
    print(f"\n{outcome.title}\n")
    for finding in outcome.findings:
        print(wrap(finding.claim, "- "))
        print(wrap(finding.result, "    "))
    if outcome.findings:
        print()
    print("\n\n".join(map(wrap, [outcome.summary, *outcome.notes])))
    print(f"\nReport: {outcome.report}")


def wrap(text: str, lead: str = "") -> str:
    """`text` at the terminal's width, hanging from `lead`."""
    width = max(40, min(100, shutil.get_terminal_size((100, 24)).columns))
    return textwrap.fill(text, width, initial_indent=lead, subsequent_indent=" " * len(lead))
