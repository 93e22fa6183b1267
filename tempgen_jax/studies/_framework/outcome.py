"""From the archive of a run to its report, and to what the caller gets back."""

import dataclasses
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

import tempgen_jax as tg
from tempgen_jax._display import Part, Table, displayed
from tempgen_jax.caveats import Cause, Caveat
from tempgen_jax.reporting import Finding, details_of, in_words
from tempgen_jax.stats import over_time
from tempgen_jax.studies._framework import caveats, checkpoints
from tempgen_jax.studies._framework.study import MAIN, Analysis, Archive
from tempgen_jax.sweeps import is_leader


@displayed
@dataclasses.dataclass(frozen=True, eq=False)
class Outcome:
    """What `run`, `compare` or `rebuild` found.

    Attributes:
        title: The question, which heads the report.
        summary: The answer, in one or two sentences.
        findings: Each claim with its verdicts.
        warnings: What undermines the answer, the most important first, one for each cause.
        table: The rows of `results.csv`.
        report: The path of `report.html`.
        notes: How to read the rest, such as what the intervals cover.
        about: What the question is asked of, such as a paper or a file.
        files: What else the run wrote, by a label: for "forecast", the "Forecast" and the "Model".

    Example:
        >>> import tempfile
        >>> import tempgen_jax as tg
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     outcome = tg.studies.run("blocking", out=folder)
        >>> outcome.findings[1].claim, outcome.findings[1].size
        ('The worked example has 780 anchors.', 'supported')
        >>> outcome.table.query("window == 0 and rule == 'paper'")["delay"].item()
        20
    """

    title: str
    summary: str
    findings: tuple[Finding, ...]
    warnings: tuple[Caveat, ...]
    table: pd.DataFrame = dataclasses.field(repr=False)
    report: Path
    notes: tuple[str, ...] = ()
    about: str = ""
    files: Mapping[str, Path] = dataclasses.field(default_factory=dict)

    def _display(self) -> list[Part]:
        names = ("claim", "direction", "size")
        verdicts = Table({name: [getattr(one, name) for one in self.findings] for name in names})
        return [
            self.title,
            self.summary,
            *[verdicts] * bool(self.findings),
            *(f"{label}: {path}" for label, path in self.files.items()),
            f"Report: {self.report}",
        ]


def conclude(archive: Archive, analyse: Callable[[Archive], Analysis], folder: Path) -> Outcome:
    """Analyse `archive`. Of several hosts, process 0 writes the report."""
    found = analyse(archive)
    table = _one_table(archive)
    untimed = [one for one in archive.warnings if one.code is Cause.SEEDS_ONLY]  # an older record
    notes = tuple(found.notes)
    if not found.own_intervals:
        untimed = untimed or over_time.missing(table, archive.details)
        notes = tuple(filter(None, [*notes, over_time.coverage(table, archive.details)]))
    warnings = caveats.joined(archive.warnings, [*untimed, *found.warnings])
    parts: dict[str, Any] = vars(found) | {"warnings": warnings, "notes": notes}
    del parts["own_intervals"]
    parts["tables"] = in_words(found.tables)
    files = {label: folder / name for label, name in parts.pop("files").items()}
    files = {label: path for label, path in files.items() if path.exists()}
    page = folder / "report.html"
    if is_leader():
        settings = archive.settings or None  # a bare store has them in its info
        page = tg.report(table, folder, **parts, settings=settings, info=archive.info)
    said = found.title, found.summary, tuple(found.findings), warnings
    return Outcome(*said, table, page, notes, found.about, files)


def bare(folder: Path, study: str) -> Archive:
    """The archive of a store that `tg.sweep` wrote, with no study around it."""
    if not os.path.isdir(folder):  # noqa: PTH112 (Path.is_dir raises without permission)
        raise tg.StoreError(f"There is no folder {folder}. Give the --out folder of a run.")
    if any(folder.glob("store*/")) or (folder / checkpoints.FOLDER).is_dir():
        raise tg.StoreError(f"The run in {folder} is unfinished. Repeat its command to go on.")
    results = tg.load(folder)
    if results.table.empty:
        raise tg.StoreError(f"The store {folder} holds no finished trial yet.")
    context = {"title": "", "name": folder.resolve().name, "axes": None}
    tables, details = {MAIN: results.table}, details_of(results)
    return Archive(study, tables, context, {}, results.warnings, results.info, details)


def _one_table(archive: Archive) -> pd.DataFrame:
    if len(archive.tables) == 1:
        return next(iter(archive.tables.values()))
    stacked = pd.concat(list(archive.tables.values()), keys=list(archive.tables), names=["part"])
    return stacked.reset_index("part").reset_index(drop=True)
