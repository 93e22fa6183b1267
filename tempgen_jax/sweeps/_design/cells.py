"""Resolve a grid's points into cells: complete, checked settings that lack only a seed."""

import collections
import contextlib
import dataclasses
import functools
import itertools
import json
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from tempgen_jax import _checks
from tempgen_jax._windows import MAX_COUNT, Task
from tempgen_jax.caveats import Cause, Caveat, one_per_cause
from tempgen_jax.data import Series, Undoing, undoing
from tempgen_jax.errors import SettingsError
from tempgen_jax.models import (
    Model,
    ModelLike,
    as_model,
    check_model,
    is_naive,
    is_solved,
    unwrapped,
)
from tempgen_jax.processes import is_ours
from tempgen_jax.sweeps._design.code import Code
from tempgen_jax.sweeps._design.finder import Finder
from tempgen_jax.sweeps._design.grid import PARTS, Grid, Point, changed, expand, seed_list
from tempgen_jax.sweeps._design.identity import array_digest, as_json, describe, digest, with_split
from tempgen_jax.sweeps._design.sources import Recorded, Simulated, Stretch
from tempgen_jax.sweeps._design.subsets import Subset
from tempgen_jax.training import (
    Metrics,
    Training,
    as_metrics,
    as_training,
    check_training,
    for_loss,
    no_validation,
)

_MAX_TARGETS = 2**28


@dataclasses.dataclass(frozen=True, eq=False)
class Cell:
    """Everything that decides a trial, apart from its seed."""

    source: Simulated | Recorded
    model: Model
    training: Training  # with every default worked out
    task: Task
    n: int
    held: int  # the last training targets of a recording, if they are its validation set
    code: dict[str, Code]  # the user's, by role
    point: Point
    known_as: Mapping[str, Any]  # what a store already calls some of that code, by subject
    subset: tuple[Stretch, ...] = ()  # its data, if a `Subset` picks them and not the seed

    @functools.cached_property
    def steps(self) -> int:
        """The steps that each of its trials takes."""
        return 0 if is_solved(self.model) else self.training.steps_for(self.n)

    @functools.cached_property
    def undoing(self) -> Undoing | None:
        """What stands between its forecasts and the original values, apart from the scaling."""
        if not isinstance(self.source, Recorded) or self.task.classes:
            return None
        found = undoing(self.source.series.preprocess, self.source.series.stride, self.task.leads)
        return found if found.steps else None

    @property
    def naive_season(self) -> int | None:
        """That of a `Naive` which repeats other values than those that a model reads."""
        return unwrapped(self.model).season if self.undoing and is_naive(self.model) else None

    @functools.cached_property
    def identity(self) -> str:
        """The start of its trials' names."""
        parts = {"source": self.point.source, "model": self.model, "training": self.training}
        named: dict[str, Any] = {k: describe(x, defaults=False) for k, x in parts.items()}
        named["source"] = self._with_split(named["source"], defaults=False)
        if "roles" in named["source"] and isinstance(self.source, Recorded):
            named["source"]["roles"] = as_json(self.source.roles)  # the loss may have made labels
        named |= {"n": [self.n, self.held] if self.held else self.n} | {
            role: self.known_as.get(code.subject) or code.name
            for role, code in self.code.items()
            if not role.startswith("metric")
        }
        named |= {"repeats": "levels"} if self.naive_season else {}  # it once repeated changes
        if self.subset and isinstance(source := self.source, Recorded):
            rows = (x.part.rows[source.targets(x, self.training)] for x in self.subset if x.part)
            named["targets"] = list(map(array_digest, rows))
        return digest(list(named.values()))

    @functools.cached_property
    def row(self) -> dict[str, Any]:
        """How the table and the manifest show it."""
        point, n_eff = self.point, self.point.n_eff
        if n_eff is None and self.source.tau is not None:
            n_eff = self.n / self.source.tau
        return {
            "identity": self.identity,
            "labels": point.labels,
            "names": {axis: name for (axis, _, _), name in point.names.items()},
            "n": self.n,
            "n_eff": n_eff,
            "held": self.source.validated(self.held, self.training)
            if self.held and isinstance(self.source, Recorded)
            else None,
            "channels": self.source.predicted,
            "units": self.source.units(self.training)
            if isinstance(self.source, Recorded)
            else None,
            "source": self._with_split(describe(point.source)),
            "layout": self.source.layout_name if isinstance(self.source, Recorded) else None,
            "model": describe(self.model),
            "training": describe(self.training) | {"epochs": point.training.epochs},
        }

    def _with_split(self, described: dict[str, Any], defaults: bool = True) -> dict[str, Any]:
        """The loss may have made labels, whose records are split whole."""
        source = self.source
        recorded = isinstance(source, Recorded)
        return with_split(described, source.series, defaults) if recorded else described


