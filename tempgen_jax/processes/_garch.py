"""An autoregression whose noise has clusters of high variance."""

import dataclasses
import functools
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from tempgen_jax import _checks, _random
from tempgen_jax._settings import assign
from tempgen_jax.processes import _recurrence as recurrence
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
        rho, share = self._terms()

        def step(state: tuple[Array, Array], z: Array) -> tuple[tuple[Array, Array], Array]:
            previous, variance = state
            noise = jnp.sqrt(variance) * z
            value = rho * previous + share * noise
            return (value, 1 - alpha - memory + alpha * noise**2 + memory * variance), value

        at_once = functools.partial(_at_once, rho, share, alpha, memory)

        # Against a stationary path with the same z, the mean error of h shrinks by alpha + memory
        # a step, and the squared error of X by rho^2. Blocks are keyed by their distance from
        # step 0, so a longer burn-in changes only what has been forgotten.
        blocks = blocks_to_forget(jnp.maximum(alpha + memory, self.rho**2))

        def burn(done: Array, state: Any) -> Any:
            z = _random.rows(jax.random.fold_in(past, blocks - done), BLOCK, 1)
            return recurrence.scan(step, state, z, at_once)[0]

        start = jnp.zeros(1, jnp.float32), jnp.ones(1, jnp.float32)
        z = _random.rows(present, _checks.whole("length", length), 1)
        return recurrence.scan(step, jax.lax.fori_loop(0, blocks, burn, start), z, at_once)[1]


@jax.jit
def _at_once(rho: Array, share: Array, alpha: Array, memory: Array, state: Any, z: Array) -> Any:
    """Given z, each variance is a gain times the one before, plus a constant."""

    def then(first: Array, second: Array) -> Array:
        return second[:, :1] * first + jnp.pad(second[:, 1:], ((0, 0), (1, 0)))

    value, variance = state
    maps = jnp.hstack([alpha * z**2 + memory, jnp.full_like(z, 1 - alpha - memory)])
    maps = recurrence.prefixes(then, maps, jnp.array([1, 0], jnp.float32))
    after = maps[:, :1] * variance + maps[:, 1:]
    noise = jnp.sqrt(jnp.vstack([variance, after[:-1]])) * z
    values = recurrence.linear_at_once(rho.reshape(1, 1), value, share * noise)
    return (values[-1], after[-1]), values
