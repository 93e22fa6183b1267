"""The figures of `certificates`."""

from typing import Any

import tempgen_jax as tg
from tempgen_jax.reporting import BLUE, GREY, legend_above
from tempgen_jax.studies._papers.certificates.names import TRAINING_ROWS, name_of, setting
from tempgen_jax.studies._papers.certificates.trial import (
    BLOCKING,
    DATA_FREE,
    GAUSSIAN,
    HOEFFDING,
    MARTINGALE,
    MONITOR,
    ONLINE,
    PAC_BAYES,
    PAPER,
)

_CHIEF = (MONITOR, MARTINGALE, GAUSSIAN, BLOCKING, PAC_BAYES, ONLINE, "path", "counting", PAPER)
_CURVES = (MONITOR, GAUSSIAN, BLOCKING, HOEFFDING, PAC_BAYES, DATA_FREE, ONLINE)
_RISK = "risk of the clipped loss"
_STAR = "A star marks one that is no guarantee of the true risk."


def figures(table: Any, rho: float, n: int) -> dict[str, tuple[Any, str]]:
    given = table.dropna(subset="bound")
    names = given["method"].map(name_of)
    given = given.assign(name=names.where(given["certified"], names + "*"))
    reference = given[(given["rho"] == rho) & (given["n"] == n)]
    vacuous = reference.groupby("method")["bound"].transform("median") >= 1
    parts = {
        "bounds": ("main", reference[reference["method"].isin(_CHIEF)]),
        "nonvacuous": ("nonvacuous", reference[~vacuous]),
        "vacuous": ("vacuous", reference[vacuous]),
    }
    found = {
        file: (
            _rows(part),
            f"The {kind} bounds at {setting(rho, n)}, each beside the true risk of the predictor "
            f"that it is about. {_STAR}"
            + f" {TRAINING_ROWS}"
            * bool((part["method"] == MARTINGALE).any()),
        )
        for file, (kind, part) in parts.items()
        if len(part)
    }
    same = (
        f"The true risk is that of the held-out model. {_STAR} The notes name any predictor that "
        "has not learnt."
    )
    return found | {
        "length": (_curves(given[given["rho"] == rho], "n"), f"Bounds at rho {rho}. {same}"),
        "dependence": (_curves(given[given["n"] == n], "rho"), f"Bounds at n {n:,}. {same}"),
    }


def _rows(part: Any) -> Any:
    """Medians and ranges, since a norm bound is too skewed over seeds for a mean's interval."""
    groups = part.groupby("name")
    bounds = groups["bound"].agg(["median", "min", "max"]).sort_values("median")
    places, risks = range(len(bounds)), groups["true_risk"].median()[bounds.index]
    ax = tg.plot.figure(6.5, 1.4 + 0.28 * len(bounds))
    ax.plot(bounds["median"].to_numpy(), places, "o", color=BLUE, markersize=5, label="bound")
    ax.hlines(places, bounds["min"], bounds["max"], color=BLUE)
    ax.plot(risks.to_numpy(), places, "D", color=GREY, fillstyle="none", label="true risk")
    ax.axvline(part["trivial_risk"].mean(), color=GREY, ls="--", lw=1, label="predicting zero")
    if bounds["median"].max() >= 1:
        ax.set_xscale("log")
        right = ax.get_xlim()[1]
        ax.axvspan(1, right, color="#eeeeee", zorder=0, label="vacuous")
        ax.set_xlim(right=right)
    ax.set_yticks(places, bounds.index)
    ax.set(xlabel=f"{_RISK} (median and range over seeds)", ylim=(len(bounds) - 0.5, -0.5))
    legend_above(ax, 2)
    return ax


def _curves(table: Any, x: str) -> Any:
    ax = tg.plot.figure(6.5, 4.6)
    means = table[table["method"] == GAUSSIAN].groupby(x)[["true_risk", "trivial_risk"]].mean()
    ax.plot(means["true_risk"], color="black", linewidth=1, label="true risk")
    ax.plot(means["trivial_risk"], color=GREY, linestyle="--", label="predicting zero")
    tg.plot.curves(table[table["method"].isin(_CURVES)], x, "bound", by="name", ax=ax)
    if x == "n":
        ax.set_xlabel("length of the series n (time steps)")
    else:
        ax.set_xticks(ticks := [0.2, 0.4, 0.6, 0.8, 1], map(str, ticks))  # 0.95 and 0.99 collide
    ax.set_ylabel(f"{_RISK}\n(mean, 95% interval over seeds)")
    ax.set_ylim(bottom=0)
    legend_above(ax, 2)
    return ax
