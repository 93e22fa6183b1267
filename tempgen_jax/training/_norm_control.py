"""The norm penalty and the norm cap."""

import math

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, Int

from tempgen_jax._windows import Task
from tempgen_jax.complexity import check_applied, euclidean, l21_norm, log_path_norm
from tempgen_jax.errors import SettingsError
from tempgen_jax.models import (
    Model,
    Params,
    as_graph,
    as_kernel,
    has_network,
    is_builtin,
    is_solved,
    kernels,
    kind,
    trained_of,
    trained_weights,
    weight_shapes,
)
from tempgen_jax.training._settings import Training

Depth = Int[Array, ""] | None

# A deep network starts with a path norm of 1e9 or more, whose gradient would stall Adam.
_LINEAR_UP_TO = 100.0


def check_norm_control(model: Model, training: Training, task: Task) -> None:
    """Refuse a penalty or a cap on a norm that `model` does not have."""
    unlimited = training.norm_penalty is None and training.norm_cap is None
    if unlimited or is_solved(model):
        return
    name, inner = kind(model), trained_of(model)
    if has_network(inner):
        capped = training.norm_cap is not None and training.norm_kind == "path"
        if capped and not as_graph(inner._outline()).has_readout:
            raise SettingsError(
                f"A cap on the path norm scales a linear read-out, and {name} does not end in one. "
                "Use norm_penalty, or another norm_kind."
            )
        return
    if training.norm_kind == "path":
        raise SettingsError(
            f"The wiring of {name} is unknown, so it has no path norm to penalise or cap. Set "
            'norm_kind to "l21" or "frobenius", which act on the parameters called "kernel".'
        )
    params = trained_weights(model, weight_shapes(model, task))
    if not jax.eval_shape(kernels, params):
        raise SettingsError(
            f'{name} has no parameter called "kernel" for norm_penalty or norm_cap to act on. '
            "Give its weights that name, or use weight_decay."
        )
    check_applied(inner, params, None)  # or stored kernels would be limited in vain


def penalty(model: Model, params: Params, training: Training, depth: Depth) -> Float[Array, ""]:
    """What `norm_penalty` multiplies."""
    if training.norm_kind == "path":
        excess = log_path_norm(model.network(params), depth=depth) - math.log(_LINEAR_UP_TO)
        return _LINEAR_UP_TO * (jnp.exp(-jax.nn.relu(-excess)) + jnp.where(excess >= 0, excess, 0))
    norm = l21_norm if training.norm_kind == "l21" else euclidean
    if not is_builtin(model):
        wired = has_network(model)
        found = [x.kernel for x in model.network(params).layers] if wired else kernels(params)
        return jnp.stack([norm(kernel) for kernel in found]).sum()
    network = model.network(params)
    total = norm(network.readout.kernel)
    for index, block in enumerate(network.blocks):
        size = sum(norm(layer.kernel) for layer in (*block.layers, block.projection) if layer)
        total += size if depth is None else jnp.where(index < depth, size, 0)
    return total


def within_path_cap(model: Model, params: Params, training: Training, depth: Depth) -> Params:
    """`params` with the read-out scaled down as far as a cap on the path norm requires.

    The loss is differentiated through this. Rescaling between steps instead would only shrink
    the predictions, and never move weight from idle paths to useful ones.
    """
    if training.norm_cap is None or training.norm_kind != "path":
        return params
    excess = log_path_norm(model.network(params), depth=depth) - jnp.log(training.norm_cap)
    factor = jnp.exp(-jax.nn.relu(excess)).astype(jnp.float32)
    readout = jax.tree.map(lambda x: factor * x, params["params"]["readout"])
    return {"params": params["params"] | {"readout": readout}}


def within_layer_caps(model: Model, params: Params, training: Training) -> Params:
    """`params` with each applied kernel moved to the nearest point of its ball."""
    if training.norm_cap is None or training.norm_kind == "path":
        return params
    cap = jnp.float32(training.norm_cap)

    def factors(lengths: Float[Array, " filters"]) -> Float[Array, " filters"]:
        kept = lengths
        if training.norm_kind == "l21":
            kept = optax.projections.projection_l1_ball(lengths, cap)
        # For l21 this only mends rounding, which is large if the cap is far below the lengths.
        size = kept.sum() if training.norm_kind == "l21" else euclidean(kept)
        return kept / jnp.where(lengths > 0, lengths, 1) * (cap / jnp.maximum(size, cap))

    def project(path: tuple, leaf: Array) -> Array:
        name = getattr(path[-1], "key", None)
        # Under weight norm a filter's length is its gain, and the kernel only gives a direction.
        has_gain = has_network(model) and "gain" in params["params"][path[-2].key]
        if name != ("gain" if has_gain else "kernel"):
            return leaf
        applied = as_kernel(path, leaf)
        filters = leaf.shape[2:] if applied.shape[-1] != leaf.shape[-1] else leaf.shape[-1:]
        scale = factors(euclidean(applied.reshape(-1, applied.shape[-1]), 0)).reshape(filters)
        return (leaf * scale).astype(leaf.dtype)

    return jax.tree.map_with_path(project, params)
