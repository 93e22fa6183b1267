"""A table of trials reduced to means with intervals over seeds, and time if it has cosines."""

from collections.abc import Iterable
from typing import Any

import pandas as pd

from tempgen_jax import _checks
from tempgen_jax.errors import SettingsError
from tempgen_jax.stats import _inputs
from tempgen_jax.stats._trials import covers, is_recorded, mean_of

_STATISTICS = ("mean", "low", "high", "se", "seeds", "trials", "diverged")


def summarise(
    table: _inputs.Trials, column: str, by: str | Iterable[str] = (), confidence: float = 0.95
) -> pd.DataFrame:
    """The mean of a column in each group, with a t interval over seeds.

    Trials that share a seed share their noise, so they are averaged first. On a recording they also
    share a test period, which only `Results.summary` allows for.

    Args:
        table: A sweep's `Results`, or a row per trial with a `seed` column. Rows whose `status`
            is not "ok" are left out and counted.
        column: The column to average. NaN is left out.
        by: The columns to group by. NaN is a key like any other.
        confidence: The coverage of the interval.

    Returns:
        A row per group, sorted by key, with the columns `*by`, `mean`, `low`, `high`, `se`,
        `seeds` and `trials` (how many were used), and `diverged`. For a recording, `covers` says
        what the interval allows for.

    Example:
        >>> import pandas as pd
        >>> from tempgen_jax import stats
        >>> table = pd.DataFrame({"seed": [0, 0, 1, 1], "gap": [0.0, 2.0, 2.0, 4.0]})
        >>> stats.summarise(table, "gap")[["mean", "se", "seeds", "trials"]]
           mean   se  seeds  trials
        0   2.0  1.0      2       4
    """
    _checks.probability("confidence", confidence)
    keys = list(dict.fromkeys(_inputs.names(by)))
    trials = _inputs.table_of(table, [column, *keys])
    own = [*_STATISTICS, *["covers"] * is_recorded(trials)]
    if clashes := [name for name in keys if name in own]:
        raise SettingsError(f"The summary has its own column {clashes[0]!r}. Rename yours.")
    if len(trials) and not pd.api.types.is_numeric_dtype(trials[column]):
        raise SettingsError(f"Column {column!r} does not hold numbers. Pass it in `by` instead.")

    groups: Any = trials.groupby(keys, dropna=False, observed=True) if keys else [((), trials)]
    rows = [
        dict(zip(keys, key, strict=True)) | _statistics(group, column, confidence)
        for key, group in groups
    ]
    return pd.DataFrame(rows, columns=[*keys, *own])


def _statistics(group: Any, column: str, confidence: float) -> dict[str, Any]:
    finished = _inputs.finished_trials(group)
    found = mean_of(finished, column, confidence)
    counts = found.count, int(finished[column].count()), len(group) - len(finished)
    numbers = found.value, found.low, found.high, found.se, *counts
    return dict(zip(_STATISTICS, numbers, strict=True), covers=covers(finished, column))
