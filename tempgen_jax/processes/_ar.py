"""The Gaussian autoregression of any order, with one channel or several."""

import dataclasses
import functools
import math
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray
from numpy.typing import ArrayLike

from tempgen_jax import _checks, _random
from tempgen_jax._settings import assign
from tempgen_jax._windows import checked_reach
from tempgen_jax.processes import _ar_law, _arrays
from tempgen_jax.processes import _recurrence as recurrence
from tempgen_jax.processes._ar_law import Law, peak_gain
from tempgen_jax.processes._contraction import Contraction
from tempgen_jax.processes._process import Process


@_arrays.array_pytree("coefficients", "covariance", "_law", "_leap", static=("scale",))
@dataclasses.dataclass(frozen=True)
class AR(Process):
    """X[t] = A_1 X[t-1] + ... + A_q X[t-q] + noise[t], Gaussian and stationary from step 0.

    Args:
        coefficients: A_1 to A_q: numbers for AR(q), or square matrices for a vector
            autoregression. One matrix alone is a VAR(1). Order times channels is at most 256.
        covariance: That of the noise: a positive definite matrix, or one variance for all
            channels. By default the identity.
        scale: "innovation" leaves the noise as it is. "marginal" multiplies it by one number, so
            that the channels' variances average 1. The default is "marginal", unless a
            covariance is given.

    Example:
        >>> import jax
        >>> import tempgen_jax as tg
        >>> process = tg.AR([1.0, -0.5])
        >>> round(process.tau, 3), round(process.gaussian_tau(5), 3)
        (1.667, 10.162)
        >>> tg.AR([[0.5, 0.3], [0.0, 0.8]]).sample(jax.random.key(0), 100).shape
        (100, 2)
    """

    coefficients: ArrayLike
    covariance: ArrayLike | None = None
    scale: Literal["marginal", "innovation"] | None = None

    _law = Law(None, None, None)

    def __post_init__(self) -> None:
        coefficients = _arrays.numbers("coefficients", self.coefficients)
        assign(self, coefficients=_arrays.frozen(np.atleast_1d(coefficients)))
        weights = _ar_law.state_weights(coefficients)
        noise = np.eye(len(weights))
        if self.covariance is not None:
            covariance = _arrays.numbers("covariance", self.covariance)
            assign(self, covariance=_arrays.frozen(covariance))
            noise = _ar_law.cholesky(covariance, len(weights))
        if self.scale is not None:
            _checks.choice("scale", self.scale, ("marginal", "innovation"))
        law = _ar_law.stationary(weights, noise)
        if self.scale == "marginal" or (self.scale is None and self.covariance is None):
            size = math.sqrt(np.sum(law.state_factor**2) / len(law.state_factor))
            law = Law(weights, noise / size, law.state_factor / size)
        assign(self, _law=law)

    @property
    def channels(self) -> int:
        """The number of values at each step."""
        return self._law.weights.shape[-2]

    @property
    def order(self) -> int:
        """q, the number of past steps that the best predictor reads."""
        return self._law.weights.shape[-1] // self.channels

    @property
    def tau(self) -> float:
        """The integrated autocorrelation time of the channel that has the longest."""
        weights, noise, state = (np.asarray(part, np.float64) for part in self._law)
        total = weights.reshape(self.channels, self.order, self.channels).sum(axis=1)
        long_run = np.linalg.solve(np.eye(self.channels) - total, noise)
        return float(np.max(np.sum(long_run**2, 1) / np.sum(state[: self.channels] ** 2, 1)))

    @property
    def envelope(self) -> tuple[float, float]:
        """`(C0, c0)` such that beta(k) <= C0 exp(-c0 k) for every k >= 1."""
        scale, rate = self._contraction.envelope
        return scale * math.exp(-rate * (self.order - 1)), rate

    def beta(self, k: ArrayLike) -> float | np.ndarray:
        """An upper bound on the beta-mixing coefficient at lag `k`, or at each lag of an array.

        It is min(1, F, F sqrt(1 + 3 F^2) / 2), where F^2 is the sum of the squared canonical
        correlations between the past and the future from k steps on.
        """
        lags = _checks.lags(k)
        scale, rate = self.envelope
        norm = self._contraction.frobenius(lags + self.order - 1)
        norm = np.minimum(norm, scale * np.exp(-rate * lags))
        beta = np.minimum(norm * np.minimum(np.sqrt(1 + 3 * norm**2) / 2, 1), 1)
        beta = np.where(lags >= 1, beta, 1.0)
        return _checks.plain(beta)

    def gaussian_tau(self, window: int, horizon: int = 1) -> float:
        """How many windows of `window + horizon` values count as one, on a path of any length.

        It is the supremum over frequencies of the spectral density, seen through a whitened
        window, rounded up by one part in 10^7. Each value past the first q adds exactly 1.
        `window` is the receptive field.
        """
        values = checked_reach(window, horizon) + 1
        head = min(values, self.order)
        if head not in self._gains:
            self._gains[head] = peak_gain(*_ar_law.whitened(self._law), head * self.channels)
        return self._gains[head] + (values - head)

    def sample(self, key: PRNGKeyArray, length: int) -> Float[Array, "time channels"]:
        """A float32 path. One key gives all coefficients, orders and lengths the same noise."""
        length, order = _checks.whole("length", length), self.order
        weights, noise_factor, state_factor = (jnp.asarray(x, jnp.float32) for x in self._law)
        noise = _random.rows(key, max(length, order), self.channels)
        first, shocks = state_factor @ noise[:order].ravel(), noise[order:] @ noise_factor.T
        leap = recurrence.Leap(*(jnp.asarray(x, jnp.float32) for x in (*self._leap, state_factor)))
        rest = recurrence.linear(weights, first, shocks, leap)
        return jnp.concatenate([first.reshape(order, -1), rest])[:length]

    def best_predictor(
        self, x: Float[Array, "time channels"], horizon: int = 1
    ) -> Float[Array, "time channels"]:
        """At row t, the mean of `x[t + horizon]` given the past. Rows before 0 count as zero."""
        _arrays.check_path(x, self.channels)
        weights = jnp.asarray(self._law.weights, jnp.float32)

        def further(_: Array, ahead: Array) -> Array:
            older, newest = ahead[:, : -self.channels], ahead[:, -self.channels :]
            return jnp.pad(older, ((0, 0), (self.channels, 0))) + newest @ weights

        padded = jnp.pad(x, ((self.order - 1, 0), (0, 0)))
        states = jnp.concatenate([padded[i : i + len(x)] for i in range(self.order)], axis=1)
        ahead = jax.lax.fori_loop(1, _checks.whole("horizon", horizon), further, weights)
        return states @ ahead.T

    @functools.cached_property
    def _leap(self) -> list[Any]:
        return _ar_law.leap(self._law, recurrence.STRIDE)

    @functools.cached_property
    def _contraction(self) -> Contraction:
        return Contraction(_ar_law.whitened(self._law)[0])

    @functools.cached_property
    def _gains(self) -> dict[int, float]:
        return {}
