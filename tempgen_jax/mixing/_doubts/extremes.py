"""Finding variance that lies in a few values or one short stretch, so that the rest is unseen."""

import math

import numpy as np

from tempgen_jax.caveats import Cause, Caveat
from tempgen_jax.mixing._channels import Channel, standardised
from tempgen_jax.mixing._correlation import correlogram
from tempgen_jax.mixing._spectrum import level_at_zero

_FAR = 6  # standard deviations
_FEW = 5
_MASKING = 1.5  # by how much a few far values must raise N_eff
_TAIL_MASKING = 4  # and many, which may be the honest tail of a loss
_BLOCKS, _STRETCH = 100, 5  # a burst lies in 5 blocks of 100
_BURST = 0.8  # of the variance


def extremes(channel: Channel, n_eff: float) -> Caveat | None:
    """The warning of a spike or a burst, if there is one."""
    values = channel.values
    largest = max(float(values.max()), -float(values.min()))
    if largest <= _FAR:
        return _burst(channel)
    far = np.flatnonzero((values > _FAR) | (values < -_FAR))
    share = float(values[far] @ values[far]) / channel.count
    masking = _MASKING if far.size <= _FEW else _TAIL_MASKING
    alone = largest**2 > channel.count / 2
    if not alone and share < 1 - 1 / masking:
        return _burst(channel)

    rest, without = _without(channel, far), math.inf
    if rest is not None:
        if _burst(rest) and (burst := _burst(channel)):  # the far values only crown it
            return burst
        level = level_at_zero(correlogram(rest)).value
        without = rest.count / min(max(level, 1 / rest.count), rest.count)
    if not alone and without * masking > n_eff:
        return _burst(channel)
    index = channel.first + int(far[np.abs(values[far]).argmax()])
    place = f"at index {index:,}"
    subject, them = f"One value, {place}, holds", "it"
    if far.size > 1:
        subject, them = f"Only {far.size:,} values, the furthest {place}, hold", "them"
    outcome = "The rest is constant" if rest is None else f"N_eff is {without:,.0f} without {them}"
    return Caveat(
        f"{subject} {_percent(share)} of the variance, so N_eff says little of the rest. "
        f"{outcome}. Mark glitches as missing, or take logs of a heavy tail.",
        Cause.SPIKE,
        count=far.size,
        index=index,
        share=share,
        n_eff_without=None if rest is None else without,
    )


def _without(channel: Channel, far: np.ndarray) -> Channel | None:
    """The channel with holes at `far`, or None if what is left is constant."""
    values = channel.values.copy()
    values[far] = np.nan
    if channel.observed is not None:
        values[~channel.observed] = np.nan
    return standardised(values) if np.nanmin(values) < np.nanmax(values) else None


def _burst(channel: Channel) -> Caveat | None:
    values = channel.values if channel.observed is None else channel.values[channel.observed]
    squares = [np.einsum("i,i", block, block) for block in np.array_split(values, _BLOCKS)]
    shares = np.convolve(squares, np.ones(_STRETCH), "valid") / channel.count
    if shares.max() < _BURST:
        return None
    start = int(shares.argmax())
    place = {0: "The first", shares.size - 1: "The last"}.get(start, "One stretch of")
    return Caveat(
        f"{place} {_STRETCH / _BLOCKS:.0%} of the series holds {_percent(shares[start])} "
        "of its variance, as in explosive growth, a transient or a burst, so N_eff says little "
        "of the rest. Take logs of what grows, or analyse each steady stretch alone.",
        Cause.BURST,
        start=start / _BLOCKS,
        length=_STRETCH / _BLOCKS,
        share=shares[start],
    )


def _percent(share: float) -> str:
    return "over 99%" if share > 0.99 else f"{share:.0%}"
