"""The effective sample size of the distance from the mean, which stands in for a loss."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from tempgen_jax.caveats import Cause, Caveat
from tempgen_jax.mixing._channels import Channel, standardised
from tempgen_jax.mixing._correlation import correlogram
from tempgen_jax.mixing._doubts.cycles import find_cycle
from tempgen_jax.mixing._doubts.reasons import find_doubts, in_brief, sizes
from tempgen_jax.mixing._spectrum import Z, level_at_zero

_BLOCKS = 2**15
# What unsettles the values unsettles this too.
_INHERITED = {Cause.CYCLE, Cause.DRIFT, Cause.SPIKE, Cause.BURST}


class Distance(NamedTuple):
    n_eff: float
    interval: tuple[float, float]
    warnings: tuple[Caveat, ...]


def distance_size(channel: Channel, doubts: Iterable[Caveat]) -> Distance | None:
    """Of |x - mean|, given the doubts about x. None if it is constant.

    A long series is first summed in blocks. That keeps the variance of the total, and spares a
    second long transform.
    """
    distance = np.abs(channel.values)
    mean = float(distance.sum()) / channel.count
    distance -= mean if channel.observed is None else mean * channel.observed
    squares = float(np.einsum("i,i", distance, distance))
    if squares < 1e-18 * channel.count:
        return None
    step = math.ceil(distance.size / _BLOCKS)
    starts = np.arange(0, distance.size, step)
    sums = np.add.reduceat(distance, starts)
    share = float(np.einsum("i,i", sums, sums)) / squares
    if channel.observed is not None:
        sums[~np.logical_or.reduceat(channel.observed, starts)] = np.nan
    if np.nanmin(sums) == np.nanmax(sums):  # a cycle that fits the blocks exactly
        return None

    blocks = standardised(sums)
    moments = correlogram(blocks)
    level = level_at_zero(moments, noisy=True)
    error = math.exp(Z * math.sqrt(2 / moments.variance_count)) if step > 1 else 1  # of `share`
    levels = share * level.value, share * level.high * error, share * level.low / error
    n_eff, low, high = sizes(channel.count, *levels)
    found = [doubt for doubt in doubts if doubt.code in _INHERITED]
    if not found:
        (own,) = sizes(blocks.count, level.value)
        found = find_doubts(blocks, moments, level, own, find_cycle(blocks.values, moments))
    why = in_brief(found).items()
    warnings = (Caveat(f"The distance from the mean {phrase}.", cause) for cause, phrase in why)
    return Distance(n_eff, (low, high), tuple(warnings))
