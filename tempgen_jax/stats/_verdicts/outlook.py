"""Roughly how much data would decide between two models, if their margin holds."""

import numpy as np

from tempgen_jax.stats._verdicts.intervals import Contrast
from tempgen_jax.stats._verdicts.noise import Noise

_GROWTHS = np.geomspace(1, 1000, 73)  # in steps of 10%
_USUAL_FREEDOM = 15  # that of a long series with short memory


def needed(tested: Contrast, level: float, steps: int, seeds: int) -> tuple[float, float]:
    """The steps and seeds that give about an even chance of p < level. Infinite if out of reach.

    Only the larger noise is made to shrink, unless the smaller alone would hide the margin.
    """
    noise, margin = tested.against(), abs(float(tested.value))
    counts = np.ceil(np.outer(_GROWTHS, [steps, seeds]) - 1e-9)
    growth = counts / [steps, seeds]
    time = np.minimum(noise.freedom[0] * growth[:, 0], max(noise.freedom[0], _USUAL_FREEDOM))
    freedom = np.c_[time, np.maximum(counts[:, 1] - 1, 1)]
    halves = Noise(noise.errors / np.sqrt(growth), freedom).halves(1 - level)
    if halves[0].min() > 0.8 * margin:
        halves[:] = np.hypot(halves, halves)  # each gets an equal share
    else:
        smaller = halves[0].argmin()
        halves[:, 1 - smaller] = np.hypot(halves[:, 1 - smaller], halves[0, smaller])
    enough = halves < margin
    found = np.where(enough.any(axis=0), counts[enough.argmax(axis=0), [0, 1]], np.inf)
    return (float(found[0]), float(found[1])) if margin else (np.inf, float(seeds))
