"""The equal-weighted cosine estimator of a mean's variance, with the variance over seeds added."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy.special import stdtr, stdtrit

from tempgen_jax.errors import DataError

_ROUNDING = 2e-15  # of the largest loss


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
        """The standard errors, and Satterthwaite's degrees of freedom. NaN if there is no noise."""
        freedom = np.array([self.time.shape[1], self.seeds.shape[1] - 1])
        if not freedom.any():
            return np.full_like(self.value, np.nan), np.full_like(self.value, np.nan)
        parts = np.stack([np.hypot.reduce(part, 1, initial=0) for part in self[1:3]], 1)
        parts[parts <= self.rounding[:, None]] = 0
        se = np.hypot.reduce(parts, 1)
        shares = np.divide(parts, se[:, None], out=np.ones_like(parts), where=se[:, None] > 0) ** 2
        return se, 1 / (shares**2 / np.maximum(freedom, 1)).sum(1)

    def interval(self, confidence: float, log: np.ndarray | bool = False) -> tuple[np.ndarray, ...]:
        """The two ends. Where `log`, the interval is that of the logarithm, mapped back."""
        se, freedom = self.errors()
        half = -stdtrit(freedom, (1 - confidence) / 2) * se
        log = log & (self.value > 0)
        with np.errstate(all="ignore"):
            return tuple(
                np.where(log, self.value * np.exp(step / self.value), self.value + step)
                for step in (-half, half)
            )

    def p(self) -> np.ndarray:
        """The two-sided p-values for a mean of 0."""
        se, freedom = self.errors()
        with np.errstate(all="ignore"):
            p = 2 * stdtr(freedom, -np.abs(self.value) / se)
        return np.where((se == 0) & (self.value == 0), 1.0, p)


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
