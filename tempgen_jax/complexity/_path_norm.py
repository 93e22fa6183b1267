"""The l1 path norm, which covers biases and skips."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from tempgen_jax import _checks
from tempgen_jax.complexity._layer_norms import Scalar
from tempgen_jax.models import Block, Graph, Layer, Network, walk

_LOG_ZERO = -1e30  # -inf would make the gradient NaN


def log_path_norm(
    network: Network | Graph, c: float = 1.0, *, depth: Int[Array, ""] | None = None
) -> Scalar:
    """The natural log of the sum, over all paths, of the product of their absolute weights.

    That sum is the output on a window of ones once each weight is replaced by its absolute value
    and each bias b by |b| / c, with the skips kept. Several outputs are added up. A constant input
    makes all positions alike, so one vector of logs for each layer is enough, at any depth. The
    result is -inf, with gradient 0, if no path reaches the output.

    Args:
        network: The weights, from `model.network(params)`.
        c: The size of the constant input that the biases are taken to multiply.
        depth: Count only this many blocks. It may be traced.
    """
    log_c = jnp.log(_checks.real("c", c, above=0))

    def through(layer: Layer, units: Float[Array, " inputs"]) -> Float[Array, " outputs"]:
        paths = _log(jnp.sum(_magnitude(layer.kernel), axis=0)) + units[:, None]
        if layer.bias is not None:
            paths = jnp.vstack([paths, _log(_magnitude(layer.bias)) - log_c])
        return jax.nn.logsumexp(paths, axis=0)

    def across(block: Block, units: Array) -> Array:
        out = units
        for layer in block.layers:
            out = through(layer, out)
        if not block.residual:
            return out
        skip = units if block.projection is None else through(block.projection, units)
        return jnp.logaddexp(out, skip)

    def later(units: Array, item: tuple[Array, Block]) -> tuple[Array, None]:
        index, block = item
        out = across(block, units)
        return out if depth is None else jnp.where(index < depth, out, units), None

    first = jnp.asarray(network.layers[0].kernel)
    units = jnp.zeros(first.shape[1], first.dtype)
    if isinstance(network, Graph):
        layers = network.layers
        units = walk(network.nodes, units, lambda h, at: through(layers[at], h), jnp.logaddexp)
    else:
        if network.blocks:
            units = across(network.blocks[0], units)
        if rest := network.blocks[1:]:  # they differ only in dilation, so one loop compiles all
            leaves = [jnp.stack(alike) for alike in zip(*map(jax.tree.leaves, rest), strict=True)]
            stacked = jax.tree.unflatten(jax.tree.structure(rest[0]), leaves)
            units, _ = jax.lax.scan(later, units, (jnp.arange(1, len(rest) + 1), stacked))
        units = through(network.readout, units)
    total = jax.nn.logsumexp(units)
    return jnp.where(total < _LOG_ZERO / 2, -jnp.inf, total)


def _magnitude(x: Array) -> Array:
    """|x| with gradient 0 at 0. That of `jnp.abs` is 1, which would push a zero bias away."""
    return x * jnp.sign(x)


def _log(x: Array) -> Array:
    return jnp.where(x == 0, _LOG_ZERO, jnp.log(jnp.where(x == 0, 1, x)))
