"""Work that is done once for a model, where that can never give a stale result."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import jax

from tempgen_jax.models._conventions import Model
from tempgen_jax.models._describe import is_settled

T = TypeVar("T")


def cached_by_model(function: Callable[..., T]) -> Callable[..., T]:
    """`function`, whose first argument is a model, with its recent results kept."""
    cached = functools.lru_cache(maxsize=64)(function)

    @functools.wraps(function)
    def call(model: Model, *args: Any) -> T:
        # A user's module may read a global that has been edited since, and may have no hash.
        return (cached if is_settled(model) else function)(model, *args)

    return call


@cached_by_model
def jitted(model: Model, function: Callable[..., Any], *static: int) -> Callable[..., Any]:
    """`function` under `jit`, with `model` as its first argument. `static` indexes the rest."""
    return jax.jit(functools.partial(function, model), static_argnums=static)
