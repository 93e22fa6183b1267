"""Norms of a whole network. Products are kept as sums of logs, since they overflow."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from tempgen_jax.complexity._layer_norms import (
    Kernel,
    Scalar,
    euclidean,
    l21_norm,
    operator_norm,
    tap_norm,
)
from tempgen_jax.complexity._path_norm import log_path_norm
from tempgen_jax.models import (
    Block,
    Layer,
    Model,
    Network,
    Params,
    as_model,
    is_builtin,
    kernels,
    unwrapped,
)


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
        log_spectral_product: The same for `spectral`. For a built-in model it bounds the log of
            the Lipschitz constant from input sequence to output sequence.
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


def norms(model: Model, params: Params, *, depth: Int[Array, ""] | None = None) -> Norms:
    """Measure the weights that `model` applies, after any weight normalisation.

    For a module of your own, the layers are the parameters called "kernel". Their wiring is
    unknown, so the products describe the weights and bound nothing. `PerChannel` has the norms of
    the model inside. Several leads count as more outputs.

    Args:
        model: The model.
        params: Its weights.
        depth: Count only this many blocks of a built-in model; the others read as 0.

    Example:
        >>> import jax
        >>> import numpy as np
        >>> import tempgen_jax as tg
        >>> model = tg.TCN(depth=2, width=8)
        >>> params = model.init(jax.random.key(0), np.zeros((20, 1)))
        >>> tg.norms(model, params).spectral.shape  # two convolutions and the read-out
        (3,)
    """
    model = unwrapped(as_model(model))
    if is_builtin(model):
        network = model.network(params)
    elif found := [Layer(kernel) for kernel in kernels(params)]:
        network = Network(tuple(Block((layer,)) for layer in found[:-1]), found[-1])
    else:
        return Norms(*[jnp.zeros(0)] * 3, *[jnp.float32(jnp.nan)] * 6)

    frobenius, l21, spectral, tap = (
        _measure(network, norm, depth) for norm in (euclidean, l21_norm, operator_norm, tap_norm)
    )
    path = log_path_norm(network, depth=depth) if is_builtin(model) else jnp.float32(jnp.nan)
    products = frobenius[1], l21[1], spectral[1], tap[1]
    return Norms(frobenius[0], l21[0], spectral[0], l21[0].sum(), *products, path)


def _measure(
    network: Network, norm: Callable[[Kernel], Scalar], depth: Int[Array, ""] | None
) -> tuple[Float[Array, " layers"], Scalar]:
    """`norm` of each layer, and the log of its product along the network."""
    measured = _each_layer(network, norm)
    readout = measured[id(network.readout)]
    each, total = [], _log(readout)
    for index, block in enumerate(network.blocks):
        values = [measured[id(layer)] for layer in block.layers]
        log_gain = sum(_log(value) for value in values)
        if block.projection is not None:
            values.append(measured[id(block.projection)])
            log_gain = jnp.logaddexp(log_gain, _log(values[-1]))
        elif block.residual:
            log_gain = jnp.logaddexp(log_gain, 0.0)
        used = depth is None or index < depth
        each += [jnp.where(used, value, 0) for value in values]
        total += jnp.where(used, log_gain, 0)
    return jnp.stack([*each, readout]), total


def _log(norm: Scalar) -> Scalar:
    """-inf at 0, but with a gradient that is not NaN."""
    return jnp.where(norm == 0, -jnp.inf, jnp.log(jnp.where(norm == 0, 1, norm)))


def _each_layer(network: Network, norm: Callable[[Kernel], Scalar]) -> dict[int, Scalar]:
    """By the layer's id. Layers of one shape share a loop, so depth adds nothing to compile."""
    measured = {}
    for shape in dict.fromkeys(layer.kernel.shape for layer in network.layers):
        alike = [layer for layer in network.layers if layer.kernel.shape == shape]
        values = jax.lax.map(norm, jnp.stack([layer.kernel for layer in alike]))
        measured |= {id(layer): values[index] for index, layer in enumerate(alike)}
    return measured
