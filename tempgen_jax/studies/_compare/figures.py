"""The figures of `compare`, drawn from its archive."""

import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

import tempgen_jax as tg
from tempgen_jax.reporting import BLUE, GREY, ORANGE
from tempgen_jax.studies._compare.facts import has_beats
from tempgen_jax.studies._framework.stretches import BASELINES


def figures(table: Any, series: Sequence[Mapping[str, Any]]) -> dict[str, tuple[Any, str]]:
    """Each series with its autocorrelation, then the losses and the achieved N_eff."""
    found: dict[str, tuple[Any, str]] = {
        f"series_{number}": (
            _portrait(one),
            f"{one['label']} after any preprocessing: all of it, its start, and the "
            "autocorrelation of its training rows.",
        )
        for number, one in enumerate(series, 1)
    }
    table = table.rename(columns={"source": "series"})
    return found | {
        "test_loss": (
            tg.plot.compare(table, "series", "test_loss", by="arm", beside=BASELINES, log=True),
            "Scaled squared error on the test stretch, beside two forecasts that need no model.",
        ),
        "gap": (
            tg.plot.compare(table, "series", "gap", by="arm"),
            "Test loss minus training loss. It also holds any change between the training rows "
            "and the later test stretch, so it can be negative.",
        ),
        "achieved_n_eff": (
            tg.plot.compare(table, "series", "achieved_n_eff", by="arm", log=True),
            "N_eff measured again on each trial's own training stretch. If matching worked, the "
            "matched points stand above one another, at the planned N_eff.",
        ),
    }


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
