"""What a job's program is fed: each trial's settings as arrays, and a recording's rows."""

from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

from tempgen_jax.models import penalty_of
from tempgen_jax.sweeps._design.cells import Trial
from tempgen_jax.sweeps._design.sources import Simulated
from tempgen_jax.sweeps._engine.columns import anchor_spacing
from tempgen_jax.sweeps._engine.planner import Job
from tempgen_jax.sweeps._engine.program import Saved, Work
from tempgen_jax.sweeps._engine.rounds import Round
from tempgen_jax.sweeps._engine.trial import Inputs, Recording


def work_of(job: Job, made: Round, saved: Mapping[Trial, Saved], blank: Saved) -> Work:
    """The arguments of a round. Spare slots and lanes repeat a neighbour."""
    spare = made.batch[0][0]._replace(steps=0, finish=False)
    slots = [slot for used in made.batch for slot in used + [spare] * (made.slots - len(used))]
    lanes = [slot.trials + slot.trials[-1:] * (made.width - len(slot.trials)) for slot in slots]
    trials = [trial for slot in lanes for trial in slot]
    inputs = {trial: as_arrays(trial_inputs(job, trial)) for trial in set(trials)}
    resumed = [saved.get(trial, blank) for slot in lanes[:: made.slots] for trial in slot]

    def by_slot(*leaves: np.ndarray) -> np.ndarray:
        return np.array(leaves).reshape(len(slots), made.width, *leaves[0].shape)

    return Work(
        count=np.array([len(used) for used in made.batch], np.int32),
        steps=np.array([slot.steps for slot in slots], np.int32),
        finish=np.array([slot.finish for slot in slots]),
        inputs=jax.tree.map(by_slot, *(inputs[trial] for trial in trials)),
        saved=[np.stack(leaves) for leaves in zip(*resumed, strict=True)],
    )


def as_arrays(inputs: Inputs) -> Inputs:
    """`inputs` in the types that a program takes, with or without 64-bit mode."""

    def single(leaf: Any) -> np.ndarray:
        array = np.asarray(leaf)
        return array.astype({"f": np.float32, "i": np.int32}.get(array.dtype.kind, array.dtype))

    return jax.tree.map(single, inputs)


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
