"""The figure of a diagnosis: the parts of the gap, and the loss by history and by window."""

from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator, PercentFormatter

from tempgen_jax.errors import SettingsError
from tempgen_jax.reporting._plots.style import BLUE, GREY, ORANGE, finish

if TYPE_CHECKING:  # it would import JAX, which most plots do without
    from tempgen_jax.sweeps import Diagnosis

_PARTS = ["overfitting", "harder (or easier) period", "changed relation"]
_HIGHEST = 2.5  # times the model's loss, above which a fit would flatten the others


def diagnosis(found: "Diagnosis") -> Figure:
    """A panel for each table of a diagnosis, with its intervals. This plot returns a new figure.

    Args:
        found: What `tg.diagnose` returned.

    Example:
        >>> import jax
        >>> import tempgen_jax as tg
        >>> x = tg.AR1(rho=0.8).sample(jax.random.key(0), 4000)
        >>> found = tg.diagnose(x, tg.Ridge(120, penalty=0), ask=["parts", "more_data"])
        >>> [ax.get_title("left") for ax in tg.plot.diagnosis(found).axes]
        ['Why is there a gap?', 'Would more data help?']
    """
    if not hasattr(found, "more_data"):
        raise SettingsError(f"Pass what tg.diagnose returns, not a {type(found).__name__}.")
    panels = [
        ("Why is there a gap?", _parts, found.parts),
        ("Would more data help?", _history, found.more_data),
        ("How long a window pays?", _windows, found.windows),
    ]
    if not (panels := [panel for panel in panels if len(panel[-1])]):
        raise SettingsError("This diagnosis has no table to draw. Leave ask at its default.")
    if len(panels) == 3:
        figure = Figure(figsize=(7.6, 5.8), layout="constrained")
        upper, lower = figure.subfigures(2, 1, False, height_ratios=[2, 3])[:, 0]
        axes = [upper.subplots(), *lower.subplots(1, 2)]
    else:
        figure = Figure(figsize=(1 + 4 * len(panels), 3.6), layout="constrained")
        axes = figure.subplots(1, len(panels), squeeze=False)[0]
    for ax, (title, draw, _) in zip(axes, panels, strict=True):
        ax.spines[["top", "right"]].set_visible(False)
        draw(ax, found)
        ax.set_title(title, loc="left", fontsize="medium", fontweight="bold", pad=24)
    return figure


def _parts(ax: Axes, found: "Diagnosis") -> None:
    parts: Any = found.parts.reset_index(drop=True)
    gap, rows = found.gap, len(parts)
    ax.axvline(0, color=GREY, linewidth=1)
    ax.hlines(range(rows + 1), [*parts["low"], gap.low], [*parts["high"], gap.high], color="black")
    for named, label, face in ((True, "shown", ORANGE), (False, "not shown", "white")):
        if len(own := parts[parts["named"] == named]):
            ax.barh(own.index, own["value"], 0.55, color=face, edgecolor=ORANGE, label=label)
    ax.barh(rows, gap.value, 0.55, color="#bbbbbb")
    ax.set_yticks(range(rows + 1), [*_PARTS, "their sum"])
    ax.use_sticky_edges = False
    ax.set(ylim=(rows + 0.5, -0.5), xlabel="test loss less training loss")
    ax.locator_params(axis="x", nbins=5)
    finish(ax, "x", columns=2)


def _history(ax: Axes, found: "Diagnosis") -> None:
    table: Any = found.more_data
    measured, ahead = table[table["measured"]], table[~table["measured"]]
    if table["ratio"].isna().all():  # a loss that can be negative
        ax.plot(table["n"], table["loss"], "o", color=BLUE)
        ax.set_ylabel("test loss")
    else:
        ax.plot(table["n"], table["fitted"] - 1, color=GREY, linewidth=1)
        _changes(ax, measured, "n", "measured", BLUE)
        _changes(ax, ahead, "n", "predicted", "white")
        _against_own(ax, table, "n")
    # Each tick has both lengths. A second axis on top would collide with the legend.
    ticks = table[np.isin(np.round(np.log2(table["n"] / measured["n"].max()), 1), [-4, -2, 0, 2])]
    labels = [f"{row.n:,}\n{row.n_eff:,.{int(row.n_eff < 10)}f}" for row in ticks.itertuples()]
    name = f"latest targets, and their{' (unreliable)' * (not found.reliable)} N_eff"
    _log_ticks(ax, ticks["n"], labels, name)


def _windows(ax: Axes, found: "Diagnosis") -> None:
    table: Any = found.windows
    validation = table["validation_loss"] / table.loc[table["own"], "validation_loss"].item()
    if table["ratio"].isna().any():
        ax.plot(table["window"], table["loss"], "o", color=BLUE, label="test")
        ax.plot(table["window"], table["validation_loss"], "x:", color=GREY, label="validation")
        ax.set_ylabel("loss")
    else:
        _changes(ax, table, "window", "test", BLUE)
        ax.plot(table["window"], validation - 1, "x:", color=GREY, label="validation")
        _against_own(ax, table, "window")
    _log_ticks(ax, table["window"], [f"{x:,}" for x in table["window"]], "window (steps)")


def _changes(ax: Axes, rows: Any, x: str, label: str, face: str) -> None:
    if len(rows):
        ax.vlines(rows[x], rows["ratio_low"] - 1, rows["ratio_high"] - 1, color=BLUE)
        ax.plot(rows[x], rows["ratio"] - 1, "o", color=BLUE, mfc=face, ms=5, label=label)


def _against_own(ax: Axes, table: Any, x: str) -> None:
    ax.axhline(0, color=GREY, linewidth=0.8, linestyle="--", zorder=1)
    ax.set_ylabel("change in the loss")
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    # The widest interval would flatten the others, so it may run off the panel.
    far = (table["ratio"] > _HIGHEST) & ((table["ratio"] <= _HIGHEST).sum() > 2)
    ends = table.loc[~far, ["ratio", "ratio_low", "ratio_high"]].to_numpy(float)
    others = np.delete(ends, np.argmax(ends[:, 2]), 0) if len(ends) > 3 else ends
    shown = np.append(ends[:, 0], others[np.isfinite(others)]) - 1
    if margin := 0.08 * np.ptp(shown):
        ax.set_ylim(shown.min() - margin, shown.max() + margin)
    for at in table.loc[far & (table["ratio"] - 1 > ax.get_ylim()[1]), x]:
        ax.plot(at, 1, "^", color=BLUE, clip_on=False, transform=ax.get_xaxis_transform())


def _log_ticks(ax: Axes, ticks: Any, labels: list[str], name: str) -> None:
    ax.set(xscale="log", xlabel=name)
    ax.set_xticks(ticks, labels)
    ax.xaxis.set_minor_locator(NullLocator())
    finish(ax, "y", columns=2)
