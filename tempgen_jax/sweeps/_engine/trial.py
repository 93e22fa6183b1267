"""One trial as small pure functions over a `Learner`. Each is compiled apart.

Each takes what shapes its program first, and then only the arrays that it needs. So models share
the program that draws their data, and optimisers share the one that scores.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array

from tempgen_jax import _random, training
from tempgen_jax._windows import Task
from tempgen_jax.complexity import norms_or_nan
from tempgen_jax.models import Form, Model, Params, cached_by_model, weight_shapes
from tempgen_jax.processes import Process, path
from tempgen_jax.sweeps._measures.named import Measure
from tempgen_jax.sweeps._measures.windows import Windows
from tempgen_jax.training import Learner, Metrics, Predictor, Problem, State, Targets, Training

PARTS = ("train", "test", "validation")  # also the names of a process's random streams

Leaves = list[Any]  # of a `State`, as plain arrays
Traced = dict[str, Any]  # what stands in for settings of the model

_weight_shapes = cached_by_model(weight_shapes)


class Network(NamedTuple):
    """A model at work."""

    model: Model  # with several depths, the deepest
    task: Task
    form: Form
    name: str  # equal for two that compile alike


class Room(NamedTuple):
    """The shapes of a part's targets."""

    rows: int
    lengths: tuple[int, ...]
    margin: int
    span: int


class Place(NamedTuple):
    """Which rows make a part."""

    part: Any  # its number among `PARTS`
    start: Any  # in a recording
    reach: Any  # the rows before a target that belong to it
    size: Any


class Recording(NamedTuple):
    """The scaled rows that a job's trials share: all of their parts, end to end."""

    values: Any
    barred: Any


def draw(room: Room, seed: Any, place: Place, process: Process) -> Targets:
    """The targets of one of a process's paths."""
    key = _random.streams(_random.key_of(seed), PARTS)[place.part]
    values = path(process, key, room.rows)
    return training.select_targets(values, place.reach, place.size, room.lengths, room.margin)


def select(room: Room, place: Place, recording: Recording) -> Targets:
    """The targets of one part of a recording."""
    values, barred = (jax.lax.dynamic_slice_in_dim(x, place.start, room.rows) for x in recording)
    usable = training.target_rows(values, barred, place.reach, room.span)
    return training.select_targets(values, usable, place.size, room.lengths, room.margin)


def reduce(linear: Network, train: Targets) -> Problem:
    """The costly part of least squares, which is the same for every penalty."""
    return _learner(linear, Training(), {}, [train])._problem(linear.model)


def start(
    net: Network, seed: Any, settings: Training, traced: Traced, parts: Any, problem: Problem | None
) -> Leaves:
    """The state before the first step. Only least squares on labels needs the `parts`."""
    learner = _learner(net, settings, traced, parts)
    return _leaves(learner._start(_random.key_of(seed), problem=problem))


def first_weights(net: Network, seed: Any, *rest: Any) -> Params:
    """Those of `start`."""
    learner = _learner(net, *rest)
    return learner._applied(learner._start(_random.key_of(seed)).params)


def advance(
    net: Network,
    segment: int,
    form: Form,
    settings: Training,
    traced: Traced,
    checked_at: Any,
    parts: list[Targets],
    leaves: Leaves,
    steps: Any,
) -> Leaves:
    """The state after `steps` more steps, or after one `segment`."""
    learner = _learner(net._replace(form=form), settings, traced, parts, checked_at)
    state = _state(net, learner, leaves)
    if segment:
        return _leaves(training.segment(learner, state, segment))
    return _leaves(training.advance(learner, state, steps))


def keep(net: Network, scored: Network, settings: Training, traced: Traced, leaves: Leaves) -> Any:
    """The weights to keep, with zeros for any further layers; their step; and the curve."""
    learner = _learner(net, settings, traced, [])
    state = _state(net, learner, leaves)
    params, step = learner._kept(state)
    if scored.model is not net.model:
        zeros = jax.tree.map(jnp.zeros_like, _weight_shapes(*scored[:2]))
        params = {"params": zeros["params"] | params["params"]}
    return params, step, state.curve


