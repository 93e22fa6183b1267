"""The long-run covariance of centred rows: the sum of their covariances over all lags."""

import math

import numpy as np

_QUIET_LAGS = 5
_ECHO, _ECHO_ERRORS = 0.1, 6  # the least correlation that counts after a gap, and standard errors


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
    last = int(quiet.argmax()) if quiet.any() else limit
    if (last := max(last, _last_echo(scores, correlations, last, size))) == 0:
        return 1
    lags = np.arange(1, limit + 1)
    tapered = np.clip(2 - lags / last, 0, 1) * correlations
    spread = 2 * (lags @ tapered) / max(abs(1 + 2 * tapered.sum()), 1 / n)
    # The rule's two sums can cancel, so never stop short of a lag that was seen to matter.
    return min(limit, max(last + 1, math.ceil((1.5 * spread**2 * n) ** (1 / 3))))


def _last_echo(scores: np.ndarray, correlations: np.ndarray, last: int, size: int) -> int:
    """The longest lag with a clear correlation, as at a season's, which the rule stops short of."""
    # Errors from the squares, since under heavy tails two large rows alone make a correlation.
    squares = np.einsum("tp,tp->t", scores, scores)
    pairs = np.fft.irfft(np.abs(np.fft.rfft(squares / squares.sum(), size)) ** 2, size)
    variances = pairs[1 : len(correlations) + 1] * (1 + 2 * np.sum(correlations[: 2 * last] ** 2))
    clear = correlations**2 > np.maximum(_ECHO_ERRORS**2 * variances, _ECHO**2)
    return int(np.flatnonzero(clear).max(initial=-1)) + 1
