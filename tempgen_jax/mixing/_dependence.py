"""The effective sample size of a series, and whether it can be trusted."""

import dataclasses
import math
from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import ArrayLike

from tempgen_jax._display import Part, Table, displayed
from tempgen_jax.caveats import Cause, Caveat
from tempgen_jax.mixing._channels import Channel, Pooled, channels
from tempgen_jax.mixing._correlation import Correlogram, correlogram
from tempgen_jax.mixing._distance import Distance, distance_size
from tempgen_jax.mixing._reliability import MAX_GAIN, find_caveats, find_cycle, sizes
from tempgen_jax.mixing._spectrum import level_at_zero, levels

_NAMED = 5  # further columns in a warning
_TOGETHER = 2  # by how much shared shocks must shrink N_eff, to be worth a word
_LIFETIMES = 20  # autocorrelation times that a record must span, for its own mean to cost little


@displayed
@dataclasses.dataclass(frozen=True)
class Dependence:
    """What `dependence` found. With several channels, the numbers are those of `column`.

    Attributes:
        n: The number of rows, missing ones included. Of several records, the sum of theirs.
        n_missing: How many of them are missing.
        mean: The mean of the observed values.
        tau: The integrated autocorrelation time, in rows. Of concurrent records, the observed
            rows for each effective value.
        n_eff: How many independent values would give as precise a mean. It is n / tau if none
            is missing, and exceeds n under negative correlation.
        interval: The 95% confidence interval of `n_eff`, as (low, high).
        reliable: False if, for any channel, these numbers should not be used to match series.
        warnings: Each reason, with what to do about it, and any cap that was applied. Channels
            that share a cause share a warning, whose figure "columns" names them.
        column: The name of the most dependent channel, if it has one.
        distance_n_eff: The `n_eff` of |x - mean|. It suits losses and variances, as `n_eff` suits
            the mean of the values, and is far smaller where large values come in clusters. Of
            several channels it is the smallest, which need not be that of `column`.
        distance_interval: Its 95% confidence interval.
        distance_reliable: Whether to trust it. It has no part in `reliable`.
        distance_warnings: If not, why.
        records: How many records the rows are in.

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
    warnings: tuple[Caveat, ...]
    column: str | None = None
    distance_n_eff: float = math.nan
    distance_interval: tuple[float, float] = (math.nan, math.nan)
    distance_reliable: bool = False
    distance_warnings: tuple[Caveat, ...] = ()
    records: int = 1

    def _display(self) -> list[Part]:
        low, high = zip(self.interval, self.distance_interval, strict=True)
        about = {"column": self.column, "n": self.n, "n_missing": self.n_missing or None}
        about |= {"records": self.records if self.records > 1 else None, "tau": self.tau}
        table = {
            "of": ["the values", "|x - mean|"],
            "n_eff": [self.n_eff, self.distance_n_eff],
            "low": low,
            "high": high,
            "reliable": [self.reliable, self.distance_reliable],
        }
        return [about, Table(table, "Effective sample sizes, with 95% confidence intervals:")]


@dataclasses.dataclass(frozen=True, eq=False)
class Diagnosis:
    """One channel's `Dependence`, with what plots and the command line's advice need."""

    found: Dependence
    moments: Correlogram
    period: float | None  # of its cycle, in rows
    reasons: frozenset[Cause]  # why it is unreliable


def dependence(x: ArrayLike) -> Dependence:
    """The autocorrelation time and effective sample size of a series.

    tau = 1 + 2 sum_{k >= 1} rho(k) and n_eff = n / tau. tau is the spectrum at frequency 0 over
    the variance, read from an autoregression that is checked against the periodogram. Units and
    offset do not matter, and missing values are never interpolated. The same is measured for
    the distance from the mean, which is the better guide for losses and variances.

    Concurrent records are each standardised, and summed at each time. So shocks that they share
    count once, however many records there are. Other records are measured end to end.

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
    distance = min(found, key=lambda one: one.distance_n_eff)
    return dataclasses.replace(
        min(found, key=lambda one: one.n_eff),
        reliable=all(one.reliable for one in found),
        warnings=_by_cause((one.column, one.warnings) for one in found),
        distance_n_eff=distance.distance_n_eff,
        distance_interval=distance.distance_interval,
        distance_reliable=all(one.distance_reliable for one in found),
        distance_warnings=_by_cause((one.column, one.distance_warnings) for one in found),
    )


def _by_cause(found: Iterable[tuple[str | None, Iterable[Caveat]]]) -> tuple[Caveat, ...]:
    """One warning for each cause, in the words and figures of the first column that has it."""
    groups: dict[Cause, dict[str | None, Caveat]] = {}
    for column, warnings in found:
        for warning in warnings:
            groups.setdefault(warning.code, {})[column] = warning
    joined = []
    for group in groups.values():
        first, *others = group
        text = f"Column {first!r}: {group[first]}"
        if others:
            more = f" and {len(others) - _NAMED:,} more" * (len(others) > _NAMED)
            text += f" The same cause affects {', '.join(map(repr, others[:_NAMED]))}{more}."
        joined.append(group[first].reworded(text, columns=list(group)))
    return tuple(joined)


