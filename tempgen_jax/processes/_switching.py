"""An autoregression whose noise switches between a calm and a loud level."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
from jax.scipy.special import ndtri
from jaxtyping import Array, Float, PRNGKeyArray

from tempgen_jax import _checks, _random
from tempgen_jax._settings import assign
from tempgen_jax.processes import _recurrence as recurrence
from tempgen_jax.processes._driven import BLOCK, Driven, blocks_to_forget


@dataclasses.dataclass(frozen=True)  # pyright: ignore[reportGeneralTypeIssues]
class Switching(Driven):
    """AR(1) with variance 1, driven by noise whose level switches. It states no mixing rate.

    X[t] = rho X[t-1] + sqrt(1 - rho^2) s[t] z[t], with z standard normal. The level s is a Markov
    chain that spends half of its time at each of two values, whose squares average 1.

    Args:
        rho: The correlation of neighbouring values.
        rate: The probability of a switch at each step, so a level lasts 1 / rate steps on average.
        ratio: The loud level over the calm one. The default gives 1.31 and 0.54.

    Example:
        >>> import jax
        >>> import tempgen_jax as tg
        >>> process = tg.Switching(rho=0.5, rate=0.01)
        >>> process.sample(jax.random.key(0), 1000).shape, process.tau
        ((1000, 1), 3.0)
    """

    rate: float = 0.001
    ratio: float = 2.4

    def __post_init__(self) -> None:
        super().__post_init__()
        assign(
            self,  # a float32 draw resolves a probability to about 1e-7
            rate=_checks.real("rate", self.rate, at_least=1e-6, below=1),
            ratio=_checks.real("ratio", self.ratio, at_least=1, at_most=1e6),
        )

    def sample(self, key: PRNGKeyArray, length: int) -> Float[Array, "time 1"]:
        """A float32 path. One key gives every rho, ratio and length the same z and switches."""
        rho, share = self._terms()
        rate, ratio = (jnp.asarray(v, jnp.float32) for v in (self.rate, self.ratio))
        coin, past, present = _random.streams(key, ["level", "past", "present"])
        calm = jnp.sqrt(2 / (1 + ratio**2))

        def noise(key: PRNGKeyArray, length: int, loud: Array, back: bool) -> tuple[Array, Array]:
            """The noise from the level `loud` on, and the last level. Step -1 counts as past."""
            z, draw = _random.rows(key, length, 2).T
            switches = draw < ndtri(rate)
            after = (jnp.cumsum(switches) % 2 == 1) ^ loud
            return jnp.where(after ^ switches if back else after, ratio * calm, calm) * z, after[-1]

        # The chain is reversible, so the past is drawn backwards from step -1. X[-1] is its
        # discounted sum, cut off where the variance that is left is below 1e-16.
        def look_back(block: Array, state: Any) -> Any:
            total, loud = state
            earlier, loud = noise(jax.random.fold_in(past, block), BLOCK, loud, back=True)
            weights = rho ** (block * BLOCK + jnp.arange(BLOCK))
            return total + jnp.sum(weights * earlier), loud

        loud, zero = jax.random.bernoulli(coin, jnp.float32(0.5)), jnp.float32(0)
        total, _ = jax.lax.fori_loop(0, blocks_to_forget(rho**2), look_back, (zero, loud))
        shocks, _ = noise(present, _checks.whole("length", length), loud, back=False)
        return recurrence.linear(rho.reshape(1, 1), share * total[None], share * shocks[:, None])
