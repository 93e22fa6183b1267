"""From the record of a run to its report, and to what the caller gets back."""

import dataclasses
import os
from pathlib import Path
from typing import Any

import pandas as pd

import tempgen_jax as tg
from tempgen_jax.reporting import Finding
from tempgen_jax.studies._catalogue import STUDIES
from tempgen_jax.studies._compare import findings as _compare_report
from tempgen_jax.studies._framework import archive
from tempgen_jax.studies._framework.study import MAIN, Record
from tempgen_jax.studies._grid import design
from tempgen_jax.sweeps import is_leader


@dataclasses.dataclass(frozen=True, eq=False)
class Outcome:
    """What `run`, `compare` or `rebuild` found.

    Attributes:
        title: The heading of the report.
        summary: What was found, in a few sentences.
        findings: Each claim with its verdicts.
        warnings: What needs care.
        table: The rows of `results.csv`.
        report: The path of `report.html`.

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
    warnings: tuple[str, ...]
    table: pd.DataFrame = dataclasses.field(repr=False)
    report: Path


def rebuild(folder: str | os.PathLike[str]) -> Outcome:
    """Write the report of an earlier run again, without training and without its data file.

    Args:
        folder: The `out` of a run, or the store of any sweep.

    Example:
        >>> import tempfile
        >>> import tempgen_jax as tg
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     _ = tg.sweep(tg.AR1(), tg.Linear(lags=4), over={"n": [500]}, seeds=2, store=folder)
        ...     print(tg.studies.rebuild(folder).summary)  # doctest: +ELLIPSIS
        Trials: 2. Cells: 1. Seeds: 2. The lowest mean test loss is ...
    """
    folder = Path(folder)
    record = archive.load(folder) if os.path.lexists(folder / archive.FILE) else _bare(folder)
    return conclude(record, folder)


def conclude(record: Record, folder: Path) -> Outcome:
    """Analyse `record`. Of several hosts, process 0 writes the report."""
    analyses = {name: study.analyse for name, study in STUDIES.items()}
    analyses[design.NAME] = design.analyse
    analyses[_compare_report.NAME] = _compare_report.analyse
    if record.study not in analyses:
        raise tg.StoreError(f"{folder} holds the study {record.study!r}. Upgrade tempgen_jax.")
    found = analyses[record.study](record)
    warnings = tuple(dict.fromkeys([*record.warnings, *found.warnings]))
    table = _one_table(record)
    parts: dict[str, Any] = vars(found) | {"warnings": warnings}
    page = folder / "report.html"
    if is_leader():
        settings = record.settings or None  # a bare store has them in its info
        page = tg.report(table, folder, **parts, settings=settings, info=record.info)
    return Outcome(found.title, found.summary, tuple(found.findings), warnings, table, page)


def _bare(folder: Path) -> Record:
    """The record of a store that `tg.sweep` wrote, with no study around it."""
    if not os.path.isdir(folder):  # noqa: PTH112 (Path.is_dir raises without permission)
        raise tg.StoreError(f"There is no folder {folder}. Give the --out folder of a run.")
    if any(folder.glob("store*/")):
        raise tg.StoreError(f"The run in {folder} is unfinished. Repeat its command to go on.")
    results = tg.load(folder)
    if results.table.empty:
        raise tg.StoreError(f"The store {folder} holds no finished trial yet.")
    context = {"title": folder.resolve().name, "axes": None}
    return Record(design.NAME, {MAIN: results.table}, context, {}, results.warnings, results.info)


def _one_table(record: Record) -> pd.DataFrame:
    if len(record.tables) == 1:
        return next(iter(record.tables.values()))
    stacked = pd.concat(list(record.tables.values()), keys=list(record.tables), names=["part"])
    return stacked.reset_index("part").reset_index(drop=True)
