"""The measures that go by a name. In a `Hybrid` they are of the network, as the norms are."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax.flatten_util import ravel_pytree
from jaxtyping import Array

from tempgen_jax import _random
from tempgen_jax.models import Params, trained_weights, with_trained
from tempgen_jax.sweeps._measures.windows import Windows

_TOLERANCE = 1e-3  # of the residual, as a share of the eigenvalue
_MOST_PRODUCTS = 64
_SQUARINGS = 20


def distance(params: Params, initial: Params, windows: Windows) -> Array:
    """The Euclidean distance from the initial weights (Nagarajan and Kolter 2019)."""
    end, start = (ravel_pytree(trained_weights(windows._model, x))[0] for x in (params, initial))
    return jnp.linalg.norm((end - start).astype(jnp.float32))


def sharpness(params: Params, _: Params, windows: Windows) -> Array:
    """The largest eigenvalue of the Hessian of the training loss (Cohen et al. 2021)."""
    weights, unravel = ravel_pytree(trained_weights(windows._model, params))
    if not weights.size:
        return jnp.float32(0)

    @jax.grad
    def slope(flat: Array) -> Array:
        moved = unravel(flat.astype(weights.dtype))
        return windows.loss(with_trained(windows._model, params, lambda _: moved))

    at = weights.astype(jnp.float32)
    return top_eigenvalue(lambda v: jax.jvp(slope, [at], [v])[1], len(at))


def top_eigenvalue(times: Callable[[Array], Array], size: int) -> Array:
    """Of the symmetric matrix that `times` applies, by Lanczos's method, which errs low.

    Its vectors stay orthogonal until a value has converged, so only the last two are kept.
    """

    def step(carry: Any) -> Any:
        at, previous, vector, beta, small, _ = carry
        product = times(vector) - beta * previous
        alpha = vector @ product
        product -= alpha * vector
        beta, small = jnp.linalg.norm(product), small.at[at, at].set(alpha)
        value, ritz = _top_pair(small, at + 1)
        going = beta * jnp.abs(ritz[at]) > _TOLERANCE * jnp.abs(value)
        small = small.at[at, at + 1].set(beta).at[at + 1, at].set(beta)
        return jnp.where(going, at + 1, _MOST_PRODUCTS), vector, product / beta, beta, small, value

    first, zero = jax.random.normal(_random.key_of(0), (size,), jnp.float32), jnp.float32(0)
    first /= jnp.linalg.norm(first)
    small = jnp.zeros((_MOST_PRODUCTS,) * 2, jnp.float32)
    start = jnp.int32(0), first, first, zero, small, zero
    return jax.lax.while_loop(lambda carry: carry[0] < _MOST_PRODUCTS, step, start)[-1]


def _top_pair(small: Array, filled: Array) -> tuple[Array, Array]:
    """The top eigenvalue and eigenvector, by repeated squaring: batched LAPACK can deadlock.

    Shifted by its norm, a Lanczos matrix has no negative entry and no negative eigenvalue.
    """
    shift = 1.5 * jnp.abs(small).sum(axis=1).max() + 1e-30
    power = small / shift + jnp.diag(jnp.arange(len(small)) < filled)
    power = jax.lax.fori_loop(0, _SQUARINGS, lambda _, x: (y := x @ x) / y.max(), power)
    vector = power.sum(axis=1)
    vector /= jnp.linalg.norm(vector)
    return vector @ small @ vector, vector
