"""Why an effective sample size may be unreliable: cycles, drift, extremes and long memory."""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from tempgen_jax.caveats import Cause, Caveat
from tempgen_jax.mixing._autoregression import MAX_ORDER, autoregression
from tempgen_jax.mixing._channels import Channel, standardised
from tempgen_jax.mixing._correlation import Correlogram, correlogram
from tempgen_jax.mixing._spectrum import Level, level_at_zero

MAX_GAIN = 1000  # the cap on n_eff per observed value
_MIN_VALUES = 100
_MIN_TIMES = 50  # autocorrelation times that a series must span
_END_TERMS = 20  # a sum with the variance of fewer values than this is mostly its two ends
_PHRASES = {
    Cause.CYCLE: "has a cycle",
    Cause.DRIFT: "does not settle",
    Cause.MEMORY: "has long memory",
    Cause.SPIKE: "is dominated by a few values",
    Cause.BURST: "is dominated by one burst",
    Cause.SHORT: "is too short for its dependence",
    Cause.FILTERED: "has almost no slow variation",
}

# Cycles
_LINE_SHARE = 0.05  # of the variance, that a line must hold
_SHARPNESS = 50  # how far a line must stand above the median power on each side
_HARMONICS, _SLACK = 4, 0.06  # among which a return's line is sought, and how far from its lag
_RISE = 0.08  # by how much the correlation must come back
_RISE_ERRORS = 5  # standard errors; the search runs over thousands of lags

# Drift
_DRIFT_BLOCKS = 50
_DRIFT_ERRORS = 5.5  # standard errors; the search runs over every place for a shift

# Extremes
_FAR = 6  # standard deviations
_FEW = 5
_MASKING = 1.5  # by how much a few far values must raise N_eff
_TAIL_MASKING = 4  # and many, which may be the honest tail of a loss
_BLOCKS, _BURST_BLOCKS = 100, 5  # a burst lies in 5 blocks of 100
_BURST = 0.8  # of the variance

# Long memory
_MOST_FREQUENCIES = 2048  # more would show the shape of the short memory, not the long
_FEWEST = 24
_STEEP = 0.55  # as a value of d
_BINS = 48
_MEMORIES = np.array([0, 0.1, 0.2, 0.3, 0.4])
_MEMORY_THRESHOLD = 4  # of twice the log of the ratio
_PERIODS = 32
_FRACTIONS, _FAINT = np.linspace(0, 0.48, 25), 0.15  # values of d, and the least that counts


class Cycle(NamedTuple):
    period: float  # in rows
    evidence: str  # a clause


def sizes(count: int, *levels: float) -> list[float]:
    """The effective sample size for each level of the spectrum at 0, within its caps."""
    least = 1 / min(count, MAX_GAIN)  # below 1 / count, the two ends outweigh all the rest
    return [count / min(max(level, least), count) for level in levels]


def in_brief(caveats: Iterable[Caveat]) -> dict[Cause, str]:
    """Each cause as a predicate, such as "has a cycle". Those about holes are left out."""
    causes = {caveat.code for caveat in caveats}
    return {cause: phrase for cause, phrase in _PHRASES.items() if cause in causes}


def find_caveats(
    channel: Channel, moments: Correlogram, level: Level, n_eff: float, cycle: Cycle | None
) -> Iterator[Caveat]:
    """The warning for each reason not to trust `n_eff`, those that explain others first."""
    count = moments.count
    extreme = _extremes(channel, n_eff) if count >= _MIN_VALUES else None
    if extreme:  # first, since it can also fake a cycle
        yield extreme
    if cycle:
        yield Caveat(
            f"The series has a cycle: {cycle.evidence}. Its highs and lows cancel in the mean, "
            "so N_eff does not measure how much a model can learn from it. Remove the cycle, "
            "take one value per cycle, or compare at equal N.",
            Cause.CYCLE,
            period=cycle.period,
        )
    if count < _MIN_VALUES:
        yield _too_short(count, max(_MIN_VALUES, _MIN_TIMES * count / n_eff))
        return
    if extreme:
        pass
    elif _drifts(channel) or (level.rising and not level.resolved):
        needed = _round_up(count * max(_MIN_TIMES / n_eff, 5))
        yield Caveat(
            "The series has a trend, a random walk or a level shift, or is too short for its "
            "slowest swings: its level does not settle, so N_eff depends on where the record "
            "ends. Take differences, remove the trend, analyse each steady period alone, or "
            f"record at least {needed:,} values.",
            Cause.DRIFT,
            count=count,
            needed=needed,
        )
    elif cycle:
        pass
    elif _long_memory(channel, moments):
        yield Caveat(
            "The series has long memory, or slow swings on several scales: its spectrum still "
            "rises at the lowest frequencies, so N_eff may be many times too large. Take "
            "differences, or compare at equal N.",
            Cause.MEMORY,
        )
    elif (times := min(n_eff, 2 * moments.variance_count)) < _MIN_TIMES:
        yield _too_short(count, count * _MIN_TIMES / times)
    elif not level.resolved or level.value < max(1 / MAX_GAIN, _END_TERMS / count):
        yield Caveat(
            "The series has almost no slow variation, as after differencing or a high-pass "
            "filter, so N_eff measures the filter. Use the unfiltered values, or compare at "
            "equal N.",
            Cause.FILTERED,
        )
    if moments.paired[1] < 0.05:
        yield Caveat(
            "Almost no two neighbouring rows are both observed, so tau cannot be measured in "
            "rows. If the values were recorded at a lower rate, drop the empty rows.",
            Cause.SPARSE,
            paired=moments.paired[1],
        )


