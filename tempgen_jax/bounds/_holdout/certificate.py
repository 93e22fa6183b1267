"""Certificates for a fixed predictor from its losses on held-out windows."""

import contextlib
import dataclasses
import functools
import math
from collections.abc import Iterable, Iterator
from typing import Any, Literal, NamedTuple

import numpy as np

from tempgen_jax import _checks
from tempgen_jax._display import counted
from tempgen_jax.bounds._inequalities import INEQUALITIES, TOP_RATE, Evidence, Inequality
from tempgen_jax.bounds._result import Bound
from tempgen_jax.bounds._statements import blocking_terms, mixing_assumptions
from tempgen_jax.errors import NotCovered
from tempgen_jax.mixing import Blocking, Mixing, Route, blocking

Trained = Literal["elsewhere", "before", "around"]
_SIDES: dict[Trained, int] = {"elsewhere": 0, "before": 1, "around": 2}
_BUFFER_SHARES = (0.002, 0.02, 0.2)  # of delta, of which the best is taken
_GUESSED_RISK, _GUESSED_VARIANCE = 0.2, 0.04  # without a pilot; they affect only tightness

_BY_VARIANCE = ("betting", "bernstein")  # the methods that gain from averaging
_TUNED_SPANS = (1, 2, 4, 8, 16, 32)
_PILOT_SPANS = 50  # that a pilot must hold, to show the variance of their means
_FIXED_SPANS = (4, 3, 2)  # without a pilot: the first that keeps enough of the effective size
_KEPT = 0.75


def running_means(losses: np.ndarray, span: int) -> np.ndarray:
    """The mean of each `span` consecutive losses."""
    return losses if span == 1 else np.convolve(losses, np.ones(span), "valid") / span


class Tiling(NamedTuple):
    """Which held-out windows are used, and how."""

    dropped: int  # next to the training data, on each side that has any
    buffer_failure: float
    blocking: Blocking  # of the means of `span` neighbouring losses
    span: int = 1

    @property
    def used(self) -> np.ndarray:
        """The windows that count, among all that are held out. Each begins a span."""
        return self.dropped + self.blocking.indices

    def counted(self, losses: np.ndarray) -> np.ndarray:
        """Those of all the held-out losses that lie in a span that is used."""
        inside, used = np.zeros(len(losses), bool), self.used
        for step in range(self.span):
            inside[used + step] = True
        return losses[inside]

    def left(self, delta: float) -> float:
        """What the buffer and the blocking leave of `delta`."""
        return delta - self.buffer_failure - self.blocking.failure

    def terms(self, reach: int, sides: int = 1) -> dict[str, float]:
        """Its numbers, for `Bound.terms`."""
        return {
            "windows dropped for the gap": self.dropped * sides,
            "delta spent on the gap": self.buffer_failure,
            **blocking_terms(self.blocking, reach),
            "windows": self.blocking.n + self.span - 1,
        }


