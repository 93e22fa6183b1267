"""Upper confidence bounds on the mean of a loss in [0, 1].

Each needs one property of the data: for every function f,

    E exp(size * mean_t f(Z_t)) <= (E exp f(Z))^size.

Independent data have it with size = n, and `blocking` says with what size dependent data do.
`slack` is the share of the losses that may really have been anything in [0, 1].
"""

import math
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import numpy as np
import scipy

from tempgen_jax import _checks

TOP_RATE = 0.95  # of the bet t; at 1, a single loss of 1 would make the bound vacuous
PILOT_RATES = 24  # that a pilot chooses one from, for free

_BETS = 9  # without a pilot; each is paid for
_TOP_BERNSTEIN = 0.8
_LEVELS = 2**14  # losses are rounded up to these levels, so that a million cost no more than a few


class Evidence(NamedTuple):
    """Losses, and what they are worth."""

    losses: np.ndarray
    size: float
    slack: float
    delta: float
    pilot: np.ndarray | None  # losses that are independent of these, to tune with for free

    @property
    def mean(self) -> float:
        """The largest mean that the independent copies can have."""
        return min(1.0, float(self.losses.mean()) + self.slack)


def kl_inverse(q: float, budget: float) -> float:
    """The largest p with q ln(q / p) + (1 - q) ln((1 - q) / (1 - p)) <= budget.

    With `budget` = ln(1 / delta) / n, it bounds the true mean of n independent losses in [0, 1].

    Args:
        q: The observed mean.
        budget: The divergence that is allowed, in nats.

    Example:
        >>> import tempgen_jax as tg
        >>> round(tg.bounds.kl_inverse(0.0, 3 / 100), 3)  # the rule of three
        0.03
    """
    q = _checks.real("q", q, at_least=0, at_most=1)
    budget = _checks.real("budget", budget, at_least=0)
    return _largest(
        lambda p: scipy.special.rel_entr(q, p) + scipy.special.rel_entr(1 - q, 1 - p) - budget, q
    )


def deviation(nats: Any, n: Any) -> Any:
    """What a mean of `n` losses in [0, 1] falls short by with probability exp(-nats) at most."""
    return np.sqrt(nats / (2 * n))


def hoeffding(data: Evidence) -> float:
    """mean + sqrt(ln(1 / delta) / (2 size))."""
    return data.mean + float(deviation(-math.log(data.delta), data.size))


def kl(data: Evidence) -> float:
    """The largest risk with kl(mean || risk) <= ln(1 / delta) / size."""
    return kl_inverse(data.mean, -math.log(data.delta) / data.size)


def bernstein(data: Evidence) -> float:
    """risk <= mean + psi(t) (mean (loss - c)^2 + slack) + ln(1 / delta) / (t size), at c = risk.

    Here psi(t) = (-ln(1 - t) - t) / t. The risk is a constant, so it may serve as the centre c.
    """
    if (pilot := data.pilot) is None:
        rates = rate_mesh(data.delta, data.size, _BETS, _TOP_BERNSTEIN)
    else:
        mesh = rate_mesh(data.delta, data.size, PILOT_RATES, _TOP_BERNSTEIN)
        rates = [min(mesh, key=lambda t: _bernstein(data, pilot, t, 1))]
    return min(_bernstein(data, data.losses, t, len(rates)) for t in rates)


def betting(data: Evidence) -> float:
    """The largest risk at which betting on a lower one has not multiplied a stake by 1 / delta.

    A bet t pays 1 - t + t (1 - loss) / (1 - risk), which has mean 1 at the true risk. The stake
    is spread evenly over the bets.
    """
    if data.pilot is None:
        rates = rate_mesh(data.delta, data.size, _BETS)
    else:
        pilot = _histogram(data.pilot, data.slack)
        mesh = rate_mesh(data.delta, data.size, PILOT_RATES)
        rates = min(mesh[:, None], key=lambda bet: _betting(data, pilot, bet))
    return _betting(data, _histogram(data.losses, data.slack), rates)


Inequality = Literal["betting", "bernstein", "kl", "hoeffding"]
INEQUALITIES: dict[Inequality, Callable[[Evidence], float]] = {
    "betting": betting,
    "bernstein": bernstein,
    "kl": kl,
    "hoeffding": hoeffding,
}


def rate_mesh(delta: float, size: float, count: int, top: float = TOP_RATE) -> np.ndarray:
    """Rates from the lowest that can be of use up to `top`."""
    # Below this a rate is too timid even for the largest variance that a loss can have, 1/4.
    return np.geomspace(min(math.sqrt(-2 * math.log(delta) / size), top / 2), top, count)


def _bernstein(data: Evidence, losses: np.ndarray, t: float, count: int) -> float:
    """At one of `count` rates, if `losses` were worth what `data` is."""
    psi, mean = (-math.log1p(-t) - t) / t, float(losses.mean())
    spread = float(losses.var()) + data.slack
    rest = data.slack + psi * spread + math.log(count / data.delta) / (t * data.size)
    # x = risk - mean has x <= rest + psi x^2, which also holds beyond the larger root.
    if 4 * psi * rest >= 1 or 1 - mean <= rest + psi * (1 - mean) ** 2:
        return 1.0
    return mean + 2 * rest / (1 + math.sqrt(1 - 4 * psi * rest))


def _betting(data: Evidence, histogram: tuple[np.ndarray, np.ndarray], rates: np.ndarray) -> float:
    """With these bets, if the losses in `histogram` were worth what `data` is."""
    levels, shares = histogram

    def log_wealth(risk: float) -> float:
        pay = 1 - rates[:, None] + rates[:, None] * (1 - levels) / (1 - risk)
        return float(np.logaddexp.reduce(data.size * np.log(pay) @ shares))

    return _largest(lambda risk: log_wealth(risk) - math.log(len(rates) / data.delta), 0.0)


def _histogram(losses: np.ndarray, slack: float) -> tuple[np.ndarray, np.ndarray]:
    """Levels and their shares, at the worst: rounded up, with the lowest `slack` moved to 1."""
    counts = np.bincount(np.ceil(losses * _LEVELS).astype(np.int64), minlength=_LEVELS + 1)
    below = np.maximum(np.cumsum(counts) / len(losses) - slack, 0)
    below[-1] = 1
    shares = np.diff(below, prepend=0)
    return np.flatnonzero(shares) / _LEVELS, shares[shares != 0]


def _largest(excess: Callable[[float], float], low: float) -> float:
    """The largest p in [low, 1] at which an increasing `excess` is at most 0, from above."""
    high, tolerance = 1 - 1e-12, 1e-13
    if low >= high or excess(high) <= 0:
        return 1.0
    if excess(low) >= 0:
        return low
    return min(1.0, scipy.optimize.brentq(excess, low, high, xtol=tolerance) + 2 * tolerance)  # pyright: ignore[reportOperatorIssue]
