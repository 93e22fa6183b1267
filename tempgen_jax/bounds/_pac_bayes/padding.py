"""Pad a series, so that few shapes are ever compiled."""

import numpy as np

_SHORTEST = 2**15


def padded(rows: np.ndarray, fill: float = 0.0) -> np.ndarray:
    """`rows` in float32, lengthened to a power of two."""
    length = max(_SHORTEST, 1 << (len(rows) - 1).bit_length())
    return np.pad(rows.astype(np.float32), ((0, length - len(rows)), (0, 0)), constant_values=fill)
