"""Losses of several records as one sequence of units, which is what a certificate counts."""

from typing import Any, NamedTuple

import numpy as np

from tempgen_jax.bounds._losses import checked_losses, several_records
from tempgen_jax.errors import NotCovered

_PREMISES = {
    "time": "Each step is the mean loss of the series present at one time. The mixing is that of "
    "all the series taken together, and the risk is that of these series.",
    "record": "Each step is the mean loss of one whole record, in the order given. The mixing is "
    "that from one record to the next, and the risk is that of other records like these.",
    "step": "The records are taken end to end, and must be independent of each other. They are too "
    "few to speak of other records.",
}


class Steps(NamedTuple):
    losses: np.ndarray
    unit: str = "step"
    premise: tuple[str, ...] = ()  # for `Bound.assumptions`, if there were several records


def steps_of(losses: Any, name: str = "The losses") -> Steps:
    """Each loss is checked before any mean is taken, which could hide a bad one."""
    if not several_records(losses):
        return Steps(checked_losses(losses, name))
    from tempgen_jax.stats import by_unit  # late, since other bounds need no pandas

    rows = losses.to_frame() if hasattr(losses, "concurrent") else losses
    checked_losses(rows.reset_index(drop=True), name)
    units = by_unit(rows)
    if not units.about:
        raise NotCovered(
            f"{name} hold several records. Call the levels of their index 'id' and 'time' if those "
            "ran side by side, and otherwise 'id' and 'row'."
        )
    if units.horizon > 1:
        raise NotCovered(
            f"{name} come from series whose clocks are offset, so no lag is the same for all. "
            "Put them on one grid of times."
        )
    means = checked_losses(units.losses.reset_index(drop=True), name)
    return Steps(means, units.unit, (_PREMISES[units.unit],))
