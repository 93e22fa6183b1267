"""A sweep's groups of comparable cells, each with its best and its ranking from `stats`."""

import collections
import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from tempgen_jax import sweeps
from tempgen_jax.reporting._cells import cell_names, cells_of
from tempgen_jax.reporting._labels import short_label
from tempgen_jax.reporting._text import pair_estimates
from tempgen_jax.stats import finished_trials, over_time

TASKS = "tasks"  # the name of `sweeps.tasks_of` among a run's details


@dataclasses.dataclass(frozen=True)
class Winner:
    """The best cell of a group, and how the others stand to it on test."""

    at: int  # its place among `cells_of`
    name: str
    trials: Any
    others: list[str]
    standing: over_time.Standing | None  # None if it is alone, or there can be no verdict

    @property
    def rivals(self) -> list[str]:
        """The other cells that may be best, the lowest test loss first."""
        kept = self.others if self.standing is None else self.standing.may_be_best
        return [str(name) for name in kept if name != self.name]

    @property
    def is_ruled_out(self) -> bool:
        """Whether another is clearly better on test, as it can be when validation chose."""
        return self.standing is not None and self.name not in self.standing.may_be_best

    @functools.cached_property
    def pairs(self) -> Any:
        """Each other cell's test loss over its own, and less it. The lowest is first."""
        if self.standing is None:
            return pd.DataFrame()
        return over_time.against(self.standing.pairs, self.name)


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
            (pair.Index, one.name, *pair_estimates(pair), pair.Index not in one.rivals)
            for one in self.winners
            for pair in one.pairs.itertuples()
        ]
        return pd.DataFrame(rows, columns=["cell", "best", "ratio", "difference", "ruled out"])


def contests(table: Any, axes: Sequence[str], saved_tasks: Any = None) -> Contests:
    """A validation set that the cells share chooses the best, so the test loss stays honest."""
    tasks, validation, apart = _tasks(table, axes, saved_tasks)
    table = table.assign(_task=tasks, _validation=validation)
    cells, names = [cell for _, cell in cells_of(table, axes)], cell_names(table, axes)
    groups = collections.defaultdict(list)
    for at, cell in enumerate(cells):
        if finished_trials(cell)["test_loss"].notna().any():
            groups[frozenset(finished_trials(cell)["_task"])].append(at)
    finished = finished_trials(table)
    validated = "validation_loss" in table and finished["validation_loss"].notna().all()
    shared = (finished.groupby("_task")["_validation"].nunique() == 1).all()
    column = "validation_loss" if validated and shared else "test_loss"
    losses = [over_time.by_seed(cell, column).value for cell in cells]

    winners = []
    for group in groups.values():
        group.sort(key=losses.__getitem__)
        standing = over_time.rank({names[at]: cells[at] for at in group}) if group[1:] else None
        best = group[0]
        if standing and column == "test_loss":
            best = next(at for at in group if names[at] == standing.may_be_best[0])
        others = [names[at] for at in group if at != best]
        winners.append(Winner(best, names[best], cells[best], others, standing))
    return Contests(winners, apart, column.removesuffix("_loss"))


def _tasks(table: Any, axes: Sequence[str], saved: Any) -> tuple[list[str], Any, str]:
    """What `sweeps` says of each row's task and validation set, and what sets the tasks apart."""
    if saved is None:
        tasks = table[sweeps.task_axes(axes, over_time.is_recorded(table))]
        tasks = tasks.assign(**{sweeps.TARGETS: table.get(over_time.TARGETS, "")}).astype(str)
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
