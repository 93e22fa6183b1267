"""The commands that list studies, run them and rebuild their reports."""

import contextlib
import os
import shutil
import textwrap
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

import tempgen_jax as tg
from tempgen_jax.cli._reading import read_options

if TYPE_CHECKING:
    from tempgen_jax.studies import Outcome


def run(
    study: str,
    /,
    *,
    preset: str | None = None,
    out: Path | None = None,
    data: Annotated[list[Path] | None, Parameter(consume_multiple=1)] = None,
    column: Annotated[list[str] | None, Parameter(consume_multiple=1)] = None,
    preprocess: list[str] | None = None,
    read: list[str] | None = None,
    dry_run: bool = False,
) -> None:
    """Run a study, or your own grid, and write a report. Run it again to resume.

    Args:
        study: A name from `tempgen studies`, or a FILE.toml.
        preset: The size of a study: quick (the default) or paper.
        out: The folder for the results. Default: a folder under runs/.
        data: Recordings to use in place of the study's synthetic process.
        column: The columns or channels to read from them.
        preprocess: A step: bandpass:LOW,HIGH, resample:HZ, difference, seasonal:ROWS or fill:ROWS.
            May be repeated.
        read: Override a guess of the reader, as KEY=VALUE (dayfirst=true). May be repeated.
        dry_run: Check the settings and print the plan. Train and write nothing.
    """
    with contextlib.suppress(tg.TempgenError):  # a backend that has started keeps its devices
        tg.use_cpu_cores()
    options = {"preset": preset, "out": out, "data": data or (), "columns": column or ()}
    options["read"] = read_options(read, preprocess)
    if dry_run:
        print(tg.studies.plan(study, **options))
        return
    _cache_compiled_programs()
    _print_outcome(tg.studies.run(study, progress=True, **options))


def studies() -> None:
    """List the ready-made studies."""
    available = tg.studies.available()
    width = max(map(len, available)) + 2
    for name, summary in available.items():
        print(_wrap(summary, name.ljust(width)))
    print("\nRun one with `tempgen run NAME`, or your own grid with `tempgen run FILE.toml`.")


def report(folder: Path, /) -> None:
    """Rebuild the report of an earlier run, without training.

    Args:
        folder: The --out folder of a run, or the store of a sweep.
    """
    _print_outcome(tg.studies.rebuild(folder))


def _cache_compiled_programs() -> None:
    import jax
    from platformdirs import user_cache_path

    if "JAX_COMPILATION_CACHE_DIR" in os.environ:
        return
    folder = user_cache_path("tempgen_jax", appauthor=False) / "xla"
    with contextlib.suppress(OSError):  # a read-only home only costs compile time
        folder.mkdir(parents=True, exist_ok=True)
        if os.access(folder, os.W_OK):
            jax.config.update("jax_compilation_cache_dir", str(folder))


def _print_outcome(outcome: "Outcome") -> None:
    for warning in outcome.warnings:
        warnings.warn(warning, tg.TempgenWarning, stacklevel=1)
    print(f"\n{outcome.title}\n")
    for finding in outcome.findings:
        print(_wrap(finding.claim, "- "))
        print(_wrap(finding.result, "    "))
    if outcome.findings:
        print()
    print(_wrap(outcome.summary))
    print(f"\nReport: {outcome.report}")


def _wrap(text: str, lead: str = "") -> str:
    width = max(40, min(100, shutil.get_terminal_size((100, 24)).columns))
    return textwrap.fill(text, width, initial_indent=lead, subsequent_indent=" " * len(lead))
