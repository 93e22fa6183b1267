"""One device's work on one job. Trials stay on the device from their start to their scores."""

import collections
import contextlib
import dataclasses
import math
import time
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import numpy as np

from tempgen_jax.models import Form, Params
from tempgen_jax.sweeps._design.cells import Trial
from tempgen_jax.sweeps._engine import forms
from tempgen_jax.sweeps._engine.planner import ROUND_SECONDS, Job
from tempgen_jax.sweeps._engine.programs import Carried, Inputs, Programs, inputs_of
from tempgen_jax.sweeps._measures.named import Measure
from tempgen_jax.sweeps._store import checkpoints
from tempgen_jax.sweeps._store.checkpoints import Arrays

_CHECKPOINT_SECONDS = 30
_UNSCORED_SECONDS = 20  # scoring a few at a time would be mostly padding, but none should wait long
_FIRST_SHARE = 1 / 128  # of the guessed steps in a round, since the guess can be far too high
_GROWTH = 8
_TIMED_STEPS = 16


class Extras(NamedTuple):
    """What a sweep keeps or measures beyond its usual columns."""

    weights: bool
    losses: bool
    rademacher: bool
    checkpoints: bool  # which only a lasting store has a use for
    measures: tuple[Measure, ...] = ()


class News(NamedTuple):
    """What a device tells the host."""

    job: Job
    cost: float  # of the work since the last news
    trials: list[Trial] | None = None  # that have ended, with what was measured, by lane
    measured: dict[str, Any] | None = None
    weights: Params | None = None
    checkpoint: Arrays | None = None


class Pace:
    """The steps of a round, which is short enough to stop after. It follows the clock."""

    def __init__(self, guess: float) -> None:
        self.steps = math.ceil(_FIRST_SHARE * guess)

    def learn(self, steps: int, seconds: float) -> None:
        """Size the next round by how long this one took."""
        most = min(_GROWTH * max(self.steps, steps), 2**30)
        fitting = steps * ROUND_SECONDS / max(seconds, 1e-9)
        if steps >= self.steps or seconds > ROUND_SECONDS or fitting > self.steps:
            self.steps = math.ceil(min(fitting, most))  # a short rest of a trial proves less


@dataclasses.dataclass
class _Group:
    """Lanes side by side."""

    trials: np.ndarray
    used: np.ndarray
    left: np.ndarray  # steps
    inputs: Inputs
    carried: Carried


