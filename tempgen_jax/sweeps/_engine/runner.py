"""Run jobs batch by batch, saving each batch before the next starts."""

import dataclasses
import time
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax

from tempgen_jax.errors import SettingsError
from tempgen_jax.sweeps._engine.arguments import arguments, shared_rows
from tempgen_jax.sweeps._engine.columns import arrays, columns
from tempgen_jax.sweeps._engine.compile import compiled
from tempgen_jax.sweeps._engine.planner import Batch, Job
from tempgen_jax.sweeps._engine.progress import Progress
from tempgen_jax.sweeps._engine.rademacher import rademacher_columns
from tempgen_jax.sweeps._engine.trial import Recording
from tempgen_jax.sweeps._machines import devices, hosts
from tempgen_jax.sweeps._store.folder import Store
from tempgen_jax.sweeps._store.shards import Finished, pack


class Extras(NamedTuple):
    """What a sweep keeps or measures beyond its usual columns."""

    weights: bool
    losses: bool
    rademacher: bool


def run(jobs: list[Job], store: Store, show: bool | None, extras: Extras) -> dict[str, float]:
    """Train every trial of `jobs` into `store`. Returns the seconds spent compiling and running."""
    started, timings = time.perf_counter(), {"compile": 0.0}
    environment = devices.environment()
    costs = {trial.id: job.costs[trial.cell] for job in jobs for trial in job.trials}
    shards = (
        pack(_unpack(*done, extras), environment | {"fallbacks": done[0].fallbacks})
        for job in jobs
        for done in _run_job(job.share(jax.process_index(), jax.process_count()), timings)
    )

    def running() -> float:
        return time.perf_counter() - started - timings["compile"]

    with Progress(len(costs), sum(costs.values()), hosts.is_leader() and show) as progress:
        while any(batch := hosts.gather(lambda: next(shards, b""))):
            saved = hosts.from_leader(lambda: [t for s in batch if s for t in store.add(s)])
            progress.advance(len(saved), sum(costs[trial] for trial in saved), running())
    return timings | {"run": running()}


def _run_job(
    job: Job, timings: dict[str, float]
) -> Iterator[tuple[Job, Recording | None, Batch, Any]]:
    """Each batch with its results. After one runs out of memory, the rest are half as large."""
    recording, done = None, 0
    for batch in job.batches(jax.local_device_count()):
        recording = recording or shared_rows(job)
        args = (*arguments(job, batch), recording)
        try:
            before = time.perf_counter()
            program, fallbacks = compiled(job, *args)
            timings["compile"] += time.perf_counter() - before
            results = program(*args)
        except jax.errors.JaxRuntimeError as error:
            if "RESOURCE_EXHAUSTED" not in str(error) and "out of memory" not in str(error).lower():
                raise
            break  # not retried in here, where the error still holds the device's buffers
        done += sum(len(lanes) for slots in batch for lanes in slots)
        yield _noting(job, *fallbacks), recording, batch, results
    if done < len(job.trials):
        yield from _run_job(_halved(dataclasses.replace(job, trials=job.trials[done:])), timings)


def _noting(job: Job, *fallbacks: str) -> Job:
    new = tuple(text for text in fallbacks if text not in job.fallbacks)
    return dataclasses.replace(job, fallbacks=job.fallbacks + new) if new else job


def _halved(job: Job) -> Job:
    job = _noting(job, "A device ran out of memory, so later batches were made smaller.")
    if job.width > 1:
        return dataclasses.replace(job, width=job.width // 2)
    if job.slots > 1:
        return dataclasses.replace(job, slots=1)
    raise SettingsError(
        "A device ran out of memory on a single trial. Finished trials are kept. Lower n, "
        "test_size, batch, chunk or the model's size, or free the device."
    )


def _unpack(
    job: Job,
    recording: Recording | None,
    batch: Batch,
    results: Any,
    extras: Extras,
) -> list[Finished]:
    numbers, named, params = results
    finished = []
    for device, slots in enumerate(batch):
        for slot, lanes in enumerate(slots, device * job.slots):
            for lane, trial in enumerate(lanes):
                raw = {name: float(values[slot, lane]) for name, values in numbers.items()}
                weights = None
                if extras.weights or extras.rademacher:
                    own = trial.cell.model.own_weights(params) if job.traces_depth else params
                    weights = jax.tree.map(lambda x, at=(slot, lane): x[at], own)
                row = columns(trial, raw)
                kept = arrays(trial, {k: x[slot, lane] for k, x in named.items()}, extras.losses)
                if extras.rademacher:
                    row |= rademacher_columns(job, recording, trial, weights, bool(raw["diverged"]))
                finished.append(Finished(trial.id, row, kept, weights if extras.weights else None))
    return finished
