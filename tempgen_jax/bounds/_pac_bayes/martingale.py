"""A bound on a `Posterior`'s risk over its training rows, each given its past.

It is the inequality of `certify` with one effective sample for every `horizon` targets, whatever
the dependence. docs/proofs/martingale.md has the proof.
"""

import math

import jax
import numpy as np
from jaxtyping import PRNGKeyArray
from numpy.typing import ArrayLike

from tempgen_jax import _checks
from tempgen_jax._display import brief, counted
from tempgen_jax._windows import reach_of
from tempgen_jax.bounds import _losses
from tempgen_jax.bounds._inequalities import TOP_RATE
from tempgen_jax.bounds._pac_bayes.inequality import (
    BATCH,
    RUN,
    Terms,
    draws_of,
    evaluate,
    inequality,
    scores,
)
from tempgen_jax.bounds._pac_bayes.path import counted_windows, scaled_by_all_rows
from tempgen_jax.bounds._pac_bayes.posterior import Posterior, checked_path
from tempgen_jax.bounds._pac_bayes.rows import patched
from tempgen_jax.bounds._result import Bound, rounded_up
from tempgen_jax.data import Series
from tempgen_jax.models import ModelLike, as_model

# Not by the number of targets, which holes may make depend on the values.
RATES = np.geomspace(0.005, TOP_RATE, 24)
MONTE_CARLO_SHARE = 0.5  # of delta, which costs little beside a KL of tens of nats

# m draws leave a margin of up to 12 / m, since a rare bad one may go unseen. This makes it 2%.
_DRAWS_BY_BOUND = 600
_FEWEST_DRAWS, _MOST_DRAWS = 2 * BATCH, 2**17
_MOST_WORK = 2**36  # draws times weights times rows
_MANY_CAPPED = 0.25


def martingale(
    model: ModelLike,
    posterior: Posterior,
    values: ArrayLike | Series,
    *,
    loss: _losses.Loss = "clipped",
    delta: float = 0.05,
    draws: int | None = None,
    key: PRNGKeyArray | None = None,
) -> Bound:
    """A bound from the training data alone, which assumes nothing about their dependence.

    It bounds the mean risk over the training rows, each given its past: what the loss would be if
    each target were drawn again. So it rules out overfitting. It promises nothing of later rows.

    The risk is the mean over weights drawn from `posterior`, at the horizon that it was fitted for.
    Keeping the best of K models, caps, prefixes or keys needs `delta / K`.

    Args:
        model: The model.
        posterior: From `fit_posterior`, best with no `mixing`. Give that function the `cap`.
        values: All the values that it was fitted on. Windows that hold a hole are left out.
        loss: "clipped", which is min(1, (err / cap)^2), or a function from errors in the data's
            units, of shape (windows, outputs), to losses in [0, 1].
        delta: The probability that the bound fails, everything included.
        draws: How many weights to draw, rounded up to a multiple of 4,096. More narrow the
            Monte-Carlo margin. Default: from 8,192 to 131,072, by the bound and the model's size.
        key: For those draws.

    Example:
        >>> import jax
        >>> import tempgen_jax as tg
        >>> model, x = tg.Linear(lags=1), tg.AR1(rho=0.8).sample(jax.random.key(0), 20_000)
        >>> posterior = tg.fit_posterior(jax.random.key(1), model, x, prefix=0)
        >>> found = tg.bounds.martingale(model, posterior, x)
        >>> round(found.value, 1), found.quantity  # no forecast has a risk under 0.09
        (0.1, 'conditional risk')
    """
    _checks.instance("posterior", posterior, Posterior, "a result of tg.fit_posterior")
    model, delta = as_model(model), _checks.probability("delta", delta)
    draws = None if draws is None else _checks.whole("draws", draws, 1, 2**22)
    _losses.check_bounded(loss)
    path, horizon = checked_path(model, posterior, values), posterior.horizon
    marks = counted_windows(path, posterior.prefix, model.receptive_field, horizon)
    used, scaling = np.flatnonzero(marks), posterior.scaling
    rows = patched(scaling.applied(path.values)).astype(np.float64)
    factors = scaling.unit if callable(loss) else scaling.gain(rows.shape[1])

    def score(errors: np.ndarray) -> np.ndarray:
        return _losses.losses_of(errors * np.atleast_1d(factors)[: errors.shape[1]], loss)

    errors = _losses.window_errors(model, posterior.mean, rows, horizon)[used]
    own, ahead = score(errors), used + reach_of(model.receptive_field, horizon)
    targets, last = (rows[at, : errors.shape[1]] for at in (ahead, ahead - horizon))
    whole = np.isfinite(path.values).all(axis=1, keepdims=True)
    means = (rows * whole).cumsum(axis=0) / np.maximum(whole.cumsum(axis=0), 1)
    level = score(means[ahead - horizon, : errors.shape[1]] - targets)
    repeated = score(last - targets)

    terms = Terms(used, len(used) / horizon, RATES, delta * (1 - MONTE_CARLO_SHARE))
    kl = posterior.kl
    count = draws or _enough_draws(posterior, float(own.mean()) + terms.budget(kl))
    drawn = draws_of(key, posterior, rows, marks, count, score)
    found = evaluate(drawn, kl, terms, delta * MONTE_CARLO_SHARE)
    floor = min(_floor(losses, terms._replace(delta=delta / 2)) for losses in (level, repeated))
    refuted, remarks = None, []
    if sign := scaled_by_all_rows(path.values):
        refuted = (
            f"the values have {sign}, so all of them set their scale. Give them in their own "
            "units, with cap= or as a Series with a prefix"
        )
    elif not callable(loss):
        remarks = _in_units(np.resize(scaling.cap, errors.shape[1]), found.value, own)
        if isinstance(values, Series) and values.preprocess:
            steps = ", ".join(map(str, values.preprocess))
            remarks.append(f"The errors are those of the values after {steps}.")
    trivial = "repeats the last value" if repeated.mean() < level.mean() else "is the mean so far"
    return Bound(
        found.value,
        "PAC-Bayes for martingales",
        "conditional risk",
        delta,
        "none",
        {
            **found.terms(kl),
            "rows of the prior": posterior.prefix,
            "windows": len(used),
            "horizon": horizon,
            "effective size": terms.size,
            "loss of the mean weights": float(own.mean()),
            "loss of repeating the last value": float(repeated.mean()),
            "loss of the mean so far": float(level.mean()),
        },
        _assumptions(posterior, values, path.values),
        trivial_risk=float(min(level.mean(), repeated.mean())),
        versus_trivial=found.value - floor,
        refuted=refuted,
        remarks=(*remarks, f"The best trivial predictor {trivial}."),
    )


