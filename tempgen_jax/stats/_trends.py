"""Power laws and straight lines through the means over seeds, with jackknife intervals."""

import dataclasses
import math
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from tempgen_jax._display import displayed
from tempgen_jax.errors import DataError
from tempgen_jax.stats._inputs import Trials, numbers, table_of
from tempgen_jax.stats._intervals import Estimate, mean


@displayed
@dataclasses.dataclass(frozen=True)
class PowerLaw:
    """The fit y = scale * x^exponent. Made by `power_law`.

    Attributes:
        exponent: With its interval over seeds.
        scale: The fitted y at x = 1.
        note: Why the exponent or its interval is missing or unbounded. Otherwise empty.

    Example:
        >>> import tempgen_jax as tg
        >>> fit = tg.power_law([100, 400], [[0.9, 0.45], [1.1, 0.55]])
        >>> round(fit.scale * 1600**fit.exponent.value, 2)  # the gap to expect at 1,600
        0.25
        >>> tg.power_law([1, 2], [[1.0, -0.5], [1.0, 0.1]]).note
        'No power law fits: the mean is zero or negative at 2.'
    """

    exponent: Estimate
    scale: float
    note: str = ""


@displayed
@dataclasses.dataclass(frozen=True)
class Line:
    """The fit y = slope * x + intercept, each with its interval over seeds. Made by `line`.

    Example:
        >>> from tempgen_jax import stats
        >>> fit = stats.line([2, 4, 6], [[5.0, 7.2, 9.0], [4.8, 6.8, 9.2], [5.2, 7.0, 8.8]])
        >>> round(fit.slope.value * 8 + fit.intercept.value, 2)  # the mean to expect at 8
        11.0
        >>> fit.slope.low > 0  # the rise stands out of the noise between seeds
        True
    """

    slope: Estimate
    intercept: Estimate


def power_law(
    x: ArrayLike | str, y: ArrayLike | str, data: Trials | None = None, *, confidence: float = 0.95
) -> PowerLaw:
    """The exponent b of mean(y) ~ x^b, with a t interval over seeds.

    It is the least-squares slope of ln mean(y) on ln x. The means over seeds come before the
    logarithm, so single values may be zero or negative, as signed gaps are. None is dropped or
    made absolute, which would bias the exponent. The standard error is the jackknife's, leaving
    out one seed at a time.

    If a *mean* is zero or negative, the exponent is NaN. If that happens only once a seed is left
    out, the interval is unbounded. `note` says which.

    Args:
        x: Positive values, at least two of them distinct. With `data`, a column's name.
        y: A row per seed and a column per x, or one seed's values. With `data`, a column's name.
            NaN is left out, and values of one seed at one x are averaged.
        data: A sweep's `Results`, or a table with a `seed` column. Diverged trials are left out.
        confidence: The coverage of the interval.

    Example:
        >>> import tempgen_jax as tg
        >>> gaps = [[0.9, 0.52, 0.24], [1.0, 0.48, 0.25], [1.1, 0.5, 0.26]]
        >>> found = tg.power_law([100, 400, 1600], gaps).exponent
        >>> round(found.value, 2), round(found.low, 2), round(found.high, 2)
        (-0.5, -0.55, -0.45)

    References:
        Efron and Tibshirani (1993).
    """
    places, means = _means(x, y, data)
    if places[0] <= 0:
        raise DataError(f"A power law needs x above 0, not {places[0]:g}. Use stats.line.")
    slopes, intercepts = _fits(np.log(places), np.log(np.where(means > 0, means, np.nan)))
    exponent, note = _jackknife(slopes, confidence), ""
    if (low := (means <= 0).any(axis=0)).any():
        if (means[0] <= 0).any():
            note = (
                f"No power law fits: the mean is zero or negative at {_at(places, means[0] <= 0)}."
            )
        else:
            exponent = dataclasses.replace(exponent, low=-math.inf, high=math.inf, se=math.inf)
            note = f"One seed decides the sign of the mean at {_at(places, low)}. Use more seeds."
    elif (few := np.isnan(means).any(axis=0)).any():
        note = f"There is no interval: fewer than two seeds have a value at {_at(places, few)}."
    with np.errstate(over="ignore"):
        return PowerLaw(exponent, float(np.exp(intercepts[0])), note)


