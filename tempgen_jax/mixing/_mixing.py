"""What is known, assumed or estimated about how fast a process forgets its past."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any, Literal, Protocol, overload

import numpy as np
from numpy.typing import ArrayLike

from tempgen_jax import _checks
from tempgen_jax._display import displayed
from tempgen_jax._windows import checked_reach
from tempgen_jax.errors import NotCovered, SettingsError
from tempgen_jax.mixing._envelope import fit_envelope

Basis = Literal["known", "assumed", "estimated"]


class MixingLike(Protocol):
    """A `Mixing`, or a `Process`, which this layer does not import."""

    @property
    def envelope(self) -> tuple[float, float] | None: ...

    def gaussian_tau(self, window: int, horizon: int = 1) -> float | None: ...


@displayed
@dataclasses.dataclass(frozen=True, eq=False)
class Mixing:
    """An upper bound on a stationary process's beta-mixing coefficients, and where it came from.

    beta(k) is the total variation between the joint law of the past and of the future from k
    steps on, and the law they would have if independent. Make one with a class method. Wherever
    a `Mixing` is asked for, a process will do, and counts as known.

    Attributes:
        label: "known", "assumed" or "estimated". Every result carries it.
        description: The statement, in words.
        envelope: `(C0, c0)` with beta(k) <= C0 exp(-c0 k), or None for polynomial decay.

    Example:
        >>> import tempgen_jax as tg
        >>> mixing = tg.Mixing.exponential(rate=0.2)
        >>> mixing.label, round(mixing.beta(10), 3), round(mixing.slower(2).beta(10), 3)
        ('assumed', 0.135, 0.368)
    """

    label: Basis
    description: str
    envelope: tuple[float, float] | None
    _beta: Callable[[np.ndarray], Any] = dataclasses.field(repr=False)
    _gaussian_tau: Callable[[int], float | None] = dataclasses.field(
        default=lambda reach: None, repr=False
    )

    @classmethod
    def of(cls, process: MixingLike, *, assumed: bool = False) -> "Mixing":
        """The mixing of `process`. Pass `assumed=True` if it is only a model of your data."""
        if isinstance(process, Mixing):
            return process
        if not all(hasattr(process, name) for name in ("beta", "envelope", "gaussian_tau")):
            raise SettingsError(
                "mixing must be a process, such as tg.AR1(rho=0.8), or a tg.Mixing, such as "
                f"tg.Mixing.exponential(rate=0.2), not {type(process).__name__}."
            )
        envelope, beta = process.envelope, process.beta  # pyright: ignore[reportAttributeAccessIssue]
        if not callable(beta):  # left out, or the name of a field
            if envelope is None:
                raise SettingsError(
                    f"{type(process).__name__} does not say how fast it mixes: it has no envelope "
                    "and no method beta(k). Define one that you can prove, or state an assumption, "
                    "such as tg.Mixing.exponential(rate=0.2)."
                )
            scale, rate = envelope
            beta = (cls.independent() if rate == math.inf else cls.exponential(rate, scale))._beta
        label = "assumed" if assumed else "known"
        description = f"the data come from {process!r}, started from its stationary law"
        return cls(label, description, envelope, beta, process.gaussian_tau)

    @classmethod
    def exponential(cls, rate: float, scale: float = 1.0) -> "Mixing":
        """Assume that beta(k) <= scale exp(-rate k)."""
        rate, scale = _checks.real("rate", rate, above=0), _checks.real("scale", scale, above=0)
        description = f"beta(k) <= {scale:.4g} exp(-{rate:.4g} k)"
        return cls("assumed", description, (scale, rate), lambda k: scale * np.exp(-rate * k))

    @classmethod
    def polynomial(cls, power: float, scale: float = 1.0) -> "Mixing":
        """Assume that beta(k) <= scale k^-power."""
        power, scale = _checks.real("power", power, above=0), _checks.real("scale", scale, above=0)
        description = f"beta(k) <= {scale:.4g} k^-{power:.4g}"
        return cls("assumed", description, None, lambda k: scale * k**-power)

    @classmethod
    def independent(cls) -> "Mixing":
        """Assume that the values are independent. Overlapping windows of them still are not."""
        return cls("assumed", "the values are independent", (1.0, math.inf), np.zeros_like)

    @classmethod
    def estimate(cls, path: ArrayLike) -> "Mixing":
        """An exponential envelope fitted to one path.

        No path can certify its own mixing: a regime that switches rarely enough is never seen to
        switch. So a result that rests on this is never a certificate.

        Raises:
            NotCovered: If the path's dependence does not die away, as with a cycle, a trend or
                long memory. No rate describes such a path.
        """
        scale, rate = envelope = fit_envelope(path)
        if envelope.failure:
            raise NotCovered(f"{envelope.failure} tg.monitor needs no rate.")
        fitted = cls.exponential(rate, scale) if math.isfinite(rate) else cls.independent()
        description = f"{fitted.description}, as fitted to one path"
        return dataclasses.replace(fitted, label="estimated", description=description)

    @overload
    def beta(self, k: int, window: int = 0, horizon: int = 1) -> float: ...
    @overload
    def beta(self, k: np.ndarray, window: int = 0, horizon: int = 1) -> np.ndarray: ...
    @overload
    def beta(self, k: ArrayLike, window: int = 0, horizon: int = 1) -> float | np.ndarray: ...
    def beta(self, k: ArrayLike, window: int = 0, horizon: int = 1) -> float | np.ndarray:
        """The bound at lag `k`, for the values, or for a model's windows with their targets.

        `window` is the receptive field. With w = window + horizon - 1, windows k apart are only
        k - w apart at their nearest, and overlap if k <= w.
        """
        lag = _checks.lags(k) - checked_reach(window, horizon)
        beta = np.where(lag >= 1, np.minimum(self._beta(np.maximum(lag, 1)), 1), 1.0)
        return beta if beta.ndim else float(beta)

    def gaussian_tau(self, window: int, horizon: int = 1) -> float | None:
        """For a Gaussian process, how many windows count as one independent one. Otherwise None.

        As in `beta`, `window` is the receptive field.
        """
        return self._gaussian_tau(checked_reach(window, horizon))

    def slower(self, factor: float) -> "Mixing":
        """The assumption that forgetting takes `factor` times as long: beta(k / factor)."""
        factor = _checks.real("factor", factor, at_least=1)

        def gaussian_tau(reach: int) -> float | None:
            tau = self.gaussian_tau(reach)
            return None if tau is None else reach + factor * (tau - reach)

        envelope = self.envelope
        if envelope is not None:  # the lag is rounded down, which costs one step of decay
            envelope = (envelope[0] * math.exp(min(envelope[1], 30)), min(envelope[1], 30) / factor)
        return Mixing(
            "estimated" if self.label == "estimated" else "assumed",
            f"{self.description}, but {factor:g} times slower",
            envelope,
            lambda k: self.beta(np.floor(k / factor)),
            gaussian_tau,
        )