def _enough_draws(posterior: Posterior, guess: float) -> int:
    weights = sum(np.size(leaf) for leaf in jax.tree.leaves(posterior.mean))
    affordable = _MOST_WORK // (weights * (RUN + posterior.model.receptive_field))
    wanted = math.ceil(_DRAWS_BY_BOUND / guess)
    return max(_FEWEST_DRAWS, min(wanted, affordable, _MOST_DRAWS))


def _floor(losses: np.ndarray, terms: Terms) -> float:
    """A lower bound on the same risk of a fixed predictor: that of 1 less its loss, with no KL."""
    budget = terms.budget(0.0)
    return 1 - min(1.0, *(inequality(scores(1 - losses, t).mean(), budget, t) for t in terms.rates))


def _in_units(caps: np.ndarray, value: float, losses: np.ndarray) -> list[str]:
    said = [f"The loss is min(1, sum of (err / cap)^2), with the caps {brief(caps)}."]
    if len(caps) == 1:
        cap, error = brief(caps[0]), rounded_up(caps[0] * math.sqrt(value))
        said = [f"That is a root mean square of {error}, with each error capped at {cap}."]
    if (capped := (losses == 1).mean()) > _MANY_CAPPED:
        said.append(f"{capped:.0%} of the errors reach the cap. Give fit_posterior a larger cap=.")
    return said


def _assumptions(posterior: Posterior, values: object, rows: np.ndarray) -> tuple[str, ...]:
    prefix = posterior.prefix
    seen = f"the first {prefix:,} rows at most" if prefix else "no row after the first window"
    lead = counted(posterior.horizon, "step")
    said = [
        "Nothing is assumed about dependence, stationarity or drift.",
        f"A row's risk is its expected loss given every row up to {lead} before it, with its "
        "target drawn again and the posterior held fixed.",
        "The weights are drawn afresh from the posterior, and the risk is the mean over draws.",
        "The length, the prefix, the horizon and this call's settings were fixed before any of "
        "these values were seen.",
        f"The model, the cap, the prior's settings and any scaling depend on {seen}.",
    ]
    if isinstance(values, Series) and len(values.starts) > 1:
        said.append("The records follow one another, and a row's past holds all earlier records.")
    if not np.isfinite(rows).all():
        said.append(
            "A row counts if it and its window have no hole, and its risk is given that too. A "
            "sensor that fails at its peaks hides the largest losses."
        )
    return tuple(said)
