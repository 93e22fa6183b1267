"""The equal-weighted cosine estimator of a mean's variance, with the variance over seeds added."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy.special import stdtr, stdtrit

from tempgen_jax.errors import DataError

_ROUNDING = 2e-15  # of the largest loss
_HALVINGS = 52


class Means(NamedTuple):
    """Means with their noise, a row for each. All is linear, so a difference needs no new pass."""

    value: np.ndarray
    time: np.ndarray  # the slowest cosines: their squares sum to the variance over time
    seeds: np.ndarray  # each seed's deviation: their squares sum to the variance over seeds
    rounding: np.ndarray  # anything smaller is no real difference

    def less(self, first: np.ndarray, second: np.ndarray) -> "Means":
        """Rows `first` less rows `second`."""
        value, time, seeds = (part[first] - part[second] for part in self[:3])
        rounding = self.rounding[first] + self.rounding[second]
        return Means(np.where(np.abs(value) > rounding, value, 0.0), time, seeds, rounding)

    def errors(self) -> tuple[np.ndarray, np.ndarray]:
        """The standard errors over time and over seeds, a column each, and their freedom.

        They are NaN if neither kind of noise was measured.
        """
        freedom = np.array([self.time.shape[1], self.seeds.shape[1] - 1])
        parts = np.stack([np.hypot.reduce(part, 1, initial=0) for part in self[1:3]], 1)
        parts[parts <= self.rounding[:, None]] = 0
        return parts if freedom.any() else parts * np.nan, np.maximum(freedom, 1)

    def interval(self, confidence: float, log: np.ndarray | bool = False) -> tuple[np.ndarray, ...]:
        """The two ends. Where `log`, the interval is that of the logarithm, mapped back.

        By Banerjee's rule, each part has its own t quantile. One quantile for their sum, with
        Satterthwaite's freedom, misses too often: two seeds that agree by luck get time's freedom.
        """
        parts, freedom = self.errors()
        half = np.hypot.reduce(stdtrit(freedom, (1 - confidence) / 2) * parts, 1)
        log = log & (self.value > 0)
        with np.errstate(all="ignore"):
            return tuple(
                np.where(log, self.value * np.exp(step / self.value), self.value + step)
                for step in (-half, half)
            )

    def p(self) -> np.ndarray:
        """The two-sided p-values for a mean of 0: the levels at which `interval` reaches 0."""
        parts, freedom = self.errors()
        with np.errstate(all="ignore"):
            t = np.abs(self.value)[:, None] / parts
        p = 2 * stdtr(freedom, -t).max(axis=1)  # a part with no noise gives 0
        if (both := (parts > 0).all(axis=1)).any():
            p[both] = _shared_level(t[both], freedom)
        return np.where((self.value == 0) & (parts >= 0).all(axis=1), 1.0, p)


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


def cosine_count(steps: int, horizon: int) -> int:
    """Fewer than Lazarus et al.'s 0.4 n^(2/3), which misses too often on persistent losses."""
    count = min(math.floor(0.7 * steps ** (1 / 3) + 1e-9), steps // (4 * horizon))
    if count < 2:
        raise DataError(
            f"An interval over time at horizon {horizon:,} needs at least {max(24, 8 * horizon):,} "
            f"steps, and there are {steps:,}. Score a longer stretch, with one row for each step."
        )
    return count


def means_of(losses: Iterable[np.ndarray], cosines: int) -> Means:
    """One row for each array of shape (seeds, time). With no cosines, time is left out."""
    losses = list(losses)
    seeds, steps = max(map(len, losses)), losses[0].shape[1]
    transform = _Slowest(steps, cosines)
    rows = []
    for one in losses:
        series = one.mean(axis=0)
        value = series.mean()
        by_seed = one.mean(axis=1) - value if len(one) > 1 else np.zeros(seeds)
        rows.append(
            (
                value,
                transform(series - value) / math.sqrt(steps * max(cosines, 1)),
                by_seed / math.sqrt(seeds * max(seeds - 1, 1)),
                _ROUNDING * np.abs(series).max(),
            )
        )
    return Means(*map(np.array, zip(*rows, strict=True)))


class _Slowest:
    """Entries 1 to `count` of the orthonormal DCT-II.

    An FFT is several times slower when the length has a large prime factor. Here the series is
    folded into a square, so that one small table serves every row, each turned by its own phase.
    """

    def __init__(self, steps: int, count: int) -> None:
        self.width = math.isqrt(steps)
        speeds = np.pi * np.arange(1, count + 1) / steps
        self.within = np.exp(1j * np.outer(np.arange(self.width) + 0.5, speeds)).view(np.float64)
        starts = np.arange(0, steps, self.width)
        self.phases = math.sqrt(2 / steps) * np.exp(1j * np.outer(starts, speeds))

    def __call__(self, series: np.ndarray) -> np.ndarray:
        square = np.pad(series, (0, -series.size % self.width)).reshape(-1, self.width)
        return ((square @ self.within).view(np.complex128) * self.phases).real.sum(axis=0)
