"""Tell whether a store was made with these settings and this code, and what it calls the code.

Under the same library versions, code is the same only if its traced program is. Under others the
program may differ for no reason of the user's, so a stored trial is trained again and compared.
"""

import collections
import contextlib
import dataclasses
import functools
import math
from typing import Any, NoReturn

import jax
import numpy as np

from tempgen_jax.complexity import check_applied
from tempgen_jax.errors import NotCovered, StoreError, TempgenError
from tempgen_jax.models import is_builtin, is_hybrid, unwrapped, weight_shapes
from tempgen_jax.sweeps._design.cells import Cell, Experiment, Trial
from tempgen_jax.sweeps._design.code import Code, tracer
from tempgen_jax.sweeps._design.grid import PARTS
from tempgen_jax.sweeps._engine.planner import make_jobs
from tempgen_jax.sweeps._engine.runner import run_alone
from tempgen_jax.sweeps._machines import devices
from tempgen_jax.sweeps._store import format1
from tempgen_jax.sweeps._store.folder import Store
from tempgen_jax.sweeps._store.manifest import Manifest, first_task
from tempgen_jax.sweeps._store.settings import check_settings

# The "digest" of the program that a store first met and the tracer that made it, "by". Those that
# it accepted later are under "also", with the "steps" for which that was shown, if it has a limit.
Fingerprint = dict[str, Any]

_COLUMN_TOLERANCE = 2e-4
_WEIGHT_TOLERANCE = 1e-3  # of their norm


def recognise(experiment: Experiment, store: Store, same_code: bool) -> dict[str, Fingerprint]:
    """By subject, each piece of code's fingerprint with its "name" in `store`, or a refusal."""
    manifest = store.manifest or {"code": {}, "cells": []}
    if store.manifest is not None:
        check_settings(store.manifest, experiment, store.folder)
    known, by = manifest["code"], tracer()
    untraced = _format_1_names(experiment, store, manifest)
    names = untraced | {subject: x["name"] for subject, x in known.items() if "name" in x}
    found, unconfirmed = {}, {}
    for code in experiment.code(first_task(manifest)):
        if "outputs" in known.get(code.supersedes, ()):  # only format 2 has those
            raise StoreError(
                f"{code.what} now follows optax's rule ({', '.join(code.stated)}), which it did "
                f"not when the store {store.folder} was made. Use another store."
            )
        now = {"digest": code.digest, "by": by}
        found[code.subject] = stored = known.get(code.subject, now)
        if code.subject not in known and code.subject not in untraced:
            continue
        programs = [stored, *stored.get("also", ())] if code.subject in known else []
        equal = [p for p in programs if p["digest"] == code.digest]
        shown = max((p.get("steps", math.inf) for p in equal), default=-1)
        blind = code.traced.calls_back or code.subject in untraced
        if same_code:
            _accept(found, code, math.inf)
        elif not equal and any(p["by"] == by for p in programs):
            _refuse([code], store, "its traced program differs")
        elif blind or shown < _steps_to_show(code, experiment):
            unconfirmed[code.subject] = code
        else:
            _accept(found, code, shown)

    witnesses = _Witnesses(experiment.known_as(names), store, manifest, unconfirmed)
    for code in unconfirmed.values():
        _accept(found, code, witnesses.vouch_for(code))
    for code in (code for cell in experiment.cells for code in cell.code.values()):
        found[code.subject] = {"name": names.get(code.subject, code.name)} | found[code.subject]
    _check_norms(experiment.known_as({key: x.get("name") for key, x in found.items()}), store)
    return found


def _check_norms(experiment: Experiment, store: Store) -> None:
    """Formats 1 and 2 hold the norms of a module's stored kernels, even where it applies others."""
    measured = {
        trial.cell.code["model"].what: trial.cell
        for trial in experiment.trials
        if "model" in trial.cell.code
        and not is_builtin(unwrapped(trial.cell.model))
        and not is_hybrid(trial.cell.model)
        and store.columns.get(trial.id, {}).get("l21_sum", 0) > 0
    }
    for what, cell in measured.items():
        try:
            check_applied(unwrapped(cell.model), weight_shapes(cell.model, cell.task), None)
        except NotCovered:
            raise StoreError(
                f"{what} changes a kernel before it applies it, so the norms in the store "
                f"{store.folder} are not its own. Use another store."
            ) from None


