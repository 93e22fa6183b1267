"""What can be said of any sweep: each cell's losses, which need care, and what tracks the gap."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from tempgen_jax import stats
from tempgen_jax.reporting._plots import _GREY, _finish, _groups, compare, curves, figure
from tempgen_jax.reporting._text import show, show_cell, show_estimate

_BASELINES = {
    "best_loss": "best predictor",
    "persistence_loss": "last value",
    "mean_loss": "mean",
}
_NAMED = 6  # cells that a warning names
_ROWS = 30  # cells that a figure can show as rows


def cell_table(table: Any, axes: Sequence[str], columns: Sequence[str]) -> pd.DataFrame:
    """A row per cell, in the table's order: estimates of `columns`, and what needs care."""
    rows = []
    for key, cell in _cells(table, axes):
        finished = _finished(cell)
        row = dict(zip(axes, key, strict=True))
        for column in columns:
            row[column] = stats.mean(finished.groupby("seed")[column].mean())
        if "mean_loss" in cell and "test_loss" in cell:
            row["beats the mean"] = _beats_mean(cell)
        rows.append(row | {"trials": len(cell), "diverged": len(cell) - len(finished)})
    return pd.DataFrame(rows)


def trial_warnings(table: Any, axes: Sequence[str]) -> list[str]:
    """Sentences on diverged trials, and on cells that do not beat predicting the mean."""
    found = []
    cells = [(show_cell(axes, key) or "the only cell", cell) for key, cell in _cells(table, axes)]
    lost = [
        f"{count} of {len(cell)} at {name}"
        for name, cell in cells
        if (count := len(cell) - len(_finished(cell)))
    ]
    if lost:
        found.append(f"Every mean leaves out the trials that diverged: {_some(lost)}.")
    if "mean_loss" in table and "test_loss" in table:
        names = [name for name, cell in cells if len(_finished(cell)) and not _beats_mean(cell)]
        if names:
            found.append(
                f"In {len(names)} of {len(cells)} cells the model does not beat predicting the "
                f"mean, so the gap there is not that of a useful forecaster ({_some(names)})."
            )
    return found


def overview(
    table: Any, axes: Sequence[str] | None = None, columns: Sequence[str] | None = None
) -> dict[str, Any]:
    """The arguments of `report` that describe a sweep with the given axes.

    Args:
        table: A row per trial.
        axes: The columns that name a cell. Default: those found by `find_axes`.
        columns: The columns to summarise. Default: the losses, the gaps and the baselines.
    """
    axes = find_axes(table) if axes is None else list(axes)
    axes = [axis for axis in axes if table[axis].nunique(dropna=False) > 1]
    wanted = columns or ("train_loss", "test_loss", "gap", "gap_cv", *_BASELINES)
    columns = [name for name in wanted if name in table and table[name].notna().any()]
    cells = cell_table(table, axes, columns)
    drawn, ranked = measures(table, axes) if "gap" in columns else ({}, {})
    return {
        "summary": _summary(table, cells, axes),
        "warnings": trial_warnings(table, axes),
        "figures": {**_figures(table, axes, columns), **drawn},
        "tables": {"Each cell": cells, **ranked},
    }


def measures(
    table: Any, axes: Sequence[str]
) -> tuple[dict[str, tuple[Axes, str]], dict[str, pd.DataFrame]]:
    """The figure and the table of which measure predicts the gap. Empty if none can be ranked."""
    views: dict[str, list[str]] = {"all trials": []}
    if len(axes) > 1:
        views |= {f"only {axis} varies": [a for a in axes if a != axis] for axis in axes}
    found: Any = pd.concat(
        stats.rank_measures(table, by=held).assign(view=view) for view, held in views.items()
    )
    found = found[found["seeds"] > 0]
    if found.empty:
        return {}, {}
    rows: dict[str, dict[str, Any]] = {}
    for row in found.itertuples():
        estimate = stats.Estimate(row.correlation, row.low, row.high, math.nan, row.seeds)
        rows.setdefault(row.measure, {"measure": row.measure})[row.view] = estimate
    caption = (
        "Which measure predicts the gap? Spearman's correlation within each seed: 1 ranks the "
        "trials as their gaps do, and -1 in reverse. Over all trials one setting, such as depth, "
        "can drive both. There is no interval where every seed gives the same value."
    )
    heading = "Rank correlation of each measure with the gap"
    return {"measures": (_correlations(found), caption)}, {heading: pd.DataFrame(rows.values())}


