"""An exponential envelope for the mixing coefficients, guessed from one path."""

import math

import numpy as np
from numpy.typing import ArrayLike

from tempgen_jax.caveats import Cause, Caveat
from tempgen_jax.mixing._beta_estimate import pair_histograms
from tempgen_jax.mixing._channels import Channel, channels
from tempgen_jax.mixing._correlation import Correlogram, correlogram
from tempgen_jax.mixing._reliability import find_caveats, find_cycle, in_brief, sizes
from tempgen_jax.mixing._spectrum import level_at_zero

_BINS = 8
_STANDARD_ERRORS = 5.5
_FORGOTTEN = 0.05  # what an envelope must fall to within a quarter of the path
_LASTING = {Cause.CYCLE, Cause.DRIFT, Cause.MEMORY, Cause.BURST}  # no exponential covers these


class Envelope(tuple[float, float]):
    """The pair (C0, c0). `failure` is None, or a warning that says why the pair means nothing."""

    failure: Caveat | None = None


def fit_envelope(x: ArrayLike) -> Envelope:
    """(C0, c0) such that C0 exp(-c0 k) lies above each autocorrelation that stands out of noise.

    For a Gaussian AR(1) series beta(k) <= |rho(k)|, so this envelope also bounds its mixing
    coefficients. Uncorrelated values can be dependent too, as when their variance clusters. So
    where `estimate_beta` stands out of its noise and above the envelope, the envelope is widened.
    It remains a heuristic, never a certificate.

    Args:
        x: A `Series`, or an array of shape (time,) or (time, channels) with NaN where missing.
            For several channels the envelope lies above each one's own.

    Returns:
        C0 >= 1 and c0 > 0, also if the fit failed. The pair's `failure` then says why.

    Example:
        >>> import numpy as np
        >>> from scipy.signal import lfilter
        >>> from tempgen_jax import mixing
        >>> x = lfilter([1], [1, -0.8], np.random.default_rng(0).normal(size=100_000))
        >>> scale, rate = mixing.fit_envelope(x)
        >>> round(scale), round(float(np.exp(-rate)), 1)
        (1, 0.8)
        >>> mixing.fit_envelope([0, 1] * 500).failure[:60]
        'The fit of a mixing rate failed: the series has a cycle, so '
    """
    scales, rates, failures = zip(*map(_of_channel, channels(x)), strict=True)
    envelope = Envelope((max(scales), min(rates)))
    if causes := "; ".join(filter(None, failures)):
        envelope.failure = Caveat(
            f"The fit of a mixing rate failed: {causes}. Remove any cycle or trend, record more, "
            "or state a rate as an assumption.",
            Cause.NO_MIXING_RATE,
            channels=[index for index, failure in enumerate(failures) if failure],
        )
    return envelope


def _of_channel(channel: Channel) -> tuple[float, float, str | None]:
    moments = correlogram(channel)
    scale, rate = _widen(channel, *_fit(moments))
    level, cycle = level_at_zero(moments), find_cycle(channel.values, moments)
    (n_eff,) = sizes(channel.count, level.value)
    caveats = find_caveats(channel, moments, level, n_eff, cycle)
    lasting = " and ".join(in_brief(x for x in caveats if x.code in _LASTING).values())
    subject = "the series" if channel.name is None else f"column {channel.name!r}"
    failure = None
    if lasting:
        failure = f"{subject} {lasting}, so its dependence does not die away exponentially"
    elif scale * math.exp(-rate * moments.length / 4) > _FORGOTTEN:
        failure = (
            f"the dependence of {subject} is not seen to die away within a quarter of its "
            f"{moments.length:,} rows"
        )
    return scale, rate, failure


def _fit(moments: Correlogram) -> tuple[float, float]:
    size = np.abs(np.nan_to_num(moments.rho))
    # In a drifting series the standard error grows until it would hide any correlation.
    noise = np.minimum(_STANDARD_ERRORS * moments.noise, 0.5)
    last = int(np.flatnonzero(np.abs(moments.filled) > noise)[-1])
    if last == 0:
        return 1.0, -math.log(noise[1])
    lags = np.arange(last + 1)
    logs = np.log(np.maximum.accumulate(size[last::-1])[::-1])
    rate = max(-float(np.polyfit(lags, logs, 1)[0]), 1 / moments.length)
    return max(math.exp((logs + rate * lags).max()), 1.0), rate


def _widen(channel: Channel, scale: float, rate: float) -> tuple[float, float]:
    """The envelope, made to cover the dependence that histograms show at about 40 lags."""
    longest = max(channel.values.size // 4, 1)
    lags = np.unique(np.geomspace(1, longest, 48).round().astype(np.int64))
    beta, floor, spread = np.nan_to_num(pair_histograms(channel, lags, _BINS))
    excess = np.maximum(beta - floor - _STANDARD_ERRORS * spread, 0)
    # As in Bartlett's formula, dependence at shorter lags inflates the noise at longer ones.
    inflation = np.sqrt(1 + 2 * np.cumsum((2 * excess) ** 2 * np.diff(lags, prepend=0)))
    seen = beta > (floor + _STANDARD_ERRORS * spread) * np.append(1, inflation[:-1])
    lags, size = lags[seen], (beta - floor)[seen]
    if np.all(size <= scale * np.exp(-rate * lags)):
        return scale, rate
    logs = np.log(np.maximum.accumulate(size[::-1])[::-1])
    slope = -float(np.polyfit(lags, logs, 1)[0]) if len(lags) > 1 else -logs[0] / lags[0]
    # The dependence sank into the noise, so it is taken to fall by at least e over that span.
    rate = min(rate, max(slope, 1 / lags[-1]))
    return max(scale, math.exp((logs + rate * lags).max())), float(rate)
