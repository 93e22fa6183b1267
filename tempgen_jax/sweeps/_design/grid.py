"""Turn `over` and `seeds` into the combinations of settings that they name."""

import collections
import dataclasses
import itertools
import json
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import optax

from tempgen_jax import _checks
from tempgen_jax.data import Series
from tempgen_jax.errors import SettingsError
from tempgen_jax.models import Model, as_model, check_model, with_settings
from tempgen_jax.processes import Process
from tempgen_jax.sweeps._design.identity import as_json, is_code, settings
from tempgen_jax.sweeps._design.subsets import Subset
from tempgen_jax.training import Training

Grid = Mapping[str, Any]
Source = Process | Series

PARTS = ("source", "model", "training")
_SIZES = ("n", "n_eff")
_LABELS = ("arm", "source", "model")
_MAX_TRIALS = 1_000_000


class _Named(NamedTuple):
    """A value of an axis, which the table shows by a name."""

    name: str
    value: Any


@dataclasses.dataclass(frozen=True)
class Point:
    """One combination of a grid's values, applied to the source, the model and the training."""

    source: Source
    model: Model
    training: Training
    labels: dict[str, Any]  # arm, source and model, where the grid has them
    n: int | Subset | None
    n_eff: float | None
    names: dict[tuple[str, str, str], str]  # of values that are code, by axis, part and field
    unvaried: dict[str, Any]  # the source and the model, before any axis changed their fields

    def name_of(self, part: str, field: str) -> str | None:
        """The name that an axis gives to the value of one field."""
        return next((name for at, name in self.names.items() if at[1:] == (part, field)), None)

    def names_of(self, part: str) -> list[Any]:
        """The label of a part, and the names that axes give to its fields' values."""
        named = {field: name for (_, owner, field), name in self.names.items() if owner == part}
        return [self.labels.get(part), named]


def seed_list(seeds: int | Iterable[int]) -> list[int]:
    """The seeds, without repeats. A count means 0, 1, 2 and so on."""
    seeds = _checks.plain(seeds)
    if isinstance(seeds, str) or not isinstance(seeds, Iterable):
        return list(range(_checks.whole("seeds", seeds, 1, _MAX_TRIALS)))
    listed = [_checks.whole("A seed", seed, 0, 2**32 - 1) for seed in _bounded("seeds", seeds)]
    return list(dict.fromkeys(listed))


def expand(
    base: dict[str, Any], over: Grid | Sequence[Grid], seeds: int
) -> tuple[list[str], list[Point]]:
    """The names of the axes, and the points. `base` holds the source, model and training."""
    grids, seen = grids_of(over), collections.defaultdict(list)
    axes = [{name: _axis(name, values, seen) for name, values in grid.items()} for grid in grids]
    trials = seeds * sum(math.prod(map(len, grid.values())) for grid in axes)
    if trials > _MAX_TRIALS:
        raise SettingsError(
            f"The grid has {trials:,} trials, and the limit is {_MAX_TRIALS:,}. Use fewer values."
        )
    points = [point for grid in axes for point in _points(base, grid)]
    return list(dict.fromkeys(name for grid in axes for name in grid)), points


def grids_of(over: Grid | Sequence[Grid]) -> Sequence[Grid]:
    """`over` as a list."""
    grids = [over] if isinstance(over, Mapping) else over
    if not (isinstance(grids, Sequence) and grids and all(isinstance(g, Mapping) for g in grids)):
        raise SettingsError(
            f'over must be a dict of axes, such as {{"n": [1000]}}, or a list of them, '
            f"not {over!r}."
        )
    return grids


def one_at_a_time(name: str, values: Any) -> list[Any]:
    """An axis, as axes of one value each."""
    listed = _axis(name, values, collections.defaultdict(list))
    if isinstance(values, Mapping):
        return [{label: item} for label, item in listed]
    return [[x.value if isinstance(x, _Named) else x] for x in listed]


def _axis(name: str, values: Any, seen: dict[Any, list[Any]]) -> list[Any]:
    if name in ("source", "model"):
        if not isinstance(values, Mapping):
            raise SettingsError(
                f'The {name} axis must be a dict from label to {name}, such as {{"a": ...}}.'
            )
        make = as_model if name == "model" else lambda source: source
        return _bounded(name, [_Named(str(label), make(item)) for label, item in values.items()])
    values = _checks.plain(values)
    if isinstance(values, Mapping):
        if not any(map(is_code, values.values())):
            raise SettingsError(
                f"The axis {name!r} must be a list. Only source, model and functions take a dict."
            )
        return _bounded(name, [_Named(str(label), item) for label, item in values.items()])
    single = isinstance(values, str | optax.GradientTransformation) or not isinstance(
        values, Iterable
    )
    listed = [_checks.plain(value) for value in _bounded(name, [values] if single else values)]
    return [_named(name, value, seen) for value in listed] if any(map(is_code, listed)) else listed


