"""Cut a job into rounds: calls of a program, each short enough to stop or to save after."""

import collections
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from tempgen_jax.sweeps._design.cells import Trial
from tempgen_jax.sweeps._engine.planner import ROUND_SECONDS, Job

_SLACK = 0.03  # of a round. A shorter piece of a trial would not repay drawing its data again
_SCORED_TOGETHER = 16
_FIRST_SHARE = 1 / 128  # of the guessed budget, since the guess can be far too high
_GROWTH = 8
_TIMES_FIXED = 3


class Slot(NamedTuple):
    """Trials that run side by side under `vmap`, for at most `steps` steps."""

    trials: list[Trial]
    steps: int
    finish: bool  # whether they are then scored


class Round(NamedTuple):
    """One call. On a device, only the first slot may resume, and only the last may pause."""

    stage: str  # "whole", or in a pool "train" or "score"
    width: int
    slots: int  # room on each device
    batch: list[list[Slot]]  # by device
    load: float  # the cost on the busiest device
    useful: float  # the cost of its trials alone, on all


class Pace:
    """The cost that a device gets through in a round. Costs are rough, so it follows the clock."""

    def __init__(self, rate: float) -> None:
        self.budget, self._fixed = _FIRST_SHARE * rate * ROUND_SECONDS, math.inf

    def learn(self, load: float, seconds: float) -> None:
        """Size the next round by how long this one took."""
        # Every round draws its data again. If even the shortest is slow, shrinking cannot help.
        self._fixed = min(self._fixed, seconds)
        target = max(ROUND_SECONDS, _TIMES_FIXED * self._fixed)
        self.budget = min(load * target / seconds, _GROWTH * max(self.budget, load))


def rounds(
    job: Job, devices: int, made: Mapping[Trial, int], budget: Callable[[], float]
) -> Iterator[Round]:
    """The rounds that finish `job`. Some trials have `made` steps already.

    `budget` gives the cost that one device gets through in a round.
    """
    left = {trial: trial.cell.steps - made.get(trial, 0) for trial in job.trials}
    return (
        _pooled(job, devices, left, budget) if job.segment else _in_turn(job, devices, left, budget)
    )


def _in_turn(
    job: Job, devices: int, left: dict[Trial, int], budget: Callable[[], float]
) -> Iterator[Round]:
    """Each device runs slots in turn, and pauses the last when its budget is spent."""
    waiting = collections.deque(_groups(job.trials, job.width))
    step_cost = job.width * job.step_cost
    while waiting:
        batch: list[list[Slot]] = [[] for _ in range(devices)]
        limit, loads, closed = budget(), np.zeros(devices), np.zeros(devices, bool)
        paused, useful = [], 0.0
        while waiting and not closed.all():
            device, trials = int(np.where(closed, np.inf, loads).argmin()), waiting[0]
            if batch[device] and any(left[trial] < trial.cell.steps for trial in trials):
                break
            needed = max(left[trial] for trial in trials)
            affordable = math.ceil((limit * (1 + _SLACK) - loads[device]) / step_cost)
            slot = Slot(waiting.popleft(), min(needed, affordable), needed <= affordable)
            batch[device].append(slot)
            scoring = [job.scoring_cost(trial) * slot.finish for trial in trials]
            loads[device] += slot.steps * step_cost + job.width * max(scoring)
            useful += _take(job, slot, left) + sum(scoring)
            closed[device] = loads[device] >= limit or len(batch[device]) == job.slots
            paused += [] if slot.finish else [trials]
        waiting.extendleft(reversed(paused))
        yield Round("whole", job.width, job.slots, batch, float(loads.max()), useful)


def _pooled(
    job: Job, devices: int, left: dict[Trial, int], budget: Callable[[], float]
) -> Iterator[Round]:
    """Every lane advances by a segment. Lanes that have ended are then refilled, longest first."""
    waiting = collections.deque(sorted(job.trials, key=lambda trial: -left[trial]))
    lanes: list[Trial] = []
    ended: list[Trial] = []
    width, unscored_for = min(job.width, _SCORED_TOGETHER), 0.0
    while waiting or lanes:
        lanes += [
            waiting.popleft() for _ in range(min(len(waiting), devices * job.width - len(lanes)))
        ]
        slots = [Slot(trials, job.segment, False) for trials in _groups(lanes, job.width)]
        load = job.segment * job.width * job.step_cost
        useful = sum(_take(job, slot, left) for slot in slots)
        yield Round("train", job.width, 1, _spread(slots, devices), load, useful)
        ended += [trial for trial in lanes if not left[trial]]
        lanes = [trial for trial in lanes if left[trial]]
        # Scoring a few at a time would be mostly padding, but none should wait long to be saved.
        unscored_for += load / budget() if ended else 0
        flush = unscored_for > 10 or not (waiting or lanes)
        while len(ended) >= (1 if flush else devices * width):
            scored, ended, unscored_for = ended[: devices * width], ended[devices * width :], 0.0
            costs = [job.scoring_cost(trial) for trial in scored]
            slots = [Slot(trials, 0, True) for trials in _groups(scored, width)]
            yield Round("score", width, 1, _spread(slots, devices), width * max(costs), sum(costs))


def _take(job: Job, slot: Slot, left: dict[Trial, int]) -> float:
    """Count the steps of `slot` as made, and return their cost."""
    steps = [min(left[trial], slot.steps) for trial in slot.trials]
    left.update({trial: left[trial] - step for trial, step in zip(slot.trials, steps, strict=True)})
    return sum(steps) * job.step_cost


def _groups(trials: Sequence[Trial], width: int) -> list[list[Trial]]:
    return [list(trials[start : start + width]) for start in range(0, len(trials), width)]


def _spread(slots: list[Slot], devices: int) -> list[list[Slot]]:
    return [slots[device : device + 1] for device in range(devices)]
