"""Means, paired differences and ratios, power laws and lines, each with an interval.

The seed is the unit of replication. One seed gives every trial the same noise, so 3 seeds x 4
depths are 3 independent draws. Pass one value per seed, or let `summarise` average within seeds.
For the steps of one series, which depend on each other, use `mean_over_time`.
"""

from tempgen_jax.stats import _backtests as backtests  # noqa: F401
from tempgen_jax.stats import _gaps as gaps  # noqa: F401
from tempgen_jax.stats import _trials as over_time  # noqa: F401
from tempgen_jax.stats._backtests import rank as rank
from tempgen_jax.stats._inputs import Trials as Trials
from tempgen_jax.stats._inputs import finished_trials as finished_trials
from tempgen_jax.stats._intervals import Estimate, difference, mean, ratio
from tempgen_jax.stats._ranks import rank_measures
from tempgen_jax.stats._summary import summarise
from tempgen_jax.stats._tests import Welch, bonferroni, bootstrap, cohens_d, welch
from tempgen_jax.stats._trends import Line, PowerLaw, line, power_law
from tempgen_jax.stats._units import FEWEST_RECORDS as FEWEST_RECORDS
from tempgen_jax.stats._units import by_unit as by_unit
from tempgen_jax.stats._verdicts.mean import mean_over_time
from tempgen_jax.stats._verdicts.rank import rank_seeds as rank_seeds
from tempgen_jax.stats._verdicts.rank import rank_trials as rank_trials
from tempgen_jax.stats._verdicts.ranking import Ranking as Ranking

__all__ = [
    "Estimate",
    "Line",
    "PowerLaw",
    "Welch",
    "bonferroni",
    "bootstrap",
    "cohens_d",
    "difference",
    "line",
    "mean",
    "mean_over_time",
    "power_law",
    "rank_measures",
    "ratio",
    "summarise",
    "welch",
]
