"""Norms of a whole network. Products are kept as sums of logs, since they overflow."""

import functools
import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from tempgen_jax import _checks
from tempgen_jax._display import displayed
from tempgen_jax.complexity._applied import check_applied
from tempgen_jax.complexity._layer_norms import Scalar, root, scaled, unit_operator_norm
from tempgen_jax.complexity._logs import log
from tempgen_jax.complexity._path_norm import log_path_norm
from tempgen_jax.errors import NotCovered, SettingsError
from tempgen_jax.models import (
    Block,
    Graph,
    Layer,
    Model,
    Network,
    Params,
    as_model,
    has_network,
    kernels,
    kind,
    trained_of,
    trained_weights,
    walk,
)


@displayed
class Norms(NamedTuple):
    """The norms of a model's kernels, read-out included. Only the path norm counts biases.

    A read-out of zeros, as at the identity start, makes each log -inf.

    Attributes:
        frobenius: The Frobenius norm of each layer.
        l21: The l2,1 norm of each layer: the sum of its filters' Euclidean norms.
        spectral: The `operator_norm` of each layer.
        l21_sum: The sum of `l21`.
        log_frobenius_product: The natural log of the product over layers. A residual block
            counts as its two layers' product plus its skip's norm, which is 1 for the identity.
        log_l21_product: The same for `l21`.
        log_spectral_product: The same for `spectral`. For a built-in or imported model it bounds
            the log of the Lipschitz constant from input sequence to output sequence.
        log_tap_product: The same for sqrt(sum_j (sum_k |W[k, :, j]|)^2), the norm in the TCN's
            Rademacher bound.
        log_path_norm: The log of the l1 path norm: the output on a window of ones with every
            weight and bias replaced by its absolute value. NaN for a module of your own.

    Example:
        >>> import jax
        >>> import numpy as np
        >>> import tempgen_jax as tg
        >>> model = tg.Linear(lags=4)
        >>> ones = jax.tree.map(np.ones_like, model.init(jax.random.key(0), np.zeros((4, 1))))
        >>> found = tg.norms(model, ones)
        >>> round(float(found.frobenius[0]), 2), round(float(found.spectral[0]), 2)
        (2.0, 4.0)
    """

    frobenius: Float[Array, " layers"]
    l21: Float[Array, " layers"]
    spectral: Float[Array, " layers"]
    l21_sum: Scalar
    log_frobenius_product: Scalar
    log_l21_product: Scalar
    log_spectral_product: Scalar
    log_tap_product: Scalar
    log_path_norm: Scalar


def norms(
    model: Model,
    params: Params,
    *,
    depth: Int[Array, ""] | None = None,
    channels: int | None = None,
) -> Norms:
    """Measure the weights that `model` applies, after any weight normalisation.

    For a module of your own, the layers are the parameters called "kernel". Their wiring is
    unknown, so the products describe the weights and bound nothing: `import_network` reads the
    wiring. `PerChannel` has the norms of the model inside, and `Hybrid` those of its network.
    Several leads count as more outputs.

    Args:
        model: The model.
        params: Its weights.
        depth: Count only this many blocks of a built-in model; the others read as 0.
        channels: The input channels of a module of your own, if its weights do not show them.

    Raises:
        NotCovered: If a module of your own changes a kernel before applying it, as
            `nn.WeightNorm` does.

    Example:
        >>> import jax
        >>> import numpy as np
        >>> import tempgen_jax as tg
        >>> model = tg.TCN(depth=2, width=8)
        >>> params = model.init(jax.random.key(0), np.zeros((20, 1)))
        >>> tg.norms(model, params).spectral.shape  # two convolutions and the read-out
        (3,)
    """
    given = as_model(model)
    model, params = trained_of(given), trained_weights(given, params)
    if channels is not None:
        channels = _checks.whole("channels", channels)
    if depth is not None:
        _checks.whole("depth", depth, 0)
    if has_network(model):
        network = model.network(params)
    elif found := [Layer(kernel) for kernel in kernels(params)]:
        check_applied(model, params, channels if "PerChannel" not in kind(given) else 1)
        network = Network(tuple(Block((layer,)) for layer in found[:-1]), found[-1])
    else:
        return _unknown()
    return _measured(network, depth, has_network(model))


