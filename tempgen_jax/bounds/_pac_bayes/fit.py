"""Train a posterior to minimise its own PAC-Bayes bound."""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, PRNGKeyArray
from numpy.typing import ArrayLike

from tempgen_jax import _checks, _random
from tempgen_jax._settings import AUTO
from tempgen_jax._windows import reach_of
from tempgen_jax.bounds._inequalities import TOP_RATE
from tempgen_jax.bounds._losses import check_window, checked_values
from tempgen_jax.bounds._pac_bayes.path import CAP, counted_windows, path_of, scaling_of
from tempgen_jax.bounds._pac_bayes.posterior import SCALES, Posterior, fingerprint
from tempgen_jax.bounds._pac_bayes.rows import Runs, padded, random_run, runs_of
from tempgen_jax.data import Series
from tempgen_jax.errors import NotCovered, SettingsError
from tempgen_jax.mixing import MixingLike, Route, blocking
from tempgen_jax.models import (
    Model,
    ModelLike,
    Params,
    as_model,
    check_model,
    initialise,
    jitted,
    kind,
    weight_shapes,
)
from tempgen_jax.training import Training, as_training, clipped_loss, fit, usable_rows

_PRIOR_TRAINING = Training(steps=300, learning_rate=0.01, schedule="cosine", weight_decay=0.3)
_LEARNT_SCALE, _DATA_FREE_SCALE = 0.005, 0.2
_FIRST_SCALE = 0.03  # where training starts its search, if it chooses the scales
_DELTA = 0.05  # in the objective only, where it barely moves the minimum
_STEP, _SEARCH_STEP = 0.03, 0.08  # Adam's, in units of a given and a chosen scale of the prior
_STEPS_WITH_MIXING = 500
_PASSES, _FEWEST_STEPS, _MOST_STEPS = 10, 4000, 16_000  # with no mixing


