"""The optional Rademacher columns.

They are computed after a batch, from each trial's own model and anchors. So they cannot depend on
the layout, and asking for them changes no training program.
"""

import math
from typing import Any

import jax
import numpy as np

from tempgen_jax import _random
from tempgen_jax.complexity import rademacher
from tempgen_jax.errors import NotCovered
from tempgen_jax.models import Params
from tempgen_jax.sweeps._design.cells import Trial
from tempgen_jax.sweeps._engine.planner import Job
from tempgen_jax.sweeps._engine.programs import training_targets

_DRAWS, _STEPS = 16, 100


def rademacher_columns(job: Job, trial: Trial, weights: Params, diverged: bool) -> dict[str, Any]:
    """The complexity, on the trial's anchors, of the ball through its weights."""
    if diverged:
        return _columns(math.nan, math.nan, "the trial diverged")
    task = trial.cell.task
    if task.lead_axis or task.targets is not None:
        return _columns(math.nan, math.nan, "it covers neither several leads nor named targets")
    key = _random.key_of(np.uint32(trial.seed))
    windows = _anchor_windows(job, trial)
    if not len(windows):
        return _columns(math.nan, math.nan, "no anchors")
    try:
        found = rademacher(
            key, trial.cell.model, windows, params=weights, draws=_DRAWS, steps=_STEPS, restarts=1
        )
    except NotCovered as refusal:
        return _columns(math.nan, math.nan, str(refusal))
    note = f"{found.label}; {found.norm} norm; {len(windows)} anchors"
    return _columns(float(found.value), float(found.se), note)


def _columns(value: float, se: float, note: str) -> dict[str, Any]:
    return {"rademacher": value, "rademacher_se": se, "rademacher_note": note}


def _anchor_windows(job: Job, trial: Trial) -> np.ndarray:
    inputs, train = jax.device_get(training_targets(job, trial))
    (spacing, field), rank = inputs.anchors, train.rank
    newest = np.flatnonzero((rank > 0) & (rank % spacing == 0)) - trial.cell.task.leads[-1]
    return train.values[newest[:, None] + np.arange(1 - field, 1)]
