"""The long-run covariance of centred rows: the sum of their covariances over all lags."""

import math

import numpy as np

_QUIET_LAGS = 5


def newey_west(scores: np.ndarray, bandwidth: int) -> np.ndarray:
    """Two rows k apart share `bandwidth - k` moving sums, which gives Bartlett's weights."""
    totals = np.cumsum(np.pad(scores, ((bandwidth, bandwidth - 1), (0, 0))), axis=0)
    sums = totals[bandwidth:] - totals[:-bandwidth]
    return sums.T @ sums / (len(scores) * bandwidth)


def best_bandwidth(scores: np.ndarray) -> int:
    """The bandwidth of least squared error, from the autocorrelation of all directions pooled."""
    n = len(scores)
    limit, size = n // 4, 1 << (n + n // 4).bit_length()
    power = sum(np.abs(np.fft.rfft(column, size)) ** 2 for column in scores.T)
    covariances = np.fft.irfft(power, size)[: limit + 1]
    if limit < _QUIET_LAGS or covariances[0] <= 0:
        return 1
    correlations = covariances[1:] / covariances[0]
    loud = np.abs(correlations) > 2 * math.sqrt(math.log10(n) / n)
    quiet = np.convolve(loud, np.ones(_QUIET_LAGS), "valid") == 0
    if (last := int(quiet.argmax()) if quiet.any() else limit) == 0:
        return 1
    lags = np.arange(1, limit + 1)
    tapered = np.clip(2 - lags / last, 0, 1) * correlations
    spread = 2 * (lags @ tapered) / max(abs(1 + 2 * tapered.sum()), 1 / n)
    # The rule's two sums can cancel, so never stop short of a lag that was seen to matter.
    return min(limit, max(last + 1, math.ceil((1.5 * spread**2 * n) ** (1 / 3))))
