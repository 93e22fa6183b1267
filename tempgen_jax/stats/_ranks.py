"""Which complexity measure ranks a sweep's trials as their gaps do."""

import dataclasses
import itertools
import math
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from tempgen_jax import _checks
from tempgen_jax.errors import SettingsError
from tempgen_jax.stats import _inputs
from tempgen_jax.stats._intervals import Estimate, mean

_MEASURES = (
    "l21_sum",
    "log_frobenius_product",
    "log_l21_product",
    "log_spectral_product",
    "log_path_norm",
    "gap_bound",
    "bound_v1",
    "rademacher",
    "distance",
    "sharpness",
)
_COLUMNS = ("measure", "correlation", "low", "high", "seeds", "trials")
_FEWEST = 3  # trials in a group: any two have a correlation of 1 or -1


def rank_measures(
    results: _inputs.Trials,
    target: str = "gap",
    by: str | Iterable[str] = (),
    *,
    measures: str | Iterable[str] | None = None,
    varying: str | Iterable[str] = (),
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

    With `varying` it gives Jiang et al.'s granulated Kendall coefficient, with a t interval.
    For each setting, that is the share of pairs of trials that the measure puts in the order of
    their gaps, less the share that it reverses. A pair has one seed and differs in that setting
    alone. A tie counts as neither, and every combination of the other settings weighs the same.

    Args:
        results: A sweep's `Results`, or a table with a `seed` column. Diverged trials are left
            out, as is NaN in the target or the measure. A trial in two arms counts once.
        target: The column to predict.
        by: The columns to hold fixed, so that they cannot explain the correlation.
        measures: The columns to correlate. Default: each norm, bound and Rademacher estimate
            that the table has, and the sweep's own `measures`.
        varying: The settings to vary one at a time. Name every axis here or in `by`.
        confidence: The coverage of the interval.

    Returns:
        A row per measure, with the columns `measure`, `correlation`, `low`, `high`, and `seeds`
        and `trials` (how many were used). The correlation is NaN if no group could be ranked.
        With `varying`, a column `setting` names each setting, then "mean" for their mean, and
        "worst" for the lowest, whose interval allows for having picked it.

    Example:
        >>> import pandas as pd
        >>> import tempgen_jax as tg
        >>> table = pd.DataFrame({"seed": 0, "depth": [2, 2, 2, 4, 4, 4], "gap": range(6)})
        >>> table["l21_sum"] = [13, 12, 11, 23, 22, 21]
        >>> tg.stats.rank_measures(table)["correlation"].round(2).tolist()
        [0.54]
        >>> tg.stats.rank_measures(table, by="depth")["correlation"].round(2).tolist()
        [-1.0]
        >>> table["width"] = [8, 16, 32] * 2
        >>> found = tg.stats.rank_measures(table, varying=["depth", "width"])
        >>> dict(zip(found["setting"], found["correlation"].tolist()))
        {'depth': 1.0, 'width': -1.0, 'mean': 0.0, 'worst': -1.0}

    References:
        Jiang et al. (2020).
    """
    _checks.probability("confidence", confidence)
    settings = list(dict.fromkeys(_inputs.names(varying)))
    keys = list(dict.fromkeys(["seed", *_inputs.names(by), *settings]))
    names = [] if measures is None else _inputs.names(measures)
    kept = _inputs.finished_trials(_inputs.table_of(results, [*keys, target, *names]))
    if measures is None:
        known = dict.fromkeys([*_MEASURES, *getattr(results, "measures", ())])
        names = [name for name in known if name in kept and name not in (target, *keys)]
    if "trial" in kept:
        kept = kept.drop_duplicates([*keys, "trial"])
    if settings:
        return _granulated(kept, target, names, keys, settings, confidence)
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


def _pairs_along(table: Any, setting: str, keys: Iterable[str]) -> tuple[np.ndarray, ...]:
    """The places of every two rows that differ in `setting` alone, and their group."""
    group = table.groupby([x for x in keys if x != setting], dropna=False, observed=True).ngroup()
    value = pd.factorize(table[setting], use_na_sentinel=False)[0]
    rows = pd.DataFrame({"group": group.to_numpy(), "value": value, "at": range(len(table))})
    both = rows.merge(rows, on="group").query("value_x < value_y")
    return tuple(both[name].to_numpy() for name in ("at_x", "at_y", "group"))


def _granulated(
    table: Any, target: str, names: list[str], keys: list[str], settings: list[str], level: float
) -> pd.DataFrame:
    if "seed" in settings or table.duplicated(keys).any():
        raise SettingsError(
            "Two trials of a pair must have one seed, and differ in one setting alone. Name every "
            "axis in varying or in by, and leave the seed out of varying."
        )
    pairs = {setting: _pairs_along(table, setting, keys) for setting in settings}
    seeds, y, rows = table["seed"].to_numpy(), _column(table, target), []
    for name in names:
        x, taus, used = _column(table, name), {}, {}
        for setting, (a, b, group) in pairs.items():
            agree = _order(x[a], x[b]) * _order(y[a], y[b])
            groups: Any = pd.Series(agree).groupby([seeds[a], group]).mean()
            taus[setting] = groups.dropna().groupby(level=0).mean()
            used[setting] = np.union1d(a[~np.isnan(agree)], b[~np.isnan(agree)])
        by_seed: Any = pd.DataFrame(taus, columns=settings, dtype=float)
        found = [(x, mean(by_seed[x], level), len(used[x])) for x in settings]
        by_seed, trials = by_seed.dropna(axis=1, how="all"), len({*itertools.chain(*used.values())})
        found += [("mean", mean(by_seed.mean(axis=1, skipna=False), level), trials)]
        found += [("worst", _lowest(by_seed, level), trials)]
        for what, each, count in found:
            ends = np.clip([each.low, each.high], -1, 1).tolist()
            rows.append((name, what, each.value, *ends, each.count, count))
    return pd.DataFrame(rows, columns=[_COLUMNS[0], "setting", *_COLUMNS[1:]])


def _order(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The sign of a - b, where either may be infinite."""
    return np.where(np.isnan(a) | np.isnan(b), np.nan, 1.0 * (a > b) - (a < b))


def _lowest(by_seed: Any, confidence: float) -> Estimate:
    """The least of the columns' means. It lies between the least ends of Bonferroni's intervals."""
    each = [mean(by_seed[x], 1 - (1 - confidence) / by_seed.shape[1]) for x in by_seed]
    if not each:
        return mean([])
    low, high = np.min([(x.low, x.high) for x in each], axis=0).tolist()
    return dataclasses.replace(min(each, key=lambda x: x.value), low=low, high=high)


def _column(table: Any, name: str) -> np.ndarray:
    return _inputs.numbers(f"Column {name!r}", table[name], "Pass it in `by`.")
