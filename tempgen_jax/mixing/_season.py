"""A series' season: a day, a week or a year that the data confirm, or else their own cycle."""

import collections
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import scipy

from tempgen_jax.errors import DataError
from tempgen_jax.mixing._channels import Channel, channels, standardised
from tempgen_jax.mixing._correlation import correlogram
from tempgen_jax.mixing._reliability import find_cycle

_UNITS = {"a day": ("D", 1), "a week": ("W", 7), "a year": ("Y", 365.2425)}  # in days
_LONGEST = 1500  # rows, which holds a day of minutes
_REPEATS = 3  # that the rows must hold
_COLUMNS = 1 / 3  # that must show it
_HARMONICS, _NEIGHBOURS = 6, 16
_LEVEL = 1e-4
_SHARE = 0.01  # of the variance of the values, or of their changes
_GAIN = 0.9  # a longer season must repeat with at most this share of a shorter one's error
_NEAR = 0.03


class Season(NamedTuple):
    """`name` is "a day", "a week" or "a year", and empty for a cycle that the clock lacks."""

    rows: int
    name: str = ""

    def __str__(self) -> str:
        return f"{self.rows:,} rows" + f" ({self.name})" * bool(self.name)

    def is_near(self, period: float) -> bool:
        """Whether a measured `period` is this season."""
        return abs(period - self.rows) <= _NEAR * self.rows


def find_season(series: Any) -> Season | None:
    """The season that at least a third of the channels of a `Series` show."""
    index = series.to_frame().index
    lengths = np.bincount(index.codes[0]) if index.nlevels > 1 else np.array([len(index)])
    ordered = np.sort(lengths)
    usual = ordered[np.searchsorted(ordered.cumsum(), ordered.sum() / 2)]
    longest, stop = min(_LONGEST, usual / _REPEATS), lengths.cumsum()[lengths.argmax()]
    times = index.get_level_values(-1)[stop - lengths.max() : stop].to_numpy()
    clock = {name: rows for name, rows in _by_the_clock(times) if 1.9 < rows < longest + 0.5}

    def commonest(find: Any) -> Season | None:
        found = [find(channel, clock) for channel in channels(series)]
        counts = collections.Counter(one for one in found if one and 2 <= one.rows <= longest)
        # A weekly column's days repeat too, so it votes for them if the week has too few.
        for one in sorted(counts, key=lambda one: (-counts[one], one.rows)):
            if sum(n for x, n in counts.items() if x.rows % one.rows == 0) >= _COLUMNS * len(found):
                return one
        return None

    return (commonest(_confirmed) if clock else None) or commonest(_from_spectrum)


def _by_the_clock(times: np.ndarray) -> Iterator[tuple[str, float]]:
    """The rows in each unit of the calendar, the shortest first."""
    if times.dtype.kind not in "mM" or len(times) < 2:
        return
    steps = np.diff(times) / np.timedelta64(1, "D")
    for name, (code, days) in _UNITS.items():
        if np.ptp(steps) == 0:
            yield name, days / steps[0]
        elif times.dtype.kind == "M":  # months, working days or opening hours
            whole = np.unique(times.astype(f"datetime64[{code}]"), return_counts=True)[1][1:-1]
            yield name, float(whole.mean()) if whole.size else math.inf


def _confirmed(channel: Channel, clock: dict[str, float]) -> Season | None:
    values, found, least, shorter = _bridged(channel), None, math.inf, 1.0
    for name, period in clock.items():
        # From this harmonic on, the lines may be those of the shorter season.
        own = math.ceil(period / shorter - 1e-6) - 1
        if _has_lines(np.diff(values), period, min(own, _HARMONICS, round(period) // 2)):
            rows = round(period)
            if (error := np.var(values[rows:] - values[:-rows])) < _GAIN * least:
                found, least = Season(rows, name), error
        shorter = period
    return found


def _has_lines(changes: np.ndarray, period: float, harmonics: int) -> bool:
    """Whether the periodogram at the first multiples of 1 / period stands above its neighbours."""
    cycles = int(len(changes) / period)
    if cycles < 2 or harmonics < 1:
        return False
    changes = changes[-round(cycles * period) :]  # so that each line has a frequency of its own
    power = np.abs(np.fft.fft(changes - changes.mean())) ** 2
    lines, side = cycles * np.arange(1, harmonics + 1), np.arange(1, min(cycles, _NEIGHBOURS))
    floor = np.sort(power[(lines[:, None] + np.r_[-side, side]) % len(power)])[:, side.size - 1]
    ratios = power[lines] / (floor + 1e-12 * power.mean() + 1e-300)
    # The tail of an exponential over the median of others (Rohling 1983), then Fisher's method.
    evidence = np.log1p(ratios[:, None] / (2 * side.size + 1 - side)).sum(axis=1).cumsum()
    p = scipy.special.gammaincc(np.arange(1, harmonics + 1), evidence).min()
    of_values = power / np.sin(np.pi * np.maximum(np.arange(len(power)), 1) / len(power)) ** 2
    strong = any(2 * each[lines].sum() > _SHARE * each.sum() for each in (power, of_values))
    return bool(p < _LEVEL and strong)


def _from_spectrum(channel: Channel, clock: dict[str, float]) -> Season | None:
    """The cycle of the values less their trend, or else of their changes."""
    values = _bridged(channel)
    rows = np.arange(len(values))
    for each in (values - np.polyval(np.polyfit(rows, values, 1), rows), np.diff(values)):
        if np.ptp(each) < 1e-9:  # a straight line
            return None
        try:
            one = standardised(each)
        except DataError:
            return None
        if cycle := find_cycle(one.values, correlogram(one)):
            named = (Season(round(period), name) for name, period in clock.items())
            return next((x for x in named if x.is_near(cycle.period)), Season(round(cycle.period)))
    return None


def _bridged(channel: Channel) -> np.ndarray:
    """With a straight line across each hole."""
    if channel.observed is None:
        return channel.values
    seen = np.flatnonzero(channel.observed)
    return np.interp(np.arange(len(channel.values)), seen, channel.values[seen])
