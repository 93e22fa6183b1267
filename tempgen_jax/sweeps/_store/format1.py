"""How format 1 described a user's code: by a hash of its source. It must never change.

That hash misses many edits, so it serves only to find such a store's trials, once.
"""

import ast
import dataclasses
import dis
import functools
import inspect
import sys
import sysconfig
import textwrap
from collections.abc import Mapping
from typing import Any

import numpy as np

from tempgen_jax import _checks, _frozen
from tempgen_jax.models import settings_of
from tempgen_jax.sweeps._design.identity import Description, array_digest, digest

_LIBRARIES = ("tempgen_jax", "jax", "jaxlib", "flax", "optax", "numpy", "builtins", "abc")


def described(part: Any) -> Description:
    """A user's module or process, or a dataclass within one, as format 1 described it."""
    description: Description = {"type": type(part).__name__}
    for field in settings_of(part):
        value = getattr(part, field.name)
        added = _frozen.later(type(part), field.name)
        if added is dataclasses.MISSING or value != added:
            description[field.name] = _value(value)
    if _is_users(type(part)):
        description["code"] = digest([_with_globals(c) for c in type(part).__mro__ if _is_users(c)])
    return description


def _value(value: Any) -> Any:
    if isinstance(value, type | np.dtype):
        users = isinstance(value, type) and _is_users(value)
        return _code(value) if users else getattr(value, "__name__", str(value))
    value = _checks.plain(value)
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, list | tuple):
        return [_value(item) for item in value]
    if isinstance(value, Mapping):
        return {str(key): _value(item) for key, item in value.items()}
    if dataclasses.is_dataclass(value):
        return described(value)
    if hasattr(value, "__array__"):
        return array_digest(np.asarray(value))
    if isinstance(value, functools.partial):
        return _value([value.func, value.args, value.keywords])
    if callable(value) and hasattr(value, "__name__"):
        return _function(value)
    return repr(value)


def _function(function: Any) -> Any:
    """A function's name, with the code and the captured values that tell it from its namesakes."""
    name, inner = function.__name__, inspect.unwrap(function)
    if inspect.isfunction(inner) and _is_users(inner):
        function = inner  # such as the user's own function under jax.jit
    if not inspect.isfunction(function) or hasattr(function, "__wrapped__"):
        return name
    cells = [cell.cell_contents for cell in function.__closure__ or ()]
    captured = [_value(cell) for cell in cells if cell is not function]
    if _is_users(function):
        captured += [
            _value(function.__defaults__),
            _with_globals(function),
            _bytecode(function.__code__),
        ]
    return f"{name}:{digest(captured)}" if captured else name


def _is_users(definition: Any) -> bool:
    return (definition.__module__ or "").partition(".")[0] not in _LIBRARIES


def _with_globals(root: Any) -> list[Any]:
    """The code of `root`, with the user's classes, functions and constants that it names."""
    definitions, constants = [root], {}
    for definition in definitions:  # the list grows as more are found
        for function in _written(definition):
            for name in _global_names(function.__code__):
                value = function.__globals__.get(name)
                if isinstance(value, bool | int | float | str):
                    constants[name] = value
                elif callable(value) and _is_local(value := inspect.unwrap(value)):
                    definitions += [] if value in definitions else [value]
    return [*map(_code, definitions), constants]


def _is_local(value: Any) -> bool:
    """Whether `value` is defined in the user's own files, and not in an installed package."""
    if not (inspect.isclass(value) or inspect.isfunction(value)) or not _is_users(value):
        return False
    file = getattr(sys.modules.get(value.__module__), "__file__", None) or ""
    return not file.startswith((sysconfig.get_path("stdlib"), sysconfig.get_path("purelib")))


def _written(definition: Any) -> list[Any]:
    """A function itself, or those in a class's body, without what decorators add."""
    members = [getattr(member, "fget", member) for member in vars(definition).values()]
    functions = [inspect.unwrap(f) for f in (definition, *members) if inspect.isfunction(f)]
    return [f for f in functions if f.__qualname__ == f.__code__.co_qualname and _is_users(f)]


@functools.lru_cache(maxsize=256)
def _global_names(code: Any) -> list[str]:
    names = [step.argval for step in dis.get_instructions(code) if step.opname == "LOAD_GLOBAL"]
    return names + [n for c in code.co_consts if inspect.iscode(c) for n in _global_names(c)]


@functools.lru_cache(maxsize=256)
def _code(definition: Any) -> str:
    """A fingerprint of a class or a function that ignores comments and layout."""
    try:
        return digest(ast.unparse(ast.parse(textwrap.dedent(inspect.getsource(definition)))))
    except (OSError, TypeError, SyntaxError):  # typed at a prompt or in a notebook
        return digest([_bytecode(function.__code__) for function in _written(definition)])


def _bytecode(code: Any) -> list[Any]:
    constants = [
        _bytecode(c)
        if inspect.iscode(c)
        else sorted(map(repr, c))
        if type(c) is frozenset
        else repr(c)
        for c in code.co_consts
    ]
    return [code.co_code.hex(), code.co_names, constants]
