"""Intervals and rankings over seeds and time together, for tables of trials.

On a recording all seeds share one test period, so their spread says nothing of another. Each trial
therefore keeps a `LossSummary` of its test losses, chiefly their slowest cosines. It is linear, so
a contrast of trials has the same contrast of summaries, and `_verdicts` gives its interval.
"""

from tempgen_jax.stats._trials.contrasts import (
    BySeed,
    by_seed,
    difference,
    estimate,
    mean_of,
    ratio,
    relative_error,
    widened,
)
from tempgen_jax.stats._trials.cosines import (
    COSINES,
    TARGETS,
    TIMED,
    cosines_name,
    cosines_of,
    is_recorded,
    stored,
    with_cosines,
)
from tempgen_jax.stats._trials.ranking import MOST_CELLS, Needed, Standing, against, rank
from tempgen_jax.stats._trials.scope import coverage, covers, missing

__all__ = [
    "COSINES",
    "MOST_CELLS",
    "TARGETS",
    "TIMED",
    "BySeed",
    "Needed",
    "Standing",
    "against",
    "by_seed",
    "cosines_name",
    "cosines_of",
    "coverage",
    "covers",
    "difference",
    "estimate",
    "is_recorded",
    "mean_of",
    "missing",
    "rank",
    "ratio",
    "relative_error",
    "stored",
    "widened",
    "with_cosines",
]
