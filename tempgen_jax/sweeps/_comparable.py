"""Which cells may be compared: those whose losses mean the same thing."""

import dataclasses
import json
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from tempgen_jax import models
from tempgen_jax.errors import SettingsError
from tempgen_jax.sweeps._design.identity import added_defaults
from tempgen_jax.training import Training

Row = dict[str, Any]

TARGETS, UNITS = "test targets", "units"  # on a recording, these follow from the settings
VALIDATION = "validation set"  # no part of the task, but a choice by validation loss needs just one
_SCORING = ("loss", "horizon")
_ON_TARGETS = ("context", "test_size")


def tasks_of(results: Any) -> pd.DataFrame:
    """A row for each trial, with a column of text for each thing that sets its task apart.

    The trials whose rows are alike, `VALIDATION` apart, may be compared.
    """
    tasks, scalings = {}, []
    for cell in results._manifest["cells"]:
        judged = _judged_on(cell)
        task = judged.pop("source") | judged | {VALIDATION: validation_of(cell)}
        task["source"] = [task.pop(key, None) for key in ("type", "data", "rate", "label")]
        if cell["source"]["type"] == "Series":
            task[TARGETS] = [cell["training"].get(name) for name in _ON_TARGETS]
            scalings.append(units := cell.get("units") or [])
            task[UNITS] = next(at for at, x in enumerate(scalings) if _same_units(x, units))
        tasks[cell["identity"]] = {name: json.dumps(x, sort_keys=True) for name, x in task.items()}
    trials = results.table["trial"].unique()
    found = pd.DataFrame([tasks[trial.rpartition("-")[0]] for trial in trials]).fillna("")
    return found.loc[:, found.nunique() > 1].assign(trial=trials)


def validation_of(cell: Row) -> list[Any]:
    """What tells a cell's validation targets from those of another with its task."""
    return [cell["training"].get("validation_size"), cell.get("held")]


def task_axes(axes: Sequence[str], recorded: bool) -> list[str]:
    """For a table that comes without its settings: the axes that may change the task."""
    kinds = [Training, *filter(dataclasses.is_dataclass, map(vars(models).get, models.__all__))]
    safe = {field.name for kind in kinds for field in dataclasses.fields(kind)}  # pyright: ignore[reportArgumentType]
    safe |= {"arm", "model", "n", "n_eff", "exclude"}
    safe -= {*_SCORING, "outputs", *(*_ON_TARGETS, "validation_size") * recorded}
    return [
        axis for axis in axes if axis.removeprefix("model.").removeprefix("training.") not in safe
    ]


def check_comparable(cells: list[Row], where: str, fix: str) -> None:
    """Refuse cells that predict different things, or score them differently."""
    check_same([_judged_on(cell) for cell in cells], where, fix)


def check_units(cells: list[Row], where: str, fix: str) -> None:
    """Refuse cells of a recording that scaled it differently. Older stores do not say."""
    known = [cell["units"] for cell in cells if cell.get("units")]
    if not all(_same_units(units, known[0]) for units in known):
        raise SettingsError(
            f"The scaling changes {where}, so the losses are in different units. {fix}"
        )


def check_same(settings: list[Row], where: str, fix: str) -> None:
    """Refuse the first of the named settings that is not the same in all."""
    for other in settings:
        for name, value in settings[0].items():
            if other[name] != value:
                raise SettingsError(
                    f"The {name} changes {where}, so the losses cannot be compared. {fix}"
                )


def _same_units(a: Any, b: Any) -> bool:
    return np.shape(a) == np.shape(b) and np.allclose(a, b, rtol=1e-9, atol=0)


def _judged_on(cell: Row) -> Row:
    # Which channels are inputs may be chosen, as long as the target is named.
    source = added_defaults(cell["source"]["type"]) | cell["source"]
    source |= {"exclude": None} if source.get("target") else {}
    # A description leaves code out, so the grid's names for the values count too.
    names = {axis.removeprefix("source."): name for axis, name in cell.get("names", {}).items()}
    named = {name: [cell["training"][name], names.get(name)] for name in _SCORING}
    if source["type"] != "Series":
        source = {key: [x, names[key]] if key in names else x for key, x in source.items()}
        source["label"] = cell["labels"].get("source")
    outputs = min(cell["model"].get("outputs") or math.inf, len(cell.get("channels", ())))
    return named | {"source": source, "number of outputs": outputs}
