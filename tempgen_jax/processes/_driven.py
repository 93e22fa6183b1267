"""What autoregressions of order one share, whatever uncorrelated noise drives them."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from tempgen_jax import _checks
from tempgen_jax._settings import assign
from tempgen_jax.processes._process import Process

BLOCK = 256  # steps of the past that are drawn at a time
SLOWEST = 0.9999  # of any decay that a path's start must wait for


@dataclasses.dataclass(frozen=True)
class Driven(Process):
    """X[t] = rho X[t-1] + sqrt(1 - rho^2) e[t], where e has variance 1 and is unpredictable."""

    rho: float = 0.5

    def __post_init__(self) -> None:
        assign(self, rho=_checks.real("rho", self.rho, at_least=-SLOWEST, at_most=SLOWEST))

    @property
    def channels(self) -> int:
        """The number of values at each step."""
        return 1

    @property
    def tau(self) -> float:
        """That of the values, (1 + rho) / (1 - rho). Their squares are correlated for longer."""
        return (1 + self.rho) / (1 - self.rho)

    def best_predictor(self, x: Float[Array, "time 1"], horizon: int = 1) -> Float[Array, "time 1"]:
        """At row t, the mean of `x[t + horizon]` given the past: rho^horizon x[t]."""
        return jnp.asarray(self.rho, jnp.float32) ** _checks.whole("horizon", horizon) * x

    def _terms(self) -> tuple[Array, Array]:
        """The weights of the last value and of the noise."""
        rho = jnp.asarray(self.rho, jnp.float32)
        return rho, jnp.sqrt((1 - rho) * (1 + rho))


def blocks_to_forget(decay: Any) -> jax.Array:
    """How many blocks bring decay^steps below 1e-16. It may be traced."""
    steps = jnp.log(1e-16) / jnp.log(jnp.clip(jnp.asarray(decay, jnp.float32), 0.5, SLOWEST))
    return jnp.ceil(steps / BLOCK).astype(jnp.int32)
