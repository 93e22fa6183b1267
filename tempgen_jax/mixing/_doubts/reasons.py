"""All the tests, in the order in which one finding explains another."""

import math
from collections.abc import Iterable, Iterator

from tempgen_jax.caveats import Cause, Caveat
from tempgen_jax.mixing._channels import Channel
from tempgen_jax.mixing._correlation import Correlogram
from tempgen_jax.mixing._doubts.cycles import Cycle
from tempgen_jax.mixing._doubts.drift import drifts
from tempgen_jax.mixing._doubts.extremes import extremes
from tempgen_jax.mixing._doubts.memory import long_memory
from tempgen_jax.mixing._spectrum import Level

MAX_GAIN = 1000  # the cap on n_eff per observed value
_MIN_VALUES = 100
_MIN_TIMES = 50  # autocorrelation times that a series must span
_END_TERMS = 20  # a sum with the variance of fewer values than this is mostly its two ends
_PHRASES = {
    Cause.CYCLE: "has a cycle",
    Cause.DRIFT: "does not settle",
    Cause.MEMORY: "has long memory",
    Cause.SPIKE: "is dominated by a few values",
    Cause.BURST: "is dominated by one short stretch",
    Cause.SHORT: "is too short for its dependence",
    Cause.FILTERED: "has almost no slow variation",
}


def sizes(count: int, *levels: float) -> list[float]:
    """The effective sample size for each level of the spectrum at 0, within its caps."""
    least = 1 / min(count, MAX_GAIN)  # below 1 / count, the two ends outweigh all the rest
    return [count / min(max(level, least), count) for level in levels]


def in_brief(doubts: Iterable[Caveat]) -> dict[Cause, str]:
    """Each cause as a predicate, such as "has a cycle". Those about holes are left out."""
    causes = {doubt.code for doubt in doubts}
    return {cause: phrase for cause, phrase in _PHRASES.items() if cause in causes}


def find_doubts(
    channel: Channel, moments: Correlogram, level: Level, n_eff: float, cycle: Cycle | None
) -> Iterator[Caveat]:
    """The warning for each reason not to trust `n_eff`."""
    count = moments.count
    extreme = extremes(channel, n_eff) if count >= _MIN_VALUES else None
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
    elif drifts(channel) or (level.rising and not level.resolved):
        needed = _round_up(count * max(_MIN_TIMES / n_eff, 5))
        yield Caveat(
            "The series has a trend, a random walk or a level shift, or is too short for its "
            "slowest swings: its level does not settle, so N_eff depends on where the record "
            "ends. Take differences, remove the trend, analyse each steady stretch alone, or "
            f"record at least {needed:,} values.",
            Cause.DRIFT,
            count=count,
            needed=needed,
        )
    elif cycle:
        pass
    elif long_memory(channel, moments):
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
