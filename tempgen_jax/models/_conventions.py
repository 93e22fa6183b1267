"""What every kind of module has in common: its mode, its input, and the weights that it keeps."""

import inspect
import sys
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array

from tempgen_jax import _checks
from tempgen_jax.errors import DataError, SettingsError

Model = nn.Module  # with a `receptive_field`
ModelLike = Model | Callable[..., Any]  # or an NNX class, or a function from `rngs` to a module
Params = Mapping[str, Any]  # a model's variables, as `init` returns them


def package_of(definition: Any) -> str:
    """The top-level package in which a class or a function was written."""
    return (getattr(definition, "__module__", None) or "").partition(".")[0]


def is_torch(module: Any) -> bool:
    """Whether it is a PyTorch module. None is until PyTorch is loaded, so this imports nothing."""
    return (torch := sys.modules.get("torch")) is not None and isinstance(module, torch.nn.Module)


def accepted(module: Any, **options: Any) -> dict[str, Any]:
    """Those of `options` that the module's call names."""
    names = inspect.signature(type(module).__call__).parameters
    return {name: value for name, value in options.items() if name in names}


def mode(module: Any, train: bool) -> dict[str, Any]:
    """Training mode, in whichever of the usual spellings the module's call accepts."""
    return accepted(module, train=train, training=train, deterministic=not train)


def needs_weights(module: Model) -> bool:
    """Whether this call is the one in `init` that must draw them."""
    return module.is_initializing() and not module.variables.get("params")


def refuse_state(name: str, kinds: Iterable[str]) -> None:
    """Raise an error if the model called `name` keeps any `kinds` of state."""
    if state := sorted(set(kinds)):
        raise SettingsError(
            f"{name} keeps state besides its weights ({', '.join(state)}). Batch "
            "statistics mix the future into the past: use LayerNorm or weight normalisation."
        )


def weights_of(params: Params) -> Mapping[str, Any]:
    """The weights by layer, from `params` with or without its outer "params" key."""
    weights = params.get("params", params) if isinstance(params, Mapping) else params
    what = "the dict of weights from `fitted.params`, `Results.weights` or `model.init`"
    return _checks.instance("params", weights, Mapping, what)


def checked_input(x: Any, full_window: int = 0, *, batches: bool = False) -> Array:
    """`x` as (time, channels), with at least `full_window` rows."""
    x = jnp.asarray(x)
    if x.ndim < 2 or (x.ndim > 2 and not batches):
        fix = "Pass x[:, None]." if x.ndim < 2 else "For a batch, use jax.vmap."
        raise DataError(f"A model takes (time, channels), not shape {x.shape}. {fix}")
    if x.shape[-2] < full_window:
        raise DataError(
            f"The input has {x.shape[-2]:,} rows, but a full window has "
            f"{full_window:,}. Pass more rows, or valid=False to pad with zeros."
        )
    return x
