"""Arithmetic for numbers that overflow, and the price of measuring a norm after training."""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

NORM_RATIO = 1.1  # between one cap and the next


def log(x: Any) -> Any:
    """The natural log, which is -inf at 0."""
    with np.errstate(divide="ignore"):
        return np.log(np.asarray(x, np.float64))


def exp(x: Any) -> float:
    """The exponential, which is inf past the largest float."""
    with np.errstate(over="ignore"):
        return float(np.exp(np.float64(x)))


class Caps(NamedTuple):
    """Measured norms, each rounded up to a ladder that was fixed before the data."""

    logs: np.ndarray
    cost: float  # what the union over the ladder adds to ln(1 / delta)


def round_up(log_norms: Iterable[float], floor: float = 1.0) -> Caps:
    """Cap j is `floor * NORM_RATIO**j`. It gets the share 1 / ((j + 1)(j + 2)) of delta."""
    step, start = math.log(NORM_RATIO), math.log(floor)
    levels = np.ceil(np.maximum(np.fromiter(log_norms, np.float64) - start, 0) / step)
    return Caps(start + levels * step, float(np.log((levels + 1) * (levels + 2)).sum()))
