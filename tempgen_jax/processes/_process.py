"""What a sweep needs from a process."""

import abc
from typing import Any

from jaxtyping import Array, Float, PRNGKeyArray
from numpy.typing import ArrayLike


class Process(abc.ABC):
    """A stationary process. Subclasses are frozen dataclasses, registered as pytrees.

    `sample` and `best_predictor` are safe under `jit` and `vmap`. The rest describes the process
    in NumPy float64, and needs concrete settings.
    """

    @property
    def channels(self) -> int:
        """The number of values at each step."""
        return 1

    @property
    def order(self) -> int:
        """The number of past steps that the best predictor reads."""
        return 1

    @property
    @abc.abstractmethod
    def tau(self) -> float:
        """The integrated autocorrelation time of the values, so that N_eff = N / tau."""

    @property
    @abc.abstractmethod
    def envelope(self) -> tuple[float, float]:
        """`(C0, c0)` such that beta(k) <= C0 exp(-c0 k) for every k >= 1."""

    @abc.abstractmethod
    def sample(self, key: PRNGKeyArray, length: int) -> Float[Array, "time channels"]:
        """A path. A longer one from the same key begins with the shorter."""

    @abc.abstractmethod
    def best_predictor(
        self, x: Float[Array, "time channels"], horizon: int = 1
    ) -> Float[Array, "time channels"]:
        """At row t, the mean of `x[t + horizon]` given `x[: t + 1]`."""

    @abc.abstractmethod
    def beta(self, k: ArrayLike) -> Any:
        """The beta-mixing coefficient at lag `k`, or an upper bound on it."""

    def gaussian_tau(self, window: int) -> float | None:
        """For a Gaussian process, how many windows of `window + 1` values count as one.

        Here `window` is the reach: the receptive field plus the horizon, less 1.
        """
        return None
