"""Make a subclass of `Process` a dataclass, and a pytree whose leaves are its numbers."""

import copy
import dataclasses
import functools
import inspect
import weakref
from typing import Any

import jax
import numpy as np

from tempgen_jax import _checks
from tempgen_jax._settings import assign

# What was traced, on a copy that JAX rebuilt: its leaves may be stacked, or only placeholders.
_LAYOUT = "_tempgen_layout"
_SHAPING = ("order", "channels")

_finished: weakref.WeakSet[type] = weakref.WeakSet()
# For each class and form of its fields, the sets of ints that were found to be static. Without it
# every cell of a grid would trace `sample`. `forget` clears it, since a global may be edited.
_static_ints: weakref.WeakKeyDictionary[type, dict[Any, list[dict[int, int]]]]
_static_ints = weakref.WeakKeyDictionary()


def finish(cls: type) -> None:
    """Add to `cls` what its author left out, once."""
    if cls in _finished:
        return
    if "__dataclass_fields__" not in vars(cls):
        for name in inspect.get_annotations(cls):
            default = vars(cls).get(name)
            if type(default).__hash__ is None and "ClassVar" not in str(_annotation(cls, name)):
                factory = functools.partial(copy.copy, default)  # a dataclass refuses an array
                setattr(cls, name, dataclasses.field(default_factory=factory))
        inherited = getattr(cls, "__dataclass_params__", None)
        dataclasses.dataclass(cls, frozen=bool(inherited and inherited.frozen))
    _finished.add(cls)
    try:
        jax.tree_util.register_pytree_node(cls, _flatten, functools.partial(_unflatten, cls))
    except ValueError:
        return  # it has pytree code of its own
    # Those of a dataclass fail on arrays, and one that is not frozen has no hash.
    for name, method in {"__eq__": _equal, "__hash__": _hash}.items():
        setattr(cls, name, method)


def forget(cls: type) -> None:
    """Find out afresh which ints of `cls` can be traced."""
    _static_ints.pop(cls, None)


def _annotation(cls: type, name: str) -> Any:
    return inspect.get_annotations(cls)[name]


def _state(process: Any) -> dict[str, Any]:
    """The fields, and whatever `__post_init__` derived from them."""
    cls = type(process)
    state = {
        name: value
        for name, value in vars(process).items()
        if name != _LAYOUT and not isinstance(getattr(cls, name, None), functools.cached_property)
    }
    for field in dataclasses.fields(process):
        value = getattr(process, field.name)
        as_float = type(value) is int and field.type in (float, "float")
        state[field.name] = float(value) if as_float and _LAYOUT not in vars(process) else value
    return state


def _flatten(process: Any) -> tuple[list[Any], Any]:
    state = _state(process)
    if _LAYOUT in vars(process):
        tree, traced = vars(process)[_LAYOUT]
        values = tree.flatten_up_to({name: state[name] for name in tree.node_data()[1]})
    else:
        found, tree = jax.tree_util.tree_flatten_with_path(state)
        values = [_checks.plain(v) if isinstance(v, np.generic) else v for _, v in found]
        free = [i for i, (where, _) in enumerate(found) if where[0].key not in _SHAPING]
        traced = _traced(type(process), tree, values, free)
    static = tuple((type(v), v) for i, v in enumerate(values) if i not in traced)
    return [values[i] for i in traced], (tree, traced, static)


def _unflatten(cls: type, layout: Any, leaves: Any) -> Any:
    tree, traced, static = layout
    given, rest = dict(zip(traced, leaves, strict=True)), (value for _, value in static)
    values = [given[i] if i in given else next(rest) for i in range(tree.num_leaves)]
    process = object.__new__(cls)  # skips any checks in __post_init__
    assign(process, **tree.unflatten(values), **{_LAYOUT: (tree, traced)})
    return process


def _is_numeric(value: Any) -> bool:
    numbers = isinstance(value, np.ndarray) and value.dtype.kind not in "OSUTmM"
    return numbers or isinstance(value, float | complex | jax.Array)


def _traced(cls: type, tree: Any, values: list[Any], free: list[int]) -> tuple[int, ...]:
    """The positions of the values that a compiled program can take as inputs."""
    always = [i for i in free if _is_numeric(values[i])]
    ints = [i for i in free if type(values[i]) is int and abs(values[i]) < 2**31]
    if not ints:
        return tuple(always)

    def traces(chosen: list[int]) -> bool:
        def run(leaves: list[Any]) -> None:
            static = [(None, v) for i, v in enumerate(values) if i not in chosen]
            process = _unflatten(cls, (tree, chosen, static), leaves)
            x = process.sample(jax.random.key(0), 300)
            process.best_predictor(x.reshape(len(x), -1), horizon=1)

        try:
            jax.eval_shape(run, [values[i] for i in chosen])
        except Exception:  # if the ints are not to blame, `check_process` says what is
            return False
        return True

    form = [np.shape(v) if i in always else i in ints or repr(v) for i, v in enumerate(values)]
    known = _static_ints.setdefault(cls, {}).setdefault((tree, *form), [])
    static = next((s for s in known if all(values[i] == v for i, v in s.items())), None)
    if static is None:
        static, chosen = {}, always
        for i in [] if traces(always + ints) else ints:
            if len(ints) > 1 and traces([*chosen, i]):
                chosen = [*chosen, i]
            else:
                static[i] = values[i]
        known.append(static)
    return tuple(sorted({*always, *ints} - static.keys()))


def _contents(process: Any) -> tuple[Any, ...]:
    fields = [getattr(process, field.name) for field in dataclasses.fields(process)]
    values, tree = jax.tree.flatten(fields)
    arrays = np.ndarray | jax.Array
    return tree, *((v.shape, *v.ravel().tolist()) if isinstance(v, arrays) else v for v in values)


def _equal(process: Any, other: Any) -> bool:
    return type(other) is type(process) and _contents(process) == _contents(other)


def _hash(process: Any) -> int:
    numbers = [value for value in _contents(process) if isinstance(value, float | int | str)]
    return hash((type(process), *numbers))
