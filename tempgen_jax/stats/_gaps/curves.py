"""Learning curves with a floor, fitted to the steps between sizes and carried beyond the data.

The curves are floor + a / (n - shift)^power. Least squares follows one exactly, with a power of 1
and a shift of its number of weights. A few sizes cannot pin four constants, so each curve of a grid
counts by its posterior probability. The prior was tuned by simulation: see docs/diagnose.md.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

AHEAD = np.array([2, 4])  # times the data

_TINY = 1e-5  # in a log loss: rounding
_POWERS = np.array([0.3, 0.5, 0.7, 1, 1, 1, 1.25, 1.5, 2])  # a repeat counts again in the prior
_EARLIER = np.array([-0.3, 0, 0])  # shifts, as shares of the data
_LATER = np.array([0.2, 0.35, 0.5, 0.6, 0.7, 0.8, 0.9])  # and as shares of the smallest size
_SLOPES = np.outer([-1, 1], np.geomspace(_TINY, 2, 200)).ravel()  # log by log, at the end
_LARGE = 0.25  # a change in the log loss from one doubling, beyond which the prior falls
_MISFIT = 0.2  # of a step, by which a true curve may leave the family
_IRREGULAR = 0.002  # the p-value of the best curve's fit


class Curve(NamedTuple):
    """Logs of the expected loss, over that at all the data."""

    fitted: np.ndarray  # at the sizes that were given
    ahead: np.ndarray  # at `AHEAD`
    low: np.ndarray
    high: np.ndarray


def fit_curve(
    shares: np.ndarray, steps: np.ndarray, errors: np.ndarray, confidence: float
) -> Curve | None:
    """From how the log loss rises between `shares` of the data, from 1 down. None if none fits.

    Nested fits make those steps nearly independent.
    """
    curves, prior = _curves(np.append(shares, AHEAD))
    fitted, ahead = np.split(curves, [len(shares)], axis=1)
    misfits = (np.diff(fitted) - steps) ** 2 / (errors**2 + (_MISFIT * steps) ** 2 + _TINY**2)
    if chdtrc(len(steps) - 1, misfits.sum(axis=1).min()) < _IRREGULAR:
        return None
    prior /= 1 + (ahead[:, 0] / _LARGE) ** 2
    weights = prior * np.prod(1 + misfits / 5, axis=1) ** -3  # Student's, with 5 degrees
    levels = 0.5 + np.array([0, -0.5, 0.5]) * confidence
    ends = np.quantile(ahead, levels, axis=0, weights=weights, method="inverted_cdf")
    return Curve(np.average(fitted, 0, weights), *ends)


def _curves(shares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A row of log losses for each curve whose floor is not negative, and its prior.

    The prior is flat in the slope at the end. A rising curve is as likely as a falling one.
    """
    shifts = np.append(_EARLIER, _LATER * shares.min())
    power, shift, slope = (x.reshape(-1, 1) for x in np.meshgrid(_POWERS, shifts, _SLOPES))
    excess = slope * (1 - shift) / power  # the share of the last loss that is above the floor
    curves = 1 + excess * (((shares - shift) / (1 - shift)) ** -power - 1)
    valid = (np.abs(excess[:, 0]) <= 1) & (curves > 0).all(axis=1)
    return np.log(curves[valid]), np.abs(slope[valid, 0])
