"""The size of the inputs, on each sequence of nearly independent windows separately.

A scale that is pooled over all windows can be too small for a bound.
"""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from tempgen_jax.mixing import Blocking


class Scales(NamedTuple):
    """Root mean squares over each sequence: one for anchors, else one for each shift."""

    window: np.ndarray  # of the whole window's length
    step: np.ndarray  # of one step's length, at the largest lag
    entry: np.ndarray  # of one value, at the largest lag and channel


def input_scales(rows: np.ndarray, field: int, found: Blocking) -> Scales:
    """For windows that read `field` rows, of which window t starts at row t."""
    spacing, blocks = int(found.spacing), int(found.blocks)
    # Sequence s reads, at its j-th input, rows s + j, s + j + spacing, and so on.
    starts = spacing * np.arange(blocks)[:, None] + np.arange(spacing + field - 1)
    squares = np.mean(rows[starts] ** 2, axis=0)
    steps = squares.sum(axis=1)
    totals = np.concatenate([[0], np.cumsum(steps)])

    def largest(x: np.ndarray) -> np.ndarray:
        return ndimage.maximum_filter1d(x, field, origin=-(field // 2))[:spacing]

    each = totals[field:] - totals[:-field], largest(steps), largest(squares.max(axis=1))
    first = spacing - 1 if found.route == "anchors" else 0
    return Scales(*(np.sqrt(x[first:]) for x in each))
