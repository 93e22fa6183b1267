"""The units of evidence among a period's targets."""

import dataclasses
import math
from typing import NamedTuple

import numpy as np

from tempgen_jax.stats._verdicts.summary import LossSummary

_SLOWEST = 8  # cosines


def error_between_fits(difference: LossSummary) -> tuple[float, float]:
    """The standard error and the freedom of a mean difference between fits on the same targets.

    Each block has fits of its own, which shows as a bump in the spectrum. The rule for a loss takes
    that for long memory, and more than doubles the width. This is the plain cosine t test.
    """
    if not (slowest := difference.cosines[:_SLOWEST]).size:
        return math.nan, math.nan
    return float(np.hypot.reduce(slowest)) / slowest.size**0.5, slowest.size


class Evidence(NamedTuple):
    """Each target's step, time or record, numbered from the oldest, and the horizon in those."""

    units: np.ndarray
    horizon: int = 1

    def summary(self, losses: np.ndarray) -> LossSummary:
        """Of losses with the shape (seeds, targets). Its mean is that of the targets.

        Units may differ in size, so each counts with its share of the deviations from that mean.
        """
        counts, means = np.bincount(self.units), losses.mean(axis=1, keepdims=True)
        if counts.max() == 1:
            return LossSummary.of(losses[:, np.argsort(self.units, kind="stable")], self.horizon)
        sums = np.array([np.bincount(self.units, each) for each in losses - means])
        found = LossSummary.of(means + sums / counts.mean(), self.horizon)
        extremes = np.array([losses.min(), found.extremes[1]])  # a large unit's may fall below 0
        return dataclasses.replace(found, extremes=extremes)
