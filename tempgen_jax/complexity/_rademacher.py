"""Monte-Carlo estimates of the empirical Rademacher complexity of a norm ball."""

import dataclasses
import math
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray
from numpy.typing import ArrayLike

from tempgen_jax import _checks, _random
from tempgen_jax._arrays import as_numbers
from tempgen_jax._display import displayed
from tempgen_jax.complexity._ascent import NORMS, Windows, log_size, log_supremum
from tempgen_jax.complexity._layer_norms import Scalar, euclidean
from tempgen_jax.errors import DataError, NotCovered, SettingsError
from tempgen_jax.models import (
    Graph,
    Layer,
    Model,
    ModelLike,
    Network,
    Params,
    as_graph,
    as_model,
    cached_by_model,
    check_model,
    has_network,
    initialise,
    is_builtin,
    jitted,
    kind,
    readout_shape,
)

_CHUNK = 2**22  # numbers in the arrays of the draws that run side by side
_MAX_COUNT = 2**24
_LINEAR_NAMES = {"l2": "frobenius", "l1": "path"}


@displayed
@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Rademacher:
    """The result of `rademacher`.

    Attributes:
        value: The mean of `suprema`.
        se: Its standard error over the sign draws. It is NaN for a single draw.
        log_value: The natural log of `value`, which stays finite when that overflows.
        suprema: sup_f (1/m) sum_i sign_i f(x_i) for each draw.
        norm: The norm of the ball.
        label: "exact supremum", or "lower estimate" if the suprema come from a search.

    Example:
        >>> import jax
        >>> import tempgen_jax as tg
        >>> tg.rademacher(jax.random.key(0), tg.Linear(lags=1), [[2.0]], radius=1).label
        'exact supremum'
    """

    value: Scalar
    se: Scalar
    log_value: Scalar
    suprema: Float[Array, " draws"]
    norm: str = dataclasses.field(metadata={"static": True})
    label: Literal["exact supremum", "lower estimate"] = dataclasses.field(
        metadata={"static": True}
    )


def rademacher(
    key: PRNGKeyArray,
    model: ModelLike,
    windows: ArrayLike,
    *,
    norm: Literal["path", "frobenius", "l21", "tap", "filter", "l2", "l1"] | None = None,
    radius: ArrayLike | None = None,
    params: Params | None = None,
    draws: int = 64,
    signs: ArrayLike | None = None,
    steps: int = 200,
    restarts: int = 2,
    c: float = 1.0,
) -> Rademacher:
    """Estimate (1/m) E sup_f sum_i sign_i f(x_i), over the models of one shape in a norm ball.

    For `Linear` the supremum is exact: it is a dual norm. For a network it is the best
    that projected gradient ascent finds, so the result is a lower estimate and certifies nothing.
    The function is safe under `jit` and `vmap`.

    Args:
        key: Decides the signs and where the ascent starts.
        model: A built-in or imported model with one output.
        windows: The m inputs, of shape (m, receptive field, channels) or (m, receptive field),
            each oldest first.
        norm: "path" for the l1 path norm, or the product over layers of their "frobenius", "l21",
            "tap" or "filter" (longest filter) norms. `Linear` also takes "l2" and "l1". The
            default is "tap", or "path" for a model with biases or skips, which only it covers.
        radius: The ball's radius. For a product it may be a list with a radius for each layer,
            read-out included.
        params: In place of `radius`, take the ball whose surface passes through these weights.
        draws: The number of random sign vectors.
        signs: Use these sign vectors instead, of shape (draws, m).
        steps: The steps of each ascent.
        restarts: The ascents for each sign vector.
        c: The path norm counts a bias b as |b| / c.

    Example:
        >>> import jax
        >>> import numpy as np
        >>> import tempgen_jax as tg
        >>> key, model = jax.random.key(0), tg.Linear(lags=16)
        >>> found = tg.rademacher(key, model, np.eye(16), norm="l2", radius=2)  # 2 sqrt(16) / 16
        >>> round(float(found.value), 4)
        0.5
    """
    model = as_model(model)
    field = check_model(model)
    if not has_network(model):
        raise NotCovered(
            f"{kind(model)} has no norm ball, since its wiring is not that of one plain network. "
            "tg.rademacher covers tg.TCN, tg.MLP, tg.Linear, tg.Ridge and what tg.import_network "
            "returns, and tg.certify any model."
        )
    inputs = _checked_windows(windows, field)
    if (model.outputs or inputs.shape[2]) != 1:
        fix = "Give the model outputs=1" if is_builtin(model) else "Import a network with one"
        raise NotCovered(f"The complexity is that of one output. {fix}.")
    if params is not None and (shape := readout_shape(model, params)) not in (None, (1,)):
        raise NotCovered(
            f"The complexity is that of one output at one lead, but these weights predict shape "
            f"{shape}. Train with one horizon and one target."
        )
    shapes = _shapes(model, inputs.shape[2])
    if not (graph := as_graph(shapes)).has_readout:
        raise NotCovered(
            "The search scales and negates a linear read-out, and this network ends in a "
            f"{graph.nodes[-1].operation}. tg.bounds.rademacher_path bounds its complexity."
        )
    ball, c = _checked_norm(norm, graph), _checks.real("c", c, above=0)
    if (radius is None) == (params is None):
        raise SettingsError("Give the ball's radius, or params for it to pass through; not both.")
    if params is None:
        log_radius = _log_radius(radius, ball, len(shapes.layers))
    else:
        log_radius = _log_size(model.network(params), ball, c)
    given = None if signs is None else _checked_signs(signs, len(inputs))
    counts = {"draws": draws if given is None else len(given), "steps": steps, "restarts": restarts}
    counts = {name: _checks.whole(name, value, 1, _MAX_COUNT) for name, value in counts.items()}
    estimate = jitted(model, _estimate, *range(4))
    key = _random.stream(key, "rademacher")
    return estimate(ball, *counts.values(), key, inputs, given, log_radius, c)


