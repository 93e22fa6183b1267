"""Preprocessing steps. Each is causal, and fits what it must on training rows alone.

A zero-phase filter or an interpolated hole would put a target into its own inputs, and a forecast
would then look better than it is.
"""

import abc
import dataclasses
import re
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from tempgen_jax import _checks
from tempgen_jax.data._records import Record, joined
from tempgen_jax.errors import DataError, SettingsError


class Cycle(NamedTuple):
    """What `Seasonal` takes from one channel: level + slope * shape."""

    shape: np.ndarray  # by phase
    level: np.ndarray  # by record if each has its own, and else one number
    slope: np.ndarray

    def at(self, position: np.ndarray, record: np.ndarray) -> np.ndarray:
        """Its value so many steps after the first record's start."""
        own = record if self.level.ndim else ...
        return self.level[own] + self.slope[own] * self.shape[position % len(self.shape)]


class Fitting(NamedTuple):
    """What one step may learn from, and what it has learnt."""

    train_stop: Any  # only earlier rows. Records that are split in time have one each
    channels: list[int]  # those of the series that the records hold
    cycles: dict[int, Cycle]  # by channel. The step adds those that are not known yet


class Step(abc.ABC):
    """A preprocessing step. Subclasses are frozen dataclasses."""

    @abc.abstractmethod
    def _apply(self, records: list[Record], fitting: Fitting) -> list[Record]:
        """Process each record."""

    def __str__(self) -> str:
        # Stored trials are named by this text: a later setting must not show at its default.
        settings = ",".join(repr(value).removesuffix(".0") for value in vars(self).values())
        return f"{next(name for name, kind in _BY_NAME.items() if kind is type(self))}:{settings}"


@dataclasses.dataclass(frozen=True)
class BandPass(Step):
    """A causal Butterworth filter, restarted after each hole. As text: "bandpass:0.5,40".

    Args:
        low: The lower edge in Hz, or 0 for a low-pass filter.
        high: The upper edge in Hz.
        order: The order at each edge.

    Example:
        >>> import numpy as np
        >>> import tempgen_jax as tg
        >>> series = tg.Series(np.full(500, 7.0), rate=100, preprocess=tg.BandPass(0.5, 40))
        >>> bool(np.abs(series.prepared().values).max() < 1e-9)  # the offset is gone
        True
    """

    low: float
    high: float
    order: int = 4

    def __post_init__(self) -> None:
        low = _checks.real("low", self.low, at_least=0)
        high = _checks.real("high", self.high, above=low)
        vars(self).update(low=low, high=high, order=_checks.whole("order", self.order, 1, 20))

    def _apply(self, records: list[Record], fitting: Fitting) -> list[Record]:
        rate = _rate(self, records)
        if self.high >= rate / 2:
            raise SettingsError(f"{self} needs an upper edge below {rate / 2:g} Hz, half the rate.")
        band = [self.low, self.high] if self.low else self.high
        return [r._replace(values=_filtered(r.values, self.order, band, rate)) for r in records]


@dataclasses.dataclass(frozen=True)
class Resample(Step):
    """Lower the rate, after a causal low-pass filter against aliasing. As text: "resample:100".

    Args:
        rate: The new rate in Hz. It cannot be raised: interpolating would reveal the targets.

    Example:
        >>> import numpy as np
        >>> import tempgen_jax as tg
        >>> series = tg.Series(np.ones(360), rate=360, preprocess=tg.Resample(100)).prepared()
        >>> len(series.values), series.rate
        (100, 100.0)
    """

    rate: float

    def __post_init__(self) -> None:
        vars(self).update(rate=_checks.real("rate", self.rate, above=0))

    def _apply(self, records: list[Record], fitting: Fitting) -> list[Record]:
        old = _rate(self, records)
        if self.rate > old:
            raise SettingsError(
                f"{self} would raise the rate from {old:g} Hz, and interpolated inputs would "
                f"reveal the targets. Choose {old:g} or less."
            )
        return records if self.rate == old else [self._one(record, old) for record in records]

    def _one(self, record: Record, old: float) -> Record:
        smooth = _filtered(record.values, 8, 0.4 * self.rate, old)
        at = np.arange(int((len(smooth) - 1) * self.rate / old) + 1) * old / self.rate
        before = np.floor(at).astype(int)
        after = np.minimum(np.ceil(at).astype(int), len(smooth) - 1)
        values = smooth[before] + (at - before)[:, None] * (smooth[after] - smooth[before])
        filled = record.filled[before] | record.filled[after]
        return Record(
            values, record.rows[after], filled, self.rate, round(record.offset * self.rate / old)
        )


