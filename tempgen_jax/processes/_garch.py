"""An autoregression whose noise has clusters of high variance."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from tempgen_jax import _checks, _random
from tempgen_jax._settings import assign
from tempgen_jax.processes._driven import BLOCK, SLOWEST, Driven, blocks_to_forget


@dataclasses.dataclass(frozen=True)  # pyright: ignore[reportGeneralTypeIssues]
class GARCH(Driven):
    """AR(1) with variance 1, driven by GARCH(1,1) noise. It states no mixing rate.

    With z standard normal,

        X[t] = rho X[t-1] + sqrt(1 - rho^2) e[t],    e[t] = sqrt(h[t]) z[t],
        h[t] = (1 - alpha - memory) + alpha e[t-1]^2 + memory h[t-1].

    Args:
        rho: The correlation of neighbouring values.
        alpha: The weight of the last squared noise in the variance.
        memory: The weight of the last variance, usually written beta. alpha + memory is at most
            0.9999. The kurtosis is finite if (alpha + memory)^2 + 2 alpha^2 < 1.

    Example:
        >>> import jax
        >>> import tempgen_jax as tg
        >>> process = tg.GARCH(rho=0.5, alpha=0.08, memory=0.91)
        >>> process.sample(jax.random.key(0), 1000).shape, process.tau
        ((1000, 1), 3.0)
    """

    alpha: float = 0.08
    memory: float = 0.9

    def __post_init__(self) -> None:
        super().__post_init__()
        assign(
            self,
            alpha=_checks.real("alpha", self.alpha, at_least=0),
            memory=_checks.real("memory", self.memory, at_least=0),
        )
        _checks.real("alpha + memory", self.alpha + self.memory, at_most=SLOWEST + 1e-12)

    def sample(self, key: PRNGKeyArray, length: int) -> Float[Array, "time 1"]:
        """A float32 path. One key gives every setting and length the same z."""
        alpha, memory = (jnp.asarray(v, jnp.float32) for v in (self.alpha, self.memory))
        past, present = _random.streams(key, ["past", "present"])

        def step(state: tuple[Array, Array], z: Array) -> tuple[tuple[Array, Array], Array]:
            previous, variance = state
            noise = jnp.sqrt(variance) * z
            value = self._step(previous, noise)
            return (value, 1 - alpha - memory + alpha * noise**2 + memory * variance), value

        # Against a stationary path with the same z, the mean error of h shrinks by alpha + memory
        # a step, and the squared error of X by rho^2. Blocks are keyed by their distance from
        # step 0, so a longer burn-in changes only what has been forgotten.
        blocks = blocks_to_forget(jnp.maximum(alpha + memory, self.rho**2))

        def burn(done: Array, state: Any) -> Any:
            z = _random.rows(jax.random.fold_in(past, blocks - done), BLOCK, 1)
            return jax.lax.scan(step, state, z)[0]

        start = jnp.zeros(1, jnp.float32), jnp.ones(1, jnp.float32)
        z = _random.rows(present, _checks.whole("length", length), 1)
        return jax.lax.scan(step, jax.lax.fori_loop(0, blocks, burn, start), z)[1]
