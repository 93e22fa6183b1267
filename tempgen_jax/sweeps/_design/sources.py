"""What the planner needs to know about a process or a recording."""

import functools
import hashlib
from typing import Any, NamedTuple

import jax
import numpy as np

from tempgen_jax._windows import reach_of
from tempgen_jax.data import Series
from tempgen_jax.errors import DataError, SettingsError
from tempgen_jax.mixing import Dependence, dependence, fit_envelope
from tempgen_jax.processes import Process
from tempgen_jax.training import Training, split, usable_rows

_PROCESS_CONTEXT = 2048


class Stretch(NamedTuple):
    """The rows of the training data that a trial reads, its first context included."""

    start: int
    stop: int


class Simulated:
    """A process: every trial draws its own training and test paths."""

    beta_label = "known beta"

    def __init__(self, process: Process) -> None:
        self.process = process
        self.channels = process.channels
        self.tau = process.tau
        self.envelope = process.envelope
        self._check_predictor = functools.cache(self._trace_predictor)

    def context(self, field: int) -> int:
        """The default history before each target."""
        return max(_PROCESS_CONTEXT, field, self.process.order)

    def size(self, n: int | None, training: Training) -> int:
        """The number of training targets, if the source can supply them."""
        if n is None:
            raise SettingsError('A process needs a size. Add an axis such as "n": [2000] to over.')
        if (training.context or 0) < self.process.order:
            raise SettingsError(
                f"context is {training.context}, but the process's best predictor reads "
                f"{self.process.order} steps. Raise context."
            )
        self._check_predictor(training.horizon)
        return n

    def stretch(self, seed: int, n: int, training: Training) -> Stretch:
        """Where a trial's training data lie."""
        return Stretch(0, reach(training) + n)

    def test_rows(self, training: Training) -> int:
        """The length of the test data."""
        return reach(training) + training.test_size

    def warnings(self, matched: bool) -> list[str]:
        """What a user should know about trials on this source."""
        return []

    def _trace_predictor(self, horizon: int) -> None:
        """Let a process with no best predictor at `horizon` say so before anything compiles."""
        rows = jax.ShapeDtypeStruct((self.process.order, self.channels), np.float32)
        jax.eval_shape(lambda x: self.process.best_predictor(x, horizon=horizon), rows)


class Recorded:
    """A recording: trials take stretches of its training rows and share its test rows."""

    beta_label = "estimated beta (not a certificate)"

    def __init__(self, series: Series) -> None:
        self.series = series
        self.split = split(series)
        self.channels = series.values.shape[1]
        self.name = ", ".join(series.names)
        self.name += f" at stride {series.stride}" if series.stride > 1 else ""
        self._usable = functools.lru_cache(maxsize=8)(self._find_usable)

    @functools.cached_property
    def dependence(self) -> Dependence:
        """Of the training rows alone."""
        return dependence(Series(self.split.train, self.series.names))

    @property
    def tau(self) -> float:
        """The autocorrelation time of the training rows."""
        return self.dependence.tau

    @functools.cached_property
    def envelope(self) -> tuple[float, float]:
        """A mixing envelope fitted to the training rows."""
        return fit_envelope(self.split.train)

    def context(self, field: int) -> int:
        """The default history before each target: no more than the model reads."""
        return field

    def size(self, n: int | None, training: Training) -> int:
        """The number of training targets, if the source can supply them. By default, all."""
        train, test = self._usable(reach(training))
        for part, rows, found in (
            ("training", self.split.train, train),
            ("test", self.split.test, test),
        ):
            if not len(found):
                raise DataError(
                    f"The series ({self.name}) is too short for the window: its {len(rows):,} "
                    f"{part} rows hold no {reach(training) + 1:,} in a row without a missing "
                    "value. Use a shallower model, a shorter context or more data."
                )
        if n is not None and n > len(train):
            raise DataError(
                f"The series ({self.name}) is too short for n = {n:,}: its training rows hold "
                f"{len(train):,} targets with a context of {training.context:,}, an n_eff of "
                f"{len(train) / self.tau:,.0f}. Lower n or n_eff, or use a shorter context."
            )
        return len(train) if n is None else n

    def stretch(self, seed: int, n: int, training: Training) -> Stretch:
        """Where a trial's training data lie. The seed picks the start, uniformly."""
        usable = self._usable(reach(training))[0]
        draw = int.from_bytes(hashlib.sha256(f"start {seed}".encode()).digest()[:8])
        first = draw * (len(usable) - n + 1) >> 64
        return Stretch(int(usable[first]) - reach(training), int(usable[first + n - 1]) + 1)

    def test_rows(self, training: Training) -> int:
        """The length of the test data."""
        return int(self._usable(reach(training))[1][: training.test_size][-1]) + 1

    def warnings(self, matched: bool) -> list[str]:
        """What a user should know about trials on this source."""
        if not self.dependence.reliable:
            reasons = " ".join(self.dependence.warnings)
            return [f"The N_eff of {self.name} is unreliable. {reasons}"] if matched else []
        rows = self.tau * (self.split.train_rows[-1] + 1) / len(self.split.train)
        if len(self.series.starts) == 1 and self.split.buffer < rows:
            return [
                f"The buffer before the test stretch ({self.split.buffer:,} rows) is shorter than "
                f"the autocorrelation time of {self.name} ({rows:,.0f}). Raise Series.buffer."
            ]
        return []

    def _find_usable(self, reach: int) -> tuple[Any, ...]:
        split = self.split
        parts = (split.train, split.train_filled), (split.test, split.test_filled)
        return tuple(np.flatnonzero(usable_rows(rows, reach) & ~filled) for rows, filled in parts)


def reach(training: Training) -> Any:
    """How many rows before a target belong to it. The context is resolved by now."""
    return reach_of(training.context, training.horizon)