class Lanes:
    """Takes trials from `waiting`, which other devices take from too, until there are none."""

    def __init__(
        self,
        programs: Programs,
        device: Any,
        waiting: collections.deque[Trial],
        stored: Mapping[str, Arrays],
        extras: Extras,
        tell: Callable[[News], None],
    ) -> None:
        self._programs, self._job, self._device = programs, programs.job, device
        self._waiting, self._stored, self._extras, self._tell = waiting, stored, extras, tell
        self._pace = Pace(self._job.rate * ROUND_SECONDS / self._job.step_cost / self._job.width)
        self._recording, self._saved_at = None, time.monotonic()
        self.unfinished: dict[Trial, None] = {}

    def run(self) -> None:
        """Train and score them. After an error, `unfinished` has those that were under way."""
        self._recording = jax.device_put(self._programs.recording, self._device)
        if store := self._job.trained_in:
            return self._measure_stored(store.weights)
        with self._programs.choosing:
            if len(self._programs.job.forms) > 1:
                self._programs.job = forms.timed(self._job, self._device, self._seconds)
        self._job = self._programs.job
        if self._job.segment:
            return self._run_pool()
        while group := self._started():
            while steps := int(group.left.max()):
                self._advance(group, min(steps, self._pace.steps))
                if group.left.any():
                    self._save_if_due(group)
            self._end(group)

    def _seconds(self, form: Form) -> float:
        """What a segment, or a few steps, take in all lanes. Their results are dropped."""
        job, programs = self._job, self._programs
        inputs = inputs_of(job, job.trials[:1] * job.group)
        carried = programs.start(self._device, inputs, self._recording)
        if job.segment:
            pool = self._empty(inputs, carried, job.width)
            inputs, carried = pool.inputs, pool.carried
        return self._timed(inputs, carried, job.segment or _TIMED_STEPS, form)[1]

    def _run_pool(self) -> None:
        """Every lane advances by segments. Those that end move out, and others take their place."""
        if not (fresh := self._started()):
            return
        job, scored_at = self._job, time.monotonic()
        pool, ended = (self._empty(fresh.inputs, fresh.carried, n) for n in (job.width, job.group))
        while fresh or pool.used.any():
            while fresh and not pool.used.all():
                self._move("fill", fresh, fresh.used, pool)
                fresh = fresh if fresh.used.any() else self._started()
            soonest = min(pool.left[pool.used].min(), self._pace.steps)
            self._advance(pool, job.segment * max(-(-int(soonest) // job.segment), 1))
            while (done := pool.used & (pool.left == 0)).any():
                scored_at = scored_at if ended.used.any() else time.monotonic()
                self._move("drain", pool, done, ended)
                if ended.used.all():
                    self._end(ended)
            last = not (fresh or pool.used.any())
            if ended.used.any() and (last or time.monotonic() - scored_at > _UNSCORED_SECONDS):
                self._end(ended)
            if not last:
                self._save_if_due(pool, ended)

    def _measure_stored(self, weights_of: Callable[[str], Params]) -> None:
        """Give trials that were trained earlier their measures."""
        while trials := self._taken():
            weights = self._padded([weights_of(trial.id) for trial in trials])
            stacked = jax.tree.map(lambda *x: np.stack(x), *weights)
            lanes, job = self._padded(trials), self._job
            found = {"measures": self._measures(lanes, inputs_of(job, lanes), stacked)}
            self._tell(News(job, sum(map(job.cost, trials)), trials, found))
            self.unfinished.clear()

    def _taken(self) -> list[Trial]:
        trials = []
        with contextlib.suppress(IndexError):
            while len(trials) < self._job.group:
                trials.append(self._waiting.popleft())
        self.unfinished |= dict.fromkeys(trials)
        return trials

    def _padded(self, each: list[Any]) -> list[Any]:
        """Spare lanes repeat the last."""
        return each + each[-1:] * (self._job.group - len(each))

    def _started(self) -> _Group | None:
        """The next trials, at their start or at their checkpoints."""
        if not (trials := self._taken()):
            return None
        job, lanes = self._job, self._padded(trials)
        inputs, used = inputs_of(job, lanes), np.arange(job.group) < len(trials)
        parts, state = self._programs.start(self._device, inputs, self._recording)
        made = np.zeros(job.group, int)
        if self._stored and any(trial.id in self._stored for trial in trials):
            stored = [self._stored.get(trial.id) for trial in lanes]
            state = checkpoints.restored(jax.device_get(state), stored)
            made, state = state[0], jax.device_put(state, self._device)
            self._tell(News(job, job.step_cost * float(made[used].sum())))
        left = np.maximum(np.array([job.stop(trial) for trial in lanes]) - made, 0)
        return _Group(np.fromiter(lanes, object), used, left, inputs, (parts, state))

    def _advance(self, group: _Group, steps: int) -> None:
        job = self._job
        group.carried, seconds = self._timed(group.inputs, group.carried, steps, *job.forms)
        self._pace.learn(steps, seconds)
        made = np.minimum(group.left, steps)
        group.left -= made
        self._tell(News(job, job.step_cost * float(made[group.used].sum())))

    def _timed(
        self, inputs: Inputs, carried: Carried, steps: int, form: Form
    ) -> tuple[Carried, float]:
        self._programs.made[f"steps_{form}"].on(self._device)  # so that no loading is timed
        jax.block_until_ready(carried[1][0])
        started = time.perf_counter()
        for _ in range(steps // (self._job.segment or steps)):
            carried = self._programs.advance(self._device, inputs, carried, steps, form)
        jax.block_until_ready(carried[1][0])
        return carried, time.perf_counter() - started

    def _end(self, group: _Group) -> None:
        """Score its trials, or set them aside if the job pauses. Their lanes come free."""
        if self._job.pause is None:
            self._measure(group)
        else:
            self._save(group)
        for trial in group.trials[group.used]:
            del self.unfinished[trial]
        group.used[:] = False

    def _measure(self, group: _Group) -> None:
        job, extras = self._job, self._extras
        measured, weights = self._programs.finish(
            self._device, group.inputs, group.carried, self._recording
        )
        if job.measures:
            trials = np.where(group.used, group.trials, group.trials[group.used][:1]).tolist()
            measured["measures"] = self._measures(trials, group.inputs, weights)
        if not extras.losses:
            measured.pop("losses", None)
        needed = extras.weights or extras.rademacher or "losses" in measured  # see `restated`
        found = measured, weights if needed else None
        lanes = slice(None) if group.used.all() else group.used
        found = jax.tree.map(lambda x: np.asarray(x)[lanes], found)
        trials = group.trials[lanes].tolist()
        self._tell(News(job, sum(map(job.scoring_cost, trials)), trials, *found))

    def _measures(self, lanes: list[Trial], inputs: Inputs, weights: Params) -> dict[str, Any]:
        """By name, each lane's value under its own model."""
        found = self._programs.measure(self._device, lanes, inputs, weights, self._recording)
        found, depths = jax.device_get(found), [self._job.depth_of(x.cell) for x in lanes]
        return {
            x.name: np.array([found[depth][x.name][lane] for lane, depth in enumerate(depths)])
            for x in self._job.measures
        }

    def _empty(self, inputs: Inputs, carried: Carried, lanes: int) -> _Group:
        """Idle lanes have real settings, and zeros for data."""
        inputs = jax.tree.map(lambda x: x[:1].repeat(lanes, axis=0), inputs)
        zeros = jax.tree.map(lambda x: np.zeros((lanes, *x.shape[1:]), x.dtype), carried)
        trials, used, left = (np.zeros(lanes, dtype) for dtype in (object, bool, int))
        return _Group(trials, used, left, inputs, jax.device_put(zeros, self._device))

    def _move(self, name: str, source: _Group, wanted: np.ndarray, target: _Group) -> None:
        """As many of the `wanted` lanes as fit into the free lanes of `target`."""
        at, to = np.flatnonzero(wanted), np.flatnonzero(~target.used)
        at, to = at[: len(to)], to[: len(at)]
        for new, old in zip(
            *(jax.tree.leaves((x.trials, x.left, x.inputs)) for x in (source, target)), strict=True
        ):
            old[to] = new[at]
        source.used[at], target.used[to] = False, True
        places = np.zeros((2, self._job.group), np.int32)
        places[0] = len(target.used)  # out of range, and so dropped
        places[:, : len(at)] = to, at
        target.carried = self._programs.move(
            self._device, name, target.carried, places[0], source.carried, places[1]
        )

    def _save_if_due(self, *groups: _Group) -> None:
        if self._extras.checkpoints and time.monotonic() - self._saved_at >= _CHECKPOINT_SECONDS:
            self._save(*groups)

    def _save(self, *groups: _Group) -> None:
        names = [trial.id for group in groups for trial in group.trials[group.used]]
        each = [[np.asarray(x)[group.used] for x in group.carried[1]] for group in groups]
        if names:
            state = [np.concatenate(leaves) for leaves in zip(*each, strict=True)]
            self._tell(News(self._job, 0.0, checkpoint=checkpoints.as_arrays(names, state)))
        self._saved_at = time.monotonic()
