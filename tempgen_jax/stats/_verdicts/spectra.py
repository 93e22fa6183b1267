"""The standard error of a mean over time, from how persistent its slow cosines look.

Each of 17 spectra gives a variance, and counts by its posterior probability. Where they disagree,
the degrees of freedom fall. The priors were tuned by simulation: docs/coverage.md has the rates.
"""

import functools

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import gamma

from tempgen_jax.stats._verdicts.summary import MOST_COSINES

_MEMORIES = 0.3, 0.4  # fractional orders
_SPELLS = 5, 10, 20, 40, 80, 160, 320  # the series' length over its correlation time
_NOT_FLAT = 0.4  # the prior odds of long memory, and of spells, against a flat spectrum
_LEAST_FREEDOM = 2


def time_error(cosines: ArrayLike, steps: int, horizon: int = 1) -> tuple[np.ndarray, np.ndarray]:
    """The standard error and its degrees of freedom, from `LossSummary.cosines` on the last axis.

    The cosines may be how any smooth statistic moves with each. With none, the error is NaN.
    """
    cosines = np.asarray(cosines, float)
    if not (count := cosines.shape[-1]):
        return np.full(cosines.shape[:-1], np.nan), np.full(cosines.shape[:-1], np.nan)
    unit = np.abs(cosines).max(axis=-1, keepdims=True)  # so that no square overflows
    power = np.divide(cosines, unit, out=np.ones_like(cosines), where=unit > 0) ** 2
    at_zero, shapes = _spectra(count)
    levels = np.log(power @ (1 / shapes.T) / count)
    fit = _log_prior(count, steps // horizon) - np.log(shapes).sum(axis=1) / 2 - count / 2 * levels
    weights = np.exp(fit - fit.max(axis=-1, keepdims=True))
    weights /= weights.sum(axis=-1, keepdims=True)
    logs = levels + np.log(at_zero)
    centre = (weights * logs).sum(axis=-1)
    spread = (weights * (logs - centre[..., None]) ** 2).sum(axis=-1)
    freedom = np.maximum(2 / (2 / count + spread), _LEAST_FREEDOM)
    return unit[..., 0] * np.exp(centre / 2), freedom


def _log_prior(count: int, windows: int) -> np.ndarray:
    # Few cosines cannot tell long memory from noise, so its prior would set the width. With very
    # few windows it should: they are likely to lie within one spell. With very many, to overlook
    # it does the most harm.
    memory = max(_NOT_FLAT * (count / MOST_COSINES) ** 2, 30 / windows**2, min(windows / 4000, 0.5))
    sizes = [1, len(_MEMORIES), 2 * len(_SPELLS)]
    return np.log(np.repeat(np.divide([1, memory, _NOT_FLAT], sizes), sizes))


@functools.cache
def _spectra(count: int) -> tuple[np.ndarray, np.ndarray]:
    """Under each spectrum, the variance of the mean, and a row with that of each cosine."""
    speeds = np.pi * np.arange(1, count + 1)
    rows = [np.ones(count + 1)]
    for d in _MEMORIES:
        mean = gamma(1 - 2 * d) * np.sin(np.pi * d) / (np.pi * d * (1 + 2 * d))
        rows.append(np.append(mean, speeds ** (-2 * d)))
    for c in _SPELLS:
        spell = np.append(1 + np.expm1(-c) / c, 1 / (1 + (speeds / c) ** 2))
        rows += [spell, 0.2 + 0.8 * spell]  # alone, and with noise
    table = np.array(rows)
    return table[:, 0], table[:, 1:]
