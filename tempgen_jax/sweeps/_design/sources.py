"""What the planner needs to know about a process or a recording."""

import dataclasses
import functools
import hashlib
from typing import Any, NamedTuple

import jax
import numpy as np

from tempgen_jax._settings import AUTO
from tempgen_jax._windows import Task, reach_of
from tempgen_jax.caveats import Cause, Caveat
from tempgen_jax.data import Series, in_time, roles, timeline
from tempgen_jax.errors import DataError, SettingsError
from tempgen_jax.mixing import Dependence, dependence, fit_envelope
from tempgen_jax.processes import Process
from tempgen_jax.sweeps._design.identity import digest
from tempgen_jax.sweeps._design.records import Layout, layout_of, left_out
from tempgen_jax.training import (
    Preparation,
    Split,
    Training,
    arranged,
    held_out,
    late_rows,
    preparation_of,
    settled,
    simulated_size,
    split,
    target_rows,
    task_of,
    varies,
)

PROCESS_CONTEXT = 2048
_TEST_SIZE = 100_000


@dataclasses.dataclass(frozen=True, eq=False)
class Part:
    """A recording's training, test or validation rows, in the channels that the task uses."""

    values: np.ndarray
    barred: np.ndarray  # rows that are no targets
    rows: np.ndarray  # of the series, behind each


class Stretch(NamedTuple):
    """The rows that a trial reads for one purpose, its first context included."""

    start: int
    stop: int
    targets: int
    part: Part | None = None  # of a recording


class Simulated:
    """A process: every trial draws its own training, test and validation paths."""

    beta_label = "known beta"

    def __init__(self, process: Process) -> None:
        self.process = process
        self.tau = process.tau
        self.envelope = process.envelope
        self.name = type(process).__name__
        self._knows_best = functools.cache(self._trace_predictor)

    @functools.cached_property
    def predicted(self) -> list[str]:
        """The names of the channels that a model's outputs stand for, in order."""
        return list(Series(np.zeros((self.process.channels,) * 2)).names)

    def task(self, training: Training) -> Task:
        """What a model is given, and what it predicts."""
        return task_of(len(self.predicted), training.horizon)

    def preparation(self, training: Training) -> Preparation:
        """What stands between its values and a model: nothing."""
        count = len(self.predicted)
        moments = np.zeros(count), np.ones(count)
        return preparation_of(
            Series(np.zeros((count, count)), scaling="none"), {}, moments, moments
        )

    def context(self, field: int) -> int:
        """The default history before each target."""
        return max(PROCESS_CONTEXT, field, self.process.order)

    def settle(self, n: int | None, training: Training) -> tuple[int, int, Training]:
        """The training targets, those held out after them, and the sizes that were left to us."""
        if n is None:
            raise SettingsError('A process needs a size. Add an axis such as "n": [2000] to over.')
        if (training.context or 0) < self.process.order:
            raise SettingsError(
                f"context is {training.context}, but the process's best predictor reads "
                f"{self.process.order} steps. Raise context."
            )
        self._knows_best(self.task(training).leads[-1])
        size = simulated_size(n) if training.validation_size is AUTO else training.validation_size
        training = dataclasses.replace(training, test_size=training.test_size or _TEST_SIZE)
        return n, 0, settled(training, size)

    def stretches(self, seed: int, n: int, held: int, training: Training) -> list[Stretch]:
        """Where a trial's training, test and any validation data lie."""
        return [Stretch(0, reach(training) + size, size) for size in _sizes(n, training)]

    def warnings(self, matched: bool) -> list[Caveat]:
        """What a user should know about trials on this source."""
        needs = {
            "best_predictor": (self._knows_best(1), "best_loss, best_gap, gap_cv, excess_risk"),
            "tau": (self.tau is not None, "n_eff"),
        }
        lacking = {name: columns for name, (has, columns) in needs.items() if not has}
        text = (
            f"{self.name} has no {' or '.join(lacking)}, so these columns are NaN: "
            f"{', '.join(lacking.values())}."
        )
        return [Caveat(text, Cause.UNKNOWN_TRUTH, lacking=[*lacking])] if lacking else []

    def _trace_predictor(self, horizon: int) -> bool:
        """Let a process with no best predictor at `horizon` say so before anything compiles."""
        rows = jax.ShapeDtypeStruct((self.process.order, len(self.predicted)), np.float32)
        best = jax.eval_shape(lambda x: self.process.best_predictor(x, horizon=horizon), rows)
        return best is not None


