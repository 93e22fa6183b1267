"""Carry out a design in a folder, or describe what that would do."""

import importlib.metadata
import itertools
import re
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import jax

import tempgen_jax as tg
from tempgen_jax.caveats import one_per_cause
from tempgen_jax.reporting import details_of, show, writable_folder
from tempgen_jax.studies._framework import caveats, recipes
from tempgen_jax.studies._framework.archive import load, save
from tempgen_jax.studies._framework.checkpoints import Checkpoints
from tempgen_jax.studies._framework.outcome import Outcome, conclude
from tempgen_jax.studies._framework.study import MAIN, Analysis, Archive, Design, Run
from tempgen_jax.sweeps import OtherSettings, Plan, Results, environment, from_leader, is_leader


def execute(
    study: str,
    analyse: Callable[[Archive], Analysis],
    design: Design,
    folder: Path,
    progress: bool | None,
) -> Outcome:
    """Run a design, save its archive under the name `study`, and write the report."""
    _plans(design, folder)  # refuse a bad sweep before any trains, and before a folder is made
    if is_leader():
        writable_folder(folder)
        if design.recipe:
            recipes.mark(folder, design.recipe)
    with caveats.held_back():
        results, own = {}, {}
        for name, sweep in design.sweeps.items():
            store = _store(folder, name)
            if name == MAIN and design.conduct:
                results[name], own = design.conduct(Run(folder, store, progress))
            else:
                results[name] = tg.sweep(**vars(sweep), store=store, progress=progress)
    tables = {name: result.table for name, result in results.items()}
    checkpoints = Checkpoints(folder, [study, design.settings, design.context, _arithmetic()])
    if design.compute is not None:
        tables |= design.compute(results, checkpoints.keep)
    said = {name: result.warnings for name, result in results.items()}
    warnings = caveats.overruled(design.warnings, caveats.gathered(said, design.judges_models))
    details = {}
    if MAIN in results and is_leader():  # of several hosts, only the leader has the store
        details = details_of(results[MAIN]) | dict(own)
        details |= design.details(results, details) if design.details else {}
    context = {**design.context, **({"flags": design.flags} if design.flags else {})}
    info = _provenance(results)
    archive = Archive(study, tables, context, design.settings, warnings, info, details)
    if is_leader():
        save(archive, folder)
        checkpoints.prune()
        archive = load(folder)  # so that a later rebuild gives the same report
    return conclude(archive, analyse, folder)


def describe(design: Design, folder: Path) -> str:
    """What `execute` would do."""
    lines = [f"{name}: {show(value)}" for name, value in design.settings.items()]
    lines += [f"warning: {warning}" for warning in one_per_cause(design.warnings)]
    for name, found in _plans(design, folder).items():
        lines.append(f"\n{found}" if name == MAIN else f"\n{name}: {found}")
    return "\n".join([*lines, f"Results would go to {folder}."])


def default_folder(words: Iterable[str], fallback: str) -> Path:
    """A folder under runs/, named by `words`."""
    return Path("runs", re.sub(r"[^\w.]+", "-", "-".join(words))[:80].strip("-.") or fallback)


def _plans(design: Design, folder: Path) -> dict[str, Plan]:
    if design.flags and (other := from_leader(lambda: _other_flags(design.flags or {}, folder))):
        raise _taken(folder, other)
    try:
        return {
            name: tg.plan(**vars(sweep), store=_store(folder, name))
            for name, sweep in design.sweeps.items()
        }
    except OtherSettings as error:
        if design.flags:
            raise _taken(folder, "on other data, or with other settings") from None
        fix = "Give"
        if design.to_extend and error.arguments:
            fix = f"{design.to_extend(error.arguments)} Or give"
        raise tg.StoreError(
            f"{error.difference} {fix} another --out. `tempgen report {folder}` still rebuilds a "
            "finished run's report."
        ) from None


def _other_flags(now: Mapping[str, str], folder: Path) -> str:
    """How a finished run in `folder` differs."""
    try:
        before = load(folder).context.get("flags", now)
    except tg.StoreError:  # there is none, or this run will mend it
        return ""
    changed = [name for name in {**before, **now} if before.get(name) != now.get(name)]
    parts = [f"with {before[x]}" if x in before else f"without {x}" for x in changed]
    return " and ".join(parts)


def _taken(folder: Path, how: str) -> tg.StoreError:
    whole = folder.resolve()
    free = next(x for x in itertools.count(2) if not Path(f"{whole}-{x}").exists())
    other = f"{folder if folder.name else whole}-{free}"
    return tg.StoreError(
        f"{folder} holds a run made {how}. Give this one a folder of its own, as in --out {other}, "
        "or delete that one."
    )


def _store(folder: Path, sweep: str) -> Path:
    return folder / ("store" if sweep == MAIN else f"store-{sweep}")


def _arithmetic() -> list[Any]:
    """What a checkpoint depends on, besides its settings. The number of hosts is not in it."""
    return [_provenance({})["versions"], jax.default_backend(), jax.config.values["jax_enable_x64"]]


def _provenance(results: Mapping[str, Results]) -> dict[str, Any]:
    """The versions and devices of the trials, and the libraries that do the work around them."""
    info = next((result.info for result in results.values()), None) or environment()
    around = {name: importlib.metadata.version(name) for name in ("numpy", "scipy")}
    fallbacks = sorted({text for result in results.values() for text in result.info["fallbacks"]})
    return {
        "versions": info["versions"] | around,
        "devices": info["devices"],
        "fallbacks": fallbacks,
    } | ({"split": info["split"]} if "split" in info else {})
