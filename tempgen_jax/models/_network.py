"""A stack of causal convolutions as plain arrays: the weights that are really applied.

Every built-in model runs through `forward`, and norms and bounds read the same `Network`, so
what is measured cannot drift from what is computed.
"""

import dataclasses
import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from tempgen_jax import _random

Signal = Float[Array, "_channels _time"]  # the sizes differ from layer to layer

_MOST_SLICES = 16  # hundreds take minutes to compile, so more taps are gathered
_THIN = 8  # taps times input channels


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Layer:
    """A causal convolution. As in `lax.conv`, the last tap reads the newest step."""

    kernel: Float[Array, "taps inputs outputs"]
    bias: Float[Array, " outputs"] | None = None
    dilation: int = dataclasses.field(default=1, metadata={"static": True})


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Block:
    """Layers with a ReLU after each. A residual block adds its input and applies one more.

    `projection` carries the input across a change of width. Without it the skip is the identity.
    """

    layers: tuple[Layer, ...]
    projection: Layer | None = None
    residual: bool = dataclasses.field(default=False, metadata={"static": True})


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Network:
    """Blocks, then a linear read-out."""

    blocks: tuple[Block, ...]
    readout: Layer

    @property
    def layers(self) -> list[Layer]:
        """Every layer with weights, projections and the read-out included."""
        return jax.tree.leaves(self, is_leaf=lambda node: isinstance(node, Layer))


class Dropout(NamedTuple):
    """The masks of one forward pass."""

    key: PRNGKeyArray
    rate: Float[Array, ""] | float

    def __call__(self, h: Signal, layer: int) -> Signal:
        # Drawn from the newest step backwards, so a longer context leaves the mask unchanged.
        key = jax.random.fold_in(self.key, layer)
        draws = _random.rows(key, *h.shape[::-1], draw=jax.random.uniform)
        return jnp.where(self.rate <= draws[::-1].T, (h / (1 - self.rate)).astype(h.dtype), 0)


def forward(
    network: Network,
    x: Float[Array, "time channels"],
    *,
    valid: bool = False,
    depth: Int[Array, ""] | None = None,
    drop: Dropout | None = None,
    conv: bool = False,
) -> Float[Array, "_ outputs"]:
    """Apply `network` to `x`.

    Args:
        network: The weights.
        x: The input, oldest first.
        valid: Compute only the outputs that have a full window, and pad nothing.
        depth: Blocks from this index on pass their input through. It may be traced.
        drop: Applied after each layer's ReLU, with a number that identifies the layer.
        conv: Use `lax.conv`, which makes no stacked copies. On CPU it is far slower.
    """
    # With time as the last axis, the shifted slices are long contiguous copies.
    h, through = x.T, functools.partial(convolve, valid=valid, conv=conv)
    for index, block in enumerate(network.blocks):
        y = h
        for offset, layer in enumerate(block.layers):
            y = jax.nn.relu(through(layer, y))
            if drop is not None:
                y = drop(y, index * len(block.layers) + offset)
        h = h[:, h.shape[1] - y.shape[1] :]
        if block.residual:
            skip = h if block.projection is None else through(block.projection, h)
            y = jax.nn.relu(y + skip)
        h = y if depth is None or index == 0 else jnp.where(index < depth, y, h)
    return through(network.readout, h).T


def convolve(layer: Layer, h: Signal, valid: bool, conv: bool) -> Signal:
    """One layer, with the options of `forward`."""
    product = _by_conv if conv and len(layer.kernel) > 1 else _by_matmul
    y = product(
        layer, h.astype(jnp.result_type(layer.kernel, h)), valid
    )  # integers have no tangent
    return y if layer.bias is None else y + layer.bias[:, None]


def _by_conv(layer: Layer, h: Signal, valid: bool) -> Signal:
    padding = 0 if valid else (len(layer.kernel) - 1) * layer.dilation
    return jax.lax.conv_general_dilated(
        h[None],
        layer.kernel.astype(h.dtype),
        window_strides=[1],
        padding=[(padding, 0)],
        rhs_dilation=[layer.dilation],
        dimension_numbers=("NCW", "WIO", "NCW"),
    )[0]


def _by_matmul(layer: Layer, h: Signal, valid: bool) -> Signal:
    taps, _, outputs = layer.kernel.shape
    delays = [tap * layer.dilation for tap in reversed(range(taps))]
    if not valid:
        delays = [min(delay, h.shape[1]) for delay in delays]  # further back it is all zeros
        h = jnp.pad(h, ((0, 0), (delays[0], 0)))
    starts, length = [delays[0] - delay for delay in delays], h.shape[1] - delays[0]
    if taps <= _MOST_SLICES:
        shifted = jnp.concatenate([h[:, start : start + length] for start in starts])
    else:
        places = jnp.array(starts, jnp.int32)[:, None] + jnp.arange(length, dtype=jnp.int32)
        taken = h.at[:, places].get(mode="promise_in_bounds", wrap_negative_indices=False)
        shifted = taken.swapaxes(0, 1).reshape(taps * len(h), length)
    weights = layer.kernel.reshape(-1, outputs)
    return _thin_product(weights, shifted) if len(weights) <= _THIN else weights.T @ shifted


@jax.custom_jvp
def _thin_product(weights: Array, h: Array) -> Array:
    """`weights.T @ h`, whose gradient is taken row by row: so thin a matmul is slow on CPU."""
    return weights.T @ h


@_thin_product.defjvp
def _thin_product_jvp(
    primals: tuple[Array, ...], tangents: tuple[Array, ...]
) -> tuple[Array, Array]:
    (weights, h), (d_weights, d_h) = primals, tangents
    by_row = (d_weights[row, None].T @ h[row, None] for row in range(len(h)))
    return _thin_product(weights, h), sum(by_row, weights.T @ d_h)