class Recorded:
    """A recording: trials take stretches of its training rows and share its other rows."""

    beta_label = "estimated beta (not a certificate)"

    def __init__(self, series: Series) -> None:
        self.series = series
        self.name = ", ".join(series.names)
        self.name += f" at stride {series.stride}" if series.stride > 1 else ""
        self.roles = roles(series)
        self._names = [series.names[column] for column in self.roles.columns]
        self.predicted = [self._names[at] for at in self.roles.targets or range(self.roles.inputs)]
        self._cut = functools.cache(self._make_cut)
        self._usable = functools.lru_cache(maxsize=24)(_usable)
        self._preparation = functools.cache(_preparation)
        self._whole = self._cut()[0]
        self._varying = [c for c in self.roles.columns if varies(self._whole.train[:, c])]
        self._seen = self._whole.train[:, self._varying]
        self._unseen: Caveat | None = None
        self._short: dict[int, Caveat | None] = {}  # by the reach
        self._apart = functools.lru_cache(maxsize=24)(self._held_apart)

    @functools.cached_property
    def dependence(self) -> Dependence:
        """Of the rows before the test stretch."""
        train, names = self._whole.as_series("train"), [self.series.names[c] for c in self._varying]
        records = {name: getattr(train, name) for name in ("starts", "times", "concurrent")}
        return dependence(Series(train.values[:, self._varying], tuple(names), **records))

    @functools.cached_property
    def layout(self) -> Layout | None:
        """Where several records lie among the test rows."""
        return layout_of(self._whole) if len(self.series.starts) > 1 else None

    @functools.cached_property
    def layout_name(self) -> str | None:
        """Its key in a store's manifest."""
        return self.layout and digest(self.layout)  # pyright: ignore[reportReturnType]

    @property
    def tau(self) -> float:
        """The autocorrelation time of those rows."""
        return self.dependence.tau

    @functools.cached_property
    def envelope(self) -> tuple[float, float]:
        """A mixing envelope fitted to those rows."""
        return fit_envelope(self._seen)

    def task(self, training: Training) -> Task:
        """What a model is given, and what it predicts."""
        return task_of(self.series, training.horizon, self.roles)

    def split(self, training: Training) -> Split:
        """The recording as the trials of `training` see it."""
        return self._cut_for(training)[0]

    def preparation(self, training: Training) -> Preparation:
        """Its settings, with the scaling and the steps as those trials fitted them."""
        return self._preparation(self.split(training))

    def context(self, field: int) -> int:
        """The default history before each target: no more than the model reads."""
        return field

    def settle(self, n: int | None, training: Training) -> tuple[int, int, Training]:
        """As for a process. By default every training target is used."""
        parts = self._cut_for(training)[1]
        for name, part in zip(("training", "test", "validation"), parts, strict=False):
            if not len(self.usable(part, training)):
                lower = ", a smaller validation_size" * (len(parts) > 2 and name == "training")
                raise DataError(
                    f"The series ({self.name}) is too short for the window: its "
                    f"{len(part.values):,} {name} rows hold no {reach(training) + 1:,} in a row "
                    f"without a missing value. Use a shallower model, a shorter context{lower} or "
                    "more data."
                )
        available = len(self.usable(parts[0], training))
        if n is not None and n > available:
            beside = ", once validation_size is set aside" * (len(parts) > 2)
            raise DataError(
                f"The series ({self.name}) is too short for n = {n:,}: its training rows hold "
                f"{available:,} targets with a context of {training.context:,}{beside}, an "
                f"n_eff of {available / self.tau:,.0f}. Lower n or n_eff, or use a shorter context."
            )
        size, held, span = training.validation_size, 0, self.task(training).span
        if size is AUTO:
            held, available = self._hold_out(available, n, reach(training), span)
            size = AUTO if held else None
        # Never below the frozen value, so that a short test period keeps its trials' names.
        tests = training.test_size or max(len(self.usable(parts[1], training)), _TEST_SIZE)
        training = settled(dataclasses.replace(training, test_size=tests), size)
        if len(self.series.starts) > 1 and reach(training) not in self._short:
            train, test = (self.usable(part, training) for part in parts[:2])
            self._short[reach(training)] = left_out(
                self.split(training), train, test, reach(training)
            )
        if self.roles.classes:
            self._check_classes(training, available)
        return available if n is None else n, held, training

    def stretches(self, seed: int, n: int, held: int, training: Training) -> list[Stretch]:
        """Where a trial's training, test and any validation data lie."""
        draw = int.from_bytes(hashlib.sha256(f"start {seed}".encode()).digest()[:8])
        train, test, *validation = self._cut_for(training)[1]
        span, last, reserved = Task(1, training.horizon).span, [], 0
        if held and in_time(self.series):
            train, late = self._apart(held, reach(training), span)
            last = [(late, self.usable(late, training))]
        elif held:
            last, reserved = [(train, self.usable(train, training)[-held:])], held + span
        usable = self.usable(train, training)
        first = draw * (len(usable) - reserved - n + 1) >> 64  # the seed picks, uniformly
        chosen = [(train, usable[first : first + n])]
        chosen += [(test, self.tested(training)), *last]
        chosen += [(x, self.usable(x, training)[: training.validation_size]) for x in validation]
        return [
            Stretch(int(rows[0]) - reach(training), int(rows[-1]) + 1, len(rows), part)
            for part, rows in chosen
        ]

    def targets(self, stretch: Stretch, training: Training) -> np.ndarray:
        """Those of a stretch, as places among the rows of its part."""
        assert stretch.part is not None
        usable = self.usable(stretch.part, training)
        return usable[slice(*usable.searchsorted([stretch.start + reach(training), stretch.stop]))]

    def tested(self, training: Training) -> np.ndarray:
        """The test targets, as places among the test rows."""
        return self.usable(self._cut_for(training)[1][1], training)[: training.test_size]

    def validated(self, held: int, training: Training) -> list[int]:
        """A summary of the `held` targets. Holes can make them depend on the context."""
        if in_time(self.series):  # its rows are fixed by their number
            return [held, 0]
        return [held, int(self.usable(self._cut()[1][0], training)[-held:].sum())]

    def units(self, training: Training) -> list[float]:
        """A summary of the scaling. Losses can be compared only where it is the same."""
        cut = self.split(training)
        return [float(np.nansum(cut.mean)), float(cut.scale[np.isfinite(cut.scale)].sum())]

    def usable(self, part: Part, training: Training) -> np.ndarray:
        """The rows of `part` that can be targets."""
        return self._usable(part, reach(training), Task(1, training.horizon).span)

    def warnings(self, matched: bool) -> list[Caveat]:
        """What a user should know about trials on this source."""
        found = [*filter(None, [self._unseen, self._short.get(max(self._short, default=0))])]
        constant = np.isinf(np.atleast_2d(self._whole.scale)).any(axis=0)
        if idle := [self.series.names[c] for c in np.flatnonzero(constant)]:
            text = (
                f"The models run without {', '.join(map(repr, idle))}: an input that never varies "
                "in the training rows can teach nothing."
            )
            found.append(Caveat(text, Cause.CONSTANT_INPUT, columns=idle))
        if not self.dependence.reliable:  # then tau is no measure for the buffer either
            why = self.dependence.warnings
            text = f"The N_eff of {self.name} is unreliable. {' '.join(why)}"
            reasons = [caveat.code.value for caveat in why]
            return found + [Caveat(text, Cause.UNRELIABLE_N_EFF, reasons=reasons)] * matched
        rows = self.tau * (self._whole.train_rows[-1] + 1) / len(self._whole.train)
        if len(self.series.starts) == 1 and (buffer := self._whole.buffer) < rows:
            text = (
                f"The buffer before the test stretch ({buffer:,} rows) is shorter than the "
                f"autocorrelation time of {self.name} ({rows:,.0f}). Raise Series.buffer."
            )
            found.append(Caveat(text, Cause.SHORT_BUFFER, buffer=buffer, tau=rows))
        return found

    def _hold_out(self, available: int, n: int | None, reach: int, span: int) -> tuple[int, int]:
        """How many of the last training targets validate, and how many are left."""
        rows, records = len(self._whole.train), len(self.series.starts)
        if not in_time(self.series):
            held = held_out(rows, available, n, span)
            return held, available - (held and held + span)
        if not (size := held_out(rows, available, n, span * records)):
            return 0, available
        left, held = (len(self._usable(x, reach, span)) for x in self._apart(size, reach, span))
        return (held, left) if left >= (n or 1) else (0, available)

    def _held_apart(self, size: int, reach: int, span: int) -> tuple[Part, Part]:
        """A panel's training rows, as those before a time and the latest `size` targets or so."""
        train, places = self._cut()[1][0], timeline(self.series).places[self._whole.train_rows]
        late = late_rows(places, target_rows(train.values, train.barred, reach, span), size, span)
        ahead = np.append(0, late.cumsum())
        read = ahead[np.minimum(np.arange(len(late)) + reach + 1, len(late))] > ahead[:-1]
        early = Part(train.values, train.barred | late, train.rows)
        return early, Part(train.values[read], (train.barred | ~late)[read], train.rows[read])

    def _check_classes(self, training: Training, available: int) -> None:
        """Refuse training targets of one class, and note the classes that only the test has."""
        (train, test, *_), at = self._cut_for(training)[1], min(self.roles.targets or [0])
        known = np.unique(train.values[self.usable(train, training)[:available], at])
        tested = test.values[self.tested(training), at]

        def name(label: float) -> Any:
            return (self.series.class_names or range(self.roles.classes))[int(label)]

        if len(known) == 1:
            raise DataError(
                f"The training rows hold one class of {self.predicted[0]!r}: all {available:,} "
                f"targets are {name(known[0])!r}. Use a recording that shows the others earlier, "
                "or lower test_fraction."
            )
        if count := int((new := ~np.isin(tested, known)).sum()):
            classes = [name(label) for label in np.unique(tested[new])]
            self._unseen = Caveat(
                f"{', '.join(map(repr, classes))} of {self.predicted[0]!r}, {count:,} of "
                f"{len(tested):,} test targets, {'is' if len(classes) == 1 else 'are'} not in the "
                "training rows, so no model can predict those targets.",
                Cause.UNSEEN_CLASS,
                classes=classes,
                count=count,
                of=len(tested),
            )

    def _cut_for(self, training: Training) -> tuple[Split, list[Part]]:
        if training.validation_size in (None, AUTO):
            return self._cut()
        return self._cut(training.context, training.horizon, training.validation_size)

    def _make_cut(self, *settings: Any) -> tuple[Split, list[Part]]:
        cut = split(self.series, *settings)
        names = ["train", "test", *["validation"] * (cut.validation is not None)]
        parts = [[getattr(cut, name + x) for x in ("", "_filled", "_rows")] for name in names]
        return cut, [Part(*arranged(self.series, x, filled), rows) for x, filled, rows in parts]


def reach(training: Training) -> Any:
    """How many rows before a target belong to it. The context is resolved by now."""
    return reach_of(training.context, Task(1, training.horizon).leads[-1])


def _preparation(cut: Split) -> Preparation:
    assert cut._pooled is not None
    return preparation_of(cut.series, cut._cycles, cut._pooled, (cut.mean, cut.scale))


def _sizes(n: int, training: Training) -> list[Any]:
    validation = [] if training.validation_size is None else [training.validation_size]
    return [n, training.test_size, *validation]


def _usable(part: Part, reach: int, span: int) -> np.ndarray:
    return np.flatnonzero(target_rows(part.values, part.barred, reach, span))
