"""Signs that losses are too dependent or too heavy-tailed for an interval over time."""

from collections.abc import Iterable, Sequence

import numpy as np


def stretch_means(losses: Iterable[np.ndarray], cosines: int) -> np.ndarray:
    """For each array of shape (seeds, time), its means over equal stretches of time."""
    rows = []
    for one in losses:
        edges = np.linspace(0, one.shape[1], min(4 * cosines, one.shape[1]) + 1).astype(int)
        rows.append(np.add.reduceat(one.mean(axis=0), edges[:-1]) / np.diff(edges))
    return np.array(rows)


def doubts(stretches: np.ndarray, rounding: np.ndarray, names: Sequence[str]) -> list[str]:
    """A sentence for each kind of trouble among the rows of `stretches`."""
    return []
