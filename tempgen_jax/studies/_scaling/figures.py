"""The AR(1) figures of the paper, under its numbers."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

import tempgen_jax as tg
from tempgen_jax.reporting import guide
from tempgen_jax.studies._scaling.claims import (
    CALIBRATION,
    DEPTH_AT,
    FIXED,
    MATCHED,
    RANGE,
    RANGE_AT,
    RATIO_LIMIT,
    STEPS,
    THEORY,
)

_LABELS = {
    "n_eff": "N_eff (effective training samples)",
    "n": "N (training samples)",
    "depth": "depth D",
    "abs_gap": "absolute gap",
    "ratio": "gap / bound_v1",
    "l21_sum": "summed l2,1 norm",
    "value": "clipped loss",
}


def figures(tables: Mapping[str, Any]) -> dict[str, tuple[Any, str]]:
    """Each figure by its file name, with its caption."""
    matched, fixed, steps = tables[MATCHED], tables[FIXED], tables[STEPS]
    both = pd.concat([matched[matched["rho"].isin(steps["rho"])], steps])
    return {
        "figure-2-ratio-by-n-eff": (
            _ratio(matched),
            "The paper's figure 2: the gap over its reference curve bound_v1, which is no valid "
            "bound, over all depths. Dashed lines are the fitted power laws.",
        ),
        "gap-by-n-eff": (
            _panels(both, "rho", "n_eff", "arm"),
            "The gap itself, over all depths. At equal epochs a longer series gets more steps. "
            "At equal steps it gets fewer epochs.",
        ),
        "figure-3-gap-by-depth": (
            _depth(matched[matched["n_eff"] == DEPTH_AT]),
            f"The paper's figure 3: the gap against depth at N_eff {DEPTH_AT:,}. The sqrt(D) line "
            "starts at the mean gap of the shallowest model.",
        ),
        "figure-7-norm-by-depth": (
            _curves(fixed, "depth", "l21_sum", "n", log=False),
            "The paper's figure 7: the layers' l2,1 norms, summed, at each N and over all rho.",
        ),
        "figure-11-ratio-by-n-eff-and-depth": (
            _curves(matched, "n_eff", "ratio", "depth"),
            "The paper's figure 11: the ratio of figure 2 at each depth, over all rho.",
        ),
        "fixed-n-grid": (
            _fixed(fixed),
            f"The fixed-N grid. The grey bar is the published range at N {RANGE_AT:,}.",
        ),
        "gap-and-bound": (
            _bound(fixed),
            "The gap in the loss min(1, err²/4), and the bound with its constants, on the fixed-N "
            "grid over all rho. Trials with too few anchors have no bound. Above 1 it is vacuous.",
        ),
        "calibration": (
            _calibration(matched),
            "The paper's calibration: each cell of the matched grid against sqrt(D p ln N / N).",
        ),
    }


def _curves(table: Any, x: str, y: str, by: str, log: bool = True, ax: Any = None) -> Any:
    """A log axis spans the means: an interval that reaches 0 runs off its lower edge."""
    ax = tg.plot.curves(table, x, y, by=by, log=log, ax=ax)
    if ax.get_yscale() == "log":
        means = np.concatenate([line.get_ydata() for line in ax.lines])
        ax.set_ylim(np.nanmin(means) / 2, np.nanmax(means) * 2)
    ax.set(xlabel=_LABELS[x], ylabel=f"{_LABELS[y]} (mean, 95% interval)")
    return ax


def _panels(table: Any, each: str, x: str, by: str) -> Any:
    """The gap in a panel for each value of `each`, on one scale."""
    parts = list(table.groupby(each))
    rows = -(-len(parts) // 2)
    figure: Any = tg.plot.figure(7, 1 + 2.6 * rows).figure
    figure.clear()
    for index, (value, part) in enumerate(parts):
        ax = _curves(part, x, "abs_gap", by, ax=figure.add_subplot(rows, 2, index + 1))
        ax.set(title=f"{each} {value}", ylabel="")
        ax.spines[["top", "right"]].set_visible(False)
        ax.tick_params(labelsize="small")
        ax.get_legend().remove()
    limits = [ax.get_ylim() for ax in figure.axes]
    for ax in figure.axes:
        ax.set_ylim(np.min(limits), np.max(limits))
    figure.supylabel(f"{_LABELS['abs_gap']} (mean, 95% interval)", fontsize="medium")
    entries = figure.axes[0].get_legend_handles_labels()
    figure.legend(*entries, loc="outside upper center", ncols=4, frameon=False, fontsize="small")
    return figure


def _ratio(table: Any) -> Any:
    ax, sizes = _curves(table, "n_eff", "ratio", "rho"), np.unique(table["n_eff"])
    lines = list(ax.lines)
    for line, (rho, part) in zip(lines, table.groupby("rho"), strict=True):
        fit = tg.power_law("n_eff", "ratio", part)
        ax.plot(sizes, fit.scale * sizes**fit.exponent.value, "--", color=line.get_color(), lw=1)
        line.set(label=f"rho {rho}, slope {fit.exponent.value:.2f}", linestyle="")
    start = np.nanmean([line.get_ydata()[0] for line in lines])
    guide(ax, sizes, start * (sizes / sizes[0]) ** THEORY, f"N_eff^{THEORY}", "-.")
    guide(ax, sizes, np.full(len(sizes), RATIO_LIMIT), f"published limit, {RATIO_LIMIT}", ":")
    ax.set_ylim(top=max(ax.get_ylim()[1], 1.5 * RATIO_LIMIT))
    return ax


def _depth(table: Any) -> Any:
    ax, means = _curves(table, "depth", "abs_gap", "rho", False), table.groupby("depth")["abs_gap"]
    depths = np.linspace(table["depth"].min(), table["depth"].max())
    guide(ax, depths, means.mean().iloc[0] * np.sqrt(depths / depths[0]), "sqrt(D)", "--")
    return ax


def _fixed(table: Any) -> Any:
    figure = _panels(table, "depth", "n", "rho")
    for ax in figure.axes:
        ax.vlines(RANGE_AT, *RANGE, color="#bbbbbb", linewidth=8, zorder=1)
        ax.set_ylim(bottom=min(ax.get_ylim()[0], RANGE[0] / 1.5))
    return figure


def _bound(table: Any) -> Any:
    """Depths are kept apart, since their bounds differ by many powers of ten."""
    ax = _curves(table.assign(value=table["gap_bound"]), "n", "value", "depth")
    for line, (_, part) in zip(list(ax.lines), table.groupby("depth"), strict=True):
        gaps, colour = tg.stats.summarise(part, "gap_clipped", "n"), line.get_color()
        style = {"color": colour, "marker": line.get_marker(), "fillstyle": "none"}
        ax.plot(gaps["n"], gaps["mean"], linestyle="--", **style)
        ax.vlines(gaps["n"], gaps["low"], gaps["high"], color=colour, alpha=0.7)
    guide(ax, [], [], "bound", "-")
    guide(ax, [], [], "gap", "--")
    guide(ax, [table["n"].min(), table["n"].max()], [1, 1], "largest possible gap", ":")
    means = np.concatenate([line.get_ydata() for line in ax.lines])
    ax.set(yscale="log", ylim=(means[means > 0].min() / 5, np.nanmax(means) * 5))
    return ax


def _calibration(table: Any) -> Any:
    ax = tg.plot.curves(table, "rate", "abs_gap", by="depth")
    for line in ax.lines:
        line.set(linestyle="", markersize=4)
    fit = tg.stats.line("rate", "abs_gap", table)
    ends = np.array([table["rate"].min(), table["rate"].max()])
    guide(ax, ends, fit.slope.value * ends + fit.intercept.value, "fitted", "--")
    guide(ax, ends, np.polyval(CALIBRATION, ends), "published", ":")
    ax.set(xscale="linear", xlabel="sqrt(D p ln N / N)")
    ax.set_ylabel(f"{_LABELS['abs_gap']} (mean, 95% interval)")
    return ax
