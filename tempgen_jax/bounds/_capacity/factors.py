"""The formulas behind the capacity bounds, unchecked and in logs.

A `*_factor` is the log of F in: Rademacher complexity <= norm * input scale * F / sqrt(n).
"""

import math
from typing import Any

import numpy as np
from scipy import special

LN2 = math.log(2)


def golowich_factor(matrices: int) -> float:
    """For Frobenius balls: the root of the depth."""
    return math.log1p(math.sqrt(2 * matrices * LN2))


def neyshabur_factor(depth: int, field: int = 1) -> float:
    """A factor 2 for each activation, then a maximum over `field` lags."""
    return depth * LN2 + math.log1p(math.sqrt(2 * math.log(field)))


def tcn_factor(depth: int, field: int) -> float:
    """For the product of tap norms."""
    return math.log1p(math.sqrt(2 * (depth * LN2 + math.log(field))))


def path_factor(depth: int, inputs: int, skips: bool) -> float:
    """For the l1 path norm."""
    return math.log(2 * (depth * math.log(3 if skips else 2) + math.log(2 * (inputs + 1)))) / 2


def log_spectral_complexity(log_spectral: np.ndarray, log_l21: np.ndarray, width: int) -> float:
    """sqrt(ln(2 width^2)) (prod s) (sum (b / s)^(2/3))^(3/2), for positive s."""
    ratios: Any = special.logsumexp(2 / 3 * (log_l21 - log_spectral))
    return float(math.log(math.log(2 * width**2)) / 2 + log_spectral.sum() + 1.5 * ratios)


def log_dudley(log_ratio: Any) -> np.ndarray:
    """12 x (1 + ln(1 / (3 x))) at x = Q / n. Past x = 1/3 it goes on as 12 x, which exceeds 1."""
    gain = np.clip(-math.log(3) - log_ratio, 0, np.finfo(np.float64).max)
    return math.log(12) + log_ratio + np.log1p(gain)