def _accept(found: dict[str, Fingerprint], code: Code, steps: float) -> None:
    """Add today's program to those that stand for `code`. None is ever taken away."""
    stored = found[code.subject]
    now = {"digest": code.digest, "by": tracer()} | ({"steps": steps} if steps < math.inf else {})
    met = [{"digest": stored["digest"], "by": stored["by"]}, *stored.get("also", ())]
    if now not in met:
        found[code.subject] = stored | {"also": [*met[1:], now]}


def _steps_to_show(code: Code, experiment: Experiment) -> int:
    """How long a trial must be to show an edit. An optimiser or a schedule may act at any step."""
    steps = collections.defaultdict(list)
    for cell in experiment.cells:
        for role in ("optimizer", "schedule"):
            used = cell.code.get(role)
            # One that is given by name is optax's, which no user edits.
            named = isinstance(getattr(cell.training, role), str)
            if used and used.what == code.what and not named:
                steps[used.subject].append(cell.steps)
    return max(steps.get(code.subject) or map(max, steps.values()), default=0)


@dataclasses.dataclass
class _Witnesses:
    """The stored trials that today's code can train again."""

    experiment: Experiment
    store: Store
    manifest: Manifest
    unconfirmed: dict[str, Code]
    agreed: set[Trial] = dataclasses.field(default_factory=set)

    def vouch_for(self, code: Code) -> float:
        """The steps for which a trial shows `code` to be the same, or a refusal."""
        using = [
            (trial, used.subject)
            for trial in self._trials
            for role, used in trial.cell.code.items()
            if used.what == code.what and self._can_show(trial, role)
        ]
        # Where no trial has these very settings, the same code with others must do.
        trials = [t for t, subject in using if subject == code.subject] or [t for t, _ in using]
        steps = _steps_to_show(code, self.experiment)
        if not (trials := [trial for trial in trials if trial.cell.steps >= steps]):
            length = f" of {steps:,} steps or more" if steps else ""
            raise StoreError(
                f"{code.what} may have other code than the one that the store {self.store.folder} "
                f"was made with: its program cannot tell, and no stored trial{length} can be "
                "trained again to compare. Pass same_code=True if the code is the same, or use "
                "another store."
            )
        trial = min(trials, key=lambda t: (t not in self.agreed, t.cell.steps, t.cell.n))
        if trial not in self.agreed and (change := self._change(trial)):
            blamed = [c for c in trial.cell.code.values() if c.subject in self.unconfirmed] or [
                code
            ]
            _refuse(blamed, self.store, f"a stored trial, trained again, has {change}")
        self.agreed.add(trial)
        return trial.cell.steps if steps else math.inf

    @functools.cached_property
    def _trials(self) -> list[Trial]:
        seeds = collections.defaultdict(list)
        for name, columns in self.store.columns.items():
            if columns["status"] == "ok":
                identity, _, seed = name.rpartition("-")
                seeds[identity].append(int(seed))
        cells = {cell.identity: cell for cell in self.experiment.cells}
        rows = [r for r in self.manifest["cells"] if r["identity"] in seeds.keys() - cells.keys()]
        cells |= {cell.identity: cell for cell in filter(None, map(self._rebuilt, rows))}
        return [Trial(cell, min(seeds[name])) for name, cell in cells.items() if name in seeds]

    def _rebuilt(self, row: dict[str, Any]) -> Cell | None:
        """A stored cell that this sweep lacks, from one that has the same labels and functions."""

        def labels(row: dict[str, Any]) -> Any:
            return row["labels"].get("source"), row["labels"].get("model"), row.get("names", {})

        like = next((c for c in self.experiment.cells if labels(c.row) == labels(row)), None)
        if like is None:
            return None
        free = {axis.rpartition(".")[2] for axis in self.manifest["axes"] + self.experiment.axes}
        changes = {
            part: {k: x for k, x in row[part].items() if k in free and like.row[part].get(k) != x}
            for part in PARTS
        }
        changes["training"]["steps"] = row["training"]["steps"]
        for n in (row["n"], None):  # a recording's size may have been left to it
            # A row does not hold every kind of value. The name shows whether it came out right.
            with contextlib.suppress(TempgenError, TypeError, ValueError):
                if (cell := self.experiment.varied(like, changes, n)).identity == row["identity"]:
                    return cell
        return None

    def _can_show(self, trial: Trial, role: str) -> bool:
        if role.startswith("metric "):
            return f"test_{role.removeprefix('metric ')}" in self.store.columns[trial.id]
        return not trial.cell.steps or trial.cell.training.learning_rate > 0

    def _change(self, trial: Trial) -> str | None:
        """What differs from the store when `trial` is trained again."""
        alone = dataclasses.replace(self.experiment, cells=[trial.cell], seeds=[trial.seed])
        (again,) = run_alone(make_jobs(alone, "grouped", devices.machine())[0])
        stored = self.store.columns[trial.id]
        metrics = [f"{p}_{name}" for name, _ in alone.metrics for p in ("train", "test")]
        for name in (*(name for name in again.columns if name.endswith("_loss")), *metrics):
            if name in stored and not _close(again.columns[name], stored[name]):
                return f"a {name} of {again.columns[name]:.6g}, not {stored[name]:.6g}"
        # The best weights may be from before an edit acts, but validation goes on to the end.
        curve = self.store.arrays("curve", [trial.id]).get(trial.id)
        if curve is not None and not _close(again.arrays["curve"][:, 2], curve[:, 2]):
            return "other validation losses"
        if trial.id in self.store.weights_in:
            new, old = _flat(again.weights), _flat(self.store.weights(trial.id))
            most = _WEIGHT_TOLERANCE * np.linalg.norm(old)
            if new.shape != old.shape or not np.linalg.norm(new - old) <= most:
                return "other weights"
        return None


