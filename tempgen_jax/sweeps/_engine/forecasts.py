"""What is made again for a finished trial, a block at a time: forecasts, losses, first weights."""

import dataclasses
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import numpy as np
import pandas as pd

from tempgen_jax import _checks, _random, models
from tempgen_jax.data import record_ids, records_of
from tempgen_jax.errors import SettingsError
from tempgen_jax.models import Params
from tempgen_jax.processes import path
from tempgen_jax.sweeps._design.cells import Cell, Experiment, Trial
from tempgen_jax.sweeps._design.finder import Finder
from tempgen_jax.sweeps._design.sources import Recorded, reach
from tempgen_jax.sweeps._engine.planner import make_jobs
from tempgen_jax.sweeps._engine.programs import initial_weights
from tempgen_jax.sweeps._machines.devices import machine
from tempgen_jax.training import SCORE_BLOCK, likeliest, target_losses

TEST = 1  # among a trial's parts
_BLOCK_VALUES = 2**20
_KEPT_ERRORS = 2**24  # from which quantiles are taken
_IN_NUMPY: dict[Any, Any] = {"squared": np.square, "absolute": np.abs}  # which compiles nothing


class Block(NamedTuple):
    """Some targets, as the model sees them: processed and scaled."""

    rows: np.ndarray  # the series' row behind each newest input
    predictions: np.ndarray  # (targets, leads, outputs)
    actual: np.ndarray