def line(
    x: ArrayLike | str, y: ArrayLike | str, data: Trials | None = None, *, confidence: float = 0.95
) -> Line:
    """The least-squares line of mean(y) on x, with t intervals over seeds.

    When every seed has every x, the intervals are those of the seeds' own slopes and intercepts.

    Args:
        x: At least two distinct values. With `data`, a column's name.
        y: As in `power_law`.
        data: As in `power_law`.
        confidence: The coverage of the intervals.

    Example:
        >>> from tempgen_jax import stats
        >>> found = stats.line([2, 4], [[1.0, 3.0], [0.0, 4.0], [2.0, 8.0]]).slope
        >>> round(found.value, 2), round(found.low, 2), round(found.high, 2)
        (2.0, -0.48, 4.48)
    """
    return Line(*(_jackknife(fits, confidence) for fits in _fits(*_means(x, y, data))))


def _means(x: Any, y: Any, data: Any) -> tuple[np.ndarray, np.ndarray]:
    """The distinct x, and the means there: over all seeds, then without each seed in turn."""
    seeds, x, y = _from_arrays(x, y) if data is None else _from_table(x, y, data)
    if not np.isfinite(x).all() or np.isinf(y).any():
        raise DataError("x must be finite, and y finite or NaN. Leave out the other rows.")
    if np.unique(x).size < 2:
        raise DataError(f"A fit needs at least two distinct values of x, not {np.unique(x).size}.")
    entries: Any = pd.Series(y).groupby([seeds, x]).mean()
    places = np.unique(x)
    values = entries.unstack().dropna(how="all").reindex(columns=places).to_numpy(float)
    seen, values = ~np.isnan(values), np.nan_to_num(values)
    sums = np.vstack([values.sum(axis=0), values.sum(axis=0) - values])
    counts = np.vstack([seen.sum(axis=0), seen.sum(axis=0) - seen])
    return places, sums / np.where(counts > 0, counts, np.nan)


def _from_arrays(x: Any, y: Any) -> tuple[np.ndarray, ...]:
    named = isinstance(x, str) or isinstance(y, str)
    fix = "To name a column, pass the table as data." if named else ""
    x, y = numbers("x", x, fix), np.atleast_2d(numbers("y", y, fix))
    if x.ndim != 1 or y.ndim != 2 or y.shape[1] != x.size:
        raise DataError(
            f"x has the shape {x.shape} and y {y.shape}. Give y a row per seed, and a column per x."
        )
    return np.repeat(np.arange(len(y)), x.size), np.tile(x, len(y)), y.ravel()


def _from_table(x: Any, y: Any, data: Any) -> tuple[np.ndarray, ...]:
    table = table_of(data, [x, y], 'The column names come first: power_law("n", "gap", results).')
    values = numbers(f"Column {y!r}", table[y])
    if "status" in table:
        values = np.where(table["status"] == "ok", values, np.nan)
    return np.asarray(table["seed"]), numbers(f"Column {x!r}", table[x]), values


def _fits(x: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    centred = x - x.mean()
    slopes = (rows * centred).sum(axis=1) / (centred**2).sum()
    return slopes, rows.mean(axis=1) - slopes * x.mean()


def _jackknife(fits: np.ndarray, confidence: float) -> Estimate:
    """From the fit to all seeds, followed by the fit without each."""
    value, count = float(fits[0]), len(fits) - 1
    # Tukey's pseudo-values, up to a shift: their standard error is the jackknife's.
    spread = mean((count - 1) * (value - fits[1:]), confidence)
    if spread.count < count:
        return Estimate(value, math.nan, math.nan, math.nan, count)
    half = (spread.high - spread.low) / 2
    return Estimate(value, value - half, value + half, spread.se, count)


def _at(places: np.ndarray, chosen: Any) -> str:
    return ", ".join(f"{place:g}" for place in places[chosen])
