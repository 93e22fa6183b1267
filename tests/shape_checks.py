"""The run-time checker of jaxtyping shapes. Pyright checks the other annotations."""

import typing

import beartype
import jaxtyping


def checked(function):
    """`function`, with beartype on the annotations that state a shape."""
    hints = function.__annotations__
    function.__annotations__ = {name: hint for name, hint in hints.items() if _has_shape(hint)}
    return beartype.beartype(function)


def _has_shape(hint):
    if isinstance(hint, type) and issubclass(hint, jaxtyping.AbstractArray):
        return True
    return any(map(_has_shape, typing.get_args(hint)))
