"""Flax NNX modules behind the Linen interface, and what else counts as a model."""

import dataclasses
import functools
import importlib
import inspect
import sys
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import flax
import flax.linen as nn
import jax
import jax.numpy as jnp
from flax import traverse_util
from jaxtyping import Array, PRNGKeyArray

from tempgen_jax import _checks
from tempgen_jax.errors import SettingsError, TempgenError
from tempgen_jax.models._conventions import (
    Model,
    Params,
    accepted,
    is_torch,
    mode,
    needs_weights,
    refuse_state,
)


class _Lazy:
    """`flax.nnx`, imported on first use. It would add a third to everyone's start-up time."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):  # tools such as doctest probe a module's globals
            raise AttributeError(name)
        try:
            module = importlib.import_module("flax.nnx")
        except (ImportError, AttributeError, TypeError) as error:  # it builds on private JAX
            raise TempgenError(
                f"NNX models need flax.nnx, and that of flax {flax.__version__} does not import "
                f"under jax {jax.__version__}. These work: flax 0.12.12 with jax 0.11.2 to 0.12.1, "
                "and on Python 3.11 flax 0.12.8 with jax 0.10.2. Linen models, such as tg.TCN(), "
                "do not need it."
            ) from error
        return getattr(module, name)


if TYPE_CHECKING:
    from flax import nnx
else:
    nnx = _Lazy()


@dataclasses.dataclass(frozen=True)
class Recipe:
    """How to build an NNX module. Flax does not look inside, so lists and dicts stay as given."""

    factory: Callable[..., Any]
    options: tuple[tuple[str, Any], ...]

    @property
    def name(self) -> str:
        return getattr(self.factory, "__name__", type(self.factory).__name__)

    def build(self, key: PRNGKeyArray) -> Any:
        """A fresh module, with weights drawn from `key`."""
        options, rngs = dict(self.options), nnx.Rngs(key)
        fix = f"Give tg.NNX its other arguments by name, as in tg.NNX({self.name}, width=8)."
        with _checks.users_code(f"{self.name} cannot be built from rngs", fix):
            found = _parameters(self.factory)
            by_name = "rngs" in found and found["rngs"].kind != found["rngs"].POSITIONAL_ONLY
            free = [p for p in found.values() if p.name not in options]
            if by_name or not free or free[0].kind > free[0].VAR_POSITIONAL:
                module = self.factory(rngs=rngs, **options)
            else:
                module = self.factory(rngs, **options)
        if not isinstance(module, nnx.Module):
            raise SettingsError(
                f"{self.name} must build a Flax NNX module from rngs, not a "
                f"{type(module).__name__}. Pass a Linen module as an instance, such as tg.TCN()."
            )
        others = nnx.state(module, nnx.All(nnx.Variable, nnx.Not((nnx.Param, nnx.RngState))))
        refuse_state(self.name, (type(v).__name__ for _, v in nnx.to_flat_state(others)))
        return module


class Adapter(nn.Module):
    """The Linen module that `NNX` returns."""

    recipe: Recipe
    declared_field: Any = None
    recurrent: bool = False

    @property
    def receptive_field(self) -> Any:
        """What the NNX module declares, or None."""
        return self.declared_field

    @nn.compact
    def __call__(self, x: Array, train: bool = False) -> Any:
        """Call the NNX module. In training, all its random streams come from "dropout"."""
        if needs_weights(self):
            fresh = _flat_weights(self.recipe.build(self.make_rng("params")))
            named = {tuple(map(str, path)): value for path, value in fresh.items()}
            for name, weights in traverse_util.unflatten_dict(named).items():
                self.put_variable("params", name, weights)
        module = self.rebuild({"params": self.variables.get("params", {})})
        key = self.make_rng("dropout") if train and self.has_rng("dropout") else jax.random.key(0)
        if isinstance(module, nnx.RNNCellBase):
            module = nnx.RNN(module, rngs=nnx.Rngs(0))
        if train:
            module.train()
            _reseed(module, jax.random.fold_in(key, 1))
        return module(x, **mode(module, train), **accepted(module, rngs=nnx.Rngs(key)))

    @nn.nowrap
    def rebuild(self, params: Params) -> Any:
        """The NNX module that holds these weights, in evaluation mode."""
        # Built anew each time, so that it is never stale. Under jit its own draws are dropped.
        module = self.recipe.build(jax.random.key(0))
        given: Any = traverse_util.flatten_dict(params.get("params", params))
        wanted = _flat_weights(module)
        shapes = {tuple(map(str, path)): jnp.shape(value) for path, value in wanted.items()}
        if odd := set(shapes.items()) ^ {(path, jnp.shape(v)) for path, v in given.items()}:
            raise SettingsError(
                f"The weights do not fit {self.recipe.name} at {'/'.join(min(odd)[0])}. Use the "
                "settings that the weights were trained with."
            )
        weights = {path: jnp.asarray(given[tuple(map(str, path))]) for path in wanted}
        nnx.update(module, traverse_util.unflatten_dict(weights))
        module.eval()
        return module


def NNX(factory: Callable[..., Any], /, **options: Any) -> Adapter:
    """A Flax NNX module as a model, built afresh for each seed by `factory(rngs=..., **options)`.

    The module maps (time, channels) to (time, outputs) and has a `receptive_field`, unless it
    goes inside `tg.Windowed`. The result is a Linen module, whose `rebuild(params)` returns the
    NNX module with the trained weights.

    Args:
        factory: An NNX class, or a function from `rngs` to an NNX module.
        **options: Its other arguments. Each can be an axis of a sweep.

    Example:
        >>> import jax
        >>> import numpy as np
        >>> import tempgen_jax as tg
        >>> from flax import nnx
        >>> class Net(nnx.Module):
        ...     def __init__(self, lags, rngs):
        ...         self.receptive_field = lags
        ...         self.conv = nnx.Conv(1, 1, lags, padding="CAUSAL", rngs=rngs)
        ...
        ...     def __call__(self, x):
        ...         return self.conv(x)
        >>> model = tg.NNX(Net, lags=3)
        >>> params = model.init(jax.random.key(0), np.zeros((3, 1)))
        >>> model.rebuild(params).conv.kernel.shape
        (3, 1, 1)
    """
    if is_nnx(type(factory)):
        name = type(factory).__name__
        names = [n for n in _parameters(type(factory)) if n not in ("rngs", "args", "kwargs")]
        line = ", ".join([name, *(f"{n}=..." for n in names[:3])])
        raise SettingsError(
            f"This {name} already has its weights, so every seed would start alike. Pass the "
            f"class and its arguments, as in tg.NNX({line}), or a function: "
            f"lambda rngs: {name}(..., rngs=rngs). To keep its weights, use tg.import_network."
        )
    if not _may_build(factory):
        raise SettingsError(
            f"tg.NNX takes a Flax NNX class, or a function from rngs to a module, not {factory!r}."
        )
    if "rngs" in options:
        raise SettingsError("Leave rngs out of tg.NNX: each seed brings its own.")
    if isinstance(factory, functools.partial) and not factory.args:
        return NNX(factory.func, **(factory.keywords | options))
    recipe = Recipe(factory, tuple(sorted((n, _checks.plain(v)) for n, v in options.items())))
    found = []

    def look() -> None:
        module = recipe.build(jax.random.key(0))
        recurrent = isinstance(module, nnx.RNNCellBase | nnx.RNN | nnx.Bidirectional)
        found.extend([getattr(module, "receptive_field", None), recurrent])

    jax.eval_shape(look)
    return Adapter(recipe, *found, parent=None)


def as_model(model: Any) -> Model:
    """`model` as a Linen module: itself, or an NNX class or function of `rngs` in an adapter."""
    if isinstance(model, nn.Module):
        return model
    if is_torch(model):
        raise SettingsError(
            f"{type(model).__name__} is a PyTorch module. Convert it first: "
            "model, params = tg.import_network(module)."
        )
    if is_nnx(type(model)) or _may_build(model):
        return NNX(model)
    raise SettingsError(
        "A model must be an instance of a Flax Linen module, such as tg.TCN(), or a Flax NNX "
        f"class, not {model!r}."
    )


def arguments(recipe: Recipe) -> dict[str, Any]:
    """The factory's keyword arguments, given or left at their defaults, in its own order."""
    given, found = dict(recipe.options), _parameters(recipe.factory)
    return {
        name: given.get(name, p.default)
        for name, p in found.items()
        if name in given or (name != "rngs" and p.default is not p.empty)
    } | given


def is_nnx(kind: type) -> bool:
    """No class is one until `flax.nnx` is loaded, so asking never needs it to import."""
    return sys.modules.get("flax.nnx") is not None and issubclass(kind, nnx.Module)


def _may_build(factory: Any) -> bool:
    if isinstance(factory, type):
        return is_nnx(factory)
    return callable(factory) and not isinstance(factory, nn.Module)


def _parameters(factory: Any) -> Mapping[str, inspect.Parameter]:
    if isinstance(factory, type):  # the signature of the class itself is its metaclass's
        return dict(list(inspect.signature(factory.__init__).parameters.items())[1:])
    return inspect.signature(factory).parameters


def _flat_weights(module: Any) -> dict[tuple[Any, ...], Any]:
    return traverse_util.flatten_dict(nnx.to_pure_dict(nnx.state(module, nnx.Param)))


def _reseed(module: Any, key: PRNGKeyArray) -> None:
    old, structure = jax.tree.flatten(nnx.state(module, nnx.RngKey))
    new = [jax.random.split(jax.random.fold_in(key, i), k.shape) for i, k in enumerate(old)]
    nnx.update(module, jax.tree.unflatten(structure, new))
