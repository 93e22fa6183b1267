"""Tests of a bound's premises against the data. They can refute an assumption, never prove one.

The assumption limits the autocorrelation time of every bounded function of a window, and
`dependence` measures it. docs/proofs/certificates.md derives the limit.
"""

import math
from collections.abc import Iterator, Mapping

import numpy as np
import scipy.fft

from tempgen_jax.caveats import Cause, Caveat
from tempgen_jax.mixing import Mixing, dependence

# A true assumption can lie exactly on its limit, where the interval alone errs 1 time in 40.
_MARGIN = 1.25
_DRIFT = 4.5  # standard errors. A normal value passes it 1 time in 150,000
_COSINES, _RISE = 16, 2.583  # the 99% point of t with that many degrees of freedom
_MIN_VALUES = 100
_MIN_EVENTS = 10  # with fewer, two that meet by chance look like dependence
_MAX_CHANNELS = 16
_TAIL = 0.05  # of the values, clipped at each end so that outliers hide nothing


def refutation(
    mixing: Mixing, reach: int, losses: Mapping[str, np.ndarray], rows: np.ndarray | None = None
) -> str | None:
    """Why a fixed predictor's named `losses`, or the values, rule out `mixing`, if they do."""
    for name, column, span in _columns(losses, reach, rows):
        if len(column) < _MIN_VALUES or not (extent := np.ptp(column)) > 0:
            continue
        squares = ((column - column.mean()) / extent) ** 2
        if squares.sum() ** 2 <= _MIN_EVENTS * (squares @ squares):
            continue
        least = len(column) / longest_time(mixing, span, float(squares.mean()), len(column))
        most = dependence(column).interval[1]
        if _MARGIN * most < least:
            return (
                f"{name} are worth at most {math.ceil(most):,} independent ones, but would be "
                f"worth at least {math.floor(least):,} if {mixing.description}"
            )
        # A steady rise hides from the autocorrelations. The limit also bounds the spectrum, and so
        # the variance of the slowest cosine's coefficient.
        slowest = np.cos(np.pi * (np.arange(len(column)) + 0.5) / len(column))
        fall = math.sqrt(2) * np.mean(slowest * column) / column.std() * math.sqrt(least)
        if abs(fall) > _DRIFT:
            return (
                f"{name} {'fall' if fall > 0 else 'rise'} over time, by {abs(fall):.1f} times the "
                f"standard error that they would have if {mixing.description}"
            )
    return None


def rise(losses: np.ndarray) -> Caveat | None:
    """Whether the slowest cosine shows a rise, against the next 16. No mixing rate is needed."""
    if len(losses) <= _COSINES + 1 or not np.ptp(losses) > 0:
        return None
    # Each cosine is taken as constant over a block, so that a long series costs one pass.
    edges = np.linspace(0, len(losses), min(len(losses), 2**14) + 1).astype(np.int64)
    sums = np.add.reduceat(losses - losses.mean(), edges[:-1])
    first, *others = scipy.fft.dct(sums, norm="ortho")[1 : _COSINES + 2]  # pyright: ignore
    noise = max(math.sqrt(np.mean(np.square(others))), 1e-9 * np.ptp(losses))
    if (errors := -first / noise) <= _RISE:
        return None
    early, late = losses[: len(losses) // 4].mean(), losses[-(len(losses) // 4) :].mean()
    text = (
        f"the losses rise over time, by {errors:.1f} standard errors: their first quarter averages "
        f"{early:.3g} and their last {late:.3g}"
    )
    return Caveat(text, Cause.RISING_LOSSES, errors=errors, first=early, last=late)


def longest_time(mixing: Mixing, reach: int, variance: float, n: int) -> float:
    """The largest autocorrelation time of `n` windows' values in [0, 1] with this variance."""
    # beta never rises, so each lag of a ladder stands for those up to the next.
    lags = np.unique(np.geomspace(1, n, 2 + int(30 * math.log(n))).round().astype(np.int64))
    correlations = np.minimum(mixing.beta(lags[:-1]) / (2 * variance), 1)
    time = 1 + 2 * reach + 2 * float(correlations @ np.diff(lags))
    return min(time, mixing.gaussian_tau(reach) or math.inf)


def _columns(
    losses: Mapping[str, np.ndarray], reach: int, rows: np.ndarray | None
) -> Iterator[tuple[str, np.ndarray, int]]:
    """Each series to test, with its name and the reach of the windows that it is a function of."""
    yield from ((name, column, reach) for name, column in losses.items())
    if rows is None:
        return
    channels = rows.shape[1]
    for at in range(0, channels, math.ceil(channels / _MAX_CHANNELS)):
        name = "the values" + f" of channel {at}" * (channels > 1)
        low, middle, high = np.quantile(rows[:, at], [_TAIL, 0.5, 1 - _TAIL])
        clipped = np.clip(rows[:, at], low, high)
        yield name, clipped, 0
        yield f"the distances of {name} from their median", np.abs(clipped - middle), 0
