"""Choose among a sweep's cells by their validation loss. No test column is read here."""

import collections
import json
import math
from collections.abc import Mapping, Sequence
from typing import Any

from tempgen_jax import _checks
from tempgen_jax.errors import SettingsError
from tempgen_jax.sweeps._comparable import (
    Row,
    check_comparable,
    check_same,
    check_units,
    validation_of,
)
from tempgen_jax.sweeps._design.cells import trial_id
from tempgen_jax.sweeps._store.manifest import Manifest, axis_value

_CHOOSE = "Choose over settings of the model or its training, with one Training.context for all."


def best_cells(
    manifest: Manifest, columns: Mapping[str, Row], over: str | Sequence[str]
) -> list[Row]:
    """In each group of cells that differ only along `over`, the one with the lowest mean."""
    varied = [
        _checks.choice("axis", axis, manifest["axes"]) for axis in _checks.several("over", over)
    ]
    groups = collections.defaultdict(list)
    for cell in manifest["cells"]:
        if losses := _validation_losses(cell, columns):
            key = [cell_value(cell, axis) for axis in manifest["axes"] if axis not in varied]
            groups[json.dumps(key)].append((cell, losses))
    chosen = set()
    for group in groups.values():
        check_choice([cell for cell, _ in group], f"along {', '.join(varied)}")
        # Seeds that only some have would favour whichever had the easier ones.
        seeds = set.intersection(*(set(losses) for _, losses in group))
        if not seeds:
            raise SettingsError(
                "The cells to choose among share no finished seed. Finish the sweep."
            )
        chosen.add(id(min(group, key=lambda each: sum(each[1][seed] for seed in seeds))[0]))
    return [cell for cell in manifest["cells"] if id(cell) in chosen]


def cell_value(cell: Row, axis: str) -> Any:
    """What the table shows for `cell` on `axis`."""
    return cell[axis] if axis in ("n", "n_eff") else axis_value(cell, axis)


def _validation_losses(cell: Row, columns: Mapping[str, Row]) -> dict[int, float]:
    rows = {seed: columns.get(trial_id(cell["identity"], seed)) for seed in cell["seeds"]}
    if any(row and "validation_loss" not in row for row in rows.values()):
        raise SettingsError(
            "best chooses by validation loss, never by a test column, and some trials have none. "
            "Sweep with a validation set, which needs a long enough series."
        )
    losses = {seed: row["validation_loss"] for seed, row in rows.items() if row}
    return {seed: math.inf if math.isnan(loss) else loss for seed, loss in losses.items()}


def check_choice(cells: list[Row], where: str) -> None:
    """Refuse cells whose validation losses mean different things."""
    check_comparable(cells, where, _CHOOSE)
    check_units(cells, where, _CHOOSE)
    sizes = [{"validation_size": validation_of(cell)} for cell in cells]
    check_same(sizes, where, _CHOOSE)
