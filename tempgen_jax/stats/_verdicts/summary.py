"""A series of losses as about a hundred numbers, which give every interval over time.

They are linear in the losses. So a sum or a contrast of series needs no new pass over the data, and
a run's record can keep them in place of the losses.
"""

import dataclasses
import functools
import math
from collections.abc import Iterable, Sequence
from typing import Any, Self

import numpy as np

FEWEST_WINDOWS = 3  # that do not overlap
MOST_COSINES = 48
_BINS = 61  # a prime, so that no season falls into a few of them
_ROUNDING = 2e-15  # of the largest loss


@dataclasses.dataclass(frozen=True, eq=False)
class LossSummary:
    """One series, or several along a first axis. `+`, `-` and `*` act as they do on the losses.

    The extremes of a sum are bounds, and all else is exact.
    """

    means: np.ndarray  # a column for each seed. One column stands for every seed
    extremes: np.ndarray  # the least and the largest loss
    cosines: np.ndarray  # the slowest: under short memory, each is a draw of the mean's error
    bins: np.ndarray  # windows dealt out in turn and summed: heavy tails survive, spells do not
    steps: int
    horizon: int

    @classmethod
    def of(cls, losses: Any, horizon: int = 1) -> Self:
        """From finite losses of shape (time,) or (seeds, time), oldest first.

        With fewer than 3 windows there are no cosines, and every interval is NaN.
        """
        losses = np.atleast_2d(np.asarray(losses, float))
        series = losses[0] if len(losses) == 1 else losses.mean(axis=0)
        steps, means = series.size, losses.mean(axis=1)
        centred = series - means.mean()
        count = min(_BINS, -(-steps // horizon))
        width = min(horizon, steps)
        bins = _rows(centred, count * width).sum(axis=0).reshape(count, width).sum(axis=1)
        extremes = np.array([losses.min(), series.max()])
        return cls(means, extremes, _slowest(steps, horizon)(centred), bins / steps, steps, horizon)

    @classmethod
    def over_seeds(cls, each: Sequence[Self]) -> Self:
        """The mean of one summary for each seed, which keeps the seeds' own means."""
        means = np.stack([one.value for one in each], axis=-1)
        return dataclasses.replace(cls.average(each), means=means)

    @classmethod
    def average(cls, each: Sequence[Self]) -> Self:
        """The summary of the mean of series on the same steps."""
        return sum(each[1:], each[0]) * (1 / len(each))

    @classmethod
    def stack(cls, each: Iterable[Self]) -> Self:
        """A row for each."""
        each = list(each)
        parts = zip(*(one._arrays for one in each), strict=True)
        return each[0]._with(np.array(np.broadcast_arrays(*part)) for part in parts)

    def to_list(self) -> list[float]:
        """One series of one seed as plain numbers, for `from_list`."""
        shape = [*self.cosines.tolist(), *self.bins.tolist()]
        head = [self.steps, self.horizon, float(self.value), *self.extremes.tolist()]
        return head + [float(f"{x:.6g}") for x in shape]

    @classmethod
    def from_list(cls, numbers: Any) -> Self:
        """The summary that gave these numbers."""
        numbers = np.asarray(numbers, float)
        steps, horizon = map(int, numbers[:2])
        mean, extremes, cosines, bins = np.split(numbers[2:], [1, 3, 3 + _count(steps, horizon)])
        return cls(mean, extremes, cosines, bins, steps, horizon)

    @property
    def value(self) -> np.ndarray:
        """The mean loss."""
        return self.means.mean(axis=-1)

    @property
    def is_positive(self) -> np.ndarray:
        """Whether no loss is negative, and not all are 0."""
        return (self.extremes[..., 0] >= 0) & (self.value > 0)

    @property
    def rounding(self) -> np.ndarray:
        """Anything smaller is no real difference."""
        return _ROUNDING * np.abs(self.extremes).max(axis=-1)

    def __getitem__(self, rows: Any) -> Self:
        return self._with(part[rows] for part in self._arrays)

    def __add__(self, other: Self) -> Self:
        if (self.steps, self.horizon) != (other.steps, other.horizon):
            raise ValueError("Only summaries of the same steps and horizon can be combined.")
        return self._with(a + b for a, b in zip(self._arrays, other._arrays, strict=True))

    def __sub__(self, other: Self) -> Self:
        return self + other * -1

    def __mul__(self, factor: Any) -> Self:
        means, extremes, *rest = (part * np.asarray(factor)[..., None] for part in self._arrays)
        return self._with([means, np.sort(extremes), *rest])

    @property
    def _arrays(self) -> tuple[np.ndarray, ...]:
        return self.means, self.extremes, self.cosines, self.bins

    def _with(self, arrays: Iterable[np.ndarray]) -> Self:
        means, extremes, cosines, bins = arrays
        return type(self)(means, extremes, cosines, bins, self.steps, self.horizon)


def _count(steps: int, horizon: int) -> int:
    if (windows := steps // horizon) < FEWEST_WINDOWS:
        return 0
    return min(MOST_COSINES, max(19, math.floor(1.4 * math.sqrt(steps))), windows - 1)


def _rows(series: np.ndarray, width: int) -> np.ndarray:
    """`series` cut into rows, the last filled with zeros."""
    return np.append(series, np.zeros(-series.size % width)).reshape(-1, width)


class _Slowest:
    """The first cosines of the orthonormal DCT-II after the constant, over the root of the length.

    Each is divided by the gain of a mean over `horizon` steps, so that overlap looks flat.

    An FFT is several times slower when the length has a large prime factor. Here the series is
    folded into a square, so that one small table serves every row, each turned by its own phase.
    """

    def __init__(self, steps: int, horizon: int) -> None:
        self.width = math.isqrt(steps)
        speeds = np.pi * np.arange(1, _count(steps, horizon) + 1) / steps
        gain = np.sin(horizon * speeds / 2) / (horizon * np.sin(speeds / 2))
        self.within = np.exp(1j * np.outer(np.arange(self.width) + 0.5, speeds)).view(np.float64)
        starts = np.arange(0, steps, self.width)
        self.phases = math.sqrt(2) / (steps * gain) * np.exp(1j * np.outer(starts, speeds))

    def __call__(self, series: np.ndarray) -> np.ndarray:
        turned = (_rows(series, self.width) @ self.within).view(np.complex128)
        return (turned * self.phases).real.sum(axis=0)


_slowest = functools.lru_cache(maxsize=1)(_Slowest)  # all the models of a ranking share one
