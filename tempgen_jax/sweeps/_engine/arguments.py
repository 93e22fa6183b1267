"""What a job's program is fed: each trial's settings as arrays, and a recording's rows."""

from typing import Any

import jax
import numpy as np

from tempgen_jax.models import penalty_of
from tempgen_jax.sweeps._design.cells import Trial
from tempgen_jax.sweeps._design.sources import Simulated
from tempgen_jax.sweeps._engine.columns import anchor_spacing
from tempgen_jax.sweeps._engine.planner import Batch, Job
from tempgen_jax.sweeps._engine.trial import Inputs, Recording


def arguments(job: Job, batch: Batch) -> tuple[np.ndarray, Inputs]:
    """The slots in use on each device, and every lane's inputs. Spare lanes repeat a neighbour."""
    inputs = {
        trial: trial_inputs(job, trial) for slots in batch for lanes in slots for trial in lanes
    }
    spare = [next(iter(inputs))]
    trials = [
        trial
        for slots in batch
        for lanes in slots + [spare] * (job.slots - len(slots))
        for trial in lanes + lanes[-1:] * (job.width - len(lanes))
    ]

    def stack(*leaves: Any) -> np.ndarray:
        array = np.array(leaves)
        dtype = {"f": np.float32, "i": np.int32}.get(array.dtype.kind, array.dtype)
        return array.astype(dtype).reshape(-1, job.width, *array.shape[1:])

    counts = np.array([len(slots) for slots in batch], np.int32)
    return counts, jax.tree.map(stack, *(inputs[trial] for trial in trials))


def shared_rows(job: Job) -> Recording | None:
    """A recording's parts, padded so that a stretch can start anywhere."""
    if not job.parts:
        return None
    room = (0, job.static.rows)
    values, barred = (
        np.concatenate(x) for x in zip(*((p.values, p.barred) for p in job.parts), strict=True)
    )
    return Recording(np.pad(values, (room, (0, 0)), constant_values=np.nan), np.pad(barred, room))


def trial_inputs(job: Job, trial: Trial) -> Inputs:
    """What `trial` feeds to its job's program."""
    cell, stretches = trial.cell, trial.stretches
    return Inputs(
        seed=np.uint32(trial.seed),
        sizes=np.array([stretch.targets for stretch in stretches], np.int32),
        starts=np.array(
            [s.start + (job.parts[s.part] if s.part else 0) for s in stretches], np.int32
        ),
        spacing=min(anchor_spacing(cell), cell.n + 1),
        field=cell.model.receptive_field,
        depth=cell.model.depth if job.traces_depth else None,
        ridge=penalty_of(cell.model),
        training=cell.training,
        process=cell.source.process if isinstance(cell.source, Simulated) else None,
    )