class Trial(NamedTuple):
    """One training run."""

    cell: Cell
    seed: int

    @property
    def id(self) -> str:
        """Its name in the store."""
        return trial_id(self.cell.identity, self.seed)

    @property
    def stretches(self) -> list[Stretch]:
        """Where its training, test and any validation data lie."""
        cell = self.cell
        return [*cell.subset] or cell.source.stretches(self.seed, cell.n, cell.held, cell.training)


@dataclasses.dataclass(frozen=True)
class Experiment:
    """A checked request for a sweep."""

    given: dict[tuple[str, str | None], Any]  # each source, model and training, by part and label
    axes: list[str]
    cells: list[Cell]
    seeds: list[int]
    metrics: Metrics
    warnings: list[Caveat]
    find_code: Finder

    @functools.cached_property
    def trials(self) -> list[Trial]:
        """Each trial once, though it may stand in several arms."""
        cells = {cell.identity: cell for cell in self.cells}.values()
        return [Trial(cell, seed) for cell in cells for seed in self.seeds]

    def code(self, earlier: Task | None = None) -> list[Code]:
        """All of the user's code, also as it was before the axes varied it, and on an earlier task.

        Without those, an edit would pass if it came with new values on an axis.
        """
        found, seen = [code for cell in self.cells for code in cell.code.values()], set()
        for cell in filter(lambda cell: cell.code, self.cells):
            point, task = cell.point, earlier or self.cells[0].task
            names = {at: name for at, name in point.names.items() if at[1] == "training"}
            unvaried = dataclasses.replace(point, **point.unvaried, names=names)
            for each in (cell.task, task):
                if (key := (*map(id, point.unvaried.values()), *names.values(), each)) not in seen:
                    seen.add(key)
                    with contextlib.suppress(SettingsError):  # it may be of no use there
                        check_model(unvaried.model)
                        found += self.find_code(unvaried, each, apart=True).values()
        return list({code.subject: code for code in found}.values())

    def varied(self, cell: Cell, changes: dict[str, dict[str, Any]], n: int | None) -> Cell:
        """`cell`, with its code, at another size and with `changes` to the fields of each part."""
        parts = {part: changed(getattr(cell.point, part), changes[part]) for part in PARTS}
        point = dataclasses.replace(cell.point, **parts, n=n, n_eff=None)
        source, given = cell.source, point.source
        if isinstance(given, Series) and changes["source"]:
            source = Recorded(for_loss(given, point.training.loss))
        elif not isinstance(given, Series):
            source = Simulated(given)
        return dataclasses.replace(_cell(point, source, self.find_code), known_as=cell.known_as)

    def tracing(self) -> Any:
        """The context in which to trace its trials."""
        own = any(cell.code for cell in self.cells)
        return self.find_code.afresh() if own else contextlib.nullcontext()

    def known_as(self, names: Mapping[str, Any]) -> "Experiment":
        """The same, with its code called what a store calls it."""
        cells = [dataclasses.replace(c, known_as=names) if c.code else c for c in self.cells]
        return dataclasses.replace(self, cells=cells)


def trial_id(identity: str, seed: int) -> str:
    """The name of a cell's trial."""
    return f"{identity}-{seed}"


