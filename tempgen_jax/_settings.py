"""Frozen settings objects whose fields are each static or traced.

A static field shapes a compiled program. A traced field is an input to it, so a sweep over that
field compiles nothing new.
"""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import jax

T = TypeVar("T")

TRACED = {"traced": True}  # as a field's metadata


@jax.tree_util.register_static
class _Auto(str):
    """Text that a traced field may hold, since JAX sees no leaf in it."""


AUTO = _Auto("auto")


def pytree(cls: type[T]) -> type[T]:
    """Register a dataclass as a pytree whose leaves are its traced fields."""
    fields = dataclasses.fields(cls)  # pyright: ignore[reportArgumentType]
    traced = [field.name for field in fields if field.metadata.get("traced")]
    return register(cls, traced, [field.name for field in fields if field.name not in traced])


def register(
    cls: type[T],
    traced: Sequence[str],
    static: Sequence[str],
    as_leaf: Callable[[Any], Any] = lambda value: value,
) -> type[T]:
    """Register `cls` as a pytree of the named attributes."""

    def flatten(self: T) -> tuple[list[Any], tuple[Any, ...]]:
        leaves = [as_leaf(getattr(self, name)) for name in traced]
        return leaves, tuple(getattr(self, name) for name in static)

    def unflatten(constants: tuple[Any, ...], leaves: Any) -> T:
        # Skips the checks in __init__: JAX rebuilds pytrees with stacked and placeholder leaves.
        self = object.__new__(cls)
        assign(self, **dict(zip((*static, *traced), (*constants, *leaves), strict=True)))
        return self

    jax.tree_util.register_pytree_node(cls, flatten, unflatten)
    return cls


def assign(settings: Any, **values: Any) -> None:
    """Put checked values on a frozen dataclass, from its `__post_init__`."""
    for name, value in values.items():
        object.__setattr__(settings, name, value)
