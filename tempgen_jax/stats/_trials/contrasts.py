"""Means, differences, ratios and any other statistic of trials, each with its interval."""

import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import scipy

from tempgen_jax.stats import _intervals
from tempgen_jax.stats._inputs import finished_trials
from tempgen_jax.stats._intervals import Estimate
from tempgen_jax.stats._trials.cosines import conformed, cosines_name, is_recorded, summaries
from tempgen_jax.stats._units import by_unit
from tempgen_jax.stats._verdicts.intervals import loss_interval, pair_interval, signed_interval
from tempgen_jax.stats._verdicts.noise import Noise
from tempgen_jax.stats._verdicts.spectra import time_error
from tempgen_jax.stats._verdicts.summary import LossSummary

Error = tuple[float, float]  # a standard error, and its degrees of freedom


def error_of_a_level(losses: LossSummary) -> Error:
    """The part of a mean loss's error that is over time."""
    noise = Noise.of(losses)
    return float(noise.errors[0]), float(noise.freedom[0])


@dataclasses.dataclass(frozen=True, eq=False)
class BySeed:
    """A value for each seed, and how it moves with the test period. `+` and `-` pair by seed."""

    values: Any  # a pandas Series
    series: LossSummary | None = None  # a row for each seed
    unknown: bool = False  # it moves, but by how much was not kept

    @property
    def value(self) -> float:
        """The mean over seeds."""
        return float(self.values.mean())

    @property
    def summary(self) -> LossSummary:
        """Of the mean over seeds. A table's values may pool a panel's rows, and those are kept."""
        assert self.series is not None
        whole = LossSummary.over_seeds([self.series[at] for at in range(len(self.values))])
        return dataclasses.replace(whole, means=self.values.to_numpy(float))

    @property
    def error_over_time(self) -> Error:
        """Its standard error is NaN if it is not known, and 0 if the value does not move."""
        if self.series is None:
            return math.nan if self.unknown else 0.0, 1.0
        return error_of_a_level(self.summary)

    def at(self, seeds: Any) -> "BySeed":
        """With only these seeds."""
        rows = self.values.index.get_indexer(seeds)
        series = self.series[rows] if self.series is not None and len(rows) else None
        return BySeed(self.values.iloc[rows], series, self.unknown)

    def __add__(self, other: "BySeed | float") -> "BySeed":
        if not isinstance(other, BySeed):
            return dataclasses.replace(self, values=self.values + other)
        a, b = _paired(self, other)
        series = None if a.series is None or b.series is None else a.series + b.series
        return BySeed(a.values + b.values, series, a.unknown)

    def __sub__(self, other: "BySeed") -> "BySeed":
        return self + other * -1

    def __mul__(self, factor: float) -> "BySeed":
        series = None if self.series is None else self.series * factor
        return BySeed(self.values * factor, series, self.unknown)


def by_seed(trials: Any, column: str) -> BySeed:
    """The mean of `column` over each seed's finished trials. NaN is left out."""
    trials = finished_trials(trials)
    trials = trials[trials[column].notna()]
    groups = trials[column].astype(float).groupby(trials["seed"].to_numpy())
    values, each = groups.mean(), summaries(trials, column)
    if not (each and all(one.cosines.size for one in each)):
        return BySeed(values, unknown=cosines_name(column) in trials and is_recorded(trials))
    each = conformed(each)
    means = (LossSummary.average([each[at] for at in groups.indices[s]]) for s in values.index)
    return BySeed(values, LossSummary.stack(means))


def mean_of(trials: Any, column: str, confidence: float = 0.95) -> Estimate:
    """The mean of `column` over seeds, and over time if it has cosines. `covers` says which."""
    rows = by_seed(trials, column)
    if rows.series is None:
        return _intervals.mean(rows.values, confidence)
    return Estimate(*map(float, loss_interval(rows.summary, confidence)), count=len(rows.values))


def difference(a: BySeed, b: BySeed, confidence: float = 0.95) -> Estimate:
    """The mean of a - b."""
    rows = a - b
    if rows.series is None:
        return _unless(rows.unknown, _intervals.mean(rows.values, confidence))
    return Estimate(*map(float, signed_interval(rows.summary, confidence)), count=len(rows.values))


