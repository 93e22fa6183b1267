"""What a model is, and its settings, seen through any wrappers."""

import dataclasses
from collections.abc import Mapping
from typing import Any, NamedTuple

import flax.linen as nn

from tempgen_jax import _checks, _frozen
from tempgen_jax.errors import SettingsError
from tempgen_jax.models._conventions import Model, package_of
from tempgen_jax.models._nnx import NNX, Adapter, arguments
from tempgen_jax.models._stack import Stack

WRAPPED = {"wrapped": True}  # as the metadata of the field that holds a wrapper's model


class Setting(NamedTuple):
    """One thing about a model that a grid may vary."""

    name: str
    value: Any
    unnamed: Any  # the value that a trial's name leaves out, or `dataclasses.MISSING`


def is_builtin(model: Model) -> bool:
    """Whether `model.network` tells all that it computes. A subclass's own call may add more."""
    return isinstance(model, Stack) and type(model).__call__ is Stack.__call__


def is_ours(model: Model) -> bool:
    """Whether all of its code is this package's. A Flax layer may hold a user's function."""
    if package_of(type(model)) != "tempgen_jax" or isinstance(model, Adapter):
        return False
    field = _wrapped_field(model)
    return field is None or is_ours(getattr(model, field))


def kind(model: Model) -> str:
    """The name of its class, and of those that it wraps: "PerChannel(TCN)"."""
    if isinstance(model, Adapter):
        return f"NNX({model.recipe.name})"
    name, field = type(model).__name__, _wrapped_field(model)
    return name if field is None else f"{name}({kind(getattr(model, field))})"


def settings_of(model: Model) -> list[dataclasses.Field[Any]]:
    """The fields of `model`, less those that Flax adds."""
    return [field for field in dataclasses.fields(model) if field.name not in ("parent", "name")]


def settings(model: Model) -> list[Setting]:
    """Its settings in field order, with those of a wrapped model in that model's place."""
    if isinstance(model, Adapter):
        given = arguments(model.recipe).items()
        return [Setting(name, value, dataclasses.MISSING) for name, value in given]
    found = []
    for field in settings_of(model):
        if field.name == _wrapped_field(model):
            found += [setting._replace(name=name) for name, setting in _inner(model).items()]
            continue
        # A user may edit a default, so theirs always count.
        others = field.default if package_of(type(model)) == "flax" else dataclasses.MISSING
        unnamed = _frozen.unnamed(type(model), field, others)
        found.append(Setting(field.name, getattr(model, field.name), unnamed))
    return found


def with_settings(model: Model, changes: Mapping[str, Any]) -> Model:
    """A copy of `model` with `changes`, which are named as in `settings`."""
    if not changes:
        return model
    known = [setting.name for setting in settings(model)]
    for name in changes:
        if name not in known:
            hint = _checks.suggest(name, known) if known else "It has none."
            raise SettingsError(f"{kind(model)} has no setting {name!r}. {hint}")
    if isinstance(model, Adapter):
        return NNX(model.recipe.factory, **{**dict(model.recipe.options), **changes})
    inner = _inner(model)
    own = {name: value for name, value in changes.items() if name not in inner}
    if field := _wrapped_field(model):
        passed = {inner[name].name: value for name, value in changes.items() if name in inner}
        own[field] = with_settings(getattr(model, field), passed)
    return dataclasses.replace(model, **own)


def _wrapped_field(model: Model) -> str | None:
    if type(model) is nn.RNN:
        return "cell"
    return next((f.name for f in dataclasses.fields(model) if f.metadata.get("wrapped")), None)


def _inner(model: Model) -> dict[str, Setting]:
    """The wrapped model's settings, by the names that they have from outside."""
    field = _wrapped_field(model)
    taken = {other.name for other in settings_of(model)} - {field}
    found = {}
    for setting in settings(getattr(model, field)) if field else ():
        name = setting.name
        while name in taken or name in found:
            name = f"inner_{name}"
        found[name] = setting
    return found
