"""The error of a mean over time and over seeds, as a half-width or a p-value."""

import math
from typing import NamedTuple, Self

import numpy as np
from scipy.special import stdtr, stdtrit

from tempgen_jax.stats._verdicts.spectra import time_error
from tempgen_jax.stats._verdicts.summary import LossSummary

_HALVINGS = 52


class Noise(NamedTuple):
    """Standard errors and their degrees of freedom. The last axis is (time, seeds).

    By Banerjee's rule, each part has its own t quantile. One quantile for their sum, with
    Satterthwaite's freedom, misses too often: two seeds that agree by luck get time's freedom.
    """

    errors: np.ndarray
    freedom: np.ndarray

    @classmethod
    def of(cls, losses: LossSummary, *, over_time: bool = True) -> Self:
        """The noise in the mean. It is NaN with too few windows, or with one seed and no time."""
        count = losses.means.shape[-1]
        seeds = np.hypot.reduce(losses.means - losses.value[..., None], axis=-1, initial=0)
        seeds = seeds / math.sqrt(count * max(count - 1, 1))
        if over_time:
            time, freedom = time_error(losses.cosines, losses.steps, losses.horizon)
            time = (
                np.where(np.abs(losses.cosines).max(-1, initial=0) <= losses.rounding, 0, 1) * time
            )
        else:
            time, freedom = np.full_like(seeds, 0 if count > 1 else np.nan), np.ones_like(seeds)
        errors = np.stack([time, np.where(seeds > losses.rounding, seeds, 0)], axis=-1)
        return cls(errors, np.stack([freedom, np.full_like(freedom, max(count - 1, 1))], axis=-1))

    @property
    def se(self) -> np.ndarray:
        """Of both parts together."""
        return np.hypot.reduce(self.errors, axis=-1)

    def halves(self, confidence: float) -> np.ndarray:
        """Each part's own half-width."""
        halves, noisy = self.errors.copy(), self.errors > 0
        halves[noisy] *= -stdtrit(self.freedom[noisy], (1 - confidence) / 2)
        return halves

    def half(self, confidence: float) -> np.ndarray:
        """The half-width of the interval."""
        return np.hypot.reduce(self.halves(confidence), axis=-1)

    def p(self, value: np.ndarray) -> np.ndarray:
        """The two-sided p-value for a mean of 0: the level at which `half` reaches it."""
        with np.errstate(all="ignore"):
            t = np.abs(value)[..., None] / self.errors
        p = np.array(2 * stdtr(self.freedom, -t).max(axis=-1))  # a part with no noise gives 0
        if (both := (self.errors > 0).all(axis=-1)).any():
            p[both] = _shared_level(t[both], self.freedom[both])
        return np.where((value == 0) & (self.se >= 0), 1.0, p)

    def widened(self, factor: np.ndarray) -> "Noise":
        """With the error over time multiplied."""
        return Noise(self.errors * np.stack([factor, np.ones_like(factor)], axis=-1), self.freedom)


def _shared_level(t: np.ndarray, freedom: np.ndarray) -> np.ndarray:
    """The level at which the two half-widths are the legs of a right triangle on the mean.

    Its angle is found by bisection, since the t quantile is less exact than its inverse far out.
    """

    def levels(angle: np.ndarray) -> np.ndarray:  # the first rises, and the second falls
        return 2 * stdtr(freedom, -t * np.stack([np.cos(angle), np.sin(angle)], 1)).T

    low, step = np.zeros(len(t)), math.pi / 2
    for _ in range(_HALVINGS):
        step /= 2
        low += step * np.less(*levels(low + step))
    return np.minimum(levels(low + step)[0], levels(low)[1])
