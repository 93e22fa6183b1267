"""The PAC-Bayes inequality for a randomised forecaster, and its Monte-Carlo estimate.

For a fixed t in (0, 1), and for all distributions Q over the weights at once,

    risk(Q) <= (1 - exp(E_Q mean ln(1 - t loss) - (KL + ln(1 / delta)) / size)) / t.

The expectation over Q is bounded by Monte Carlo. docs/proofs/pac-bayes.md has the proofs.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from tempgen_jax import _random
from tempgen_jax.bounds._inequalities import Evidence, betting
from tempgen_jax.bounds._pac_bayes.posterior import Posterior, draw
from tempgen_jax.bounds._pac_bayes.rows import Runs, random_run, runs_of
from tempgen_jax.models import Model, Params, jitted

RUN = 64  # consecutive windows that one draw is scored on
BATCH = 2**12  # draws in one call of a program

_DRAWS_AT_ONCE = 16
_TUNING = 32  # one draw in this many picks t and the bet, and is then thrown away


class Draws(NamedTuple):
    """Independent weights, each scored on one random run of the `windows` windows."""

    starts: np.ndarray  # uniform on the `places` from which a run meets a counted window
    losses: np.ndarray  # (draws, RUN); those of other windows, or beyond an end, mean nothing
    windows: int
    places: int

    def means(self, scores: np.ndarray, used: np.ndarray) -> tuple[np.ndarray, float]:
        """A number in [0, 1] for each draw, and a factor.

        The expectation of their product is that of the mean score on the `used` windows.
        """
        counted = np.zeros(self.windows + 2 * RUN, bool)
        counted[used + RUN] = True
        runs = np.lib.stride_tricks.sliding_window_view(counted, RUN)[self.starts + RUN]
        return (scores * runs).mean(axis=1), self.places / len(used)

    def part(self, rows: slice) -> "Draws":
        """Some of the draws."""
        return self._replace(starts=self.starts[rows], losses=self.losses[rows])


class Terms(NamedTuple):
    """What a theorem says that the windows are worth."""

    used: np.ndarray
    size: float
    rates: np.ndarray  # the values of t to choose from, each of which is paid for
    delta: float  # what is left for the inequality
    slack: float = 0.0

    def budget(self, kl: float) -> float:
        """(KL + ln(1 / delta)) / size, with delta split over the rates."""
        return (kl + float(np.log(len(self.rates) / self.delta))) / self.size


class Outcome(NamedTuple):
    """A bound and the numbers behind it."""

    value: float
    without_margin: float  # if the Monte-Carlo mean were exact
    rate: float
    rates: int
    loss: float  # of the draws, on the windows that are used
    draws: int
    delta: float  # spent on Monte Carlo

    def terms(self, kl: float) -> dict[str, float]:
        """Its numbers, for `Bound.terms`."""
        return {
            "mean loss of the draws": self.loss,
            "KL": kl,
            "t": self.rate,
            "values of t paid for": self.rates,
            "draws": self.draws,
            "Monte-Carlo margin": self.value - self.without_margin,
            "delta spent on Monte Carlo": self.delta,
        }


def inequality(score: Any, budget: float, rate: Any) -> Any:
    """The bound on the risk, from the mean of `scores` and (KL + ln(1 / delta)) / size."""
    return -np.expm1(np.minimum(score, 1) * np.log1p(-rate) - budget) / rate


def scores(losses: np.ndarray, rate: Any) -> np.ndarray:
    """ln(1 - t loss) / ln(1 - t), which lies between 0 and the loss."""
    return np.minimum(np.log1p(-rate * losses) / np.log1p(-rate), 1)


def evaluate(draws: Draws, kl: float, terms: Terms, delta: float) -> Outcome:
    """The bound, if `delta` is spent on Monte Carlo."""
    budget, tuning = terms.budget(kl), len(draws.starts) // _TUNING
    pilot, rest = draws.part(slice(tuning)), draws.part(slice(tuning, None))
    unseen = -np.log(delta) / len(rest.starts)  # the least margin, which a high t magnifies

    def means_of(draws: Draws, rate: float) -> tuple[np.ndarray, float]:
        return draws.means(scores(draws.losses, rate), terms.used)

    def guess(rate: float) -> float:
        means, factor = means_of(pilot, rate)
        return inequality(factor * (means.mean() + unseen) + terms.slack, budget, rate)

    rate = float(min(terms.rates, key=guess))
    means, factor = means_of(rest, rate)
    upper = betting(Evidence(means, len(means), 0.0, delta, means_of(pilot, rate)[0]))
    value, plain = inequality(factor * np.array([upper, means.mean()]) + terms.slack, budget, rate)
    loss = float(factor * draws.means(draws.losses, terms.used)[0].mean())
    value, plain = min(1.0, float(value)), min(1.0, float(plain))
    return Outcome(value, plain, rate, len(terms.rates), loss, len(draws.starts), delta)


def draws_of(
    key: PRNGKeyArray | None,
    posterior: Posterior,
    rows: np.ndarray,
    counted: np.ndarray,
    count: int,
    loss: Callable[[np.ndarray], np.ndarray],
) -> Draws:
    """At least `count` draws, in whole batches. `loss` takes the errors on each window."""
    # A stream apart from training's, even from one key.
    key = _random.stream(jax.random.key(0) if key is None else key, "certificate")
    runs, starts, losses = runs_of(rows, counted, RUN), [], []
    given = jax.device_put((posterior.mean, posterior.scale, runs))
    batch = jitted(posterior.model, draw_errors, 0, 1)
    for each in jax.random.split(key, -(-count // BATCH)):
        start, errors = batch(posterior.horizon, BATCH, each, *given)
        starts.append(start)
        losses.append(loss(np.asarray(errors, np.float64).reshape(BATCH * RUN, -1)))
    return Draws(np.concatenate(starts), np.reshape(losses, (-1, RUN)), len(counted), runs.number)


def draw_errors(
    model: Model,
    horizon: int,
    count: int,
    key: PRNGKeyArray,
    mean: Params,
    scale: Params,
    runs: Runs,
) -> tuple[Array, Array]:
    """The start and the errors of each of `count` draws. Safe under `vmap`."""

    def one(key: PRNGKeyArray) -> tuple[Array, Array]:
        weight_key, start_key = jax.random.split(key)
        return random_run(model, horizon, RUN, start_key, draw(weight_key, mean, scale), runs)

    with jax.default_matmul_precision("highest"):
        return jax.lax.map(one, jax.random.split(key, count), batch_size=_DRAWS_AT_ONCE)