def fit_posterior(
    key: PRNGKeyArray,
    model: ModelLike,
    values: ArrayLike | Series,
    training: Training | None = None,
    *,
    mixing: MixingLike | None = None,
    prefix: float = 0.15,
    cap: ArrayLike | None = None,
    prior_scale: float | None = None,
    steps: int | None = None,
    route: Route = "auto",
) -> Posterior:
    """Train a randomised forecaster whose risk can be bounded with no held-out data.

    With no `mixing` it is trained for `bounds.martingale`, which is about the training rows, each
    given its past. With `mixing` it is trained for `certify`, which is about the true risk.

    The prior is centred on a model trained on the first rows. The posterior Q starts there, and
    minimises over Q and t, with the loss min(1, (err / cap)^2),

        (1 - exp(E_Q mean ln(1 - t loss) - (KL + ln(1 / delta)) / size)) / t.

    Fix `prefix`, the model's receptive field and the horizon before you see any of the values: they
    decide which windows the bound counts. The rest of the model, `training`, `cap`, `prior_scale`
    and any scaling may depend on the prefix, but on no later row.

    Args:
        key: Decides the initial weights and all the noise of training.
        model: A built-in model, or any Linen module with a `receptive_field`.
        values: Oldest first. With no `mixing` they may have holes, and a `Series` may hold
            records that follow one another. Its `scaling` is then fitted on the prefix.
        training: How the prior's mean is trained. Its `horizon` and `chunk` serve the posterior
            too. Default: 300 steps of Adam, from 0.01 on a cosine, with weight decay 0.3
            and early stopping.
        mixing: A process, or a `Mixing`. It gives the effective size in the objective.
        prefix: The share of the rows that the prior is learnt on. With 0 the prior is data-free,
            centred on the initial weights.
        cap: With no `mixing`: the error that counts as the worst, in the data's units, or one for
            each channel. It also scales values that no prefix does. Default: 2, or twice the
            scale that a `Series` gets from the prefix.
        prior_scale: The prior's standard deviation. With no `mixing`, training chooses one for
            each array of weights, and pays for that. Otherwise it is 0.005, or 0.2 if data-free.
        steps: The posterior's training steps. Default: 10 passes over the windows, but from 4,000
            to 16,000 steps; or 500 with `mixing`.
        route: The route of `blocking` that you mean to certify by.

    Example:
        >>> import jax
        >>> import tempgen_jax as tg
        >>> process, model = tg.AR1(rho=0.8), tg.Linear(lags=1)
        >>> x = process.sample(jax.random.key(0), 20_000)
        >>> posterior = tg.fit_posterior(jax.random.key(1), model, x, mixing=process)
        >>> found = tg.certify(x, model=model, params=posterior, mixing=process)
        >>> round(found.value, 2)  # the true risk is 0.090
        0.1

    References:
        Dziugaite and Roy (2017), arXiv 1703.11008. Perez-Ortiz et al. (2021), arXiv 2007.12911.
    """
    training = _PRIOR_TRAINING if training is None else as_training(training)
    horizon, model = training.horizon, as_model(model)
    if not isinstance(horizon, int) or horizon < 1:
        raise NotCovered("A posterior covers one lead. Give training a horizon of 1 or more.")
    field = check_model(model)
    reach = reach_of(field, horizon)
    if mixing is not None:
        checked_values(values, reach)
        if cap is not None:
            raise SettingsError("cap is for tg.bounds.martingale. Leave out cap, or mixing.")
    length, channels = path_of(values).values.shape
    if not jax.tree.leaves(weight_shapes(model, channels)):
        raise NotCovered(
            f"{kind(model)} has no weights to draw. Give it to tg.certify with params={{}}, or its "
            "losses to tg.monitor."
        )
    share = _checks.real("prefix", prefix, at_least=0, below=1)
    first = math.ceil(round(share * length, 6))
    if steps is None:
        passes = min(max(_PASSES * length // training.chunk, _FEWEST_STEPS), _MOST_STEPS)
        steps = passes if mixing is None else _STEPS_WITH_MIXING
    steps = _checks.whole("steps", steps, 1, 2**30)
    path = path_of(values, first)
    fit_for_prior = usable_rows(path.values[:first], reach_of(training.context or field, horizon))
    if share and not (fit_for_prior.any() and first < length - reach):
        raise SettingsError(
            f"A prefix of {first:,} of the {length:,} rows leaves no complete window on one "
            "side. Change prefix, use more data, or set prefix=0 for a data-free prior."
        )
    if prior_scale is None and mixing is not None:
        prior_scale = _LEARNT_SCALE if first else _DATA_FREE_SCALE
    if prior_scale is not None:
        prior_scale = _checks.real("prior_scale", prior_scale, at_least=1e-6, at_most=1e3)
    if mixing is None:
        counted = counted_windows(path, first, field, horizon)
        size = int(counted.sum()) / horizon
    else:
        counted = np.ones(length - reach, bool)
        size = blocking(mixing, length - first - reach, window=reach, route=route).blocks
    scaling = scaling_of(values, path, first, field, cap)
    rows = scaling.applied(path.values)
    check_window(model, None, rows, horizon)

    prior_key, noise_key = _random.streams(key, ("prior", "posterior"))
    prior = _prior(prior_key, model, rows[:first], training)
    chunk = min(training.chunk, length - reach)
    goal = Goal(runs_of(rows, counted, chunk), scaling.gain(channels), float(size))
    mean, scale, chosen = jitted(model, minimise_bound, 0, 1)(
        horizon, chunk, noise_key, prior, prior_scale, goal, steps
    )
    scales = tuple(SCALES[np.asarray(chosen)].tolist()) if prior_scale is None else prior_scale
    return Posterior(
        mean, scale, prior, scales, first, model, horizon, fingerprint(path.values), scaling
    )


class Goal(NamedTuple):
    """The bound to minimise."""

    runs: Runs
    gain: Any  # on each channel's error
    size: Any


class _State(NamedTuple):
    shift: Array  # of the mean, in units of the prior's scale
    log_ratio: Array  # of the posterior's scale to the prior's
    log_scales: Array  # the prior's, for each array of weights
    logit: Array  # of t


def minimise_bound(
    model: Model,
    horizon: int,
    chunk: int,
    key: PRNGKeyArray,
    prior: Params,
    prior_scale: Any,
    goal: Goal,
    steps: Any,
) -> tuple[Params, Params, Array]:
    """The posterior's mean and scale. Safe under `vmap`.

    With no `prior_scale`, the last result holds the place in `SCALES` of each array's.
    """
    centre, unravel = ravel_pytree(prior)
    sizes = [leaf.size for leaf in jax.tree.leaves(prior)]
    grid = jnp.asarray(np.log(SCALES), centre.dtype)

    def spread(log_scales: Array) -> Any:
        if prior_scale is not None:
            return prior_scale
        scales = jnp.exp(log_scales)
        return jnp.concatenate([jnp.full(size, scales[at]) for at, size in enumerate(sizes)])

    def objective(state: _State, key: PRNGKeyArray, leak: Array) -> Array:
        noise_key, start_key = jax.random.split(key)
        noise = jnp.exp(state.log_ratio) * jax.random.normal(noise_key, centre.shape, centre.dtype)
        params = unravel(centre + spread(state.log_scales) * (state.shift + noise))
        errors = random_run(model, horizon, chunk, start_key, params, goal.runs)[1]
        errors *= goal.gain[: errors.shape[1]]
        rate = TOP_RATE * jax.nn.sigmoid(state.logit)
        kl = jnp.sum((state.shift**2 + jnp.expm1(2 * state.log_ratio)) / 2 - state.log_ratio)
        growth = goal.runs.factor * jnp.mean(jnp.log1p(-rate * clipped_loss(errors)))
        # An error beyond the cap has no gradient, so a model that starts there would stay there.
        beyond = jnp.mean(jnp.log(jnp.maximum(jnp.sum(errors**2, axis=1) / CAP**2, 1)))
        bound = -jnp.expm1(growth - (kl - math.log(_DELTA)) / goal.size) / rate
        return bound + leak * beyond

    adam = optax.scale_by_adam(b2=0.99)  # gradients shrink with the noise, so forget them soon
    first_rate = _SEARCH_STEP if prior_scale is None else _STEP

    def update(step: Array, carry: tuple[_State, Any]) -> tuple[_State, Any]:
        state, moments = carry
        progress = (step / steps).astype(centre.dtype)
        leak = jnp.maximum(1 - 2 * progress, 0)
        gradient = jax.grad(objective)(state, jax.random.fold_in(key, step), leak)
        direction, moments = adam.update(gradient, moments)
        rate = first_rate * (1 + jnp.cos(jnp.pi * progress)) / 2
        state = jax.tree.map(lambda x, d: x - rate * d, state, direction)
        return state._replace(log_scales=state.log_scales.clip(grid[0], grid[-1])), moments

    zeros, scales = jnp.zeros_like(centre), jnp.full(len(sizes), math.log(_FIRST_SCALE), grid.dtype)
    state = _State(zeros, zeros, scales, jnp.zeros((), centre.dtype))
    state, _ = jax.lax.fori_loop(0, steps, update, (state, adam.init(state)))
    chosen = jnp.abs(state.log_scales[:, None] - grid).argmin(axis=1)
    # The spread follows the prior to the grid, since a ratio costs something for every weight.
    scale = spread(grid[chosen]) * jnp.exp(state.log_ratio)
    return unravel(centre + spread(state.log_scales) * state.shift), unravel(scale), chosen


def _prior(key: PRNGKeyArray, model: Model, prefix: np.ndarray, training: Training) -> Params:
    """The prior's mean, from the rows of the prefix alone."""
    if not len(prefix):
        return jitted(model, _initialise, 1)(key, prefix.shape[1])
    # Padding saves compiling, but would count in the size of an automatic validation set.
    seen = prefix if training.validation_size is AUTO else padded(prefix, np.nan)
    fitted = jitted(model, _fit)(key, seen, training)
    if fitted.diverged:
        raise SettingsError("Training the prior diverged. Lower the learning rate.")
    return fitted.params


def _fit(model: Model, key: PRNGKeyArray, values: Any, training: Training) -> Any:
    return fit(key, model, values, training)


def _initialise(model: Model, key: PRNGKeyArray, channels: int) -> Params:
    return initialise(key, model, channels)
