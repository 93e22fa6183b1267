"""Which trials a verdict may rest on: networks that have learnt, at depths that agree."""

import dataclasses
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from tempgen_jax.reporting import Finding, beats_mean, finished_trials, show
from tempgen_jax.stats import Estimate, over_time
from tempgen_jax.studies._framework.claims import UNLEARNT, Judged
from tempgen_jax.studies._framework.estimates import saving

Judge = Callable[[Estimate], Finding]  # such as `Claim.judge`
Statistic = Callable[[Any], Estimate]  # of a table of trials
Influence = Callable[[Any], over_time.BySeed]  # whose mean moves as a statistic does

CANNOT_TELL = "This run cannot tell, since its networks do not beat predicting the mean."


def learnt(trials: Any, axes: Sequence[str]) -> Any:
    """For each trial, whether its cell beats predicting the mean. `axes` name a cell."""
    found = np.zeros(len(trials), bool)
    for rows in trials.groupby(list(axes), dropna=False).indices.values():
        found[rows] = beats_mean(trials.iloc[rows])
    return pd.Series(found, trials.index)


def learnt_depths(trials: Any, axes: Sequence[str]) -> Any:
    """For each depth, whether its every cell has learnt. `axes` name a cell, besides its depth."""
    return learnt(trials, [*axes, "depth"]).groupby(trials["depth"]).all()


def whole_curves(table: Any, *curve: str) -> Any:
    """Count as diverged each trial that shares its seed and the columns `curve` with one that did.

    Every point of a fit then averages the same curves.
    """
    keys = [table[key] for key in ("seed", *curve)]
    kept = (table["status"] == "ok").groupby(keys).transform("all")
    return table.assign(status=table["status"].where(kept, "diverged"))


def by_depth(
    claim: Judge,
    statistic: Statistic,
    trials: Any,
    axes: Sequence[str],
    influence: Influence | None = None,
) -> Judged:
    """`claim` of `statistic`, from the depths whose every cell has learnt.

    `axes` name a cell, besides its depth. With no such depth, all are shown without a verdict.
    """
    good = learnt_depths(trials, axes)
    parts = dict(list(trials.groupby("depth")))
    depths = {}
    for depth, part in parts.items():
        found = claim(statistic(part))
        depths[depth] = dataclasses.replace(
            found,
            claim=f"Depth {depth}: {found.claim}",
            withheld=found.withheld if good[depth] else UNLEARNT,
        )
    used = [depth for depth in parts if good[depth]] or list(parts)
    influence = influence or jackknifed(statistic)
    same = len(used) < 2 or agree([influence(parts[depth]) for depth in used])
    # Once a test has told the depths apart, their values alone show which side each is on.
    sides = {_side(depths[depth], by_interval=same) for depth in used}
    if {-1, 1} <= sides:
        return Judged(None, depths, False)
    pooled = claim(statistic(trials[trials["depth"].isin(used)]))
    note = "" if same else " The depths differ, so each is given too."
    if len(used) < len(parts):
        note += f" It rests on depth {show(used)}: the others do not beat predicting the mean."
    withheld = pooled.withheld if good.any() else UNLEARNT
    pooled = dataclasses.replace(pooled, note=(pooled.note + note).strip(), withheld=withheld)
    return Judged(pooled, depths, same)


def agree(groups: Sequence[over_time.BySeed]) -> bool:
    """Whether no two groups differ, by paired tests at 5% in all."""
    pairs = list(itertools.combinations(groups, 2))
    differences = (over_time.difference(a, b, 1 - 0.05 / len(pairs)) for a, b in pairs)
    return not any(found.low > 0 or found.high < 0 for found in differences)


def jackknifed(statistic: Statistic) -> Influence:
    """Tukey's pseudo-values of any statistic, one for each seed."""

    def influence(trials: Any) -> over_time.BySeed:
        seeds, whole = finished_trials(trials)["seed"].unique(), statistic(trials).value
        if len(seeds) < 2:
            return over_time.BySeed(pd.Series(dtype=float))
        others = np.array([statistic(trials[trials["seed"] != seed]).value for seed in seeds])
        values = pd.Series(whole + (len(seeds) - 1) * (whole - others), seeds)
        return over_time.BySeed(values.dropna())

    return influence


def reduction(trials: Any, column: str, axis: str, base: Any, other: Any) -> Estimate:
    """1 - mean(column at `other`) / mean(column at `base`), paired by seed.

    A diverged trial takes its partner of the same seed and depth with it, so that both sides
    always average the same depths.
    """
    values, reference = _sides(trials, column, axis, (other, base))
    return saving(values, reference)


def judge_reduction(claim: Judge, trials: Any, column: str, axis: str, *sides: Any) -> Judged:
    """`claim` of the `reduction` from the first of two sides to the second, depth by depth."""

    def influence(part: Any) -> over_time.BySeed:
        base, other = _sides(part, column, axis, sides)
        ratio = other.value / base.value
        return (base * ratio - other) * (1 / base.value) + (1 - ratio)

    return by_depth(
        claim, lambda part: reduction(part, column, axis, *sides), trials, [axis], influence
    )


def judge_skill(claim: Judge, trials: Any, baseline: str) -> Judged:
    """`claim` of how much lower the test loss is than the column `baseline`, depth by depth."""
    sides = [
        trials.assign(side=column, loss=trials[column]).rename(
            columns={over_time.cosines_name(column): over_time.cosines_name("loss")}
        )
        for column in (baseline, "test_loss")
    ]
    both = pd.concat(sides, ignore_index=True)
    return judge_reduction(claim, both, "loss", "side", baseline, "test_loss")


def _sides(trials: Any, column: str, axis: str, sides: Sequence[Any]) -> list[over_time.BySeed]:
    trials = finished_trials(trials[trials[axis].isin(sides)])
    trials = trials[trials.groupby(["seed", "depth"])[column].transform("count") == 2]
    return [over_time.by_seed(trials[trials[axis] == side], column) for side in sides]


def _side(finding: Finding, by_interval: bool) -> int:
    """Which side of no effect a finding is on, or 0."""
    ours = finding.ours
    low, high = (ours.low, ours.high) if by_interval else (ours.value, ours.value)
    return int(low > finding.no_effect) - int(high < finding.no_effect)
