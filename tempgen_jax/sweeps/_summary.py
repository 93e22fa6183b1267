"""A sweep's table reduced to means with intervals."""

import warnings
from collections.abc import Sequence
from typing import Any

import pandas as pd

from tempgen_jax import stats
from tempgen_jax.errors import TempgenWarning
from tempgen_jax.stats import over_time


def summary(results: Any, column: str, by: str | Sequence[str], confidence: float) -> pd.DataFrame:
    """As `Results.summary`. A recording's test losses and gaps cover its test period too."""
    table = results.table
    if column not in over_time.TIMED or not over_time.is_recorded(table):
        return stats.summarise(table, column, by, confidence)
    stats.summarise(table.iloc[:0], column, by, confidence)  # refuse before any loss is read
    details = over_time.cosines_of(table, results._evidence)
    found = stats.summarise(over_time.with_cosines(table, details), column, by, confidence)
    for text in over_time.missing(table, details):
        warnings.warn(text, TempgenWarning, stacklevel=3)
    found.attrs["about"] = over_time.coverage(table, details)
    return found
