"""The effective sample size of a series, and whether it can be trusted."""

import dataclasses
import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike

from tempgen_jax.mixing._channels import Channel, channels
from tempgen_jax.mixing._correlation import Correlogram, correlogram
from tempgen_jax.mixing._cycles import Cycle, find_cycle
from tempgen_jax.mixing._drift import drifts
from tempgen_jax.mixing._spectrum import Level, level_at_zero

_MIN_VALUES = 100
_MIN_TIMES = 50  # autocorrelation times that a series must span
_MAX_GAIN = 1000  # the cap on n_eff per observed value
_END_TERMS = 20  # a sum with the variance of fewer values than this is mostly its two ends


@dataclasses.dataclass(frozen=True)
class Dependence:
    """What `dependence` found. With several channels, the numbers are those of `column`.

    Attributes:
        n: The number of rows, missing ones included.
        n_missing: How many of them are missing.
        mean: The mean of the observed values.
        tau: The integrated autocorrelation time, in rows.
        n_eff: How many independent values would give as precise a mean. It is n / tau if none
            is missing, and exceeds n under negative correlation.
        interval: The 95% interval of `n_eff`, as (low, high).
        reliable: False if, for any channel, these numbers should not be used to match series.
        warnings: Each reason, with what to do about it, and any cap that was applied.
        column: The name of the most dependent channel, if it has one.

    Example:
        >>> import tempgen_jax as tg
        >>> found = tg.dependence([0, 1, 3, 2, 5])
        >>> found.n, found.mean, found.reliable
        (5, 2.2, False)
    """

    n: int
    n_missing: int
    mean: float
    tau: float
    n_eff: float
    interval: tuple[float, float]
    reliable: bool
    warnings: tuple[str, ...]
    column: str | None = None


@dataclasses.dataclass(frozen=True, eq=False)
class Diagnosis:
    """One channel's `Dependence`, with what plots and the command line's advice need."""

    found: Dependence
    moments: Correlogram
    period: float | None  # of its cycle, in rows
    reasons: frozenset[str]  # of "cycle", "short", "drift", "filtered" and "sparse"


def dependence(x: ArrayLike) -> Dependence:
    """The autocorrelation time and effective sample size of a series.

    tau = 1 + 2 sum_{k >= 1} rho(k) and n_eff = n / tau. tau is the spectrum at frequency 0 over
    the variance, read from an autoregression that is checked against the periodogram. Units and
    offset do not matter, and missing values are never interpolated.

    Args:
        x: A `Series`, or an array of shape (time,) or (time, channels) with NaN where missing.
            Of several channels, the one with the smallest `n_eff` is reported.

    Raises:
        DataError: If a channel is constant, holds an infinity or has fewer than two values.

    Example:
        >>> import numpy as np
        >>> import tempgen_jax as tg
        >>> noise = np.random.default_rng(0).normal(size=100_000)
        >>> found = tg.dependence(noise[1:] + noise[:-1])  # rho(1) = 1/2, so tau = 2
        >>> round(found.tau), found.reliable
        (2, True)
        >>> tg.dependence([0, 1] * 500).reliable
        False

    References:
        Berk (1974), Consistent autoregressive spectral estimates, Annals of Statistics 2(3).
    """
    found = [diagnosis.found for diagnosis in diagnose(x)]
    if len(found) == 1:
        return found[0]
    return dataclasses.replace(
        min(found, key=lambda one: one.n_eff),
        reliable=all(one.reliable for one in found),
        warnings=tuple(f"Column {one.column!r}: {text}" for one in found for text in one.warnings),
    )


def diagnose(x: ArrayLike) -> Iterator[Diagnosis]:
    """Each channel of `x` in turn."""
    return map(_measure, channels(x))


def _measure(channel: Channel) -> Diagnosis:
    moments = correlogram(channel)
    # With holes set to the mean, the level is count x Var(mean) / Var(x), whatever their pattern.
    level = level_at_zero(moments)
    count = channel.count
    least = 1 / min(count, _MAX_GAIN)  # below 1 / count, the two ends outweigh all the rest
    n_eff, low, high = (
        count / min(max(value, least), count) for value in (level.value, level.high, level.low)
    )
    tau = count / n_eff
    if channel.observed is not None:
        tau = min(max(1 + (tau - 1) / _share_paired(moments), least), moments.length)

    cycle = find_cycle(channel.values, moments)
    doubts = _doubts(channel, moments, level, n_eff, cycle)
    caps = []
    if level.value < least:
        caps.append(f"N_eff is capped at {n_eff:,.0f}, since the values cancel almost exactly.")
    if level.value > count:
        caps.append("N_eff is capped from below at 1, the worth of a single value.")
    found = Dependence(
        n=channel.rows,
        n_missing=channel.rows - count,
        mean=channel.mean,
        tau=tau,
        n_eff=n_eff,
        interval=(low, high),
        reliable=not doubts,
        warnings=(*doubts.values(), *caps),
        column=channel.name,
    )
    return Diagnosis(found, moments, cycle.period if cycle else None, frozenset(doubts))


def _share_paired(moments: Correlogram) -> float:
    """The factor by which holes shrink the correlation, over the lags that carry it."""
    rho = np.abs(np.nan_to_num(moments.rho[1:]))
    weights = np.where(np.abs(moments.filled[1:]) > 5 * moments.noise[1:], rho, 0)
    if not weights.any():
        return 1.0
    return float(np.average(moments.paired[1:], weights=weights))


def _doubts(
    channel: Channel, moments: Correlogram, level: Level, n_eff: float, cycle: Cycle | None
) -> dict[str, str]:
    count = moments.count
    doubts = {}
    if cycle:
        doubts["cycle"] = (
            f"The series has a cycle: {cycle.evidence}. Its highs and lows cancel in the mean, "
            "so N_eff does not measure how much a model can learn from it. Remove the cycle, "
            "take one value per cycle, or compare at equal N."
        )
    if count < _MIN_VALUES:
        return {**doubts, "short": _too_short(count, max(_MIN_VALUES, _MIN_TIMES * count / n_eff))}
    if drifts(channel) or (level.rising and not level.resolved):
        doubts["drift"] = (
            "The series has a trend, a random walk or a level shift, or is too short for its "
            "slowest swings: its level does not settle, so N_eff depends on where the record "
            "ends. Take differences, remove the trend, analyse each steady stretch alone, or "
            f"record at least {_round_up(count * max(_MIN_TIMES / n_eff, 5)):,} values."
        )
    elif cycle:
        pass
    elif (times := min(n_eff, 2 * moments.variance_count)) < _MIN_TIMES:
        doubts["short"] = _too_short(count, count * _MIN_TIMES / times)
    elif not level.resolved or level.value < max(1 / _MAX_GAIN, _END_TERMS / count):
        doubts["filtered"] = (
            "The series has almost no slow variation, as after differencing or a high-pass "
            "filter, so N_eff measures the filter. Use the unfiltered values, or compare at "
            "equal N."
        )
    if moments.paired[1] < 0.05:
        doubts["sparse"] = (
            "Almost no two neighbouring rows are both observed, so tau cannot be measured in "
            "rows. If the values were recorded at a lower rate, drop the empty rows."
        )
    return doubts


def _too_short(count: int, needed: float) -> str:
    total = _round_up(needed)
    return (
        f"The series is too short: {count:,} values cannot show how long its dependence lasts. "
        f"Record at least {total:,} in all, which is {total - count:,} more."
    )


def _round_up(value: float) -> int:
    """To two significant digits."""
    step = 10 ** max(int(math.log10(value)) - 1, 0)
    return step * math.ceil(value / step - 1e-9)
