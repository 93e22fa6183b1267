"""Search a norm ball of networks for the one that agrees best with given signs."""

import functools
import math

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, PRNGKeyArray

from tempgen_jax import _random
from tempgen_jax.complexity._layer_norms import Scalar, euclidean, l21_norm, tap_norm
from tempgen_jax.complexity._path_norm import log_path_norm
from tempgen_jax.models import Graph, Network, as_graph

Windows = Float[Array, "points steps channels"]

_LAYER_NORMS = {
    "frobenius": euclidean,
    "l21": l21_norm,
    "tap": tap_norm,
    "filter": lambda kernel: jnp.max(euclidean(kernel, (0, 1))),
}
NORMS = (*_LAYER_NORMS, "path")
_STEP = 0.3  # at the start, as a share of a typical weight


def log_size(network: Network | Graph, norm: str, c: float) -> Scalar:
    """The log of the path norm, or of the product of the layers' norms."""
    if norm == "path":
        return log_path_norm(network, c)
    return jnp.log(jnp.stack([_LAYER_NORMS[norm](x.kernel) for x in network.layers])).sum()


def log_supremum(
    key: PRNGKeyArray,
    shapes: Network | Graph,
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


def last_outputs(network: Network | Graph, windows: Windows) -> Float[Array, " points"]:
    """The prediction from each window. Unlike `forward` it skips positions that nothing reads."""
    graph = as_graph(network)
    layers = iter(graph.layers)
    owners = [next(layers) if node.operation == "layer" else None for node in graph.nodes]
    delays = [
        [0] if x is None else range(0, len(x.kernel) * x.dilation, x.dilation) for x in owners
    ]
    # Each value is needed at lags up to its `reach`, which are multiples of its `stride`.
    reach, stride = [0] * (len(owners) + 1), [0] * (len(owners) + 1)
    for at in reversed(range(len(owners))):
        for source in graph.nodes[at].inputs:
            reach[source] = max(reach[source], reach[at + 1] + delays[at][-1])
            stride[source] = math.gcd(stride[source], stride[at + 1], *delays[at])
    stride = [step or 1 for step in stride]
    values = [windows[:, windows.shape[1] - 1 - reach[0] :: stride[0]]]

    def read(source: int, delay: int, reader: int) -> Array:
        first, last = ((reach[source] - delay - x) // stride[source] for x in (reach[reader], 0))
        step = max(stride[reader] // stride[source], 1)
        return jax.lax.slice_in_dim(values[source], first, last + 1, step, axis=1)

    for at, ((operation, inputs), layer) in enumerate(zip(graph.nodes, owners, strict=True), 1):
        if layer is None:
            y = functools.reduce(jnp.add, [read(source, 0, at) for source in inputs])
            values.append(jax.nn.relu(y) if operation == "relu" else y)
            continue
        taps, channels, outputs = layer.kernel.shape
        if not reach[at] and values[inputs[0]].shape[1] == taps:  # it reads all that there is
            h = values[inputs[0]].reshape(len(windows), 1, taps * channels)
        else:
            h = jnp.concatenate([read(inputs[0], x, at) for x in reversed(delays[at - 1])], axis=2)
        y = h @ layer.kernel.reshape(-1, outputs)
        values.append(y if layer.bias is None else y + layer.bias)
    return values[-1][:, -1, 0]