@dataclasses.dataclass(frozen=True)
class Holdout:
    """Everything that is fixed before the held-out losses are seen."""

    mixing: Mixing
    reach: int
    delta: float
    method: Inequality
    route: Route
    trained: Trained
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
            blind = dataclasses.replace(self, pilot=None).tiling(n)
            return self._behind(n, blind.dropped, blind.buffer_failure)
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

    def averaged(self, n: int) -> Tiling:
        """`tiling`, for means of neighbouring losses if those promise a tighter bound.

        Such a mean has the same risk, less variance and a longer reach. It reads no row that its
        losses do not, so one buffer serves every span.
        """
        plain = self.tiling(n)
        if self.method not in _BY_VARIANCE or plain.blocking.spacing < 1.001:
            return plain  # independent losses have nothing to gain

        def options(spans: Iterable[int]) -> Iterator[Tiling]:
            for span in spans:
                with contextlib.suppress(NotCovered):
                    yield self._behind(n, plain.dropped, plain.buffer_failure, span)

        if self.pilot is None:
            enough = _KEPT * plain.blocking.blocks
            return next((x for x in options(_FIXED_SPANS) if x.blocking.blocks >= enough), plain)
        return min(options(self._moments), key=self._promise)

    def value(self, tiling: Tiling, means: np.ndarray) -> float:
        """The bound, from the means of the spans that `tiling` uses."""
        worth = tiling.blocking
        pilot = None if self.pilot is None else running_means(self.pilot, tiling.span)
        evidence = Evidence(means, worth.blocks, worth.slack, tiling.left(self.delta), pilot)
        return min(1.0, INEQUALITIES[self.method](evidence))

    def certify(self, losses: np.ndarray) -> Bound:
        """The certificate from every held-out loss, oldest first."""
        tiling = self.averaged(len(losses))
        value = self.value(tiling, running_means(losses, tiling.span)[tiling.used])
        seen = float(tiling.counted(losses).mean())
        terms = {
            "held-out loss": seen,
            "width": value - seen,
            "neighbouring losses averaged": tiling.span,
            **tiling.terms(self.reach, _SIDES[self.trained]),
        }
        assumptions = (
            *mixing_assumptions(self.mixing, tiling.blocking, self.reach, held_out=True),
            self._independence(),
            "The model, the method and the settings were fixed before these losses were seen.",
        )
        method = f"held-out {self.method}, by the {tiling.blocking.route} route"
        return Bound(value, method, "risk", self.delta, self.mixing.label, terms, assumptions)

    def last_quarter(self, n: int) -> tuple["Holdout", int]:
        """The setting of the last quarter of `n` windows, and its first window."""
        start = n - n // 4
        further = start * (self.trained == "before")  # the rest is part of its buffer
        return dataclasses.replace(self, distance=self.distance + further), start

    def guarded(self, losses: np.ndarray) -> Bound:
        """`certify`, raised to the bound from the last quarter, where a slow rise shows first."""
        found = self.certify(losses)
        late, start = self.last_quarter(len(losses))
        value = 1.0
        with contextlib.suppress(NotCovered):
            value = late.certify(losses[start:]).value if start < len(losses) else value
        both = {"bound from all losses": found.value, "bound from the last quarter": value}
        value = max(both.values())
        terms = {**found.terms, "width": value - found.terms["held-out loss"], **both}
        return dataclasses.replace(found, value=value, terms=terms, held_out=True)

    def _behind(self, n: int, dropped: int, failure: float, span: int = 1) -> Tiling:
        """The best blocking of the windows that a buffer leaves."""
        found = blocking(
            self.mixing,
            max(n - _SIDES[self.trained] * dropped - span + 1, 1),
            window=self.reach + span - 1,
            delta=self.delta - failure,
            route=self.route,
            width=functools.partial(self._width, span=span),
        )
        return Tiling(dropped, failure, found, span)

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

    def _width(self, blocks: Any, slack: Any, delta: Any, span: int = 1) -> Any:
        risk, variance = _GUESSED_RISK, _GUESSED_VARIANCE
        if self.pilot is not None:
            risk, variance = self._moments[span]
        rate = -np.log(delta) / blocks
        if self.method == "hoeffding":
            return np.sqrt(rate / 2) + slack
        if self.method == "kl":  # which levels off below 1, where slack matters most
            room = np.maximum(1 - risk - slack, 1e-9)
            return slack - room * np.expm1(-(np.sqrt(2 * (1 - room) * room * rate) + rate) / room)
        return np.sqrt(2 * variance * rate) + slack + rate

    def _promise(self, tiling: Tiling) -> float:
        """The width on the pilot. Unlike `_width` it knows the bet's cap, which means reach."""
        worth, variance = tiling.blocking, self._moments[tiling.span][1]
        rate = -math.log(tiling.left(self.delta)) / worth.blocks
        bets = np.geomspace(1e-8, TOP_RATE, 400)
        cost = bets / 2 if self.method == "betting" else -np.log1p(-bets) / bets - 1
        return float((cost * (variance + worth.slack) + rate / bets).min()) + worth.slack

    @functools.cached_property
    def _moments(self) -> dict[int, tuple[float, float]]:
        """The pilot's mean and variance, averaged over each span that it is long enough for."""
        assert self.pilot is not None
        longest = max(len(self.pilot) // _PILOT_SPANS, 1)
        means = ((m, running_means(self.pilot, m)) for m in _TUNED_SPANS if m <= longest)
        return {span: (float(x.mean()), float(x.var())) for span, x in means}

    def _independence(self) -> str:
        if self.trained == "elsewhere":
            return "The model, its scaling and any pilot are independent of the held-out path."
        where = "before" if self.trained == "before" else "before or after"
        return (
            f"Every target used for anything (training, scaling, tuning, a pilot) lies at least "
            f"{counted(self.distance, 'step')} {where} the held-out targets. The window, the "
            "horizon and the split were fixed before any of this path was seen."
        )