@dataclasses.dataclass(frozen=True)
class Difference(Step):
    """Replace x[t] by x[t] - x[t - lag], which removes a trend. As text: "difference:1".

    Args:
        lag: In rows. A cycle's length removes that cycle.

    Example:
        >>> import tempgen_jax as tg
        >>> tg.Series([1, 4, 9], preprocess=tg.Difference()).prepared().values.ravel().tolist()
        [nan, 3.0, 5.0]
    """

    lag: int = 1

    def __post_init__(self) -> None:
        vars(self).update(lag=_checks.whole("lag", self.lag))

    def _apply(self, records: list[Record], fitting: Fitting) -> list[Record]:
        def one(record: Record) -> Record:
            values, filled = np.full_like(record.values, np.nan), record.filled.copy()
            values[self.lag :] = record.values[self.lag :] - record.values[: -self.lag]
            filled[self.lag :] |= record.filled[: -self.lag]
            return record._replace(values=values, filled=filled)

        return [one(record) for record in records]


@dataclasses.dataclass(frozen=True)
class Seasonal(Step):
    """Subtract the training rows' mean at each phase of a cycle. As text: "seasonal:24".

    Args:
        period: The cycle's length in rows. Several records take their phase from their times, or
            else from their first rows. Split in time, they share the cycle's shape, and each has
            its own level and amplitude.

    Example:
        >>> import tempgen_jax as tg
        >>> series = tg.Series([1, 5] * 10, preprocess=tg.Seasonal(2))
        >>> series.prepared().values[-2:].ravel().tolist()
        [0.0, 0.0]
    """

    period: int

    def __post_init__(self) -> None:
        vars(self).update(period=_checks.whole("period", self.period, 2, 10**8))

    def _apply(self, records: list[Record], fitting: Fitting) -> list[Record]:
        lengths, stop = [len(record.rows) for record in records], fitting.train_stop
        values, rows, filled, *_ = joined(records, apart=False)
        values = values.copy()
        phase = np.concatenate([np.arange(len(r.rows)) + r.offset for r in records]) % self.period
        owner = np.arange(len(records)).repeat(lengths)
        known = (rows < np.broadcast_to(stop, len(records))[owner]) & ~filled
        for channel, column in zip(fitting.channels, values.T, strict=True):
            cycle = fitting.cycles.get(channel)
            if cycle is None and not np.ndim(stop):
                cycle = Cycle(self._means(column[known], phase[known]), np.zeros(()), np.ones(()))
            elif cycle is None or np.isnan(cycle.level).any():
                cycle = self._own_cycles(np.where(known, column, np.nan), phase, owner, cycle)
            fitting.cycles[channel] = cycle
            column -= cycle.at(phase, owner)
        parts = np.split(values, np.cumsum(lengths)[:-1])
        return [r._replace(values=part) for r, part in zip(records, parts, strict=True)]

    def _own_cycles(
        self, seen: np.ndarray, phase: np.ndarray, record: np.ndarray, given: Cycle | None
    ) -> Cycle:
        """Fitted in turns, so that no record's units reach another. What is `given` is kept."""
        known = ~np.isnan(seen)

        def mean(x: np.ndarray) -> np.ndarray:
            used = known & np.isfinite(x)
            sums, counts = (np.bincount(record, np.where(used, w, 0)) for w in (x, 1.0))
            return sums / counts

        with np.errstate(all="ignore"):  # a record with no training rows stays NaN
            centred = seen - mean(seen)[record]
            amplitude = np.sqrt(mean(centred**2))[record]
            standard, shape, slope, middle = centred / amplitude, seen, seen, seen
            for _ in range(1 if given else 3):
                used = np.isfinite(standard)
                shape = given.shape if given else self._means(standard[used], phase[used])
                swing = shape[phase] - (middle := mean(shape[phase]))[record]
                slope = np.nan_to_num(mean(centred * swing) / mean(swing**2))
                # A part of a cycle biases a record's mean, so the next shape is without that.
                standard = (centred + (slope * middle)[record]) / amplitude
            own = np.stack([mean(seen) - slope * middle, slope])
        return Cycle(shape, *(np.where(np.isnan(given.level), own, given[1:]) if given else own))

    def _means(self, column: np.ndarray, phase: np.ndarray) -> np.ndarray:
        seen = ~np.isnan(column)
        counts = np.bincount(phase[seen], minlength=self.period)
        if (counts == 1).any() or not counts.any() or len(column) < 2 * self.period:
            raise DataError(
                f"{self} needs each phase at least twice in the training rows, or its mean would "
                "be the value itself. Use a shorter period or more data."
            )
        sums = np.bincount(phase[seen], column[seen], self.period)
        return np.where(counts > 0, sums / np.maximum(counts, 1), np.nan)


