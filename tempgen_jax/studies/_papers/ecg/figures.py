"""The ECG figures of the paper, under its numbers, beside what it published in them."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.transforms import ScaledTranslation

import tempgen_jax as tg
from tempgen_jax import bounds
from tempgen_jax.reporting import guide, legend_above
from tempgen_jax.stats import over_time
from tempgen_jax.studies._framework.recordings import BASELINES
from tempgen_jax.studies._papers.ecg.claims import NORM_LINE, SLOPE

_GAP, _NORM = "absolute gap (training variances)", "summed l2,1 norm"


def figures(table: Any, facts: Mapping[str, Any], errors: Any) -> dict[str, tuple[Any, str]]:
    """Each figure by its file name, with its caption."""
    depths, means = np.unique(table["depth"]), "Means with 95% intervals"
    by_depth = _curves(table, "depth", "abs_gap", _GAP)
    fit = tg.stats.line("depth", "abs_gap", table)
    guide(by_depth, depths, fit.slope.value * depths + fit.intercept.value, "fitted line", "--")
    norm = _curves(table, "depth", "l21_sum", _NORM, by="n")
    guide(norm, depths, np.polyval(NORM_LINE, depths), "published", "--")
    by_n = _curves(table, "n", "abs_gap", _GAP, by="depth", log=True)
    for place, bars in enumerate(by_n.collections):  # side by side, so that none hides another
        shift = ScaledTranslation(0.05 * (place - 1), 0, by_n.figure.dpi_scale_trans)
        for part in (bars, by_n.lines[place]):
            part.set_transform(by_n.transData + shift)
    _slope(by_n, table, SLOPE, "published", ":")
    legend_above(by_n, 4)
    return {
        "figure-10-gap-by-n-and-depth": (
            by_n,
            f"The gap against N at each depth, as in the paper's figure 10. {means} over "
            f"{over_time.covers(table)}. Only the slope of the published line counts.",
        ),
        "forecast-error": (
            _errors(errors, facts["unit"]),
            "The test error against the seconds of ECG trained on, beside simple forecasts.",
        ),
        "test-signal": (
            _strip(facts),
            "The start of the test data after filtering. A causal filter shifts and reshapes the "
            "waves, so do not read ST levels from it.",
        ),
        "figure-4-gap-and-bound": (
            _gap_and_bound(table, facts),
            f"The paper's figure 4. {means}, over all depths. The formula of version 1 is no "
            f"guarantee. Its appendix takes the norm R as 1. {_bound_note(table)}",
        ),
        "figure-5-gap-by-depth": (by_depth, f"The paper's figure 5. {means}, over all N."),
        "figure-8-norm-by-n": (
            _curves(table, "n", "l21_sum", _NORM, by="depth"),
            f"The paper's figure 8: the layers' l2,1 norms, summed, against N. {means}.",
        ),
        "figure-9-norm-by-depth": (norm, "The paper's figure 9: the same norm against depth."),
    }


def _curves(table: Any, x: str, column: str, label: str, **options: Any) -> Any:
    """A log axis spans the means: an interval that reaches 0 runs off its lower edge."""
    ax = tg.plot.curves(table, x, column, **options)
    if ax.get_yscale() == "log":
        ax.set_ylim(bottom=np.nanmin(np.concatenate([line.get_ydata() for line in ax.lines])) / 4)
    ax.set(xlabel="training length N (samples)" if x == "n" else ax.get_xlabel(), ylabel=label)
    return ax


def _slope(ax: Any, table: Any, power: float, name: str, dashes: str) -> None:
    """A power law of N through the middle of the gaps."""
    sizes, fit = np.unique(table["n"]).astype(float), tg.power_law("n", "abs_gap", table)
    middle = np.exp(np.log(sizes).mean())
    values = fit.scale * middle**fit.exponent.value * (sizes / middle) ** power
    guide(ax, sizes, values, f"{name}, $N^{{{power:.2f}}}$", dashes)


def _gap_and_bound(table: Any, facts: Mapping[str, Any]) -> Any:
    curves = {"bound, measured R": table["bound_v1"]}
    if "mixing constant" in facts:  # older records lack it
        curves["bound, R = 1"] = [
            bounds.first_version_curve(1.0, depth, facts["kernel"], 1, n, facts["mixing constant"])
            for depth, n in zip(table["depth"], table["n"], strict=True)
        ]
    exact = table[["seed", "n", "status"]]
    parts = [exact.assign(curve=name, abs_gap=values) for name, values in curves.items()]
    stacked = pd.concat([table.assign(curve="absolute gap"), *parts])
    ax = _curves(stacked, "n", "abs_gap", "gap or bound (training variances)", by="curve", log=True)
    _slope(ax, table, SLOPE, "published", ":")
    _slope(ax, table, -0.5, "theory", "-.")
    _slope(ax, table, tg.power_law("n", "abs_gap", table).exponent.value, "fitted", "--")
    return ax


def _bound_note(table: Any) -> str:
    valid = table["gap_bound"].dropna()
    if valid.empty:
        return "No trial has the bound with its constants: bound_note in results.csv says why."
    return (
        f"The bound with its constants (gap_bound in results.csv) exists in {len(valid)} of "
        f"{len(table)} trials, and is vacuous in {(valid >= 1).sum()} of those."
    )


def _errors(errors: Any, unit: str) -> Any:
    seconds, depths = errors["seconds"], list(errors.filter(like="depth"))
    stacked = errors.melt("seconds", depths, "model").assign(seed=0)  # already pooled over seeds
    ax = tg.plot.curves(stacked, "seconds", "value", by="model", log=True)
    for column, style in zip(
        ["linear forecast", *BASELINES.values()], ("-.", "--", ":"), strict=True
    ):
        guide(ax, seconds, errors[column], column, style)
    ax.set_xticks(seconds, [f"{value:.3g}" for value in seconds])
    ax.set_xlabel("training data (s)")
    ax.set_ylabel(f"root mean square error ({unit})", parse_math=False)
    return ax


def _strip(facts: Mapping[str, Any]) -> Any:
    ax, values = tg.plot.figure(), np.array(facts["strip"], float)
    ax.plot(np.arange(len(values)) / facts["rate"], values, color="black", linewidth=0.9)
    ax.set_xlabel("time (s)")
    ax.set_ylabel(f"filtered ECG ({facts['unit']})", parse_math=False)
    return ax
