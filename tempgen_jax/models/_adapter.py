"""One way to initialise, call and describe a model, built in or the user's own."""

import dataclasses
import inspect
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax.errors import InvalidRngError
from jaxtyping import Array, Float, Int, PRNGKeyArray

from tempgen_jax import _checks
from tempgen_jax.errors import SettingsError
from tempgen_jax.models._stack import Stack

Model = Any  # a Linen module with a `receptive_field`
Params = Any  # its variables, as `init` returns them

_MAX_RECEPTIVE_FIELD = 2**22


def check_model(model: Model) -> int:
    """The receptive field of `model`, or an error if it cannot be trained as a forecaster."""
    if not isinstance(model, nn.Module):
        raise SettingsError(
            f"A model must be an instance of a Flax Linen module, such as tg.TCN(), not {model!r}."
        )
    name = type(model).__name__
    if not hasattr(model, "receptive_field"):
        raise SettingsError(
            f"{name} has no receptive_field. Add that field or property: the number of input "
            "steps that one output reads."
        )
    field = _checks.whole(f"The receptive_field of {name}", model.receptive_field)
    if field > _MAX_RECEPTIVE_FIELD:
        raise SettingsError(
            f"{name} reads more than the limit of {_MAX_RECEPTIVE_FIELD:,} steps. Lower its "
            "depth, kernel_size or dilation_base."
        )
    return field


def is_builtin(model: Model) -> bool:
    """Whether `model.network` tells all that it computes. A subclass's own call may add more."""
    return isinstance(model, Stack) and type(model).__call__ is Stack.__call__


def settings_of(model: Model) -> list[dataclasses.Field[Any]]:
    """The fields of `model`, less those that Flax adds."""
    return [field for field in dataclasses.fields(model) if field.name not in ("parent", "name")]


def initialise(key: PRNGKeyArray, model: Model, channels: int) -> Params:
    """Fresh weights for inputs with `channels` channels."""
    window = jnp.zeros((model.receptive_field, channels), jnp.float32)
    variables = model.init({"params": key}, window, **_mode(model, train=False))
    if state := sorted(set(variables) - {"params"}):
        raise SettingsError(
            f"{type(model).__name__} keeps state besides its weights ({', '.join(state)}). Batch "
            "statistics mix the future into the past: use LayerNorm or weight normalisation."
        )
    return variables


def predict(
    model: Model,
    params: Params,
    x: Float[Array, "time channels"],
    *,
    dropout_key: PRNGKeyArray | None = None,
    depth: Int[Array, ""] | None = None,
) -> Float[Array, "windows outputs"]:
    """One prediction for each full window of `x`. A `dropout_key` selects training mode."""
    options = _mode(model, train=dropout_key is not None)
    if is_builtin(model):
        options |= {"valid": True, "depth": depth}
    rngs = None if dropout_key is None else {"dropout": dropout_key}
    try:
        y = model.apply(params, x, rngs=rngs, **options)
    except InvalidRngError as error:
        raise SettingsError(
            f"{type(model).__name__} draws random numbers that it is not given. Only the "
            '"dropout" stream is, and only in training: let the call take a `train` argument, '
            "and draw nothing when it is false."
        ) from error
    windows, channels = len(x) - model.receptive_field + 1, x.shape[1]
    shape = getattr(y, "shape", ())
    if len(shape) != 2 or not windows <= shape[0] <= len(x) or shape[1] > channels:
        raise SettingsError(
            f"{type(model).__name__} maps an input of shape {x.shape} to shape {shape}. It must "
            f"return (time, outputs): a row for each input row or for each full window, and at "
            f"most {channels} output(s), which predict the first channels of the series."
        )
    return y[-windows:]


def kernels(params: Params) -> list[Float[Array, "taps inputs outputs"]]:
    """The parameters called "kernel" of a user's own model, each as a convolution's."""
    return [
        leaf if leaf.ndim == 3 else leaf.reshape(1, -1, leaf.shape[-1])
        for path, leaf in jax.tree.leaves_with_path(params)
        if getattr(path[-1], "key", None) == "kernel"
    ]


def _mode(model: Model, train: bool) -> dict[str, Any]:
    """Training mode, in whichever of the usual spellings the model's call accepts."""
    accepted = inspect.signature(type(model).__call__).parameters
    spellings = {"train": train, "training": train, "deterministic": not train}
    return {name: value for name, value in spellings.items() if name in accepted}
