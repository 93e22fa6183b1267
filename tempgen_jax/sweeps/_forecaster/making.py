"""A finished trial as a `Forecaster`: from its sweep, or from a store alone."""

import dataclasses
from typing import Any

import numpy as np

from tempgen_jax import _random, models
from tempgen_jax.errors import SettingsError, StoreError
from tempgen_jax.models import Params
from tempgen_jax.sweeps._design.cells import Trial
from tempgen_jax.sweeps._design.sources import Recorded
from tempgen_jax.sweeps._engine.forecasts import Replay, check_undone
from tempgen_jax.sweeps._forecaster.forecaster import Forecaster
from tempgen_jax.sweeps._machines.cores import one_blas_thread
from tempgen_jax.sweeps._store.manifest import Manifest, task_from, undoing_of
from tempgen_jax.training import Preparation, refit

AGAIN = "Call tg.sweep again with the same arguments and store: it trains no finished trial."


def from_sweep(
    trial: Trial, weights: Params, test: Replay, refit_steps: int | None, coverage: float | None
) -> Forecaster:
    """With `refit_steps`, it is fitted again on all rows, and only its bands are the trial's."""
    cell, source = trial.cell, trial.cell.source
    check_undone(cell)
    preparation = source.preparation(cell.training)
    if refit_steps is not None:
        if not isinstance(source, Recorded):
            raise SettingsError("A process has no further rows to refit on. Leave refit out.")
        key = _random.key_of(np.uint32(trial.seed))
        with one_blas_thread():
            preparation, weights = refit(
                key, cell.model, source.series, cell.training, refit_steps, cell.n
            )
    made = Forecaster(cell.model, weights, cell.task, _name(cell.row["training"]), preparation)
    if coverage is None or cell.task.classes:
        return made
    columns = source.roles.columns if isinstance(source, Recorded) else range(cell.task.inputs)
    predicted = [columns[at] for at in cell.task.targets or range(cell.task.inputs)]
    unit = np.atleast_2d((preparation.own or preparation.pooled)[1])[:, predicted]
    bands = test.error_quantiles([(1 - coverage) / 2, (1 + coverage) / 2], unit)
    return dataclasses.replace(made, coverage=coverage, _bands=bands)


def from_store(manifest: Manifest, cell: dict[str, Any], weights: Params) -> Forecaster:
    """It has no bands, since a store holds no forecasts."""
    if (kept := manifest.get("forecasters", {}).get(cell["identity"])) is None:
        raise StoreError(f"This store is older than forecasters, and lacks the scaling. {AGAIN}")
    if not kept["built_in"]:
        kind = cell["model"]["type"]
        raise StoreError(f"{kind} is your own code, which a store does not hold. {AGAIN}")
    if undoing := undoing_of(cell):
        undoing.check()
    preparation = Preparation.from_json(manifest["preparations"][kept["preparation"]])
    model, task = models.rebuilt(cell["model"]), task_from(kept["task"])
    return Forecaster(model, weights, task, _name(cell["training"]), preparation)


def _name(training: dict[str, Any]) -> str:
    return str(training["loss"])
