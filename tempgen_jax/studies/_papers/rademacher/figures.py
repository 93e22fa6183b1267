"""The figures of `rademacher`."""

from typing import Any

from matplotlib.ticker import PercentFormatter

import tempgen_jax as tg
from tempgen_jax.reporting import BLUE, GREY, legend_above, show
from tempgen_jax.studies._papers.rademacher.trial import AXES, DEEP

AXIS_WORDS = {
    "n": "number of points n",
    "dimension": "dimension of the points",
    "width": "width (units)",
    "depth": "depth (hidden layers)",
}


def shares_figure(shares: Any) -> tuple[Any, str]:
    """A row for each class, with a mark for each of its settings."""
    ax = tg.plot.figure(6.0, 2.8)
    for place, found in enumerate(shares.values()):
        values, label = [share.value for share in found], "" if place else "one setting"
        ax.plot(values, [place] * len(values), "o", color=BLUE, fillstyle="none", label=label)
    ax.axvline(1, color=GREY, linestyle="--", linewidth=1, label="the bound")
    ax.set_yticks(range(len(shares)), list(shares))
    ax.set_xlim(left=0)
    ax.set(ylim=(len(shares) - 0.5, -0.5), xlabel="estimate as a share of the smallest bound")
    ax.xaxis.set_major_formatter(PercentFormatter(1.0, decimals=0))
    legend_above(ax, 2)
    return ax, "The mean over seeds at each number of points, dimension, width and depth."


def figure(name: str, axis: str, part: Any) -> tuple[Any, str]:
    """One class along one axis."""
    titles = {"estimate": part["label"].iloc[0], "bound": "upper bound"}
    if name == DEEP:
        titles |= {"bound": "upper bound, Golowich", "neyshabur": "upper bound, Neyshabur"}
    long = part.rename(columns=titles).melt([axis, "seed"], list(titles.values()), "curve")
    ax = tg.plot.figure()
    ax.set_xscale("log")
    tg.plot.curves(long, axis, "value", by="curve", log=True, ax=ax)
    ax.set(xlabel=AXIS_WORDS[axis], ylabel="Rademacher complexity\n(mean, 95% interval)")
    held = {other: int(part[other].iloc[0]) for other in AXES[name] if other != axis}
    return ax, f"The {name} class as {axis} varies, at {show(held)}."
