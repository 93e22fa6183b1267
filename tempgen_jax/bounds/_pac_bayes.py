"""PAC-Bayes certificates for a randomised forecaster.

For a fixed t in (0, 1), and for all distributions Q over the weights at once,

    risk(Q) <= (1 - exp(E_Q mean ln(1 - t loss) - (KL + ln(1 / delta)) / size)) / t.

The expectation over Q is bounded by Monte Carlo. docs/proofs/pac-bayes.md has the proofs.
"""

import dataclasses
import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from tempgen_jax import _checks, _random
from tempgen_jax.bounds import _losses, _posterior
from tempgen_jax.bounds._holdout import Holdout, Layout
from tempgen_jax.bounds._inequalities import Evidence, betting
from tempgen_jax.bounds._posterior import TOP_RATE, Posterior
from tempgen_jax.bounds._result import Bound
from tempgen_jax.bounds._statements import blocking_terms, mixing_assumptions
from tempgen_jax.errors import NotCovered, SettingsError
from tempgen_jax.mixing import Mixing
from tempgen_jax.models import Model, Params

RUN = 64  # consecutive windows that one draw is scored on
MONTE_CARLO_SHARE = 0.04  # of delta

_DRAWS, _DRAWS_AT_ONCE = 2**14, 16
_TUNING = 32  # one draw in this many picks t from the grid, and is then thrown away
_GRID = 6
_GUESSED_KL = 0.5  # when a pilot picks t; it affects only tightness


class Draws(NamedTuple):
    """Independent weights, each scored on one random run of the `windows` windows."""

    starts: np.ndarray  # uniform on 1 - RUN, ..., windows - 1, so each window is as likely
    losses: np.ndarray  # (draws, RUN); those that overhang an end mean nothing
    windows: int

    def means(self, scores: np.ndarray, used: np.ndarray) -> tuple[np.ndarray, float]:
        """A number in [0, 1] for each draw, and a factor.

        The expectation of their product is that of the mean score on the `used` windows.
        """
        counted = np.zeros(self.windows + 2 * RUN, bool)
        counted[used + RUN] = True
        runs = np.lib.stride_tricks.sliding_window_view(counted, RUN)[self.starts + RUN]
        return (scores * runs).mean(axis=1), (self.windows + RUN - 1) / len(used)

    def part(self, rows: slice) -> "Draws":
        """Some of the draws."""
        return Draws(self.starts[rows], self.losses[rows], self.windows)


class Outcome(NamedTuple):
    """A bound and the numbers behind it."""

    value: float
    without_margin: float  # if the Monte-Carlo mean were exact
    rate: float
    rates: int


def inequality(score: Any, budget: float, rate: Any) -> Any:
    """The bound on the risk, from the mean of `scores` and (KL + ln(1 / delta)) / size."""
    return -np.expm1(np.minimum(score, 1) * np.log1p(-rate) - budget) / rate


def scores(losses: np.ndarray, rate: Any) -> np.ndarray:
    """ln(1 - t loss) / ln(1 - t), which lies between 0 and the loss."""
    return np.minimum(np.log1p(-rate * losses) / np.log1p(-rate), 1)


def evaluate(
    draws: Draws, kl: float, layout: Layout, delta: float, pilot: np.ndarray | None
) -> Outcome:
    """The bound. `delta` is the whole failure probability, and `pilot` comes from the prefix."""
    worth, used = layout.blocking, layout.dropped + layout.blocking.indices
    left = delta * (1 - MONTE_CARLO_SHARE) - layout.gap_failure - worth.failure
    # Below this a rate is too timid even for the largest variance that a loss can have.
    low = min(math.sqrt(-2 * math.log(left) / worth.blocks), TOP_RATE / 2)
    if pilot is None:
        rates = np.geomspace(low, TOP_RATE, _GRID)
    else:
        rates = np.geomspace(low, TOP_RATE, 24)
        guess = np.array([scores(pilot, rate).mean() for rate in rates]) + worth.slack
        guess = inequality(guess, (_GUESSED_KL - math.log(left)) / worth.blocks, rates)
        rates = rates[[guess.argmin()]]
    budget = (kl + math.log(len(rates) / left)) / worth.blocks

    def estimate(draws: Draws, rate: float) -> tuple[float, np.ndarray, float]:
        means, factor = draws.means(scores(draws.losses, rate), used)
        return inequality(factor * means.mean() + worth.slack, budget, rate), means, factor

    tuning = len(draws.starts) // _TUNING
    rate = float(min(rates, key=lambda rate: estimate(draws.part(slice(tuning)), rate)[0]))
    plain, means, factor = estimate(draws.part(slice(tuning, None)), rate)
    upper = betting(Evidence(means, len(means), 0.0, delta * MONTE_CARLO_SHARE, None))
    value = inequality(factor * upper + worth.slack, budget, rate)
    return Outcome(min(1.0, float(value)), min(1.0, float(plain)), rate, len(rates))


