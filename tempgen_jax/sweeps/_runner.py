"""Run jobs batch by batch, saving each batch before the next starts."""

import time
from typing import Any

import jax

from tempgen_jax.sweeps import _devices, _program
from tempgen_jax.sweeps._columns import columns
from tempgen_jax.sweeps._planner import Batch, Job
from tempgen_jax.sweeps._progress import Progress
from tempgen_jax.sweeps._rademacher import rademacher_columns
from tempgen_jax.sweeps._shards import Finished
from tempgen_jax.sweeps._store import Store


def run(
    jobs: list[Job], store: Store, progress: Progress, keep_weights: bool, rademacher: bool
) -> dict[str, float]:
    """Train every trial of `jobs` into `store`. Returns the seconds spent compiling and running."""
    started, compiling = time.perf_counter(), 0.0
    environment = _devices.environment()
    for job in jobs:
        recording = _program.shared_rows(job)
        for batch in job.batches(jax.local_device_count()):
            args = (*_program.arguments(job, batch), recording)
            before = time.perf_counter()
            program = _program.compiled(job, *args)
            ready = time.perf_counter()
            compiling += ready - before
            finished = _unpack(job, batch, jax.device_get(program(*args)), keep_weights, rademacher)
            store.add(finished, environment)
            cost = sum(job.costs[t.cell] for slots in batch for lanes in slots for t in lanes)
            progress.advance(len(finished), cost, time.perf_counter() - ready)
    return {"compile": compiling, "run": time.perf_counter() - started - compiling}


def _unpack(
    job: Job, batch: Batch, results: Any, keep_weights: bool, rademacher: bool
) -> list[Finished]:
    outcomes, params = results
    finished = []
    for device, slots in enumerate(batch):
        for slot, lanes in enumerate(slots, device * job.slots):
            for lane, trial in enumerate(lanes):
                raw = {name: float(values[slot, lane]) for name, values in outcomes.items()}
                weights = None
                if keep_weights or rademacher:
                    own = trial.cell.model.own_weights(params) if job.traces_depth else params
                    weights = jax.tree.map(lambda x, at=(slot, lane): x[at], own)
                row = columns(trial, raw)
                if rademacher:
                    row |= rademacher_columns(job, trial, weights, bool(raw["diverged"]))
                finished.append(Finished(trial.id, row, weights if keep_weights else None))
    return finished
