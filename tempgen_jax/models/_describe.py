"""What a model is, and its settings, seen through any wrappers."""

import dataclasses
from collections.abc import Mapping
from typing import Any, NamedTuple

import flax.linen as nn

from tempgen_jax import _checks, _frozen
from tempgen_jax.errors import SettingsError
from tempgen_jax.models._conventions import Model, package_of
from tempgen_jax.models._imported import Imported
from tempgen_jax.models._nnx import NNX, Adapter, arguments
from tempgen_jax.models._stack import Stack

WRAPPED = {"wrapped": True}  # as the metadata of the field that holds a wrapper's model


class Setting(NamedTuple):
    """One thing about a model that a grid may vary."""

    name: str
    value: Any
    unnamed: Any  # the value that a trial's name leaves out, or `dataclasses.MISSING`


def is_builtin(model: Model) -> bool:
    """Whether it is a stack of blocks and no more. A subclass's own call may add to that."""
    return isinstance(model, Stack) and type(model).__call__ is Stack.__call__


def has_network(model: Model) -> bool:
    """Whether `model.network` tells all that it computes: it is built in, or imported."""
    return is_builtin(model) or type(model).__call__ is Imported.__call__


def is_ours(model: Model) -> bool:
    """Whether all of its code is this package's. A Flax layer may hold a user's function."""
    if package_of(type(model)) != "tempgen_jax" or isinstance(model, Adapter):
        return False
    return all(is_ours(getattr(model, field)) for field in wrapped_fields(model))


def is_settled(model: Model) -> bool:
    """Whether it is ours and has no traced setting, so that it can stand for what it computes."""
    return is_ours(model) and not any(_checks.is_traced(x.value) for x in settings(model))


def kind(model: Model) -> str:
    """The name of its class, and of those that it wraps: "PerChannel(TCN)"."""
    if isinstance(model, Adapter):
        return f"NNX({model.recipe.name})"
    inner = ", ".join(kind(getattr(model, field)) for field in wrapped_fields(model))
    return type(model).__name__ + (inner and f"({inner})")


def settings_of(model: Model) -> list[dataclasses.Field[Any]]:
    """The fields of `model`, less those that Flax adds."""
    return [field for field in dataclasses.fields(model) if field.name not in ("parent", "name")]


def settings(model: Model) -> list[Setting]:
    """Its settings in field order, with those of a wrapped model in that model's place."""
    if isinstance(model, Adapter):
        given = arguments(model.recipe).items()
        return [Setting(name, value, dataclasses.MISSING) for name, value in given]
    found, inner = [], _inner(model)
    for field in settings_of(model):
        if field.name in inner:
            found += [setting._replace(name=name) for name, setting in inner[field.name].items()]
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
    own, wrapped = dict(changes), {}
    for field, inner in _inner(model).items():
        passed = {inner[name].name: own.pop(name) for name in changes if name in inner}
        wrapped[field] = with_settings(getattr(model, field), passed)
    return dataclasses.replace(model, **own, **wrapped)


def wrapped_fields(model: Model) -> list[str]:
    """Those that hold other models."""
    if type(model) is nn.RNN:
        return ["cell"]
    return [field.name for field in dataclasses.fields(model) if field.metadata.get("wrapped")]


def _inner(model: Model) -> dict[str, dict[str, Setting]]:
    """For each wrapped model, its settings by the names that they have from outside."""
    found: dict[str, dict[str, Setting]] = {field: {} for field in wrapped_fields(model)}
    taken = {other.name for other in settings_of(model)} - found.keys()
    for field, named in found.items():
        for setting in settings(getattr(model, field)):
            name = setting.name
            while name in taken:
                name = f"inner_{name}"
            named[name] = setting
            taken.add(name)
    return found
