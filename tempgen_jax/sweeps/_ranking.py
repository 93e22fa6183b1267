"""Line up a sweep's test losses, by seed and by target, so that its models can be ranked."""

import collections
import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from tempgen_jax import _checks, stats
from tempgen_jax.caveats import Cause, Caveat
from tempgen_jax.errors import SettingsError
from tempgen_jax.sweeps._choice import cell_value
from tempgen_jax.sweeps._comparable import Row, check_comparable, check_units
from tempgen_jax.sweeps._design.cells import trial_id
from tempgen_jax.sweeps._design.grid import PARTS
from tempgen_jax.sweeps._design.records import Layout, index_of
from tempgen_jax.sweeps._store.manifest import Manifest

Folds = dict[int, Row]  # one contender's cell in each fold
LossesOf = Callable[[list[str]], dict[str, pd.Series]]

_AMONG = "among the models"
_FIX_UNITS = (
    "Their validation sets differ in length. Sweep them with one validation_size, and with "
    "Training(context=...) at the longest receptive field."
)
_FIX = "Rank at one value of it, as in where={...}."


def ranked(
    manifest: Manifest,
    columns: Mapping[str, Row],
    losses_of: LossesOf,
    by: str | Sequence[str],
    where: Mapping[str, Any],
    confidence: float,
) -> tuple[Any, list[Caveat]]:
    """The ranking, and what it leaves out."""
    contenders = _contenders(manifest, by, where)
    cells = [cell for folds in contenders.values() for cell in folds.values()]
    whole = [cell | {"source": cell["source"] | {"fold": 0}} for cell in cells]
    check_comparable(whole, _AMONG, _FIX)
    seeds, notes = _shared_seeds(cells, columns)

    def trials(cell: Row) -> list[str]:
        return [trial_id(cell["identity"], seed) for seed in seeds]

    if cells[0]["source"]["type"] == "Series":
        for fold in next(iter(contenders.values())):
            check_units([folds[fold] for folds in contenders.values()], _AMONG, _FIX_UNITS)
        names = [trial for cell in cells for trial in trials(cell)]
        if len(losses := losses_of(names)) == len(set(names)):
            each = {
                k: {f: [losses[t] for t in trials(c)] for f, c in v.items()}
                for k, v in contenders.items()
            }
            table = _on_shared_targets(each, manifest, next(iter(contenders.values())), notes)
            units = stats.by_unit(table, farthest(cells[0]))
            arrays = {name: units.losses[name].to_numpy().T for name in contenders}
            found = stats.rank_trials(
                arrays, units.horizon, confidence, unit=units.unit, about=units.about
            )
            layout = _layout(manifest, cells[0])
            split = [layout["note"]] if layout else []
            return dataclasses.replace(found, notes=(*found.notes, *split)), notes
        text = (
            "No winner is named: some trials were stored without each target's loss, and all "
            "seeds share one test period. Call tg.sweep again with the same arguments and store, "
            "and rank its results: it makes the losses from the weights."
        )
        notes.append(Caveat(text, Cause.NO_INTERVAL))
    means = {
        name: np.mean(
            [[columns[t]["test_loss"] for t in trials(c)] for c in folds.values()], axis=0
        )
        for name, folds in contenders.items()
    }
    if cells[0]["source"]["type"] != "Series":
        return stats.rank_seeds(means, confidence), notes
    found = stats.rank_seeds({k: [x.mean()] for k, x in means.items()}, confidence, warn=False)
    return dataclasses.replace(found, warnings=(), seeds=len(seeds)), notes


