"""The figures of `sharp-rates`."""

from typing import Any

import numpy as np

import tempgen_jax as tg
from tempgen_jax.reporting import BLUE, GREY, ORANGE, legend_above

ARMS = {False: "one trajectory", True: "independent samples"}


def cost_figure(costs: Any) -> Any:
    """A row for each case: one trajectory's excess risk over that of independent samples."""
    ax, places = tg.plot.figure(6.5, 1.5 + 0.33 * len(costs)), np.arange(len(costs))
    value, low, high = np.array([(x.value, x.low, x.high) for x in costs["measured"]]).T
    ax.plot(value, places, "o", color=BLUE, markersize=5, label="measured")
    ax.hlines(places, low, high, color=BLUE)
    ax.plot(costs["limit"], places, "D", color="k", ms=9, fillstyle="none", label="exact limit")
    ax.plot(costs["blocking"], places, "x", color=ORANGE, label="what blocking suggests")
    ax.axvline(1, color=GREY, linestyle="--", linewidth=1, label="no cost")
    ax.set_yticks(places, costs["case"].str.replace("rho", r"$\rho$ ="))
    ax.set(xscale="log", ylim=(len(costs) - 0.5, -0.5))
    ax.set_xlabel("excess risk, one trajectory over independent\nsamples (95% interval)")
    legend_above(ax, 2)
    return ax


def figure(cell: Any) -> Any:
    """The excess risk of one case as n grows."""
    ax = tg.plot.figure(6.0, 4.4)
    named = cell.assign(data=cell["independent"].map(ARMS))
    tg.plot.curves(named, "n", "excess_risk", by="data", log=True, ax=ax)
    path = cell[~cell["independent"]].groupby("n")[["blocking", "limit", "predicted"]].mean()
    ax.plot(path["blocking"], color=GREY, linestyle="-.", label="blocking's deflated rate")
    ax.plot(path["limit"], color="black", linewidth=0.8, label="exact limit, one trajectory")
    ax.plot(path["predicted"], color="black", linestyle=":", label="predicted, one trajectory")
    ax.set(xlabel="training examples n", ylabel="excess risk (mean, 95% interval)")
    legend_above(ax, 2)
    return ax
