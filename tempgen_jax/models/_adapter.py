"""One way to check, initialise and call a model, built in or the user's own."""

from typing import Any

import jax
import jax.numpy as jnp
from flax.errors import InvalidRngError
from jaxtyping import Array, Float, Int, PRNGKeyArray

from tempgen_jax import _checks
from tempgen_jax._windows import Task
from tempgen_jax.errors import SettingsError
from tempgen_jax.models._conventions import (
    Model,
    Params,
    accepted,
    mode,
    package_of,
    refuse_state,
    weights_of,
)
from tempgen_jax.models._describe import kind
from tempgen_jax.models._kernels import PLAIN, Kernel
from tempgen_jax.models._nnx import as_model

MAX_RECEPTIVE_FIELD = 2**22
USE_WINDOWED = "tg.Windowed(module, window=16), which runs it on each window alone"


def check_model(model: Model) -> int:
    """The receptive field of `model`, or an error if it cannot be trained as a forecaster."""
    model = as_model(model)
    name, declared = kind(model), getattr(model, "receptive_field", None)
    if declared is None:
        raise SettingsError(
            f"{name} has no receptive_field. Add that field or property: the number of input "
            f"steps that one output reads. If it has no such limit, use {USE_WINDOWED}. "
            "tg.import_network works it out for convolutions and ReLUs."
        )
    field = _checks.whole(f"The receptive_field of {name}", declared, high=None)
    if field > MAX_RECEPTIVE_FIELD:
        raise SettingsError(
            f"{name} reads more than the limit of {MAX_RECEPTIVE_FIELD:,} steps. Lower its "
            "depth, kernel_size or dilation_base."
        )
    return field


def initialise(key: PRNGKeyArray, model: Model, task: Task | int) -> Params:
    """Fresh weights for `task`. A plain number counts the input channels."""
    task = task if isinstance(task, Task) else Task(task)
    window = jnp.zeros((model.receptive_field, task.inputs), jnp.float32)
    return fresh_weights(key, model, window, task=task)


def weight_shapes(model: Model, task: Task | int) -> Params:
    """What `initialise` gives, with no weight drawn."""
    return jax.eval_shape(lambda: initialise(jax.random.key(0), model, task))


def check_room(model: Model, task: Task) -> Params:
    """`weight_shapes`. On CPU, too many weights get the process killed, and so are refused."""
    shapes = weight_shapes(model, task)
    count = sum(leaf.size for leaf in jax.tree.leaves(shapes))
    if jax.default_backend() == "cpu":
        size = 4 * 4 * count  # float32, with a gradient and Adam's two moments
        _checks.memory(f"The {count:,} weights of {kind(model)}", size, "Use a smaller model.")
    return shapes


def predict(
    model: Model,
    params: Params,
    x: Float[Array, "time channels"],
    *,
    task: Task | None = None,
    dropout_key: PRNGKeyArray | None = None,
    depth: Int[Array, ""] | None = None,
    dropout: Float[Array, ""] | None = None,
    kernel: Kernel = PLAIN,
) -> Float[Array, "windows *leads outputs"]:
    """One prediction for each full window of the inputs `x`. A `dropout_key` means training.

    `depth` and `dropout` stand in for a built-in model's own, and may be traced. The `kernel` has
    one of the model's `forms_for`. The native one's rounding lets a later input move an earlier
    output.
    """
    task = Task(x.shape[1]) if task is None else task
    extras = {"task": task, "valid": True, "depth": depth, "dropout": dropout, "kernel": kernel}
    y = call(model, params, x, dropout_key, **extras)
    windows, shape = len(x) - model.receptive_field + 1, getattr(y, "shape", ())
    if not (
        len(shape) >= 2
        and windows <= shape[0] <= len(x)
        and shape[1:-1] == task.lead_axis
        and shape[-1] in output_counts(task)
    ):
        raise SettingsError(
            f"{kind(model)} maps an input of shape {x.shape} to shape {shape}. {_wanted(task)}"
        )
    return y[-windows:]


def output_counts(task: Task) -> range:
    """How many outputs a model may have. One logit is enough for two classes."""
    if task.outputs is None:
        return range(1, task.inputs + 1)
    return range(1 if task.classes == 2 else task.outputs, task.outputs + 1)


def fresh_weights(key: PRNGKeyArray, model: Model, x: Array, **extras: Any) -> Params:
    """`model.init`, for a module that keeps nothing but weights."""
    variables = model.init({"params": key}, x, **_options(model, False, extras))
    refuse_state(kind(model), set(variables) - {"params"})
    return variables


def call(model: Model, params: Params, x: Array, key: PRNGKeyArray | None, **extras: Any) -> Any:
    """`model.apply`, in training mode if there is a dropout `key`."""
    weights_of(params)
    rngs = None if key is None else {"dropout": key}
    try:
        return model.apply(params, x, rngs=rngs, **_options(model, key is not None, extras))
    except InvalidRngError as error:
        raise SettingsError(
            f"{kind(model)} draws random numbers that it is not given. Only the "
            '"dropout" stream is, and only in training: let the call take a `train` argument, '
            "and draw nothing when it is false."
        ) from error


def kernels(params: Params) -> list[Float[Array, "taps inputs outputs"]]:
    """The parameters called "kernel" of a user's own model, each as a convolution's."""
    weights_of(params)
    return [
        as_kernel(path, leaf)
        for path, leaf in jax.tree.leaves_with_path(params)
        if getattr(path[-1], "key", None) == "kernel"
    ]


def as_kernel(path: tuple[Any, ...], leaf: Array) -> Float[Array, "taps inputs outputs"]:
    """The kernel at `path` as a convolution's. A read-out has a filter for each lead and output."""
    is_readout = len(path) > 1 and getattr(path[-2], "key", None) == "readout"
    if leaf.ndim == 3 or (leaf.ndim == 4 and is_readout):
        return leaf.reshape(*leaf.shape[:2], -1)
    return leaf.reshape(1, -1, leaf.shape[-1])


def _options(model: Model, train: bool, extras: dict[str, Any]) -> dict[str, Any]:
    """Only our own calls get the `extras`: a user's `depth` or `task` would mean something else."""
    ours = package_of(type(model).__call__) == "tempgen_jax"
    return mode(model, train) | (accepted(model, **extras) if ours else {})


def _wanted(task: Task) -> str:
    if task.classes:
        outputs = f"{task.classes} outputs, one for each class"
    elif task.outputs:
        outputs = f"{task.outputs} output(s), one for each target"
    else:
        outputs = f"at most {task.inputs} output(s), which predict the first channels of the series"
    layout, leads = "(time, outputs)", ""
    if task.lead_axis:
        layout, leads = "(time, leads, outputs)", f"{len(task.leads)} lead(s), "
    return (
        f"It must return {layout}: a row for each input row or for each full window, {leads}and "
        f"{outputs}. With trained weights, give the horizon that they were trained for."
    )
