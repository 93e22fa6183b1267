"""Train one model on one series."""

import dataclasses
import math
import warnings
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import PRNGKeyArray

from tempgen_jax import _checks
from tempgen_jax._settings import AUTO
from tempgen_jax._windows import Task, reach_of
from tempgen_jax.caveats import Cause, Caveat
from tempgen_jax.data import Series, in_time, timeline
from tempgen_jax.errors import DataError, SettingsError, TempgenWarning
from tempgen_jax.models import (
    Model,
    as_model,
    check_causality,
    check_model,
    check_room,
    is_confined,
    is_naive,
    is_solved,
)
from tempgen_jax.training._descent.learner import Learner
from tempgen_jax.training._faults import FAULTS, RIVALS, Losses
from tempgen_jax.training._fitted import Fitted
from tempgen_jax.training._footprint import check_step
from tempgen_jax.training._losses import as_metrics
from tempgen_jax.training._rows import arranged, as_rows, for_loss, task_of
from tempgen_jax.training._score import Scores, baselines, has_diverged, score
from tempgen_jax.training._settings import Training, as_training, check_training, settled
from tempgen_jax.training._targets import Count, Targets, select_targets, target_rows
from tempgen_jax.training._validation import check_steps, held_out, late_rows, no_validation


def fit(
    key: PRNGKeyArray,
    model: Model,
    values: Any,
    training: Training | None = None,
    *,
    n: Count | None = None,
    metrics: Any = None,
) -> Fitted:
    """Train `model` to forecast `values`. The function is pure, and safe under `jit` and `vmap`.

    Row t is a target if it and the `context + horizon - 1` rows before it exist and hold no NaN.
    The last `validation_size` targets validate, and are not trained on. By default that is an
    eighth, or none for a model that is solved. The values are used as they are: `tg.split` scales a
    recording and sets a test period aside. Outside `jit` and `vmap`, a poor model gets a warning.

    Args:
        key: Decides the initial weights, the order of the runs and the dropout.
        model: A built-in model, or a Flax module of your own with a `receptive_field`.
        values: An array of shape (time, channels) or (time,), oldest first. A `Series` names
            targets and labels, and must ask for no scaling: see `Split.as_series`.
        training: The settings. Those that are numbers and shape no array may be traced.
        n: Train on the first `n` targets only. It may be traced.
        metrics: As in `tg.sweep`.

    Example:
        >>> import jax
        >>> import tempgen_jax as tg
        >>> x = tg.AR1(rho=0.8).sample(jax.random.key(0), 20_001)
        >>> fitted = tg.fit(jax.random.key(1), tg.Linear(lags=1), x)
        >>> int(fitted.n), round(fitted.params["params"]["readout"]["kernel"].item(), 1)
        (17499, 0.8)
    """
    training, model, measures = as_training(training), as_model(model), as_metrics(metrics)
    field = check_model(model)
    check_training(training, field)
    rows, barred = as_rows(values), False
    values = for_loss(values, training.loss) if isinstance(values, Series) else values
    task = task_of(values if isinstance(values, Series) else rows.shape[1], training.horizon)
    if isinstance(values, Series):
        rows, barred = arranged(values, rows)
    n = None if n is None else _checks.whole("n", n)
    check_room(model, task)
    check_step(model, task, training)
    _check_no_leak(model, task)
    if is_solved(model) and training.validation_size is AUTO:  # it has no weights to choose among
        training = settled(training, None)
    panel = isinstance(values, Series) and in_time(values)
    places = timeline(values.prepared()).places if panel else None
    training, parts = _parts(rows, barred, field, task, training, n, places)

    learner = Learner(key, model, task, training, parts["train"], parts.get("validation"))
    state = learner.advance(learner.start(), learner.steps)
    params, kept_step = learner.finish(state)
    train, predictor = parts["train"], learner.predictor(params)
    outputs = jax.eval_shape(predictor, train.values[:field, : task.inputs]).shape[-1]
    predictors = {"model": predictor} | baselines(train, task, training.loss, outputs)
    scores = {
        k: score(predictors, v, field, task, training.loss, measures) for k, v in parts.items()
    }

    losses = scores["train"].losses
    diverged = has_diverged(losses["model"], losses["mean"])
    fitted = Fitted(params, losses["model"], train.count, learner.steps, diverged)
    more: dict[str, Any] = {}
    if "validation" in scores:
        more |= {"validation_loss": scores["validation"].losses["model"], "kept_step": kept_step}
    if len(state.curve):
        steps, names = check_steps(training, learner.steps), ("train_loss", "validation_loss")
        more["curve"] = {"step": steps} | dict(zip(names, state.curve.T, strict=True))
    if measures:
        more["metrics"] = {f"{p}_{k}": v for p, s in scores.items() for k, v in s.metrics.items()}
    if not is_naive(model) and not _checks.is_traced(diverged):
        _warn_if_poor(scores, parts, fitted, int(kept_step))
    return dataclasses.replace(fitted, **more)


