"""A Linen or NNX module's operations, from its traced program."""

import re
from collections.abc import Callable, Sequence
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax.extend import core

from tempgen_jax import _checks
from tempgen_jax.errors import SettingsError
from tempgen_jax.models._conventions import accepted, mode, weights_of
from tempgen_jax.models._describe import kind
from tempgen_jax.models._importing.reader import Constant, Noise, Reader, Signal
from tempgen_jax.models._nnx import nnx

_MOVES = {
    *("reshape", "squeeze", "broadcast_in_dim", "transpose", "slice", "dynamic_slice", "gather"),
    *("split", "unstack", "concatenate", "stack", "pad", "rev", "tile"),
}
_COPIES = {"copy", "copy_p", "convert_element_type", "sharding_constraint", "reshard", "name"}
_CALLS = {"jit", "closed_call", "custom_jvp_call", "custom_vjp_call", "checkpoint", "remat2"}
_FUNCTIONS = re.compile(r"nn.functions\.py|pooling\.py")  # whose names say more than a primitive's


class FlaxModule:
    """A pure function of a module's variables and its input."""

    def __init__(self, module: Any, params: Any) -> None:
        is_linen = isinstance(module, nn.Module)
        self.title = kind(module) if is_linen else type(module).__name__
        self._call, self._variables = (_linen if is_linen else _nnx)(module, params)
        self._leaves = [
            (_dotted(path), leaf) for path, leaf in jax.tree.leaves_with_path(self._variables)
        ]
        self.parameters = {
            name: np.asarray(leaf, np.float32)
            for name, leaf in self._leaves
            if jnp.issubdtype(jnp.result_type(leaf), jnp.floating)
        }
        self._run = jax.jit(lambda variables, x: self._call(variables, x, False))

    def run(self, x: np.ndarray) -> Any:
        return self._run(self._variables, x)

    def trace(self, reader: Reader, train: bool) -> Any:
        x = jax.ShapeDtypeStruct(reader.input.cells.shape, jnp.float32)
        traced = jax.make_jaxpr(lambda *given: self._call(*given, train), return_shape=True)
        program, shape = traced(self._variables, x)
        given = [
            Constant(x, frozenset({name} & self.parameters.keys())) for name, x in self._leaves
        ]
        outputs = _follow(reader, program, [*given, reader.input], "", "")
        return outputs[0] if isinstance(shape, jax.ShapeDtypeStruct) else None


def _linen(module: nn.Module, params: Any) -> tuple[Callable[..., Any], Any]:
    if module.scope is not None:
        module, bound = module.unbind()
        params = bound if params is None else params
    if params is None:
        raise SettingsError(
            f"A Linen module holds no weights. Pass those of {kind(module)} as params."
        )
    variables = params if weights_of(params) is not params else {"params": params}

    def call(variables: Any, x: Any, train: bool) -> Any:
        rngs = {"dropout": jax.random.key(0)}
        return module.apply(variables, x, rngs=rngs, **mode(module, train))

    return call, nn.meta.unbox(variables)


def _nnx(module: Any, params: Any) -> tuple[Callable[..., Any], Any]:
    structure, state = nnx.split(module)
    if params is not None:
        copy = nnx.merge(structure, jax.tree.map(lambda x: x, state))
        with _checks.users_code("The params do not fit the module", "Give its own nnx.state."):
            nnx.update(copy, params)
        if jax.tree.map(jnp.shape, nnx.state(copy)) != jax.tree.map(jnp.shape, state):
            raise SettingsError("The params do not fit the module. Give its own nnx.state.")
        structure, state = nnx.split(copy)

    def call(state: Any, x: Any, train: bool) -> Any:
        copy = nnx.merge(structure, state)
        copy.train() if train else copy.eval()
        options = mode(copy, train) | accepted(copy, rngs=nnx.Rngs(0))
        for path, part in list(nnx.iter_graph(copy)):
            if path and isinstance(part, nnx.Module) and callable(part):
                _name_calls(part, ".".join(map(str, path)))
        return copy(x, **options)

    return call, state


def _name_calls(part: Any, name: str) -> None:
    """Linen marks each module's operations with its name. NNX does not."""
    own: Any = type(part)
    scope = jax.named_scope(f"[{name} ({own.__name__})]")
    named = type(own.__name__, (own,), {"__call__": scope(own.__call__)})
    object.__setattr__(part, "__class__", named)


def _dotted(path: Any) -> str:
    keys = [str(key.key).replace("/", ".") for key in path if hasattr(key, "key")]
    return ".".join(keys[1:] if keys[:1] == ["params"] else keys)


