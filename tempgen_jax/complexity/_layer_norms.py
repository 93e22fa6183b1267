"""Norms of one convolution kernel. Each has a finite gradient at an all-zero filter."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from tempgen_jax._arrays import as_numbers
from tempgen_jax.errors import SettingsError

Kernel = Float[Array, "taps inputs outputs"]
Scalar = Float[Array, ""]

MESH_PER_TAP = 64  # frequencies; overstates the operator norm by at most 0.03%
_FEW_TAPS = 8  # up to here, a sum over pairs of taps is quicker than an FFT
_SQUARINGS = 12  # adds at most 0.02% at width 32, when all singular values are equal
_CLOSE = 2e-4  # squaring stops early once it is sure to add less
_ROUNDING = 1e-5  # covers float32 arithmetic, whose errors here are near 1e-6

_times = functools.partial(jnp.matmul, precision="highest")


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
    peak, unit = scaled(jnp.asarray(weights, dtype).reshape(-1, *weights.shape[-2:]))
    return peak * unit_operator_norm(unit)


def scaled(kernels: Float[Array, "*layers taps inputs outputs"]) -> tuple[Array, Array]:
    """A divisor for each kernel, and the quotients, whose powers neither overflow nor vanish."""
    peak = _divisor(jnp.max(jnp.abs(kernels), axis=(-3, -2, -1)))
    return peak, kernels / jnp.where(peak == 0, 1, peak)[..., None, None, None]


def root(squares: Array) -> Array:
    """The square root, with gradient 0 at 0."""
    return jnp.where(squares == 0, 0, jnp.sqrt(jnp.where(squares == 0, 1, squares)))


def unit_operator_norm(unit: Kernel) -> Scalar:
    """`operator_norm` of a kernel from `scaled`. It takes no log or exp: a TPU's are too coarse."""
    taps = len(unit)
    mesh = max(1, MESH_PER_TAP * (taps - 1))
    gram = _gram(unit.mT if unit.shape[1] > unit.shape[2] else unit, mesh)
    middle = taps * (unit.size / taps) ** 0.5  # the top eigenvalue is between 1 and its square
    top = jnp.max(gram) if gram.shape[1] == 1 else middle * _top_eigenvalue(gram / middle)
    return root(top) * float((1 + _ROUNDING) / np.cos(np.pi * (taps - 1) / (2 * mesh)))


def _gram(kernel: Kernel, mesh: int) -> Float[Array, "frequencies inputs inputs"]:
    """S(w) S(w)^H. A Hermitian A + iB is kept as the real A + B, of the same Frobenius norm."""
    if len(kernel) > _FEW_TAPS:
        response = jnp.fft.rfft(kernel, n=mesh, axis=0)
        real, imaginary = response.real, response.imag
        return _times(real, (real - imaginary).mT) + _times(imaginary, (real + imaginary).mT)
    taps = np.arange(len(kernel))
    angles = np.multiply.outer(np.arange(mesh // 2 + 1) * 2 * np.pi / mesh, taps[:, None] - taps)
    sinusoids = (np.cos(angles) - np.sin(angles)).astype(kernel.dtype)
    pairs = jnp.einsum("kio,ljo->klij", kernel, kernel, precision="highest")
    return jnp.tensordot(sinusoids, pairs, precision="highest")


def _check_range(weights: np.ndarray, dtype: np.dtype) -> None:
    """A float64 kernel may round to 0 in float32, and 0 would not be an upper bound."""
    peak, limits = float(np.abs(weights).max()), np.finfo(dtype)
    if 0 < peak < float(limits.tiny / limits.eps) or peak > float(limits.max):
        raise SettingsError(
            f"The kernel's largest entry, {peak:.3g}, is out of the range that {dtype} can "
            "measure. Divide the kernel by it, and multiply the norm by it."
        )


def _by_squaring(gram: Float[Array, "frequencies size size"], stop_early: bool) -> Scalar:
    """The largest eigenvalue of any M, from above, as |M^p|_F^(1/p) for a large power of two p.

    An SVD would do, but jaxlib's batched LAPACK calls deadlock when every CPU device makes one.
    """

    def square(state: Any) -> Any:
        done, packed, size, sizes = state
        packed /= size
        flipped = packed.mT
        packed = (_times(packed + flipped, packed) + _times(packed - flipped, flipped)) / 2
        squares = jnp.max(jnp.sum(packed**2, axis=(1, 2)))
        size = jnp.sqrt(jnp.where(squares == 0, 1, squares))  # zeros have a divisor of 0 anyway
        return done + 1, packed, size, jnp.where(jnp.arange(_SQUARINGS) == done, size, sizes)

    def is_loose(state: Any) -> Array:
        # From the second on, a square's trace is at most 1. So its top eigenvalue lies between
        # size^2 and size, and a size near 1 proves the bound tight.
        done, _, size, _ = state
        slack = _CLOSE * (2 << done).astype(size.dtype)
        return (done < 2) | ((done < _SQUARINGS) & (size * (1 + slack) < 1))

    state = jnp.int32(0), gram, jnp.ones((), gram.dtype), jnp.ones(_SQUARINGS, gram.dtype)
    if stop_early:
        state = jax.lax.while_loop(is_loose, square, state)
    else:
        state = jax.lax.fori_loop(0, _SQUARINGS, lambda _, state: square(state), state)
    last, *earlier = reversed(jnp.unstack(state[-1]))
    return functools.reduce(lambda rest, size: jnp.sqrt(size * rest), earlier, jnp.sqrt(last))


@jax.custom_jvp
def _top_eigenvalue(gram: Array) -> Scalar:
    return _by_squaring(gram, stop_early=True)


@_top_eigenvalue.defjvp
def _top_eigenvalue_jvp(primals: Any, tangents: Any) -> Any:
    # Reverse mode needs a loop of fixed length.
    return jax.jvp(functools.partial(_by_squaring, stop_early=False), primals, tangents)
