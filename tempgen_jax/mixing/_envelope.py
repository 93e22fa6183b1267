"""An exponential envelope for the mixing coefficients, guessed from the autocorrelation."""

import math

import numpy as np
from numpy.typing import ArrayLike

from tempgen_jax.mixing._channels import channels
from tempgen_jax.mixing._correlation import Correlogram, correlogram


def fit_envelope(x: ArrayLike) -> tuple[float, float]:
    """(C0, c0) such that C0 exp(-c0 k) lies above each autocorrelation that stands out of noise.

    For a Gaussian AR(1) series beta(k) <= |rho(k)|, so this envelope also bounds its mixing
    coefficients. For any other series it is a heuristic, never a certificate: uncorrelated
    values can be strongly dependent.

    Args:
        x: A `Series`, or an array of shape (time,) or (time, channels) with NaN where missing.
            For several channels the envelope lies above each one's own.

    Returns:
        C0 >= 1 and c0 > 0.

    Example:
        >>> import numpy as np
        >>> from scipy.signal import lfilter
        >>> from tempgen_jax import mixing
        >>> x = lfilter([1], [1, -0.8], np.random.default_rng(0).normal(size=100_000))
        >>> scale, rate = mixing.fit_envelope(x)
        >>> round(scale), round(float(np.exp(-rate)), 1)
        (1, 0.8)
    """
    scales, rates = zip(*(_fit(correlogram(channel)) for channel in channels(x)), strict=True)
    return max(scales), min(rates)


def _fit(moments: Correlogram) -> tuple[float, float]:
    size = np.abs(np.nan_to_num(moments.rho))
    # In a drifting series the standard error grows until it would hide any correlation.
    noise = np.minimum(5.5 * moments.noise, 0.5)
    last = int(np.flatnonzero(np.abs(moments.filled) > noise)[-1])
    if last == 0:
        return 1.0, -math.log(noise[1])
    lags = np.arange(last + 1)
    logs = np.log(np.maximum.accumulate(size[last::-1])[::-1])
    rate = max(-float(np.polyfit(lags, logs, 1)[0]), 1 / moments.length)
    return max(math.exp((logs + rate * lags).max()), 1.0), rate
