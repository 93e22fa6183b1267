"""A job's programs, and what they are fed: each function of `trial`, for some lanes at once."""

import functools
import threading
import weakref
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from tempgen_jax.models import Form, Params, is_solved
from tempgen_jax.processes import Process
from tempgen_jax.sweeps._design.cells import Trial
from tempgen_jax.sweeps._design.sources import Part, Simulated, reach
from tempgen_jax.sweeps._engine import trial as pure
from tempgen_jax.sweeps._engine.columns import anchor_spacing
from tempgen_jax.sweeps._engine.planner import Job
from tempgen_jax.sweeps._engine.trial import Leaves, Network, Place, Recording, Traced
from tempgen_jax.sweeps._machines.compiler import Compiler, Program
from tempgen_jax.sweeps._measures.fingerprints import program_of, shapes_of
from tempgen_jax.sweeps._measures.named import Measure
from tempgen_jax.training import Problem, Targets, Training, check_steps

Carried = tuple[list[Targets], Leaves]  # what a trial has on its device: its data and its state

_SHARED_PROBLEMS = 8  # for each recording
_problems: weakref.WeakKeyDictionary[Part, dict[Any, Any]] = weakref.WeakKeyDictionary()
_sharing = threading.Lock()


class Inputs(NamedTuple):
    """What differs between the trials of a job. It is small, and stays on the host."""

    seed: Any
    places: list[Place]  # of each of `PARTS`
    anchors: tuple[Any, Any]  # their spacing, and the trial's own receptive field
    traced: Traced
    gate: Traced  # the depth, if scoring takes it
    training: Training
    check_steps: Any
    process: Process | None


def inputs_of(job: Job, trials: Sequence[Trial]) -> Inputs:
    """With a leading axis of lanes, in the types that a program takes in either of JAX's modes."""

    def one(trial: Trial) -> Inputs:
        cell = trial.cell
        places = [
            Place(
                at, x.start + (job.parts[x.part] if x.part else 0), reach(cell.training), x.targets
            )
            for at, x in enumerate(trial.stretches)
        ]
        anchors = min(anchor_spacing(cell), cell.n + 1), cell.model.receptive_field
        process = cell.source.process if isinstance(cell.source, Simulated) else None
        traced = {name: cell.row["model"][name] for name in job.traced}
        gate = {"depth": cell.model.depth} if job.gated else {}
        training = cell.training, check_steps(cell.training, cell.steps)
        return Inputs(np.uint32(trial.seed), places, anchors, traced, gate, *training, process)

    def stacked(*leaves: Any) -> np.ndarray:
        array = np.array(leaves)
        return array.astype({"f": np.float32, "i": np.int32}.get(array.dtype.kind, array.dtype))

    each = {trial: one(trial) for trial in set(trials)}
    return jax.tree.map(stacked, *(each[trial] for trial in trials))


def recording_of(job: Job) -> Recording | None:
    """A recording's parts, padded so that a trial's rows can start anywhere."""
    if not job.parts:
        return None
    values, barred = (
        np.concatenate(x) for x in zip(*((p.values, p.barred) for p in job.parts), strict=True)
    )
    room = (0, job.test_room.rows)
    return Recording(np.pad(values, (room, (0, 0)), constant_values=np.nan), np.pad(barred, room))


def training_targets(job: Job, trial: Trial) -> tuple[Inputs, Targets]:
    """Those of one trial, outside a sweep's programs."""
    inputs = jax.tree.map(lambda x: x[0], inputs_of(job, [trial]))
    return inputs, _train_part(job)(inputs.seed, inputs.places[0], inputs.process)


def initial_weights(job: Job, trial: Trial) -> Params:
    """Those that one trial starts from."""
    inputs, train = training_targets(job, trial)
    start = jax.jit(functools.partial(pure.first_weights, job.network))
    return jax.device_get(start(inputs.seed, inputs.training, inputs.traced, [train]))


@functools.lru_cache(maxsize=1)
def _train_part(job: Job) -> Callable[..., Targets]:
    """Compiled for each job, since a user's process may have been edited since the last."""
    if (recording := jax.device_put(recording_of(job))) is None:
        return jax.jit(functools.partial(pure.draw, job.room))
    select = jax.jit(functools.partial(pure.select, job.room))
    return lambda _, place, __: select(place, recording)