def _check_no_leak(model: Model, task: Task) -> None:
    """Refuse a user's module that reads its target, unless it holds a traced value of its own."""
    try:
        with jax.ensure_compile_time_eval():
            if not is_confined(model):
                check_causality(model, task)
    except SettingsError as error:
        if not isinstance(error.__cause__, jax.errors.TracerArrayConversionError):
            raise


def _parts(
    rows: Any, barred: Any, field: int, task: Task, training: Training, n: Count | None, places: Any
) -> tuple[Training, dict[str, Targets]]:
    """The settled `training`, its targets, and any validation targets after them.

    Records that are split in time have `places` on their timeline, and validate on its end.
    """
    reach = reach_of(field if training.context is None else training.context, task.leads[-1])
    size: Any = training.validation_size
    # With several leads, the rows that one target covers are also the next one's.
    held = 0 if size is None or size is AUTO else size + task.span
    available = _checked_length(rows, barred, reach, task.span, held, n)
    usable = target_rows(jnp.asarray(rows), barred, reach, task.span)
    rank = jnp.cumsum(usable, dtype=jnp.int32)
    if size is AUTO:
        size = held_out(len(rows), available, n, task.span)
        if not _checks.is_traced(size) and size == 0:
            size, caveat = None, no_validation(int(available if n is None else n))
            warnings.warn(caveat, TempgenWarning, stacklevel=3)
        else:  # holes that only the running program sees may leave fewer, or none
            size = held_out(len(rows), rank[-1], n, task.span)
    count = rank[-1] - (0 if size is None else size + task.span * (size > 0))
    early, late = usable, usable & (rank > count + task.span)
    if places is not None and size is not None:
        after = late_rows(
            jnp.asarray(np.unique(places, return_inverse=True)[1], jnp.int32),
            usable,
            size,
            task.span,
        )
        early, late = (
            target_rows(jnp.asarray(rows), barred | x, reach, task.span) for x in (after, ~after)
        )
        count, size = early.sum(dtype=jnp.int32), late.sum(dtype=jnp.int32)
    parts = {"train": select_targets(rows, early, count if n is None else jnp.minimum(n, count))}
    chosen = settled(training, size)
    if not any(map(_checks.is_traced, (available, n))):
        chosen.steps_for(n or available)  # refuses a count that would overflow in the program
    if size is not None:
        parts["validation"] = select_targets(rows, late, size)
        steps = (each.steps_for(parts["train"].count) for each in (chosen, settled(chosen, None)))
        chosen = dataclasses.replace(chosen, epochs=None, steps=jnp.where(size > 0, *steps))
    return chosen, parts


def _checked_length(
    rows: Any, barred: Any, reach: Count, span: int, held: Count, n: Count | None
) -> Count:
    """The most targets that tracing lets be seen. Too few are refused."""
    if _checks.is_traced(reach) or _checks.is_traced(held):
        return len(rows) - reach
    if _checks.is_traced(rows):
        available = max(len(rows) - reach, 0)
    else:
        available = int(target_rows(rows, barred, reach, span).sum())
    needed = held + (1 if n is None or _checks.is_traced(n) else n)
    if available < needed:
        raise DataError(
            f"The series is too short: its {len(rows):,} rows hold {available:,} target(s) with "
            f"{reach:,} unbroken rows before them, and {needed:,} are needed. Use more data, a "
            f"smaller n{' or validation_size' * bool(held)}, or a shorter context or receptive "
            "field."
        )
    return available


def _warn_if_poor(
    scores: dict[str, Scores], parts: dict[str, Targets], fitted: Fitted, kept_step: int
) -> None:
    if fitted.diverged:
        text = "Training diverged. Lower learning_rate, or set clip_norm."
        return warnings.warn(Caveat(text, Cause.DIVERGED), TempgenWarning, stacklevel=3)
    train = float(scores["train"].losses["model"])
    for part, found in reversed(scores.items()):
        loss, *others = (float(found.losses.get(k, math.nan)) for k in ("model", *RIVALS))
        rivals = dict(zip(RIVALS, others, strict=True))
        spread = float(found.spread) if fitted.steps else math.nan  # a solution cannot collapse
        losses = Losses(train, loss, rivals, spread, kept_step)
        noise = (2 / int(parts[part].count)) ** 0.5  # the relative error of a mean of squares
        if cause := losses.fault() if part == "train" else losses.fault(noise):
            (what, remedy), rival, best = FAULTS[cause], RIVALS[losses.rival], rivals[losses.rival]
            trained = f"{train:.3g} in training and " * (part != "train")
            text = (
                f"The model {what.format(rival=rival)}: its {part} loss is {loss:.3g}, against "
                f"{trained}{best:.3g} for {rival}. {remedy}"
            )
            figures = {"train_loss": train, f"{part}_loss": loss, "rival_loss": best}
            caveat = Caveat(text, cause, rival=losses.rival, **figures)
            return warnings.warn(caveat, TempgenWarning, stacklevel=3)
