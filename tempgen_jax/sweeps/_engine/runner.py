"""Run jobs round by round, saving what has finished before the next starts."""

import dataclasses
import time
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import numpy as np

from tempgen_jax import _checks
from tempgen_jax.errors import SettingsError
from tempgen_jax.sweeps._design.cells import Trial
from tempgen_jax.sweeps._engine.arguments import as_arrays, shared_rows, trial_inputs, work_of
from tempgen_jax.sweeps._engine.columns import arrays, columns
from tempgen_jax.sweeps._engine.compile import blank_state, compiled
from tempgen_jax.sweeps._engine.planner import Job
from tempgen_jax.sweeps._engine.program import Saved
from tempgen_jax.sweeps._engine.progress import Progress
from tempgen_jax.sweeps._engine.rademacher import rademacher_columns
from tempgen_jax.sweeps._engine.rounds import Pace, Round, rounds
from tempgen_jax.sweeps._machines import devices, hosts
from tempgen_jax.sweeps._store import states
from tempgen_jax.sweeps._store.folder import Store
from tempgen_jax.sweeps._store.shards import Finished, pack

_SECONDS_BETWEEN_SAVES = 30  # of unfinished trials
_ARRAYS = hosts.Codec(states.encoded, states.decoded)

Report = dict[str, states.Arrays]


class Extras(NamedTuple):
    """What a sweep keeps or measures beyond its usual columns."""

    weights: bool
    losses: bool
    rademacher: bool
    states: bool  # of unfinished trials, which only a lasting store has a use for


def run(jobs: list[Job], store: Store, show: bool | None, extras: Extras) -> dict[str, float]:
    """Train every trial of `jobs` into `store`. Returns the seconds spent compiling and running."""
    started, timings = time.perf_counter(), {"compile": 0.0}
    stored = hosts.from_leader(store.states, _ARRAYS)
    mine = hosts.share([trial.id for job in jobs for trial in job.trials])
    shares = (dataclasses.replace(j, trials=[t for t in j.trials if t.id in mine]) for j in jobs)
    reports = (
        r for job in shares if job.trials for r in _Run(job, stored, extras, timings).reports()
    )

    def running() -> float:
        return time.perf_counter() - started - timings["compile"]

    def save(report: Report) -> tuple[int, float]:
        made = report.pop("round")
        for trial, state in report.items():
            store.save_state(trial, state)
        return len(store.add(made["shard"].tobytes())) if "shard" in made else 0, float(
            made["cost"]
        )

    def save_all(batch: list[Report]) -> list[tuple[int, float]]:
        return [save(report) for report in batch if report]

    trials = sum(len(job.trials) for job in jobs)
    cost = sum(job.costs[trial.cell] for job in jobs for trial in job.trials)
    with Progress(trials, cost, hosts.is_leader() and show) as progress:
        while saved := hosts.exchange(lambda: next(reports, {}), save_all, _ARRAYS):
            progress.advance(sum(x[0] for x in saved), sum(x[1] for x in saved), running())
    return timings | {"run": running()}


def run_alone(job: Job) -> list[Finished]:
    """Train the trials of `job` on this host, and save nothing."""
    extras = Extras(weights=True, losses=False, rademacher=False, states=False)
    return [x for _, ended in _Run(job, {}, extras, {"compile": 0.0}).rounds() for x in ended]


