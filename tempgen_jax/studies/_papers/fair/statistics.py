"""The paper's statistics for `fair`, beside intervals that treat the seed as the replicate."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from tempgen_jax import stats
from tempgen_jax.reporting import Finding, percent
from tempgen_jax.studies._framework.claims import Claim, Judged, below, equals
from tempgen_jax.studies._papers.fair.arms import STRONG, WEAK

SOURCE = "version 1"
PUBLISHED_D, PUBLISHED_P = 1.5, 0.001
# The mean, standard deviation and count of the absolute gap, at rho 0.2 and then at 0.8.
_PUBLISHED_RUNS = (0.074, 0.081, 12), (0.018, 0.036, 12)
_GAPS = {"absolute": np.abs, "signed": np.asarray}

# The signed gaps of the weakly and the strongly dependent side: a row a seed, a column a depth.
Runs = tuple[np.ndarray, np.ndarray]


def runs(trials: Any, axis: str, weak: Any, strong: Any) -> Runs:
    """The gaps of one arm. A diverged trial is NaN, and so is its partner."""
    gaps = trials.assign(gap=trials["gap"].where(trials["status"] == "ok"))
    sides = gaps.pivot(index="seed", columns=[axis, "depth"], values="gap")
    first, second = (sides[side].to_numpy(float) for side in (weak, strong))
    lost = np.isnan(first) | np.isnan(second)
    kept = ~lost.all(axis=1)
    return np.where(lost, np.nan, first)[kept], np.where(lost, np.nan, second)[kept]


def findings(trials: Any, headline: Judged, arms: int) -> list[Finding]:
    """The published effect size and p-value, from the depths that the headline pools."""
    if headline.pooled is None:
        return []
    withheld = headline.pooled.withheld
    used = [depth for depth, one in headline.depths.items() if withheld or not one.withheld]
    weak, strong = runs(trials[trials["depth"].isin(used)], "rho", WEAK, STRONG)
    absolute, tests = (np.abs(weak), np.abs(strong)), arms * len(_GAPS)
    implied_p, implied_d = _implied()
    size = Claim(
        f"The difference in the absolute gap has a Cohen's d of {PUBLISHED_D}.",
        equals(PUBLISHED_D),
        "Over seeds x depths, as in the paper, with an interval from resampling whole seeds. The "
        f"published means and spreads themselves give d = {implied_d:.2f}.",
        SOURCE,
    )
    test = Claim(
        f"Welch's test of that difference gives p < {PUBLISHED_P}, after Bonferroni.",
        below(PUBLISHED_P),
        f"Corrected for our {tests} tests. The published means and spreads themselves give "
        f"p = {implied_p:.3f}, before any correction. We have {np.isfinite(absolute[0]).sum()} "
        "runs a side and the paper 12, and p falls with more runs. Welch's test over seeds x "
        "depths counts dependent runs as independent: the runs of one seed share their noise.",
        SOURCE,
    )
    p = _over_seeds(lambda a, b: np.minimum(tests * stats.welch(a, b).p, 1), absolute)
    return [size.judge(_over_seeds(stats.cohens_d, absolute), withheld), test.judge(p, withheld)]


def table(arms: Mapping[str, Runs]) -> pd.DataFrame:
    """A row for each arm and each kind of gap, unless it would pool opposite effects."""
    cases = {
        (arm, kind): (measure(weak), measure(strong))
        for arm, (weak, strong) in arms.items()
        for kind, measure in _GAPS.items()
    }
    p = [stats.welch(a.ravel(), b.ravel()).p for a, b in cases.values()]
    return pd.DataFrame(
        {
            "comparison": arm,
            "gap": kind,
            **_spread("weak", a),
            **_spread("strong", b),
            "Welch p": raw,
            "Bonferroni p": corrected,
            "Cohen's d": stats.cohens_d(a.ravel(), b.ravel()),
            "reduction (paired bootstrap)": percent(_over_seeds(_reduction, (a, b))),
        }
        for ((arm, kind), (a, b)), raw, corrected in zip(
            cases.items(), p, stats.bonferroni(p), strict=True
        )
        if not _oppose(a, b)
    )


def _oppose(weak: np.ndarray, strong: np.ndarray) -> bool:
    each = [stats.difference(a, b) for a, b in zip(weak.T, strong.T, strict=True)]
    clear = any(found.low > 0 or found.high < 0 for found in each)
    return clear and len({found.value > 0 for found in each}) > 1


def _over_seeds(statistic: Callable[[Any, Any], float], sides: Runs) -> stats.Estimate:
    """A statistic of all runs, bootstrapped by row so that a seed keeps its depths together."""
    weak, strong = sides
    rows = np.arange(len(weak))

    def of_rows(a: Any, b: Any) -> float:
        return statistic(weak[a.astype(int)].ravel(), strong[b.astype(int)].ravel())

    return stats.bootstrap(of_rows, rows, rows)


def _reduction(weak: Any, strong: Any) -> float:
    base = np.nansum(weak)
    return 1 - np.nansum(strong) / base if base > 0 else np.nan


def _spread(side: str, gaps: np.ndarray) -> dict[str, Any]:
    values = pd.Series(gaps.ravel())
    return {f"{side}, mean": values.mean(), f"{side}, s.d.": values.std()}


def _implied() -> tuple[float, float]:
    """Welch's p and Cohen's d of any samples with the published means and spreads."""
    samples = []
    for mean, spread, count in _PUBLISHED_RUNS:
        shape = np.linspace(-1, 1, count)
        samples.append(mean + spread * shape / shape.std(ddof=1))
    return stats.welch(*samples).p, stats.cohens_d(*samples)
