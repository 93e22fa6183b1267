"""The figures of `compare`, drawn from its archive."""

import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

import tempgen_jax as tg
from tempgen_jax.reporting import BLUE, GREY, ORANGE, legend_above
from tempgen_jax.studies._compare.facts import has_beats
from tempgen_jax.studies._compare.pairs import MEASURES, Pair
from tempgen_jax.studies._framework.recordings import BASELINES, EQUAL_N, MATCHED

_UNIT = "(training variances)"
_MARKS = {EQUAL_N: (-0.17, "o", BLUE), MATCHED: (0.17, "s", ORANGE)}


def figures(
    table: Any, series: Sequence[Mapping[str, Any]], pairs: Sequence[Pair]
) -> dict[str, tuple[Any, str]]:
    """The differences, each series with its autocorrelation, the losses and the achieved N_eff."""

    def drawn(column: str, label: str, **options: Any) -> Any:
        ax = tg.plot.compare(table, "source", column, by="arm", **options)
        ax.set(xlabel=label, ylabel="")
        return ax

    portraits = {
        f"series_{number}": (
            _portrait(one),
            f"{one['label']} after any preprocessing: all of it, its start, and the "
            "autocorrelation of its training rows.",
        )
        for number, one in enumerate(series, 1)
    }
    return {
        "differences": (
            _differences(pairs),
            "Each difference with its interval. One that crosses zero is not clear. A hollow mark "
            "is for series that could not be matched.",
        ),
        **portraits,
        "test_loss": (
            drawn("test_loss", f"test loss {_UNIT}", beside=BASELINES, log=True),
            "Mean squared error on the test period with its 95% interval, beside two forecasts "
            "that need no model.",
        ),
        "gap": (
            drawn("gap", f"test loss less training loss {_UNIT}"),
            "The mean gap with its 95% interval. It also holds any change between the training "
            "rows and the later test period, so it can be negative.",
        ),
        "achieved_n_eff": (
            drawn("achieved_n_eff", "achieved effective sample size N_eff", log=True),
            "N_eff measured again on each trial's own training period. If matching worked, the "
            "matched points stand above one another, at the planned N_eff.",
        ),
    }


def _differences(pairs: Sequence[Pair]) -> Figure:
    """A panel for each measure, with a row for each pair."""
    figure = Figure(figsize=(6, 2 + 0.42 * len(pairs)), layout="constrained")
    axes: Any = figure.subplots(len(MEASURES))
    for ax, measure in zip(axes, MEASURES.values(), strict=True):
        own = [pair for pair in pairs if pair.measure == measure]
        for row, pair in enumerate(own):
            for arm, found in ((EQUAL_N, pair.equal), (MATCHED, pair.matched)):
                shift, marker, colour = _MARKS[arm]
                ax.hlines(row + shift, found.ours.low, found.ours.high, color=colour)
                face, label = "white" if found.withheld else colour, None if row else arm
                ax.plot(found.ours.value, row + shift, marker, color=colour, mfc=face, label=label)
        ax.axvline(0, color=GREY, linestyle=":")
        names = [f"{_short(pair.high)}\nless {_short(pair.low)}" for pair in own]
        ax.set_yticks(range(len(own)), names, parse_math=False)
        ax.set(ylim=(len(own) - 0.5, -0.5), xlabel=f"difference in {measure} {_UNIT}")
        ax.spines[["top", "right"]].set_visible(False)
    legend_above(axes[0], 2)
    return figure


def _short(label: str) -> str:
    return label if len(label) <= 24 else f"{label[:10]}...{label[-11:]}"


def _portrait(facts: Mapping[str, Any]) -> Figure:
    figure = Figure(figsize=(6, 4.2), layout="constrained")
    axes = figure.subplot_mosaic([["outline"] * 2, ["excerpt", "correlation"]])
    rate, unit = (facts["rate"], "s") if (facts["rate"] or 0) >= 1 else (1, "rows")
    curves = {name: np.array(facts[name], float) for name in axes}
    rows, low, high = curves["outline"]
    axes["outline"].fill_between(rows / rate, low, high, color=BLUE, lw=0.6)
    axes["outline"].set_title(textwrap.shorten(facts["label"], 60), parse_math=False)
    for name in ("excerpt", "correlation"):
        axes[name].plot(curves[name][0] / rate, curves[name][1], color=BLUE, lw=0.9)
    for name in ("outline", "excerpt"):
        axes[name].set_xlabel(f"time ({unit})")
        axes[name].set_ylabel(facts["unit"] or "value", parse_math=False)
    ax = axes["correlation"]
    ax.axhline(0, color=GREY, lw=0.6)
    ax.set(xlabel=f"lag ({unit})", ylabel="autocorrelation")
    if facts["period"]:
        label = f"{'beat' if has_beats(facts) else 'cycle'}, {facts['period'] / rate:.3g} {unit}"
        ax.axvline(facts["period"] / rate, color=ORANGE, ls=":", label=label)
        ax.legend(frameon=False, fontsize="small", loc="upper right")
    for ax in axes.values():
        ax.spines[["top", "right"]].set_visible(False)
        ax.margins(x=0.01)
    return figure
