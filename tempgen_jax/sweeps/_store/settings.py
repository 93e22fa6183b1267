"""Tell whether a sweep has a store's settings, and if not, which arguments would give it them."""

import dataclasses
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from tempgen_jax.errors import StoreError
from tempgen_jax.sweeps._design.cells import Cell, Experiment
from tempgen_jax.sweeps._design.identity import Description, as_json, describe, settings
from tempgen_jax.sweeps._design.sources import Recorded
from tempgen_jax.sweeps._store import format1
from tempgen_jax.sweeps._store.manifest import Manifest

_ABSENT = "nothing"
_NO_ARGUMENT = {"type": "", "data": "has other data than", "code": "has other code than"}
_LENGTHS = {"epochs", "steps"}


class _Change(NamedTuple):
    owner: str
    name: str
    now: Any
    before: Any


def check_settings(old: Manifest, experiment: Experiment, folder: Path) -> None:
    """Refuse an experiment that differs from the stored one, other than along axes."""
    changes = list(_changes(old, experiment))
    for owner, name, now, before in changes:
        if name in _NO_ARGUMENT or _ABSENT in (now, before):
            what = _NO_ARGUMENT.get(name) or f"has {name} = {now!r}, not the {before!r} of"
            raise StoreError(
                f"The {owner} {what} the one that the store {folder} was made with. Use another "
                "store."
            )
    if ("training", "keep", "last") in [(c.owner, c.name, c.before) for c in changes]:
        changes = [change for change in changes if change.name != "check_start"]  # of no effect
    if not changes:
        return
    owner, name, now, before = changes[0]
    arguments = " and ".join(
        f"the {owner} " + ", ".join(f"{c.name}={c.before!r}" for c in changes if c.owner == owner)
        for owner in dict.fromkeys(change.owner for change in changes)
    )
    raise StoreError(
        f"The {owner} has {name} = {now!r}, not the {before!r} of the one that the store {folder} "
        f"was made with. To extend it, give {arguments}. Or use another store, or make {name} an "
        "axis."
    )


def unmarked_sources(old: Manifest | None, experiment: Experiment) -> list[str | None]:
    """The labels of the sources whose trials hold classes, and are named without `labels=True`."""
    places = [label for part, label in experiment.given if part == "source"]
    return [at for at in places if old and _had_labels(old, _stored(old, "source", at) or {})]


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
        cells = [cell for cell in experiment.cells if cell.point.labels.get(part) == label]
        known = [s for s in settings(item) if s.unnamed is not dataclasses.MISSING]
        earlier = {setting.name: as_json(setting.unnamed) for setting in known} | stored
        if part == "source" and _had_labels(old, stored):
            earlier["labels"] = True
            new["labels"] = all(_has_labels(cell) for cell in cells) or new.get("labels")
        for name in names:
            now, before = new.get(name, _ABSENT), earlier.get(name, _ABSENT)
            # A default that is worked out for each cell may come to the stored value.
            worked_out = part == "training" and all(c.row[part].get(name) == before for c in cells)
            if name not in free and now != before and not worked_out:
                yield _Change(part if label is None else f"{part} {label!r}", name, now, before)


def _stored(old: Manifest, part: str, label: str | None) -> Description | None:
    return old["base"].get(part) if label is None else old["labelled"][part].get(label)


def _had_labels(old: Manifest, source: Description) -> bool:
    """Whether a store's target held classes, though its `labels` did not say so."""
    return bool(source.get("target") and source.get("labels") is None and old["guessed_labels"])


def _has_labels(cell: Cell) -> bool:
    return isinstance(cell.source, Recorded) and bool(cell.source.roles.classes)
