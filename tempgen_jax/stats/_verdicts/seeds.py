"""Paired t intervals over seeds alone, for many models at once."""

import numpy as np

from tempgen_jax.stats._verdicts.intervals import Interval, Pair, contrast
from tempgen_jax.stats._verdicts.noise import Noise
from tempgen_jax.stats._verdicts.summary import LossSummary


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
