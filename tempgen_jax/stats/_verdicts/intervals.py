"""Intervals from summaries: of a signed mean, of a loss that is never negative, and of a pair.

Each covers time, and seeds too if the summary has several, but `seed_interval` and `seed_pair`
cover seeds alone. A stacked summary gives arrays.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from tempgen_jax.stats._verdicts.noise import Noise
from tempgen_jax.stats._verdicts.summary import LossSummary

_LONG, _LONG_FREEDOM = 1000, 4  # windows, and the least freedom that a loss then has
_FEW_WINDOWS, _WINDOWS_A_FREEDOM = 40, 5
_CLEAR_SKEW = 3 * math.sqrt(6)  # over the number of bins: 3 deviations of a normal mean's skewness
_TAIL_WIDENING = 5  # for each unit of skewness


class Interval(NamedTuple):
    """A mean, its two ends and its standard error."""

    value: Any
    low: Any
    high: Any
    se: Any


class Pair(NamedTuple):
    """One mean loss against another. The ratio is NaN unless both are positive."""

    ratio: Any
    ratio_low: Any
    ratio_high: Any
    difference: Any
    low: Any
    high: Any
    p: Any


class Contrast(NamedTuple):
    """What is tested of a pair: the log ratio of positive losses, and otherwise the difference."""

    value: np.ndarray
    is_ratio: np.ndarray
    noise: Noise
    skew: np.ndarray  # 0 unless the tail is heavy. Above 0, the first loss has that tail

    def towards(self, sign: Any) -> Noise:
        """The noise upwards (1) or downwards (-1). A heavy tail hides most of its mean."""
        return self.noise.widened(1 + _TAIL_WIDENING * np.maximum(sign * self.skew, 0))

    def against(self) -> Noise:
        """The noise on the side that would undo the lead."""
        return self.towards(-np.sign(self.value))


def signed_interval(losses: LossSummary, confidence: float = 0.95) -> Interval:
    """The mean, plus and minus a half-width."""
    return _symmetric(losses.value, Noise.of(losses), confidence)


def loss_interval(losses: LossSummary, confidence: float = 0.95) -> Interval:
    """The interval of a mean loss. If none is negative, it reaches further up than down.

    A period that lacks its share of large losses has a low mean and a low standard error at once.
    """
    noise, value = Noise.of(losses), losses.value
    signed = _symmetric(value, noise, confidence)
    if losses.steps // losses.horizon >= _LONG:
        noise = noise._replace(freedom=np.maximum(noise.freedom, [_LONG_FREEDOM, 1]))
    with np.errstate(all="ignore"):
        time, seeds = np.moveaxis(noise.halves(confidence), -1, 0) / value
        unseen = 2 * np.maximum(losses.extremes[..., 1] - value, 0) / losses.steps
        low = value * np.exp(-np.hypot(time, seeds))
        high = value + np.hypot(value * time * np.exp(time) + unseen, value * np.expm1(seeds))
    low, high = np.where(losses.is_positive, [low, high], [signed.low, signed.high])
    return Interval(value, low, high, signed.se)


def pair_interval(a: LossSummary, b: LossSummary, confidence: float = 0.95) -> Pair:
    """Compare two losses on the same steps. Both intervals reach a tie at the level p."""
    tested = contrast(a, b)
    ends = np.array([tested.value + s * tested.towards(s).half(confidence) for s in (-1, 1)])
    # a - b = tanh(log(a / b) / 2) (a + b), and each factor has its own interval.
    total = loss_interval(a + b, confidence)
    with np.errstate(all="ignore"):
        share = np.tanh(ends / 2)
        gaps = np.where(share == 0, 0, [share * total.low, share * total.high])
        low, high = np.where(tested.is_ratio, [gaps[:, 0].min(0), gaps[:, 1].max(0)], ends)
        ratios = np.where(tested.is_ratio, np.exp([tested.value, *ends]), np.nan)
        if (untested := a.is_positive & b.is_positive & ~tested.is_ratio).any():
            base = loss_interval(b, confidence)
            shifts = np.array([ends / base.low, ends / base.high])
            shifted = 1 + np.array(
                [tested.value / b.value, shifts[:, 0].min(0), shifts[:, 1].max(0)]
            )
            ratios = np.where(untested, np.maximum(shifted, 0), ratios)
    difference = np.where(tested.value == 0, 0, a.value - b.value)
    p = tested.against().p(tested.value)
    return Pair(ratios[0], ratios[1], ratios[2], difference, low, high, p)


def contrast(a: LossSummary, b: LossSummary, *, over_time: bool = True) -> Contrast:
    """In a ratio, the volatility that both losses share cancels. Seeds alone take a paired t."""
    gap, rounding = a - b, a.rounding + b.rounding
    is_constant = np.abs(gap.cosines).max(axis=-1, initial=0) <= rounding  # and so is certain
    is_ratio = a.is_positive & b.is_positive & ~is_constant & over_time
    first, second = (np.where(is_ratio, one.value, 1) for one in (a, b))
    own = a * (1 / first) - b * (1 / second)
    value = np.where(is_ratio, np.log(first) - np.log(second), gap.value)
    value = np.where(np.abs(a.value - b.value) > rounding, value, 0)
    # The extremes of a difference may cancel, and its rounding errors do not.
    size = np.abs(a.extremes) / first[..., None] + np.abs(b.extremes) / second[..., None]
    own = LossSummary(own.means, size, own.cosines, own.bins, own.steps, own.horizon)
    noise = Noise.of(own, over_time=over_time)
    if is_ratio.any():
        noise = _on_few_windows(noise, gap, value, is_ratio)
    return Contrast(value, is_ratio, noise, heavy_skew(own))


def _on_few_windows(noise: Noise, gap: LossSummary, log: np.ndarray, is_ratio: np.ndarray) -> Noise:
    """Within one spell a ratio can be steady and yet wrong, so it is trusted less.

    Its freedom is capped, and its t statistic is drawn towards any smaller one of the difference.
    """
    windows = gap.steps // gap.horizon
    most = np.where(is_ratio[..., None], [max(windows / _WINDOWS_A_FREEDOM, 2), np.inf], np.inf)
    noise = noise._replace(freedom=np.minimum(noise.freedom, most))
    if windows >= _FEW_WINDOWS:
        return noise
    with np.errstate(all="ignore"):
        excess = np.abs(log / gap.value) * Noise.of(gap).errors[..., 0] / noise.errors[..., 0]
    excess = np.where(is_ratio & np.isfinite(excess), np.maximum(excess, 1), 1)
    return noise.widened(excess ** (1 - windows / _FEW_WINDOWS))


def heavy_skew(losses: LossSummary) -> np.ndarray:
    """The skewness of the mean, where it is clearly more than chance. Elsewhere 0."""
    bins = losses.bins - losses.bins.mean(axis=-1, keepdims=True)
    size = np.abs(bins).max(axis=-1)
    bins = bins / np.where(size > losses.rounding, size, np.inf)[..., None]
    squares = bins * bins
    skew = (squares * bins).sum(axis=-1) / np.maximum(squares.sum(axis=-1), 1) ** 1.5
    return np.where(np.abs(skew) > _CLEAR_SKEW / bins.shape[-1], skew, 0)


def _symmetric(value: np.ndarray, noise: Noise, confidence: float) -> Interval:
    half = noise.half(confidence)
    return Interval(value, value - half, value + half, noise.se)


def seed_interval(losses: LossSummary, confidence: float) -> Interval:
    """Student's interval."""
    noise = Noise.of(losses, over_time=False)
    half = noise.half(confidence)
    return Interval(losses.value, losses.value - half, losses.value + half, noise.se)


def seed_pair(a: LossSummary, b: LossSummary, confidence: float) -> Pair:
    """The paired t test. Fieller's interval of the ratio reaches 1 at the same level."""
    tested = contrast(a, b, over_time=False)
    gap, half = tested.value, tested.noise.half(confidence)
    positive = a.is_positive & b.is_positive
    unit = 1 / np.where(positive, b.value, np.nan)
    ratio = a.value * unit
    # The ends are ratio + x, where x^2 is the squared half-width of own - x base.
    own, base = (a - b * ratio) * unit, b * unit
    own2, base2, sum2 = (
        np.where(np.isnan(half * unit), np.nan, Noise.of(x, over_time=False).half(confidence) ** 2)
        for x in (own, base, own + base)
    )
    cross = (sum2 - own2 - base2) / 2
    with np.errstate(all="ignore"):
        reach = np.sqrt(cross**2 + (1 - base2) * own2)
        low, high = (ratio + (side - cross) / (1 - base2) for side in (-reach, reach))
    low, high = np.where(base2 >= 1, 0, np.maximum(low, 0)), np.where(base2 >= 1, np.inf, high)
    return Pair(ratio, low, high, gap, gap - half, gap + half, tested.noise.p(gap))
