"""What is made again for a finished trial: its test forecasts, and its initial weights."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from tempgen_jax import _random
from tempgen_jax.data import record_ids, records_of
from tempgen_jax.errors import SettingsError
from tempgen_jax.models import Params
from tempgen_jax.processes import path
from tempgen_jax.sweeps._design.cells import Experiment, Trial
from tempgen_jax.sweeps._design.finder import Finder
from tempgen_jax.sweeps._design.sources import Recorded, reach
from tempgen_jax.sweeps._engine.planner import make_jobs
from tempgen_jax.sweeps._engine.programs import initial_weights
from tempgen_jax.sweeps._machines.devices import machine
from tempgen_jax.training import LOSSES, predict_rows, target_losses


class _Tested(NamedTuple):
    origins: np.ndarray  # the newest input row of each target, among the test rows
    predictions: np.ndarray  # (targets, leads, outputs)
    actual: np.ndarray
    losses: np.ndarray


def losses_again(trial: Trial, weights: Params, test_loss: float) -> pd.Series:
    """Each test target's loss, by its place among the test rows."""
    tested = _tested(trial, weights, test_loss)
    return pd.Series(tested.losses, tested.origins + trial.cell.task.leads[-1])


def forecasts(trial: Trial, weights: Params, test_loss: float) -> pd.DataFrame:
    """A row for each test origin, lead and channel, with the scaling undone."""
    cell, (origins, predictions, actual, _) = trial.cell, _tested(trial, weights, test_loss)
    if cell.task.classes:
        two = predictions.shape[-1] == 1
        cut = 0.5 if cell.training.loss in tuple(LOSSES) else 0
        predictions = predictions > cut if two else predictions.argmax(axis=-1, keepdims=True)
    outputs = predictions.shape[-1]
    values = np.stack([actual[..., :outputs], predictions]).astype(np.float64)
    each: dict[str, Any] = {"origin": origins}
    if isinstance(source := cell.source, Recorded):
        series, split = source.series, source.split(cell.training)
        rows = np.asarray(split.test_rows)[origins]
        values = np.stack([split.restore(one, rows) for one in values])
        each = {"origin": rows if series.times is None else series.times[rows]}
        if len(series.starts) > 1:
            each["record"] = records_of(series, rows)
            each["id"] = np.array(record_ids(series), object)[each["record"]]
    origin, lead, channel = np.indices(values.shape[1:]).reshape(3, -1)
    return pd.DataFrame(
        {name: column[origin] for name, column in each.items()}
        | {
            "lead": np.array(cell.task.leads)[lead],
            "channel": np.array(source.predicted, object)[channel],
            "actual": values[0].ravel(),
            "forecast": values[1].ravel(),
        }
    )


def weights_at_start(experiment: Experiment, trial: Trial) -> Params:
    """Refuses if the user's model, as it is now, is not the one that was trained."""
    cell = trial.cell
    if (then := cell.code.get("model")) is not None:
        now = Finder(())(cell.point, cell.task)["model"]
        if now.digest != then.digest and not then.traced.calls_back:
            raise SettingsError(
                "Your model has changed since this trial ran. Undo the edit, or sweep again."
            )
    alone = dataclasses.replace(experiment, cells=[cell], seeds=[trial.seed])
    with experiment.tracing():
        return initial_weights(make_jobs(alone, "grouped", machine())[0], trial)


def _tested(trial: Trial, weights: Params, test_loss: float) -> _Tested:
    """Refuses if the user's code, as it is now, does not give the `test_loss` that it gave."""
    cell, task, test = trial.cell, trial.cell.task, trial.stretches[1]
    if isinstance(cell.source, Recorded):
        assert test.part is not None
        values, targets = test.part.values, cell.source.tested(cell.training)
    else:
        key = _random.stream(_random.key_of(np.uint32(trial.seed)), "test")
        values = np.asarray(path(cell.source.process, key, test.stop))
        targets = np.arange(reach(cell.training), test.stop)
    origins = targets - task.leads[-1]
    made = predict_rows(cell.model, weights, values[: origins[-1] + 1, : task.inputs], task)
    predictions = np.asarray(made)[origins - cell.model.receptive_field + 1]
    predicted: Any = values[:, list(task.targets or range(task.inputs))]
    actual = predicted[origins[:, None] + task.leads]
    pair: Any = predictions, actual if task.lead_axis else actual[:, 0]
    losses = np.asarray(target_losses(cell.training.loss, pair[0], pair[1], task), float)
    if cell.code and abs(losses.mean() - test_loss) > 2e-4 * abs(test_loss) + 1e-9:
        raise SettingsError(
            f"Your code has changed since this trial ran: its test loss was {test_loss:.4g}, and "
            f"is now {losses.mean():.4g}. Undo the edit, or sweep again."
        )
    return _Tested(origins, predictions.reshape(*actual.shape[:2], -1), actual, losses)
