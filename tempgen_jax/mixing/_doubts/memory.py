"""Finding long memory: a spectrum that keeps rising, as a power law, towards frequency 0.

Whittle's likelihood ratio on the lowest n^0.75 frequencies. Under the null the spectrum there is
an AR(1)'s plus a flat floor, and the alternative multiplies that by f^(-2d). A few thousand
values have too few such frequencies, so a bare power law is also tried on the whole spectrum.
"""

import numpy as np

from tempgen_jax.mixing._channels import Channel
from tempgen_jax.mixing._correlation import Correlogram

_MOST = 2048  # frequencies; more would show the shape of the short memory, not the long
_FEWEST = 24
_STEEP = 0.55  # as a value of d
_BINS = 48
_MEMORIES = np.array([0, 0.1, 0.2, 0.3, 0.4])
_THRESHOLD = 4  # of twice the log of the ratio
_STRETCHES = 32
_FRACTIONS, _FAINT = np.linspace(0, 0.48, 25), 0.15  # values of d, and the least that counts


def long_memory(channel: Channel, moments: Correlogram) -> bool:
    """Whether a power law explains the spectrum better than short memory can."""
    return _at_low_frequencies(channel, moments) or _throughout(moments)


def _throughout(moments: Correlogram) -> bool:
    """Whether fractional noise is likelier than any AR(1) plus a floor, which has more freedom."""
    top, low = moments.power.size - 1, int(min(moments.length**0.5, _MOST) * moments.oversampling)
    if not _steeper(moments, low, 0):  # both may be wrong, and then it levels off
        return False
    middles, power, sizes = _binned(moments, top, 2 * _BINS)
    frequencies = np.sin(np.pi / 2 * middles)
    tilt = frequencies ** (2 * _FRACTIONS[:, None])
    costs = sizes.sum() * np.log(tilt @ power) - np.log(tilt) @ sizes
    if _FRACTIONS[costs.argmin()] < _FAINT:
        return False
    return bool(costs.min() < _least_costs(frequencies, power, sizes)[0])


def _at_low_frequencies(channel: Channel, moments: Correlogram) -> bool:
    top = int(min(moments.length**0.75, _MOST) * moments.oversampling)
    # A smoothed series falls faster than the null can, and d would take up the difference. No
    # stationary power law is so steep, so the test keeps well below such a fall.
    if _steeper(moments, top, _STEEP):
        while top >= _FEWEST and _steeper(moments, top, _STEEP):
            top //= 2
        top //= 2
    if top < _FEWEST or not _steeper(moments, max(top // 9, _FEWEST), _MEMORIES[1]):
        return False
    costs = _least_costs(*_binned(moments, top, _BINS))
    ratio = 2 * (costs[0] - costs[1:].min()) / moments.oversampling
    return bool(ratio * _evenness(channel) > _THRESHOLD)


def _binned(moments: Correlogram, top: int, bins: int) -> tuple[np.ndarray, ...]:
    """The entries up to `top` in bins: their middles as shares of it, their power and sizes."""
    edges = np.unique(np.geomspace(1, top + 1, bins).round().astype(np.int64))
    power = np.add.reduceat(moments.power[: edges[-1]], edges[:-1]) + 1e-300
    return (edges[:-1] + edges[1:] - 1) / (2 * top), power, np.diff(edges)


def _steeper(moments: Correlogram, top: int, d: float) -> bool:
    """Whether the local Whittle estimate from the entries up to `top` exceeds `d`."""
    logs = np.log(np.arange(1, top + 1))
    return bool(moments.power[1 : top + 1] @ (np.exp(2 * d * logs) * (logs - logs.mean())) < 0)


def _least_costs(frequencies: np.ndarray, power: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """For each d, the least negative log likelihood over the AR(1)'s corner and the floor.

    A grid that closes in on its best point takes a millisecond, and an optimiser a hundred.
    """
    tilt = frequencies ** (2 * _MEMORIES[:, None])
    tilted, offset = (power * tilt)[..., None], np.log(tilt) @ sizes
    best = np.tile([-3.0, -5.0], (_MEMORIES.size, 1, 1))  # the logs of the corner and the floor
    reach, least = np.array([6.0, 10.0]), np.zeros(0)
    for points in 15, 7, 7, 7, 7:
        line = np.linspace(-1, 1, points)
        grid = best + reach * np.stack(np.meshgrid(line, line), axis=-1).reshape(-1, 2)
        corner, floor = np.exp(grid[..., :1]), np.exp(grid[..., 1:])
        shape = 1 / (1 + (frequencies / corner) ** 2) + floor
        costs = sizes.sum() * np.log((1 / shape) @ tilted)[..., 0] + np.log(shape) @ sizes
        best = np.take_along_axis(grid, costs.argmin(axis=1)[:, None, None], axis=1)
        reach, least = reach * 3 / (points - 1), costs.min(axis=1)
    return least - offset


def _evenness(channel: Channel) -> float:
    """Long holes make neighbouring frequencies alike. This is the share that still counts."""
    if channel.observed is None:
        return 1.0
    seen = np.array([np.count_nonzero(one) for one in np.array_split(channel.observed, _STRETCHES)])
    return float(seen.mean() ** 2 / np.mean(seen**2.0))
