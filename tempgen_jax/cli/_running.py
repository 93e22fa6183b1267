"""What the commands that train share: setting JAX up, and printing what was found."""

import contextlib
import os
import shutil
import sys
import textwrap
import warnings
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import tempgen_jax as tg
from tempgen_jax.caveats import Cause, as_caveat, one_per_cause

if TYPE_CHECKING:
    from tempgen_jax.studies import Outcome

_LINES, _COLUMNS = 13, 80  # of an outcome, which leaves two lines of 15 for progress


def prepare(dry_run: bool) -> None:
    """Use every core and host, and keep compiled programs for the next run."""
    with contextlib.suppress(tg.TempgenError):  # a backend that has started keeps its devices
        tg.use_cpu_cores()
    tg.use_hosts()
    if not dry_run:
        _cache_compiled_programs()


def _cache_compiled_programs() -> None:
    """Sweeps keep their own. This is for the other programs of a study."""
    import jax

    from tempgen_jax.sweeps import cache_home

    if "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS" not in os.environ:
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)  # small programs too
    if "JAX_COMPILATION_CACHE_DIR" in os.environ:
        return
    folder = cache_home()
    with contextlib.suppress(OSError):  # a read-only home only costs compile time
        folder.mkdir(parents=True, exist_ok=True)
        if os.access(folder, os.W_OK):
            jax.config.update("jax_compilation_cache_dir", str(folder))


def print_outcome(study: Callable[[], "Outcome"]) -> None:
    """Run a study, and print its answer, warnings and report. Of several hosts, one prints."""
    from tempgen_jax.reporting import abstract
    from tempgen_jax.sweeps import is_leader

    reported, caught = (), []
    try:
        with warnings.catch_warnings(record=True) as caught:
            outcome = study()
        reported = outcome.warnings
    finally:  # what the report lacks is said in full, after an error too
        _show_others(caught, reported)
    if not is_leader():
        return
    paths = [
        f"{name}: {path}" for name, path in {**outcome.files, "Report": outcome.report}.items()
    ]
    room = max(_LINES - sum(map(_lines, paths)), _LINES // 2)
    warned = [f"warning: {' '.join(text.split())}" for text in outcome.warnings]
    shown = abstract(outcome.title, "", outcome.summary, warned, room, _lines)
    print(*(_filled(text) for text in (shown.title, shown.summary) if text), sep="\n", flush=True)
    for warning in shown.warnings:
        print(warning, file=sys.stderr)
    print(*filter(None, [shown.more, *paths]), sep="\n")


def _show_others(caught: Sequence[warnings.WarningMessage], reported: Sequence[str]) -> None:
    """Show each warning whose cause is not among those `reported`, once."""
    causes, ours = {as_caveat(one).code for one in reported} - {Cause.UNKNOWN}, []
    for one in caught:
        if isinstance(one.message, tg.TempgenWarning):
            ours.append(one.message.caveat)
        else:
            warnings.showwarning(one.message, one.category, one.filename, one.lineno)
    for said in one_per_cause(x for x in ours if x.code not in causes and x not in reported):
        warnings.showwarning(said, tg.TempgenWarning, __file__, 0)


def wrap(text: str, lead: str = "") -> str:
    """`text` at the terminal's width, hanging from `lead`."""
    width = max(40, min(100, shutil.get_terminal_size((100, 24)).columns))
    return textwrap.fill(text, width, initial_indent=lead, subsequent_indent=" " * len(lead))


def _filled(text: str) -> str:
    return textwrap.fill(text, max(40, min(_COLUMNS, shutil.get_terminal_size().columns)))


def _lines(text: str) -> int:
    return len(textwrap.wrap(text, _COLUMNS))
