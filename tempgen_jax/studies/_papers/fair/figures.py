"""The figures of `fair`."""

import math
import textwrap
from collections.abc import Mapping
from typing import Any

from matplotlib.ticker import PercentFormatter

import tempgen_jax as tg
from tempgen_jax.reporting import BLUE, GREY, ORANGE, legend_above, show
from tempgen_jax.studies._framework.claims import Judged
from tempgen_jax.studies._framework.recordings import MATCHED
from tempgen_jax.studies._papers.fair.arms import ALL_EQUAL, STRONG, WEAK

_DEPTH_MARKERS = "s^vP"
_UNITS = "(squared error; mean and 95% interval)"


def figures(table: Any, rows: Mapping[str, Judged]) -> dict[str, tuple[Any, str]]:
    """The answer, and then the gaps and losses behind it."""
    table = table.rename(columns={"arm": "comparison"})
    floor = {"noise_floor": "untrained best predictor"}
    ends = table[table["comparison"].isin([MATCHED, ALL_EQUAL])]
    baselines = {"best_loss": "best predictor", "mean_loss": "predicting the mean"}
    depths = show(sorted(set(table["depth"])))
    gaps = tg.plot.compare(table, "comparison", "abs_gap", by="rho", beside=floor, log=True)
    losses = tg.plot.compare(table, "comparison", "test_loss", by="rho", beside=baselines, log=True)
    by_depth = tg.plot.curves(ends, "depth", "gap_cv", by=["comparison", "rho"], log=True)
    gaps.set(xlabel=f"absolute gap {_UNITS}", ylabel="")
    losses.set(xlabel=f"test loss {_UNITS}", ylabel="")
    by_depth.set_ylabel(f"gap without sampling noise\n{_UNITS}")
    effects = reductions(rows, "gap")
    effects.axhspan(len(rows) - 1.5, len(rows) - 0.5, color="#eeeeee", zorder=0)
    effects.get_yticklabels()[-1].set_fontweight("bold")
    return {
        "reduction": (
            effects,
            f"How much smaller the gap is at rho {STRONG} than at {WEAK}; left of the dashed line "
            "it is larger. The first two rows use the paper's absolute gap, and the others take "
            "its sampling noise out. In the last, only the dependence differs, and with it the "
            "variance of the series.",
        ),
        "absolute_gap": (
            gaps,
            f"The paper's measure, over depths {depths}. The best predictor is never trained, so "
            "its absolute gap is sampling noise.",
        ),
        "depth": (
            by_depth,
            "The gap by depth, in the paper's comparison and with rows, steps and noise equal.",
        ),
        "test_loss": (
            losses,
            "A useful model lies between the best predictor and predicting the mean.",
        ),
    }


def reductions(rows: Mapping[str, Judged], gap: str) -> Any:
    """A row for each reduction: over the depths together, or at each where they disagree."""
    ax = tg.plot.figure(7.2, 1.5 + sum(0.42 if found.agree else 0.7 for found in rows.values()))
    depths = sorted({depth for found in rows.values() for depth in found.depths})
    ax.axvline(0, color=GREY, linewidth=1, linestyle="--", label="no effect")
    for place, found in enumerate(rows.values()):
        marks = [] if found.pooled is None else [(found.pooled, "o", BLUE, "ours")]
        for depth, finding in () if found.agree else found.depths.items():
            marker = _DEPTH_MARKERS[depths.index(depth) % len(_DEPTH_MARKERS)]
            marks.append((finding, marker, GREY, f"depth {depth}"))
        for index, (finding, marker, colour, label) in enumerate(marks):
            at, ours = place + 0.7 * ((index + 0.5) / len(marks) - 0.5), finding.ours
            _mark(ax, ours.value, at, label, marker, colour, "none" if finding.withheld else "full")
            if math.isinf(ours.high - ours.low):
                ax.axhline(at, color=colour, linestyle=":", linewidth=1)
            else:
                ax.hlines(at, ours.low, ours.high, color=colour, linewidth=1.4)
        if (published := marks[0][0].published) is not None:
            _mark(ax, published, place, "published", "D", ORANGE, "none")
    ax.set_yticks(range(len(rows)), [textwrap.fill(row, 30) for row in rows])
    ax.set_ylim(len(rows) - 0.5, -0.5)
    ax.set_xlabel(f"reduction in the {gap} under strong dependence (95% interval)")
    ax.xaxis.set_major_formatter(PercentFormatter(1.0, decimals=0))
    ax.grid(axis="x", color="#dddddd", linewidth=0.6)
    ax.set_axisbelow(True)
    undecided = any(one.withheld for found in rows.values() for one in found.reported)
    legend_above(ax, 4, "Our hollow marks have no verdict." * undecided)
    return ax


def _mark(ax: Any, x: float, y: float, label: str, marker: str, colour: str, fill: str) -> None:
    new = label not in ax.get_legend_handles_labels()[1]
    ax.plot(x, y, marker, color=colour, fillstyle=fill, label=label * new, zorder=3)
