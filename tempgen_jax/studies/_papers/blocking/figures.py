"""The figures of `blocking`. `cells` maps (rule, reach) to a row of the study's table."""

from typing import Any

import numpy as np
from matplotlib.ticker import PercentFormatter

import tempgen_jax as tg
from tempgen_jax.reporting import BLUE, GREEN, GREY, ORANGE, legend_above
from tempgen_jax.studies._papers.blocking.trial import RULES

_LOOKS = {"none": (GREY, "^--"), "paper": (ORANGE, "s-"), "best": (BLUE, "o-.")}


def figures(process: Any, n: int, cells: Any, reach: int, delta: float) -> dict[str, Any]:
    """Each figure with its caption. The paper's two show the model's `reach`."""
    return {
        "miss_rate": (
            _misses(cells, delta),
            "How often the true risk exceeds Hoeffding's bound on the points that are kept.",
        ),
        "figure-1-blocking-scheme": (
            _scheme(cells, reach),
            "Each block of d + 1 points keeps one anchor. The loss there also reads the "
            f"{reach} points before it, so only the space between two windows lets the process "
            "forget. Windows longer than the delay overlap.",
        ),
        "figure-6-beta-against-delay": (
            _decay(process, n, cells, reach),
            f"N times the mixing coefficient β(d), at N = {n:,}. The paper's delay is the first "
            "at which the envelope is below 1. A window moves the curve right by its length. The "
            "best delay gives the narrowest Hoeffding bound, once dependence is paid for. All "
            "values are exact.",
        ),
    }


def _scheme(cells: Any, reach: int) -> Any:
    ax = tg.plot.figure(height=2.8)
    chosen = [cells[rule, reach] for rule in ("paper", "best")]
    length = 2 * (max(cell.delay for cell in chosen) + 1) + 2
    for row, cell in enumerate(chosen):
        anchors = np.arange(cell.delay, length, cell.delay + 1)
        names = [""] * 4 if row else ["point", "anchor", "end of a block", "model's window"]
        ax.plot(range(length), [row] * length, ".", color=GREY, markersize=2, label=names[0])
        ax.plot(anchors, [row] * len(anchors), "o", color=ORANGE, label=names[1])
        ax.vlines(anchors + 0.5, row - 0.36, row + 0.36, "k", linewidth=0.8, label=names[2])
        left = anchors - reach - 0.5
        ax.barh(row, reach + 1, 0.36, left, color=BLUE, alpha=0.3, label=names[3])
    legend_above(ax, 2)
    ax.set_yticks([0, 1], [f"{RULES[cell.rule]}\nd = {cell.delay}" for cell in chosen])
    ax.set(xlabel="time step", xlim=(-1, length), ylim=(1.6, -0.6))
    return ax


def _decay(process: Any, n: int, cells: Any, reach: int) -> Any:
    ax = tg.plot.figure(height=4.2)
    mixing, (scale, rate) = tg.Mixing.of(process), process.envelope
    delays = np.arange(1, cells["best", reach].delay + 8)
    ax.plot(delays, n * scale * np.exp(-rate * delays), "--", color=GREY, label="envelope")
    for span, colour, line, marker in ((0, BLUE, "-", "o"), (reach, GREEN, "-.", "D")):
        name, best = f"window {span}" if span else "no window", cells["best", span].delay
        ax.plot(delays, n * mixing.beta(delays, span), line, color=colour, label=f"exact, {name}")
        label = f"best delay, {name}: {best}"
        ax.plot(best, n * mixing.beta(best, span), marker, color=colour, label=label)
    paper = cells["paper", 0].delay
    ax.axvline(paper, color=ORANGE, linestyle=":", label=f"the paper's delay: {paper}")
    ax.axhline(1, color="#cccccc", linewidth=0.8, zorder=0)
    ax.set(xlabel="delay d (steps)", ylabel="dependence left, N β(d)", yscale="log")
    legend_above(ax, 2)
    return ax


def _misses(cells: Any, delta: float) -> Any:
    ax = tg.plot.figure()
    reaches = sorted({reach for _, reach in cells})
    places = np.arange(len(reaches))
    for rule, (colour, look) in _LOOKS.items():
        rates = [cells[rule, reach].miss_rate for reach in reaches]
        value, low, high = np.array([(rate.value, rate.low, rate.high) for rate in rates]).T
        ax.plot(places, value, look, color=colour, markersize=5, label=RULES[rule])
        ax.vlines(places, low, high, color=colour)
    ax.axhline(delta, color="k", linestyle=":", label=f"allowed: {delta:.0%}")
    ax.set_xticks(places, [f"{reach:,}" for reach in reaches])
    ax.yaxis.set_major_formatter(PercentFormatter(1.0, decimals=0))
    ax.set(xlabel="model's window (steps)", ylabel="paths on which the bound fails\n(95% interval)")
    legend_above(ax, 2)
    return ax
