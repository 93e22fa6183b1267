"""The Linen module behind the built-in models: parameters, initialisation and dropout."""

import functools
import math
from collections.abc import Callable, Mapping
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from tempgen_jax import _checks, _random
from tempgen_jax._settings import assign
from tempgen_jax._windows import Task
from tempgen_jax.errors import SettingsError
from tempgen_jax.models import _starts
from tempgen_jax.models._conventions import checked_input, needs_weights, weights_of
from tempgen_jax.models._kernels import PLAIN, Kernel
from tempgen_jax.models._native.convolution import native_forward
from tempgen_jax.models._network import Dropout, Layer, Network, forward

Shape = tuple[int, int, int]  # taps, inputs, outputs
MakeLayer = Callable[[str, Shape, int], Layer]  # from a name, a shape and a dilation

_MAX_WEIGHTS = 2**32  # even to trace their draw takes memory in proportion
_MAX_TAPS = 2**16  # each is an operation to trace and to compile
_CHECKS: dict[str, Callable[[str, Any], Any]] = {
    "depth": functools.partial(_checks.whole, high=1024),
    "width": _checks.whole,
    "kernel_size": _checks.whole,
    "dilation_base": _checks.whole,
    "lags": _checks.whole,
    "bias": _checks.flag,
    "residual": _checks.flag,
    "weight_norm": _checks.flag,
    "dropout": functools.partial(_checks.real, at_least=0, below=1),
    "outputs": lambda name, value: None if value is None else _checks.whole(name, value),
}


class Stack(nn.Module):
    """What the built-in models share: a call, and access to the weights that it applies."""

    def __post_init__(self) -> None:
        for name in _CHECKS.keys() & self.__dataclass_fields__.keys():
            assign(self, **{name: _CHECKS[name](name, getattr(self, name))})
        start = self.__dataclass_fields__.get("weight_init")
        if start and (starts := start.metadata.get("starts")):  # a subclass may reuse the name
            assign(self, weight_init=_checks.choice("weight_init", self.weight_init, starts))
        super().__post_init__()

    @nn.compact
    def __call__(
        self,
        x: Float[Array, "*batch time channels"],
        train: bool = False,
        *,
        valid: bool = False,
        depth: Int[Array, ""] | None = None,
        dropout: Float[Array, ""] | None = None,
        task: Task | None = None,
        kernel: Kernel = PLAIN,
    ) -> Float[Array, "..."]:
        """Predict from each prefix of `x`: output row t reads input rows up to t.

        The result is (*batch, time, outputs), or (*batch, time, leads, outputs) from weights for
        several leads.

        Args:
            x: The input, oldest first.
            train: Apply dropout, with the "dropout" random stream.
            valid: Return only the rows that have a full window. Otherwise there is a row per
                input row, and the first `receptive_field - 1` read zeros from before the start.
            depth: Use only this many blocks. It may be traced.
            dropout: Use this rate in place of the model's own. It may be traced.
            task: Sizes the read-out of fresh weights. Weights that exist tell their own size.
            kernel: The form of the convolution, and its precision.
        """
        x = checked_input(x, self.receptive_field if valid else 0, batches=True)
        if needs_weights(self):
            task = task or Task(x.shape[-1])
            ends = (*task.lead_axis, self.outputs or task.outputs or x.shape[-1])
            shapes = self._shapes(x.shape[-1], math.prod(ends))
            _check_size(type(self).__name__, list(shapes.values()))
            # Drawn by name, not in order as Flax would, so a layer starts the same at any depth.
            for name, draw in _random.normals(self.make_rng("params"), shapes).items():
                self.put_variable("params", name, self._initial(name, draw, ends))

        weights = self.variables.get("params", {})
        network = self._network(weights, x.shape[-1])
        if kernel.bf16:
            network, x = jax.tree.map(lambda leaf: leaf.astype(jnp.bfloat16), (network, x))
        rate = getattr(self, "dropout", 0.0) if dropout is None else dropout
        drops = train and (dropout is not None or bool(rate))

        def run(x: Array, key: PRNGKeyArray | None) -> Array:
            if x.ndim > 2:
                return jax.vmap(run)(x, None if key is None else jax.random.split(key, len(x)))
            drop = None if key is None else Dropout(key, rate)
            if kernel.form == "native" and valid:
                y = native_forward(network, x, depth=depth, drop=drop, train=train)
            else:
                y = forward(
                    network, x, valid=valid, depth=depth, drop=drop, conv=kernel.form == "conv"
                )
            y = y.astype(jnp.float32) if kernel.bf16 else y
            return y.reshape(len(y), *weights["readout"]["kernel"].shape[2:])

        return run(x, self.make_rng("dropout") if drops else None)

    @nn.nowrap
    def network(self, params: Mapping[str, Any]) -> Network:
        """The weights that a call applies, after weight normalisation. Leads count as outputs."""
        weights = weights_of(params)
        first = weights.get("conv_0", weights.get("readout"))
        return self._network(weights, first["kernel"].shape[1] if first else 1)

    @nn.nowrap
    def own_weights(self, params: Mapping[str, Any]) -> dict[str, Any]:
        """Those layers of a deeper model's weights that this model has."""
        channels = params["params"]["conv_0"]["kernel"].shape[-2]
        return {"params": {name: params["params"][name] for name in self._shapes(channels, 1)}}

    @nn.nowrap
    def _outline(self) -> Network:
        """The network on one channel, with shapes in place of weights."""

        def make(_: str, shape: Shape, dilation: int) -> Layer:
            return outlined(shape, self.bias, dilation)

        return self._build(make, 1, 1)

    @nn.nowrap
    def _network(self, weights: Mapping[str, Any], channels: int) -> Network:
        ends = weights["readout"]["kernel"].shape[2:] if "readout" in weights else ()
        ends = (*ends[:-1][:1], self.outputs or (ends[-1] if ends else channels))

        def make(name: str, shape: Shape, dilation: int) -> Layer:
            stored = (*shape[:2], *ends) if name == "readout" else shape
            return applied(checked_layer(weights.get(name), name, stored), dilation)

        return whole_network(self._build(make, channels, math.prod(ends)), weights)

    @nn.nowrap
    def _shapes(self, channels: int, outputs: int) -> dict[str, Shape]:
        shapes: dict[str, Shape] = {}
        self._build(lambda name, shape, _: shapes.setdefault(name, shape), channels, outputs)  # pyright: ignore[reportArgumentType]
        return shapes

    @nn.nowrap
    def _initial(self, name: str, draw: Array, ends: tuple[int, ...]) -> dict[str, Array]:
        identity = getattr(self, "weight_init", None) in ("identity", "least_squares")
        kernel = (_starts.identity if identity else _starts.he)(name, draw)
        if name == "readout" and identity and _is_nested(self):
            kernel = _starts.nested_readout(draw)
        if name == "readout":
            kernel = kernel.reshape(*kernel.shape[:2], *ends)
        weights = {"kernel": kernel}
        if name.startswith("conv") and getattr(self, "weight_norm", False):
            weights["gain"] = filter_norms(kernel)  # so the start is unchanged
        if self.bias:
            weights["bias"] = jnp.zeros(kernel.shape[2:], jnp.float32)
        return weights

    @nn.nowrap
    def _build(self, make: MakeLayer, channels: int, outputs: int) -> Network:
        raise NotImplementedError