def draw_errors(
    model: Model,
    horizon: int,
    count: int,
    key: PRNGKeyArray,
    mean: Params,
    scale: Params,
    values: Array,
    windows: Any,
) -> tuple[Array, Array]:
    """The start and the errors of each of `count` draws. Safe under `vmap`."""
    values = jnp.pad(values, ((RUN, RUN), (0, 0)))

    def one(key: PRNGKeyArray) -> tuple[Array, Array]:
        weight_key, start_key = jax.random.split(key)
        start = jax.random.randint(start_key, (), 1 - RUN, windows, jnp.int32)
        params = _posterior.draw(weight_key, mean, scale)
        return start, _posterior.run_errors(model, horizon, params, values, start + RUN, RUN)

    with jax.default_matmul_precision("highest"):
        return jax.lax.map(one, jax.random.split(key, count), batch_size=_DRAWS_AT_ONCE)


def certify_posterior(
    data: Any,
    model: Model,
    posterior: Posterior,
    *,
    mixing: Mixing,
    horizon: int,
    loss: _losses.Loss,
    delta: float,
    route: str,
    key: PRNGKeyArray | None,
    slower: tuple[int, ...],
) -> Bound:
    """The certificate of `posterior`, from the whole path that it was fitted on."""
    delta = _checks.real("delta", delta, above=0, below=1)
    window = _check(model, posterior, horizon)
    rows = _losses.checked_values(data, window)
    if _posterior.fingerprint(rows) != posterior.fingerprint:
        raise NotCovered(
            "These are not the values that the posterior was fitted on, so its prior may have "
            "seen any of them. Pass the whole of that path. To certify on other data, fix one "
            "draw, posterior.sample(key), and pass it as params."
        )
    prefix, later = rows[: posterior.prefix], rows[posterior.prefix :]
    outputs = _losses.output_count(model, posterior.mean, rows.shape[1])
    pilot, trained, kl = None, "before" if len(prefix) else "elsewhere", posterior.kl
    _losses.check_bounded(loss)
    if not math.isfinite(kl):
        raise NotCovered("The posterior's weights are not finite. Scale the values, and fit again.")
    if len(prefix):
        pilot = _losses.window_losses(model, posterior.prior_mean, prefix, horizon, loss)

    def layout_for(mixing: Mixing) -> Layout:
        left = delta * (1 - MONTE_CARLO_SHARE)
        holdout = Holdout(mixing, window, left, "betting", route, trained, window + 1, pilot)
        return holdout.layout(len(later) - window)

    def if_slower(factor: int) -> float:
        try:
            return evaluate(draws, kl, layout_for(mixing.slower(factor)), delta, pilot).value
        except NotCovered:
            return 1.0

    layout = layout_for(mixing)
    draws = _draws(jax.random.key(0) if key is None else key, posterior, later, window, loss)
    found = evaluate(draws, kl, layout, delta, pilot)
    means, factor = draws.means(draws.losses, layout.dropped + layout.blocking.indices)
    terms = {
        "mean loss of the draws": float(factor * means.mean()),
        "KL": kl,
        "t": found.rate,
        "values of t paid for": found.rates,
        "draws": len(draws.starts),
        "Monte-Carlo margin": found.value - found.without_margin,
        "delta spent on Monte Carlo": delta * MONTE_CARLO_SHARE,
        "rows of the prior": posterior.prefix,
        "windows dropped for the gap": layout.dropped,
        "delta spent on the gap": layout.gap_failure,
        **blocking_terms(layout.blocking, window),
    }
    seen = f"the first {len(prefix):,} rows at most" if len(prefix) else "none of these values"
    assumptions = (
        *mixing_assumptions(mixing, layout.blocking, window),
        "The weights are drawn afresh from the posterior, and the risk is the mean over draws.",
        f"The model, the prior's settings, any scaling and this call's settings depend on {seen}.",
    )
    bound = Bound(
        found.value,
        f"PAC-Bayes, by the {layout.blocking.route} route",
        "risk",
        delta,
        mixing.label,
        terms,
        assumptions,
    )
    return dataclasses.replace(
        bound,
        trivial_risk=float(_losses.trivial_losses(later, window, outputs, loss).mean()),
        slower={factor: if_slower(factor) for factor in slower},
    )


def _check(model: Model, posterior: Posterior, horizon: int) -> int:
    if model != posterior.model:
        raise SettingsError("The posterior was fitted for another model. Pass posterior.model.")
    if horizon != posterior.horizon:
        raise SettingsError(
            f"The posterior was fitted for another horizon. Pass horizon={posterior.horizon}."
        )
    return model.receptive_field + horizon - 1


def _draws(
    key: PRNGKeyArray, posterior: Posterior, rows: np.ndarray, window: int, loss: _losses.Loss
) -> Draws:
    (key,) = _random.streams(key, ("certificate",))  # apart from training's, even from one key
    windows = len(rows) - window
    starts, errors = _posterior.compiled(draw_errors, posterior.model, 0, 1)(
        posterior.horizon,
        _DRAWS,
        key,
        posterior.mean,
        posterior.scale,
        _posterior.padded(rows),
        windows,
    )
    losses = _losses.losses_of(np.asarray(errors, np.float64).reshape(_DRAWS * RUN, -1), loss)
    return Draws(np.asarray(starts), losses.reshape(_DRAWS, RUN), windows)