class Programs:
    """The programs of a job. Making it traces them, and leaves them compiling.

    They are made by a dry run of one trial, in which each call only gives its results' shapes.
    """

    def __init__(self, job: Job, compiler: Compiler) -> None:
        self.job, self.recording, self._compiler = job, recording_of(job), compiler
        self.made: dict[str, Program] = {}
        self.choosing = threading.Lock()  # held by the device that times the job's forms
        group, pool = (inputs_of(job, job.trials[:1] * n) for n in (job.group, job.width))
        self.carried = carried = self.start(None, group, self.recording)
        if job.measures and job.pause is None:
            self.measure(None, job.trials, group, None, self.recording)
        if job.trained_in:
            return
        lanes = jax.tree.map(lambda x: x.update(shape=(job.width, *x.shape[1:])), carried)
        if not is_solved(job.network.model):
            for form in job.forms:
                self.advance(None, pool, lanes, 1, form)
        if job.pause is None:
            self.finish(None, group, carried, self.recording)
        if job.segment:
            places = np.zeros(job.group, np.int32)
            self.move(None, "fill", lanes, places, carried, places)
            self.move(None, "drain", carried, places, lanes, places)

    def start(self, device: Any, inputs: Inputs, recording: Recording | None) -> Carried:
        """The training and any validation targets, and the state before the first step."""
        job, (train, _, *validation) = self.job, inputs.places
        parts = [
            self.targets(device, "targets", inputs, x, recording) for x in (train, *validation)
        ]
        problem = job.linear and self._problem(device, job.linear, train, parts[0])
        read = parts if job.linear and job.network.task.classes else []
        given = inputs.seed, inputs.training, _without_dropout(inputs), read, problem
        return parts, self._run(device, "start", pure.start, [job.network], *given)

    def _problem(self, device: Any, linear: Network, place: Place, train: Targets) -> Problem:
        """On a recording, trials that differ in seed, penalty or network share it."""
        reduce = functools.partial(self._run, device, "reduce", pure.reduce, [linear], train)
        if device is None or not self.job.parts:
            return reduce()
        key = linear.name, np.array(place).tobytes(), *map(weakref.ref, self.job.parts)
        with _sharing:
            known = _problems.setdefault(next(iter(self.job.parts)), {})
            lock, found = known[key] = known.pop(key, None) or (threading.Lock(), [])
            if len(known) > _SHARED_PROBLEMS:
                del known[next(iter(known))]
        with lock:
            if not found:
                found.append(jax.device_get(reduce()))
        return found[0]

    def targets(
        self, device: Any, name: str, inputs: Inputs, place: Place, recording: Recording | None
    ) -> Targets:
        """Those of one part."""
        room = self.job.test_room if name == "test" else self.job.room
        if recording is None:
            return self._run(device, name, pure.draw, [room], inputs.seed, place, inputs.process)
        return self._run(device, name, pure.select, [room], place, shared=[recording])

    def advance(
        self, device: Any, inputs: Inputs, carried: Carried, steps: int, form: Form
    ) -> Carried:
        """After `steps` steps, or after one segment. The old state is given up."""
        static, (parts, state) = [self.job.network, self.job.segment, form], carried
        given = inputs.training, inputs.traced, inputs.check_steps, parts, state
        shared = [np.int32(steps)]
        return parts, self._run(
            device, f"steps_{form}", pure.advance, static, *given, shared=shared, spent=4
        )

    def finish(
        self, device: Any, inputs: Inputs, carried: Carried, recording: Recording | None
    ) -> tuple[dict[str, Any], Params]:
        """What is measured of the kept weights, and those weights."""
        job, traced, ((train, *validation), state) = self.job, _without_dropout(inputs), carried
        net = job.scored
        test = self.targets(device, "test", inputs, inputs.places[1], recording)
        params, step, curve = self._keep(device, inputs, state)
        traced |= inputs.gate
        static = [net, inputs.training.loss, job.metrics]
        given = traced, inputs.process, inputs.anchors, [train, test, *validation], params
        found = self._run(device, "score", pure.score, static, *given)
        found |= self._run(device, "norms", pure.norms, [net], traced.get("depth"), params)
        return found | {"kept_step": step, "curve": curve}, params

    def measure(
        self,
        device: Any,
        trials: Sequence[Trial],
        inputs: Inputs,
        params: Params | None,
        recording: Recording | None,
    ) -> dict[int | None, dict[str, Any]]:
        """The job's measures of all lanes, as each model of `trials` gives them, by `depth_of`.

        A function thus sees no layer beyond a trial's depth. The start is made again from the seed.
        """
        job, ((train, *_), state) = self.job, self.start(device, inputs, recording)
        initial, found = self._keep(device, inputs, state)[0], {}
        for depth in dict.fromkeys(job.depth_of(trial.cell) for trial in trials):
            net, weights = job.models[depth], (initial if params is None else params, initial)
            end, start = map(net.model.own_weights, weights) if job.gated else weights
            # A store keeps weights in float32, and without their empty branches.
            pairs = zip(*map(jax.tree.leaves, (end, start)), strict=True)
            leaves = [x if x.dtype == like.dtype else x.astype(like.dtype) for x, like in pairs]
            given = train, jax.tree.structure(start).unflatten(leaves), start
            found[depth] = {
                x.name: self._run(
                    device,
                    f"measure_{at}_{depth}",
                    pure.measure,
                    [net, inputs.training.loss, x],
                    *given,
                    code=() if device is not None else _code_of(x, net),
                )
                for at, x in enumerate(job.measures)
            }
        return found

    def _keep(self, device: Any, inputs: Inputs, state: Leaves) -> Any:
        static, traced = [self.job.network, self.job.scored], _without_dropout(inputs)
        return self._run(device, "keep", pure.keep, static, inputs.training, traced, state)

    def move(self, device: Any, name: str, target: Any, to: Any, source: Any, at: Any) -> Any:
        """`target`, which is given up, with lanes `at` of `source` in its lanes `to`."""
        return self._run(device, name, _moved, [], shared=[target, to, source, at], spent=0)

    def _run(
        self,
        device: Any,
        name: str,
        function: Callable[..., Any],
        static: list[Any],
        *lanes: Any,
        shared: Sequence[Any] = (),
        spent: int | None = None,
        code: Sequence[Hashable] = (),
    ) -> Any:
        """`function` of `static`, each of `lanes`, and `shared`. With no device, its shapes.

        `code` stands for any of the user's that it runs, beyond the job's.
        """
        if device is not None:
            return self.made[name](device, *lanes, *shared)
        job = self.job
        width = job.width if function is pure.advance else job.group
        known = [function.__name__, width, *map(_known_as, static)]
        self.made[name] = program = self._compiler.program(
            name,
            _for_lanes(functools.partial(function, *static), len(lanes), width),
            (*lanes, *shared),
            known=repr(known),
            code=(*job.code, *code),
            quick=name in job.quick,
            spent=spent,
        )
        return program.shapes


