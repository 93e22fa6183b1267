"""The learner that predicts each window before it learns from it."""

import dataclasses
from collections.abc import Mapping
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float, PRNGKeyArray
from numpy.typing import ArrayLike

from tempgen_jax import _checks, _random
from tempgen_jax._display import Part, batch_of, count_weights, displayed, fields
from tempgen_jax._windows import Task, reach_of
from tempgen_jax.complexity import euclidean
from tempgen_jax.data import Series
from tempgen_jax.errors import DataError, NotCovered, SettingsError
from tempgen_jax.models import (
    Linear,
    Model,
    ModelLike,
    Params,
    as_model,
    check_model,
    check_room,
    initialise,
    is_builtin,
    jitted,
    predict,
)
from tempgen_jax.training._losses import LOSSES
from tempgen_jax.training._online.least_squares import least_squares
from tempgen_jax.training._rows import as_rows, check_plain

_STATIC = {"static": True}


@displayed
@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class OnlineFit:
    """The result of `fit_online`. Pass it to `tg.bounds.online` for a certificate.

    Attributes:
        params: The weights that predicted the last window.
        losses: The loss on each window, of weights that had not seen it.
        clipped_losses: The same in the loss min(1, err^2 / 4).
        regret: The sum of `losses`, less that of the comparator on the same windows.
        regret_bound: What the regret against any weights in the ball cannot exceed, or None
            where no guarantee holds.
        comparator: The weights that the regret is measured against.
        against: Which those are: "best" in the ball, "given", or the "last" iterate.
        delay: The delay, in windows.
        window: The model's receptive field.
        horizon: How many steps ahead of the newest input the target lies.

    Example:
        >>> import jax
        >>> import numpy as np
        >>> import tempgen_jax as tg
        >>> tg.fit_online(jax.random.key(0), tg.Linear(lags=1), np.ones(9), delay=2).against
        'best'
    """

    params: Params
    losses: Float[Array, " windows"]
    clipped_losses: Float[Array, " windows"]
    regret: Float[Array, ""]
    regret_bound: Float[Array, ""] | None
    comparator: Params
    against: Literal["best", "given", "last"] = dataclasses.field(metadata=_STATIC)
    delay: int = dataclasses.field(metadata=_STATIC)
    window: int = dataclasses.field(metadata=_STATIC)
    horizon: int = dataclasses.field(metadata=_STATIC)

    def _display(self) -> list[Part]:
        weights = {"params": count_weights(self.params, self.regret)}
        return [batch_of(self.regret) | weights | fields(self, "params", "comparator")]


def fit_online(
    key: PRNGKeyArray,
    model: ModelLike,
    values: ArrayLike,
    *,
    delay: int,
    learning_rate: float = 0.01,
    radius: float | None = None,
    loss: Literal["squared", "absolute", "huber", "clipped"] = "squared",
    horizon: int = 1,
    copies: bool = False,
    comparator: Params | None = None,
) -> OnlineFit:
    """Predict each window in turn, learning only from those at least `delay` back.

    Before it predicts window t, the learner takes one projected gradient step on window
    t - delay, with dropout off. This is the delayed-feedback learner of Gahtan and Bronstein
    (arXiv 2508.06066). The function is one scan, and is safe under `jit` and `vmap`.

    With `copies`, a `Linear` model, a `radius` R and any loss but "clipped", the regret is at most
    2 delay R^2 / eta + (eta / 2) sum_t |gradient_t|^2 at step size eta (Weinberger and Ordentlich
    2002). No such guarantee is known for a network.

    Args:
        key: Decides the initial weights. `Linear` starts from zero, since it has seen no data.
        model: A built-in model, or any Linen module with a `receptive_field`.
        values: An unbroken path of shape (time, channels) or (time,), oldest first.
        delay: How many windows late the feedback is: at least `horizon`, since no target is known
            sooner. `tg.bounds.online_delay` chooses one.
        learning_rate: The constant step size.
        radius: Keep all the weights together, biases included, in a Euclidean ball this large.
        loss: The loss to learn from, as in `Training`.
        horizon: How many steps ahead of the newest input the target lies.
        copies: Let `delay` copies of the learner take turns, so that none has to wait. Each
            then sees only its share of the windows, and learns more slowly.
        comparator: The weights to measure the regret against. The default is the best in the ball
            for `Linear` with the squared loss, and otherwise the last iterate.

    Example:
        >>> import jax
        >>> import tempgen_jax as tg
        >>> x = tg.AR1(rho=0.8).sample(jax.random.key(0), 5001)
        >>> run = tg.fit_online(jax.random.key(1), tg.Linear(lags=1), x, delay=40)
        >>> run.losses.shape, round(run.comparator["params"]["readout"]["kernel"].item(), 1)
        ((5000,), 0.8)
    """
    check_plain(values)
    if isinstance(values, Series) and values.concurrent:
        raise NotCovered(
            "These records ran side by side, and an online learner reads them one after another: "
            "it would learn from later dates than it predicts. Give it one record, or the records "
            "as the channels of one series."
        )
    model, horizon = as_model(model), _checks.whole("horizon", horizon)
    reach, rows = reach_of(check_model(model), horizon), as_rows(values)
    if _checks.is_traced(delay):
        raise SettingsError("delay shapes the program, so it cannot be traced. Pass a number.")
    delay = _checks.whole("delay", delay)
    if delay < horizon:
        raise SettingsError(
            f"A target {horizon:,} steps ahead is not known after a delay of {delay:,}, so the "
            f"learner would see the future. Use a delay of at least {horizon:,}."
        )
    if len(rows) <= reach + delay:
        raise DataError(
            f"The series is too short: with windows of {reach + 1:,} steps and a delay of "
            f"{delay:,}, its {len(rows):,} rows give no feedback. Use more data or a shorter delay."
        )
    if not _checks.is_traced(rows) and (missing := np.isnan(rows).any(axis=1)).any():
        raise DataError(f"Row {missing.argmax():,} is missing. Use an unbroken period.")
    check_room(model, Task(rows.shape[1]))
    _checks.instance("comparator", comparator, Mapping | None, "a dict of the model's weights")
    numbers = (
        _random.stream(key, "init"),
        rows,
        _checks.real("learning_rate", learning_rate, above=0),
        None if radius is None else _checks.real("radius", radius, above=0),
        comparator,
    )
    settings = (
        delay,
        _checks.choice("loss", loss, LOSSES),
        horizon,
        _checks.flag("copies", copies),
    )
    return jitted(model, _run, *range(len(settings)))(*settings, *numbers)