def _close(new: Any, old: Any) -> bool:
    return np.shape(new) == np.shape(old) and np.allclose(new, old, _COLUMN_TOLERANCE, 1e-9, True)


def _flat(weights: Any) -> np.ndarray:
    return np.concatenate([np.ravel(x).astype(float) for x in [0, *jax.tree.leaves(weights)]])


def _format_1_names(experiment: Experiment, store: Store, manifest: Manifest) -> dict[str, Any]:
    """By subject, the names of code whose stored trials have no fingerprint."""
    names = {}
    orphaned = store.manifest is None and bool(store.columns)  # a damaged manifest was deleted
    for part in ("source", "model"):
        stored = [(c["labels"].get(part), c[part]) for c in manifest["cells"] if "code" in c[part]]
        for cell in experiment.cells if stored or orphaned else ():
            code = cell.code.get(part)
            if code is None or "name" in manifest["code"].get(code.subject, {}):
                continue
            # The hash has been checked, or a digest has replaced it, so only the fields must agree.
            new = format1.described(getattr(cell.point, part))
            if orphaned and "code" in new:
                names[code.subject] = new
            for label, old in stored:
                if label == cell.point.labels.get(part) and old == new | {"code": old["code"]}:
                    names[code.subject] = old
    if orphaned and names:  # only the trials' own names tell which code format 1 knew
        trials = experiment.known_as(names).trials
        met = {c.subject for t in trials if t.id in store.columns for c in t.cell.code.values()}
        names = {subject: name for subject, name in names.items() if subject in met}
    return names


def _refuse(blamed: list[Code], store: Store, why: str) -> NoReturn:
    who = " or ".join([blamed[0].what, *("t" + code.what[1:] for code in blamed[1:])])
    start = (
        " A built-in model within it that was stored with the old default start needs "
        'weight_init="he".'
    ) * any(code.what.startswith("The model") for code in blamed)
    raise StoreError(
        f"{who} has other code than the one that the store {store.folder} was made with: {why}. "
        f"Undo the edit, or use another store.{start} If it computes the same, as after a "
        "rewording, pass same_code=True."
    )