@functools.partial(jax.jit, static_argnums=2)  # op by op, it takes several times as long
def _measured(network: Network | Graph, depth: Int[Array, ""] | None, wired: bool) -> Norms:
    each, products = _along(network, _each_layer(network), depth)
    path = log_path_norm(network, depth=depth) if wired else jnp.float32(jnp.nan)
    frobenius, l21, spectral, _ = each.T
    return Norms(frobenius, l21, spectral, l21.sum(), *products, log_path_norm=path)


def norms_or_nan(model: Model, params: Params, **options: Any) -> Norms:
    """`norms` for a table, where a module that it refuses has no layers and NaN for the rest."""
    try:
        return norms(model, params, **options)
    except NotCovered:
        return _unknown()


def _unknown() -> Norms:
    return Norms(*[jnp.zeros(0)] * 3, *[jnp.float32(jnp.nan)] * 6)


def _each_layer(network: Network | Graph) -> Float[Array, "layers 4"]:
    """The Frobenius, l2,1, operator and tap norms.

    Each reduction takes long to compile, so layers share them: depth adds none, and a shape few.
    """
    found = [layer.kernel for layer in network.layers]
    shapes = [kernel.shape for kernel in found]
    taps, _, outputs = np.max(shapes, axis=0)
    order, parts = [], []
    for shape in dict.fromkeys(shapes):
        alike = [index for index, other in enumerate(shapes) if other == shape]
        stack = jnp.stack([found[index] for index in alike])
        peak, unit = scaled(stack.astype(jnp.result_type(stack, np.float32)))
        padding = (0, 0), (0, taps - shape[0]), (0, outputs - shape[2])
        squares = jnp.pad(jnp.sum(unit**2, axis=2), padding)
        parts.append((peak, squares, jax.lax.map(unit_operator_norm, unit)))
        order += alike
    peak, squares, spectral = map(jnp.concatenate, zip(*parts, strict=True))
    filters, tap_sums = jnp.stack([squares, root(squares)]).sum(axis=2)
    frobenius, l21, tap = jnp.stack([filters, root(filters), tap_sums**2]).sum(axis=2)
    measured = peak[:, None] * jnp.stack([root(frobenius), l21, spectral, root(tap)], axis=1)
    return measured[np.argsort(order)]


def _along(
    network: Network | Graph, each: Float[Array, "layers 4"], depth: Int[Array, ""] | None
) -> tuple[Float[Array, "layers 4"], Float[Array, "4"]]:
    """`each` with 0 for the layers past `depth`, and the log of its product along the network."""
    if isinstance(network, Graph):
        if depth is not None:
            raise SettingsError("An imported network has no blocks to count. Leave depth out.")
        logs = log(each)
        start = jnp.zeros(4, logs.dtype)
        return each, walk(network.nodes, start, lambda x, at: x + logs[at], jnp.logaddexp)
    levels, factors, skips, one = [], [], [], len(each)
    for level, block in enumerate(network.blocks):
        rows = [len(levels) + index for index in range(len(block.layers))]
        levels += [level] * (len(rows) + (block.projection is not None))
        if block.residual:
            skips.append((*rows, one if block.projection is None else len(levels) - 1))
        else:
            factors += rows
    factors.append(len(levels))  # the read-out
    used = np.ones(len(each), bool) if depth is None else np.array([*levels, -1]) < depth
    gains, counted = each[np.array(factors)], used[np.array(factors)]
    if skips:
        # The log of a b + skip is twice that of a hypotenuse, which cannot overflow.
        *branch, skip = root(jnp.pad(each, ((0, 1), (0, 0)), constant_values=1))[np.array(skips).T]
        halves = jnp.hypot(math.prod(branch), skip)
        gains = jnp.concatenate([gains, halves, halves])
        counted = jnp.concatenate([counted, *[used[np.array(skips)[:, 0]]] * 2])
    return jnp.where(used[:, None], each, 0), jnp.where(counted[:, None], log(gains), 0).sum(axis=0)
