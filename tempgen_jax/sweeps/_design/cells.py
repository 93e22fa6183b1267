"""Resolve a grid's points into cells: complete, checked settings that lack only a seed."""

import collections
import dataclasses
import functools
import json
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from tempgen_jax import _checks
from tempgen_jax.data import Series
from tempgen_jax.errors import SettingsError
from tempgen_jax.models import Model, check_model
from tempgen_jax.sweeps._design.grid import PARTS, Grid, Point, expand, seed_list
from tempgen_jax.sweeps._design.identity import Description, describe, digest
from tempgen_jax.sweeps._design.sources import Recorded, Simulated
from tempgen_jax.training import Training, check_context

_MAX_TARGETS = 2**28


@dataclasses.dataclass(frozen=True, eq=False)
class Cell:
    """Everything that decides a trial, apart from its seed."""

    source: Simulated | Recorded
    model: Model
    training: Training  # with steps and context filled in
    n: int
    identity: str
    row: dict[str, Any]  # how the table and the manifest show it


class Trial(NamedTuple):
    """One training run."""

    cell: Cell
    seed: int

    @property
    def id(self) -> str:
        """Its name in the store."""
        return trial_id(self.cell.identity, self.seed)


@dataclasses.dataclass(frozen=True)
class Experiment:
    """A checked request for a sweep."""

    base: dict[str, Description]
    labelled: dict[str, dict[str, Description]]  # for "source" and "model", by label
    axes: list[str]
    cells: list[Cell]
    seeds: list[int]
    warnings: list[str]

    @functools.cached_property
    def trials(self) -> list[Trial]:
        """Each trial once, though it may stand in several arms."""
        cells = {cell.identity: cell for cell in self.cells}.values()
        return [Trial(cell, seed) for cell in cells for seed in self.seeds]


def trial_id(identity: str, seed: int) -> str:
    """The name of a cell's trial."""
    return f"{identity}-{seed}"


def resolve(
    source: Any,
    model: Model,
    training: Training | None,
    over: Grid | Sequence[Grid],
    seeds: int | Iterable[int],
) -> Experiment:
    """Check a sweep's arguments and work out its cells. Nothing is compiled."""
    base = {"source": source, "model": model, "training": training or Training()}
    listed = seed_list(seeds)
    axes, points = expand(base, over, len(listed))
    sources: dict[str, Simulated | Recorded] = {}
    cells: dict[str, Cell] = {}
    for point in points:
        key = digest(describe(point.source))
        if key not in sources:
            kind = Recorded if isinstance(point.source, Series) else Simulated
            sources[key] = kind(point.source)  # pyright: ignore[reportArgumentType]
        cell = _cell(point, sources[key])
        cells.setdefault(row_key(cell.row), cell)

    grids = over if isinstance(over, Sequence) else [over]
    used = [part for part in PARTS if not all(part in grid for grid in grids)]
    matched = any(point.n_eff is not None for point in points)
    warnings = [text for source in sources.values() for text in source.warnings(matched)]
    return Experiment(
        base={part: describe(base[part]) for part in used},
        labelled={part: _labelled(part, grids) for part in ("source", "model")},
        axes=axes,
        cells=list(cells.values()),
        seeds=listed,
        warnings=list(dict.fromkeys(warnings + _context_warnings(points))),
    )


def row_key(row: dict[str, Any]) -> str:
    """What tells one cell's rows of the table from another's."""
    return json.dumps([row["identity"], row["labels"], f"{row['n_eff']:.9g}"], sort_keys=True)


def _cell(point: Point, source: Simulated | Recorded) -> Cell:
    field = check_model(point.model)
    context = point.training.context or source.context(field)
    check_context(context, field)
    training = dataclasses.replace(point.training, context=context)
    n = point.n if point.n_eff is None else round(point.n_eff * source.tau)
    if n is not None and not 1 <= n <= _MAX_TARGETS:
        raise SettingsError(
            f"A trial would have {n:,} training targets (tau is {source.tau:.3g}). Choose n or "
            f"n_eff so that it has from 1 to {_MAX_TARGETS:,}."
        )
    n = source.size(n, training)
    steps = training.steps_for(n)
    _checks.whole("The number of steps times batch", steps * training.batch, 1, 2**30)
    training = dataclasses.replace(training, epochs=None, steps=steps)

    identity = digest(
        [describe(x, defaults=False) for x in (point.source, point.model, training)] + [n]
    )
    row = {
        "identity": identity,
        "labels": point.labels,
        "n": n,
        "n_eff": n / source.tau if point.n_eff is None else point.n_eff,
        "source": describe(point.source),
        "model": describe(point.model),
        "training": describe(training) | {"epochs": point.training.epochs},
    }
    return Cell(source, point.model, training, n, identity, row)


def _labelled(part: str, grids: Sequence[Grid]) -> dict[str, Description]:
    found: dict[str, Description] = {}
    for grid in grids:
        for label, item in grid.get(part, {}).items():
            if found.setdefault(str(label), describe(item)) != describe(item):
                raise SettingsError(f"The label {label!r} names two different {part}s. Rename one.")
    return found


def _context_warnings(points: list[Point]) -> list[str]:
    fields = collections.defaultdict(set)
    for point in points:
        if isinstance(point.source, Series) and point.training.context is None:
            fields[id(point.source.values)].add(point.model.receptive_field)
    return [
        f"The receptive field varies from {min(seen):,} to {max(seen):,} over the grid, so the "
        f"models are scored on different targets. Set Training(context={max(seen)}) to compare "
        "them on the same ones."
        for seen in fields.values()
        if len(seen) > 1
    ]
