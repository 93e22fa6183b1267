"""How long a window pays: chosen on validation, and then measured on the test period."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from tempgen_jax.stats._gaps.evidence import Evidence
from tempgen_jax.stats._verdicts.intervals import pair_interval

COLUMNS = ["window", "validation_loss", "loss", "ratio", "ratio_low", "ratio_high", "own", "chosen"]
_AS_GOOD = 0.01  # of the lowest validation loss


def compare_windows(
    validation: Mapping[int, float],
    losses: Mapping[int, np.ndarray],
    own: int,
    test: Evidence,
    confidence: float = 0.95,
) -> pd.DataFrame:
    """A row for each window, with its test loss over that of the model's `own`.

    The shortest that is about as good as any on validation is chosen.
    """
    best, base = min(validation.values()), test.summary(losses[own])
    chosen = min(w for w, loss in validation.items() if loss <= best + _AS_GOOD * abs(best))
    rows = []
    for window in sorted(losses):
        ratios = map(float, pair_interval(test.summary(losses[window]), base, confidence)[:3])
        marks = window == own, window == chosen
        rows.append([window, validation[window], losses[window].mean(), *ratios, *marks])
    return pd.DataFrame(rows, columns=COLUMNS)
