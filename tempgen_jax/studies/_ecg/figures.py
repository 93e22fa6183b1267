"""The ECG figures of the paper, under its numbers, and what it published in them."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

import tempgen_jax as tg
from tempgen_jax.reporting import guide, over_time

SLOPE = -0.79
DEPTH_SLOPES = {2: -0.54, 4: -1.08, 8: -0.63}
NORM_LINE = (71.3, -79.7)
_GAP, _NORM = "absolute gap", "summed l2,1 norm"
_N, _DEPTH = "N (training samples)", "depth"


def figures(table: Any, facts: Mapping[str, Any], errors: Any) -> dict[str, tuple[Any, str]]:
    """Each figure by its file name, with its caption."""
    table = table.assign(**{_GAP: table["abs_gap"], _NORM: table["l21_sum"], _N: table["n"]})
    table = table.rename(columns={over_time.waves_name("abs_gap"): over_time.waves_name(_GAP)})
    depths = np.unique(table["depth"])
    by_depth = tg.plot.curves(table, _DEPTH, _GAP)
    fit = tg.stats.line("depth", _GAP, table)
    guide(by_depth, depths, fit.slope.value * depths + fit.intercept.value, "fitted line", "--")
    norm = tg.plot.curves(table, _DEPTH, _NORM, by="n")
    guide(norm, depths, np.polyval(NORM_LINE, depths), "published", "--")
    return {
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
            _gap_and_bound(table),
            "The paper's figure 4, over all depths. Its reference curve is no guarantee. "
            + _bound_note(table),
        ),
        "figure-5-gap-by-depth": (by_depth, "The paper's figure 5: the gap by depth, over all N."),
        "figure-8-norm-by-n": (
            tg.plot.curves(table, _N, _NORM, by="depth"),
            "The paper's figure 8: the layers' l2,1 norms, summed, against N.",
        ),
        "figure-9-norm-by-depth": (norm, "The paper's figure 9: the same norm against depth."),
        "figure-10-gap-by-n-and-depth": (
            _log_curves(table, _GAP, "depth"),
            "The paper's figure 10: the gap against N at each depth, in units of the variance.",
        ),
    }


def _log_curves(table: Any, column: str, by: str) -> Any:
    """The axis spans the means: an interval that reaches 0 runs off its lower edge."""
    ax = tg.plot.curves(table, _N, column, by=by, log=True)
    if ax.get_yscale() == "log":
        ax.set_ylim(bottom=np.nanmin(np.concatenate([line.get_ydata() for line in ax.lines])) / 4)
    return ax


def _gap_and_bound(table: Any) -> Any:
    named = {_GAP: _GAP, "bound_v1": "reference curve"}
    gap, curve = (table.assign(curve=name, value=table[key]) for key, name in named.items())
    waves = {over_time.waves_name(_GAP): over_time.waves_name("value")}
    stacked = pd.concat([gap.rename(columns=waves), curve])
    ax = _log_curves(stacked, "value", "curve")
    sizes, fit = np.unique(table["n"]).astype(float), tg.power_law("n", _GAP, table)
    fitted, middle = fit.scale * sizes**fit.exponent.value, np.exp(np.log(sizes).mean())
    for power, label, style in ((SLOPE, "published", ":"), (-0.5, "theory", "-.")):
        values = fitted * (sizes / middle) ** (power - fit.exponent.value)
        guide(ax, sizes, values, f"{label}, N^{power}", style)
    guide(ax, sizes, fitted, f"fitted, N^{fit.exponent.value:.2f}", "--")
    ax.set_ylabel("loss / variance (mean, 95% interval)")
    return ax


def _bound_note(table: Any) -> str:
    bounds = table["gap_bound"].dropna()
    if bounds.empty:
        return "No trial has the bound with its constants: bound_note in results.csv says why."
    return (
        f"The bound with its constants (gap_bound in results.csv) exists in {len(bounds)} of "
        f"{len(table)} trials, and is vacuous in {(bounds >= 1).sum()} of those."
    )


def _errors(errors: Any, unit: str) -> Any:
    seconds, depths = errors["seconds"], list(errors.filter(like="depth"))
    stacked = errors.melt("seconds", depths, "model").assign(seed=0)  # already pooled over seeds
    ax = tg.plot.curves(stacked, "seconds", "value", by="model", log=True)
    for column, style in (("mean", ":"), ("last value", "--"), ("linear", "-.")):
        guide(ax, seconds, errors[column], column, style)
    ax.set_xticks(seconds, [f"{value:.3g}" for value in seconds])
    ax.set_xlabel("seconds of training data")
    ax.set_ylabel(f"root mean square error ({unit})", parse_math=False)
    return ax


def _strip(facts: Mapping[str, Any]) -> Any:
    ax, values = tg.plot.figure(), np.array(facts["strip"], float)
    ax.plot(np.arange(len(values)) / facts["rate"], values, color="black", linewidth=0.9)
    ax.set_xlabel("seconds")
    ax.set_ylabel(facts["unit"], parse_math=False)
    return ax