def _named(axis: str, value: Any, seen: dict[Any, list[Any]]) -> _Named:
    """A function goes by its name. Namesakes, such as lambdas, are numbered as they are `seen`."""
    name = as_json(value)
    name = name if isinstance(name, str) else json.dumps(name)
    namesakes = seen[axis, name]
    if is_code(value) and id(value) not in map(id, namesakes):
        namesakes.append(value)
    number = next((i for i, other in enumerate(namesakes, 1) if other is value), 1)
    return _Named(f"{name} {number}" if number > 1 else name, value)


def _bounded(name: str, values: Iterable[Any]) -> list[Any]:
    listed = list(itertools.islice(values, _MAX_TRIALS + 1))
    if not listed:
        raise SettingsError(f"The axis {name!r} is empty. Give it at least one value.")
    if len(listed) > _MAX_TRIALS:
        raise SettingsError(f"The axis {name!r} has over {_MAX_TRIALS:,} values. Use fewer.")
    return listed


def _points(base: dict[str, Any], grid: dict[str, list[Any]]) -> Iterator[Point]:
    if all(size in grid for size in _SIZES):
        raise SettingsError("A grid has both n and n_eff. Give one, or a list of two grids.")
    if "model" not in grid:
        base = base | {"model": as_model(base["model"])}
    options = {
        part: [item for _, item in grid[part]] if part in grid else [base[part]]
        for part in ("source", "model")
    } | {"training": [base["training"]]}
    _check_kinds(options)
    owners = {name: _owner(name, options) for name in grid if name not in _SIZES + _LABELS}

    for values in itertools.product(*grid.values()):
        chosen = dict(zip(grid, values, strict=True))
        parts, labels = dict(base), {"arm": str(chosen["arm"])} if "arm" in chosen else {}
        for part in ("source", "model"):
            if part in chosen:
                labels[part], parts[part] = chosen[part]
        unvaried, names = {part: parts[part] for part in ("source", "model")}, {}
        for axis, owner in owners.items():
            if isinstance(chosen[axis], _Named):
                names[axis, *owner], chosen[axis] = chosen[axis]
        for part in PARTS:
            changes = {f: chosen[name] for name, (owner, f) in owners.items() if owner == part}
            parts[part] = changed(parts[part], changes)
        parts["source"] = changed(parts["source"], _floats(parts["source"]))
        n = chosen.get("n")
        n = _checks.whole("n", n) if "n" in chosen and not isinstance(n, Subset) else n
        n_eff = _checks.real("n_eff", chosen["n_eff"], above=0) if "n_eff" in chosen else None
        yield Point(**parts, labels=labels, n=n, n_eff=n_eff, names=names, unvaried=unvaried)


def _check_kinds(options: dict[str, list[Any]]) -> None:
    for source in options["source"]:
        if not isinstance(source, Process | Series):
            raise SettingsError(
                f"A source must be a process, such as tg.AR1(), or a Series, not "
                f"{type(source).__name__}. Wrap an array in tg.Series, or read a file with tg.read."
            )
    for model in options["model"]:
        check_model(model)


def _owner(name: str, options: dict[str, list[Any]]) -> tuple[str, str]:
    """The part and the field that the axis `name` sets. "model.steps" settles a clash of names."""
    fields = {
        part: dict.fromkeys(setting.name for item in items for setting in settings(item))
        for part, items in options.items()
    }
    prefix, _, field = str(name).rpartition(".")
    owners = [part for part in PARTS if field in fields[part] and prefix in ("", part)]
    if len(owners) > 1:
        spellings = " or ".join(f'"{part}.{field}"' for part in owners)
        raise SettingsError(f"The axis {name!r} is ambiguous. Write {spellings}.")
    if not owners:
        if name in ("seed", "seeds"):
            raise SettingsError(f"{name!r} is no axis. Pass seeds= beside over=.")
        known = [*_SIZES, *itertools.chain(*fields.values()), *_LABELS]
        raise SettingsError(f"Unknown axis {name!r}. {_checks.suggest(name, known)}")
    return owners[0], field


def _floats(source: Any) -> dict[str, float]:
    """Whole numbers in a process's float fields, as floats, so that 0 and 0.0 are one trial."""
    fields = dataclasses.fields(source) if isinstance(source, Process) else ()  # pyright: ignore[reportArgumentType]
    values = {f.name: getattr(source, f.name) for f in fields if f.type in (float, "float")}
    return {name: float(value) for name, value in values.items() if type(value) is int}


def changed(part: Any, changes: dict[str, Any]) -> Any:
    """`part` with those of `changes` that it has a field for."""
    known = {setting.name for setting in settings(part)} if changes else ()
    if not (changes := {name: value for name, value in changes.items() if name in known}):
        return part
    if isinstance(part, Training):
        if changes.get("steps") is not None:
            changes["epochs"] = None
        elif changes.get("epochs") is not None:
            changes["steps"] = None
    if isinstance(part, Series | Process | Training):
        return dataclasses.replace(part, **changes)  # pyright: ignore[reportArgumentType]
    return with_settings(part, changes)
