"""The cells of a sweep's table: which columns name them, and what each is called."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from tempgen_jax.reporting._text import show_cell

BASELINES = {"best_loss": "best predictor", "persistence_loss": "last value", "mean_loss": "mean"}
LOSSES = ("train_loss", "validation_loss", "kept_step", "test_loss", *BASELINES, "gap", "gap_cv")


def find_axes(table: Any) -> list[str]:
    """A sweep puts its axes before `seed`. A size joins them if it tells more cells apart."""
    before = table.columns[: table.columns.get_loc("seed")]
    axes = [name for name in before if name not in (*LOSSES, "status")]
    sizes = [name for name in ("n", "n_eff", "steps") if name in table and name not in axes]
    for name in sorted(sizes, key=lambda name: (name == "steps", table[name].nunique())):
        if len(cells_of(table, [*axes, name])) > len(cells_of(table, axes)):
            axes.append(name)
    return varying(table, axes)


def varying(table: Any, axes: Sequence[str]) -> list[str]:
    """Those of `axes` that take several values."""
    return [axis for axis in axes if table[axis].nunique(dropna=False) > 1]


def cells_of(table: Any, axes: Sequence[str]) -> list[tuple[tuple[Any, ...], Any]]:
    """The values and the rows of each cell, in the table's order."""
    return list(table.groupby(list(axes), dropna=False, sort=False)) if axes else [((), table)]


def cell_names(table: Any, axes: Sequence[str]) -> list[str]:
    """A name for each of `cells_of`. A labelled model shows only what varies for that model."""
    cells = [dict(zip(axes, key, strict=True)) for key, _ in cells_of(table, axes)]
    if "model" in axes:
        own = {name: ["model", *varying(rows, axes)] for name, rows in table.groupby("model")}
        cells = [{axis: cell[axis] for axis in own.get(cell["model"], axes)} for cell in cells]
    return [show_cell(cell, cell.values()) or "all" for cell in cells]


def named(table: Any, axes: Sequence[str]) -> Any:
    """`table` with the name of each row's cell in a column "cell"."""
    cells = zip(cell_names(table, axes), cells_of(table, axes), strict=True)
    return pd.concat([rows.assign(cell=name) for name, (_, rows) in cells])


def spread(items: Sequence[Any], most: int) -> list[Any]:
    """At most `most` of `items`, evenly spaced from the first to the last."""
    places = np.linspace(0, len(items) - 1, min(most, len(items))).round().astype(int)
    return [items[place] for place in places]
