"""One trial as pure functions: `start`, `advance` by some steps, and `finish`."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array

from tempgen_jax import _random
from tempgen_jax._windows import Task
from tempgen_jax.complexity import norms_or_nan
from tempgen_jax.models import Model, Params
from tempgen_jax.processes import Process, path
from tempgen_jax.sweeps._design.sources import reach
from tempgen_jax.training import (
    Learner,
    Metrics,
    Predictor,
    State,
    Targets,
    Training,
    baselines,
    has_diverged,
    score,
    select_targets,
    target_rows,
)

PARTS = ("train", "test", "validation")  # also the names of a process's random streams


class Static(NamedTuple):
    """What shapes a trial's program."""

    model: Model  # in the fused layout, the deepest
    task: Task
    outputs: int
    rows: int  # room for the longest stretch
    metrics: Metrics
    segment: int  # the steps of a pool's segment, or 0
    native: bool  # whether training steps ask for the native convolution


class Inputs(NamedTuple):
    """What differs between the trials of one program."""

    seed: Any
    sizes: Any  # the targets of each part
    starts: Any  # the first row of each, in a recording
    spacing: Any  # between the anchors of the bound
    field: Any  # the trial's own receptive field
    depth: Any  # None unless it is traced
    ridge: Any  # the penalty of a model that has one
    training: Training
    process: Process | None


class Recording(NamedTuple):
    """The scaled rows that a program's trials share: all of their parts, end to end."""

    values: Any
    barred: Any


class Outcome(NamedTuple):
    """What a trial measures."""

    numbers: dict[str, Array]
    arrays: dict[str, Array]
    weights: Params


class Course:
    """A trial's data and its learner. It is made inside a program, and never changes."""

    def __init__(self, static: Static, inputs: Inputs, recording: Recording | None) -> None:
        self._static, self._inputs = static, inputs
        key = _random.key_of(inputs.seed)
        self._parts = trial_data(static, inputs, recording)
        self._train, _, *validation = (
            jax.tree.map(lambda x, part=part: x[part], self._parts)
            for part in range(len(inputs.sizes))
        )
        self._learner = Learner(
            *(key, static.model, static.task, inputs.training, self._train, *validation),
            depth=inputs.depth,
            ridge=inputs.ridge,
            native=static.native,
        )

    def start(self) -> State:
        """The state before the first step."""
        return self._learner.start()

    def advance(self, state: State, steps: Any) -> State:
        """The state after at most `steps` more steps. How a run is cut changes nothing."""
        return self._learner.advance(state, steps)

    def advance_by(self, state: State, steps: int) -> State:
        """As `advance`, in a loop of fixed length that idles once the trial has ended."""
        return self._learner.advance_by(state, steps)

    def finish(self, state: State) -> Outcome:
        """Score and measure the kept weights."""
        (model, task, outputs, _, metrics, *_), inputs = self._static, self._inputs
        params, kept_step = self._learner.finish(state)
        loss, field = inputs.training.loss, model.receptive_field
        predictors = {"model": self._learner.predictor(params)}
        predictors |= baselines(self._train, task, loss, outputs)
        if inputs.process is not None and (best := _best(inputs.process, task)):
            predictors["best"], field = best, max(field, inputs.process.order)
        each = inputs.process is None  # seeds share a recording, so its time is the other unit
        scores = jax.lax.map(
            lambda x: score(predictors, x, field, task, loss, metrics, each), self._parts
        )

        # A colon keeps a user's name for a metric apart from ours.
        means = scores.losses | {f":{name}": x for name, x in scores.metrics.items()}
        numbers = {
            f"{p}_{name}": v for name, x in means.items() for p, v in zip(PARTS, x, strict=False)
        }
        measured = norms_or_nan(model, params, depth=inputs.depth, channels=task.inputs)
        numbers |= {name: value for name, value in measured._asdict().items() if value.ndim == 0}
        numbers |= {
            "diverged": has_diverged(numbers["train_model"], numbers["train_mean"])
            | ~jnp.isfinite(numbers["test_model"]),
            "input_scale": _input_scale(self._train, inputs, task, model.receptive_field),
            "l21_max": jnp.max(measured.l21, initial=0),
            "spread": scores.spread[1],
            "kept_step": kept_step,
        }
        arrays = {"curve": state.curve, "errors": scores.errors[1]}
        arrays |= {} if scores.each is None else {"losses": scores.each[1]}
        return Outcome(numbers, arrays, params)


def trial_data(static: Static, inputs: Inputs, recording: Recording | None) -> Targets:
    """The targets of each part, stacked so that their code is compiled once."""
    before, process = reach(inputs.training), inputs.process
    if process is not None:
        key = _random.key_of(inputs.seed)
        keys = _random.streams(key, PARTS[: len(inputs.sizes)])
        paths = jax.vmap(lambda key: path(process, key, static.rows))(keys)
        return jax.vmap(select_targets, (0, None, 0))(paths, before, inputs.sizes)

    def select(start: Array, size: Array) -> Targets:
        cut = functools.partial(
            jax.lax.dynamic_slice_in_dim, start_index=start, slice_size=static.rows
        )
        values, barred = jax.tree.map(cut, recording)
        return select_targets(values, target_rows(values, barred, before, static.task.span), size)

    return jax.vmap(select)(inputs.starts, inputs.sizes)


def _best(process: Process, task: Task) -> Predictor | None:
    def best(x: Array) -> Any:
        leads = [process.best_predictor(x, horizon=lead) for lead in task.leads]
        return jnp.stack(leads, axis=1) if task.lead_axis and leads[0] is not None else leads[0]  # pyright: ignore[reportArgumentType]

    window = jax.ShapeDtypeStruct((process.order, task.inputs), jnp.float32)
    return None if jax.eval_shape(best, window) is None else best


def _input_scale(train: Targets, inputs: Inputs, task: Task, field: int) -> Array:
    """The largest, over input lags, of the Euclidean norm of the anchors' inputs at that lag."""
    rows = len(train.rank)
    row = jnp.arange(rows, dtype=jnp.int32)
    is_anchor = (train.rank > 0) & (train.rank % inputs.spacing == 0)
    # Anchors' windows do not overlap, so a row can belong only to the next anchor's.
    next_anchor = jax.lax.cummin(jnp.where(is_anchor, row, 2**30), reverse=True)
    lag = next_anchor - row - task.leads[-1]
    lag = jnp.where((lag >= 0) & (lag < inputs.field), lag, field)  # `field` is out of range
    squares = jnp.sum(train.values[:, : task.inputs] ** 2, axis=1)
    return jnp.sqrt(jnp.max(jax.ops.segment_sum(squares, lag, field)))
