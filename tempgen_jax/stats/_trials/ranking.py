"""The ranking of cells by test loss, which is that of `Results.rank` on the same trials."""

import dataclasses
import functools
from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from tempgen_jax.stats._trials.contrasts import by_seed
from tempgen_jax.stats._trials.cosines import UNIT, conformed
from tempgen_jax.stats._verdicts.rank import MOST_MODELS, rank_seeds, rank_summaries
from tempgen_jax.stats._verdicts.summary import LossSummary

MOST_CELLS = MOST_MODELS


class Needed(NamedTuple):
    """The data that a ranking had, and roughly what would tell its leader from the runner-up."""

    unit: str
    steps: int | None
    steps_needed: float | None
    seeds: int
    seeds_needed: float

    @classmethod
    def of(cls, ranking: Any) -> "Needed":
        """From a `Ranking`, or a row that keeps those attributes."""
        return cls(*(getattr(ranking, name) for name in cls._fields))


class Standing(NamedTuple):
    """What a report tells of a ranking."""

    may_be_best: list[Hashable]  # the lowest loss first
    pairs: pd.DataFrame  # as in `Ranking`
    needed: Needed

    @classmethod
    def of(cls, ranking: Any) -> "Standing":
        """From a `Ranking`."""
        kept = ranking.table.loc[ranking.table["may_be_best"], "model"]
        return cls(list(kept), ranking.pairs, Needed.of(ranking))


def rank(cells: Mapping[Hashable, Any]) -> Standing | None:
    """Of two or more tables of trials, on the seeds that all finished. None without a verdict."""
    if len(cells) > MOST_CELLS:
        return None
    rows = {name: by_seed(trials, "test_loss") for name, trials in cells.items()}
    finite = (one.values.index[np.isfinite(one.values)] for one in rows.values())
    seeds = functools.reduce(pd.Index.intersection, finite)
    if seeds.empty or any(one.unknown for one in rows.values()):
        return None
    rows = {name: one.at(seeds) for name, one in rows.items()}
    series = [one.series for one in rows.values() if one.series is not None]
    if len(series) < len(rows):
        return Standing.of(rank_seeds({name: one.values for name, one in rows.items()}, warn=False))
    # Unlike a table's pooled value, a ranking gives every unit of evidence the same weight.
    each = [
        dataclasses.replace(one.summary, means=own.value)
        for one, own in zip(rows.values(), series, strict=True)
    ]
    unit = next(iter(cells.values()))[UNIT].dropna().iloc[0]
    return Standing.of(rank_summaries(list(rows), LossSummary.stack(conformed(each)), unit=unit))


def against(pairs: Any, base: Hashable) -> Any:
    """The rows of `pairs` that hold `base`, by the other's name: other over base, and less it."""
    kept, turned = (pairs[pairs[side] == base] for side in ("second", "first"))
    turned = turned.assign(
        first=turned["second"],
        ratio=1 / turned["ratio"],
        ratio_low=1 / turned["ratio_high"],
        ratio_high=1 / turned["ratio_low"],
        difference=-turned["difference"],
        low=-turned["high"],
        high=-turned["low"],
    )
    both = pd.concat([part for part in (kept, turned) if len(part)])
    return both.set_index("first").drop(columns="second").sort_values("difference", kind="stable")
