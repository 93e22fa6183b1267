"""Certificates for a fixed predictor from its losses on held-out windows."""

import dataclasses
import functools
import math
from typing import Any, NamedTuple

import numpy as np

from tempgen_jax import _checks
from tempgen_jax.bounds._inequalities import INEQUALITIES, Evidence
from tempgen_jax.bounds._result import Bound
from tempgen_jax.bounds._statements import blocking_terms, mixing_assumptions
from tempgen_jax.errors import NotCovered
from tempgen_jax.mixing import Blocking, Mixing, blocking

_SIDES = {"elsewhere": 0, "before": 1, "around": 2}
_BUFFER_SHARES = (0.002, 0.02, 0.2)  # of delta, of which the best is taken
_GUESSED_RISK, _GUESSED_VARIANCE = 0.2, 0.04  # without a pilot; they affect only tightness


class Tiling(NamedTuple):
    """Which held-out windows are used, and how."""

    dropped: int  # next to the training data, on each side that has any
    buffer_failure: float
    blocking: Blocking

    @property
    def used(self) -> np.ndarray:
        """The windows that count, among all that are held out."""
        return self.dropped + self.blocking.indices

    def left(self, delta: float) -> float:
        """What the buffer and the blocking leave of `delta`."""
        return delta - self.buffer_failure - self.blocking.failure

    def terms(self, reach: int, sides: int = 1) -> dict[str, float]:
        """Its numbers, for `Bound.terms`."""
        return {
            "windows dropped for the gap": self.dropped * sides,
            "delta spent on the gap": self.buffer_failure,
            **blocking_terms(self.blocking, reach),
        }


@dataclasses.dataclass(frozen=True)
class Holdout:
    """Everything that is fixed before the held-out losses are seen."""

    mixing: Mixing
    reach: int
    delta: float
    method: str
    route: str
    trained: str
    distance: int  # from the last window that was used to the first held-out one
    pilot: np.ndarray | None

    def __post_init__(self) -> None:
        _checks.choice("method", self.method, INEQUALITIES)
        _checks.choice("value of trained", self.trained, _SIDES)
        object.__setattr__(self, "delta", _checks.probability("delta", self.delta))

    def tiling(self, n: int) -> Tiling:
        """The buffer and the blocking that promise the tightest bound on `n` windows."""
        if self.pilot is not None:
            # The buffer is what makes the pilot independent, so the pilot must not choose it.
            dropped, failure, _ = dataclasses.replace(self, pilot=None).tiling(n)
            return self._behind(n, dropped, failure)
        options, refusal = [], None
        for dropped, failure in self._buffers(n, _SIDES[self.trained]):
            try:
                options.append(self._behind(n, dropped, failure))
            except NotCovered as error:
                refusal = error
        if not options:
            raise refusal or NotCovered(
                f"Too few blocks: all {n:,} held-out windows are needed as a gap to the training "
                f"data when {self.mixing.description}. Hold out more: tg.points_needed "
                "says how many."
            )
        return min(
            options,
            key=lambda x: self._width(x.blocking.blocks, x.blocking.slack, x.left(self.delta)),
        )

    def value(self, tiling: Tiling, losses: np.ndarray) -> float:
        """The bound, from the losses that `tiling` uses."""
        worth = tiling.blocking
        evidence = Evidence(losses, worth.blocks, worth.slack, tiling.left(self.delta), self.pilot)
        return min(1.0, INEQUALITIES[self.method](evidence))

    def certify(self, losses: np.ndarray) -> Bound:
        """The certificate from every held-out loss, oldest first."""
        tiling = self.tiling(len(losses))
        used = losses[tiling.used]
        value = self.value(tiling, used)
        terms = {
            "held-out loss": float(used.mean()),
            "width": value - float(used.mean()),
            **tiling.terms(self.reach, _SIDES[self.trained]),
        }
        assumptions = (
            *mixing_assumptions(self.mixing, tiling.blocking, self.reach),
            self._independence(),
            "The model, the method and the settings were fixed before these losses were seen.",
        )
        method = f"held-out {self.method}, by the {tiling.blocking.route} route"
        return Bound(value, method, "risk", self.delta, self.mixing.label, terms, assumptions)

    def _behind(self, n: int, dropped: int, failure: float) -> Tiling:
        """The best blocking of the windows that a buffer leaves."""
        found = blocking(
            self.mixing,
            n - _SIDES[self.trained] * dropped,
            window=self.reach,
            delta=self.delta - failure,
            route=self.route,
            width=self._width,
        )
        return Tiling(dropped, failure, found)

    def _buffers(self, n: int, sides: int) -> list[tuple[int, float]]:
        """For each share of delta, the fewest windows to drop, and what the buffer then costs."""
        if not sides:
            return [(0, 0.0)]
        first = max(self.reach + 1 - self.distance, 0)
        steps = np.unique(np.geomspace(1, n, 2 + int(50 * math.log(n))).astype(np.int64)) - 1
        dropped = (first + steps)[sides * (first + steps) < n]
        failure = sides * self.mixing.beta(self.distance + dropped, self.reach)
        affordable = (np.flatnonzero(failure <= share * self.delta) for share in _BUFFER_SHARES)
        picks = dict.fromkeys(found[0] for found in affordable if found.size)
        return [(int(dropped[at]), float(failure[at])) for at in picks]

    def _width(self, blocks: Any, slack: Any, delta: Any) -> Any:
        risk, variance = _GUESSED_RISK, _GUESSED_VARIANCE
        if self.pilot is not None:
            risk, variance = self._moments
        variance = {"hoeffding": 0.25, "kl": risk * (1 - risk)}.get(self.method, variance)
        rate = -np.log(delta) / blocks
        return np.sqrt(2 * variance * rate) + slack + (0 if self.method == "hoeffding" else rate)

    @functools.cached_property
    def _moments(self) -> tuple[float, float]:
        assert self.pilot is not None
        return float(self.pilot.mean()), float(self.pilot.var())

    def _independence(self) -> str:
        if self.trained == "elsewhere":
            return "The model, its scaling and any pilot are independent of the held-out path."
        where = "before" if self.trained == "before" else "before or after"
        return (
            f"Every target used for anything (training, scaling, tuning, a pilot) lies at least "
            f"{self.distance:,} step(s) {where} the held-out targets."
        )
