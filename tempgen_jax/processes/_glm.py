"""The contracting generalised linear process of Ziemann and Tu (2022)."""

import dataclasses
import functools
import math

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.stats import norm
from jaxtyping import Array, Float, PRNGKeyArray
from numpy.typing import ArrayLike

from tempgen_jax import _checks, _random
from tempgen_jax._settings import assign
from tempgen_jax.errors import SettingsError
from tempgen_jax.processes import _arrays
from tempgen_jax.processes._process import Process

_MAX_RHO = 0.999
_BURN_IN_ERROR = 1e-9
_PAIRS = 1024
_DRAWN = {"dimension": 25, "rho": 0.9, "matrix_seed": 0}


@_arrays.array_pytree(
    "dimension", "rho", "negative_slope", "noise", "matrix_seed", "matrix", "_weights", "_burn_in"
)
@dataclasses.dataclass(frozen=True)
class StableGLM(Process):
    """X[t] = leaky_relu(A X[t-1]) + noise[t], with Gaussian noise and ||A||_2 = rho < 1.

    The defaults are the experiment of Ziemann and Tu, "Learning with little mixing" (2022):
    A = U diag(rho, ..., rho/3, ...) U^T, with half the eigenvalues (rounded down) at rho and a
    random rotation U. A path starts after a burn-in that puts its law within 1e-9 of the
    stationary one in total variation.

    Args:
        dimension: The number of channels, at most 256. By default 25.
        rho: The norm of A, from 0 to 0.999. By default 0.9.
        negative_slope: That of the leaky ReLU, from 0 to 1.
        noise: The standard deviation of the noise in each channel.
        matrix_seed: Picks U. By default 0.
        matrix: Your own A, in place of `dimension`, `rho` and `matrix_seed`.

    Example:
        >>> import jax
        >>> import tempgen_jax as tg
        >>> process = tg.StableGLM(dimension=4, rho=0.9)
        >>> process.sample(jax.random.key(0), 100).shape
        (100, 4)
        >>> round(process.beta(50), 4)
        0.0133
    """

    dimension: int | None = None
    rho: float | None = None
    negative_slope: float = 0.5
    noise: float = 0.1
    matrix_seed: int | None = None
    matrix: ArrayLike | None = None

    _weights = np.zeros((0, 0))
    _burn_in = 0

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            _arrays.concrete(field.name, getattr(self, field.name))
        slope = _checks.real("negative_slope", self.negative_slope, at_least=0, at_most=1)
        noise = _checks.real("noise", self.noise, at_least=1e-15, at_most=1e15)
        weights = self._draw_matrix() if self.matrix is None else self._own_matrix()
        assign(self, negative_slope=slope, noise=noise, _weights=weights)
        scale, rate = self.envelope
        assign(self, _burn_in=max(1, math.ceil(math.log(scale / _BURN_IN_ERROR) / rate)))

    @property
    def channels(self) -> int:
        """The number of values at each step."""
        return self._weights.shape[-1]

    @property
    def weights(self) -> np.ndarray:
        """A, whether drawn or given."""
        return np.array(self._weights, np.float64)

    @property
    def tau(self) -> float:
        """The integrated autocorrelation time of the channel that has the longest.

        It has no closed form. This is a simulation with a fixed seed, good to about 10%.
        """
        return self._tau

    @functools.cached_property
    def _tau(self) -> float:
        return _simulated_tau(self.weights, float(self.negative_slope), self.envelope[1])

    @property
    def envelope(self) -> tuple[float, float]:
        """`(sqrt(d / (pi (1 - rho^2))), -ln rho)`, for d channels."""
        rho = float(np.linalg.norm(self.weights, 2))
        scale = math.sqrt(self.channels / (math.pi * (1 - rho**2)))
        return scale, -math.log(rho) if rho else math.inf

    def beta(self, k: ArrayLike) -> float | np.ndarray:
        """An upper bound on the beta-mixing coefficient: the envelope, or 1 if that is less."""
        lags, (scale, rate) = _checks.lags(k), self.envelope
        beta = np.where(lags >= 1, np.minimum(scale * math.exp(-rate) ** lags, 1), 1.0)
        return _checks.plain(beta)

    def sample(
        self, key: PRNGKeyArray, length: int, *, start: ArrayLike | None = None
    ) -> Float[Array, "time channels"]:
        """A float32 path. One key gives all settings of one dimension the same noise.

        Args:
            key: A JAX random key.
            length: The number of rows.
            start: Row 0, in place of the burn-in. The path is then not stationary, and `beta`
                does not describe it.
        """
        noise = jnp.asarray(self.noise, jnp.float32)
        shocks = noise * _random.rows(key, _checks.whole("length", length), self.channels)
        weights, past = jnp.asarray(self._weights, jnp.float32), _random.stream(key, "burn-in")

        def step(state: Array, shock: Array) -> tuple[Array, Array]:
            state = self._link(jnp.sum(weights * state, axis=1)) + shock
            return state, state

        def burn(index: Array, state: Array) -> Array:
            # Counted back from row 0, so that a longer burn-in ends with the same noise.
            shock_key = jax.random.fold_in(past, self._burn_in - index)
            return step(state, noise * jax.random.normal(shock_key, state.shape, jnp.float32))[0]

        if start is None:
            zero = jnp.zeros(self.channels, jnp.float32)
            first = step(jax.lax.fori_loop(0, self._burn_in, burn, zero), shocks[0])[0]
        elif (first := jnp.asarray(start, jnp.float32)).shape != (self.channels,):
            raise SettingsError(f"start must have shape ({self.channels},), not {first.shape}.")
        return jnp.concatenate([first[None], jax.lax.scan(step, first, shocks[1:])[1]])

    def best_predictor(
        self, x: Float[Array, "time channels"], horizon: int = 1
    ) -> Float[Array, "time channels"]:
        """At row t, the mean of `x[t + horizon]` given the past, for a horizon of 1 or 2."""
        if _checks.is_traced(horizon) or _checks.whole("horizon", horizon) > 2:
            raise SettingsError(
                f"StableGLM has an exact best predictor only at a fixed horizon of 1 or 2, not "
                f"{horizon}. Lower horizon, or use tg.AR, which has one at every horizon."
            )
        _arrays.check_path(x, self.channels)
        weights = jnp.asarray(self._weights, jnp.float32)
        ahead = self._link(x @ weights.T)
        if horizon == 1:
            return ahead
        mean = ahead @ weights.T
        # Two steps on, each input of the link is Gaussian, and its ReLU has a known mean.
        spread = jnp.asarray(self.noise, jnp.float32) * jnp.linalg.norm(weights, axis=1)
        z = mean / jnp.where(spread > 0, spread, 1)
        slope = jnp.asarray(self.negative_slope, jnp.float32)
        return slope * mean + (1 - slope) * (mean * norm.cdf(z) + spread * norm.pdf(z))

    def _link(self, x: Array) -> Array:
        return jax.nn.leaky_relu(x, jnp.asarray(self.negative_slope, jnp.float32))

    def _draw_matrix(self) -> np.ndarray:
        given = _DRAWN | {n: getattr(self, n) for n in _DRAWN if getattr(self, n) is not None}
        size = _checks.whole("dimension", given["dimension"], 1, _arrays.MAX_SIZE)
        rho = _checks.real("rho", given["rho"], at_least=0, at_most=_MAX_RHO)
        seed = _checks.whole("matrix_seed", given["matrix_seed"], 0, 2**31 - 1)
        assign(self, dimension=size, rho=rho, matrix_seed=seed)
        # RandomState is the generator whose draws NumPy promises never to change.
        rotation = np.linalg.qr(np.random.RandomState(seed).standard_normal((size, size)))[0]
        return rotation * np.where(np.arange(size) < max(size // 2, 1), rho, rho / 3) @ rotation.T

    def _own_matrix(self) -> np.ndarray:
        if any(getattr(self, name) is not None for name in _DRAWN):
            raise SettingsError("Give either matrix, or dimension, rho and matrix_seed, not both.")
        matrix = _arrays.square("matrix", self.matrix)
        if (size := np.linalg.norm(matrix, 2)) > _MAX_RHO + 1e-12:
            raise SettingsError(
                f"matrix may be unstable: its largest singular value is {size:.6g}, and the limit "
                f"is {_MAX_RHO}. Scale it down."
            )
        assign(self, matrix=_arrays.frozen(matrix))
        return matrix


def _simulated_tau(weights: np.ndarray, slope: float, rate: float) -> float:
    """From pairs of independent starts X and Y that are then driven by the same noise.

    Cov(X[0], X[k]) = E (X[0] - Y[0]) (X[k] - Y[k]) / 2, and the difference dies out, so the sum
    over lags needs no window. The size of the noise only scales the process.
    """
    random = np.random.RandomState(0)
    shape = (2, _PAIRS, len(weights))
    steps = max(1, math.ceil(math.log(1e3) / rate))

    def advance(states: np.ndarray, shocks: np.ndarray) -> np.ndarray:
        inputs = states @ weights.T
        return np.maximum(inputs, slope * inputs) + shocks

    def couple(states: np.ndarray) -> tuple[int, np.ndarray]:
        """The steps until the pairs meet, and the sum of their differences over those steps."""
        total, count, apart = np.zeros(shape[1:]), 0, np.linalg.norm(states[0] - states[1])
        while count < steps and np.linalg.norm(states[0] - states[1]) > 1e-3 * apart:
            states = advance(states, random.standard_normal(shape[1:]))
            total, count = total + states[0] - states[1], count + 1
        return count, total

    states = random.standard_normal(shape)
    for _ in range(couple(states)[0]):  # as long as it takes to forget a start
        states = advance(states, random.standard_normal(shape))
    first = states[0] - states[1]
    taus = 1 + 2 * np.sum(first * couple(states)[1], axis=0) / np.sum(first**2, axis=0)
    return float(f"{taus.max():.3g}")  # rounded, so that n_eff gives one n on every machine
