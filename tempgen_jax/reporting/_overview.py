"""What can be said of any sweep: each cell's losses, which need care, and what tracks the gap."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd
from matplotlib.axes import Axes

from tempgen_jax.caveats import Cause, Caveat
from tempgen_jax.reporting import _answer
from tempgen_jax.reporting._cells import (
    BASELINES,
    LOSSES,
    cells_of,
    find_axes,
    named,
    varying,
)
from tempgen_jax.reporting._contests import TASKS, Contests, contests
from tempgen_jax.reporting._details import Figures, show_details
from tempgen_jax.reporting._labels import short_label
from tempgen_jax.reporting._measures import measures
from tempgen_jax.reporting._plots.learning import with_curves
from tempgen_jax.reporting._plots.means import compare, curves
from tempgen_jax.reporting._plots.style import DASHES, GREY, finish
from tempgen_jax.reporting._text import show, show_cell
from tempgen_jax.stats import finished_trials, over_time

_PARTS = {"train": "training", "validation": "validation", "test": "test"}
_NAMED = 6  # cells that a warning names
_ROWS = 30  # cells that a figure can show as rows
_DESCENT = {
    "steps",
    "epochs",
    "kept_step",
    "optimizer",
    "learning_rate",
    "schedule",
    "weight_decay",
}
_RANGE = {"color": GREY, "alpha": 0.12, "linewidth": 0}


def cell_table(table: Any, axes: Sequence[str], columns: Sequence[str]) -> pd.DataFrame:
    """A row per cell, in the table's order: estimates of `columns`, and what needs care."""
    rows = []
    for key, cell in cells_of(table, axes):
        finished = finished_trials(cell)
        row = dict(zip(axes, key, strict=True))
        for column in columns:
            row[column] = over_time.mean_of(finished, column)
        if "mean_loss" in cell and "test_loss" in cell:
            row["beats the mean"] = beats_mean(cell)
        rows.append(row | {"trials": len(cell), "diverged": len(cell) - len(finished)})
    return pd.DataFrame(rows)


def trial_warnings(table: Any, axes: Sequence[str], judged: bool = False) -> list[Caveat]:
    """Warnings on diverged trials, and unless a sweep has `judged` them, on poor cells."""
    found = []
    cells = [(show_cell(axes, key) or "the only cell", cell) for key, cell in cells_of(table, axes)]
    lost = [
        f"{count} of {len(cell)} at {name}"
        for name, cell in cells
        if (count := len(cell) - len(finished_trials(cell)))
    ]
    if lost:
        count = len(table) - len(finished_trials(table))
        text = (
            f"{count:,} of {len(table):,} trials diverged. Every mean leaves out those that "
            f"diverged: {_some(lost)}."
        )
        found.append(Caveat(text, Cause.DIVERGED, count=count, of=len(table), unit="trials"))
    if not judged and "mean_loss" in table and "test_loss" in table:
        names = [
            name for name, cell in cells if len(finished_trials(cell)) and not beats_mean(cell)
        ]
        if names:
            count, of = len(names), len(cells)
            text = (
                f"In {count} of {of} cells the model does not beat predicting the mean. The gap "
                f"there is not that of a useful forecaster ({_some(names)})."
            )
            found.append(Caveat(text, Cause.NO_SKILL, count=count, of=of, unit="cells"))
    return found


def overview(
    table: Any, axes: Sequence[str] | None = None, details: Mapping[str, Any] | None = None
) -> dict[str, Any]:
    """The arguments of `report` that summarise a sweep. `axes` name a cell.

    `details` are from `details_of`. Results that have them also have their own warnings of poor
    models, which know a baseline from a model, so those are added only for a bare table.
    """
    axes = find_axes(table) if axes is None else varying(table, axes)
    table = over_time.with_cosines(table, details)
    columns = _known(table, LOSSES)
    cells = cell_table(table, axes, columns)
    if "kept_step" in columns:
        cells["kept_step"] = [_steps(cell["kept_step"]) for _, cell in cells_of(table, axes)]
    tables = {"Each cell": cells}
    metrics = _metrics(table, axes)
    if metrics:
        scores = _known(table, [f"{part}_{name}" for name in metrics for part in _PARTS])
        tables["Metrics"] = cell_table(table, axes, scores).loc[:, [*axes, *scores]]
    for shown in tables.values():
        _hide_descent(shown, [_is_solved(cell, details or {}) for _, cell in cells_of(table, axes)])
    detailed, errors = show_details(table, axes, details or {})
    drawn, ranked = measures(table, axes) if "gap" in columns else ({}, {})
    held = (
        contests(table, axes, (details or {}).get(TASKS)) if "test_loss" in columns else Contests()
    )
    if len(differences := held.differences):
        tables["Test loss against that of the best comparable cell"] = differences
    if metrics:
        cells = cells.join(tables["Metrics"].drop(columns=axes))
    notes = _answer.numbers(table, cells, metrics, held)
    faults = trial_warnings(table, axes, judged=details is not None)
    return {
        "title": _answer.question(held),
        "about": _answer.about(axes),
        "summary": _answer.answer(held),
        "warnings": faults if details is None else [],
        "notes": notes if details is None else [*notes, *faults],
        "figures": _scores(table, axes, metrics) | detailed | _gap(table, axes) | drawn,
        "tables": tables | errors | ranked,
    }


