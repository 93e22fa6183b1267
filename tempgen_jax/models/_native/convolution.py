"""`_network.forward` on full windows, with its layers in the native kernel and time first."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from tempgen_jax.models._native.library import chosen_form, target
from tempgen_jax.models._network import Dropout, Layer, Network, forward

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
    drop: Dropout | None = None,
    train: bool = False,
) -> Float[Array, "_ outputs"]:
    """`forward(..., valid=True)`, through the kernel if that takes these shapes and types.

    With `train` the kernel takes the first reverse derivative too. Plain JAX takes all others.
    """
    form, _ = form_for(network)
    if form is None or any(leaf.dtype != jnp.float32 for leaf in jax.tree.leaves((network, x))):
        return forward(network, x, valid=True, depth=depth, drop=drop)
    rate, key = np.float32(0), np.zeros(2, np.uint32)
    if drop is not None and _draws_alike(drop.key):
        rate, key, drop = jnp.float32(drop.rate), jax.random.key_data(drop.key), None
    h, apply = x, activated if train else _forward
    for index, block in enumerate(network.blocks):
        y = h
        for offset, layer in enumerate(block.layers):
            number = index * len(block.layers) + offset
            bias = np.zeros(layer.kernel.shape[2], np.float32) if layer.bias is None else layer.bias
            y = apply(form, layer.dilation, y, layer.kernel, bias, rate, key, np.uint32(number))
            if drop is not None:
                y = drop(y.T, number).T
        h = h[len(h) - len(y) :]
        if block.residual:
            y = jax.nn.relu(y + (h if block.projection is None else _dense(block.projection, h)))
        h = y if depth is None or index == 0 else jnp.where(index < depth, y, h)
    return _dense(network.readout, h)


def _dense(layer: Layer, h: Array) -> Array:
    y = h @ layer.kernel.squeeze(0)
    return y if layer.bias is None else y + layer.bias


def _draws_alike(key: Array) -> bool:
    """Whether the kernel has the generator of `key`."""
    usual = jax.config.values["jax_threefry_partitionable"]
    return usual and str(jax.random.key_impl(key)) == "threefry2x32"


@functools.partial(jax.custom_jvp, nondiff_argnums=(0, 1))
def _forward(form: str, dilation: int, x: Array, kernel: Array, *rest: Array) -> Array:
    """A valid convolution of (time, inputs), a bias, a ReLU and dropout. See kernel.cc."""
    taps, _, outputs = kernel.shape
    y = jax.ShapeDtypeStruct((len(x) - (taps - 1) * dilation, outputs), x.dtype)
    return _call("forward", form, y)(x, kernel, *rest)


@_forward.defjvp
def _forward_jvp(form: str, dilation: int, primals: Any, tangents: Any) -> tuple[Array, Array]:
    y = _forward(form, dilation, *primals)
    _, change = jax.jvp(functools.partial(_convolved, dilation), primals[:2], tangents[:2])
    return y, _where_active(y, primals[3], change + tangents[2])


@functools.partial(jax.custom_jvp, nondiff_argnums=(0, 1))
def _backward(form: str, dilation: int, x: Array, kernel: Array, *rest: Array) -> Any:
    shapes = [jax.ShapeDtypeStruct(s, x.dtype) for s in (x.shape, kernel.shape, kernel.shape[2:])]
    dx, dkernel, dbias = _call("backward", form, shapes)(x, kernel, *rest)
    if x.shape[1] % _MULTIPLE:  # the kernel leaves this out, and so does XLA unless it is used
        dy, last = _where_active(*rest), len(kernel) - 1
        dx = sum(jnp.pad(dy @ w.T, ((tap, last - tap), (0, 0))) for tap, w in enumerate(kernel))
    return dx, dkernel, dbias


@_backward.defjvp
def _backward_jvp(form: str, dilation: int, primals: Any, tangents: Any) -> Any:
    def plain(x: Array, kernel: Array, *rest: Array) -> Any:
        dy = _where_active(*rest)
        return *jax.vjp(functools.partial(_convolved, dilation), x, kernel)[1](dy), dy.sum(axis=0)

    return _backward(form, dilation, *primals), jax.jvp(plain, primals, tangents)[1]


def _convolved(dilation: int, x: Array, kernel: Array) -> Array:
    return forward(Network((), Layer(kernel, None, dilation)), x, valid=True)


def _where_active(y: Array, rate: Array, change: Array) -> Array:
    return jnp.where(y > 0, change / (1 - rate), 0)


def _keeping(form: str, dilation: int, x: Array, kernel: Array, *rest: Array) -> Any:
    y = _forward(form, dilation, x, kernel, *rest)
    return y, (x, kernel, y, rest[1])


activated: Any = jax.custom_vjp(lambda *given: _forward(*given), nondiff_argnums=(0, 1))
activated.defvjp(
    _keeping,
    lambda form, dilation, kept, dy: (*_backward(form, dilation, *kept, dy), None, None, None),
)


def _call(direction: str, form: str, shapes: Any) -> Callable[..., Any]:
    return jax.ffi.ffi_call(target(direction, form), shapes, vmap_method="expand_dims")
