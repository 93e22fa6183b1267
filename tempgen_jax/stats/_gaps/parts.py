"""Test less training loss, as the sum of overfitting, difficulty and staleness."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from tempgen_jax.stats._gaps.evidence import Evidence, error_between_fits
from tempgen_jax.stats._intervals import Estimate
from tempgen_jax.stats._trials import estimate
from tempgen_jax.stats._trials.contrasts import Error, error_of_a_level
from tempgen_jax.stats._verdicts.summary import LossSummary

CAUSES = ("overfitting", "difficulty", "staleness")
MATTERS = 0.05  # of the cross-validated loss. A smaller part is no cause, however sure
_SHARED_ROWS = 1.2  # the fits of two blocks share most rows, and so some luck that no target shows
_SHARED_LUCK = 0.3  # of the variance that Nadeau and Bengio (2003) add for one fit: there are five


class GapLosses(NamedTuple):
    """Losses with the shape (seeds, targets), on the training period and on the test period."""

    trained: np.ndarray  # the model's own, on the first
    unseen: np.ndarray  # there, of the fit that left out the target's block
    tested: np.ndarray  # the model's own, on the second
    by_folds: np.ndarray  # there, the mean of those fits
    old: np.ndarray | None = None  # there, of a fit to a stretch of the training period
    fresh: np.ndarray | None = None  # there, of a fit to as many of the other test targets
    refitted: float = 1  # how many that is, as a share of the test targets
    optimism: float = 0  # the share by which preprocessing that saw all blocks may flatter `unseen`


def split_gap(
    losses: GapLosses, train: Evidence, test: Evidence, confidence: float = 0.95
) -> tuple[Estimate, pd.DataFrame]:
    """The gap, and a row for each of its parts: value, low, high and named.

    Without fresh fits, staleness is 0 with no interval, and any counts as difficulty.
    """

    def total(earlier: Any, later: Any, error: Callable[..., Error], *more: Error) -> Estimate:
        """The two periods' errors are independent. Their seeds are the same, and so are paired."""
        first, second = train.summary(earlier), test.summary(later)
        errors, by_seed = [error(first), error(second), *more], first.means + second.means
        if (seeds := len(by_seed)) > 1:
            errors.append((by_seed.std(ddof=1) / seeds**0.5, seeds - 1))
        return estimate(float(by_seed.mean()), errors, seeds, confidence)

    trained, unseen, tested, by_folds, old, fresh, refitted, optimism = losses
    stale = 0 * tested if old is None or fresh is None else old - fresh
    # Old and fresh fits have the luck of their own rows too, the more so the more they overfit.
    worse = (
        max(fresh.mean() / by_folds.mean(), 1) if fresh is not None and by_folds.mean() > 0 else 1
    )
    error, freedom = error_between_fits(test.summary(stale))
    luck = error * np.sqrt(_SHARED_LUCK * worse**2 / refitted), freedom
    found = [
        # The second term corrects for the folds' having fewer targets.
        total(unseen - trained, tested - by_folds, _error_of_folds),
        total(-unseen, by_folds - stale, error_of_a_level, luck),
        total(0 * unseen, stale, error_between_fits, luck),
    ]
    parts: Any = pd.DataFrame(map(vars, found), pd.Index(CAUSES))[["value", "low", "high"]]
    hidden = optimism * abs(unseen.mean())  # overfitting that would pass for difficulty
    parts.loc["overfitting", "high"] += hidden
    parts.loc["difficulty", "low"] -= hidden
    if fresh is None:
        parts.loc["staleness", ["low", "high"]] = np.nan
    # A period can be easier. A model cannot overfit by less than nothing, nor data be fresher.
    shown = (parts["low"] > 0) | ((parts["high"] < 0) & (parts.index == "difficulty"))
    if fresh is not None and found[1].value * found[2].value < 0:
        # The two offset each other, as they do if small fits go astray. A real loss must show it.
        ends = [total(-unseen, later, error_of_a_level) for later in (by_folds, fresh)]
        harder, easier = ends[0].low > hidden, min(one.high for one in ends) < 0
        shown["difficulty"] &= harder if found[1].value > 0 else easier
    named = shown & (parts["value"].abs() > MATTERS * abs(unseen.mean()))
    return total(-trained, tested, error_of_a_level), parts.assign(named=named)


def _error_of_folds(difference: LossSummary) -> Error:
    error, freedom = error_between_fits(difference)
    return _SHARED_ROWS * error, freedom
