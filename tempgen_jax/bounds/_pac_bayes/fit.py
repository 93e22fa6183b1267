"""Train a posterior to minimise its own PAC-Bayes bound."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Float, PRNGKeyArray
from numpy.typing import ArrayLike

from tempgen_jax import _checks, _random
from tempgen_jax._settings import AUTO
from tempgen_jax._windows import reach_of
from tempgen_jax.bounds._inequalities import TOP_RATE
from tempgen_jax.bounds._losses import check_window, checked_values
from tempgen_jax.bounds._pac_bayes.posterior import Posterior, fingerprint
from tempgen_jax.bounds._pac_bayes.rows import padded, run_errors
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
from tempgen_jax.training import Training, as_training, clipped_loss, fit

_PRIOR_TRAINING = Training(steps=300, learning_rate=0.01, schedule="cosine", weight_decay=0.3)
_LEARNT_SCALE, _DATA_FREE_SCALE = 0.005, 0.2
_DELTA = 0.05  # in the objective only, where it barely moves the minimum
_STEP = 0.03  # Adam's, in units of the prior's scale


def fit_posterior(
    key: PRNGKeyArray,
    model: ModelLike,
    values: ArrayLike,
    training: Training | None = None,
    *,
    mixing: MixingLike,
    prefix: float = 0.15,
    prior_scale: float | None = None,
    steps: int = 500,
    route: Route = "auto",
) -> Posterior:
    """Train a randomised forecaster that `certify` can vouch for with no held-out data.

    The prior is centred on a model trained on the first rows. The posterior Q starts there, and
    minimises over Q and t, on every window of `values` and with the loss min(1, err^2 / 4),

        (1 - exp(E_Q mean ln(1 - t loss) - (KL + ln(1 / delta)) / size)) / t.

    Fix `prefix`, the model's receptive field and the horizon before you see any of the values: they
    decide which windows the bound counts. The rest of the model, `training` and `prior_scale` may
    depend on the prefix, but on no later row.

    Args:
        key: Decides the initial weights and all the noise of training.
        model: A built-in model, or any Linen module with a `receptive_field`.
        values: An unbroken path, oldest first. Any scaling may depend only on the prefix.
        training: How the prior's mean is trained. Its `horizon` and `chunk` serve the posterior
            too. Default: 300 steps of Adam, from 0.01 on a cosine, with weight decay 0.3
            and early stopping.
        mixing: A process, or a `Mixing`. It gives the effective size in the objective.
        prefix: The share of the rows that the prior is learnt on. With 0 the prior is data-free,
            centred on the initial weights.
        prior_scale: The prior's standard deviation. Default: 0.005, or 0.2 if it is data-free.
        steps: The posterior's training steps.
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
    if not isinstance(training.horizon, int) or training.horizon < 1:
        raise NotCovered("A posterior covers one lead. Give training a horizon of 1 or more.")
    model = as_model(model)
    reach = reach_of(check_model(model), training.horizon)
    rows = checked_values(values, reach)
    if not jax.tree.leaves(weight_shapes(model, rows.shape[1])):
        raise NotCovered(
            f"{kind(model)} has no weights to draw. Give it to tg.certify with params={{}}."
        )
    share = _checks.real("prefix", prefix, at_least=0, below=1)
    first, steps = math.ceil(round(share * len(rows), 6)), _checks.whole("steps", steps, 1, 2**30)
    prior_reach = reach_of(training.context or model.receptive_field, training.horizon)
    if share and not prior_reach < first < len(rows) - reach:
        raise SettingsError(
            f"A prefix of {first:,} of the {len(rows):,} rows leaves no complete window on one "
            "side. Change prefix, use more data, or set prefix=0 for a data-free prior."
        )
    if prior_scale is None:
        prior_scale = _LEARNT_SCALE if first else _DATA_FREE_SCALE
    prior_scale = _checks.real("prior_scale", prior_scale, at_least=1e-6, at_most=1e3)
    size = blocking(mixing, len(rows) - first - reach, window=reach, route=route).blocks

    check_window(model, None, rows, training.horizon)

    prior_key, noise_key = _random.streams(key, ("prior", "posterior"))
    if first:
        # Padding saves compiling, but would count in the size of an automatic validation set.
        automatic = training.validation_size is AUTO
        seen = rows[:first].astype(np.float32) if automatic else padded(rows[:first], np.nan)
        fitted = jitted(model, _fit)(prior_key, seen, training)
        if fitted.diverged:
            raise SettingsError("Training the prior diverged. Lower the learning rate.")
        prior = fitted.params
    else:
        prior = jitted(model, _initialise, 1)(prior_key, rows.shape[1])
    chunk = min(training.chunk, len(rows) - reach)
    mean, scale = jitted(model, minimise_bound, 0, 1)(
        training.horizon, chunk, noise_key, prior, prior_scale, padded(rows), len(rows), size, steps
    )
    horizon = training.horizon
    return Posterior(mean, scale, prior, prior_scale, first, model, horizon, fingerprint(rows))


def minimise_bound(
    model: Model,
    horizon: int,
    chunk: int,
    key: PRNGKeyArray,
    prior: Params,
    prior_scale: Any,
    values: Float[Array, "time channels"],
    length: Any,
    size: Any,
    steps: Any,
) -> tuple[Params, Params]:
    """The posterior's mean and scale, from the first `length` rows. Safe under `vmap`."""
    centre, unravel = ravel_pytree(prior)
    reach = reach_of(model.receptive_field, horizon)

    def objective(state: tuple[Array, Array, Array], key: PRNGKeyArray) -> Array:
        shift, log_scale, logit = state  # the first two in units of the prior's scale
        noise_key, start_key = jax.random.split(key)
        noise = jax.random.normal(noise_key, centre.shape, centre.dtype)
        params = unravel(centre + prior_scale * (shift + jnp.exp(log_scale) * noise))
        # A run that overhangs an end is moved inside, so that the ends are not neglected.
        start = jax.random.randint(start_key, (), 1 - chunk, length - reach, jnp.int32)
        start = jnp.clip(start, 0, length - reach - chunk)
        errors = run_errors(model, horizon, params, values, start, chunk)
        rate = TOP_RATE * jax.nn.sigmoid(logit)
        kl = jnp.sum((shift**2 + jnp.expm1(2 * log_scale)) / 2 - log_scale)
        growth = jnp.mean(jnp.log1p(-rate * clipped_loss(errors)))
        return -jnp.expm1(growth - (kl - math.log(_DELTA)) / size) / rate

    adam = optax.scale_by_adam()

    def update(step: Array, carry: tuple[Any, Any]) -> tuple[Any, Any]:
        state, moments = carry
        gradient = jax.grad(objective)(state, jax.random.fold_in(key, step))
        direction, moments = adam.update(gradient, moments)
        rate = (_STEP * (1 + jnp.cos(jnp.pi * step / steps)) / 2).astype(centre.dtype)
        return jax.tree.map(lambda x, d: x - rate * d, state, direction), moments

    state = (jnp.zeros_like(centre), jnp.zeros_like(centre), jnp.zeros((), centre.dtype))
    (shift, log_scale, _), _ = jax.lax.fori_loop(0, steps, update, (state, adam.init(state)))
    return unravel(centre + prior_scale * shift), unravel(prior_scale * jnp.exp(log_scale))


def _fit(model: Model, key: PRNGKeyArray, values: Any, training: Training) -> Any:
    return fit(key, model, values, training)


def _initialise(model: Model, key: PRNGKeyArray, channels: int) -> Params:
    return initialise(key, model, channels)