def _too_short(count: int, needed: float) -> Caveat:
    total = _round_up(needed)
    return Caveat(
        f"The series is too short: {count:,} values cannot show how long its dependence lasts. "
        f"Record at least {total:,} in all, which is {total - count:,} more.",
        Cause.SHORT,
        count=count,
        needed=total,
    )


def _round_up(value: float) -> int:
    """To two significant digits."""
    step = 10 ** max(int(math.log10(value)) - 1, 0)
    return step * math.ceil(value / step - 1e-9)


def find_cycle(values: np.ndarray, moments: Correlogram) -> Cycle | None:
    """The cycle, if there is one. A damped oscillation is no cycle."""
    if (lag := _return_lag(moments)) is not None:
        period = _line_near(values, moments, lag) or lag
        near = f"near lag {round(period):,}"
        return Cycle(period, f"the correlation returns to {moments.rho[lag]:.2f} {near}")
    if (period := _line_period(moments)) is not None:
        period = _sharpened(values, period)
        return Cycle(period, f"the values repeat about every {float(f'{period:.3g}'):,.10g} rows")
    return None


def _line_period(moments: Correlogram) -> float | None:
    power, lobe = moments.power, math.ceil(moments.oversampling)
    peak = int(power.argmax())
    share = power[peak - lobe : peak + lobe + 1].sum() / power.sum()
    return 2 * (power.size - 1) / peak if share >= _LINE_SHARE and _is_line(moments, peak) else None


def _is_line(moments: Correlogram, peak: int) -> bool:
    power, step = moments.power, moments.oversampling
    lobe, side = math.ceil(step), math.ceil(30 * step)
    if peak < 3 * step:  # fewer than three repeats
        return False
    sides = power[max(peak - side, 1) : peak - lobe + 1], power[peak + lobe : peak + side]
    return power[peak] >= _SHARPNESS * max(np.median(part) for part in sides if part.size)


