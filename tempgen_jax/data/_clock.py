"""The rule that a series' times follow, so that they can be counted and continued."""

import math
from typing import Any, Literal, NamedTuple

import numpy as np

from tempgen_jax.data._series import Series

_HOUR = 3600 * 10**6
_DAY = 24 * _HOUR
_MONTH = 30.436875 * _DAY
_SLACK = 2.5 * _HOUR  # the clocks change, and a file's offsets name no zone
_RECENT = 10**6  # rows
_UNITS = {"week": 7 * _DAY, "day": _DAY, "hour": _HOUR, "minute": 6e7, "second": 1e6}


class Clock(NamedTuple):
    """Times are numbers, or else microseconds. Dates follow the calendar of a `zone`."""

    kind: Literal["numbers", "durations", "dates", "months", "month ends"]
    step: float  # in months, for those
    days: list[int]  # the weekdays that have rows, from Monday as 0, unless every step has one
    slots: list[int]  # the same for the steps of a day

    def __str__(self) -> str:
        if self.kind == "numbers":
            return f"{self.step:.6g}"
        unit, size = next((x for x in _UNITS.items() if x[1] <= self.step), ("second", 1e6))
        unit, size = ("month", 1) if self._monthly else (unit, size)
        week = f", {len(self.days)} days a week" * (0 < len(self.days) < 7)
        return f"{self.step / size:.6g} {unit}{'s' * (self.step != size)}{week}"

    def compares_with(self, other: "Clock") -> bool:
        """Whether both count the same kind of time."""
        return self.kind == other.kind or not {self.kind, other.kind} & {"numbers", "durations"}

    def agrees_with(self, other: "Clock") -> bool:
        """Whether rows that follow `other` could follow this. A few rows show no calendar."""
        same = self._monthly == other._monthly and math.isclose(self.step, other.step, rel_tol=0.01)
        return same and other.days in ([], self.days or list(range(7)))

    def between(self, first: np.ndarray, second: np.ndarray, zone: str | None) -> np.ndarray:
        """The steps from each of `first` to each of `second`."""
        if self.days:
            return self._ticks(_local(second, zone)) - self._ticks(_local(first, zone))
        return np.rint((second - first) / self.step / (_MONTH if self._monthly else 1)).astype(int)

    def after(self, last: np.ndarray, steps: np.ndarray, zone: str | None) -> Any:
        """The times so many `steps` after each of `last`, as a column of a table."""
        import pandas as pd

        if self.kind == "numbers":
            whole = last.dtype.kind != "f" and not (steps * self.step % 1).any()
            return (last + steps * self.step).astype(int if whole else float)
        ahead = np.rint(steps * self.step).astype(np.int64)
        if self.kind == "durations":
            return (last + ahead).astype("timedelta64[us]")
        if not (self._monthly or self.days or self.step % _DAY == 0):
            times = pd.DatetimeIndex((last + ahead).astype("datetime64[us]"))
            return times.tz_localize("UTC").tz_convert(zone) if zone else times
        local = _local(last, zone)
        if self._monthly:
            month = _months(local) + ahead
            day, final = local - _start(_months(local)), _start(month + 1) - _DAY + local % _DAY
            local = final if self.kind == "month ends" else np.minimum(_start(month) + day, final)
        elif self.days:
            day, slot = np.divmod(self._ticks(local) + np.rint(steps).astype(int), len(self.slots))
            day = day // len(self.days) * 7 + np.take(self.days, day % len(self.days)) - 3
            local = day * _DAY + np.take(self.slots, slot) * int(self.step) + local % int(self.step)
        else:
            local = local + ahead
        times, summer = pd.DatetimeIndex(local.astype("datetime64[us]")), np.ones(len(local), bool)
        return times.tz_localize(zone, summer, "shift_forward") if zone else times  # pyright: ignore[reportArgumentType]

    @property
    def _monthly(self) -> bool:
        return self.kind.startswith("month")

    def _ticks(self, local: np.ndarray) -> np.ndarray:
        """The open steps since 1970. A closed one counts as the open one before it."""
        day, slot = _day_and_slot(local, self.step)
        week = (np.array(self.days)[:, None] * _DAY // self.step + self.slots).ravel()
        within = np.searchsorted(week, day % 7 * _DAY // self.step + slot, side="right") - 1
        return day // 7 * len(week) + within


def as_ticks(times: np.ndarray) -> np.ndarray:
    """`times` as a `Clock` takes them."""
    kind = times.dtype.kind
    return times.astype(f"{kind}8[us]", copy=False).view(np.int64) if kind in "mM" else times


def clock_of(series: Series) -> Clock | None:
    """That of the longest record. None without two rising times."""
    if series.times is None:
        return None
    edges = np.append(series.starts, len(series.values))
    longest = np.diff(edges).argmax()
    times = as_ticks(series.times[edges[longest] : edges[longest + 1]][-_RECENT:])
    gaps = np.diff(times)
    if not len(gaps) or not (usual := float(np.quantile(gaps, 0.5, method="lower"))) > 0:
        return None
    near = np.abs(gaps - usual) <= 0.45 * usual
    step = usual if np.mean(gaps == usual) > 0.9 else float(gaps[near].mean())  # rounded times
    if series.times.dtype.kind != "M":
        return Clock("durations" if series.times.dtype.kind == "m" else "numbers", step, [], [])
    local, months = _local(times, series.zone), round(step / _MONTH)
    uneven = months >= 12 or np.ptp(gaps) > _SLACK or usual == 31 * _DAY or len(gaps) == 1
    if months and uneven and abs(step - months * _MONTH) < 2.5 * _DAY:
        left, days = _start(_months(local) + 1) - local, local - _start(_months(local))
        ends = np.median(left) <= _DAY or (left.max() <= 4 * _DAY and np.ptp(days) > _DAY)
        if ends or np.ptp(days) < 4 * _DAY or np.ptp(left) < 4 * _DAY or np.ptp(gaps % (7 * _DAY)):
            return Clock("month ends" if ends else "months", months, [], [])
    if usual > _DAY - _SLACK and abs(usual - round(usual / _DAY) * _DAY) <= _SLACK:
        step = usual = float(round(usual / _DAY) * _DAY)
    if near.all() or _DAY % usual:
        return Clock("dates", step, [], [])
    recent = local[local > local[-1] - 56 * _DAY]
    if usual == _DAY:  # each at the last one's hour, whatever the offset was
        recent = local[-1] + np.rint((recent - local[-1]) / _DAY).astype(np.int64) * _DAY
    day, slot = _day_and_slot(recent, usual)
    days = np.unique(day % 7).tolist() if np.ptp(day) >= 6 else list(range(7))
    slots = np.unique(slot[day >= day[-1] - 14]).tolist()
    if np.ptp(day) < 2 or len(days) * len(slots) == 7 * _DAY // usual:
        return Clock("dates", step, [], [])
    return Clock("dates", usual, days, slots)


def _day_and_slot(local: np.ndarray, step: float) -> tuple[np.ndarray, np.ndarray]:
    return local // _DAY + 3, local % _DAY // int(step)  # 1970 began on a Thursday


def _local(times: np.ndarray, zone: str | None) -> np.ndarray:
    if zone is None:
        return times
    import pandas as pd

    dates = pd.DatetimeIndex(times.astype("datetime64[us]")).tz_localize("UTC")
    return as_ticks(dates.tz_convert(zone).tz_localize(None).to_numpy())


def _months(times: np.ndarray) -> np.ndarray:
    return times.astype("datetime64[us]").astype("datetime64[M]").astype(np.int64)


def _start(months: np.ndarray) -> np.ndarray:
    return as_ticks(months.astype("datetime64[M]"))