def _run(
    model: Model,
    delay: int,
    loss: str,
    horizon: int,
    copies: bool,
    key: PRNGKeyArray,
    rows: Array,
    rate: Array,
    radius: Array | None,
    comparator: Any,
) -> OnlineFit:
    field, learners = model.receptive_field, delay if copies else 1
    reach = reach_of(field, horizon)
    task = Task(rows.shape[1], horizon)
    times = jnp.arange(len(rows) - reach)
    linear = isinstance(model, Linear) and is_builtin(model)

    def losses_at(params: Params, t: Array) -> tuple[Array, Array]:
        prediction = predict(model, params, jax.lax.dynamic_slice_in_dim(rows, t, field), task=task)
        error = prediction - rows[t + reach, : prediction.shape[1]]
        return LOSSES[loss](error)[0], LOSSES["clipped"](error)[0]

    def project(params: Params) -> Params:
        if radius is None:
            return params
        return optax.tree.scale(radius / jnp.maximum(_length(params), radius), params)

    gradient = jax.grad(losses_at, has_aux=True)
    guaranteed = linear and loss != "clipped" and radius is not None and learners == delay

    def step(team: Params, t: Array) -> tuple[Params, Any]:
        params = jax.tree.map(lambda x: x[t % learners], team)
        moved = project(optax.tree.add_scale(params, -rate, gradient(params, t - delay)[0]))
        params = optax.tree.where(t >= delay, moved, params)
        steepness = _length(gradient(params, t)[0]) if guaranteed else 0.0
        team = jax.tree.map(lambda x, new: x.at[t % learners].set(new), team, params)
        return team, (*losses_at(params, t), steepness)

    start = project(initialise(key, model, task))
    team = jax.tree.map(lambda x: jnp.broadcast_to(x, (learners, *x.shape)), start)
    with jax.default_matmul_precision("highest"):
        team, (losses, clipped, steepness) = jax.lax.scan(step, team, times)
        last = jax.tree.map(lambda x: x[(len(times) - 1) % learners], team)
        against = "given"
        if comparator is None and linear and loss == "squared":
            comparator, against = least_squares(start, rows, reach, radius), "best"
        elif comparator is None:
            comparator, against = last, "last"
        rival = jax.lax.map(lambda t: losses_at(comparator, t)[0], times)
    bound = None
    if guaranteed and radius is not None:
        bound = 2 * delay * radius**2 / rate + rate / 2 * jnp.sum(steepness**2)
    regret = jnp.sum(losses - rival)
    return OnlineFit(
        last, losses, clipped, regret, bound, comparator, against, delay, field, horizon
    )


def _length(params: Params) -> Array:
    return euclidean(jnp.concatenate([x.ravel() for x in jax.tree.leaves(params)]))
