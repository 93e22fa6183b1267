"""Whether a user's module applies its kernels as they are stored, read from its traced program."""

import enum
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend import core

from tempgen_jax.errors import NotCovered
from tempgen_jax.models import Model, Params, call, kind, weights_of

_PRODUCTS = {"dot_general", "conv_general_dilated"}
_ARITHMETIC = {
    *("add", "sub", "mul", "div", "abs", "max", "min", "clamp", "select_n", "sign", "round"),
    *("exp", "log", "tanh", "logistic", "pow", "integer_pow", "square", "sqrt", "rsqrt"),
}
_ROWS = 16  # for a module that declares no receptive field


class _From(enum.Flag):
    """What a value in the program comes from."""

    NEITHER = 0
    INPUT = enum.auto()
    KERNEL = enum.auto()  # it is one still, at most rearranged
    CHANGED = enum.auto()  # arithmetic on a kernel, before that met the input


def check_applied(model: Model, params: Params, channels: int | None) -> None:
    """Refuse a module that normalises, scales, masks or adds to a kernel before applying it."""
    weights = {"params": weights_of(params)}
    marks = [
        _From.KERNEL if getattr(path[-1], "key", None) == "kernel" else _From.NEITHER
        for path, _ in jax.tree.leaves_with_path(weights)
    ]
    found = _follow(_program(model, weights, channels), [*marks, _From.INPUT])
    if any(_From.CHANGED in mark for mark in found):
        raise NotCovered(
            f"{kind(model)} changes a kernel before it applies it, as nn.WeightNorm or a mask "
            "does, so the norms of its stored kernels are not its own. Convert it with "
            "tg.import_network(module, params), or give the applied kernels to tg.operator_norm."
        )


def _program(model: Model, weights: Params, channels: int | None) -> core.Jaxpr:
    rows = getattr(model, "receptive_field", None) or _ROWS
    # A first layer's shape shows its channels, alone or times the rows of a flattened window.
    sizes = {size for leaf in jax.tree.leaves(weights) for size in jnp.shape(leaf)}
    guesses = sorted({1, *sizes, *(size // rows for size in sizes)} - {0})
    failure = None
    for guess in [channels] if channels else guesses:
        x = jax.ShapeDtypeStruct((rows, guess), jnp.float32)
        try:
            return jax.make_jaxpr(lambda w, x: call(model, w, x, None))(weights, x).jaxpr
        except Exception as error:  # a user's code may raise anything at a wrong shape
            failure = error
    raise NotCovered(
        f"{kind(model)} cannot be run with these weights, so the kernels that it applies are "
        "unknown. Give its own weights, and the number of its input channels as channels=."
    ) from failure


def _follow(program: core.Jaxpr, marks: Sequence[_From]) -> list[_From]:
    """The marks of the outputs, from those of the inputs."""
    # A branch takes fewer values than its `cond`, and a body than its `while`: the last ones.
    known = dict(zip(reversed(program.invars), reversed(marks), strict=False))

    def read(value: Any) -> _From:
        return _From.NEITHER if isinstance(value, core.Literal) else known.get(value, _From.NEITHER)

    for step in program.eqns:
        given, name = [read(value) for value in step.invars], step.primitive.name
        inner = [
            _follow(part, given)
            for part in core.jaxprs_in_params(step.params)
            if len(part.outvars) == len(step.outvars) and len(part.invars) <= len(given)
        ]
        if inner:
            known.update(zip(step.outvars, map(_joined, zip(*inner, strict=True)), strict=True))
            continue
        mark = _joined(given)
        if _From.INPUT in mark or name in _PRODUCTS:
            mark &= ~_From.KERNEL
        elif _From.KERNEL in mark and name in _ARITHMETIC:
            mark |= _From.CHANGED
        known.update(dict.fromkeys(step.outvars, mark))
    return [read(value) for value in program.outvars]


def _joined(marks: Sequence[_From]) -> _From:
    return _From(sum({flag.value for mark in marks for flag in mark}))
