"""How long a window pays: chosen on validation, and then measured on the test period."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from tempgen_jax.stats._gaps.evidence import Evidence, error_between_fits
from tempgen_jax.stats._verdicts.intervals import pair_interval
from tempgen_jax.stats._verdicts.noise import Noise

COLUMNS = ["window", "validation_loss", "loss", "ratio", "ratio_low", "ratio_high", "own", "chosen"]
_AS_GOOD = 0.01  # of the lowest validation loss
_CHANCE = 2  # standard errors


def compare_windows(
    validation: Mapping[int, np.ndarray],
    held: Evidence,
    losses: Mapping[int, np.ndarray],
    test: Evidence,
    own: int,
    confidence: float = 0.95,
) -> pd.DataFrame:
    """A row for each window, with its test loss over that of the model's `own`.

    The shortest is chosen that validation does not show to be worse than the best.
    """
    seen, base = {w: held.summary(x) for w, x in validation.items()}, test.summary(losses[own])
    best = min(seen.values(), key=lambda one: float(one.value))

    def is_as_good(window: int) -> bool:
        behind = seen[window] - best
        error = np.hypot(np.nan_to_num(error_between_fits(behind)[0]), Noise.of(behind).errors[1])
        return bool(behind.value <= max(_AS_GOOD * abs(best.value), _CHANCE * error))

    rows, chosen = [], min(filter(is_as_good, seen))
    for window in sorted(losses):
        ratios = map(float, pair_interval(test.summary(losses[window]), base, confidence)[:3])
        means = float(seen[window].value), losses[window].mean()
        rows.append([window, *means, *ratios, window == own, window == chosen])
    return pd.DataFrame(rows, columns=COLUMNS)
