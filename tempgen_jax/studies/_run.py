"""Run a study from its design to its report."""

import dataclasses
import importlib.metadata
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

import tempgen_jax as tg
from tempgen_jax import _checks
from tempgen_jax.reporting import Finding, show, writable_folder
from tempgen_jax.studies import _compare_report, _grid, _record
from tempgen_jax.studies._catalogue import STUDIES
from tempgen_jax.studies._study import MAIN, Design, Record, Request, Study
from tempgen_jax.sweeps import is_leader

_Path = str | os.PathLike[str]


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
        >>> import dataclasses
        >>> import tempgen_jax as tg
        >>> [field.name for field in dataclasses.fields(tg.studies.Outcome)]
        ['title', 'summary', 'findings', 'warnings', 'table', 'report']
    """

    title: str
    summary: str
    findings: tuple[Finding, ...]
    warnings: tuple[str, ...]
    table: pd.DataFrame = dataclasses.field(repr=False)
    report: Path


def run(
    study: _Path,
    *,
    preset: str | None = None,
    out: _Path | None = None,
    data: _Path | Iterable[_Path] = (),
    columns: str | Iterable[str] = (),
    read: Mapping[str, Any] | None = None,
    progress: bool | None = None,
) -> Outcome:
    """Run a study, or the grid in a TOML file, and write its report. Run it again to resume.

    Args:
        study: A name from `available()`, or the path of a `.toml` file.
        preset: "quick" (the default) or "paper".
        out: The folder for the store and the report. Default: a folder under `runs/`.
        data: Recordings to use in place of the study's synthetic process.
        columns: The columns or channels to read from them.
        read: Keywords for `tg.read`.
        progress: As in `tg.sweep`.

    Example:
        >>> import tempgen_jax as tg
        >>> tg.studies.run("fare")  # doctest: +ELLIPSIS
        Traceback (most recent call last):
        tempgen_jax.errors.SettingsError: Unknown study 'fare'. Did you mean 'fair'? ...
    """
    chosen, design, folder = _prepare(study, preset, out, data, columns, read)
    return execute(chosen.name, design, folder, progress)


def execute(study: str, design: Design, folder: Path, progress: bool | None) -> Outcome:
    """Run a design, save its record under the name `study`, and write the report."""
    _plans(design, folder)  # refuse a bad sweep before any trains, and before a folder is made
    if is_leader():
        writable_folder(folder)
    results = {
        name: tg.sweep(**vars(sweep), store=_store(folder, name), progress=progress)
        for name, sweep in design.sweeps.items()
    }
    tables = {name: result.table for name, result in results.items()}
    if design.compute is not None:
        tables |= design.compute(results)
    warnings = [*design.warnings, *(w for result in results.values() for w in result.warnings)]
    info = next((result.info for result in results.values()), None) or _environment()
    info = {key: info[key] for key in ("versions", "devices")}
    record = Record(study, tables, design.context, design.settings, warnings, info)
    if is_leader():
        _record.save(record, folder)
        record = _record.load(folder)  # so that a later rebuild gives the same report
    return _conclude(record, folder)


def plan(
    study: _Path,
    *,
    preset: str | None = None,
    out: _Path | None = None,
    data: _Path | Iterable[_Path] = (),
    columns: str | Iterable[str] = (),
    read: Mapping[str, Any] | None = None,
) -> str:
    """Check the arguments of `run` and describe what it would do. Nothing is trained or written.

    Example:
        >>> import tempgen_jax as tg
        >>> tg.studies.plan("fair", preset="paper").splitlines()[0]
        'preset: paper'
    """
    _, design, folder = _prepare(study, preset, out, data, columns, read)
    return describe(design, folder)


def describe(design: Design, folder: Path) -> str:
    """What `execute` would do."""
    lines = [f"{name}: {show(value)}" for name, value in design.settings.items()]
    lines += [f"warning: {warning}" for warning in design.warnings]
    for name, found in _plans(design, folder).items():
        lines.append(f"\n{found}" if name == MAIN else f"\n{name}: {found}")
    return "\n".join([*lines, f"Results would go to {folder}."])


def rebuild(folder: _Path) -> Outcome:
    """Write the report of an earlier run again, without training and without its data file.

    Args:
        folder: The `out` of a run, or the store of any sweep.

    Example:
        >>> import tempgen_jax as tg
        >>> try:
        ...     tg.studies.rebuild("no such run")
        ... except tg.StoreError:
        ...     print("refused")
        refused
    """
    folder = Path(folder)
    record = _record.load(folder) if os.path.lexists(folder / _record.FILE) else _bare(folder)
    return _conclude(record, folder)


def _conclude(record: Record, folder: Path) -> Outcome:
    """Analyse `record`. Of several hosts, process 0 writes the report."""
    analyses = {name: study.analyse for name, study in STUDIES.items()}
    analyses[_grid.NAME] = _grid.study(folder).analyse
    analyses[_compare_report.NAME] = _compare_report.analyse
    if record.study not in analyses:
        raise tg.StoreError(f"{folder} holds the study {record.study!r}. Upgrade tempgen_jax.")
    found = analyses[record.study](record)
    warnings = tuple(dict.fromkeys([*record.warnings, *found.warnings]))
    table = _one_table(record)
    parts: dict[str, Any] = vars(found) | {"warnings": warnings}
    page = folder / "report.html"
    if is_leader():
        page = tg.report(table, folder, **parts, settings=record.settings, info=record.info)
    return Outcome(found.title, found.summary, tuple(found.findings), warnings, table, page)


def _prepare(
    name: _Path, preset: str | None, out: _Path | None, data: Any, columns: Any, read: Any
) -> tuple[Study, Design, Path]:
    name = os.fspath(name)
    paths = tuple(map(Path, [data] if isinstance(data, str | os.PathLike) else data))
    columns = (columns,) if isinstance(columns, str) else tuple(columns)
    if name.lower().endswith(".toml"):
        if preset is not None or paths or columns or read:
            raise tg.SettingsError(
                f"--preset, --data, --column and --read are for ready-made studies. Put settings "
                f"in {name}."
            )
        study, name = _grid.study(Path(name)), Path(name).stem
    elif name in STUDIES:
        study = STUDIES[name]
    else:
        hint = _checks.suggest(name, STUDIES)
        raise tg.SettingsError(f"Unknown study {name!r}. {hint} Or give a FILE.toml.")
    preset = study.presets[0] if preset is None else _checks.choice("preset", preset, study.presets)
    if (paths or columns or read) and not study.takes_data:
        raise tg.SettingsError(f"The study {name} reads no data. Leave out --data and --column.")
    design = study.design(Request(preset, paths, columns, read or {}))
    if out is None:
        words = [name, *(path.stem for path in paths[:1]), *columns]
        words += [] if preset == study.presets[0] else [preset]
        out = default_folder(words, study.name)
    return study, design, Path(out)


def default_folder(words: Iterable[str], fallback: str) -> Path:
    """A folder under runs/, named by `words`."""
    return Path("runs", re.sub(r"[^\w.]+", "-", "-".join(words))[:80].strip("-.") or fallback)


def _plans(design: Design, folder: Path) -> dict[str, Any]:
    return {
        name: tg.plan(**vars(sweep), store=_store(folder, name))
        for name, sweep in design.sweeps.items()
    }


def _store(folder: Path, sweep: str) -> Path:
    return folder / ("store" if sweep == MAIN else f"store-{sweep}")


def _bare(folder: Path) -> Record:
    """The record of a store that `tg.sweep` wrote, with no study around it."""
    if not os.path.isdir(folder):  # noqa: PTH112 (Path.is_dir raises without permission)
        raise tg.StoreError(f"There is no folder {folder}. Give the --out folder of a run.")
    if any(folder.glob("store*/")):
        raise tg.StoreError(f"The run in {folder} is unfinished. Repeat its command to go on.")
    results = tg.load(folder)
    if results.table.empty:
        raise tg.StoreError(f"The store {folder} holds no finished trial yet.")
    info = results.info
    settings = {key: info[key] for key in ("source", "model", "training") if key in info}
    context = {"title": folder.resolve().name, "axes": None}
    return Record(_grid.NAME, {MAIN: results.table}, context, settings, results.warnings, info)


def _one_table(record: Record) -> pd.DataFrame:
    if len(record.tables) == 1:
        return next(iter(record.tables.values()))
    stacked = pd.concat(list(record.tables.values()), keys=list(record.tables), names=["part"])
    return stacked.reset_index("part").reset_index(drop=True)


def _environment() -> dict[str, Any]:
    import jax

    versions = {name: importlib.metadata.version(name) for name in ("jax", "numpy", "scipy")}
    devices = f"{jax.device_count()} x {jax.devices()[0].device_kind}"
    return {"versions": {"tempgen_jax": tg.__version__, **versions}, "devices": devices}