class _Run:
    """This host's share of one job, with the states of its unfinished trials."""

    def __init__(
        self, job: Job, stored: dict[str, states.Arrays], extras: Extras, timings: dict[str, float]
    ) -> None:
        self._job, self._extras, self._timings = job, extras, timings
        self._recording, self._pace = shared_rows(job), Pace(job.rate)
        inputs = as_arrays(trial_inputs(job, job.trials[0]))
        self._blank = self._compiling(blank_state, job, inputs, self._recording)
        found = {
            t: states.as_leaves(stored[t.id], self._blank) for t in job.trials if t.id in stored
        }
        self._saved: dict[Trial, Saved] = {trial: state for trial, state in found.items() if state}
        self._finished: set[Trial] = set()

    def reports(self) -> Iterator[Report]:
        """For each round: its cost, a shard of what it finished, and now and then the states."""
        last_save, environment = time.monotonic(), devices.environment()
        earlier = sum(self._made().values()) * self._job.step_cost
        for made, finished in self.rounds():
            report: dict[str, Any] = {"round": {"cost": np.float64(made.useful + earlier)}}
            earlier = 0
            if finished:
                path = {"fallbacks": self._job.fallbacks, "kernel": self._job.kernel}
                report["round"]["shard"] = np.frombuffer(
                    pack(finished, environment | path), np.uint8
                )
            if self._extras.states and time.monotonic() - last_save >= _SECONDS_BETWEEN_SAVES:
                report |= {trial.id: states.as_arrays(x) for trial, x in self._saved.items()}
                last_save = time.monotonic()
            yield report

    def _made(self) -> dict[Trial, int]:
        return {trial: int(state[0]) for trial, state in self._saved.items()}

    def rounds(self) -> Iterator[tuple[Round, list[Finished]]]:
        """Each round, and what it finished. After one runs out of memory, the rest are halved."""
        while trials := [trial for trial in self._job.trials if trial not in self._finished]:
            job = dataclasses.replace(self._job, trials=trials)
            count = jax.local_device_count()
            for made in rounds(job, count, self._made(), lambda: self._pace.budget):
                if (results := self._call(made)) is None:
                    self._halve(made)
                    break
                yield made, self._take(made, *results)

    def _call(self, made: Round) -> Any:
        args = work_of(self._job, made, self._saved, self._blank), self._recording
        try:
            program, fallbacks = self._compiling(compiled, self._job, made.stage, *args)
            before = time.perf_counter()
            results = program(*args)
        except jax.errors.JaxRuntimeError as error:
            if not _checks.is_out_of_memory(error):
                raise
            return None  # not retried in here, where the error still holds the device's buffers
        self._pace.learn(made.load, time.perf_counter() - before)
        self._note(*fallbacks)
        return results

    def _compiling(self, function: Any, *args: Any) -> Any:
        before = time.perf_counter()
        made = function(*args)
        self._timings["compile"] += time.perf_counter() - before
        return made

    def _take(self, made: Round, saved: Saved | None, outcomes: Any) -> list[Finished]:
        finished = []
        for device, slots in enumerate(made.batch):
            for place, slot in enumerate(slots, device * made.slots):
                for lane, trial in enumerate(slot.trials):
                    if slot.finish:
                        outcome = jax.tree.map(lambda x, at=(place, lane): x[at], outcomes)
                        finished.append(self._result(trial, *outcome))
                        self._finished.add(trial)
                        self._saved.pop(trial, None)
                    else:
                        self._saved[trial] = [
                            x[device * made.width + lane].copy() for x in saved or ()
                        ]
        return finished

    def _result(self, trial: Trial, numbers: Any, named: Any, weights: Any) -> Finished:
        job, extras = self._job, self._extras
        raw = {name: float(value) for name, value in numbers.items()}
        if job.traces_depth and (extras.weights or extras.rademacher):
            weights = trial.cell.model.own_weights(weights)
        row = columns(trial, raw)
        if extras.rademacher:
            row |= rademacher_columns(job, self._recording, trial, weights, bool(raw["diverged"]))
        kept = arrays(trial, named, extras.losses)
        return Finished(trial.id, row, kept, weights if extras.weights else None)

    def _note(self, *fallbacks: str) -> None:
        if new := tuple(text for text in fallbacks if text not in self._job.fallbacks):
            self._job = dataclasses.replace(self._job, fallbacks=self._job.fallbacks + new)

    def _halve(self, made: Round) -> None:
        self._note("A device ran out of memory, so later batches were made smaller.")
        job = self._job
        if made.width == job.slots == 1:
            raise SettingsError(
                "A device ran out of memory on a single trial. Finished trials are kept. Lower n, "
                "test_size, batch, chunk or the model's size, or free the device."
            )
        smaller = {"width": made.width // 2} if made.width > 1 else {"slots": 1}
        self._job = dataclasses.replace(job, **smaller)
