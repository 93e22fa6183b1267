"""Paired comparisons that several studies need."""

import dataclasses
import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tempgen_jax import stats


def reduction(trials: Any, column: str, axis: str, base: Any, other: Any) -> stats.Estimate:
    """1 - mean(column at `other`) / mean(column at `base`), paired by seed.

    A diverged trial takes its partner of the same seed and depth with it, so that both sides
    always average the same depths.
    """
    finished = trials[trials["status"] == "ok"]
    sides = finished.pivot(index=["seed", "depth"], columns=axis, values=column)
    by_seed = sides.reindex(columns=[base, other]).dropna().groupby("seed").mean()
    return saving(by_seed[other], by_seed[base])


def saving(values: Any, base: Any, confidence: float = 0.95) -> stats.Estimate:
    """1 - mean(values) / mean(base), from one value of each per seed."""
    ratio = stats.ratio(values, base, confidence)
    return dataclasses.replace(ratio, value=1 - ratio.value, low=1 - ratio.high, high=1 - ratio.low)


def overlap(starts: Sequence[int], stops: Sequence[int]) -> float:
    """The share of a stretch that another also covers, averaged over all pairs of stretches."""
    shares = [
        max(0, min(b, d) - max(a, c)) / (b - a)
        for (a, b), (c, d) in itertools.permutations(zip(starts, stops, strict=True), 2)
    ]
    return float(np.mean(shares)) if shares else float("nan")


def round_down(value: float) -> float:
    """`value` cut to two significant digits."""
    unit = 10.0 ** (math.floor(math.log10(value)) - 1)
    return round(math.floor(value / unit) * unit, 12)
