"""Student's and Fieller's intervals over independent replicates."""

import dataclasses
import math

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtrit

from tempgen_jax import _checks
from tempgen_jax._display import displayed
from tempgen_jax.stats._inputs import pairs, vector


@displayed
@dataclasses.dataclass(frozen=True)
class Estimate:
    """A value with its confidence interval.

    Attributes:
        value: The point estimate. NaN if there is no replicate.
        low: The lower end of the interval. NaN with fewer than two replicates.
        high: The upper end.
        se: The standard error.
        count: The number of replicates used.

    Example:
        >>> from tempgen_jax import stats
        >>> gap = stats.mean([0.021, 0.034, 0.027, 0.030])  # one value for each seed
        >>> print(f"{gap.value:.3f} ({gap.low:.3f} to {gap.high:.3f}) from {gap.count} seeds")
        0.028 (0.019 to 0.037) from 4 seeds
        >>> stats.mean([4.0])
        Estimate(value=4, low=nan, high=nan, se=nan, count=1)
    """

    value: float
    low: float
    high: float
    se: float
    count: int


def mean(values: ArrayLike, confidence: float = 0.95) -> Estimate:
    """The mean of m independent values, with the interval mean +- t(m - 1) s / sqrt(m).

    Args:
        values: One value per seed. NaN is left out, and `count` says how many remain.
        confidence: The coverage of the interval.

    Example:
        >>> from tempgen_jax import stats
        >>> found = stats.mean([1.0, 2.0, 3.0])
        >>> found.value, round(found.low, 2), round(found.high, 2)
        (2.0, -0.48, 4.48)
    """
    values = vector("values", values)
    values = values[~np.isnan(values)]
    quantile = t_quantile(confidence, values.size)
    if values.size == 0:
        return Estimate(math.nan, math.nan, math.nan, math.nan, 0)
    with np.errstate(invalid="ignore"):  # an infinite value has no spread
        value = float(values.mean())
        se = standard_error(values)
    return Estimate(value, value - quantile * se, value + quantile * se, se, values.size)


def difference(a: ArrayLike, b: ArrayLike, confidence: float = 0.95) -> Estimate:
    """The mean of a - b over paired values, with a t interval.

    Args:
        a: One value per seed.
        b: The same seeds, in the same order. Two pandas Series are paired by their index.
            A pair that holds NaN is left out.
        confidence: The coverage of the interval.

    Example:
        >>> from tempgen_jax import stats
        >>> found = stats.difference([11.0, 22.0, 33.0], [10.0, 20.0, 30.0])
        >>> found.value, round(found.se, 3)
        (2.0, 0.577)
    """
    a, b = pairs(a, b)
    with np.errstate(invalid="ignore"):
        return mean(a - b, confidence)


def ratio(a: ArrayLike, b: ArrayLike, confidence: float = 0.95) -> Estimate:
    """mean(a) / mean(b) over paired values, with Fieller's interval.

    The interval holds each r for which a t test accepts that a - r b has mean 0. When the
    interval of mean(b) holds 0 that set is unbounded, and both ends are infinite. `se` is the
    delta method's.

    Args:
        a: One value per seed.
        b: The same seeds, paired as in `difference`.
        confidence: The coverage of the interval.

    Example:
        >>> from tempgen_jax import stats
        >>> found = stats.ratio([1.0, 1.2, 0.8], [4.0, 4.2, 3.8])
        >>> round(found.value, 2), round(found.low, 2), round(found.high, 2)
        (0.25, 0.14, 0.33)

    References:
        Fieller (1954).
    """
    a, b = pairs(a, b)
    count = a.size
    quantile = t_quantile(confidence, count)
    with np.errstate(divide="ignore", invalid="ignore"):
        value = float(a.sum() / b.sum())
    if count < 2 or not (np.isfinite(a).all() and np.isfinite(b).all()):
        return Estimate(value, math.nan, math.nan, math.nan, count)
    if not math.isfinite(value):
        return Estimate(value, -math.inf, math.inf, math.inf, count)
    # Solving for r - value, in units of mean(b), avoids cancellation when a is nearly r b.
    covariance = np.cov((a - value * b) / b.mean(), b / b.mean()) / count
    se = math.sqrt(covariance[0, 0])
    (residual, cross), (_, denominator) = (quantile**2 * covariance).tolist()
    if denominator >= 1:
        return Estimate(value, -math.inf, math.inf, se, count)
    centre = value - cross / (1 - denominator)
    half = math.sqrt(cross**2 + (1 - denominator) * residual) / (1 - denominator)
    return Estimate(value, centre - half, centre + half, se, count)


def t_quantile(confidence: float, count: int) -> float:
    """The half-width of a t interval on `count` values, in standard errors."""
    confidence = _checks.probability("confidence", confidence)
    return float(stdtrit(count - 1, (1 + confidence) / 2)) if count > 1 else math.nan


def standard_error(values: np.ndarray) -> float:
    """Of the mean of `values`. NaN with fewer than two."""
    if values.size < 2:
        return math.nan
    unit = float(np.abs(values).max()) or 1.0  # squares of norm products overflow
    return unit * float((values / unit).std(ddof=1)) / math.sqrt(values.size)
