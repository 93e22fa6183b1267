"""Choose among a sweep's cells by their validation loss. No test column is read here."""

import collections
import json
import math
from collections.abc import Mapping, Sequence
from typing import Any

from tempgen_jax import _checks
from tempgen_jax.errors import SettingsError
from tempgen_jax.sweeps._design.cells import trial_id
from tempgen_jax.sweeps._design.identity import added_defaults
from tempgen_jax.sweeps._store.manifest import Manifest, axis_value

Row = dict[str, Any]

# Along these, the validation loss changes its meaning or its units.
_INCOMPARABLE = ("loss", "horizon")
_CHOOSE = "Choose over settings of the model or its training, with one Training.context for all."


def best_cells(
    manifest: Manifest, columns: Mapping[str, Row], over: str | Sequence[str]
) -> list[Row]:
    """In each group of cells that differ only along `over`, the one with the lowest mean."""
    over = [over] if isinstance(over, str) or not isinstance(over, Sequence) else over
    varied = [_checks.choice("axis", axis, manifest["axes"]) for axis in over]
    groups = collections.defaultdict(list)
    for cell in manifest["cells"]:
        if losses := _validation_losses(cell, columns):
            key = [cell_value(cell, axis) for axis in manifest["axes"] if axis not in varied]
            groups[json.dumps(key)].append((cell, losses))
    chosen = set()
    for group in groups.values():
        check_comparable([cell for cell, _ in group], f"along {', '.join(varied)}", _CHOOSE, True)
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
            "Sweep with Training(validation_size=...)."
        )
    losses = {seed: row["validation_loss"] for seed, row in rows.items() if row}
    return {seed: math.inf if math.isnan(loss) else loss for seed, loss in losses.items()}


def check_comparable(cells: list[Row], where: str, fix: str, choosing: bool = False) -> None:
    """Refuse cells whose losses mean different things."""

    def judged_on(cell: Row) -> Row:
        # Which channels are inputs may be chosen, as long as the target is named.
        source = added_defaults(cell["source"]["type"]) | cell["source"]
        source |= {"exclude": None} if source.get("target") else {}
        named = {
            name: [cell["training"][name], cell.get("names", {}).get(name)]
            for name in _INCOMPARABLE
        }
        units = cell.get("units") and [f"{x:.9g}" for x in cell["units"]]
        outputs = min(cell["model"].get("outputs") or math.inf, len(cell.get("channels", ())))
        shown = {"scaling": units, "validation_size": cell["training"].get("validation_size")}
        return (
            named | {"source": source, "number of outputs": outputs} | (shown if choosing else {})
        )

    first = judged_on(cells[0])
    for other in map(judged_on, cells):
        for name in first:
            if other[name] != first[name]:
                raise SettingsError(
                    f"The {name} changes {where}, so the losses cannot be compared. {fix}"
                )
