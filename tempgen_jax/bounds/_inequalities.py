"""Upper confidence bounds on the mean of a loss in [0, 1].

Each needs one property of the data: for every function f,

    E exp(size * mean_t f(Z_t)) <= (E exp f(Z))^size.

Independent data have it with size = n, and `blocking` says with what size dependent data do.
`slack` is the share of the losses that may really have been anything in [0, 1].
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import optimize, special

_LEVELS = 2**14  # losses are rounded up to this grid, so that a million cost no more than a few
_BETS = 9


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
    """The largest p with kl(q || p) <= budget, for Bernoulli distributions."""
    return _largest(lambda p: special.rel_entr(q, p) + special.rel_entr(1 - q, 1 - p) - budget, q)


def hoeffding(data: Evidence) -> float:
    """mean + sqrt(ln(1 / delta) / (2 size))."""
    return data.mean + math.sqrt(-math.log(data.delta) / (2 * data.size))


def kl(data: Evidence) -> float:
    """The largest risk with kl(mean || risk) <= ln(1 / delta) / size."""
    return kl_inverse(data.mean, -math.log(data.delta) / data.size)


def bernstein(data: Evidence) -> float:
    """risk <= mean + psi(t) (mean (loss - c)^2 + slack) + ln(1 / delta) / (t size), at c = risk.

    Here psi(t) = (-ln(1 - t) - t) / t. The risk is a constant, so it may serve as the centre c.
    """

    def bound(losses: np.ndarray, t: float, count: int) -> float:
        psi, mean = (-math.log1p(-t) - t) / t, float(losses.mean())
        spread = float(losses.var()) + data.slack
        rest = data.slack + psi * spread + math.log(count / data.delta) / (t * data.size)
        # x = risk - mean has x <= rest + psi x^2, which also holds beyond the larger root.
        if 4 * psi * rest >= 1 or 1 - mean <= rest + psi * (1 - mean) ** 2:
            return 1.0
        return mean + 2 * rest / (1 + math.sqrt(1 - 4 * psi * rest))

    rates = _rates(data, lambda losses, t: bound(losses, t, 1), top=0.8)
    return min(bound(data.losses, t, len(rates)) for t in rates)


def betting(data: Evidence) -> float:
    """The largest risk at which betting on a lower one has not multiplied a stake by 1 / delta.

    A bet t pays 1 - t + t (1 - loss) / (1 - risk), which has mean 1 at the true risk. The stake
    is spread evenly over the bets.
    """

    def bound(histogram: tuple[np.ndarray, np.ndarray], rates: np.ndarray) -> float:
        levels, shares = histogram

        def log_wealth(risk: float) -> float:
            pay = 1 - rates[:, None] + rates[:, None] * (1 - levels) / (1 - risk)
            return float(np.logaddexp.reduce(data.size * np.log(pay) @ shares))

        return _largest(lambda risk: log_wealth(risk) - math.log(len(rates) / data.delta), 0.0)

    pilot = None if data.pilot is None else _histogram(data.pilot, data.slack)
    rates = _rates(data, lambda _, t: bound(pilot, np.array([t])) if pilot else 0, top=0.95)
    return bound(_histogram(data.losses, data.slack), rates)


INEQUALITIES: dict[str, Callable[[Evidence], float]] = {
    "betting": betting,
    "bernstein": bernstein,
    "kl": kl,
    "hoeffding": hoeffding,
}


def _rates(data: Evidence, bound: Callable[[np.ndarray, float], float], top: float) -> np.ndarray:
    """The rates to try: the one that is best on the pilot, or else a grid that is paid for."""
    # Below this a rate is too timid even for the largest variance that a loss can have, 1/4.
    low = min(math.sqrt(-2 * math.log(data.delta) / data.size), top / 2)
    if data.pilot is None:
        return np.geomspace(low, top, _BETS)
    pilot = data.pilot
    return np.array([min(np.geomspace(low, top, 24), key=lambda t: bound(pilot, t))])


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
    return min(1.0, optimize.brentq(excess, low, high, xtol=tolerance) + 2 * tolerance)  # pyright: ignore[reportOperatorIssue]