def _line_near(values: np.ndarray, moments: Correlogram, lag: int) -> float | None:
    """The period of the strongest line that is a harmonic of about `lag`.

    The correlation's own peak is broad, and comes early where the correlation decays.
    """
    power, size = moments.power, 2 * (moments.power.size - 1)
    peaks = {}
    for harmonic in range(1, min(_HARMONICS, lag // 2) + 1):
        low, high = (harmonic * size / (lag * (1 + sign * _SLACK)) for sign in (1, -1))
        peaks[harmonic] = int(low) + int(power[int(low) : math.ceil(high) + 1].argmax())
    harmonic = max(peaks, key=lambda each: power[peaks[each]], default=0)
    if not harmonic or not _is_line(moments, peaks[harmonic]):
        return None
    return harmonic * _sharpened(values, size / peaks[harmonic])


def _sharpened(values: np.ndarray, period: float) -> float:
    """The peak between the periodogram's frequencies, which lie far apart for a slow cycle."""
    size = max(values.size // 256, 1)
    blocks = values[: values.size // size * size].reshape(-1, size)
    angles = 2 * np.pi * np.arange(size) / period
    sums = blocks @ np.cos(angles) - 1j * (blocks @ np.sin(angles))
    frequencies = 1 / period + np.linspace(-1, 1, 201) / values.size
    turns = np.outer(frequencies, size * np.arange(len(blocks)))
    return max(1 / float(frequencies[np.abs(np.exp(-2j * np.pi * turns) @ sums).argmax()]), 2)


def _return_lag(moments: Correlogram) -> int | None:
    filled, noise = moments.filled, _RISE_ERRORS * moments.noise
    # Regular holes make `filled` rise by themselves, and scarce pairs make `rho` noisy.
    rise = np.minimum(_rise(filled), _rise(moments.rho))
    rise = np.where((rise > np.maximum(noise, _RISE)) & (filled > noise), rise, 0)
    if not rise.any():
        return None
    first = int(np.argmax(rise >= 0.8 * rise.max()))  # the period, not a multiple of it
    lag = first + int(rise[first : first + first // 2 + 1].argmax())
    # A damped oscillation also comes back, but just as the earlier lags foretell.
    order = min(max(3 * lag // 4, 2), MAX_ORDER)
    foretold = autoregression(filled[: order + 1], 2 / moments.count).extend(filled, lag)
    return lag if filled[lag] - foretold > max(noise[lag], _RISE) else None


def _rise(rho: np.ndarray) -> np.ndarray:
    return rho - np.fmin.accumulate(rho)


def _drifts(channel: Channel) -> bool:
    """Whether a straight line or one step explains more of the block means than chance would.

    The noise is measured after the line or step is removed. The spectrum would not do, since
    a drift inflates it at frequency 0 and so hides itself.
    """
    values = channel.values if channel.observed is None else channel.values[channel.observed]
    size = values.size // _DRIFT_BLOCKS
    means = values[: size * _DRIFT_BLOCKS].reshape(_DRIFT_BLOCKS, size).mean(axis=1)
    means -= means.mean()

    index = np.arange(_DRIFT_BLOCKS)
    shapes = np.vstack([index, index >= index[3:-2, None]]).astype(np.float64)
    shapes -= shapes.mean(axis=1, keepdims=True)
    shapes /= np.linalg.norm(shapes, axis=1, keepdims=True)
    best = shapes[np.abs(shapes @ means).argmax()]
    effect = best @ means
    residuals = means - effect * best

    squares, neighbours = residuals @ residuals, max(residuals[1:] @ residuals[:-1], 0)
    # Correlated blocks inflate the variance by (1 + r) / (1 - r), with r = neighbours / squares.
    variance = squares / (_DRIFT_BLOCKS - 2) * (squares + neighbours)
    return bool(effect**2 * (squares - neighbours) > _DRIFT_ERRORS**2 * variance)


def _extremes(channel: Channel, n_eff: float) -> Caveat | None:
    """The warning of a spike or a burst, if there is one."""
    values = channel.values
    largest = max(float(values.max()), -float(values.min()))
    if largest <= _FAR:
        return _burst(channel)
    far = np.flatnonzero((values > _FAR) | (values < -_FAR))
    share = float(values[far] @ values[far]) / channel.count
    masking = _MASKING if far.size <= _FEW else _TAIL_MASKING
    alone = largest**2 > channel.count / 2
    if not alone and share < 1 - 1 / masking:
        return _burst(channel)

    rest, without = _without(channel, far), math.inf
    if rest is not None:
        if _burst(rest) and (burst := _burst(channel)):  # the far values only crown it
            return burst
        level = level_at_zero(correlogram(rest)).value
        without = rest.count / min(max(level, 1 / rest.count), rest.count)
    if not alone and without * masking > n_eff:
        return _burst(channel)
    index = channel.first + int(far[np.abs(values[far]).argmax()])
    place = f"at index {index:,}"
    subject, them = f"One value, {place}, holds", "it"
    if far.size > 1:
        subject, them = f"Only {far.size:,} values, the furthest {place}, hold", "them"
    outcome = "The rest is constant" if rest is None else f"N_eff is {without:,.0f} without {them}"
    return Caveat(
        f"{subject} {_percent(share)} of the variance, so N_eff says little of the rest. "
        f"{outcome}. Mark glitches as missing, or take logs of a heavy tail.",
        Cause.SPIKE,
        count=far.size,
        index=index,
        share=share,
        n_eff_without=None if rest is None else without,
    )


def _without(channel: Channel, far: np.ndarray) -> Channel | None:
    """The channel with holes at `far`, or None if what is left is constant."""
    values = channel.values.copy()
    values[far] = np.nan
    if channel.observed is not None:
        values[~channel.observed] = np.nan
    return standardised(values) if np.nanmin(values) < np.nanmax(values) else None


def _burst(channel: Channel) -> Caveat | None:
    values = channel.values if channel.observed is None else channel.values[channel.observed]
    squares = [np.einsum("i,i", block, block) for block in np.array_split(values, _BLOCKS)]
    shares = np.convolve(squares, np.ones(_BURST_BLOCKS), "valid") / channel.count
    if shares.max() < _BURST:
        return None
    start = int(shares.argmax())
    place = {0: "The first", shares.size - 1: "The last"}.get(start, "One period of")
    return Caveat(
        f"{place} {_BURST_BLOCKS / _BLOCKS:.0%} of the series holds {_percent(shares[start])} "
        "of its variance, as in explosive growth, a transient or a burst, so N_eff says little "
        "of the rest. Take logs of what grows, or analyse each steady period alone.",
        Cause.BURST,
        start=start / _BLOCKS,
        length=_BURST_BLOCKS / _BLOCKS,
        share=shares[start],
    )


def _percent(share: float) -> str:
    return "over 99%" if share > 0.99 else f"{share:.0%}"


def _long_memory(channel: Channel, moments: Correlogram) -> bool:
    """Whether a power law explains the spectrum better than short memory can.

    Whittle's likelihood ratio on the lowest n^0.75 frequencies. Under the null the spectrum there
    is an AR(1)'s plus a flat floor, and the alternative multiplies that by f^(-2d). A few thousand
    values have too few such frequencies, so a bare power law is also tried on the whole spectrum.
    """
    return _at_low_frequencies(channel, moments) or _throughout(moments)


def _throughout(moments: Correlogram) -> bool:
    """Whether fractional noise is likelier than any AR(1) plus a floor, which has more freedom."""
    top = moments.power.size - 1
    low = int(min(moments.length**0.5, _MOST_FREQUENCIES) * moments.oversampling)
    if not _steeper(moments, low, 0):  # both may be wrong, and then it levels off
        return False
    middles, power, sizes = _binned(moments, top, 2 * _BINS)
    frequencies = np.sin(np.pi / 2 * middles)
    tilt = frequencies ** (2 * _FRACTIONS[:, None])
    costs = sizes.sum() * np.log(tilt @ power) - np.log(tilt) @ sizes
    if _FRACTIONS[costs.argmin()] < _FAINT:
        return False
    return bool(costs.min() < _least_costs(frequencies, power, sizes)[0])


def _at_low_frequencies(channel: Channel, moments: Correlogram) -> bool:
    top = int(min(moments.length**0.75, _MOST_FREQUENCIES) * moments.oversampling)
    # A smoothed series falls faster than the null can, and d would take up the difference. No
    # stationary power law is so steep, so the test keeps well below such a fall.
    if _steeper(moments, top, _STEEP):
        while top >= _FEWEST and _steeper(moments, top, _STEEP):
            top //= 2
        top //= 2
    if top < _FEWEST or not _steeper(moments, max(top // 9, _FEWEST), _MEMORIES[1]):
        return False
    costs = _least_costs(*_binned(moments, top, _BINS))
    ratio = 2 * (costs[0] - costs[1:].min()) / moments.oversampling
    return bool(ratio * _evenness(channel) > _MEMORY_THRESHOLD)


def _binned(moments: Correlogram, top: int, bins: int) -> tuple[np.ndarray, ...]:
    """The entries up to `top` in bins: their middles as shares of it, their power and sizes."""
    edges = np.unique(np.geomspace(1, top + 1, bins).round().astype(np.int64))
    power = np.add.reduceat(moments.power[: edges[-1]], edges[:-1]) + 1e-300
    return (edges[:-1] + edges[1:] - 1) / (2 * top), power, np.diff(edges)


def _steeper(moments: Correlogram, top: int, d: float) -> bool:
    """Whether the local Whittle estimate from the entries up to `top` exceeds `d`."""
    logs = np.log(np.arange(1, top + 1))
    return bool(moments.power[1 : top + 1] @ (np.exp(2 * d * logs) * (logs - logs.mean())) < 0)


def _least_costs(frequencies: np.ndarray, power: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """For each d, the least negative log likelihood over the AR(1)'s corner and the floor.

    A grid that closes in on its best point takes a millisecond, and an optimiser a hundred.
    """
    tilt = frequencies ** (2 * _MEMORIES[:, None])
    tilted, offset = (power * tilt)[..., None], np.log(tilt) @ sizes
    best = np.tile([-3.0, -5.0], (_MEMORIES.size, 1, 1))  # the logs of the corner and the floor
    reach, least = np.array([6.0, 10.0]), np.zeros(0)
    for points in 15, 7, 7, 7, 7:
        line = np.linspace(-1, 1, points)
        grid = best + reach * np.stack(np.meshgrid(line, line), axis=-1).reshape(-1, 2)
        corner, floor = np.exp(grid[..., :1]), np.exp(grid[..., 1:])
        shape = 1 / (1 + (frequencies / corner) ** 2) + floor
        costs = sizes.sum() * np.log((1 / shape) @ tilted)[..., 0] + np.log(shape) @ sizes
        best = np.take_along_axis(grid, costs.argmin(axis=1)[:, None, None], axis=1)
        reach, least = reach * 3 / (points - 1), costs.min(axis=1)
    return least - offset


def _evenness(channel: Channel) -> float:
    """Long holes make neighbouring frequencies alike. This is the share that still counts."""
    if channel.observed is None:
        return 1.0
    seen = np.array([np.count_nonzero(one) for one in np.array_split(channel.observed, _PERIODS)])
    return float(seen.mean() ** 2 / np.mean(seen**2.0))
