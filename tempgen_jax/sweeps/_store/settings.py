"""Tell whether a sweep has a store's settings, and if not, which arguments would give it them."""

import dataclasses
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from tempgen_jax.data import Series
from tempgen_jax.errors import StoreError
from tempgen_jax.sweeps._design.cells import Cell, Experiment
from tempgen_jax.sweeps._design.identity import Description, as_json, describe, settings
from tempgen_jax.sweeps._design.sources import Recorded
from tempgen_jax.sweeps._store import format1
from tempgen_jax.sweeps._store.manifest import Manifest
from tempgen_jax.training import may_be_labels

_ABSENT = "nothing"
_NO_ARGUMENT = {
    "type": "",
    "data": "has other data than",
    "code": "has other code than",
    "clock": "takes other cuts or seasons from its times than",
}
_LENGTHS = {"epochs", "steps"}

Place = tuple[str, str | None]  # "source", "model" or "training", and any label


class OtherSettings(StoreError):
    """A store's refusal, in parts, for a caller whose user spells the arguments otherwise."""

    difference: str
    arguments: dict[Place, dict[str, Any]]


class _Change(NamedTuple):
    place: Place
    name: str
    now: Any
    before: Any


def check_settings(old: Manifest, experiment: Experiment, folder: Path) -> None:
    """Refuse an experiment that differs from the stored one, other than along axes."""
    changes = list(_changes(old, experiment))
    resplit = {change.place for change in changes if change.name == "split_by"}
    changes = [c for c in changes if c.name != "clock" or c.place not in resplit]
    for place, name, now, before in changes:
        if name in _NO_ARGUMENT or _ABSENT in (now, before):
            what = _NO_ARGUMENT.get(name) or f"has {name} = {now!r}, not the {before!r} of"
            difference = (
                f"The {_owner(place)} {what} the one that the store {folder} was made with."
            )
            raise _refusal(difference, "Use another store.", {})
    if ("training", "keep", "last") in [(c.place[0], c.name, c.before) for c in changes]:
        changes = [change for change in changes if change.name != "check_start"]  # of no effect
    if not changes:
        return
    arguments: dict[Place, dict[str, Any]] = {}
    for change in changes:
        arguments.setdefault(change.place, {})[change.name] = change.before
    place, name, now, before = changes[0]
    difference = (
        f"The {_owner(place)} has {name} = {now!r}, not the {before!r} of the one that the store "
        f"{folder} was made with."
    )
    given = " and ".join(
        f"the {_owner(at)} " + ", ".join(f"{key}={value!r}" for key, value in values.items())
        for at, values in arguments.items()
    )
    fix = f"To extend it, give {given}. Or use another store, or make {name} an axis."
    raise _refusal(difference, fix, arguments)


def _refusal(difference: str, fix: str, arguments: dict[Place, dict[str, Any]]) -> OtherSettings:
    error = OtherSettings(f"{difference} {fix}")
    error.difference, error.arguments = difference, arguments
    return error


def _owner(place: Place) -> str:
    part, label = place
    return part if label is None else f"{part} {label!r}"


def unmarked_sources(old: Manifest | None, experiment: Experiment) -> list[str | None]:
    """The labels of the sources whose trials hold classes, and are named without `labels=True`."""
    sources = {label: item for (part, label), item in experiment.given.items() if part == "source"}
    return [label for label, item in sources.items() if old and _had_labels(old, label, item)]


def unmarked(experiment: Experiment, sources: list[str | None]) -> Experiment:
    """`experiment`, with its trials named as those of `unmarked_sources` are."""

    def renamed(cell: Cell) -> Cell:
        if cell.point.labels.get("source") not in sources or not _has_labels(cell):
            return cell
        source = dataclasses.replace(cell.point.source, labels=None)  # pyright: ignore[reportArgumentType]
        return dataclasses.replace(cell, point=dataclasses.replace(cell.point, source=source))

    return dataclasses.replace(experiment, cells=list(map(renamed, experiment.cells)))


def _changes(old: Manifest, experiment: Experiment) -> Iterator[_Change]:
    for (part, label), item in experiment.given.items():
        if (stored := _stored(old, part, label)) is None:
            continue
        new = format1.described(item) if "code" in stored else describe(item)
        # A setting that the store lacks came with a later version, and matters only if it is used.
        used = describe(item, defaults=False)
        names = [name for name in new | stored if name in stored or name in used]
        free = {axis.removeprefix(f"{part}.") for axis in old["axes"] + experiment.axes}
        free |= _LENGTHS if part == "training" and free & _LENGTHS else set()
        free |= {"clock"} if "split_by" in free else set()
        cells = [cell for cell in experiment.cells if cell.point.labels.get(part) == label]
        known = [s for s in settings(item) if s.unnamed is not dataclasses.MISSING]
        earlier = {setting.name: as_json(setting.unnamed) for setting in known} | stored
        if part == "source" and _had_labels(old, label, item):
            earlier["labels"] = True
            new["labels"] = all(_has_labels(cell) for cell in cells) or new.get("labels")
        for name in names:
            now, before = new.get(name, _ABSENT), earlier.get(name, _ABSENT)
            # A default that is worked out for each cell may come to the stored value.
            worked_out = (part == "training" or name in ("split_by", "clock")) and all(
                cell.row[part].get(name, _ABSENT) == before for cell in cells
            )
            if name not in free and now != before and not worked_out:
                yield _Change((part, label), name, now, before)


def _stored(old: Manifest, part: str, label: str | None) -> Description | None:
    return old["base"].get(part) if label is None else old["labelled"][part].get(label)


def _had_labels(old: Manifest, label: str | None, source: Any) -> bool:
    """Whether a store's target held classes, though its `labels` did not say so."""
    if label not in old["guessed_labels"] or not isinstance(source, Series):
        return False
    return may_be_labels(dataclasses.replace(source, labels=None))


def _has_labels(cell: Cell) -> bool:
    return isinstance(cell.source, Recorded) and bool(cell.source.roles.classes)