def _is_solved(cell: Any, details: Mapping[str, Any]) -> bool:
    """A baseline inherits an axis of steps. A network may also keep step 0, but has a curve."""
    none = [name for name in ("steps", "kept_step") if name in cell and (cell[name] == 0).all()]
    if none == ["kept_step"]:
        return "curves" in details and with_curves(cell, details["curves"]).empty
    return bool(none)


def _hide_descent(cells: pd.DataFrame, solved: list[bool]) -> None:
    """A baseline takes no steps, so the settings that it merely inherits are left blank."""
    for name in _DESCENT.intersection(cells.columns):
        cells[name] = cells[name].astype(object).mask(solved, "")


def _steps(kept: Any) -> str:
    """The range over seeds, since an interval around a mean could lie outside the run."""
    return " to ".join(dict.fromkeys(map(show, (kept.min(), kept.max()))))


def _known(table: Any, columns: Sequence[str]) -> list[str]:
    return [name for name in columns if name in table and table[name].notna().any()]


def _metrics(table: Any, axes: list[str]) -> list[str]:
    """The names that have a column of numbers for training and one for testing."""
    numbers = [str(name) for name in table.select_dtypes("number") if name not in axes]
    names = [name[5:] for name in _known(table, [n for n in numbers if n.startswith("test_")])]
    return [name for name in names if name != "loss" and f"train_{name}" in numbers]


def _scores(table: Any, axes: list[str], metrics: list[str]) -> Figures:
    """The test loss beside the baselines, and each test metric beside its other parts."""
    figures = {}
    if _known(table, ["test_loss"]):
        beside = {name: BASELINES[name] for name in _known(table, list(BASELINES))}
        figures["test_loss"] = _score(table, axes, "loss", beside, "what simple predictors score")
    for number, name in enumerate(metrics, 1):
        parts = {f"{part}_{name}": label for part, label in _PARTS.items() if part != "test"}
        beside = {column: parts[column] for column in _known(table, list(parts))}
        file = f"test_{name}" if re.fullmatch(r"[a-z0-9_-]{1,60}", name) else f"metric-{number}"
        figures[file] = _score(table, axes, name, beside, " and ".join(beside.values()))
    return figures


def _score(
    table: Any, axes: list[str], name: str, beside: dict[str, str], others: str
) -> tuple[Axes, str]:
    column, along = f"test_{name}", _along(table, axes)
    heading = f"T{short_label(column)[1:]}"
    if along and len(cells_of(table, axes)) > _ROWS:
        ax = curves(table, along, column, by=[axis for axis in axes if axis != along])
        levels = named(table, axes).groupby([along, "cell"])[list(beside)].mean().groupby(along)
        for (other, words), dashes in zip(beside.items(), DASHES[1:], strict=False):
            level = levels[other].mean()
            ax.plot(level.index, level.to_numpy(), dashes, color=GREY, lw=1, label=words)
            ax.fill_between(level.index, levels[other].min(), levels[other].max(), **_RANGE)
        ranges = f", beside {others} (mean and range over cells)" * bool(beside)
        return finish(ax, "y"), f"{heading}, by {short_label(along)}{ranges}."
    # A baseline that is far worse would leave no room to tell the models apart.
    means = named(table, axes).groupby("cell")[[column, *beside]].mean()
    wide = means.max(axis=None) >= 8 * means.min(axis=None)
    ax = compare(named(table, axes), "cell", column, beside=beside, log=bool(wide))
    return ax, f"{heading} in each cell{f', beside {others}' * bool(beside)}."


def _gap(table: Any, axes: list[str]) -> Figures:
    if not _known(table, ["gap"]):
        return {}
    caption = "Test loss minus training loss"
    if along := _along(table, axes):
        ax = curves(table, along, "gap", by=[axis for axis in axes if axis != along])
        return {"gap": (ax, f"{caption}, by {short_label(along)}.")}
    return {"gap": (compare(named(table, axes), "cell", "gap"), f"{caption} in each cell.")}


def _along(table: Any, axes: list[str]) -> str | None:
    """The numeric axis that best serves as a figure's x axis."""
    numeric = [a for a in axes if table[a].dtype.kind in "iuf" and table[a].notna().all()]
    if "model" in axes:  # a baseline beside a network does not lie along its learning rate
        numeric = [a for a in numeric if (table.groupby("model")[a].nunique() > 1).all()]
    return max(numeric, key=lambda a: (table[a].nunique(), a in ("n", "n_eff")), default=None)


def beats_mean(cell: Any) -> bool:
    """Whether a cell's mean test loss is below that of predicting the mean."""
    finished = finished_trials(cell)
    return bool(finished["test_loss"].mean() < finished["mean_loss"].mean())


def _some(names: list[str]) -> str:
    more = f"; and {len(names) - _NAMED} more" if len(names) > _NAMED else ""
    return "; ".join(names[:_NAMED]) + more