def _follow(
    reader: Reader, program: Any, given: Sequence[Any], scope: str, function: str
) -> list[Any]:
    """The outputs of a program, open or closed, that is called within `scope` and `function`."""
    jaxpr = getattr(program, "jaxpr", program)
    known = dict(zip(jaxpr.constvars, map(Constant, getattr(program, "consts", ())), strict=True))
    known |= dict(zip(jaxpr.invars, given, strict=True))

    def read(x: Any) -> Any:
        aval: Any = x.aval
        return Constant(np.asarray(x.val, aval.dtype)) if isinstance(x, core.Literal) else known[x]

    for step in jaxpr.eqns:
        name, operands = step.primitive.name, [*map(read, step.invars)]
        inside = "/".join(filter(None, [scope, str(step.source_info.name_stack)]))
        signals = [x for x in operands if isinstance(x, Signal)]
        if name in _CALLS:
            inner = step.params.get("jaxpr") or step.params["call_jaxpr"]
            called = function or _function(step) or step.params.get("name", "")
            found = _follow(reader, inner, operands, inside, called)
        elif signals:
            reader.where = _place(inside)
            if name in _MOVES:
                found = _moved(reader, step, operands, signals)
            elif (result := _applied(reader, step, operands)) is not None:
                found = [result]
            else:
                reader.refuse_operation(_function(step) or function or name, operands)
        elif name.startswith("random") or any(isinstance(x, Noise) for x in operands):
            found = [Noise()] * len(step.outvars)
        else:
            sources = frozenset().union(*(x.sources for x in operands))
            found = [Constant(x, sources) for x in _run(step, [x.array for x in operands])]
        known |= dict(zip(step.outvars, found, strict=True))
    return [*map(read, jaxpr.outvars)]


def _run(step: Any, arrays: list[Any]) -> list[Any]:
    result = step.primitive.bind(*arrays, **step.params)
    return result if step.primitive.multiple_results else [result]


def _moved(reader: Reader, step: Any, operands: list[Any], signals: list[Signal]) -> list[Signal]:
    def cells(x: Any, variable: Any) -> Any:
        if isinstance(x, Signal):
            return x.cells.astype(np.float32)
        if isinstance(x, Noise):
            reader.refuse("picks or joins values at random")
        is_index = jnp.issubdtype(variable.aval.dtype, jnp.integer)
        return x.array if is_index else np.zeros(variable.aval.shape, np.float32)

    return reader.move(signals, lambda: _run(step, [*map(cells, operands, step.invars)]))


def _applied(reader: Reader, step: Any, operands: list[Any]) -> Signal | None:
    name, options = step.primitive.name, step.params
    first, second = operands[0], operands[min(1, len(operands) - 1)]
    signal, other = (first, second) if isinstance(first, Signal) else (second, first)
    if name in _COPIES and jnp.issubdtype(step.outvars[0].aval.dtype, jnp.floating):
        return first
    if name in ("add", "add_any"):
        return reader.add(first, second)
    if name == "max" and _number(other) == 0:
        return reader.relu(signal)
    if name == "div" and (number := _number(second)):
        return reader.scale(first, 1 / number)
    if name == "select_n" and isinstance(first, Noise) and _number(second) == 0:
        return reader.drop(operands[2], 1 / operands[2].factor) if operands[2].factor > 1 else None
    if name == "dot_general":
        summed, batches = options["dimension_numbers"]
        return None if batches[0] else reader.contract(first, second, summed)
    if name == "conv_general_dilated" and set(options["lhs_dilation"]) == {1}:
        ours, theirs, result = options["dimension_numbers"]
        if isinstance(first, Signal) and isinstance(second, Constant):
            first = first._replace(cells=first.cells.transpose(ours))
            second = second._replace(array=np.transpose(np.asarray(second.array), theirs))
        about = [options[key] for key in ("padding", "window_strides", "rhs_dilation")]
        groups = options["feature_group_count"] * options["batch_group_count"]
        out = reader.convolve(first, second, about[0], about[1], about[2], groups)
        return out._replace(cells=out.cells.transpose(np.argsort(result)))
    return None


def _number(operand: Any) -> float | None:
    """The one value that fills a constant which is no parameter."""
    if not isinstance(operand, Constant) or operand.sources:
        return None
    values = np.unique(np.asarray(operand.array))
    return float(values[0]) if len(values) == 1 else None


def _function(step: Any) -> str:
    frames = getattr(step.source_info.traceback, "frames", ())
    names = [x.function_name for x in frames if _FUNCTIONS.search(x.file_name)]
    return names[-1] if names else ""


def _place(scope: str) -> str:
    """The innermost NNX module, or the path of Linen modules below the top one."""
    if named := re.findall(r"\[(.*?\))\]", scope):
        return named[-1]
    return ".".join(part for part in scope.split("/")[1:] if "." not in part)