def score(
    net: Network,
    loss: Any,
    metrics: Metrics,
    traced: Traced,
    process: Process | None,
    anchors: tuple[Any, Any],
    parts: list[Targets],
    params: Params,
) -> dict[str, Any]:
    """What the weights lose on each of `PARTS`. The `anchors` have a spacing and a field."""
    learner = _learner(net, Training(loss=loss), traced, parts, None, metrics)
    rivals, field = {}, 1
    if process is not None and (best := _best(process, net.task)):
        rivals, field = {"best": best}, process.order
    # Seeds share a recording, so its time is the other unit of evidence.
    scores = learner._scores(params, rivals, field, each=process is None)
    losses = scores.losses
    diverged = training.has_diverged(losses["model"][0], losses["mean"][0])
    return {
        # A colon keeps a user's name for a metric apart from ours.
        "means": losses | {f":{name}": x for name, x in scores.metrics.items()},
        "diverged": diverged | ~jnp.isfinite(losses["model"][1]),
        "input_scale": _input_scale(net, parts[0], *anchors),
        "spread": scores.spread[1],
        "errors": scores.errors[1],
    } | ({} if scores.each is None else {"losses": scores.each[1]})


def norms(net: Network, depth: Any, params: Params) -> dict[str, Array]:
    """The norms of the whole network."""
    measured = norms_or_nan(net.model, params, depth=depth, channels=net.task.inputs)
    whole = {name: value for name, value in measured._asdict().items() if value.ndim == 0}
    return whole | {"l21_max": jnp.max(measured.l21, initial=0)}


def measure(
    net: Network, loss: Any, measure: Measure, train: Targets, params: Params, initial: Params
) -> Array:
    """One of a sweep's `measures`."""
    return measure(params, initial, Windows(_learner(net, Training(loss=loss), {}, [train])))


def _learner(net: Network, settings: Training, traced: Traced, parts: Any, *more: Any) -> Learner:
    return Learner._on(net.model, net.task, settings, parts, traced, *more, form=net.form)


def _is_key(leaf: Any) -> bool:
    return jnp.issubdtype(leaf.dtype, jax.dtypes.prng_key)


def _leaves(state: State) -> Leaves:
    return [jax.random.key_data(x) if _is_key(x) else x for x in jax.tree.leaves(state)]


def _state(net: Network, learner: Learner, leaves: Leaves) -> State:
    like = jax.eval_shape(
        lambda params: learner._start(_random.key_of(0), params), _weight_shapes(*net[:2])
    )
    shapes, structure = jax.tree.flatten(like)
    return structure.unflatten(
        jax.random.wrap_key_data(x, impl=jax.random.key_impl(jnp.zeros_like(s)))
        if _is_key(s)
        else x
        for x, s in zip(leaves, shapes, strict=True)
    )


def _best(process: Process, task: Task) -> Predictor | None:
    def best(x: Array) -> Any:
        leads = [process.best_predictor(x, horizon=lead) for lead in task.leads]
        return jnp.stack(leads, axis=1) if task.lead_axis and leads[0] is not None else leads[0]  # pyright: ignore[reportArgumentType]

    window = jax.ShapeDtypeStruct((process.order, task.inputs), jnp.float32)
    return None if jax.eval_shape(best, window) is None else best


def _input_scale(net: Network, train: Targets, spacing: Any, field: Any) -> Array:
    """The largest, over input lags, of the Euclidean norm of the anchors' inputs at that lag."""
    task, deepest = net.task, net.model.receptive_field
    row = jnp.arange(len(train.rank), dtype=jnp.int32)
    is_anchor = (train.rank > 0) & (train.rank % spacing == 0)
    # Anchors' windows do not overlap, so a row can belong only to the next anchor's.
    next_anchor = jax.lax.cummin(jnp.where(is_anchor, row, 2**30), reverse=True)
    lag = next_anchor - row - task.leads[-1]
    lag = jnp.where((lag >= 0) & (lag < field), lag, deepest)  # which is out of range
    squares = jnp.sum(train.values[:, : task.inputs] ** 2, axis=1)
    return jnp.sqrt(jnp.max(jax.ops.segment_sum(squares, lag, deepest)))
