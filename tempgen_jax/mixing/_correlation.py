"""The periodogram and the autocorrelation, from one transform and its inverse."""

import dataclasses
import math
from typing import cast

import numpy as np
import scipy
from numpy.typing import ArrayLike

from tempgen_jax import _checks
from tempgen_jax.mixing._channels import Channel, channels

_LONG = 2**22


@dataclasses.dataclass(frozen=True, eq=False)
class Correlogram:
    """Second moments of a channel whose missing values are set to its mean."""

    power: np.ndarray  # the periodogram from frequency 0 to 1/2, averaging 1
    filled: np.ndarray  # its autocorrelation, which holes shrink but keep positive definite
    paired: np.ndarray  # by lag, how many pairs there are, relative to a series with no holes
    length: int
    count: int

    @property
    def oversampling(self) -> float:
        """Entries of `power` for each independent frequency."""
        return 2 * (self.power.size - 1) / self.length

    @property
    def scattered(self) -> bool:
        """Whether most values lack a neighbour, which can shrink a correlation into the noise."""
        return bool(self.paired[1] < 0.5)

    @property
    def variance_count(self) -> float:
        """The effective sample size of the variance: length / sum_k rho(k)^2."""
        # A squared periodogram averages twice the squared spectrum.
        return 2 * self.length * self.power.size / float(np.einsum("i,i", self.power, self.power))

    @property
    def rho(self) -> np.ndarray:
        """The autocorrelation with the shrinkage undone. NaN at a lag that has no pair."""
        return np.clip(self.filled / np.where(self.paired > 0, self.paired, np.nan), -1, 1)

    @property
    def noise(self) -> np.ndarray:
        """Bartlett's standard error of `filled` at each lag, if it were 0 from there on."""
        earlier = np.cumsum(self.filled**2) - self.filled**2
        return np.sqrt(np.maximum(2 * earlier - 1, 1) / self.count)


def correlogram(channel: Channel, max_lag: int | None = None) -> Correlogram:
    """By default the lags reach a quarter of the length, or 2^18."""
    length = channel.values.size
    if max_lag is None:
        max_lag = min(max(length // 4, 1), 2**18)
    size = 2 * cast(int, scipy.fft.next_fast_len((length + max_lag + 1) // 2, real=True))
    paired = np.ones(max_lag + 1)
    if channel.observed is not None:
        pairs = np.rint(_invert(_power(channel.observed, size, np.float64), max_lag))
        paired = pairs / (channel.count * (1 - np.arange(max_lag + 1) / length))
    # Rounding in float32 is far below a long series' sampling error, and it halves the work.
    power = _power(channel.values, size, np.float32 if length > _LONG else np.float64)
    power /= channel.count
    if channel.pooled and (lifetime := channel.pooled.panel.lifetime) < length / 2:
        # Centring short records has removed what is slower than they are. The next band stands in.
        lost = min(math.ceil(size / lifetime), (power.size - 1) // 2)
        power[:lost] = power[2 * lost : lost : -1]
        power /= np.fft.irfft(power)[0]
    return Correlogram(power, _invert(power, max_lag), paired, length, channel.count)


def autocorrelation(x: ArrayLike, max_lag: int) -> np.ndarray:
    """The sample autocorrelation at lags 0 to `max_lag`.

    rho(k) = sum_t (x_t - m)(x_{t+k} - m) / sum_t (x_t - m)^2. With missing values, the sum runs
    over the observed pairs and is scaled up for the absent ones. Nothing is interpolated, and
    a lag with no observed pair is NaN. Of concurrent records, x is their sum at each time.

    Args:
        x: A `Series`, or an array of shape (time,) or (time, channels) with NaN where missing.
        max_lag: The last lag, less than the length.

    Returns:
        Shape (max_lag + 1,) for one channel, and (max_lag + 1, channels) for several.

    Example:
        >>> from tempgen_jax import mixing
        >>> mixing.autocorrelation([1, 2, 3, 4], max_lag=2).round(2).tolist()
        [1.0, 0.25, -0.3]
    """
    columns = []
    for channel in channels(x):
        last = _checks.whole("max_lag", max_lag, low=0, high=channel.rows - 1)
        rho = correlogram(channel, min(last, channel.values.size - 1)).rho
        columns.append(np.pad(rho, (0, last + 1 - rho.size), constant_values=np.nan))
    return columns[0] if len(columns) == 1 else np.stack(columns, axis=1)


def _power(values: np.ndarray, size: int, dtype: type[np.floating]) -> np.ndarray:
    padded = np.zeros(size, dtype)
    padded[: values.size] = values
    parts = np.asarray(scipy.fft.rfft(padded, overwrite_x=True)).view(dtype)
    parts *= parts
    return np.add(parts[::2], parts[1::2], dtype=np.float64)


def _invert(power: np.ndarray, max_lag: int) -> np.ndarray:
    """The first lags of `irfft(power)`. If they are few, from short transforms that stay in cache.

    Every `step`-th frequency from r on gives one term, and r and step - r give conjugate ones.
    """
    half = power.size - 1
    steps = range(min(half // max(max_lag, 2**15), 32), 3, -1)
    step = next((step for step in steps if half % step == 0), None)
    if step is None:
        return np.fft.irfft(power)[: max_lag + 1].copy()
    turn = np.exp(-1j * np.pi * np.arange(max_lag + 1) / half)
    total = np.zeros(max_lag + 1, complex)
    for r in range(step // 2, -1, -1):  # Horner's rule in `turn`
        term = np.fft.rfft(np.concatenate([power[r:-1:step], power[::-1][r:-1:step]]))
        total *= turn
        total += term[: max_lag + 1] * (2 if 0 < 2 * r < step else 1)
    return np.real(total) / (2 * half)
