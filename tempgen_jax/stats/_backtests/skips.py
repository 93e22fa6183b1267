"""Models that lack losses where others have them, and so may have dodged the hard rows."""

import functools
from collections.abc import Collection, Hashable, Mapping

import numpy as np
import pandas as pd

from tempgen_jax.stats._backtests.rows import Rows

_WARM_UP = 0.1  # the share of a series that a model may need before its first forecast


def skipped(losses: Mapping[Hashable, np.ndarray], rows: Rows) -> dict[Hashable, np.ndarray]:
    """For each model that has any, the rows that only others forecast, but for a warm-up."""
    holes = {name: hole for name, one in losses.items() if (hole := np.isnan(one)).any()}
    if not holes:
        return {}
    scored = np.ones(len(next(iter(holes.values()))), bool)
    if len(holes) == len(losses):
        scored = ~functools.reduce(np.logical_and, holes.values())
    series = np.zeros(len(scored), int) if rows.ids is None else rows.series
    when = next(one for one in (rows.cutoff, rows.time, np.arange(len(scored))) if one is not None)
    found = {}
    for name, hole in holes.items():
        if not (own := hole & scored).any():
            continue
        first = pd.Series(when).mask(hole).groupby(series).transform("min").to_numpy()
        early = own & (when < first)
        brief = np.bincount(series, early) <= _WARM_UP * np.bincount(series, scored)
        if (own := own & ~(early & brief[series])).any():
            found[name] = own
    return found


def at_their_worst(
    losses: Mapping[Hashable, np.ndarray],
    rows: Rows,
    skips: Mapping[Hashable, np.ndarray],
    leaders: Collection[Hashable],
    rival: Hashable,
) -> dict[Hashable, np.ndarray]:
    """The losses, with those that `leaders` skipped as bad as they could be for an equal model.

    A model that equals `rival` gains most by skipping its k largest losses in a series. So each
    of k skipped rows is charged the mean of the rival's k largest, or the rival's own if that is
    more. Any other model's hole gets the lowest loss of its row.
    """
    lowest = functools.reduce(np.fmin, losses.values())
    filled = dict(losses)
    for name, own in skips.items():
        filled[name] = np.where(own, lowest, losses[name])
    series = np.zeros(len(lowest), int) if rows.ids is None else rows.series
    theirs = pd.Series(filled[rival]).fillna(pd.Series(lowest))
    places = theirs.groupby(series).rank(method="first", ascending=False).to_numpy()
    for name in (name for name in skips if name in leaders):
        largest = theirs.where(places <= np.bincount(series, skips[name])[series])
        charge = np.fmax(largest.groupby(series).transform("mean").to_numpy(), theirs.to_numpy())
        filled[name] = np.where(skips[name], charge, losses[name])
    return filled
