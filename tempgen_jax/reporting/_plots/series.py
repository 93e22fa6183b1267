"""The plots of a recording behind `tg.plot`: its values and its autocorrelation."""

import math

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, StrMethodFormatter
from numpy.typing import ArrayLike

from tempgen_jax.data import Series
from tempgen_jax.mixing import Diagnosis, diagnose
from tempgen_jax.reporting._plots.style import (
    COLOURS,
    DASHES,
    GREY,
    ORANGE,
    canvas,
    finish,
    literal,
)

_BINS = 1000  # about one for each pixel
_LEAST_LAG = 40
_Z = 1.959964


def series(series: ArrayLike, ax: Axes | None = None) -> Axes:
    """The values after preprocessing, with a mark under each run of missing rows.

    Above 4,000 rows, each of about 1,000 bins is drawn from its least value to its greatest,
    so no spike is lost. Time is in seconds if the rate is 1 Hz or more, and otherwise in rows.

    Args:
        series: A `Series`, or an array of shape (time,) or (time, channels).
        ax: The axis to draw on. Default: a new figure.

    Example:
        >>> import tempgen_jax as tg
        >>> ax = tg.plot.series(tg.Series([3, 1, 4], names="level", rate=2))
        >>> ax.lines[0].get_xdata().tolist(), ax.get_ylabel()
        ([0.0, 0.5, 1.0], 'level')
    """
    prepared = _prepared(series)
    values, names = prepared.values, prepared.names
    rate = prepared.rate if prepared.rate and prepared.rate >= 1 else None
    size = 1 if len(values) <= 4 * _BINS else math.ceil(len(values) / _BINS)
    starts = np.arange(0, len(values), size)
    # The line breaks at a row between two records, which takes no room.
    places = (starts - np.searchsorted(prepared.starts[1:], starts, side="right")) / (rate or 1)
    ax = canvas(ax, 7.5, 3)
    for index, column in enumerate(values.T):
        colour, dashes = COLOURS[index % len(COLOURS)], DASHES[index % len(DASHES)]
        label = literal(names[index]) if len(names) > 1 else ""
        if size > 1:
            low, high = np.fmin.reduceat(column, starts), np.fmax.reduceat(column, starts)
            alpha = 0.6 if label else 1
            ax.fill_between(places, low, high, color=colour, alpha=alpha, lw=0.6, label=label)
        else:
            # A line does not show a value with no observed neighbour.
            seen = np.pad(~np.isnan(column), 1)
            alone = seen[1:-1] & ~seen[:-2] & ~seen[2:]
            dots = {"marker": ".", "markevery": alone} if alone.any() else {}
            ax.plot(places, column, color=colour, ls=dashes, lw=0.9, label=label, **dots)
    missing = np.asarray(np.isnan(values).any(axis=1))
    missing[list(prepared.starts[1:])] = False  # these rows only stand between records
    holes = np.logical_or.reduceat(missing, starts)
    if holes.any():
        foot = ax.get_xaxis_transform()
        ax.vlines(places[holes], 0, 0.03, transform=foot, color=GREY, lw=1, label="missing")
    ax.margins(x=0.01)
    ax.xaxis.set_major_locator(MaxNLocator(6, integer=rate is None, steps=[1, 2, 5, 10]))
    ax.xaxis.set_major_formatter(StrMethodFormatter("{x:,.10g}"))
    records = f", over {len(prepared.starts):,} records end to end" * (len(prepared.starts) > 1)
    ax.set_xlabel(("row" if rate is None else "time (s)") + records)
    ax.set_ylabel(literal(names[0], 30) if len(names) == 1 else "value")
    return finish(ax, "y")


def autocorrelation(series: ArrayLike, ax: Axes | None = None) -> Axes:
    """The autocorrelation after preprocessing, until it has died away or shown its cycle.

    The band at lag k is Bartlett's, +-1.96 sqrt((1 + 2 sum_{0<j<k} rho(j)^2) / n): where 95% of
    estimates would fall if the correlation had ended before k.

    Args:
        series: A `Series`, or an array of shape (time,) or (time, channels).
        ax: The axis to draw on. Default: a new figure.

    Example:
        >>> import tempgen_jax as tg
        >>> tg.plot.autocorrelation([1, 2, 3, 4]).lines[0].get_ydata().round(2).tolist()
        [1.0, 0.25]
    """
    prepared = _prepared(series)
    rows = diagnose(series if isinstance(series, Series) else prepared)
    curves = [(_last_lag(one), one.period, one.moments.rho, _band(one)) for one in rows]
    last = max(lag for lag, *_ in curves)
    several = len(curves) > 1
    ax = canvas(ax, 7.5, 3)
    for index, (_, period, rho, band) in enumerate(curves):
        colour, dashes = COLOURS[index % len(COLOURS)], DASHES[index % len(DASHES)]
        lags = np.arange(min(last + 1, rho.size))
        label = literal(prepared.names[index]) if several else ""
        marker = "." if last <= 2 * _LEAST_LAG else ""
        ax.plot(lags, rho[lags], color=colour, ls=dashes, marker=marker, lw=1.2, label=label)
        shown = lags[1 :: math.ceil(lags.size / _BINS)]
        label = "" if index else "95% noise band"
        ax.fill_between(shown, -band[shown], band[shown], color=colour, alpha=0.2, label=label)
        if period:
            seconds = (
                f" ({period / prepared.rate:.3g} s)" if prepared.rate and prepared.rate >= 1 else ""
            )
            label = f"cycle of {round(period, 1):,.10g} rows{seconds}"
            ax.axvline(period, color=colour if several else ORANGE, ls=":", label=label)
    ax.axhline(0, color=GREY, lw=0.6)
    ax.margins(x=0.01)
    ax.xaxis.set_major_locator(MaxNLocator(8, integer=True, steps=[1, 2, 5, 10]))
    ax.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    summed = f"\nof the sum of {len(prepared.starts):,} records" * prepared.concurrent
    ax.set(xlabel="lag (rows)", ylabel=f"autocorrelation{summed}")
    return finish(ax, "y")


def _prepared(x: ArrayLike) -> Series:
    if isinstance(x, Series):
        return x.prepared()
    name = getattr(x, "name", None)
    names = getattr(x, "columns", (name,) if isinstance(name, str) else ())
    return Series(x, tuple(names))  # pyright: ignore[reportArgumentType]


def _band(diagnosis: Diagnosis) -> np.ndarray:
    """Holes leave fewer pairs, which widens it."""
    moments = diagnosis.moments
    paired = np.where(moments.paired > 0, moments.paired, np.nan)
    return np.minimum(_Z * moments.noise / np.sqrt(paired), 1)


def _last_lag(diagnosis: Diagnosis) -> int:
    """The last lag worth drawing: three cycles, and twice the time to settle into the noise."""
    if diagnosis.period:
        return max(math.ceil(3.5 * diagnosis.period), _LEAST_LAG)
    clear = np.flatnonzero(np.abs(diagnosis.moments.rho) > 1.5 * _band(diagnosis))
    # The correlation has settled once it stays in the noise for as long as it took to get there.
    ends = np.diff(clear, append=np.inf) > np.maximum(clear, _LEAST_LAG)
    return max(2 * int(clear[ends][0]), _LEAST_LAG) if clear.size else _LEAST_LAG
