"""Trials that train on some of a recording's targets: for cross-validation, and by recency.

All keep the recording's own scaling, so their losses are in one unit.
"""

import dataclasses
import functools
import weakref
from typing import Any, Literal

import numpy as np
import pandas as pd

from tempgen_jax import stats
from tempgen_jax._windows import Task
from tempgen_jax.data import in_time, records_of, timeline
from tempgen_jax.errors import DataError
from tempgen_jax.models import Model, is_solved
from tempgen_jax.sweeps._design.sources import Part, Recorded, Stretch, reach
from tempgen_jax.training import Training

BLOCKS = 5
FEWEST = 8  # targets, to train on and to validate on

_periods: weakref.WeakKeyDictionary[Recorded, dict[Any, "Period"]] = weakref.WeakKeyDictionary()


@dataclasses.dataclass(frozen=True, eq=False)
class Period:
    """The targets of a stretch. Its methods speak of them by their numbers, from 0."""

    part: Part
    rows: np.ndarray  # of the part
    evidence: stats.gaps.Evidence
    unit: str
    reach: int
    span: int

    @functools.cached_property
    def order(self) -> np.ndarray:
        """The oldest first. In a panel, those of one time are together."""
        return np.argsort(self.evidence.units, kind="stable")

    @functools.cached_property
    def blocks(self) -> list[np.ndarray]:
        """Consecutive, of about one size, and with no time or record in two."""
        ends, cuts = np.append(0, np.bincount(self.evidence.units).cumsum()), np.arange(1, BLOCKS)
        nearest = np.rint(np.interp(cuts * ends[-1] / BLOCKS, ends, np.arange(len(ends))))
        spare = np.maximum.accumulate(np.clip(nearest - cuts, 0, len(ends) - 1 - BLOCKS))
        return np.split(self.order, ends[spare.astype(int) + cuts])

    def beyond(self, chosen: np.ndarray, held: np.ndarray, rows: int) -> np.ndarray:
        """Those of `chosen` that are more than so many `rows` from each of `held`."""
        near, own = np.sort(self.rows[held]), self.rows[chosen]
        return chosen[near.searchsorted(own - rows) == near.searchsorted(own + rows, "right")]

    def without(self, block: int) -> np.ndarray:
        """Those that share no row with a block, in order. This is a purge."""
        return self.beyond(self.order, self.blocks[block], self.reach)

    def stretch(self, chosen: np.ndarray) -> Stretch:
        """That has just those targets."""
        rows, part = np.sort(self.rows[chosen]), self.part
        if np.ptp(chosen) >= len(chosen):  # others lie between them, and must be barred
            free = np.zeros(len(part.barred), bool)
            for lead in range(self.span + 1):
                free[rows - lead] = True
            part = Part(part.values, ~free, part.rows)
        return Stretch(int(rows[0]) - self.reach, int(rows[-1]) + 1, len(rows), part)


def period_of(source: Recorded, stretch: Stretch, training: Training) -> Period:
    """With the units of `tg.rank`, but that records are units only if each block can have one."""
    task, known = Task(1, training.horizon), _periods.setdefault(source, {})
    if (key := (stretch, reach(training), task.horizon)) not in known:
        assert stretch.part is not None
        series, targets = source.series, source.targets(stretch, training)
        rows, losses = stretch.part.rows[targets], None
        records = records_of(series, rows)
        if len(np.unique(records)) >= BLOCKS and not in_time(series):
            losses = _indexed(records, row=rows)
        elif len(series.starts) > 1 and (in_time(series) or series.concurrent):
            losses = _indexed(records, time=timeline(series).places[rows])
        units = stats.by_unit(losses, task.leads[-1] or 1)
        codes = np.arange(len(rows)) if units.codes is None else units.codes
        evidence = stats.gaps.Evidence(codes, units.horizon)
        known[key] = Period(stretch.part, targets, evidence, units.unit, key[1], task.span)
    return known[key]


def _indexed(records: np.ndarray, **level: np.ndarray) -> pd.Series:
    return pd.Series(0.0, pd.MultiIndex.from_frame(pd.DataFrame({"id": records} | level)))


@dataclasses.dataclass(frozen=True)
class Subset:
    """What a trial trains on, in the place of a size on the axis n.

    - "latest": the last `at` training targets, before the very last `skip`.
    - "without": the training targets that share no row with their block `at`.
    - "fresh": the same among the test targets. It is tested on that block.
    - "old": as many from a stretch of the training targets, tested on the same block.
    """

    kind: Literal["latest", "without", "fresh", "old"]
    at: int
    skip: int = 0

    def stretches(
        self, source: Recorded, whole: list[Stretch], training: Training, model: Model
    ) -> tuple[Stretch, ...]:
        """Its training, test and any validation data, from those of a trial on all targets."""
        train, test = (period_of(source, stretch, training) for stretch in whole[:2])
        if self.kind == "latest":
            return train.stretch(train.order[-self.at - self.skip :][: self.at]), *whole[1:]
        if self.kind == "without":
            return train.stretch(_enough(source, train, self.at)), *whole[1:]
        period, chosen = test, _enough(source, test, self.at)[-len(train.rows) :]
        tested = test.stretch(test.blocks[self.at])
        if self.kind == "old":
            # With the same hole, if there is room: how targets fall into runs affects training.
            ranks = np.argsort(test.order)[chosen]
            ranks = ranks - ranks[0] if np.ptp(ranks) < len(train.rows) else np.arange(len(ranks))
            first = self.at * (len(train.rows) - 1 - ranks[-1]) // (BLOCKS - 1)
            period, chosen = train, train.order[first + ranks]
        if training.keep == "last" or is_solved(model):
            return period.stretch(chosen), tested, *whole[2:]
        # Early stopping on old rows would hide what fresh ones teach, so each has its own.
        share = whole[2].targets / (whole[2].targets + whole[0].targets)
        held = chosen[-int(np.clip(share * len(chosen), FEWEST, len(chosen) // 2)) :]
        if len(chosen := period.beyond(chosen, held, period.span)) < FEWEST:
            raise _too_short(source, test)
        return period.stretch(chosen), tested, period.stretch(held)


def _enough(source: Recorded, period: Period, block: int) -> np.ndarray:
    if period.evidence.units.max() + 1 < BLOCKS or len(rest := period.without(block)) < 2 * FEWEST:
        raise _too_short(source, period)
    return rest


def _too_short(source: Recorded, period: Period) -> DataError:
    return DataError(
        f"The series ({source.name}) is too short to diagnose. Its {len(period.rows):,} "
        f"targets are cut into {BLOCKS} blocks, and too few are left to train on once a block and "
        f"the {period.reach:,} rows on each side of it are held out. Use more data, a model that "
        "reads fewer steps, or a shorter horizon."
    )
