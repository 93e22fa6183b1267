"""Paired comparisons that several studies need."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

from tempgen_jax import stats
from tempgen_jax.reporting import Finding, finished_trials
from tempgen_jax.stats import over_time
from tempgen_jax.studies._framework.evidence import Judged, judge


def reduction(trials: Any, column: str, axis: str, base: Any, other: Any) -> stats.Estimate:
    """1 - mean(column at `other`) / mean(column at `base`), paired by seed.

    A diverged trial takes its partner of the same seed and depth with it, so that both sides
    always average the same depths.
    """
    values, reference = _sides(trials, column, axis, (other, base))
    return saving(values, reference)


def judge_reduction(
    claim: Callable[[stats.Estimate], Finding], trials: Any, column: str, axis: str, *sides: Any
) -> Judged:
    """`claim` of the `reduction` from the first of two sides to the second, depth by depth."""

    def influence(part: Any) -> over_time.BySeed:
        base, other = _sides(part, column, axis, sides)
        ratio = other.value / base.value
        return (base * ratio - other) * (1 / base.value) + (1 - ratio)

    return judge(
        claim, lambda part: reduction(part, column, axis, *sides), trials, [axis], influence
    )


def _sides(trials: Any, column: str, axis: str, sides: Sequence[Any]) -> list[over_time.BySeed]:
    trials = finished_trials(trials[trials[axis].isin(sides)])
    trials = trials[trials.groupby(["seed", "depth"])[column].transform("count") == 2]
    return [over_time.by_seed(trials[trials[axis] == side], column) for side in sides]


def saving(
    values: over_time.BySeed, base: over_time.BySeed, confidence: float = 0.95
) -> stats.Estimate:
    """1 - mean(values) / mean(base)."""
    ratio = over_time.ratio(values, base, confidence)
    return dataclasses.replace(ratio, value=1 - ratio.value, low=1 - ratio.high, high=1 - ratio.low)


def distance(found: stats.Estimate, centre: float = 0.0) -> stats.Estimate:
    """How far an estimate is from `centre`, over all values that its interval holds."""
    low, high = found.low - centre, found.high - centre
    ends = {"low": max(low, -high, 0.0), "high": max(high, -low)}
    return dataclasses.replace(found, value=abs(found.value - centre), **ends)
