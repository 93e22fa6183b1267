"""One confidence interval from another, as several studies need."""

import dataclasses

from tempgen_jax import stats
from tempgen_jax.stats import over_time


def saving(
    values: over_time.BySeed, base: over_time.BySeed, confidence: float = 0.95
) -> stats.Estimate:
    """1 - mean(values) / mean(base)."""
    return complement(over_time.ratio(values, base, confidence))


def complement(found: stats.Estimate) -> stats.Estimate:
    """1 - `found`."""
    return dataclasses.replace(found, value=1 - found.value, low=1 - found.high, high=1 - found.low)


def distance(found: stats.Estimate, centre: float = 0.0) -> stats.Estimate:
    """How far an estimate is from `centre`, over all values that its interval holds."""
    low, high = found.low - centre, found.high - centre
    ends = {"low": max(low, -high, 0.0), "high": max(high, -low)}
    return dataclasses.replace(found, value=abs(found.value - centre), **ends)
