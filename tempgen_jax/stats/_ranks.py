"""Which complexity measure ranks a sweep's trials as their gaps do."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from tempgen_jax import _checks
from tempgen_jax.stats import _inputs
from tempgen_jax.stats._intervals import mean

_MEASURES = (
    "l21_sum",
    "log_frobenius_product",
    "log_l21_product",
    "log_spectral_product",
    "log_path_norm",
    "gap_bound",
    "bound_v1",
    "rademacher",
)
_COLUMNS = ("measure", "correlation", "low", "high", "seeds", "trials")
_FEWEST = 3  # trials in a group: any two have a correlation of 1 or -1


def rank_measures(
    results: _inputs.Trials,
    target: str = "gap",
    by: str | Iterable[str] = (),
    *,
    measures: str | Iterable[str] | None = None,
    confidence: float = 0.95,
) -> pd.DataFrame:
    """Spearman's correlation of each complexity measure with the gap, with an interval over seeds.

    Trials are ranked within each seed, and within each group of `by`. A seed's correlation r is
    the mean over its groups. The result is tanh of the mean of Fisher's z = atanh(r) over seeds,
    and of the ends of its t interval. It describes this sweep's settings, and shows no cause.
    The gap is the test loss less the training loss.

    A group needs three trials, and neither column constant. A perfect r has no finite z, so it
    counts as halfway to the next value that untied ranks can give. If all seeds have the same r,
    that is the result, and there is no interval.

    Args:
        results: A sweep's `Results`, or a table with a `seed` column. Diverged trials are left
            out, as is NaN in the target or the measure. A trial in two arms counts once.
        target: The column to predict.
        by: The columns to hold fixed, so that they cannot explain the correlation.
        measures: The columns to correlate. Default: each norm, bound and Rademacher estimate
            that the table has.
        confidence: The coverage of the interval.

    Returns:
        A row per measure, with the columns `measure`, `correlation`, `low`, `high`, and `seeds`
        and `trials` (how many were used). The correlation is NaN if no group could be ranked.

    Example:
        >>> import pandas as pd
        >>> import tempgen_jax as tg
        >>> table = pd.DataFrame({"seed": 0, "depth": [2, 2, 2, 4, 4, 4], "gap": range(6)})
        >>> table["l21_sum"] = [13, 12, 11, 23, 22, 21]
        >>> tg.stats.rank_measures(table)["correlation"].round(2).tolist()
        [0.54]
        >>> tg.stats.rank_measures(table, by="depth")["correlation"].round(2).tolist()
        [-1.0]

    References:
        Jiang et al. (2020).
    """
    _checks.probability("confidence", confidence)
    keys = list(dict.fromkeys(["seed", *_inputs.names(by)]))
    names = [] if measures is None else _inputs.names(measures)
    kept = _inputs.finished_trials(_inputs.table_of(results, [*keys, target, *names]))
    if measures is None:
        names = [name for name in _MEASURES if name in kept and name != target]
    if "trial" in kept:
        kept = kept.drop_duplicates([*keys, "trial"])
    frame = pd.DataFrame(
        {
            "seed": kept["seed"].to_numpy(),
            "group": kept.groupby(keys, dropna=False, observed=True).ngroup().to_numpy(),
            "y": _column(kept, target),
        }
    )
    rows = [(name, *_pooled(frame.assign(x=_column(kept, name)), confidence)) for name in names]
    return pd.DataFrame(rows, columns=list(_COLUMNS))


def _pooled(frame: Any, confidence: float) -> tuple[float, float, float, int, int]:
    groups = _spearman(frame.dropna(subset=["x", "y"]))
    seeds, sizes = groups.groupby("seed"), groups["size"].astype(float)
    found, counts = seeds["r"].mean().to_numpy(), (seeds.ngroups, int(sizes.sum()))
    if found.size == 0:
        return math.nan, math.nan, math.nan, *counts
    if np.ptp(found) < 1e-12:
        return float(found[0]), math.nan, math.nan, *counts
    # One swap of neighbouring ranks lowers a group's r by 12 / (m^3 - m).
    step = (12 / (sizes**3 - sizes)).groupby(groups["seed"]).min() / seeds.size()
    limit = 1 - np.maximum(step.to_numpy() / 2, 1e-15)
    z = mean(np.arctanh(np.clip(found, -limit, limit)), confidence)
    return math.tanh(z.value), math.tanh(z.low), math.tanh(z.high), *counts


def _spearman(frame: Any) -> Any:
    """A row for each group that can be ranked. In one pass, since a sweep may have thousands."""
    groups = frame.groupby("group")
    middle = (groups["x"].transform("size") + 1) / 2
    x, y = groups["x"].rank() - middle, groups["y"].rank() - middle
    sums: Any = pd.DataFrame({"xy": x * y, "xx": x * x, "yy": y * y, "size": 1})
    sums = sums.groupby(frame["group"]).sum().assign(seed=groups["seed"].first())
    sums = sums[(sums["size"] >= _FEWEST) & (sums["xx"] > 0) & (sums["yy"] > 0)]
    return sums.assign(r=sums["xy"] / np.sqrt(sums["xx"] * sums["yy"]))


def _column(table: Any, name: str) -> np.ndarray:
    return _inputs.numbers(f"Column {name!r}", table[name], "Pass it in `by`.")