def outlined(shape: Shape, bias: bool, dilation: int) -> Layer:
    """A layer with shapes in place of weights."""
    shapes: Any = [jax.ShapeDtypeStruct(x, jnp.float32) for x in (shape, shape[2:])]
    return Layer(shapes[0], shapes[1] if bias else None, dilation)


def _is_nested(module: Any) -> bool:
    """Whether `module` is a part of a user's module."""
    while isinstance(module := module.parent, nn.Module):
        if not type(module).__module__.startswith("tempgen_jax."):
            return True
    return False


def _check_size(name: str, shapes: list[Shape]) -> None:
    for what, count, limit in (
        ("weights", sum(map(math.prod, shapes)), _MAX_WEIGHTS),
        ("taps in a layer", max(taps for taps, _, _ in shapes), _MAX_TAPS),
    ):
        if count > limit:
            raise SettingsError(
                f"{name} would have {count:,} {what}, and the limit is {limit:,}. Lower its "
                "width, depth, lags or kernel_size."
            )


def checked_layer(weights: Mapping[str, Array] | None, name: str, shape: tuple[int, ...]) -> Any:
    if weights is None or weights["kernel"].shape != shape:
        found = "none" if weights is None else weights["kernel"].shape
        raise SettingsError(
            f"Layer {name} needs a kernel of shape {shape}, but the weights have {found}. "
            "Use the model settings and the channels that the weights were trained with."
        )
    return weights


def whole_network(network: Any, weights: Mapping[str, Any]) -> Any:
    """A deeper model's weights fit a shallower one layer by layer, and would pass unnoticed."""
    if len(weights) != len(network.layers):
        raise SettingsError(
            f"The weights have {len(weights)} layers, but the model has {len(network.layers)}. "
            "Use the depth and the other settings that the weights were trained with."
        )
    return network


def applied(weights: Mapping[str, Array], dilation: int) -> Layer:
    kernel = weights["kernel"]
    if "gain" in weights:
        kernel = kernel * (weights["gain"] / filter_norms(kernel))
    bias = weights["bias"].reshape(-1) if "bias" in weights else None
    return Layer(kernel.reshape(*kernel.shape[:2], -1), bias, dilation)


def filter_norms(kernel: Array) -> Array:
    # The floor keeps the value and the gradient of an all-zero filter finite.
    return jnp.sqrt(jnp.maximum(jnp.sum(kernel**2, axis=(0, 1)), 1e-20))