@dataclasses.dataclass(frozen=True)
class FillGaps(Step):
    """Hold the last value across short holes, so that windows may span them. As text: "fill:3".

    A gap here is a hole: a run of missing rows. A filled row is an input, and never a target.

    Args:
        limit: The longest hole to fill, in rows. Longer ones stay missing throughout.

    Example:
        >>> import tempgen_jax as tg
        >>> series = tg.Series([1, None, 3, None, None, 6], preprocess=tg.FillGaps(1))
        >>> series.prepared().values.ravel().tolist()
        [1.0, 1.0, 3.0, nan, nan, 6.0]
    """

    limit: int

    def __post_init__(self) -> None:
        vars(self).update(limit=_checks.whole("limit", self.limit, high=None))

    def _apply(self, records: list[Record], fitting: Fitting) -> list[Record]:
        def one(record: Record) -> Record:
            seen, row = ~np.isnan(record.values), np.arange(len(record.values))[:, None]
            last = np.maximum.accumulate(np.where(seen, row, -1))
            following = np.minimum.accumulate(np.where(seen, row, len(row))[::-1])[::-1]
            fill = ~seen & (last >= 0) & (following - last - 1 <= self.limit)
            values = np.where(fill, np.take_along_axis(record.values, last, axis=0), record.values)
            return record._replace(values=values, filled=record.filled | fill.any(axis=1))

        return [one(record) for record in records]


_BY_NAME: dict[str, Any] = {
    "bandpass": BandPass,
    "resample": Resample,
    "difference": Difference,
    "seasonal": Seasonal,
    "fill": FillGaps,
}


def as_steps(steps: Any) -> tuple[Step, ...]:
    """One step or several, each an object or its text."""
    several = isinstance(steps, Iterable) and not isinstance(steps, str)
    return tuple(_as_step(step) for step in (steps if several else [steps]))


def _as_step(step: Any) -> Step:
    if isinstance(step, Step):
        return step
    name, _, numbers = re.sub(r"[ =]+", ":", str(step).strip().lower(), count=1).partition(":")
    kind = _BY_NAME[_checks.choice("preprocessing step", re.sub("[-_]", "", name), _BY_NAME)]
    try:
        return kind(*[float(number) for number in re.findall(r"[^,: ]+", numbers)])
    except SettingsError:
        raise
    except (TypeError, ValueError):
        fields = ",".join(field.name.upper() for field in dataclasses.fields(kind))
        raise SettingsError(f"Write the step as {name}:{fields}, not {step!r}.") from None


def _rate(step: Step, records: list[Record]) -> float:
    if (rate := records[0].rate) is None:
        raise SettingsError(
            f"{step} works in Hz, and the series has no rate. Set rate=, or rate=1 to work in "
            "cycles per row."
        )
    return rate


def _filtered(values: np.ndarray, order: int, band: Any, rate: float) -> np.ndarray:
    """Each unbroken run, filtered as if its first value had always been there."""
    from scipy import signal  # slow to import, and most series are never filtered

    if np.min(band) < 1e-7 * rate:  # the poles would round to 1
        raise SettingsError(f"A filter edge is below 1e-7 of {rate:g} Hz. Resample in two steps.")
    kind = "bandpass" if np.ndim(band) else "lowpass"
    sections = signal.butter(order, band, kind, fs=rate, output="sos")
    at_rest, result = signal.sosfilt_zi(sections), np.full_like(values, np.nan)
    for column, out in zip(values.T, result.T, strict=True):
        edges = np.flatnonzero(np.diff(~np.isnan(column), prepend=False, append=False))
        for start, stop in edges.reshape(-1, 2):
            out[start:stop] = signal.sosfilt(
                sections, column[start:stop], zi=at_rest * column[start]
            )[0]
    return result