def _known_as(static: Any) -> Any:
    if isinstance(static, Measure):
        return static.built_in
    return static.name if isinstance(static, Network) else static


def _code_of(measure: Measure, net: Network) -> list[Hashable]:
    if measure.built_in:
        return []
    return [program_of(measure, shapes_of(net.model, net.task)).program_key]


def _without_dropout(inputs: Inputs) -> Traced:
    return {name: value for name, value in inputs.traced.items() if name != "dropout"}


def _for_lanes(function: Callable[..., Any], count: int, width: int) -> Callable[..., Any]:
    """`vmap` over the first `count` arguments. A lone lane has none, and so can skip a branch."""

    def run(*args: Any) -> Any:
        lanes, shared = args[:count], args[count:]
        if not count:
            return function(*shared)
        if width > 1:
            return jax.vmap(lambda *lane: function(*lane, *shared), axis_size=width)(*lanes)
        one = function(*jax.tree.map(lambda x: jax.lax.squeeze(x, [0]), lanes), *shared)
        return jax.tree.map(lambda x: jax.lax.expand_dims(x, [0]), one)

    return run


def _moved(target: Any, to: Any, source: Any, at: Any) -> Any:
    return jax.tree.map(lambda old, new: old.at[to].set(new[at], mode="drop"), target, source)
