"""Finding a cycle: a sharp spectral line, or correlation that comes back after it has gone."""

import math
from typing import NamedTuple

import numpy as np

from tempgen_jax.mixing._autoregression import MAX_ORDER, autoregression
from tempgen_jax.mixing._correlation import Correlogram

_SHARE = 0.05  # of the variance, that a line must hold
_SHARPNESS = 50  # how far a line must stand above the median power on each side
_RISE = 0.08  # by how much the correlation must come back
_ERRORS = 5  # standard errors; the search runs over thousands of lags


class Cycle(NamedTuple):
    period: float  # in rows
    evidence: str  # a clause


def find_cycle(values: np.ndarray, moments: Correlogram) -> Cycle | None:
    """The cycle, if there is one. A damped oscillation is no cycle."""
    if (lag := _return_lag(moments)) is not None:
        return Cycle(lag, f"the correlation returns to {moments.rho[lag]:.2f} near lag {lag:,}")
    if (period := _line_period(moments)) is not None:
        period = _sharpened(values, period)
        return Cycle(period, f"the values repeat about every {float(f'{period:.3g}'):,.10g} rows")
    return None


def _line_period(moments: Correlogram) -> float | None:
    power, step = moments.power, moments.oversampling
    peak, lobe, side = int(power.argmax()), math.ceil(step), math.ceil(30 * step)
    if peak < 3 * step:  # fewer than three repeats
        return None
    share = power[peak - lobe : peak + lobe + 1].sum() / power.sum()
    sides = power[max(peak - side, 1) : peak - lobe + 1], power[peak + lobe : peak + side]
    floor = max(np.median(part) for part in sides if part.size)
    if share < _SHARE or power[peak] < _SHARPNESS * floor:
        return None
    return 2 * (power.size - 1) / peak


def _sharpened(values: np.ndarray, period: float) -> float:
    """The peak between the periodogram's frequencies, which lie far apart for a slow cycle."""
    size = max(values.size // 256, 1)
    blocks = values[: values.size // size * size].reshape(-1, size)
    angles = 2 * np.pi * np.arange(size) / period
    sums = blocks @ np.cos(angles) - 1j * (blocks @ np.sin(angles))
    frequencies = 1 / period + np.linspace(-1, 1, 201) / values.size
    turns = np.outer(frequencies, size * np.arange(len(blocks)))
    return max(1 / float(frequencies[np.abs(np.exp(-2j * np.pi * turns) @ sums).argmax()]), 2)


def _return_lag(moments: Correlogram) -> int | None:
    filled, noise = moments.filled, _ERRORS * moments.noise
    # Regular holes make `filled` rise by themselves, and scarce pairs make `rho` noisy.
    rise = np.minimum(_rise(filled), _rise(moments.rho))
    rise = np.where((rise > np.maximum(noise, _RISE)) & (filled > noise), rise, 0)
    if not rise.any():
        return None
    first = int(np.argmax(rise >= 0.8 * rise.max()))  # the period, not a multiple of it
    lag = first + int(rise[first : first + first // 2 + 1].argmax())
    # A damped oscillation also comes back, but just as the earlier lags foretell.
    order = min(max(3 * lag // 4, 2), MAX_ORDER)
    foretold = autoregression(filled[: order + 1], 2 / moments.count).extend(filled, lag)
    return lag if filled[lag] - foretold > max(noise[lag], _RISE) else None


def _rise(rho: np.ndarray) -> np.ndarray:
    return rho - np.fmin.accumulate(rho)
