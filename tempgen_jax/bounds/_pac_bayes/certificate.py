"""The certificate of a `Posterior`'s true risk, under a mixing rate."""

import functools
import math
from typing import Any

import numpy as np
from jaxtyping import PRNGKeyArray

from tempgen_jax import _checks
from tempgen_jax._windows import reach_of
from tempgen_jax.bounds import _losses
from tempgen_jax.bounds._holdout.certificate import Holdout, Tiling
from tempgen_jax.bounds._holdout.trivial import beside_zero
from tempgen_jax.bounds._inequalities import PILOT_RATES, rate_mesh
from tempgen_jax.bounds._pac_bayes.inequality import (
    Draws,
    Outcome,
    Terms,
    draws_of,
    evaluate,
    inequality,
    scores,
)
from tempgen_jax.bounds._pac_bayes.posterior import Posterior, checked_path
from tempgen_jax.bounds._refutation import refutation
from tempgen_jax.bounds._result import Bound
from tempgen_jax.bounds._statements import if_slower, mixing_assumptions
from tempgen_jax.errors import NotCovered, SettingsError
from tempgen_jax.mixing import Mixing, Route
from tempgen_jax.models import Model

MONTE_CARLO_SHARE = 0.04  # of delta

_DRAWS = 2**14
_RATES = 6
_GUESSED_KL = 0.5  # when a pilot picks t; it affects only tightness


def certify_posterior(
    data: Any,
    model: Model,
    posterior: Posterior,
    *,
    mixing: Mixing,
    horizon: int,
    loss: _losses.Loss,
    delta: float,
    route: Route,
    key: PRNGKeyArray | None,
) -> Bound:
    """The certificate of `posterior`, from the whole path that it was fitted on."""
    delta = _checks.probability("delta", delta)
    if horizon != posterior.horizon:
        raise SettingsError(
            f"The posterior was fitted for another horizon. Pass horizon={posterior.horizon}."
        )
    if posterior.scaling.changes:
        raise NotCovered(
            "This posterior has a cap or a scaling of its own, which only tg.bounds.martingale "
            "covers. For tg.certify, scale the values yourself and give fit_posterior mixing=."
        )
    reach = reach_of(model.receptive_field, horizon)
    _losses.checked_values(data, reach)
    _losses.check_bounded(loss)
    rows = checked_path(model, posterior, data).values
    prefix, later = rows[: posterior.prefix], rows[posterior.prefix :]
    pilot, trained, kl = None, "before" if len(prefix) else "elsewhere", posterior.kl
    if len(prefix):
        pilot = _losses.window_losses(model, posterior.prior_mean, prefix, horizon, loss)

    def tiling_for(mixing: Mixing) -> Tiling:
        left = delta * (1 - MONTE_CARLO_SHARE)
        holdout = Holdout(mixing, reach, left, "betting", route, trained, reach + 1, pilot)
        return holdout.tiling(len(later) - reach)

    tiling = tiling_for(mixing)
    every = np.ones(len(later) - reach, bool)
    score = functools.partial(_losses.losses_of, loss=loss)
    draws = draws_of(key, posterior, later, every, _DRAWS, score)
    found = outcome(draws, kl, tiling, delta, pilot)
    terms = {
        **found.terms(kl),
        "rows of the prior": posterior.prefix,
        **tiling.terms(reach),
    }
    seen = f"the first {len(prefix):,} rows at most" if len(prefix) else "none of these values"
    assumptions = (
        *mixing_assumptions(mixing, tiling.blocking, reach),
        "The weights are drawn afresh from the posterior, and the risk is the mean over draws.",
        "The prefix's length, the receptive field, the horizon and this call's settings were fixed "
        "before any of these values were seen.",
        f"The rest of the model, the prior's other settings and any scaling depend on {seen}.",
    )
    losses = _losses.window_losses(model, posterior.mean, later, horizon, loss)
    bound = Bound(
        found.value,
        f"PAC-Bayes, by the {tiling.blocking.route} route",
        "risk",
        delta,
        mixing.label,
        terms,
        assumptions,
        slower=if_slower(
            mixing, lambda slow: outcome(draws, kl, tiling_for(slow), delta, pilot).value
        ),
        refuted=refutation(mixing, reach, {"the losses": losses}, rows),
    )
    trivial = _losses.trivial_losses(model, posterior.mean, later, reach, loss)
    return beside_zero(bound, trivial, mixing, route)


def outcome(
    draws: Draws, kl: float, tiling: Tiling, delta: float, pilot: np.ndarray | None
) -> Outcome:
    """The bound. `delta` is the whole failure probability, and `pilot` comes from the prefix."""
    worth, left = tiling.blocking, tiling.left(delta * (1 - MONTE_CARLO_SHARE))
    rates = rate_mesh(left, worth.blocks, _RATES if pilot is None else PILOT_RATES)
    if pilot is not None:
        guess = np.array([scores(pilot, rate).mean() for rate in rates]) + worth.slack
        guess = inequality(guess, (_GUESSED_KL - math.log(left)) / worth.blocks, rates)
        rates = rates[[guess.argmin()]]
    terms = Terms(tiling.used, worth.blocks, rates, left, worth.slack)
    return evaluate(draws, kl, terms, delta * MONTE_CARLO_SHARE)
