"""`_network.forward` on full windows, with its layers in the native kernel and time first."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from tempgen_jax.models._native.library import chosen_form, target
from tempgen_jax.models._network import Layer, Network, Signal, forward

_TAPS = (3, 5)
_MULTIPLE = 16  # the floats in the widest vector


def form_for(network: Network) -> tuple[str | None, str]:
    """The form of the kernel that runs `network`, or None, and a phrase that says why."""
    layers = [layer for block in network.blocks for layer in block.layers]
    shapes = [layer.kernel.shape for layer in layers]
    if not shapes or any(taps == 1 for taps, _, _ in shapes):
        return None, "jax: the kernel is for convolutions of 3 or 5 taps"
    for layer, (taps, inputs, outputs) in zip(layers, shapes, strict=True):
        if taps not in _TAPS:
            return None, f"jax: kernel size {taps} is neither 3 nor 5"
        if outputs % _MULTIPLE:
            return None, f"jax: width {outputs} is no multiple of {_MULTIPLE}"
        assert layer.dilation == 1 or inputs % _MULTIPLE == 0  # only a first layer has odd inputs
    return chosen_form()


def native_forward(
    network: Network,
    x: Float[Array, "time channels"],
    *,
    depth: Int[Array, ""] | None = None,
    drop: Callable[[Signal, int], Signal] | None = None,
) -> Float[Array, "_ outputs"]:
    """`forward(..., valid=True)`, through the kernel if that takes these shapes and types."""
    form, _ = form_for(network)
    if form is None or any(leaf.dtype != jnp.float32 for leaf in jax.tree.leaves((network, x))):
        return forward(network, x, valid=True, depth=depth, drop=drop)
    h = x
    for index, block in enumerate(network.blocks):
        y = h
        for offset, layer in enumerate(block.layers):
            bias = jnp.zeros_like(layer.kernel[0, 0]) if layer.bias is None else layer.bias
            y = activated(form, layer.dilation, y, layer.kernel, bias)
            if drop is not None:
                y = drop(y.T, index * len(block.layers) + offset).T
        h = h[len(h) - len(y) :]
        if block.residual:
            y = jax.nn.relu(y + (h if block.projection is None else _dense(block.projection, h)))
        h = y if depth is None or index == 0 else jnp.where(index < depth, y, h)
    return _dense(network.readout, h)


def _dense(layer: Layer, h: Array) -> Array:
    y = h @ layer.kernel.squeeze(0)
    return y if layer.bias is None else y + layer.bias


def _activated(form: str, dilation: int, x: Array, kernel: Array, bias: Array) -> Array:
    """A valid convolution of (time, inputs), its bias and a ReLU."""
    taps, _, outputs = kernel.shape
    y = jax.ShapeDtypeStruct((len(x) - (taps - 1) * dilation, outputs), x.dtype)
    return _call("forward", form, y)(x, kernel, bias)


def _activated_forward(
    form: str, dilation: int, x: Array, kernel: Array, bias: Array
) -> tuple[Array, tuple[Array, ...]]:
    y = activated(form, dilation, x, kernel, bias)
    return y, (x, kernel, y)


def _activated_backward(
    form: str, dilation: int, saved: tuple[Array, ...], dy: Array
) -> tuple[Any, ...]:
    x, kernel, y = saved
    shapes = [jax.ShapeDtypeStruct(s, x.dtype) for s in (x.shape, kernel.shape, y.shape[1:])]
    dx, dkernel, dbias = _call("backward", form, shapes)(x, kernel, y, dy)
    if x.shape[1] % _MULTIPLE:  # the kernel leaves this out, and so does XLA unless it is used
        dy, last = jnp.where(y > 0, dy, 0), len(kernel) - 1
        dx = sum(jnp.pad(dy @ w.T, ((tap, last - tap), (0, 0))) for tap, w in enumerate(kernel))
    return dx, dkernel, dbias


activated: Any = jax.custom_vjp(_activated, nondiff_argnums=(0, 1))
activated.defvjp(_activated_forward, _activated_backward)


def _call(direction: str, form: str, shapes: Any) -> Callable[..., Any]:
    return jax.ffi.ffi_call(target(direction, form), shapes, vmap_method="expand_dims")
