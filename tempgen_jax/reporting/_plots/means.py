"""Plots of means with their intervals, which come from `tg.stats`."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import NullLocator, PercentFormatter

from tempgen_jax import _checks, stats
from tempgen_jax.errors import SettingsError
from tempgen_jax.reporting._findings import Finding
from tempgen_jax.reporting._labels import label as words
from tempgen_jax.reporting._plots.style import (
    BLUE,
    GREY,
    ORANGE,
    canvas,
    finish,
    literal,
    styled_groups,
)
from tempgen_jax.reporting._text import show_setting
from tempgen_jax.stats import Trials


def curves(
    results: Trials,
    x: str,
    y: str = "gap",
    *,
    by: str | Iterable[str] = (),
    log: bool = False,
    ax: Axes | None = None,
) -> Axes:
    """The mean of `y` against the setting `x`, a line for each group.

    Args:
        results: A sweep's `Results`, or its table.
        x: A numeric column. Values that span a factor of 8 or more get a log axis.
        y: The column to average. "gap" is the test loss less the training loss.
        by: The columns that tell the lines apart.
        log: Use a log axis for `y`, unless a mean is zero or negative.
        ax: The axis to draw on. Default: a new figure.

    Example:
        >>> import pandas as pd
        >>> import tempgen_jax as tg
        >>> table = pd.DataFrame({"seed": [0, 1, 0, 1], "n": [9, 9, 99, 99], "gap": [4, 6, 1, 2]})
        >>> tg.plot.curves(table, "n").lines[0].get_ydata().tolist()
        [5.0, 1.5]
    """
    table, keys = table_of(results), _checks.several("by", by)
    summary = _summary(results, y, [*keys, x])
    if not pd.api.types.is_numeric_dtype(table[x]):
        raise SettingsError(f"Column {x!r} does not hold numbers. Use tg.plot.compare for it.")
    ax = canvas(ax)
    for label, style, group in styled_groups(summary, keys):
        places = group[x].to_numpy(float)
        ax.plot(places, group["mean"].to_numpy(), label=label, **style)
        ax.vlines(places, group["low"], group["high"], color=style["color"], alpha=0.7)
    ticks = sorted(set(summary[x].dropna()))
    if ticks and ticks[0] > 0 and ticks[-1] >= 8 * ticks[0]:
        ax.set_xscale("log")
    if len(ticks) <= 8:
        ax.set_xticks(ticks, [show_setting(tick) for tick in ticks])
        ax.xaxis.set_minor_locator(NullLocator())
    if log and _positive(summary):
        ax.set_yscale("log")
    ax.set(xlabel=_named(table, x), ylabel=_measure(table, y, summary))
    return finish(ax, "y")


def compare(
    results: Trials,
    groups: str,
    column: str = "gap",
    *,
    by: str | Iterable[str] = (),
    beside: Mapping[str, str] | None = None,
    log: bool = False,
    ax: Axes | None = None,
) -> Axes:
    """A row for each value of `groups`, with the mean of `column` and any baselines.

    Args:
        results: A sweep's `Results`, or its table.
        groups: The column that names the rows, which keep the table's order.
        column: The column to average. "gap" is the test loss less the training loss.
        by: The columns that tell the points of one row apart.
        beside: Other columns to draw as hollow grey marks, each with its label.
        log: Use a log axis, unless a mean is zero or negative.
        ax: The axis to draw on. Default: a new figure.

    Example:
        >>> import pandas as pd
        >>> import tempgen_jax as tg
        >>> table = pd.DataFrame({"seed": [0, 1, 0, 1], "arm": list("bbaa"), "gap": [4, 6, 1, 2]})
        >>> [label.get_text() for label in tg.plot.compare(table, "arm").get_yticklabels()]
        ['b', 'a']
    """
    table, keys, beside = table_of(results), _checks.several("by", by), beside or {}
    summaries = [_summary(results, name, [*keys, groups]) for name in (column, *beside)]
    rows = pd.Index(table[groups].drop_duplicates())
    count = len(list(styled_groups(summaries[0], keys)))
    ax = canvas(ax, height=min(12, 1.7 + len(rows) * (0.25 + 0.14 * count)))
    for order, (summary, name) in enumerate(zip(summaries, (None, *beside.values()), strict=True)):
        for index, (label, style, group) in enumerate(styled_groups(summary, keys)):
            places = rows.get_indexer(group[groups]) + 0.7 * ((index + 0.5) / count - 0.5)
            if name is not None:
                marker = "o^sv"[(order - 1) % 4]
                style = {"color": GREY, "marker": marker, "fillstyle": "none", "zorder": 1.5}
                label = literal(name) if index == 0 else ""
            style["linestyle"] = ""
            ax.plot(group["mean"].to_numpy(), places, label=label, **style)
            width = 1.6 if name is None else 0.7
            ax.hlines(places, group["low"], group["high"], color=style["color"], linewidth=width)
    if log and all(map(_positive, summaries)):
        ax.set_xscale("log")
    _label_rows(ax, [show_setting(row) for row in rows])
    ax.set_xlabel(_measure(table, column, summaries[0]))
    ax.set_ylabel(_named(table, groups) * (groups != "cell"))
    return finish(ax, "x")


def findings(
    findings: Sequence[Finding],
    labels: Sequence[str] | None = None,
    *,
    ax: Axes | None = None,
) -> Axes:
    """A row for each finding: our interval, the published value, and no effect.

    Args:
        findings: Findings in one unit.
        labels: A short name for each. Default: the claims.
        ax: The axis to draw on. Default: a new figure.

    Example:
        >>> import tempgen_jax as tg
        >>> finding = tg.studies.Finding("It shrinks.", tg.stats.mean([1.0, 3.0]), published=2.5)
        >>> [line.get_xdata()[0].item() for line in tg.plot.findings([finding]).lines]
        [2.0, 2.5, 0.0]
    """
    for finding in _checks.instance("findings", findings, Sequence, "a list of findings"):
        _checks.instance("Each finding", finding, Finding, "a tg.studies.Finding")
    labels = [finding.claim for finding in findings] if labels is None else labels
    if not findings or len(labels) != len(findings):
        raise SettingsError("Give at least one finding, and one label for each.")
    ax = canvas(ax, height=1.6 + 0.45 * len(findings))
    places = np.arange(len(findings))
    value, low, high, published, nothing = np.array(
        [(f.ours.value, f.ours.low, f.ours.high, f.published, f.no_effect) for f in findings], float
    ).T
    ax.plot(value, places, "o", color=BLUE, label="ours", zorder=3)
    ax.hlines(places, low, high, color=BLUE, linewidth=1.6)
    if np.isfinite(published).any():
        ax.plot(published, places, "D", color=ORANGE, fillstyle="none", label="published")
    ax.plot(nothing, places, "|", color=GREY, markersize=20, label="no effect")
    for place in places[np.isinf(low) & np.isinf(high)]:
        ax.axhline(place, color=BLUE, linestyle=":")  # an unbounded interval
    if all(finding.percent for finding in findings):
        ax.xaxis.set_major_formatter(PercentFormatter(1.0))
    _label_rows(ax, labels)
    ax.set_xlabel("effect (95% interval)")
    return finish(ax, "x")


def table_of(results: Any) -> pd.DataFrame:
    """The table of a `Results`, or the DataFrame itself."""
    table = results if isinstance(results, pd.DataFrame) else getattr(results, "table", None)
    if not isinstance(table, pd.DataFrame):
        kind = type(results).__name__
        raise SettingsError(f"Pass the Results of a sweep or a DataFrame, not a {kind}.")
    return table


def _label_rows(ax: Axes, labels: Sequence[str]) -> None:
    ax.set_yticks(range(len(labels)), [literal(label, 28) for label in labels])
    ax.set_ylim(max(len(labels), 1) - 0.5, -0.5)


def _summary(results: Any, column: str, by: list[str]) -> pd.DataFrame:
    """Only a `Results` holds the test losses that an interval over time needs."""
    if isinstance(results, pd.DataFrame) or not hasattr(results, "summary"):
        return stats.summarise(results, column, by)
    return results.summary(column, by)


def _measure(table: Any, column: str, summary: Any) -> str:
    """Where groups differ in what their intervals cover, all cover the seeds."""
    kinds = set(summary.loc[summary["trials"] > 0, "covers"]) if "covers" in summary else set()
    covers = max(kinds, key=len) if kinds and "seeds" not in kinds else "seeds"
    return f"{_named(table, column)}\n(mean, 95% interval over {covers})"


def _named(table: Any, column: str) -> str:
    """In a sweep's table, the column's words and unit. Elsewhere "depth" may be in metres."""
    return literal(words(column) if "trial" in table else column)


def _positive(summary: pd.DataFrame) -> bool:
    means = summary["mean"].dropna().to_numpy()
    return means.size > 0 and bool((means > 0).all())
