"""Train one model on one series."""

import functools
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from tempgen_jax import _checks
from tempgen_jax._arrays import OVER_TIME, as_numbers
from tempgen_jax._windows import reach_of
from tempgen_jax.errors import DataError, SettingsError
from tempgen_jax.models import Model, Params, check_model, predict
from tempgen_jax.training._optimise import optimise
from tempgen_jax.training._score import score
from tempgen_jax.training._settings import Training, check_context
from tempgen_jax.training._targets import Count, as_float32, select_targets, usable_rows

_BLOW_UP = 1e6


class Fitted(NamedTuple):
    """The result of `fit`.

    Attributes:
        params: The final weights, for `model.apply(params, x)`.
        train_loss: Their mean loss on the training targets, with dropout off.
        n: The number of training targets.
        steps: The number of steps taken.
        diverged: Whether the loss is not finite, or a million times that of a constant.

    Example:
        >>> import jax
        >>> import numpy as np
        >>> import tempgen_jax as tg
        >>> fitted = tg.fit(jax.random.key(0), tg.Linear(lags=1), np.ones(9), tg.Training(steps=3))
        >>> int(fitted.n), int(fitted.steps), bool(fitted.diverged)
        (8, 3, False)
    """

    params: Params
    train_loss: Float[Array, ""]
    n: Int[Array, ""]
    steps: Int[Array, ""]
    diverged: Bool[Array, ""]


def fit(
    key: PRNGKeyArray,
    model: Model,
    values: Any,
    training: Training | None = None,
    *,
    n: Count | None = None,
) -> Fitted:
    """Train `model` to forecast `values`. The function is pure, and safe under `jit` and `vmap`.

    Row t is a target if it and the `context + horizon - 1` rows before it exist and hold no NaN.
    The values are used as they are: `tg.split` scales a recording and sets a test stretch aside.

    Args:
        key: Decides the initial weights, the order of the runs and the dropout.
        model: A built-in model, or any Linen module with a `receptive_field`.
        values: An array of shape (time, channels) or (time,), oldest first.
        training: The settings. Those that are numbers and shape no array may be traced.
        n: Train on the first `n` targets only. It may be traced.

    Example:
        >>> import jax
        >>> import tempgen_jax as tg
        >>> x = tg.AR1(rho=0.8).sample(jax.random.key(0), 20_001)
        >>> training = tg.Training(epochs=10, learning_rate=0.05, schedule="cosine")
        >>> fitted = tg.fit(jax.random.key(1), tg.Linear(lags=1), x, training)
        >>> int(fitted.n), round(fitted.params["params"]["readout"]["kernel"].item(), 1)
        (20000, 0.8)
    """
    training = Training() if training is None else training
    if not isinstance(training, Training):
        raise SettingsError(f"training must be a tg.Training(...), not {training!r}.")
    field = check_model(model)
    context = field if training.context is None else training.context
    check_context(context, field)
    reach = reach_of(context, training.horizon)
    n = None if n is None else _checks.whole("n", n)
    values = as_rows(values)
    _check_length(values, reach, n, training)

    targets = select_targets(jnp.asarray(values), reach, len(values) if n is None else n)
    params = optimise(key, model, targets, training)
    predictors = {"model": functools.partial(predict, model, params), "zero": jnp.zeros_like}
    losses = score(predictors, targets, field, training)
    loss, steps = losses["model"][0], jnp.asarray(training.steps_for(targets.count), jnp.int32)
    return Fitted(params, loss, targets.count, steps, has_diverged(loss, losses["zero"][0]))


def has_diverged(loss: Array, constant_loss: Array) -> Bool[Array, ""]:
    """Whether training blew up. Adam's steps are bounded, so its blow-ups can stay finite."""
    return ~jnp.isfinite(loss) | (loss > _BLOW_UP * jnp.maximum(constant_loss, 1))


def as_rows(values: Any) -> Any:
    """`values` as float32 of shape (time, channels), or a refusal."""
    rows = as_numbers(values, "values", OVER_TIME, cast=False)
    if not _checks.is_traced(rows):
        rows = as_float32(np.asarray(rows), "The series")
    return rows.reshape(len(rows), -1).astype(np.float32)


def _check_length(values: Any, reach: Count, n: Count | None, training: Training) -> None:
    """Refuse too short a series, as far as tracing lets that be seen."""
    if _checks.is_traced(reach):
        return
    traced = _checks.is_traced(values)
    available = max(len(values) - reach, 0) if traced else int(usable_rows(values, reach).sum())
    needed = 1 if n is None or _checks.is_traced(n) else n
    if available < needed:
        raise DataError(
            f"The series is too short: its {len(values):,} rows hold {available:,} target(s) with "
            f"{reach:,} unbroken rows before them, and {needed:,} are needed. Use more data, a "
            "smaller n, or a shorter context or receptive field."
        )
    if n is None or not _checks.is_traced(n):
        training.steps_for(n or available)  # refuses a count that would overflow in the program
