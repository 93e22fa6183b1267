"""From a user's values and weights to what a `Learner` holds, with every check on them."""

import dataclasses
import warnings
from typing import Any, cast

import jax
import jax.numpy as jnp
import numpy as np

from tempgen_jax import _checks
from tempgen_jax._settings import AUTO
from tempgen_jax._windows import Task, reach_of
from tempgen_jax.data import Series, in_time, timeline
from tempgen_jax.errors import DataError, SettingsError, TempgenWarning
from tempgen_jax.models import (
    Model,
    Params,
    check_causality,
    check_model,
    check_room,
    is_confined,
    is_solved,
    kind,
    trained_weights,
    weight_shapes,
    weights_of,
)
from tempgen_jax.training._footprint import check_step
from tempgen_jax.training._norm_control import check_norm_control
from tempgen_jax.training._optimizers import Optimizer
from tempgen_jax.training._rows import arranged, as_rows, for_loss, task_of
from tempgen_jax.training._settings import Training, check_training, settled
from tempgen_jax.training._targets import Count, Targets, run_lengths, select_targets, target_rows
from tempgen_jax.training._validation import held_out, late_rows, no_validation

_select = jax.jit(select_targets, static_argnames="lengths")


def prepare(
    model: Model, values: Any, training: Training, n: Count | None
) -> tuple[Task, Training, list[Targets], int | None]:
    """The task, the settled `training`, the training and any validation targets, and the steps.

    The steps are None if a traced setting decides them. Traced values count as having no holes.
    """
    field = check_model(model)
    check_training(training, field)
    rows, barred = as_rows(values), False
    values = for_loss(values, training.loss) if isinstance(values, Series) else values
    task = task_of(values if isinstance(values, Series) else rows.shape[1], training.horizon)
    if isinstance(values, Series):
        rows, barred = arranged(values, rows)
    n = None if n is None else _checks.whole("n", n)
    shapes = check_room(model, task)
    check_step(model, task, training)
    _check_no_leak(model, task)
    check_norm_control(model, training, task)
    if not is_solved(model):  # now, while its settings are still numbers
        jax.eval_shape(Optimizer(training, 1).init, trained_weights(model, shapes))
    elif training.validation_size is AUTO:  # it has no weights to choose among
        training = settled(training, None)
    panel = isinstance(values, Series) and in_time(values)
    places = timeline(values.prepared()).places if panel else None

    unbroken = np.zeros((len(rows), 1), np.float32) if _checks.is_traced(rows) else rows
    chosen, parts = _parts(unbroken, barred, field, task, training, n, places)
    steps = cast(Count, chosen.steps)
    if chosen.validation_size is None and training.validation_size is AUTO:
        warnings.warn(no_validation(int(parts[0][1])), TempgenWarning, stacklevel=3)
    elif unbroken is not rows:  # holes that only the running program sees may leave fewer
        chosen, parts = _parts(rows, barred, field, task, training, n, places)
        chosen = dataclasses.replace(chosen, steps=jnp.minimum(cast(Count, chosen.steps), steps))
    targets = [_select(rows, *part, lengths=run_lengths(chosen)) for part in parts]
    return task, chosen, targets, 0 if is_solved(model) else _seen(steps)


def checked_weights(model: Model, task: Task, params: Params) -> Params:
    """A user's `params`, as weights that `model` can start from."""
    if is_solved(model):
        raise SettingsError(
            f"{kind(model)} is solved, not trained, so it has no use for params. Leave them out, "
            "or train tg.Linear from them."
        )
    like, given = weight_shapes(model, task), {"params": weights_of(params)}
    needed, found = (
        {jax.tree_util.keystr(path[1:], simple=True, separator="/"): x for path, x in leaves}
        for leaves in map(jax.tree.leaves_with_path, (like, given))
    )
    for name in needed | found:
        ours, theirs = (np.shape(x[name]) if name in x else "none" for x in (needed, found))
        if ours != theirs:
            raise SettingsError(
                f"The params do not fit {kind(model)}: for {name} it needs {ours}, and they have "
                f"{theirs}. Use the model, the channels and the horizon that they were made for."
            )
    leaves = [jnp.asarray(found[name], x.dtype) for name, x in needed.items()]
    return jax.tree.structure(like).unflatten(leaves)


def _seen(count: Any) -> int | None:
    return None if _checks.is_traced(count) else int(count)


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
) -> tuple[Training, list[tuple[Any, Count]]]:
    """The settled `training`, and for each part its usable rows and how many of them it takes.

    Records that are split in time have `places` on their timeline, and validate on its end.
    """
    reach = reach_of(field if training.context is None else training.context, task.leads[-1])
    size: Any = training.validation_size
    # With several leads, the rows that one target covers are also the next one's.
    held = 0 if size is None or size is AUTO else size + task.span
    _check_length(rows, barred, reach, task.span, held, n)
    xp = jnp if any(map(_checks.is_traced, (rows, reach, size, n))) else np
    rows = xp.asarray(rows) if _checks.is_traced(reach) else rows
    usable = target_rows(rows, barred, reach, task.span)
    rank = usable.cumsum(dtype=np.int32)
    if size is AUTO:
        size = held_out(len(rows), rank[-1], n, task.span)
        size = None if _seen(size) == 0 else size
    count = rank[-1] - (0 if size is None else size + task.span * (size > 0))
    early, late = usable, usable & (rank > count + task.span)
    if places is not None and size is not None:
        order = xp.asarray(np.unique(places, return_inverse=True)[1], np.int32)
        after = late_rows(order, usable, size, task.span)
        early, late = (
            target_rows(xp.asarray(rows), barred | x, reach, task.span) for x in (after, ~after)
        )
        count, size = early.sum(dtype=np.int32), late.sum(dtype=np.int32)
    count = _checks.plain(count if n is None else xp.minimum(n, count))
    chosen = settled(training, size)
    steps = chosen.steps_for(count)
    if size is not None and _checks.is_traced(size) and training.steps is None:
        steps = jnp.where(size > 0, steps, settled(chosen, None).steps_for(count))
    parts = [(early, count), *([] if size is None else [(late, size)])]
    return dataclasses.replace(chosen, epochs=None, steps=steps), parts


def _check_length(
    rows: Any, barred: Any, reach: Count, span: int, held: Count, n: Count | None
) -> None:
    if any(map(_checks.is_traced, (rows, reach, held))):
        return
    available = int(target_rows(rows, barred, reach, span).sum())
    needed = held + (1 if n is None or _checks.is_traced(n) else n)
    if available < needed:
        raise DataError(
            f"The series is too short: its {len(rows):,} rows hold {available:,} target(s) with "
            f"{reach:,} unbroken rows before them, and {needed:,} are needed. Use more data, a "
            f"smaller n{' or validation_size' * bool(held)}, or a shorter context or receptive "
            "field."
        )