def ratio(a: BySeed, b: BySeed, confidence: float = 0.95) -> Estimate:
    """mean(a) / mean(b): by the ratio test for two losses over time, and otherwise by Fieller's."""
    a, b = _paired(a, b)
    if a.series is None or b.series is None or not b.value:
        return _unless(a.unknown, _intervals.ratio(a.values, b.values, confidence))
    top, base, value = a.summary, b.summary, a.value / b.value
    se = float(Noise.of(top - base * value).se) / abs(b.value)
    if top.is_positive and base.is_positive:
        found = pair_interval(top, base, confidence)
        ends = float(found.ratio_low), float(found.ratio_high)
    else:
        ends = _fieller(top, base, value, confidence)
    return Estimate(value, *ends, se, len(a.values))


def widened(statistic: Callable[[Any], Estimate], table: Any, column: str) -> Estimate:
    """Any statistic of `column` with an interval over seeds, widened by how cosines move it."""
    found, trials = statistic(table), finished_trials(table)
    if (rows := by_seed(trials, column)).series is None or not math.isfinite(found.se):
        return _unless(rows.unknown, found)
    each = LossSummary.stack(conformed(summaries(trials, column)))
    up, down = (
        np.array([statistic(trials.assign(**{column: trials[column] + m})).value for m in moves])
        for moves in (each.cosines.T, -each.cosines.T)
    )
    if np.isnan(up - down).any():  # on another test period, it might not exist
        return dataclasses.replace(found, low=-math.inf, high=math.inf, se=math.inf)
    time, freedom = map(float, time_error((up - down) / 2, each.steps, each.horizon))
    return estimate(found.value, [(found.se, found.count - 1), (time, freedom)], found.count)


def estimate(value: float, parts: Sequence[Error], count: int, level: float = 0.95) -> Estimate:
    """`value` with an interval for independent sources of noise, each at its own t quantile."""
    noise = Noise(*np.array(parts, float).T)
    half = float(noise.half(level))
    return Estimate(value, value - half, value + half, float(noise.se), count)


def relative_error(losses: Any) -> Error:
    """That of the mean of losses in time order, over the mean. NaN is left out."""
    losses = np.asarray((units := by_unit(losses)).losses, float)
    summary = LossSummary.of(losses[~np.isnan(losses)], units.horizon)
    noise = Noise.of(summary)
    return float(noise.errors[0] / (summary.value or 1)), float(noise.freedom[0])


def _paired(a: BySeed, b: BySeed) -> tuple[BySeed, BySeed]:
    """Both on the seeds that they share. Unless both have cosines, neither keeps them."""
    seeds = a.values.index.intersection(b.values.index)
    a, b = a.at(seeds), b.at(seeds)
    if a.series is None or b.series is None:
        unknown = any(one.unknown or one.series is not None for one in (a, b))
        return BySeed(a.values, None, unknown), BySeed(b.values, None, unknown)
    first, second = conformed([a.series, b.series])
    return BySeed(a.values, first), BySeed(b.values, second)


def _unless(unknown: bool, found: Estimate) -> Estimate:
    """Seeds that share a test period agree on its luck, so alone they give no interval."""
    return Estimate(found.value, math.nan, math.nan, math.nan, found.count) if unknown else found


def _fieller(a: LossSummary, b: LossSummary, value: float, level: float) -> tuple[float, float]:
    """The ratios r for which the interval of a - r b holds 0. Unbounded if that of b does."""

    def excess(r: float) -> float:
        rest = a - b * r
        return float(np.abs(rest.value) - Noise.of(rest).half(level))

    def end(step: float) -> float:
        while excess(value + step) < 0:
            step *= 2
        return float(scipy.optimize.brentq(excess, value, value + step, xtol=abs(step) * 1e-10))  # pyright: ignore[reportArgumentType]

    if Noise.of(b).half(level) >= abs(b.value):
        return -math.inf, math.inf
    if (step := -excess(value) / abs(float(b.value))) <= 0:  # a is a multiple of b
        return value, value
    return end(-step), end(step)
