"""The mean of a dependent series, with an approximate interval."""

import warnings

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from tempgen_jax import _checks
from tempgen_jax._arrays import as_numbers
from tempgen_jax.caveats import Cause, Caveat
from tempgen_jax.errors import DataError, TempgenWarning
from tempgen_jax.stats._intervals import Estimate
from tempgen_jax.stats._units import by_unit
from tempgen_jax.stats._verdicts.columns import checked
from tempgen_jax.stats._verdicts.intervals import heavy_skew, loss_interval
from tempgen_jax.stats._verdicts.ranking import counted
from tempgen_jax.stats._verdicts.summary import FEWEST_WINDOWS, LossSummary

_HEAVY = 0.4  # the skewness of the mean


def mean_over_time(values: ArrayLike, horizon: int = 1, confidence: float = 0.95) -> Estimate:
    """The mean of a dependent series, with an approximate confidence interval.

    The interval is for the mean under conditions like those of these steps. Up to 48 slow cosines
    show how persistent the series is, and so give a standard error and its degrees of freedom.
    If no value is negative, the interval reaches further up than down, as skewed losses need.

    It needs a finite variance, and a `TempgenWarning` says when a few steps decide the mean. For
    a guarantee, see `tg.monitor`.

    Args:
        values: One value for each step, oldest first. NaN is left out, and `count` says how many
            steps remain. With the shape (seeds, time), the half-width over seeds, with its own t
            quantile, is added in quadrature. Pandas rows that share a time, or a record of
            `Results.losses`, are averaged first, and count as one step.
        horizon: How many steps ahead the forecasts were made, if these are their losses.
        confidence: The coverage of the interval.

    Raises:
        DataError: A value is infinite, all are equal, or there are fewer than 3 times `horizon`.

    Example:
        >>> from tempgen_jax import stats
        >>> found = stats.mean_over_time([(i * i % 101) / 101 - 0.45 for i in range(1, 201)])
        >>> print(f"{found.value:.3f} ({found.low:.3f} to {found.high:.3f}), se {found.se:.4f}")
        0.050 (-0.016 to 0.116), se 0.0293

    References:
        Lazarus, Lewis, Stock and Watson (2018). For seeds and time together, Banerjee (1961).
    """
    horizon = _checks.whole("horizon", horizon)
    confidence = _checks.probability("confidence", confidence)
    array = as_numbers(values, "values", ["time", "seeds time"])
    units = by_unit(values, horizon)
    if units.losses is not values:
        array = as_numbers(units.losses, "values", ["time", "seeds time"])
    # One column, as `tg.read` gives, or a table whose index says that time runs down it.
    if array.shape[1:] == (1,) or (isinstance(values, pd.DataFrame) and units.unit != "step"):
        array = array.T
    [array] = checked({"values": np.atleast_2d(array)}, "seeds time")[0].values()
    if (steps := array.shape[1]) < FEWEST_WINDOWS * units.horizon:
        raise DataError(
            f"An interval over time at horizon {horizon:,} needs at least "
            f"{counted(FEWEST_WINDOWS * units.horizon, units.unit)}, and there are {steps:,}. "
            "Score a longer period, with one row for each step."
        )
    if array.min() == array.max():
        raise DataError(
            f"Every value is {array.min():g}, so they say nothing of how far their mean may be "
            "off. For a loss with limits, tg.monitor gives an interval."
        )
    summary = LossSummary.of(array, units.horizon)
    if abs(skew := float(heavy_skew(summary))) > _HEAVY:
        text = (
            f"Too heavy-tailed: a few {units.unit}s decide the mean of the values, so its interval "
            "may be too narrow. Use an absolute or a capped loss."
        )
        warnings.warn(Caveat(text, Cause.HEAVY_TAILS, skewness=skew), TempgenWarning, stacklevel=2)
    value, low, high, se = map(float, loss_interval(summary, confidence))
    return Estimate(value, low, high, se, steps)
