"""All the tests, in the order in which one finding explains another."""

import math
from collections.abc import Collection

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
    "cycle": "has a cycle",
    "drift": "does not settle",
    "memory": "has long memory",
    "spike": "is dominated by a few values",
    "burst": "is dominated by one short stretch",
    "short": "is too short for its dependence",
    "filtered": "has almost no slow variation",
}


def sizes(count: int, *levels: float) -> list[float]:
    """The effective sample size for each level of the spectrum at 0, within its caps."""
    least = 1 / min(count, MAX_GAIN)  # below 1 / count, the two ends outweigh all the rest
    return [count / min(max(level, least), count) for level in levels]


def in_brief(reasons: Collection[str]) -> str:
    """The reasons as a predicate, such as "has a cycle". Those about holes are left out."""
    return " and ".join(phrase for reason, phrase in _PHRASES.items() if reason in reasons)


def find_doubts(
    channel: Channel, moments: Correlogram, level: Level, n_eff: float, cycle: Cycle | None
) -> dict[str, str]:
    """The warning for each reason not to trust `n_eff`."""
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
    if extreme := extremes(channel, n_eff):
        doubts = extreme | doubts  # first, since it can also fake a cycle
    elif drifts(channel) or (level.rising and not level.resolved):
        doubts["drift"] = (
            "The series has a trend, a random walk or a level shift, or is too short for its "
            "slowest swings: its level does not settle, so N_eff depends on where the record "
            "ends. Take differences, remove the trend, analyse each steady stretch alone, or "
            f"record at least {_round_up(count * max(_MIN_TIMES / n_eff, 5)):,} values."
        )
    elif cycle:
        pass
    elif long_memory(channel, moments):
        doubts["memory"] = (
            "The series has long memory, or slow swings on several scales: its spectrum still "
            "rises at the lowest frequencies, so N_eff may be many times too large. Take "
            "differences, or compare at equal N."
        )
    elif (times := min(n_eff, 2 * moments.variance_count)) < _MIN_TIMES:
        doubts["short"] = _too_short(count, count * _MIN_TIMES / times)
    elif not level.resolved or level.value < max(1 / MAX_GAIN, _END_TERMS / count):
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
