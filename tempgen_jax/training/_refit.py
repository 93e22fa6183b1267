"""Fit a chosen model again, on every row of a recording."""

import dataclasses
from typing import Any

import jax
import numpy as np
from jaxtyping import PRNGKeyArray

from tempgen_jax import models
from tempgen_jax._windows import reach_of
from tempgen_jax.data import Cycles, Series, in_time, joined, processed, records_of
from tempgen_jax.errors import SettingsError
from tempgen_jax.models import Model, Params
from tempgen_jax.training._learner import Learner
from tempgen_jax.training._loops import advance
from tempgen_jax.training._preparation import Preparation, preparation_of
from tempgen_jax.training._rows import arranged, task_of
from tempgen_jax.training._scaling import fit_by_record, fit_scaling, scaled_by
from tempgen_jax.training._settings import Training, settled
from tempgen_jax.training._targets import run_lengths, select_targets, target_rows


def refit(
    key: PRNGKeyArray, model: Model, series: Series, training: Training, steps: int, n: int
) -> tuple[Preparation, Params]:
    """The steps, the scaling and the weights. Training follows its schedule for `steps` steps.

    No row is left to stop early on, so the caller brings that number from a run that had some.
    That run had `n` targets. Ridge's penalty grows with them, so that it weighs the same on each.
    """
    cycles: Cycles = {}
    rows, apart = len(series.values), in_time(series)
    records = processed(series, np.full(len(series.starts), rows) if apart else rows, cycles)
    seen, part = joined(records), joined(records, series.stride)
    pooled = fit_scaling(series, seen)
    mean, scale = own = fit_by_record(series, seen, pooled) if apart else pooled
    preparation = preparation_of(series, cycles, pooled, own)
    if models.is_naive(model):
        return preparation, {}
    at = records_of(series, part.rows) if apart else ...
    values, barred = arranged(series, scaled_by(part.values, mean[at], scale[at]), part.filled)
    task, training = task_of(series, training.horizon), settled(training, None)
    training = dataclasses.replace(training, checks=None)
    usable = target_rows(values, barred, reach_of(model.receptive_field, task.leads[-1]), task.span)
    accelerator, half = jax.default_backend() != "cpu", training.precision == "bf16"
    (form, *_), _ = models.forms_for(models.trained_of(model), accelerator, half)

    linear, traced = models.least_squares_of(model), {}
    if linear is not None and (penalty := models.penalty_of(linear)):
        traced["penalty"] = np.float32(penalty * usable.sum() / n)

    @jax.jit
    def trained(key: PRNGKeyArray, values: jax.Array, usable: jax.Array) -> tuple[Params, Any]:
        parts = [select_targets(values, usable, usable.sum(dtype=np.int32), run_lengths(training))]
        learner = Learner._on(model, task, training, parts, traced, None, form=form)
        state = learner._start(key)
        if not steps:
            return learner._kept(state)[0], False
        fitted = learner._finish(advance(learner, state, steps))[0]
        return fitted.params, fitted.diverged

    params, diverged = jax.device_get(trained(key, values, usable))
    if diverged or not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(params)):
        raise SettingsError("Training on all rows diverged. Lower learning_rate, or set clip_norm.")
    return preparation, params
