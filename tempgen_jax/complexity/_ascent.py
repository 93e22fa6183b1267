"""Search a norm ball of networks for the one that agrees best with given signs."""

import math

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, PRNGKeyArray

from tempgen_jax import _random
from tempgen_jax.complexity._layer_norms import Scalar, euclidean, l21_norm, tap_norm
from tempgen_jax.complexity._path_norm import log_path_norm
from tempgen_jax.models import Layer, Network

Windows = Float[Array, "points steps channels"]

_LAYER_NORMS = {
    "frobenius": euclidean,
    "l21": l21_norm,
    "tap": tap_norm,
    "filter": lambda kernel: jnp.max(euclidean(kernel, (0, 1))),
}
NORMS = (*_LAYER_NORMS, "path")
_STEP = 0.3  # at the start, as a share of a typical weight


def log_size(network: Network, norm: str, c: float) -> Scalar:
    """The log of the path norm, or of the product of the layers' norms."""
    if norm == "path":
        return log_path_norm(network, c)
    return jnp.log(jnp.stack([_LAYER_NORMS[norm](x.kernel) for x in network.layers])).sum()


def log_supremum(
    key: PRNGKeyArray,
    shapes: Network,
    windows: Windows,
    signs: Float[Array, " points"],
    norm: str,
    c: float,
    steps: int,
) -> Scalar:
    """The log of the largest sum_i signs[i] f(windows[i]) met in the unit ball, from one start.

    Dividing the read-out by the network's size projects it radially onto the ball's surface, and
    negating the read-out keeps it there. So every iterate stands for a member of the class that
    scores |sum| / size. Adam climbs the log of that, which stays in range at any depth.
    """
    leaves, structure = jax.tree.flatten(shapes)
    start = _random.normals(key, {str(index): x.shape for index, x in enumerate(leaves)})

    def objective(raw: list[Array]) -> Scalar:
        network = jax.tree.unflatten(structure, [_scaled(x, norm) for x in raw])
        agreement = jnp.abs(signs @ last_outputs(network, windows))
        log_agreement = jnp.log(jnp.where(agreement > 0, agreement, 1))
        return jnp.where(agreement > 0, log_agreement - log_size(network, norm, c), -jnp.inf)

    adam = optax.adam(optax.cosine_decay_schedule(_STEP, steps), b1=0.8, b2=0.95)

    def climb(carry: tuple, _: None) -> tuple[tuple, Scalar]:
        raw, state = carry
        value, slope = jax.value_and_grad(objective)(raw)
        # The slope of a log is huge where the sum is near 0, and Adam would remember that.
        length = jnp.sqrt(sum(jnp.sum(x**2) for x in slope)) + 1e-20
        change, state = adam.update([-x / length for x in slope], state)
        return (optax.apply_updates(raw, change), state), value

    raw = list(start.values())
    _, values = jax.lax.scan(climb, (raw, adam.init(raw)), length=steps + 1)
    return jnp.max(jnp.where(jnp.isfinite(values), values, -jnp.inf))


def _scaled(raw: Array, norm: str) -> Array:
    """Weights of He's size from numbers of size 1, so that the signal neither dies nor blows up."""
    if raw.ndim == 1:
        return raw / 2
    if norm == "filter":  # equal lengths lose no function, and remove the maximum's corners
        return math.sqrt(2) * raw / jnp.maximum(euclidean(raw, (0, 1)), 1e-20)
    return raw * math.sqrt(2 / (raw.shape[0] * raw.shape[1]))


def last_outputs(network: Network, windows: Windows) -> Float[Array, " points"]:
    """The prediction from each window. Unlike `forward` it skips positions that nothing reads."""
    h, stride = windows, 1
    for block in network.blocks:
        thin, stride = block.layers[0].dilation // stride, block.layers[0].dilation
        y = h = h[:, (h.shape[1] - 1) % thin :: thin]
        for layer in block.layers:
            y = jax.nn.relu(_adjacent(layer, y))
        if block.residual:
            skip = h[:, -y.shape[1] :]
            skip = skip if block.projection is None else _adjacent(block.projection, skip)
            y = jax.nn.relu(y + skip)
        h = y
    return _adjacent(network.readout, h)[:, -1, 0]


def _adjacent(layer: Layer, h: Array) -> Array:
    """The layer as a convolution of neighbouring positions."""
    taps, _, outputs = layer.kernel.shape
    count = h.shape[1] - taps + 1
    if count > 1:
        h = jnp.concatenate([h[:, tap : tap + count] for tap in range(taps)], axis=2)
    y = h.reshape(len(h), count, -1) @ layer.kernel.reshape(-1, outputs)
    return y if layer.bias is None else y + layer.bias
