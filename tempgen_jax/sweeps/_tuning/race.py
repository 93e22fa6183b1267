"""Race settings on validation, by successive halving (Jamieson and Talwalkar 2016)."""

import dataclasses
import math
from collections.abc import Sequence
from time import monotonic as now
from typing import NamedTuple

import numpy as np
import pandas as pd

from tempgen_jax.sweeps._design.cells import Cell, Trial
from tempgen_jax.sweeps._engine.planner import paused_at
from tempgen_jax.sweeps._machines import hosts
from tempgen_jax.sweeps._store import checkpoints
from tempgen_jax.sweeps._sweep import Running
from tempgen_jax.training import check_steps

# Each rung's share of a trial's steps, and of the settings. Only the last has every seed.
# Early losses say so little that one seed run far chooses better than three run briefly.
RUNGS = ((3 / 8, 1), (3 / 4, 1 / 4), (1, 1 / 12))
LAST = len(RUNGS) - 1
_FINALISTS = 2  # at least, so that the winner's lead can be tested
_SPARE = 0.15  # of a budget in seconds, for scoring and for a guess that is too low
_HUGE = 1e38


class _Score(NamedTuple):
    """Validation losses, as means over seeds. Hybrids that trail one start tie on the first."""

    best: float
    latest: float


_DIVERGED = _Score(math.inf, math.inf)


class Race:
    """The races of one tuning. Each choice is made from stored losses, so a resume repeats it."""

    def __init__(self, running: Running, progress: bool | None) -> None:
        self._running, self._progress = running, progress
        self._scores: dict[Cell, dict[int, _Score]] = {}  # by rung

    def run(self, cells: Sequence[Cell], seconds: float | None) -> None:
        """Race one model's `cells`, or as many of the first as there are `seconds` for."""
        end = math.inf if seconds is None else now() + (1 - _SPARE) * seconds
        first = 0 if cells[0].steps else LAST
        entered, whole = self._enter(cells, first, end)
        self._halve(entered, first, whole, end)
        self._replace_diverged(entered)

    def _enter(self, cells: Sequence[Cell], first: int, end: float) -> tuple[Sequence[Cell], float]:
        """Those that ran the `first` rung, in batches, and the seconds that a whole trial takes."""
        count, each, spent, whole = 0, 0.0, 0.0, 0.0
        batch = len(cells) if end == math.inf else _FINALISTS
        while batch:
            before, started = self._running.timings["run"], now()
            self._train(cells[count : count + batch], first)
            count += batch
            spent += now() - started  # with compiling, which new settings may need too
            ran, taken = hosts.from_leader(lambda: (self._running.timings["run"] - before, spent))  # noqa: B023
            each = (each * (count - batch) + ran) / count
            room, whole = _left(end), each / RUNGS[first][0]
            batch = max(
                more
                for more in range(min(count, max(len(cells) - count, 0)) + 1)
                if not more
                or more * taken / count + whole * self._rest(count + more, first) <= room
            )
        return cells[:count], whole

    def _halve(self, alive: Sequence[Cell], first: int, whole: float, end: float) -> None:
        """Take the best through the later rungs, and fewer of them if time is short."""
        count = len(alive)
        for rung in range(first + 1, len(RUNGS)):
            alive = sorted(alive, key=lambda cell: self._scores[cell][rung - 1])
            kept, room = _survivors(count, rung), _left(end)
            while count > 1 and kept > _FINALISTS and whole * self._rest(count, rung - 1) > room:
                kept = _survivors(count := count - 1, rung)
            started = now()
            self._train(alive := alive[:kept], rung)
            # The survivors may be dearer than the rest.
            whole = hosts.from_leader(lambda: now() - started) / kept / self._length(rung)  # noqa: B023

    def _replace_diverged(self, cells: Sequence[Cell]) -> None:
        """If every finalist diverged, the best of those that were dropped go on in turn."""
        entered = {cell: self._scores[cell] for cell in cells}
        for cell, own in sorted(entered.items(), key=lambda x: (-max(x[1]), x[1][max(x[1])])):
            if any(scores.get(LAST, _DIVERGED) < _DIVERGED for scores in entered.values()):
                break
            if own[max(own)] < _DIVERGED:
                self._train([cell], LAST)

    def table(self) -> pd.DataFrame:
        """A row for each setting and rung that it reached, with the setting's cell."""
        return pd.DataFrame(
            {"cell": cell, "rung": rung, "step": _step(cell, rung), "validation_loss": best}
            | {"latest": latest}
            for cell, each in self._scores.items()
            for rung, (best, latest) in each.items()
        )

    def _seeds(self, rung: int) -> list[int]:
        return self._running.experiment.seeds[: None if rung == LAST else 1]

    def _length(self, rung: int) -> float:
        """What a setting adds on that rung, in whole trials."""
        return RUNGS[rung][0] * len(self._seeds(rung)) - RUNGS[rung - 1][0]

    def _rest(self, count: int, done: int) -> float:
        """What the rungs after that one cost, in whole trials, if `count` were entered."""
        return sum(_survivors(count, x) * self._length(x) for x in range(done + 1, len(RUNGS)))

    def _train(self, cells: Sequence[Cell], rung: int) -> None:
        running, is_last = self._running, rung == LAST
        part = dataclasses.replace(running.experiment, cells=list(cells), seeds=self._seeds(rung))
        running.train(part, self._progress, pause=None if is_last else RUNGS[rung][0])
        losses = hosts.from_leader(lambda: self._losses(cells, rung))
        for cell, loss in zip(cells, losses, strict=True):
            self._scores.setdefault(cell, {})[rung] = _Score(*loss) if loss else _DIVERGED

    def _losses(self, cells: Sequence[Cell], rung: int) -> list[list[float]]:
        """Each cell's `_Score`, or nothing if a seed diverged. No later check plays a part."""
        store, seeds = self._running.store, self._seeds(rung)
        names = [Trial(cell, seed).id for cell in cells for seed in seeds]
        paused, ended = store.read_checkpoints(), store.arrays("curve", names)

        def score(trial: Trial) -> _Score:
            cell, seen = trial.cell, np.zeros(1)
            if trial.id in ended:
                steps, _, losses = ended[trial.id].T
                seen = losses[steps <= _step(cell, rung)]
            elif cell.steps:
                losses = checkpoints.curve_of(paused[trial.id])[:, 1]
                seen = losses[check_steps(cell.training, cell.steps) <= _step(cell, rung)]
            latest = min(float(seen[-1]), _HUGE) if np.isfinite(seen[-1]) else _HUGE
            if rung == LAST:
                return _Score(store.columns[trial.id]["validation_loss"], latest)
            best = cell.training.keep == "best" and np.isfinite(seen[-1])
            return _Score(float(np.nanmin(seen) if best else seen[-1]), latest)

        means = [np.mean([score(Trial(cell, seed)) for seed in seeds], axis=0) for cell in cells]
        return [mean.tolist() if np.isfinite(mean).all() else [] for mean in means]


def _left(end: float) -> float:
    return hosts.from_leader(lambda: min(end - now(), 1e18))


def _step(cell: Cell, rung: int) -> int:
    return paused_at(cell, RUNGS[rung][0]) if cell.steps else 0


def _survivors(count: int, rung: int) -> int:
    return min(max(round(count * RUNGS[rung][1]), _FINALISTS), count)
