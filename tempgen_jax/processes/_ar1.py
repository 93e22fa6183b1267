"""The Gaussian autoregression of order one."""

import dataclasses
import math
from typing import Any, Literal

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray
from numpy.typing import ArrayLike
from scipy.special import ndtr

from tempgen_jax import _checks, _random
from tempgen_jax._settings import TRACED, assign, pytree
from tempgen_jax._windows import checked_reach
from tempgen_jax.processes import _recurrence as recurrence
from tempgen_jax.processes._process import Process


@pytree
@dataclasses.dataclass(frozen=True)
class AR1(Process):
    """The process X[t] = rho X[t-1] + noise[t], Gaussian and stationary from step 0.

    Args:
        rho: The correlation of neighbouring values, strictly between -1 and 1.
        scale: "marginal" gives the series variance 1, so the noise shrinks as rho grows.
            "innovation" gives the noise variance 1.

    Example:
        >>> import jax
        >>> import tempgen_jax as tg
        >>> process = tg.AR1(rho=0.8)
        >>> process.sample(jax.random.key(0), 18_000).shape
        (18000, 1)
        >>> round(18_000 / process.tau), round(process.beta(5), 4)
        (2000, 0.1114)
    """

    rho: float = dataclasses.field(default=0.5, metadata=TRACED)
    scale: Literal["marginal", "innovation"] = "marginal"

    def __post_init__(self) -> None:
        assign(
            self,
            rho=_checks.real("rho", self.rho, above=-1, below=1),
            scale=_checks.choice("scale", self.scale, ("marginal", "innovation")),
        )
        _checks.real("rho, in the float32 that paths are drawn in,", _single(self.rho), below=1)

    @property
    def tau(self) -> float:
        """The integrated autocorrelation time, (1 + rho) / (1 - rho)."""
        return (1 + self.rho) / (1 - self.rho)

    @property
    def envelope(self) -> tuple[float, float]:
        """`(1, -ln |rho|)`, since beta(k) <= |rho|^k."""
        return 1.0, -math.log(abs(self.rho)) if self.rho else math.inf

    def gaussian_tau(self, window: int, horizon: int = 1) -> float:
        """How many windows count as one: window + horizon - 1 + (1 + |rho|) / (1 - |rho|).

        `window` is the receptive field.
        """
        return checked_reach(window, horizon) + (1 + abs(self.rho)) / (1 - abs(self.rho))

    def sample(self, key: PRNGKeyArray, length: int) -> Float[Array, "time 1"]:
        """A float32 path. One key gives every rho, scale and length the same noise."""
        noise = _random.rows(key, _checks.whole("length", length), 1)
        rho = jnp.asarray(self.rho, jnp.float32)
        noise_share = jnp.sqrt((1 - rho) * (1 + rho))
        shocks = (noise * noise_share).at[0].set(noise[0])
        path = recurrence.linear(rho.reshape(1, 1), jnp.zeros(1, jnp.float32), shocks)
        return path if self.scale == "marginal" else path / noise_share

    def best_predictor(self, x: Float[Array, "time 1"], horizon: int = 1) -> Float[Array, "time 1"]:
        """At row t, the mean of `x[t + horizon]` given the past: rho^horizon x[t]."""
        return jnp.asarray(self.rho, jnp.float32) ** _checks.whole("horizon", horizon) * x

    def beta(self, k: ArrayLike) -> float | np.ndarray:
        """The exact beta-mixing coefficient at lag `k`, or at each lag of an array.

        It is the total variation between the law of (X[0], X[k]) and that of an independent
        pair. With x = |rho|^k, c = -ln(1 - x^2) / x, z standard normal and Q its upper tail,

            beta(k) = 2 E[Q(sqrt((1 - x)(c + z^2 / (1 + x)))) - Q(sqrt(c + z^2))].
        """
        x = abs(self.rho) ** _checks.lags(k)
        beta = np.where(x < 1, x / np.pi, 1.0)  # the limit for small x, good to 1e-8 below 1e-4
        integrated = (x >= 1e-4) & (x < 1)
        beta[integrated] = _total_variation(x[integrated][:, None])
        return _checks.plain(beta)


def _single(rho: Any) -> Any:
    return rho if _checks.is_traced(rho) else abs(float(np.float32(rho)))


def _total_variation(x: np.ndarray) -> np.ndarray:
    c = -np.log1p(-(x**2)) / x
    # z = sqrt(c) sinh(u) smooths the near-kink at z = 0, so the trapezoid rule converges fast.
    u = np.linspace(0, 1, 129) * np.arcsinh(9 / np.sqrt(c))
    z = np.sqrt(c) * np.sinh(u)
    excess = ndtr(-np.sqrt((1 - x) * (c + z**2 / (1 + x)))) - ndtr(-np.sqrt(c + z**2))
    density = np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi) * np.sqrt(c) * np.cosh(u)
    return 4 * np.trapezoid(excess * density, u)
