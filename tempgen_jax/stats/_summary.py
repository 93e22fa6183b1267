"""A table of trials reduced to means with intervals over seeds."""

from collections.abc import Iterable
from typing import Any

import pandas as pd

from tempgen_jax import _checks
from tempgen_jax.errors import SettingsError
from tempgen_jax.stats import _inputs
from tempgen_jax.stats._intervals import mean

_STATISTICS = ("mean", "low", "high", "se", "seeds", "trials", "diverged")


def summarise(
    table: Any, column: str, by: str | Iterable[str] = (), confidence: float = 0.95
) -> pd.DataFrame:
    """The mean of a column in each group, with a t interval over seeds.

    Trials that share a seed share their noise, so they are averaged first.

    Args:
        table: A sweep's `Results`, or a row per trial with a `seed` column. Rows whose `status`
            is not "ok" are left out and counted.
        column: The column to average. NaN is left out.
        by: The columns to group by. NaN is a key like any other.
        confidence: The coverage of the interval.

    Returns:
        A row per group, sorted by key, with the columns `*by`, `mean`, `low`, `high`, `se`,
        `seeds` and `trials` (how many were used), and `diverged`.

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
    table = _inputs.table_of(table, [column, *keys])
    if clashes := [name for name in keys if name in _STATISTICS]:
        raise SettingsError(f"The summary has its own column {clashes[0]!r}. Rename yours.")
    if len(table) and not pd.api.types.is_numeric_dtype(table[column]):
        raise SettingsError(f"Column {column!r} does not hold numbers. Pass it in `by` instead.")

    groups: Any = table.groupby(keys, dropna=False, observed=True) if keys else [((), table)]
    rows = [(*key, *_statistics(group, column, confidence)) for key, group in groups]
    return pd.DataFrame(rows, columns=[*keys, *_STATISTICS])


def _statistics(group: Any, column: str, confidence: float) -> tuple[float, ...]:
    finished = _inputs.finished_trials(group)
    values = finished[column].astype(float)
    found = mean(values.groupby(finished["seed"].to_numpy()).mean(), confidence)
    counts = found.count, int(values.count()), len(group) - len(finished)
    return found.value, found.low, found.high, found.se, *counts
