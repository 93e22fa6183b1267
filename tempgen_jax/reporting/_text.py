"""Numbers and settings as people read them."""

import dataclasses
import math
import numbers
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from tempgen_jax.reporting._labels import short_label
from tempgen_jax.stats import Estimate

_RANGE = re.compile(r"range\((\d{1,5}), (\d{1,5})\)")
_LIST = re.compile(r"\[\d+(, \d+)*\]")
_SENTENCE_END = re.compile(r"""(?<!\bal|\bvs)(?<!\b[ei]\.[ge]|\bFig)([.?!]["')]?)\s+(?=\S)""")


@dataclasses.dataclass(frozen=True)
class Percent:
    """A share that is shown as a percentage. A float's subclass would not survive a DataFrame."""

    share: float | Estimate


def percent(share: float | Estimate) -> Percent:
    """Mark an entry of a table as a share, so that 0.25 is shown as 25%."""
    return Percent(share)


def sentence_ends(text: str) -> list[int]:
    """Where each sentence but the last ends."""
    return [end.end(1) for end in _SENTENCE_END.finditer(text)]


def first_sentence(text: str) -> str:
    """`text` up to the end of its first sentence."""
    return text[: min(sentence_ends(text), default=None)]


def show(value: Any) -> str:
    """Any entry of a table or any setting, as short text."""
    if isinstance(value, Estimate):
        return show_estimate(value)
    if isinstance(value, Percent):
        shown: Any = show_estimate if isinstance(value.share, Estimate) else show_number
        return shown(value.share, True)
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if isinstance(value, Mapping):
        return ", ".join(f"{key} = {_inside(item)}" for key, item in value.items())
    value = _numbers_in(value)
    if isinstance(value, list | tuple | range):
        whole = len(value) > 4 and all(isinstance(item, numbers.Integral) for item in value)
        if whole and (np.diff(value) == 1).all():
            return f"{min(value)} to {max(value)}"
        return ", ".join(map(_inside, value)) if len(value) != 1 else show_setting(value[0])
    if value is None:
        return "none"
    if value is pd.NA:
        return "n/a"
    return show_number(float(value)) if isinstance(value, numbers.Real) else str(value)


def show_number(value: float, percent: bool = False) -> str:
    """Three significant digits, but every digit of a count."""
    if math.isnan(value):
        return "n/a"
    if percent:
        return f"{100 * value:z,.1f}%".replace(".0%", "%")
    return f"{value:,.0f}" if 999.5 <= abs(value) < 1e12 else f"{value + 0.0:.3g}"


def show_estimate(estimate: Estimate, percent: bool = False) -> str:
    """A value, with its interval in brackets."""
    value, interval = estimate_parts(estimate, lambda x: show_number(x, percent))
    return f"{value} ({interval})" if interval else value


def pair_estimates(pair: Any, unit: float = 1) -> tuple[Estimate, Estimate]:
    """The ratio and the difference, in this `unit`, from a row of a ranking's pairs."""
    ends = pair.difference / unit, pair.low / unit, pair.high / unit
    ratio = Estimate(pair.ratio, pair.ratio_low, pair.ratio_high, math.nan, 1)
    return ratio, Estimate(*ends, se=math.nan, count=1)


def deciding(needed: Any) -> str:
    """A clause on the data that would decide a ranking, from its `over_time.Needed`, or nothing."""
    sizes = [
        (needed.steps_needed, needed.steps, f"test {needed.unit}s"),
        (needed.seeds_needed, needed.seeds, "seeds"),
    ]
    short = [(need, have, unit) for need, have, unit in sizes if need and have and need > have]
    if any(math.isinf(need) for need, _, _ in short):
        return "even a thousand times the data would not decide it"
    more = " and ".join(
        f"{max(float(f'{need:.2g}'), have + 1):,.0f} {unit} (now {have:,})"
        for need, have, unit in short
    )
    return more and f"about {more} would decide it"


def show_ratio(ratio: float) -> str:
    """Two significant digits of its distance from 0 or from 1, so that 0.997 is not 1."""
    near = min(ratio, abs(1 - ratio)) or 1
    return f"{ratio:,.{min(max(1 - math.floor(math.log10(near)), 0), 9)}f}"


def estimate_parts(estimate: Estimate, write: Callable[[float], str]) -> tuple[str, str]:
    """The value and the interval as text. An exact or a missing value has no interval."""
    value, low, high = estimate.value, estimate.low, estimate.high
    if math.isnan(value):
        return write(value), ""
    if math.isnan(low) or math.isnan(high):
        return write(value), "no interval"
    if math.isinf(low) and math.isinf(high):
        return write(value), "unbounded"
    return write(value), "" if low == high else f"{write(low)} to {write(high)}"


def show_cell(names: Iterable[str], values: Iterable[Any]) -> str:
    """One cell of a grid, such as "rho 0.8, depth 2". Labels stand for themselves.

    A setting that the cell lacks is left out, unless it is all that there is to say.
    """
    pairs = list(zip(map(short_label, names), map(_numbers_in, values), strict=True))
    return ", ".join(
        value if isinstance(value, str) else f"{name} {_inside(value)}"
        for name, value in pairs
        if pd.isna(value) is not True
    ) or ", ".join(f"{name} none" for name, _ in pairs)


def show_setting(value: Any) -> str:
    """A setting with enough digits to tell rho 0.9991 from 0.9992."""
    if isinstance(value, float) and abs(value) < 999.5:
        return f"{value:.6g}"
    return show(value)


def _inside(value: Any) -> str:
    """A setting within another, in brackets if it has parts of its own."""
    text = show_setting(value)
    nested = isinstance(value, Mapping) or (isinstance(value, list | tuple | range) and "," in text)
    return f"({text})" if nested else text


def _numbers_in(value: Any) -> Any:
    """Leads, which tables and records hold as text, as numbers again. Anything else as it is."""
    if isinstance(value, str) and (ends := _RANGE.fullmatch(value)):
        return range(*map(int, ends.groups()))
    if isinstance(value, str) and _LIST.fullmatch(value):
        return [int(item) for item in value[1:-1].split(",")]
    return value
