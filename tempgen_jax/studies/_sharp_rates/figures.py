"""The figure of one case of `sharp-rates`."""

from typing import Any

import tempgen_jax as tg
from tempgen_jax.reporting import GREY, legend_above

ARMS = {False: "one trajectory", True: "independent samples"}


def figure(cell: Any) -> Any:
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