def diagnose(x: ArrayLike) -> Iterator[Diagnosis]:
    """Each channel of `x` in turn."""
    starts = getattr(x, "starts", None)
    records = len(starts) if isinstance(starts, tuple) else 1
    return (_measure(channel, records) for channel in channels(x))


def _measure(channel: Channel, records: int) -> Diagnosis:
    moments = correlogram(channel)
    # With holes set to the mean, the level is count x Var(mean) / Var(x), whatever their pattern.
    level = level_at_zero(moments)
    pooled = channel.pooled
    whole = pooled.whole if pooled else channel
    count = pooled.panel.values.size if pooled else channel.count
    least = 1 / min(count, MAX_GAIN)
    value, *ends = levels(level, moments, pooled.share if pooled else None)
    n_eff, low, high = sizes(count, value, *ends)
    cycle = find_cycle(channel.values, moments)
    (own,) = sizes(channel.count, level.value)
    caveats = list(find_caveats(channel, moments, level, own, cycle))
    tau = count / n_eff
    if pooled:
        caveats = _of_records(caveats, pooled, channel.count / own)
    elif channel.observed is not None:
        share = _share_paired(moments)
        tau = min(max(1 + (tau - 1) / share, least), moments.length)
        longest = 1 + (count / low - 1) / share
        if not caveats and moments.scattered and longest > 2 * tau + 3:
            text = (
                f"Too few nearby rows are both observed to measure tau, which may be as long as "
                f"{longest:,.0f} rows. The interval of N_eff still holds for the observed values. "
                "Record more, or with fewer holes."
            )
            caveats.append(Caveat(text, Cause.HOLES, longest_tau=longest))
    # A distance that is constant is that of two values, which is otherwise linear in them.
    distance = distance_size(channel, caveats) or Distance(n_eff, (low, high), tuple(caveats))
    caps = []
    if value < least:
        caps.append(f"N_eff is capped at {n_eff:,.0f}, since the values cancel almost exactly.")
    if value > count:
        caps.append("N_eff is capped from below at 1, the worth of a single value.")
    remarks = [Caveat(text, Cause.CAPPED_N_EFF, n_eff=n_eff) for text in caps]
    if pooled and pooled.share > _TOGETHER:
        present = count / channel.count
        text = (
            f"The records move together: the {present:,.0f} values of one time are worth "
            f"{present / pooled.share:,.1f} independent ones. N_eff allows for that. More times "
            "would add more to it than more records."
        )
        remarks.append(Caveat(text, Cause.SHARED_SHOCKS, present=present, share=pooled.share))
    found = Dependence(
        n=whole.rows,
        n_missing=whole.rows - whole.count,
        mean=whole.mean,
        tau=tau,
        n_eff=n_eff,
        interval=(low, high),
        reliable=not caveats,
        warnings=(*caveats, *remarks),
        column=channel.name,
        distance_n_eff=distance.n_eff,
        distance_interval=distance.interval,
        distance_reliable=not distance.warnings,
        distance_warnings=distance.warnings,
        records=records,
    )
    reasons = frozenset(caveat.code for caveat in caveats)
    return Diagnosis(found, moments, cycle.period if cycle else None, reasons)


def _of_records(caveats: list[Caveat], pooled: Pooled, tau: float) -> list[Caveat]:
    """The caveats about the sums at each time, as caveats about the records."""
    caveats = [one.reworded(f"With the records summed at each time: {one}") for one in caveats]
    if not caveats and (lifetime := pooled.panel.lifetime) < _LIFETIMES * max(tau, 1):
        needed = math.ceil(_LIFETIMES * max(tau, 1))
        text = (
            f"The records are too short: {lifetime:,.0f} steps cannot show how long their "
            f"dependence lasts. Use records of at least {needed:,}."
        )
        caveats.append(Caveat(text, Cause.SHORT, count=round(lifetime), needed=needed))
    return caveats


def _share_paired(moments: Correlogram) -> float:
    """The factor by which holes shrink the correlation, over the lags that carry it."""
    rho = np.abs(np.nan_to_num(moments.rho[1:]))
    weights = np.where(np.abs(moments.filled[1:]) > 5 * moments.noise[1:], rho, 0)
    if not weights.any() and moments.scattered:
        # The holes have shrunk every lag into the noise, so take the nearest that have pairs.
        weights[np.flatnonzero(moments.paired[1:])[:8]] = 1
    if not weights.any():
        return 1.0
    return float(np.average(moments.paired[1:], weights=weights))