def find_axes(table: Any) -> list[str]:
    """A sweep puts its axes before `seed`. A size joins them if it tells more cells apart."""
    axes = list(table.columns[: table.columns.get_loc("seed")])
    sizes = [name for name in ("n", "n_eff", "steps") if name in table and name not in axes]
    for name in sorted(sizes, key=lambda name: (name == "steps", table[name].nunique())):
        if len(_cells(table, [*axes, name])) > len(_cells(table, axes)):
            axes.append(name)
    return axes


def _summary(table: Any, cells: Any, axes: list[str]) -> str:
    text = f"Trials: {len(table):,}. Cells: {len(cells):,}. Seeds: {table['seed'].nunique():,}."
    if "test_loss" not in cells:
        return text
    best = min(
        (row for row in cells.to_dict("records") if row["test_loss"].count),
        key=lambda row: row["test_loss"].value,
        default=None,
    )
    if best is None:
        return text
    place = f", at {show_cell(axes, (best[axis] for axis in axes))}" if axes else ""
    text += f" The lowest mean test loss is {show_estimate(best['test_loss'])}{place}."
    if "gap" in best:
        text += f" Its gap is {show_estimate(best['gap'])}."
    baselines = [
        f"{label} {show(best[name].value)}"
        for name, label in _BASELINES.items()
        if name in best and best[name].count
    ]
    return f"{text} Baselines there: {', '.join(baselines)}." if baselines else text


def _figures(table: Any, axes: list[str], columns: list[str]) -> Mapping[str, tuple[Axes, str]]:
    numeric = [
        axis for axis in axes if table[axis].dtype.kind in "iuf" and table[axis].notna().all()
    ]
    along = max(numeric, key=lambda a: (table[a].nunique(), a in ("n", "n_eff")), default=None)
    others = [axis for axis in axes if axis != along]
    cells = _cells(table, axes)
    named = pd.concat([cell.assign(cell=show_cell(axes, key) or "all") for key, cell in cells])
    baselines = {name: label for name, label in _BASELINES.items() if name in columns}
    figures = {}
    captions = {"gap": "Test loss minus training loss", "test_loss": "Test loss"}
    for column, caption in captions.items():
        if column not in columns:
            continue
        if along and (column == "gap" or len(cells) > _ROWS):
            figures[column] = curves(table, along, column, by=others), f"{caption}, by {along}."
        elif column == "gap":
            figures[column] = compare(named, "cell", column), f"{caption} in each cell."
        else:
            ax = compare(named, "cell", column, beside=baselines)
            figures[column] = ax, f"{caption} in each cell, beside what simple predictors score."
    return figures


def _correlations(found: Any) -> Axes:
    """A row for each measure of `stats.rank_measures`, with a point for each `view`."""
    rows, count = pd.Index(found["measure"].unique()), found["view"].nunique()
    ax = figure(height=min(12, 1.5 + len(rows) * (0.2 + 0.1 * count)))
    for index, (label, style, group) in enumerate(_groups(found, ["view"])):
        places = rows.get_indexer(group["measure"]) + 0.7 * ((index + 0.5) / count - 0.5)
        ax.plot(group["correlation"].to_numpy(), places, linestyle="", label=label, **style)
        ax.hlines(places, group["low"], group["high"], color=style["color"], linewidth=1.6)
    ax.axvline(0, color=_GREY, linewidth=0.8)
    ax.hlines(np.arange(1, len(rows)) - 0.5, -1.05, 1.05, color="#dddddd", linewidth=0.6)
    ax.set_yticks(range(len(rows)), list(rows))
    ax.set(xlim=(-1.05, 1.05), ylim=(len(rows) - 0.5, -0.5), ylabel="measure")
    ax.set_xticks([-1, -0.5, 0, 0.5, 1])
    ax.set_xlabel("rank correlation with the gap (95% interval)")
    return _finish(ax, "x")


def _cells(table: Any, axes: Sequence[str]) -> list[tuple[tuple[Any, ...], Any]]:
    return list(table.groupby(list(axes), dropna=False, sort=False)) if axes else [((), table)]


def _finished(table: Any) -> Any:
    return table[table["status"] == "ok"] if "status" in table else table


def _beats_mean(cell: Any) -> bool:
    finished = _finished(cell)
    return bool(finished["test_loss"].mean() < finished["mean_loss"].mean())


def _some(names: list[str]) -> str:
    more = f"; and {len(names) - _NAMED} more" if len(names) > _NAMED else ""
    return "; ".join(names[:_NAMED]) + more
