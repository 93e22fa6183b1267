"""Find the user's code in a grid, and choose the probe for each piece."""

import contextlib
import functools
import itertools
from collections.abc import Callable, Hashable
from typing import Any

import jax

from tempgen_jax import models, processes
from tempgen_jax._windows import Task
from tempgen_jax.data import Series
from tempgen_jax.errors import SettingsError
from tempgen_jax.sweeps._design import probes
from tempgen_jax.sweeps._design.code import Code, Traced
from tempgen_jax.sweeps._design.grid import Point
from tempgen_jax.sweeps._design.identity import as_json, describe, digest
from tempgen_jax.training import (
    LOSSES,
    Metrics,
    Optimizer,
    Training,
    is_per_weight,
    metric_of,
    target_losses,
)

_SWEEP, _numbers = jax.make_user_context(), itertools.count()


class Finder:
    """Finds the user's code at the points of one sweep, and traces each piece once.

    Nothing is remembered for a later sweep, since any global may have been edited by then.
    """

    def __init__(self, metrics: Metrics) -> None:
        self._metrics, self._number = metrics, next(_numbers)
        self._found: dict[Hashable, Any] = {}

    def __call__(self, point: Point, task: Task, apart: bool = False) -> dict[str, Code]:
        """The code at `point`, by role. `apart` probes an optimiser without the model's weights."""
        with self.afresh():
            return self._find(point, task, apart)

    def afresh(self) -> Any:
        """A context in which JAX reuses no earlier trace, such as that of a `scan` body."""
        return _SWEEP(self._number)

    def _find(self, point: Point, task: Task, apart: bool) -> dict[str, Code]:
        training, model = point.training, point.model
        found: dict[str, Code] = {}
        if not isinstance(point.source, Series) and not processes.is_ours(point.source):
            found["source"] = self._process(point, task)
        own_loss = not (isinstance(training.loss, str) and training.loss in LOSSES)
        own_steps = callable(training.schedule) or not is_per_weight(training)
        if models.is_ours(model) and not (own_loss or own_steps or self._metrics):
            return found

        place = [describe(model, defaults=False), point.names_of("model"), _shape(task)]
        made_from = (digest(place), id(point.unvaried["model"]))
        shapes, outputs = self._once(made_from, lambda: probes.shapes_of(model, task))
        sizes = [_shape(task), outputs]

        def add(
            role: str, what: str, shown: Any, place: Any, given: Any, probe: Any, rules: Any = ()
        ) -> None:
            def trace() -> Code:
                traced = Traced(what, probe())
                return self._sole(Code(what, subject, shown, traced, rules, earlier))

            subject = digest([role, shown, place, *rules])
            earlier = digest([role, shown, place]) if rules else None
            found[role] = self._once((subject, id(given)), trace)

        def add_setting(role: str, place: Any, probe: Callable[[], Any], rules: Any = ()) -> None:
            given, name = getattr(training, role), point.name_of("training", role)
            shown = as_json(given)
            add(role, f"The {role} {name or shown!r}", shown, [name, place], given, probe, rules)

        if not models.is_ours(model):
            what = _what("model", point, models.kind(model))
            probe = functools.partial(probes.of_model, model, task, shapes)
            add("model", what, place[0], place, point.unvaried["model"], probe)
        if not is_per_weight(training) and not models.is_solved(model):
            trained = models.trained_weights(model, shapes)
            on, weights = (None, probes.ANY_WEIGHTS) if apart else (place, trained)
            # One with a mask for the model's own layers may fail on any others.
            with contextlib.suppress(*[SettingsError] * apart):
                key = digest([on, describe(training)]), id(training.optimizer)
                rules = self._once(key, lambda: _special_rules(training, weights))
                probe = functools.partial(probes.of_optimizer, training.optimizer, weights)
                add_setting("optimizer", on, probe, rules)
        if callable(training.schedule):
            add_setting("schedule", None, lambda: probes.of_schedule(training.schedule))
        if own_loss:
            loss = functools.partial(target_losses, training.loss, task=task)
            add_setting("loss", sizes, lambda: probes.of_measure(loss, task, outputs, True))
        for name, metric in self._metrics:
            measure = functools.partial(metric_of, name, metric, task=task)
            probe = functools.partial(probes.of_measure, measure, task, outputs, False)
            add(f"metric {name}", f"The metric {name!r}", name, sizes, metric, probe)
        return found

    def check(self, source: Any) -> None:
        """Refuse a user's process that a sweep cannot rely on."""
        if not isinstance(source, Series) and not processes.is_ours(source):
            with self.afresh():
                self._once(_structure(source), lambda: processes.check_process(source))

    def _process(self, point: Point, task: Task) -> Code:
        process: Any = point.source
        what = _what("source", point, type(process).__name__)
        # Its numbers are arguments, so one program serves a whole axis.
        traced = self._once(
            (_structure(process), task), lambda: Traced(what, probes.of_process(process, task))
        )
        described = describe(process, defaults=False)
        subject = digest(["source", described, point.names_of("source"), _shape(task)])
        stated = [-1.0 if x is None else float(x) for x in (process.tau, *(process.envelope or ()))]
        # Formats 1 and 2 drew such paths in an accelerator's lower precision.
        stated += [1.0] * (traced.multiplies and jax.default_backend() != "cpu")
        return self._sole(Code(what, subject, described, traced, stated))

    def _sole(self, code: Code) -> Code:
        first = self._once(code.subject, lambda: code)
        if first.digest != code.digest:
            raise SettingsError(f"{code.what} stands for different code in two grids. Rename one.")
        return first

    def _once(self, key: Hashable, make: Callable[[], Any]) -> Any:
        if key not in self._found:
            self._found[key] = make()
        return self._found[key]


def _special_rules(training: Training, shapes: Any) -> list[str]:
    """This also refuses settings that do not suit the optimiser, which a trial has only traced."""
    optimizer = Optimizer(training, 1)
    return optimizer.special_rules(jax.eval_shape(optimizer.init, shapes))


def _structure(process: Any) -> Hashable:
    leaves, structure = jax.tree.flatten(process)
    return structure, *map(jax.typeof, leaves)


def _what(part: str, point: Point, kind: str) -> str:
    return f"The {part} {point.labels[part]!r}" if part in point.labels else f"The {part} {kind}"


def _shape(task: Task) -> Any:
    return as_json([task.inputs, task.horizon, task.targets, task.classes])
