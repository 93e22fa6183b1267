"""Signs that losses are too dependent or too heavy-tailed for an interval over time.

The thresholds come from simulation: docs/coverage.md has how many misses they leave silent.
"""

from collections.abc import Iterable, Sequence

import numpy as np
from scipy.special import ndtri

from tempgen_jax.caveats import Cause, Caveat
from tempgen_jax.stats._verdicts.ranking import listed

_STRETCHES = 16  # for each cosine
_FALSE_ALARMS = 0.006  # shared among all the series that are checked
_SLOW_DECAY = 0.6  # the correlation that is left when stretches are four times as long
_HEAVY = 0.4  # the skewness of the mean
_BURSTS = (0.15, 0.35)  # a skewness and a correlation that do harm only together
_WORDS = {
    Cause.DEPENDENT_LOSSES: "Too dependent: the {} of {} drifts or comes in long spells, so "
    "intervals over time may be too narrow. Score a longer stretch, or use monitor, which allows "
    "this.",
    Cause.HEAVY_TAILS: "Too heavy-tailed: a few steps decide the mean {} of {}, so intervals over "
    "time may be too narrow. Use an absolute or a capped loss.",
}


def stretch_means(losses: Iterable[np.ndarray], cosines: int) -> np.ndarray:
    """For each array of shape (seeds, time), its means over equal stretches of time."""
    rows = []
    for one in losses:
        edges = np.linspace(0, one.shape[1], _STRETCHES * cosines + 1).astype(int)
        rows.append(np.add.reduceat(one.mean(axis=0), edges[:-1]) / np.diff(edges).clip(1))
    return np.array(rows)


def doubts(
    stretches: np.ndarray, rounding: np.ndarray, names: Sequence[str], noun: str
) -> list[Caveat]:
    """A warning for each kind of trouble among the rows: each is the `noun` of one of `names`."""
    short = stretches - stretches.mean(axis=1, keepdims=True)
    size = np.abs(short).max(axis=1)
    short /= np.where(size > rounding, size, np.inf)[:, None]
    middle = short[:, ::2] + short[:, 1::2]
    long = middle[:, ::2] + middle[:, 1::2]
    with np.errstate(invalid="ignore"):  # a constant gives NaN, and so no warning
        near, correlation, far = (
            (x[:, 1:] * x[:, :-1]).sum(1) / (x * x).sum(1) for x in (short, middle, long)
        )
        skewness = np.abs((middle * middle * middle).sum(1)) / (middle * middle).sum(1) ** 1.5
    noise = 1 / np.sqrt(middle.shape[1])
    clear = -ndtri(_FALSE_ALARMS / len(names)) * noise
    lasting = (correlation > clear) & (far > _SLOW_DECAY * near)
    bursts = (skewness > _BURSTS[0]) & (correlation > max(_BURSTS[1], clear - noise / 2))
    kinds = {Cause.DEPENDENT_LOSSES: lasting | bursts, Cause.HEAVY_TAILS: skewness > _HEAVY}
    return [
        Caveat(_WORDS[cause].format(noun, listed(which)), cause, names=which)
        for cause, found in kinds.items()
        if (which := [names[i] for i in np.flatnonzero(found).tolist()])
    ]
