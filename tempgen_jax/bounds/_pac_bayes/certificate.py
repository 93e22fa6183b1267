"""The certificate of a `Posterior`, from the path that it was fitted on."""

import math
from typing import Any

import jax
import numpy as np
from jaxtyping import PRNGKeyArray

from tempgen_jax import _checks, _random
from tempgen_jax._windows import reach_of
from tempgen_jax.bounds import _losses
from tempgen_jax.bounds._holdout.certificate import Holdout, Tiling
from tempgen_jax.bounds._holdout.trivial import beside_zero
from tempgen_jax.bounds._pac_bayes.inequality import (
    MONTE_CARLO_SHARE,
    RUN,
    Draws,
    draw_errors,
    evaluate,
)
from tempgen_jax.bounds._pac_bayes.posterior import Posterior, fingerprint
from tempgen_jax.bounds._pac_bayes.rows import padded
from tempgen_jax.bounds._refutation import refutation
from tempgen_jax.bounds._result import Bound
from tempgen_jax.bounds._statements import if_slower, mixing_assumptions
from tempgen_jax.errors import NotCovered, SettingsError
from tempgen_jax.mixing import Mixing, Route
from tempgen_jax.models import Model, jitted

_DRAWS = 2**14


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
    _check(model, posterior, horizon)
    reach = reach_of(model.receptive_field, horizon)
    rows = _losses.checked_values(data, reach)
    prefix, later = _parts(posterior, rows)
    pilot, trained, kl = None, "before" if len(prefix) else "elsewhere", posterior.kl
    _losses.check_bounded(loss)
    if not math.isfinite(kl):
        raise NotCovered("The posterior's weights are not finite. Scale the values, and fit again.")
    _losses.check_window(model, posterior.sample(jax.random.key(0)), rows, horizon)
    if len(prefix):
        pilot = _losses.window_losses(model, posterior.prior_mean, prefix, horizon, loss)

    def tiling_for(mixing: Mixing) -> Tiling:
        left = delta * (1 - MONTE_CARLO_SHARE)
        holdout = Holdout(mixing, reach, left, "betting", route, trained, reach + 1, pilot)
        return holdout.tiling(len(later) - reach)

    tiling = tiling_for(mixing)
    draws = _draws(jax.random.key(0) if key is None else key, posterior, later, reach, loss)
    found = evaluate(draws, kl, tiling, delta, pilot)
    means, factor = draws.means(draws.losses, tiling.used)
    terms = {
        "mean loss of the draws": float(factor * means.mean()),
        "KL": kl,
        "t": found.rate,
        "values of t paid for": found.rates,
        "draws": len(draws.starts),
        "Monte-Carlo margin": found.value - found.without_margin,
        "delta spent on Monte Carlo": delta * MONTE_CARLO_SHARE,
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
            mixing, lambda slow: evaluate(draws, kl, tiling_for(slow), delta, pilot).value
        ),
        refuted=refutation(mixing, reach, {"the losses": losses}, rows),
    )
    trivial = _losses.trivial_losses(model, posterior.mean, later, reach, loss)
    return beside_zero(bound, trivial, mixing, route)


def _check(model: Model, posterior: Posterior, horizon: int) -> None:
    if model != posterior.model:
        raise SettingsError("The posterior was fitted for another model. Pass posterior.model.")
    if horizon != posterior.horizon:
        raise SettingsError(
            f"The posterior was fitted for another horizon. Pass horizon={posterior.horizon}."
        )


def _parts(posterior: Posterior, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows that the prior saw, and the rest."""
    if fingerprint(rows) != posterior.fingerprint:
        raise NotCovered(
            "These are not the values that the posterior was fitted on, so its prior may have "
            "seen any of them. Pass the whole of that path. To certify on other data, fix one "
            "draw, posterior.sample(key), and pass it as params."
        )
    return rows[: posterior.prefix], rows[posterior.prefix :]


def _draws(
    key: PRNGKeyArray, posterior: Posterior, rows: np.ndarray, reach: int, loss: _losses.Loss
) -> Draws:
    (key,) = _random.streams(key, ("certificate",))  # apart from training's, even from one key
    windows = len(rows) - reach
    starts, errors = jitted(posterior.model, draw_errors, 0, 1)(
        posterior.horizon,
        _DRAWS,
        key,
        posterior.mean,
        posterior.scale,
        padded(rows),
        windows,
    )
    losses = _losses.losses_of(np.asarray(errors, np.float64).reshape(_DRAWS * RUN, -1), loss)
    return Draws(np.asarray(starts), losses.reshape(_DRAWS, RUN), windows)
