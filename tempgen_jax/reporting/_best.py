"""Which of a sweep's cells can be compared, the best of each such group, and by how much."""

import collections
import dataclasses
import math
from collections.abc import Sequence
from typing import Any

import pandas as pd

from tempgen_jax.data import Series
from tempgen_jax.reporting._cells import cell_names, cells_of
from tempgen_jax.reporting._over_time import TARGETS, by_seed, covers, difference, is_recorded
from tempgen_jax.reporting._text import show_estimate

# Along these a loss changes its meaning, or on a recording its targets or its units.
_TASK = {"horizon", "loss"}
_RECORDING = {"source", "context", "test_size", "validation_size"}
_RECORDING |= {field.name for field in dataclasses.fields(Series)} - {"exclude"}


@dataclasses.dataclass(frozen=True)
class Contests:
    """The best cell of each group, by its place among `cells_of`, with a sentence on its lead."""

    winners: dict[int, str] = dataclasses.field(default_factory=dict)
    apart: str = ""  # what tells the groups apart
    differences: pd.DataFrame = dataclasses.field(default_factory=pd.DataFrame)


def contests(table: Any, axes: Sequence[str]) -> Contests:
    """Where there is a validation set it chooses the best, so that the test loss stays honest."""
    fixed = _TASK | (_RECORDING if is_recorded(table) else set())
    keys = [axis for axis in axes if axis.rpartition(".")[2] in fixed]
    cells, names = [cell for _, cell in cells_of(table, axes)], cell_names(table, axes)
    column = "validation_loss" if table.get("validation_loss", pd.Series()).count() else "test_loss"
    losses = [by_seed(cell, column)[0].mean() for cell in cells]
    groups = collections.defaultdict(list)
    for at, cell in enumerate(cells):
        if not math.isnan(losses[at]):
            targets = cell[TARGETS].dropna().iloc[0] if TARGETS in cell else None
            groups[str(cell[keys].iloc[0].tolist()), targets].append(at)
    if len(groups) > len({settings for settings, _ in groups}):
        keys.append("their test targets (give them one context)")

    winners, rows = {}, []
    for group in groups.values():
        best, *others = sorted(group, key=losses.__getitem__)
        # A winner that the test losses picked could have been any cell.
        tests = math.comb(len(group), 2) if column == "test_loss" else len(others)
        own = by_seed(cells[best], "test_loss")
        found = {
            names[at]: difference(by_seed(cells[at], "test_loss"), own, 1 - 0.05 / tests)
            for at in others
        }
        winners[best] = _verdict(found, covers(table))
        rows += [(name, names[best], gap, gap.low > 0) for name, gap in found.items()]
    heading = "difference (Bonferroni)"
    differences = pd.DataFrame(rows, columns=["cell", "best", heading, "clearly worse"])
    return Contests(winners, " and ".join(keys), differences)


def _verdict(found: dict[str, Any], covered: str) -> str:
    if not found:
        return ""
    name, closest = min(found.items(), key=lambda each: each[1].value)
    beaten = sum(gap.low > 0 for gap in found.values())
    return (
        f" Over {covered}, it clearly beats {beaten:,} of {len(found):,} comparable "
        f"cell{'s' * (len(found) > 1)} on test. Its lead over the best of them ({name}) is "
        f"{show_estimate(closest)}."
    )
