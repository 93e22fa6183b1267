"""The paper's statistics for `fair`, beside intervals that treat the seed as the replicate."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from tempgen_jax import stats
from tempgen_jax.reporting import Finding, show, show_estimate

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


def findings(headline: Runs, arms: int) -> list[Finding]:
    """The published effect size and p-value, and the headline with signed gaps."""
    absolute, tests = (np.abs(headline[0]), np.abs(headline[1])), arms * len(_GAPS)
    implied_p, implied_d = _implied()
    return [
        Finding(
            "The signed gap is smaller too, at matched N_eff.",
            _over_seeds(_reduction, headline),
            expected="above",
            percent=True,
            note="The reduction in test loss - training loss. This interval and the next two are "
            "from a bootstrap that resamples whole seeds.",
        ),
        Finding(
            f"The difference in the absolute gap has a Cohen's d of {PUBLISHED_D}.",
            _over_seeds(stats.cohens_d, absolute),
            published=PUBLISHED_D,
            note="Over seeds x depths, as in the paper. The published means and spreads "
            f"themselves give d = {implied_d:.2f}.",
        ),
        Finding(
            f"Welch's test of that difference gives p < {PUBLISHED_P}, after Bonferroni.",
            _over_seeds(lambda a, b: np.minimum(tests * stats.welch(a, b).p, 1), absolute),
            expected="below",
            no_effect=PUBLISHED_P,
            note=f"Corrected for our {tests} tests. The published means and spreads themselves "
            f"give p = {implied_p:.3f}, before any correction. We have "
            f"{np.isfinite(absolute[0]).sum()} runs a side and the paper 12, and p falls with "
            "more runs. Welch's test over seeds x depths counts dependent runs as independent: "
            "the runs of one seed share their noise.",
        ),
    ]


def table(arms: Mapping[str, Runs]) -> pd.DataFrame:
    """A row for each arm and each kind of gap."""
    cases = {
        (arm, kind): (measure(weak), measure(strong))
        for arm, (weak, strong) in arms.items()
        for kind, measure in _GAPS.items()
    }
    p = [stats.welch(a.ravel(), b.ravel()).p for a, b in cases.values()]
    return pd.DataFrame(
        {
            "arm": arm,
            "gap": kind,
            "weak": _spread(a),
            "strong": _spread(b),
            "Welch p": raw,
            "Bonferroni p": corrected,
            "Cohen's d": stats.cohens_d(a.ravel(), b.ravel()),
            "reduction (paired bootstrap)": show_estimate(_over_seeds(_reduction, (a, b)), True),
        }
        for ((arm, kind), (a, b)), raw, corrected in zip(
            cases.items(), p, stats.bonferroni(p), strict=True
        )
    )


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


def _spread(gaps: np.ndarray) -> str:
    values = pd.Series(gaps.ravel())
    return f"{show(values.mean())} ± {show(values.std())}"


def _implied() -> tuple[float, float]:
    """Welch's p and Cohen's d of any samples with the published means and spreads."""
    samples = []
    for mean, spread, count in _PUBLISHED_RUNS:
        shape = np.linspace(-1, 1, count)
        samples.append(mean + spread * shape / shape.std(ddof=1))
    return stats.welch(*samples).p, stats.cohens_d(*samples)
