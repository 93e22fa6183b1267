"""The gamma-exponential mixture of Howard et al. (2021), and the boundary that it gives."""

import math

import numpy as np
from scipy import special

_EXACT = 1024  # steps whose boundary is solved one by one, before the grid takes over
_GRID = 2.0**-8  # the spacing of ln(v + r)
_MARGIN = 1 + 1e-8  # above the rounding of the grid's own solutions
_TERMS = 24


def tuning(v_opt: float, alpha: float) -> float:
    """The mixture's r, for a boundary that is tightest near the intrinsic time `v_opt`."""
    nats = -2 * math.log(2 * min(alpha, 0.25))
    return v_opt / (nats + math.log1p(nats))


def log_mixture(s: np.ndarray, v: np.ndarray, r: float) -> np.ndarray:
    """ln m(s, v), where m is the mean of exp(l s - psi(l) v) over the mixture's l."""
    return _log_kernel(v + r, s + v + r) - _log_kernel(np.array([r]), np.array([r]))


def boundary(v: np.ndarray, alpha: float, r: float) -> np.ndarray:
    """At least the s with m(s, v) = 1 / alpha, and within 1e-5 of it in ratio. `v` must not fall.

    The boundary is concave in v, so the line through the next two grid points passes above it.
    The grid is fixed, so no step's answer depends on how many steps follow.
    """
    first, rest = _solve(v[:_EXACT], alpha, r), v[_EXACT:]
    if not rest.size:
        return first
    cells = np.ceil(np.log1p(rest / r) / _GRID).astype(int)
    used = cells[np.flatnonzero(np.diff(cells, prepend=-1))]
    used = np.union1d(used, used + 1)
    grid = r * np.expm1(used * _GRID)
    heights = _solve(grid, alpha, r)
    slopes, at = np.diff(heights) / np.diff(grid), np.searchsorted(used, cells)
    return np.concatenate([first, _MARGIN * (heights[at] + slopes[at] * (rest - grid[at]))])


def _solve(v: np.ndarray, alpha: float, r: float) -> np.ndarray:
    """Bisect, and keep the upper end."""
    goal = -math.log(alpha)
    low, high = np.zeros_like(v), 2 * np.sqrt(v + r) + 1
    while (short := log_mixture(high, v, r) < goal).any():
        low, high = np.where(short, high, low), np.where(short, 2 * high, high)
    for _ in range(42):
        middle = (low + high) / 2
        short = log_mixture(middle, v, r) < goal
        low, high = np.where(short, middle, low), np.where(short, high, middle)
    return high


def _log_kernel(p: np.ndarray, z: np.ndarray) -> np.ndarray:
    """ln of the integral of u^(p - 1) exp(z (1 - u)) over 0 < u < 1."""
    out = np.empty_like(z)
    # Far below p the incomplete gamma function underflows, and its series takes thousands of terms.
    far = p - z > np.maximum(4 * np.sqrt(np.abs(z)), 40)
    small = ~far & (z < np.minimum(p, 1))
    for where, form in ((far, _fraction), (small, _series), (~far & ~small, _gamma)):
        if where.any():
            out[where] = form(p[where], z[where])
    return out


def _fraction(p: np.ndarray, z: np.ndarray) -> np.ndarray:
    """The integral is 1 / (d + z / (d + 1 + 2 z / (d + 2 + ...))), with d = p - z."""
    d = p - z
    tail = d + _TERMS
    for k in range(_TERMS, 0, -1):
        np.divide(z, tail, out=tail)
        tail *= k
        tail += d
        tail += k - 1
    return -np.log(tail)


def _series(p: np.ndarray, z: np.ndarray) -> np.ndarray:
    return np.log(special.hyp1f1(1, p + 1, z) / p)


def _gamma(p: np.ndarray, z: np.ndarray) -> np.ndarray:
    return special.gammaln(p) + np.log(special.gammainc(p, z)) - p * np.log(z) + z