def _contenders(
    manifest: Manifest, by: str | Sequence[str], where: Mapping[str, Any]
) -> dict[str, Folds]:
    by = _checks.several("by", by)
    axes = manifest["axes"]
    if not isinstance(where, Mapping):
        raise SettingsError(f'where must be a dict, such as {{"horizon": 1}}, not {where!r}.')
    for axis in (*by, *where):
        _checks.choice("axis", axis, axes)
    for axis, value in where.items():
        if value not in [cell_value(cell, axis) for cell in manifest["cells"] if _has(cell, axis)]:
            raise SettingsError(f"No cell has {axis} = {value!r}. Take the values from the table.")
    found: dict[str, Folds] = collections.defaultdict(dict)
    for cell in manifest["cells"]:
        # A model that has no such setting, as a baseline has no depth, stands at every value.
        if any(cell_value(cell, k) != value and _has(cell, k) for k, value in where.items()):
            continue
        values = {axis: cell_value(cell, axis) for axis in by}
        shown = [
            str(v) if k in ("model", "arm") else f"{k}={v}"
            for k, v in values.items()
            if v is not None
        ]
        name = ", ".join(shown) or cell["labels"].get("model", cell["model"]["type"])
        other = found[name].setdefault(cell["source"].get("fold", 0), cell)
        if other["identity"] != cell["identity"]:
            varied = [axis for axis in axes if cell_value(cell, axis) != cell_value(other, axis)]
            raise SettingsError(
                f"{name!r} stands for several cells, which differ in {', '.join(varied)}. Choose "
                "among them with best(over=...), add that axis to by, or fix it with where=."
            )
    if not found:
        raise SettingsError(f"No cell has {dict(where)}. Take the values from the table.")
    if len({frozenset(folds) for folds in found.values()}) > 1:
        raise SettingsError(
            "The models were tested on different folds. Take fold out of by, or fix it in where."
        )
    return found


def _has(cell: Row, axis: str) -> bool:
    """Whether `cell` has that setting at all. One that it has may still be None."""
    field = axis.rpartition(".")[2]
    return cell_value(cell, axis) is not None or any(field in cell[part] for part in PARTS)


def _shared_seeds(cells: list[Row], columns: Mapping[str, Row]) -> tuple[list[int], list[Caveat]]:
    def finished(cell: Row) -> set[int]:
        rows = {seed: columns.get(trial_id(cell["identity"], seed), {}) for seed in cell["seeds"]}
        return {seed for seed, row in rows.items() if row.get("status") == "ok"}

    seeds = sorted(set.intersection(*map(finished, cells)))
    if not seeds:
        raise SettingsError(
            "There is no seed on which every model finished without diverging. Finish the sweep, "
            "or leave a model out of it."
        )
    lost = len({seed for cell in cells for seed in cell["seeds"]}) - len(seeds)
    text = (
        f"{lost} seed(s) on which a model diverged or has not run are left out, which flatters it."
    )
    return seeds, [Caveat(text, Cause.SEEDS_LEFT_OUT, count=lost)] if lost else []


def _on_shared_targets(
    losses: dict[str, dict[int, list[pd.Series]]],
    manifest: Manifest,
    cells: Folds,
    notes: list[Caveat],
) -> pd.DataFrame:
    """A column for each model and seed, and a row for each target, with the folds end to end."""
    folds = sorted(next(iter(losses.values())))
    shared = {
        fold: functools.reduce(np.intersect1d, [each[fold][0].index for each in losses.values()])
        for fold in folds
    }
    count = sum(map(len, shared.values()))
    if count < (most := max(sum(len(each[fold][0]) for fold in folds) for each in losses.values())):
        text = (
            f"The models are compared on the {count:,} test targets that all of them have, of "
            f"{most:,}, so the losses differ from the table's."
        )
        notes.append(Caveat(text, Cause.UNEQUAL_TARGETS, count=count, of=most))
    tables = []
    for fold in folds:
        columns = {
            (name, seed): one.loc[shared[fold]]
            for name, each in losses.items()
            for seed, one in enumerate(each[fold])
        }
        tables.append(indexed(manifest, cells[fold], pd.DataFrame(columns)))
    return pd.concat(tables)


def indexed(manifest: Manifest, cell: Row, losses: Any) -> Any:
    """Losses by their place among the test rows, with the IDs and times of any records."""
    layout = _layout(manifest, cell)
    return losses.set_axis(index_of(layout, losses.index.to_numpy())) if layout else losses


def _layout(manifest: Manifest, cell: Row) -> Layout | None:
    """None for one record, and in a store of format 1 or 2."""
    return manifest.get("layouts", {}).get(cell.get("layout"))


def farthest(cell: Row) -> int:
    """The farthest lead. The manifest writes a range as its text."""
    horizon = cell["training"]["horizon"]
    if isinstance(horizon, str):
        return max(int(horizon.rstrip(")").rpartition(",")[2]) - 1, 1)
    return int(np.max(horizon, initial=1))
