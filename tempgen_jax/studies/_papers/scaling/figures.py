"""The figure that answers `scaling`, and the AR(1) figures of the paper under its numbers."""

from collections.abc import Mapping
from typing import Any

import numpy as np

import tempgen_jax as tg
from tempgen_jax.reporting import guide, label, legend_above
from tempgen_jax.studies._papers.scaling.claims import (
    CALIBRATION,
    DEPTH_AT,
    RANGE,
    RANGE_AT,
    RATIO_LIMIT,
    SLOPES,
    THEORY,
)
from tempgen_jax.studies._papers.scaling.trials import FIXED, MATCHED, STEPS

_LABELS = {
    "rate": r"$\sqrt{D\,p\,\ln N\,/\,N}$",
    "abs_gap": "absolute gap (squared error)",
    "gap_cv": "expected gap (squared error)",
    "ratio": "absolute gap over the bound at R = 1",
    "gap_bound": "clipped gap and its bound",
}
_BARS = "Bars are 95% intervals over seeds."


def figures(tables: Mapping[str, Any]) -> dict[str, tuple[Any, str]]:
    """Each figure by its file name, with its caption. The first shows the answer."""
    matched, fixed = tables[MATCHED], tables[FIXED]
    drawn = {
        "gap-by-n-eff": (
            _answer(matched),
            "The gap at each strength of dependence, rho. The noise floor is the gap of the best "
            "possible predictor, which is never trained.",
        ),
        "expected-gap-by-n-eff": (
            _finish(_panels(matched, "n_eff", "gap_cv")),
            "The gap without its sampling noise: the signed gap less the best predictor's.",
        ),
        "gap-at-equal-steps": (
            _finish(_panels(tables[STEPS], "n_eff", "abs_gap")),
            "The gap when every series gets the same number of steps, and so a longer one fewer "
            "epochs.",
        ),
        "figure-2-ratio-by-n-eff": (
            _ratio(matched),
            "The paper's figure 2: the gap over the formula of version 1 at R = 1, which is no "
            "valid bound, over all depths. The lines are fitted to all points.",
        ),
        "figure-3-gap-by-depth": (
            _depth(matched[matched["n_eff"] == DEPTH_AT]),
            f"The paper's figure 3: the gap against depth at N_eff {DEPTH_AT:,}. The square root "
            "starts at the mean gap of the shallowest model.",
        ),
        "figure-7-norm-by-depth": (
            _legend(_curves(fixed, "depth", "l21_sum", "n", log=False)),
            "The paper's figure 7: the layers' l2,1 norms, summed, at each N and over all rho.",
        ),
        "figure-11-ratio-by-n-eff-and-depth": (
            _limit(_curves(matched, "n_eff", "ratio", "depth"), matched),
            "The paper's figure 11: the ratio of figure 2 at each depth, over all rho.",
        ),
        "fixed-n-grid": (_fixed(fixed), "The gap on the fixed-N grid."),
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
    return {name: (figure, f"{caption} {_BARS}") for name, (figure, caption) in drawn.items()}


def _label(column: str) -> str:
    return _LABELS.get(column) or label(column)


def _curves(table: Any, x: str, y: str, by: str, log: bool = True, ax: Any = None) -> Any:
    """A log axis spans the means: an interval that reaches 0 runs off its lower edge."""
    ax = tg.plot.curves(table, x, y, by=by, log=log, ax=ax)
    for bars in ax.collections:
        bars.set(alpha=0.35, linewidth=1)
    if ax.get_yscale() == "log":
        _span([ax])
    ax.set(xlabel=_label(x), ylabel=_label(y))
    points = table.groupby([by, x]).agg({y: "mean", "learnt": "all"}).query("not learnt")
    if len(points):
        cross = {"marker": "x", "color": "black", "s": 45, "linewidths": 0.8, "zorder": 4}
        ax.scatter(points.reset_index()[x], points[y], label="no better than the mean", **cross)
    return ax


def _span(axes: list[Any]) -> None:
    """One scale for all `axes`, around their lines. It is logarithmic if they are positive."""
    values = np.concatenate([line.get_ydata() for ax in axes for line in ax.lines])
    low, high = np.nanmin(values), np.nanmax(values)
    for ax in axes:
        if low > 0:
            ax.set(yscale="log", ylim=(low / 1.6, high * 1.6))
        else:
            ax.set(yscale="linear", ylim=(low - 0.1 * (high - low), high + 0.1 * (high - low)))


def _hollow(line: Any) -> dict[str, Any]:
    """The style of a line that belongs to `line`."""
    return {"color": line.get_color(), "marker": line.get_marker(), "fillstyle": "none"}


def _legend(ax: Any) -> Any:
    legend_above(ax, 3)
    return ax


def _panels(table: Any, x: str, y: str) -> dict[float, Any]:
    """A panel for each rho, with a line for each depth."""
    parts, panels = list(table.groupby("rho")), {}
    columns = 3 if len(parts) == 3 else 2
    rows = -(-len(parts) // columns)
    figure: Any = tg.plot.figure(7.5, 1.3 + 1.8 * rows).figure
    figure.clear()
    for index, (rho, part) in enumerate(parts):
        ax = _curves(part, x, y, "depth", ax=figure.add_subplot(rows, columns, index + 1))
        if y == "abs_gap":
            floor = part.groupby(x)["floor"].mean()
            ax.plot(floor.index, floor.to_numpy(), "k--", linewidth=1.2, label="noise floor")
        ax.set(xlabel="", ylabel="")
        ax.set_title(f"rho {rho}", fontsize="medium")
        ax.spines[["top", "right"]].set_visible(False)
        ax.tick_params(labelsize="small")
        panels[rho] = ax
    figure.supxlabel(_label(x), fontsize="medium")
    figure.supylabel(_label(y), fontsize="medium")
    return panels


def _finish(panels: Mapping[float, Any]) -> Any:
    """The figure of `panels`, on one scale and under one legend."""
    axes, entries = list(panels.values()), {}
    _span(axes)
    for ax in axes:
        entries |= dict(zip(*reversed(ax.get_legend_handles_labels()), strict=True))
        ax.get_legend().remove()
    figure, above = axes[0].figure, {"loc": "outside upper center", "frameon": False}
    figure.legend(entries.values(), entries, ncols=4, fontsize="small", **above)
    return figure


def _answer(table: Any) -> Any:
    panels, sizes = _panels(table, "n_eff", "abs_gap"), np.unique(table["n_eff"])
    for rho in filter(SLOPES.__contains__, panels):
        start = panels[rho].lines[0].get_ydata()[0]
        guide(panels[rho], sizes, start * (sizes / sizes[0]) ** SLOPES[rho], "published rate", ":")
    return _finish(panels)


def _fixed(table: Any) -> Any:
    panels = _panels(table, "n", "abs_gap")
    for ax in panels.values():
        bar = {"color": "#cccccc", "linewidth": 8, "solid_capstyle": "butt", "zorder": 1}
        ax.plot([RANGE_AT] * 2, RANGE, label="published range", **bar)
    return _finish(panels)


def _ratio(table: Any) -> Any:
    ax, sizes = _curves(table, "n_eff", "ratio", "rho"), np.unique(table["n_eff"])
    lines = list(ax.lines)
    for line, (rho, part) in zip(lines, table.groupby("rho"), strict=True):
        fit = tg.power_law("n_eff", "ratio", part)
        ax.plot(sizes, fit.scale * sizes**fit.exponent.value, color=line.get_color(), lw=1)
        line.set(label=f"rho {rho}, slope {fit.exponent.value:.2f}", linestyle="")
    start = np.nanmean([line.get_ydata()[0] for line in lines])
    guide(ax, sizes, start * (sizes / sizes[0]) ** THEORY, f"theory, slope {THEORY}", "-.")
    return _limit(ax, table)


def _limit(ax: Any, table: Any) -> Any:
    ends = [table["n_eff"].min(), table["n_eff"].max()]
    guide(ax, ends, [RATIO_LIMIT] * 2, "published limit", ":")
    _span([ax])
    return ax


def _depth(table: Any) -> Any:
    ax = _curves(table, "depth", "abs_gap", "rho")
    depths = np.linspace(table["depth"].min(), table["depth"].max())
    for line, (_, floor) in zip(list(ax.lines), table.groupby("rho")["floor"], strict=True):
        ax.plot(depths[[0, -1]], [floor.mean()] * 2, linewidth=0.7, **_hollow(line))
    start = table.groupby("depth")["abs_gap"].mean().iloc[0]
    guide(ax, [], [], "noise floor (hollow marks)", "-")
    guide(ax, depths, start * np.sqrt(depths / depths[0]), "square root of depth", ":")
    _span([ax])
    return ax


def _bound(table: Any) -> Any:
    """Depths are kept apart, since their bounds differ by many powers of ten."""
    ax = _curves(table, "n", "gap_bound", "depth")
    for line, (_, part) in zip(list(ax.lines), table.groupby("depth"), strict=True):
        gaps, style = tg.stats.summarise(part, "gap_clipped", "n"), _hollow(line)
        ax.plot(gaps["n"], gaps["mean"], linestyle="--", **style)
        ax.vlines(gaps["n"], gaps["low"], gaps["high"], color=style["color"], alpha=0.35)
        line.set(linestyle="-")
    guide(ax, [], [], "bound", "-")
    guide(ax, [], [], "gap", "--")
    guide(ax, [table["n"].min(), table["n"].max()], [1, 1], "largest possible gap", ":")
    means = np.concatenate([line.get_ydata() for line in ax.lines])
    ax.set(yscale="log", ylim=(means[means > 0].min() / 5, np.nanmax(means) * 5))
    return ax


def _calibration(table: Any) -> Any:
    """The gap is on a log axis, since the published line lies far above it."""
    ax = _curves(table, "rate", "abs_gap", "depth")
    for line in ax.lines:
        line.set(linestyle="", markersize=4)
    fit = tg.stats.line("rate", "abs_gap", table)
    rates = np.geomspace(table["rate"].min(), table["rate"].max())
    guide(ax, rates, np.polyval(CALIBRATION, rates), "published line", ":")
    _span([ax])
    guide(ax, rates, fit.slope.value * rates + fit.intercept.value, "fitted line", "--")
    return ax
