"""Norms of one convolution kernel. Each has a finite gradient at an all-zero filter."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from tempgen_jax._arrays import as_numbers
from tempgen_jax.errors import SettingsError

Kernel = Float[Array, "taps inputs outputs"]
Scalar = Float[Array, ""]

MESH_PER_TAP = 64  # frequencies; overstates the operator norm by at most 0.03%
_SQUARINGS = 12  # adds at most 0.02% at width 32, when all singular values are equal
_ROUNDING = 1e-5  # covers float32 arithmetic, whose errors here are near 1e-6


def euclidean(x: Array, axis: int | tuple[int, ...] | None = None) -> Array:
    """The Euclidean norm, without overflow in the squares, and with gradient 0 at 0."""
    peak = _divisor(jnp.max(jnp.abs(x), axis=axis, keepdims=True))
    empty = peak == 0
    squares = jnp.sum((x / jnp.where(empty, 1, peak)) ** 2, axis=axis, keepdims=True)
    return jnp.squeeze(peak * jnp.sqrt(jnp.where(empty, 1, squares)), axis)


def _divisor(size: Array) -> Array:
    """XLA may multiply by the reciprocal, which is flushed to 0 for the very largest floats."""
    return jax.lax.stop_gradient(jnp.minimum(size, jnp.finfo(size.dtype).max / 16))


def l21_norm(kernel: Kernel) -> Scalar:
    """The sum of the Euclidean norms of the output filters."""
    return jnp.sum(euclidean(kernel, (0, 1)))


def tap_norm(kernel: Kernel) -> Scalar:
    """sqrt(sum_j (sum_k |W[k, :, j]|)^2), the norm in the TCN's Rademacher bound."""
    return euclidean(jnp.sum(euclidean(kernel, 1), axis=0))


def operator_norm(kernel: Float[ArrayLike, "taps inputs outputs"]) -> Scalar:
    """An upper bound, within 0.1%, on how much a causal convolution can stretch a sequence.

    The norm is the largest singular value of S(w) = sum_k W[k] exp(-i k w) over all frequencies
    w, whatever the dilation. The maximum over G frequencies can miss the peak, by at most the
    factor cos(pi (taps - 1) / (2 G)), so it is divided by that. The bound holds at every length,
    with zero padding or none. The norm of the reshaped kernel is only a lower bound.

    Args:
        kernel: An array of shape (taps, in, out), or a matrix (in, out).

    Example:
        >>> import numpy as np
        >>> import tempgen_jax as tg
        >>> round(float(tg.operator_norm(np.ones((5, 1, 1)))), 2)  # reshaped, it would be 2.24
        5.0
    """
    shapes = ("taps in out", "in out")
    weights = as_numbers(kernel, "A kernel", shapes, error=SettingsError, cast=False)
    dtype = jnp.result_type(weights, np.float32)
    if isinstance(weights, np.ndarray):
        _check_range(weights, dtype)
    weights = jnp.asarray(weights, dtype).reshape(-1, *weights.shape[-2:])
    taps = len(weights)
    mesh = max(1, MESH_PER_TAP * (taps - 1))
    size = _divisor(euclidean(weights))
    unit = jnp.where(size > 0, weights / jnp.where(size > 0, size, 1), 1)
    response = jnp.fft.rfft(unit, n=mesh, axis=0) if taps > 1 else unit
    with jax.default_matmul_precision("highest"):
        peak = jnp.exp(jnp.max(_log_top_singular_value(response)))
    return size * peak * float((1 + _ROUNDING) / np.cos(np.pi * (taps - 1) / (2 * mesh)))


def _check_range(weights: np.ndarray, dtype: np.dtype) -> None:
    """A float64 kernel may round to 0 in float32, and 0 would not be an upper bound."""
    peak, limits = float(np.abs(weights).max()), np.finfo(dtype)
    if 0 < peak < float(limits.tiny / limits.eps) or peak > float(limits.max):
        raise SettingsError(
            f"The kernel's largest entry, {peak:.3g}, is out of the range that {dtype} can "
            "measure. Divide the kernel by it, and multiply the norm by it."
        )


def _log_top_singular_value(matrices: Array) -> Array:
    """From above, as |M^p|_F^(1/p) for the Gram matrix M and a large p, by repeated squaring.

    An SVD would do, but jaxlib's batched LAPACK calls deadlock when every CPU device makes one.
    """
    if matrices.shape[1] > matrices.shape[2]:
        matrices = matrices.mT
    real, imaginary = matrices.real, matrices.imag
    # A Hermitian A + iB is kept as the real A + B, which has the same Frobenius norm.
    gram = real @ (real - imaginary).mT + imaginary @ (real + imaginary).mT

    def normalised(packed: Array) -> tuple[Array, Array]:
        # A filter may block a frequency. Below this floor, rsqrt's derivative would overflow.
        squares = jnp.maximum(jnp.sum(packed**2, axis=(1, 2)), 1e-20)
        return packed * jax.lax.rsqrt(squares)[:, None, None], jnp.log(squares) / 2

    def square(packed: Array, _: None) -> tuple[Array, Array]:
        flipped = packed.mT
        return normalised(((packed + flipped) @ packed + (packed - flipped) @ flipped) / 2)

    packed, log_size = normalised(gram)
    if gram.shape[1] == 1:
        return log_size / 2
    _, log_sizes = jax.lax.scan(square, packed, length=_SQUARINGS)
    halves = 0.5 ** jnp.arange(1, _SQUARINGS + 1, dtype=log_size.dtype)
    return (log_size + halves @ log_sizes) / 2
