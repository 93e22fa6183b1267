"""Tell whether a store was made with these settings and this code, and what it calls the code."""

from typing import Any

from tempgen_jax.errors import StoreError
from tempgen_jax.sweeps._design.cells import Experiment
from tempgen_jax.sweeps._design.code import Code, Fingerprint
from tempgen_jax.sweeps._engine.forecasts import losses_again
from tempgen_jax.sweeps._store import format1
from tempgen_jax.sweeps._store.folder import Store
from tempgen_jax.sweeps._store.manifest import first_task
from tempgen_jax.sweeps._store.settings import check_settings


def recognise(experiment: Experiment, store: Store) -> dict[str, Fingerprint]:
    """By subject, each piece of code's fingerprint with its "name" in `store`, or a refusal."""
    manifest = store.manifest or {"code": {}, "cells": []}
    if store.manifest is not None:
        check_settings(store.manifest, experiment, store.folder)
    known = manifest["code"]
    found = {
        code.subject: (code.renewed(known[code.subject]) or _refuse(code, store))
        if code.subject in known
        else code.fingerprint()
        for code in experiment.code(first_task(manifest))
    }
    earlier = _format_1_names(experiment, store, manifest)
    for code in (code for cell in experiment.cells for code in cell.code.values()):
        found[code.subject] = {"name": earlier.get(code.subject, code.name)} | found[code.subject]
    return found


def _format_1_names(
    experiment: Experiment, store: Store, manifest: dict[str, Any]
) -> dict[str, Any]:
    """The names of code whose stored trials have no probe. One trial of each is scored again."""
    names, codes = {}, {}
    orphaned = store.manifest is None and bool(store.columns)  # a damaged manifest was deleted
    for part in ("source", "model"):
        stored = [(c["labels"].get(part), c[part]) for c in manifest["cells"] if "code" in c[part]]
        for cell in experiment.cells if stored or orphaned else ():
            code = cell.code.get(part)
            if code is None or "name" in manifest["code"].get(code.subject, {}):
                continue
            # The hash has been checked, or a probe has replaced it, so only the fields must agree.
            new = format1.described(getattr(cell.point, part))
            if orphaned and "code" in new:
                names[code.subject], codes[code.subject] = new, code
            for label, old in stored:
                if label == cell.point.labels.get(part) and old == new | {"code": old["code"]}:
                    names[code.subject], codes[code.subject] = old, code
    trials = experiment.known_as(names).trials if names else []
    if orphaned:  # only the trials' own names tell which code format 1 knew
        met = {c.subject for t in trials if t.id in store.columns for c in t.cell.code.values()}
        names = {subject: name for subject, name in names.items() if subject in met}
    for trial in trials:
        unchecked = [c for c in trial.cell.code.values() if c.subject in codes]
        if unchecked and trial.id in store.weights_in and store.columns[trial.id]["status"] == "ok":
            try:
                losses_again(trial, store.weights(trial.id), store.columns[trial.id]["test_loss"])
            except Exception:  # the weights may not fit any more, and Flax has errors of its own
                _refuse(unchecked[-1], store)
            for code in unchecked:
                del codes[code.subject]
    return names


def _refuse(code: Code, store: Store) -> Any:
    raise StoreError(
        f"{code.what} has other code than the one that the store {store.folder} was made with: it "
        "computes something else, or has other constants. Undo the edit, or use another store."
    )
