"""The best of each group of comparable cells, and by how much."""

import collections
import dataclasses
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from tempgen_jax.reporting._cells import cell_names, cells_of
from tempgen_jax.reporting._labels import short_label
from tempgen_jax.reporting._over_time import TARGETS, by_seed, difference, is_recorded
from tempgen_jax.stats import Estimate, finished_trials

TASKS = "tasks"  # the name of `sweeps.tasks_of` among a run's details


@dataclasses.dataclass(frozen=True)
class Winner:
    """The best cell of a group, and each other cell's test loss less its own."""

    at: int  # its place among `cells_of`
    name: str
    trials: Any
    leads: dict[str, Estimate]

    @property
    def beaten(self) -> int:
        """How many cells are clearly worse on test."""
        return sum(lead.low > 0 for lead in self.leads.values())

    @property
    def closest(self) -> tuple[str, Estimate]:
        """The other cell with the lowest test loss."""
        return min(self.leads.items(), key=lambda each: each[1].value)


@dataclasses.dataclass(frozen=True)
class Contests:
    """The winner of each group of comparable cells."""

    winners: Sequence[Winner] = ()
    apart: str = ""  # what tells the groups apart
    part: str = "test"  # whose loss chose the winners

    @property
    def differences(self) -> pd.DataFrame:
        """A row for each cell that did not win."""
        rows = [
            (name, winner.name, lead, lead.low > 0)
            for winner in self.winners
            for name, lead in winner.leads.items()
        ]
        names = ["cell", "best", "difference (Bonferroni)", "clearly worse"]
        return pd.DataFrame(rows, columns=names)


def contests(table: Any, axes: Sequence[str], saved_tasks: Any = None) -> Contests:
    """A validation set that the cells share chooses the best, so the test loss stays honest."""
    tasks, validation, apart = _tasks(table, axes, saved_tasks)
    table = table.assign(_task=tasks, _validation=validation)
    cells, names = [cell for _, cell in cells_of(table, axes)], cell_names(table, axes)
    groups = collections.defaultdict(list)
    for at, cell in enumerate(cells):
        if len(by_seed(cell, "test_loss")):
            groups[frozenset(finished_trials(cell)["_task"])].append(at)
    finished = finished_trials(table)
    validated = "validation_loss" in table and finished["validation_loss"].notna().all()
    shared = (finished.groupby("_task")["_validation"].nunique() == 1).all()
    column = "validation_loss" if validated and shared else "test_loss"
    losses = [by_seed(cell, column)[0].mean() for cell in cells]

    winners = []
    for group in groups.values():
        best, *others = sorted(group, key=losses.__getitem__)
        # A winner that the test losses picked could have been any cell.
        tests = math.comb(len(group), 2) if column == "test_loss" else len(others)
        own = by_seed(cells[best], "test_loss")
        found = {
            names[at]: difference(by_seed(cells[at], "test_loss"), own, 1 - 0.05 / tests)
            for at in others
        }
        winners.append(Winner(best, names[best], cells[best], found))
    return Contests(winners, apart, column.removesuffix("_loss"))


def _tasks(table: Any, axes: Sequence[str], saved: Any) -> tuple[list[str], Any, str]:
    """What `sweeps` says of each row's task and validation set, and what sets the tasks apart."""
    from tempgen_jax import sweeps  # late, since it imports JAX and a plot needs none

    if saved is None:
        tasks = table[sweeps.task_axes(axes, is_recorded(table))]
        tasks = tasks.assign(**{sweeps.TARGETS: table.get(TARGETS, "")}).astype(str)
    else:
        tasks = saved.set_index("trial").loc[table["trial"]]
    validation = tasks.pop(sweeps.VALIDATION).to_numpy() if sweeps.VALIDATION in tasks else ""
    follow = {
        sweeps.TARGETS: "their test targets (give them one context)",
        sweeps.UNITS: "their units",
    }
    settings = [name for name in tasks if name not in follow and tasks[name].nunique() > 1]
    if "source" in settings:  # whose own settings then differ too
        settings = [name for name in settings if name == "source" or name in axes]
    words, said = list(map(short_label, settings)), set(settings)
    for name in filter(tasks.__contains__, follow):
        alike = tasks.groupby([tasks[key].to_numpy() for key in said] or np.zeros(len(tasks)))
        if alike[name].nunique().max() > 1:
            words.append(follow[name])
            said.add(name)
    return [str(row) for row in tasks.to_numpy().tolist()], validation, " and ".join(words)
