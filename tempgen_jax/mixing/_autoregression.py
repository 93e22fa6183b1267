"""Autoregressions fitted to an autocovariance by the Yule-Walker equations."""

import dataclasses
import math

import numpy as np

MAX_ORDER = 32


@dataclasses.dataclass(frozen=True, eq=False)
class Autoregression:
    """x_t = sum_j weights[j] x_{t-1-j} + noise."""

    weights: np.ndarray
    noise: float  # the variance of the noise

    def spectrum(self, frequencies: np.ndarray) -> np.ndarray:
        """The spectral density, scaled to average the variance. Frequencies are per step."""
        response = np.polyval(np.r_[-self.weights[::-1], 1], np.exp(2j * np.pi * frequencies))
        return self.noise / np.abs(response) ** 2

    @property
    def at_zero(self) -> float:
        """The spectrum at frequency 0, which is the sum of all autocovariances."""
        return self.noise / float(1 - self.weights.sum()) ** 2

    def log_variance(self, length: float) -> float:
        """The asymptotic variance of log `at_zero`, when fitted to `length` values."""
        # The sum of the inverse covariance matrix's entries, by the Gohberg-Semencul formula.
        polynomial = np.r_[1, -self.weights]
        order = self.weights.size
        total = polynomial @ (order - 2 * np.arange(order + 1)) / polynomial.sum()
        return float(2 + 4 * total) / length

    def extend(self, covariance: np.ndarray, lag: int) -> float:
        """The autocovariance that this model implies at `lag`, which is at least its order."""
        order = self.weights.size
        if order == 0:
            return 0.0
        companion = np.vstack([self.weights, np.eye(order - 1, order)])
        return float(np.linalg.matrix_power(companion, lag - order)[0] @ covariance[order:0:-1])


def autoregression(covariance: np.ndarray, penalty: float) -> Autoregression:
    """Of all orders that `covariance` allows, the one with the least log noise + penalty order.

    The recursion is Durbin and Levinson's. SciPy's solver does not give the lower orders.
    """
    best = model = Autoregression(np.zeros(0), float(covariance[0]))
    for order in range(1, covariance.size):
        weights = model.weights
        partial = float(covariance[order] - weights @ covariance[order - 1 : 0 : -1]) / model.noise
        noise = model.noise * (1 - partial**2)
        if noise <= 1e-13 * covariance[0]:  # only rounding error is left to fit
            break
        model = Autoregression(np.r_[weights - partial * weights[::-1], partial], noise)
        if math.log(noise / best.noise) + penalty * (order - best.weights.size) < 0:
            best = model
    return best
