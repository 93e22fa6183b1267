"""A sweep's table reduced to means with intervals."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from tempgen_jax import stats


def summary(results: Any, column: str, by: str | Sequence[str], confidence: float) -> pd.DataFrame:
    """As `Results.summary`."""
    return stats.summarise(results.table, column, by, confidence)