def resolve(
    source: Any,
    model: ModelLike,
    training: Training | None,
    over: Grid | Sequence[Grid],
    seeds: int | Iterable[int],
    metrics: Any = None,
) -> Experiment:
    """Check a sweep's arguments and work out its cells. No trial is compiled."""
    base = {"source": source, "model": model, "training": as_training(training)}
    listed, measures = seed_list(seeds), as_metrics(metrics)
    axes, points = expand(base, over, len(listed))
    find_code = Finder(measures)
    sources: dict[str, Simulated | Recorded] = {}
    cells: dict[str, Cell] = {}
    for point in points:
        source = point.source
        if isinstance(source, Series):
            source = for_loss(source, point.training.loss)
        key = digest([describe(source), *(getattr(source, k, None) for k in ("names", "ids"))])
        if not isinstance(source, Series) and not is_ours(source):
            key += digest(point.names_of("source"))  # its description leaves its code out
        if key not in sources:
            find_code.check(source)
            sources[key] = Recorded(source) if isinstance(source, Series) else Simulated(source)
        cell = _cell(point, sources[key], find_code)
        cells.setdefault(row_key(cell.row), cell)

    matched = any(point.n_eff is not None for point in points)
    warnings = [caveat for source in sources.values() for caveat in source.warnings(matched)]
    warnings += _context_warnings(points) + _validation_warnings(cells.values())
    return Experiment(
        given=_given(base, over if isinstance(over, Sequence) else [over]),
        axes=axes,
        cells=list(cells.values()),
        seeds=listed,
        metrics=measures,
        warnings=one_per_cause(warnings),
        find_code=find_code,
    )


def row_key(row: dict[str, Any]) -> str:
    """What tells one cell's rows of the table from another's."""
    return json.dumps([row["identity"], row["labels"], f"{row['n_eff'] or 0:.9g}"], sort_keys=True)


def _cell(point: Point, source: Simulated | Recorded, find_code: Finder) -> Cell:
    field = check_model(point.model)
    context = point.training.context or source.context(field)
    training = dataclasses.replace(point.training, context=context)
    check_training(training, field)
    task, n = source.task(training), None if isinstance(point.n, Subset) else point.n
    if point.n_eff is not None:
        if source.tau is None:
            raise SettingsError(
                f"{source.name} has no tau, so n_eff cannot be turned into a size. Use an axis of "
                "n, or give the class a tau: the integrated autocorrelation time of its values."
            )
        n = round(min(point.n_eff * source.tau, sys.float_info.max))
    if n is not None and not 1 <= n <= _MAX_TARGETS:
        tau = "" if source.tau is None else f" (tau is {source.tau:.3g})"
        raise SettingsError(
            f"A trial would have {n:,.15g} training targets{tau}. Choose n or n_eff so that it has "
            f"from 1 to {_MAX_TARGETS:,}."
        )
    code = find_code(point, task)
    n, held, training = source.settle(n, training)
    subset: tuple[Stretch, ...] = ()
    if isinstance(point.n, Subset):
        assert isinstance(source, Recorded)
        whole = source.stretches(0, n, held, training)
        subset = point.n.stretches(source, whole, training, point.model)
        n, held = subset[0].targets, held * (subset[2:] == tuple(whole[2:]))
    steps = training.steps_for(n)
    _checks.whole("The number of steps times batch", steps * training.batch, 1, MAX_COUNT)
    training = dataclasses.replace(training, epochs=None, steps=steps)
    return Cell(source, point.model, training, task, n, held, code, point, {}, subset)


def _given(base: dict[str, Any], grids: Sequence[Grid]) -> dict[tuple[str, str | None], Any]:
    found: dict[tuple[str, str | None], Any] = {}
    for grid, part in itertools.product(grids, PARTS):
        for label, item in grid.get(part, {None: base[part]}).items():
            place = part, str(label) if part in grid else None
            item = as_model(item) if part == "model" else item
            if describe(found.setdefault(place, item)) != describe(item):
                raise SettingsError(f"The label {label!r} names two different {part}s. Rename one.")
    return found


def _context_warnings(points: list[Point]) -> list[Caveat]:
    fields = collections.defaultdict(set)
    for point in points:
        if isinstance(point.source, Series) and point.training.context is None:
            fields[id(point.source.values)].add(point.model.receptive_field)
    return [
        Caveat(
            f"The receptive field varies from {min(seen):,} to {max(seen):,} over the grid, so the "
            f"models are scored on different targets. Set Training(context={max(seen)}) to "
            "compare them on the same ones.",
            Cause.UNEQUAL_TARGETS,
            shortest=min(seen),
            longest=max(seen),
        )
        for seen in fields.values()
        if len(seen) > 1
    ]


def _validation_warnings(cells: Iterable[Cell]) -> list[Caveat]:
    wanted = [c for c in cells if c.steps and c.point.training.validation_size is not None]
    return [no_validation(c.n) for c in wanted if c.training.validation_size is None][:1]