class Replay:
    """One part of a trial's data, whose forecasts can be made again."""

    def __init__(self, trial: Trial, weights: Params | None, part: int = TEST) -> None:
        cell, stretch = trial.cell, trial.stretches[part]
        self.cell, self._weights, self._leads = cell, weights, cell.task.leads
        if isinstance(source := cell.source, Recorded):
            assert stretch.part is not None
            self._split, self._values = source.split(cell.training), stretch.part.values
            self._rows, self.targets = stretch.part.rows, source.targets(stretch, cell.training)
        else:
            key = _random.stream(_random.key_of(np.uint32(trial.seed)), "test")
            self._split, self._values = None, np.asarray(path(source.process, key, stretch.stop))
            self._rows = np.arange(stretch.stop)
            self.targets = self._rows[reach(cell.training) :]
        self.rows = self._rows[self.targets - self._leads[-1]]

    def blocks(self, chosen: Any = ..., season: int | None = None) -> Iterator[Block]:
        """Of the `chosen` targets. A `season` puts the naive forecast in the model's place."""
        model, task, values = self.cell.model, self.cell.task, self._values
        origins, field = self.targets[chosen] - self._leads[-1], model.receptive_field
        predicted = values[:, list(task.targets or range(task.inputs))]
        length = _BLOCK_VALUES // (len(self._leads) * (task.classes or predicted.shape[1]))
        length = min(max(length, 16), SCORE_BLOCK)
        season, predict = season or self.cell.naive_season, models.jitted(model, _predicted, 2)
        while len(origins):
            now, origins = np.split(origins, [origins.searchsorted(origins[0] + length)])
            if season and self._split is not None:
                made = self._split._naive(self._rows[now], self._leads, season)
            else:
                read = np.nan_to_num(values[now[0] - field + 1 : now[-1] + 1, : task.inputs])
                read = np.pad(read, ((0, length + field - 1 - len(read)), (0, 0)))
                made = np.asarray(predict(self._weights, read, task))[now - now[0]]
                made = made.reshape(len(now), len(self._leads), -1)
            yield Block(self._rows[now], made, predicted[now[:, None] + self._leads])

    def original(self, block: Block) -> tuple[np.ndarray, np.ndarray, Any]:
        """The forecasts and what followed, in the data's units, and each channel's scale."""
        (rows, made, actual), cell, split = block, self.cell, self._split
        if cell.task.classes:
            return likeliest(made, cell.training.loss).astype(float), actual.astype(float), 1
        first = np.s_[..., : made.shape[-1]]
        if split is None:
            return made.astype(float), actual[first].astype(float), 1
        (mean, scale), levels = (x[first] for x in split._moments(rows)), split._levels
        if cell.naive_season:
            made = levels.naive(rows, self._leads, cell.naive_season)
        else:
            made = levels.restored(made * scale + mean, rows, self._leads)
        return made, levels.actual(rows, self._leads)[first], scale

    def loss(self, predictions: np.ndarray, actual: np.ndarray) -> np.ndarray:
        """Each target's, in the loss of training."""
        task, loss = self.cell.task, self.cell.training.loss
        if isinstance(loss, str) and loss in _IN_NUMPY and not task.classes:
            errors = predictions - actual[..., : predictions.shape[-1]]
            return _IN_NUMPY[loss](errors).sum(axis=2, dtype=float).mean(axis=1)
        made, target = self.shaped(predictions, actual)
        return np.asarray(target_losses(loss, made, target, task), float)

    def shaped(self, *arrays: np.ndarray) -> list[Any]:
        """As a loss or a metric takes them."""
        return [jax.numpy.asarray(x if self.cell.task.lead_axis else x[:, 0]) for x in arrays]

    def losses(self, original: bool = False, scaled: bool = True) -> pd.Series:
        """Each target's loss, by its place among the part's rows."""

        def one(block: Block) -> np.ndarray:
            if not original or self.cell.task.classes:
                return self.loss(*block[1:])
            made, actual, scale = self.original(block)
            return self.loss(made / scale, actual / scale) if scaled else self.loss(made, actual)

        return pd.Series(np.concatenate([*map(one, self.blocks())]), self.targets)

    def persistence_loss(self, outputs: int) -> float:
        """The mean loss of repeating the last value, on the first `outputs` channels."""
        each = [self.loss(made[..., :outputs], actual) for _, made, actual in self.blocks(season=1)]
        return float(np.concatenate(each).mean())

    def check(self, test_loss: float) -> None:
        """Refuse if the user's code, as it is now, does not give the `test_loss` that it gave."""
        if self.cell.code and abs((now := self.losses().mean()) - test_loss) > (
            2e-4 * abs(test_loss) + 1e-9
        ):
            raise SettingsError(
                f"Your code has changed since this trial ran: its test loss was {test_loss:.4g}, "
                f"and is now {now:.4g}. Undo the edit, or sweep again."
            )

    def error_quantiles(self, levels: list[float], unit: np.ndarray) -> np.ndarray:
        """Of actual less forecast, by lead and channel, over each record's row of `unit`."""
        every = -(-len(self.targets) * len(self._leads) * unit.shape[1] // _KEPT_ERRORS)
        errors = []
        for block in self.blocks(slice(None, None, every)):
            made, actual, _ = self.original(block)
            own = self._records(block.rows) if len(unit) > 1 else [0]
            errors.append(((actual - made) / unit[own, None, : made.shape[-1]]).astype(np.float32))
        # At these ranks a further error like them falls inside with just that probability.
        return np.quantile(np.concatenate(errors), levels, axis=0, method="weibull")

    def frame(self, last: Any, every: Any, channels: Any, ids: Any) -> pd.DataFrame:
        """A row for each origin, lead and channel that is asked for, in the data's units."""
        cell, chosen = self.cell, self._chosen(last, every, ids)
        names = cell.source.predicted
        names = names[: next(self.blocks(chosen[:1])).predictions.shape[-1]]
        wanted = names if channels is None else _checks.several("channels", channels)
        kept = [names.index(_checks.choice("channel", name, names)) for name in wanted]
        kept = np.arange(len(names)) if channels is None else np.array(kept, int)
        shape = len(chosen), len(self._leads), len(kept)
        _checks.memory("The forecasts", 64 * math.prod(shape), "Pass last=, every= or channels=.")
        pairs = [np.stack(self.original(block)[:2])[..., kept] for block in self.blocks(chosen)]
        made, actual = np.concatenate(pairs, axis=1)
        each: dict[str, Any] = {"origin": (rows := self.rows[chosen])}
        if self._split is not None:
            series = self._split.series
            each = {"origin": rows if series.times is None else series.times[rows]}
            if len(series.starts) > 1:
                each["record"] = self._records(rows)
                each["id"] = np.array(record_ids(series), object)[each["record"]]
        return pd.DataFrame(
            {name: column.repeat(shape[1] * shape[2]) for name, column in each.items()}
            | {
                "lead": np.tile(np.repeat(self._leads, shape[2]), shape[0]),
                "channel": np.tile(np.array(names, object)[kept], shape[0] * shape[1]),
                "actual": actual.ravel(),
                "forecast": made.ravel(),
            }
        )

    def _chosen(self, last: Any, every: Any, ids: Any) -> np.ndarray:
        records = self._records(self.rows)
        back = records.searchsorted(records, side="right") - 1 - np.arange(len(records))
        kept = back % _checks.whole("every", every) == 0
        kept &= True if last is None else back < _checks.whole("last", last)
        if ids is not None:
            known = [str(x) for x in record_ids(self._split.series)] if self._split else ["0"]
            tested = [known[at] for at in np.unique(records)]
            ids = [ids] if np.ndim(ids) == 0 else list(ids) or [ids]
            named = [known.index(_checks.choice("tested record", str(x), tested)) for x in ids]
            kept &= np.isin(records, named)
        return np.flatnonzero(kept)

    def _records(self, rows: np.ndarray) -> np.ndarray:
        return np.zeros_like(rows) if self._split is None else records_of(self._split.series, rows)


def _predicted(model: models.Model, params: Params, rows: jax.Array, task: Any) -> jax.Array:
    with jax.default_matmul_precision("highest"):
        return models.predict(model, params, rows, task=task)


def check_undone(cell: Cell) -> None:
    """Refuse a cell whose forecasts cannot be brought back to the original values."""
    if cell.undoing:
        cell.undoing.check()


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
