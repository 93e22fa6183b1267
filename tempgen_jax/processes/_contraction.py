"""The powers of a matrix M with ||M||_2 <= 1 and spectral radius below 1, at any lag."""

import functools
import math
from collections.abc import Callable

import numpy as np

_NEGLIGIBLE = 1e-40
_MAX_DOUBLINGS = 50
_CHUNK = 2**22  # matrix entries held at once


class Contraction:
    """Holds M, M^2, M^4, ... until they vanish."""

    def __init__(self, matrix: np.ndarray) -> None:
        self._squares = [matrix]
        while np.linalg.norm(matrix) > _NEGLIGIBLE and len(self._squares) <= _MAX_DOUBLINGS:
            matrix = matrix @ matrix
            self._squares.append(matrix)

    def measure(self, lags: np.ndarray, size: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """`size` of M^k for each lag. It takes a stack of matrices, and must not grow with k.

        Past the last power held, the answer is that power's: an upper bound.
        """
        last = 2 ** (len(self._squares) - 1)
        distinct, where = np.unique(np.minimum(lags, last).astype(np.int64), return_inverse=True)
        sizes = np.empty(len(distinct))
        step = _CHUNK // self._squares[0].size
        for start in range(0, len(distinct), step):
            sizes[start : start + step] = size(self._powers(distinct[start : start + step]))
        return sizes[where].reshape(np.shape(lags))

    def frobenius(self, lags: np.ndarray) -> np.ndarray:
        """||M^k||_F for each lag."""
        return self.measure(lags, lambda powers: np.sqrt(np.einsum("kij,kij->k", powers, powers)))

    @functools.cached_property
    def envelope(self) -> tuple[float, float]:
        """`(C, c)` with ||M^k||_F <= C exp(-c k) for every k >= 1.

        With ||M^K||_2 <= exp(-c K), it is enough that this holds for k <= K. The spectral radius
        would not do for exp(-c): a repeated root decays more slowly.
        """
        period, norm = 1, 1.0
        for doublings, power in enumerate(self._squares):
            period, norm = 2**doublings, float(np.linalg.norm(power, 2))
            if norm <= 1e-6:
                break
        rate = -math.log(max(norm, 1e-13)) / period
        stride = max(period // 1024, 1)
        first = np.arange(1, period + 1, stride)
        # The norm never grows, so its value at the start of a stride holds to the end of it.
        scale = np.max(self.frobenius(first) * np.exp(rate * (first + stride - 1)))
        return max(float(scale), _NEGLIGIBLE) * (1 + 1e-9), rate

    def _powers(self, lags: np.ndarray) -> np.ndarray:
        """Built from the highest bit down, so that neighbouring lags share their products."""
        size = len(self._squares[0])
        known, powers = np.zeros(1, np.int64), np.eye(size)[None]
        for bit in reversed(range(int(lags.max()).bit_length())):
            prefixes = np.unique(lags >> bit)
            powers, known = powers[np.searchsorted(known, prefixes >> 1)], prefixes
            odd = prefixes % 2 == 1
            product = powers[odd].reshape(-1, size) @ self._squares[bit]
            powers[odd] = product.reshape(-1, size, size)
        return powers
