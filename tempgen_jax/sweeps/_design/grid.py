"""Turn `over` and `seeds` into the combinations of settings that they name."""

import dataclasses
import itertools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from tempgen_jax import _checks
from tempgen_jax.data import Series
from tempgen_jax.errors import SettingsError
from tempgen_jax.models import Model, check_model
from tempgen_jax.processes import Process
from tempgen_jax.sweeps._design.identity import setting_names
from tempgen_jax.training import Training

Grid = Mapping[str, Any]
Source = Process | Series

PARTS = ("source", "model", "training")
_SIZES = ("n", "n_eff")
_LABELS = ("arm", "source", "model")
_MAX_TRIALS = 1_000_000


@dataclasses.dataclass(frozen=True)
class Point:
    """One combination of a grid's values, applied to the source, the model and the training."""

    source: Source
    model: Model
    training: Training
    labels: dict[str, Any]  # arm, source and model, where the grid has them
    n: int | None
    n_eff: float | None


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
    grids = [over] if isinstance(over, Mapping) else over
    if not (isinstance(grids, Sequence) and grids and all(isinstance(g, Mapping) for g in grids)):
        raise SettingsError(
            f'over must be a dict of axes, such as {{"n": [1000]}}, or a list of them, '
            f"not {over!r}."
        )
    axes = [{name: _axis(name, values) for name, values in grid.items()} for grid in grids]
    trials = seeds * sum(math.prod(map(len, grid.values())) for grid in axes)
    if trials > _MAX_TRIALS:
        raise SettingsError(
            f"The grid has {trials:,} trials, and the limit is {_MAX_TRIALS:,}. Use fewer values."
        )
    points = [point for grid in axes for point in _points(base, grid)]
    return list(dict.fromkeys(name for grid in axes for name in grid)), points


def _axis(name: str, values: Any) -> list[Any]:
    if name in ("source", "model"):
        if not isinstance(values, Mapping):
            raise SettingsError(
                f'The {name} axis must be a dict from label to {name}, such as {{"a": ...}}.'
            )
        return _bounded(name, [(str(label), item) for label, item in values.items()])
    values = _checks.plain(values)
    if isinstance(values, Mapping):
        raise SettingsError(f"The axis {name!r} must be a list. Only source and model take a dict.")
    single = isinstance(values, str) or not isinstance(values, Iterable)
    return [_checks.plain(value) for value in _bounded(name, [values] if single else values)]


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
        for part in PARTS:
            changes = {f: chosen[name] for name, (owner, f) in owners.items() if owner == part}
            parts[part] = _changed(parts[part], changes)
        n = _checks.whole("n", chosen["n"]) if "n" in chosen else None
        n_eff = _checks.real("n_eff", chosen["n_eff"], above=0) if "n_eff" in chosen else None
        yield Point(**parts, labels=labels, n=n, n_eff=n_eff)


def _check_kinds(options: dict[str, list[Any]]) -> None:
    for source in options["source"]:
        if not isinstance(source, Process | Series):
            raise SettingsError(
                f"A source must be a process, such as tg.AR1(), or a Series, not "
                f"{type(source).__name__}. Wrap an array in tg.Series, or read a file with tg.read."
            )
    for model in options["model"]:
        check_model(model)
    if not isinstance(training := options["training"][0], Training):
        raise SettingsError(f"training must be a tg.Training, not {training!r}.")


def _owner(name: str, options: dict[str, list[Any]]) -> tuple[str, str]:
    """The part and the field that the axis `name` sets. "model.steps" settles a clash of names."""
    fields = {
        part: dict.fromkeys(field for item in items for field in setting_names(item))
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


def _changed(settings: Any, changes: dict[str, Any]) -> Any:
    """`settings` with those of `changes` that it has a field for."""
    changes = {name: value for name, value in changes.items() if name in setting_names(settings)}
    if isinstance(settings, Training):
        if changes.get("steps") is not None:
            changes["epochs"] = None
        elif changes.get("epochs") is not None:
            changes["steps"] = None
    return dataclasses.replace(settings, **changes) if changes else settings
