"""The plot of a confidence sequence."""

import math

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, StrMethodFormatter

from tempgen_jax.bounds import Monitor
from tempgen_jax.errors import SettingsError
from tempgen_jax.reporting._plots.style import BLUE, GREY, canvas, finish, literal

_BINS = 2000


def monitor(seen: Monitor, ax: Axes | None = None) -> Axes:
    """The mean loss so far, and the interval for the average risk so far, at each step.

    The vertical axis fits the last nine tenths of the steps, since the first intervals are wide.

    Args:
        seen: What `tg.monitor` returned.
        ax: The axis to draw on. Default: a new figure.

    Example:
        >>> import tempgen_jax as tg
        >>> ax = tg.plot.monitor(tg.monitor([1.0, 3.0, 9.0] * 100, horizon=1, cap=5))
        >>> ax.get_ylabel(), float(ax.lines[0].get_ydata()[-1])
        ('the loss, capped at 5', 3.0)
    """
    if not isinstance(seen, Monitor):
        raise SettingsError(f"Pass what tg.monitor returns, not a {type(seen).__name__}.")
    ax = canvas(ax, 7.5, 3.8)
    count = seen.mean.size
    starts = np.arange(0, count, math.ceil(count / _BINS))
    ends = np.append(starts[1:], count) - 1
    # Each bin is drawn at its widest, so that the band is never narrower than the truth.
    lower, upper = np.minimum.reduceat(seen.lower, starts), np.maximum.reduceat(seen.upper, starts)
    steps = seen.rows[ends] + 1
    ax.plot(steps, seen.mean[ends], color=BLUE, lw=1.4, label="mean so far")
    label = f"{100 * (1 - seen.delta):.10g}% {'interval' if seen.sides == 2 else 'upper bound'}"
    band = {"color": BLUE, "alpha": 0.2, "lw": 0, "step": "pre"}
    ax.fill_between(steps, lower, upper, label=f"{label} for the average risk so far", **band)

    late = slice(ends.size // 10, None)
    shown = [upper[late].max(), (lower if seen.sides == 2 else seen.mean[ends])[late].min()]
    if seen.null is not None:
        even = len(seen.names) == 2 and seen.null == 0
        label = "no difference" if even else f"tested: {seen.null:g}"
        ax.axhline(seen.null, color=GREY, ls="--", lw=1, label=label)
        shown.append(seen.null)
    margin = 0.1 * (max(shown) - min(shown))
    ax.set_ylim(min(shown) - margin, max(shown) + margin)
    ax.margins(x=0.01)
    ax.xaxis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 5, 10]))
    ax.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    capped = (
        "" if seen.cap is None else f", {'each ' * (len(seen.names) - 1)}capped at {seen.cap:g}"
    )
    ax.set(xlabel=seen.unit, ylabel=literal(" less ".join(seen.names) + capped, 36))
    return finish(ax, "y", "Holds at every step at once, and promises nothing of later steps", 3)