_log_size = jax.jit(log_size, static_argnums=1)


def _estimate(
    model: Model,
    norm: str,
    draws: int,
    steps: int,
    restarts: int,
    key: PRNGKeyArray,
    windows: Windows,
    signs: Array | None,
    log_radius: Scalar,
    c: float,
) -> Rademacher:
    points, field, channels = windows.shape
    shapes = _shapes(model, channels)
    linear = len(as_graph(shapes).nodes) == 1

    def one_draw(index: Array) -> Scalar:
        sign_key, start_key = jax.random.split(jax.random.fold_in(key, index))
        row = (
            jax.random.rademacher(sign_key, (points,), jnp.int32) if signs is None else signs[index]
        )
        row = row.astype(windows.dtype)
        if linear:
            return jnp.log(_dual_norm(shapes.layers[0], windows, row, norm, c))
        return jax.lax.map(
            lambda start: log_supremum(start, shapes, windows, row, norm, c, steps),
            jax.random.split(start_key, restarts),
        ).max()

    size = points + field * channels
    if not linear:
        size += sum(math.prod(x.shape) for x in jax.tree.leaves(shapes))
        size += points * field * max(layer.kernel.shape[2] for layer in shapes.layers)
    # Equal chunks: a remainder would be a second copy of the program to compile.
    chunks = -(-draws // max(1, _CHUNK // size))
    width = -(-draws // chunks)
    indices = (jnp.arange(chunks * width) % draws).reshape(chunks, width)
    with jax.default_matmul_precision("highest"):
        logs = jax.lax.map(jax.vmap(one_draw), indices).ravel()[:draws]
    logs += log_radius - math.log(points)
    peak = jnp.where(jnp.isfinite(logs.max()), logs.max(), 0)
    shares = jnp.exp(logs - peak)
    log_value = peak + jnp.log(shares.mean())
    se = jnp.exp(peak + jnp.log(shares.std(ddof=1))) / math.sqrt(draws)
    label = "exact supremum" if linear else "lower estimate"
    return Rademacher(jnp.exp(log_value), se, log_value, jnp.exp(logs), norm, label)


def _dual_norm(layer: Layer, windows: Windows, signs: Array, norm: str, c: float) -> Scalar:
    total = jnp.tensordot(signs, windows[:, :: layer.dilation], 1)
    if norm == "path":
        constant = 0 if layer.bias is None else c * jnp.abs(signs.sum())
        return jnp.maximum(jnp.abs(total).max(), constant)
    return euclidean(total, 1).max() if norm == "tap" else euclidean(total)


@cached_by_model
def _shapes(model: Model, channels: int) -> Network | Graph:
    return jax.eval_shape(lambda: model.network(initialise(jax.random.key(0), model, channels)))


def _checked_norm(norm: str | None, graph: Graph) -> str:
    plain = not (graph.biased or graph.skips)
    if norm is None:
        return "tap" if plain else "path"
    norm = _checks.choice("norm", norm, NORMS if len(graph.nodes) > 1 else (*_LINEAR_NAMES, *NORMS))
    norm = _LINEAR_NAMES.get(norm, norm)
    if not plain and norm != "path":
        raise NotCovered(
            f'A ball of {norm} norms does not cover biases or skips. norm="path" does.'
        )
    return norm


def _log_radius(radius: Any, norm: str, layers: int) -> Any:
    """A ReLU passes scale from layer to layer, so only the product of the radii matters."""
    listed = isinstance(radius, list | tuple) or getattr(radius, "ndim", 0) > 0
    if listed and (norm == "path" or len(radius) != layers):
        each = "" if norm == "path" else f", or {layers}: one for each layer and the read-out"
        raise SettingsError(f"radius must be one number{each}. It has {len(radius)}.")
    radii = [_checks.real("radius", r, above=0) for r in (radius if listed else [radius])]
    return sum(jnp.log(r) if _checks.is_traced(r) else math.log(r) for r in radii)


def _array(values: Any, name: str) -> Any:
    array = as_numbers(values, name, cast=False)
    if _checks.is_traced(array):
        return array.astype(jnp.float32)
    with np.errstate(over="ignore"):
        array = np.asarray(array, np.float32)
    if not np.isfinite(array).all():
        raise DataError(f"{name} must be finite in float32. Leave out those with a missing value.")
    return array


def _checked_windows(windows: Any, field: int) -> Any:
    array = _array(windows, "windows")
    if array.ndim not in (2, 3) or array.shape[1] != field or not array.size:
        raise DataError(
            f"windows must have shape (points, {field}, channels) or (points, {field}), since the "
            f"model reads {field} step(s), not {array.shape}."
        )
    return array.reshape(len(array), field, -1)


def _checked_signs(signs: Any, points: int) -> Any:
    array = _array(signs, "signs")
    if array.ndim != 2 or array.shape[1] != points or not array.size:
        raise DataError(f"signs must have shape (draws, {points}), not {array.shape}.")
    if not _checks.is_traced(array) and (np.abs(array) != 1).any():
        raise DataError("signs must all be 1 or -1.")
    return array
