"""The effective sample size of the distance from the mean, which stands in for a loss."""

import dataclasses
import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from tempgen_jax.caveats import Cause, Caveat
from tempgen_jax.mixing._channels import Channel, standardised
from tempgen_jax.mixing._correlation import correlogram
from tempgen_jax.mixing._reliability import find_caveats, find_cycle, in_brief, sizes
from tempgen_jax.mixing._spectrum import level_at_zero, levels

_BLOCKS = 2**15
# A path that met no burst of volatility shows too little of it, which the normal theory behind the
# interval does not know. Its lower side is stretched by this factor, found on GARCH paths.
_UNSEEN = 1.5
# What unsettles the values unsettles this too.
_INHERITED = {Cause.CYCLE, Cause.DRIFT, Cause.MEMORY, Cause.SPIKE, Cause.BURST}


class Distance(NamedTuple):
    n_eff: float
    interval: tuple[float, float]
    warnings: tuple[Caveat, ...]


def distance_size(channel: Channel, caveats: Iterable[Caveat]) -> Distance | None:
    """Of |x - mean|, given the caveats about x. None if it is constant.

    A long series is first summed in blocks. That keeps the variance of the total, and spares a
    second long transform.
    """
    if channel.pooled:
        panel = channel.pooled.panel
        each = panel.centred(np.abs(panel.values))
        count, squares = each.size, float(each @ each)
        distance = np.nan_to_num(panel.totals(each)[channel.first :])
    else:
        distance, count = np.abs(channel.values), channel.count
        mean = float(distance.sum()) / count
        distance -= mean if channel.observed is None else mean * channel.observed
        squares = float(np.einsum("i,i", distance, distance))
    if squares < 1e-18 * count:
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
    if step == 1:
        blocks = dataclasses.replace(blocks, pooled=channel.pooled)
    moments = correlogram(blocks)
    level = level_at_zero(moments, noisy=True)
    level = dataclasses.replace(level, high=level.value * (level.high / level.value) ** _UNSEEN)
    summed = step > 1 or channel.pooled
    n_eff, low, high = sizes(count, *levels(level, moments, share if summed else None))
    found = [caveat for caveat in caveats if caveat.code in _INHERITED]
    if not found:
        (own,) = sizes(blocks.count, level.value)
        found = find_caveats(blocks, moments, level, own, find_cycle(blocks.values, moments))
    why = in_brief(found).items()
    warnings = (Caveat(f"The distance from the mean {phrase}.", cause) for cause, phrase in why)
    return Distance(n_eff, (low, high), tuple(warnings))
