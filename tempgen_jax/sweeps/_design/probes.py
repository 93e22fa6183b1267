"""The program in which each kind of a user's code is traced. None is ever run.

Stores keep digests of these programs. So a change to one, or to the code of ours that it calls,
must raise `code.PROBE_VERSION`, or unchanged code would be refused as edited.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from tempgen_jax import _checks, _random
from tempgen_jax._windows import Task
from tempgen_jax.models import Model, Params, check_room, initialise, kind, predict
from tempgen_jax.processes import Process, path
from tempgen_jax.training import Optimizer, Training, rate_factor

Probe = tuple[Callable[..., dict[str, Any]], tuple[Any, ...]]  # a function and its arguments

_WINDOWS = 37
_SCALES = 3
ANY_WEIGHTS = {"kernel": np.zeros((5, 3), np.float32), "bias": np.zeros(3, np.float32)}


def shapes_of(model: Model, task: Task) -> tuple[Params, int]:
    """The shapes of the weights, and the number of outputs. A model that fails is refused here."""
    x = jax.ShapeDtypeStruct((model.receptive_field - 1 + _WINDOWS, task.inputs), jnp.float32)
    with _checks.users_code(
        f"{kind(model)} fails on an input of shape (time, channels) = {x.shape}", ""
    ):
        params = check_room(model, task)
        y = jax.eval_shape(lambda params, x: predict(model, params, x, task=task), params, x)
    return params, y.shape[-1]


def of_model(model: Model, task: Task, shapes: Params) -> Probe:
    """Its start, its outputs in both modes, and its gradient."""

    def run(seed: Any, nudges: Params, x: Any) -> dict[str, Any]:
        key = _random.key_of(seed)
        start = initialise(key, model, task)
        params = jax.tree.map(jnp.add, start, nudges)
        outputs = jax.vmap(lambda x: predict(model, params, x, task=task))(x)
        noisy, pull = jax.vjp(lambda p: predict(model, p, x[1], task=task, dropout_key=key), params)
        return {"start": start, "training": noisy, "gradient": pull(noisy)} | _by_scale(outputs)

    x = _floats(_SCALES, model.receptive_field - 1 + _WINDOWS, task.inputs)
    return run, (np.uint32(0), _weights_like(shapes), x)


def of_process(process: Process, task: Task) -> Probe:
    """A path, and its best predictions."""

    def run(seed: Any, process: Process) -> dict[str, Any]:
        x = path(process, _random.key_of(seed), 4096)
        leads = {task.leads[0], task.leads[-1]}
        return {"path": x, "best": [process.best_predictor(x, horizon=h) for h in sorted(leads)]}

    return run, (np.uint32(0), process)


def of_optimizer(optimizer: Any, shapes: Params) -> Probe:
    """Its steps down a bowl, on this model's weights."""

    def run(rate: Any, counts: Any, start: Params, centre: Params) -> dict[str, Any]:
        stepper = Optimizer(Training(optimizer=optimizer, learning_rate=rate), len(counts))

        def step(carry: Any, now: Any) -> Any:
            (params, state), (count, scale) = carry, now

            def bowl(params: Params) -> Any:
                offsets = jax.tree.leaves(jax.tree.map(jnp.subtract, params, centre))
                return scale * sum(jnp.sum(offset**2) for offset in offsets)

            def moved_on(at: Any, leaf: Any) -> Any:
                return count if getattr(at[-1], "name", None) == "count" else leaf

            state = jax.tree.map_with_path(moved_on, state)
            return stepper.step(bowl, params, state, count), None

        def moved(steepness: Any) -> Params:
            scales = steepness * jnp.resize(jnp.array([0.01, 0.1, 1.0], jnp.float32), counts.shape)
            (end, _), _ = jax.lax.scan(step, (start, stepper.init(start)), (counts, scales))
            return jax.tree.map(jnp.subtract, end, start)

        both = jax.tree.leaves(jax.lax.map(moved, jnp.array([1, 0], jnp.float32)))
        return {"steps": [x[0] for x in both], "decay": [x[1] for x in both]}

    return run, (_floats(), np.zeros(12, np.int32), _weights_like(shapes), _weights_like(shapes))


def of_schedule(schedule: Any) -> Probe:
    """Its factors from start to end."""

    def run(progress: Any) -> dict[str, Any]:
        return {"factors": jax.vmap(lambda at: rate_factor(schedule, at))(progress)}

    return run, (_floats(1000),)


def of_measure(measure: Callable[[Any, Any], Any], task: Task, outputs: int, slope: bool) -> Probe:
    """A loss's or a metric's values, and with `slope` its gradient."""

    def run(prediction: Any, target: Any) -> dict[str, Any]:
        def values(prediction: Any) -> Any:
            return jax.vmap(measure)(prediction, target)

        gradient = jax.grad(lambda p: values(p).sum())(prediction) if slope else ()
        return _by_scale(values(prediction)) | {"gradient": gradient}

    shape = (_SCALES, _WINDOWS, *task.lead_axis)
    return run, (_floats(*shape, outputs), _floats(*shape, 1 if task.classes else outputs))


def _by_scale(outputs: Any) -> dict[str, Any]:
    return dict(zip(("small", "usual", "large"), outputs, strict=True))


def _floats(*shape: int) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct(shape, jnp.float32)


def _weights_like(shapes: Params) -> Params:
    return jax.tree.map(lambda leaf: jax.ShapeDtypeStruct(leaf.shape, leaf.dtype), shapes)
