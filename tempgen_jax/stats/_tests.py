"""Welch's test, Bonferroni's correction, Cohen's d, and the paired bootstrap."""

import dataclasses
import math
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy
from numpy.typing import ArrayLike

from tempgen_jax import _checks
from tempgen_jax._display import displayed
from tempgen_jax.errors import DataError, SettingsError
from tempgen_jax.stats._inputs import pairs, vector
from tempgen_jax.stats._intervals import Estimate, standard_error, t_quantile

_MAX_RESAMPLES = 1_000_000


@displayed
@dataclasses.dataclass(frozen=True)
class Welch:
    """The result of `welch`.

    Attributes:
        t: The test statistic. It is positive if the first mean is the larger.
        df: The degrees of freedom, by Welch and Satterthwaite's formula.
        p: The two-sided p-value.

    Example:
        >>> from tempgen_jax import stats
        >>> found = stats.welch([0.21, 0.34, 0.27, 0.30], [0.12, 0.15, 0.11])
        >>> print(f"t({found.df:.1f}) = {found.t:.1f}, p = {found.p:.3f}")
        t(4.0) = 5.1, p = 0.007
    """

    t: float
    df: float
    p: float


def welch(a: ArrayLike, b: ArrayLike) -> Welch:
    """Welch's test that two independent samples, whose variances may differ, have one mean.

    t = (mean(a) - mean(b)) / sqrt(s_a^2 / n_a + s_b^2 / n_b). Trials that share a seed are not
    independent, and this test counts them as if they were. For those, use `difference`.

    Args:
        a: Independent values. NaN is left out. With fewer than two values on a side, or no
            spread on either, the result is NaN.
        b: The other sample, of any size.

    Example:
        >>> from tempgen_jax import stats
        >>> found = stats.welch([4.0, 5.0, 6.0], [1.0, 2.0, 3.0])
        >>> round(found.t, 2), round(found.df), round(found.p, 3)
        (3.67, 4, 0.021)

    References:
        Welch (1947).
    """
    samples = _samples(a, b)
    if samples is None:
        return Welch(math.nan, math.nan, math.nan)
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # one may be constant
        found: Any = scipy.stats.ttest_ind(*samples, equal_var=False)
    return Welch(float(found.statistic), float(found.df), float(found.pvalue))


def cohens_d(a: ArrayLike, b: ArrayLike) -> float:
    """Cohen's d: mean(a) - mean(b), in pooled standard deviations.

    The pooled variance is ((n_a - 1) s_a^2 + (n_b - 1) s_b^2) / (n_a + n_b - 2).

    Args:
        a: One sample, treated as in `welch`.
        b: The other.

    Example:
        >>> from tempgen_jax import stats
        >>> round(stats.cohens_d([4.0, 5.0, 6.0], [1.0, 2.0, 3.0]), 6)
        3.0

    References:
        Cohen (1988).
    """
    samples = _samples(a, b)
    if samples is None:
        return math.nan
    a, b = samples
    pooled = (a.size * a.var() + b.size * b.var()) / (a.size + b.size - 2)
    return float((a.mean() - b.mean()) / np.sqrt(pooled))


def bonferroni(p: ArrayLike) -> np.ndarray:
    """min(1, m p) for each of m p-values, however the tests depend on each other.

    Rejecting where the result is below alpha makes any false rejection at most alpha likely.

    Args:
        p: The p-value of every test in the family. NaN stays NaN, and counts as a test.

    Example:
        >>> from tempgen_jax import stats
        >>> stats.bonferroni([0.01, 0.7]).tolist()
        [0.02, 1.0]
    """
    p = vector("p", p)
    if ((p < 0) | (p > 1)).any():
        raise DataError("p must hold p-values, which lie between 0 and 1.")
    return np.minimum(p * p.size, 1.0)


def bootstrap(
    statistic: Callable[[np.ndarray, np.ndarray], float],
    a: ArrayLike,
    b: ArrayLike,
    confidence: float = 0.95,
    *,
    resamples: int = 2000,
    seed: int = 0,
) -> Estimate:
    """`statistic(a, b)`, with a t interval whose standard error comes from resampling whole pairs.

    With n pairs, `se` is sqrt(n / (n - 1)) times the resamples' deviation, and the interval is
    value +- t(n - 1) se. It holds its level from 5 pairs on, unless the values are very skewed.
    Prefer `difference` and `ratio` where they apply.

    Args:
        statistic: A function from two arrays to a number.
        a: One value per seed.
        b: The same seeds, paired as in `difference`.
        confidence: The nominal coverage of the interval.
        resamples: How many to draw, at most a million.
        seed: The same seed gives the same interval.

    Example:
        >>> from tempgen_jax import stats
        >>> a, b = [2.0, 5.0, 4.0, 6.0, 3.0], [1.0, 2.0, 2.0, 3.0, 2.0]
        >>> found = stats.bootstrap(lambda a, b: (a - b).mean(), a, b)
        >>> found.value, round(found.low), round(found.high)
        (2.0, 1, 3)

    References:
        Efron and Tibshirani (1993).
    """
    if not callable(statistic):
        raise SettingsError("statistic must be a function of two arrays, such as stats.cohens_d.")
    confidence = _checks.probability("confidence", confidence)
    resamples = _checks.whole("resamples", resamples, 2, _MAX_RESAMPLES)
    random = np.random.default_rng(_checks.whole("seed", seed, 0, None))
    a, b = pairs(a, b)

    def number(a: np.ndarray, b: np.ndarray) -> float:
        with _checks.users_code(
            "The statistic fails", "It takes two arrays, and gives one number."
        ):
            return float(statistic(a, b))

    value = number(a, b) if a.size else math.nan
    if a.size < 2 or not math.isfinite(value):
        return Estimate(value, math.nan, math.nan, math.nan, a.size)
    picks = (random.integers(a.size, size=a.size) for _ in range(resamples))
    # The interval is NaN if the statistic is undefined on some resample.
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        drawn = np.array([number(a[rows], b[rows]) for rows in picks])
        deviation = standard_error(drawn) * math.sqrt(resamples)
    se = deviation * math.sqrt(a.size / (a.size - 1))  # resamples vary less than fresh seeds
    half = t_quantile(confidence, a.size) * se
    return Estimate(value, value - half, value + half, se, a.size)


def _samples(a: ArrayLike, b: ArrayLike) -> tuple[np.ndarray, np.ndarray] | None:
    """Both samples without NaN, in one unit, or None if they give no spread to compare by."""
    a, b = (x[~np.isnan(x)] for x in (vector("a", a), vector("b", b)))
    if min(a.size, b.size) < 2 or not (np.isfinite(a).all() and np.isfinite(b).all()):
        return None
    unit = max(np.abs(a).max(), np.abs(b).max())  # squares of norm products overflow
    return (a / unit, b / unit) if np.ptp(a) or np.ptp(b) else None
