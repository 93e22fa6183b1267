"""Race settings on validation, by successive halving (Jamieson and Talwalkar 2016)."""

import dataclasses
import math
from collections.abc import Sequence
from time import monotonic as now

import numpy as np
import pandas as pd

from tempgen_jax.sweeps._design.cells import Cell, Trial
from tempgen_jax.sweeps._engine.planner import paused_at
from tempgen_jax.sweeps._machines import hosts
from tempgen_jax.sweeps._store import checkpoints
from tempgen_jax.sweeps._sweep import Running
from tempgen_jax.training import check_steps

# Each rung's share of a trial's steps, and of the settings. They take 22% of a full grid's steps.
RUNGS = ((1 / 9, 1), (1 / 3, 1 / 4), (1, 1 / 12))
_FINALISTS = 2  # at least, so that the winner's lead can be tested
_SPARE = 0.15  # of a budget in seconds, for scoring and for a guess that is too low


class Race:
    """The races of one tuning. Each choice is made from stored losses, so a resume repeats it."""

    def __init__(self, running: Running, progress: bool | None) -> None:
        self._running, self._progress = running, progress
        self.losses: dict[Cell, dict[int, float]] = {}  # on validation, by rung

    def run(self, cells: Sequence[Cell], seconds: float | None) -> None:
        """Race one model's `cells`, or as many of the first as there are `seconds` for."""
        end = math.inf if seconds is None else now() + (1 - _SPARE) * seconds

        def left() -> float:
            return hosts.from_leader(lambda: min(end - now(), 1e18))

        first, count, each, spent = 0 if cells[0].steps else len(RUNGS) - 1, 0, 0.0, 0.0
        batch = len(cells) if seconds is None else _FINALISTS
        while batch:
            before, started = self._running.timings["run"], now()
            self._train(cells[count : count + batch], first)
            count += batch
            spent += now() - started  # with compiling, which new settings may need too
            ran, taken = hosts.from_leader(lambda: (self._running.timings["run"] - before, spent))  # noqa: B023
            each = (each * (count - batch) + ran) / count
            room, whole = left(), each / RUNGS[first][0]
            batch = max(
                more
                for more in range(min(count, max(len(cells) - count, 0)) + 1)
                if not more or more * taken / count + whole * _rest(count + more, first) <= room
            )
        alive = cells[:count]
        for rung in range(first + 1, len(RUNGS)):
            alive = sorted(alive, key=lambda cell: self.losses[cell][rung - 1])
            kept, room = _survivors(count, rung), left()
            while count > 1 and kept > _FINALISTS and whole * _rest(count, rung - 1) > room:
                kept = _survivors(count := count - 1, rung)
            started = now()
            self._train(alive := alive[:kept], rung)
            # The survivors may be dearer than the rest.
            whole = hosts.from_leader(lambda: now() - started) / kept / _length(rung)  # noqa: B023

    def table(self) -> pd.DataFrame:
        """A row for each setting and rung that it reached, with the setting's cell."""
        return pd.DataFrame(
            {"cell": cell, "rung": rung, "step": _step(cell, rung), "validation_loss": loss}
            for cell, each in self.losses.items()
            for rung, loss in each.items()
        )

    def _train(self, cells: Sequence[Cell], rung: int) -> None:
        running, is_last = self._running, rung == len(RUNGS) - 1
        part = dataclasses.replace(running.experiment, cells=list(cells))
        running.train(part, self._progress, pause=None if is_last else RUNGS[rung][0])
        losses = hosts.from_leader(lambda: self._losses(cells, rung))
        for cell, loss in zip(cells, losses, strict=True):
            self.losses.setdefault(cell, {})[rung] = math.inf if loss is None else loss

    def _losses(self, cells: Sequence[Cell], rung: int) -> list[float | None]:
        """Each cell's mean over seeds, or None if one diverged. No later check plays a part."""
        store, seeds = self._running.store, self._running.experiment.seeds
        names = [Trial(cell, seed).id for cell in cells for seed in seeds]
        paused, ended = store.read_checkpoints(), store.arrays("curve", names)

        def loss(trial: Trial) -> float:
            cell = trial.cell
            if rung == len(RUNGS) - 1:
                return store.columns[trial.id]["validation_loss"]
            if trial.id in ended:
                steps, _, losses = ended[trial.id].T
            else:
                steps = check_steps(cell.training, cell.steps)
                losses = checkpoints.curve_of(paused[trial.id])[:, 1]
            seen = losses[steps <= _step(cell, rung)].astype(np.float32)
            best = cell.training.keep == "best" and np.isfinite(seen[-1])
            return float(np.nanmin(seen) if best else seen[-1])

        means = [np.mean([loss(Trial(cell, seed)) for seed in seeds]) for cell in cells]
        return [float(mean) if np.isfinite(mean) else None for mean in means]


def _step(cell: Cell, rung: int) -> int:
    return paused_at(cell, RUNGS[rung][0]) if cell.steps else 0


def _survivors(count: int, rung: int) -> int:
    return min(max(round(count * RUNGS[rung][1]), _FINALISTS), count)


def _rest(count: int, done: int) -> float:
    """What the rungs after that one cost, in whole settings, if `count` were entered."""
    return sum(_survivors(count, rung) * _length(rung) for rung in range(done + 1, len(RUNGS)))


def _length(rung: int) -> float:
    return RUNGS[rung][0] - RUNGS[rung - 1][0]
