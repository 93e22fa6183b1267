"""The settings that `tune` may try, in an order that every run agrees on."""

import dataclasses
import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from tempgen_jax import _checks
from tempgen_jax.errors import SettingsError
from tempgen_jax.sweeps._design.grid import Grid, grids_of, one_at_a_time
from tempgen_jax.training import Training

_LOG_FROM = 10  # a range whose ends differ by this factor is drawn on a log scale
_DRAWS = 64  # for each setting that is wanted, since some repeat
_OF_TRAINING = {field.name for field in dataclasses.fields(Training)}


class _Range(NamedTuple):
    low: Any
    high: Any

    def at(self, share: float) -> Any:
        low, high = self
        whole = isinstance(low, int) and isinstance(high, int)
        end = high + whole
        is_log = 0 < _LOG_FROM * low <= high
        value = low * (end / low) ** share if is_log else low + share * (end - low)
        digits = 2 if is_log else 2 + max(int(math.log10(max(-low, high) / (high - low))), 0)
        return min(max(math.floor(value) if whole else float(f"{value:.{digits}g}"), low), high)


def spaces(over: Grid | Sequence[Grid]) -> list[list[dict[str, Any]]]:
    """For each model, the grids that it stands in. An axis is a range, or axes of one value."""
    found: dict[Any, list[dict[str, Any]]] = {}
    for grid in grids_of(over):
        axes = {name: _axis(name, values) for name, values in grid.items()}
        for model in axes.get("model", [None]):
            label = model and str(next(iter(model)))
            found.setdefault(label, []).append(axes | ({"model": [model]} if model else {}))
    return list(found.values())


def size(space: Sequence[Mapping[str, Any]]) -> float:
    """How many settings it holds, which is infinite with a range."""
    counts = ([math.inf if type(x) is _Range else len(x) for x in grid.values()] for grid in space)
    return sum(map(math.prod, counts))


def points(space: Sequence[Mapping[str, Any]], most: int) -> list[Grid]:
    """Up to `most` grids of one point. A larger number only adds to them."""
    turns = itertools.zip_longest(*(_spread(grid, most) for grid in space))
    return [point for turn in turns for point in turn if point is not None][:most]


def corners(grid: Mapping[str, Any]) -> Grid:
    """A grid with the ends of each range, and only the first value of what shapes no model."""

    def values(name: str, axis: Any) -> Any:
        if type(axis) is _Range:
            return list(axis) if name not in _OF_TRAINING else [axis.low]
        axis = axis[:1] if name in _OF_TRAINING else axis
        if isinstance(axis[0], Mapping):
            return {label: item for one in axis for label, item in one.items()}
        return [one[0] for one in axis]

    return {name: values(name, axis) for name, axis in grid.items()}


def _axis(name: str, values: Any) -> Any:
    ends = [_checks.plain(x) for x in values] if type(values) is tuple else []
    if len(ends) != 2 or not all(type(end) in (int, float) for end in ends):
        return one_at_a_time(name, values)
    if not -math.inf < ends[0] < ends[1] < math.inf:
        raise SettingsError(
            f"The range of {name!r} is {values}. Give a finite (low, high), or a list of values."
        )
    return _Range(*ends)


def _spread(axes: Mapping[str, Any], most: int) -> list[Grid]:
    """By a Sobol sequence, so that any first few cover the space more evenly than random ones."""
    from scipy.stats import qmc

    found: dict[Any, Grid] = {}
    most = int(min(most, size([axes])))
    sequence = qmc.Sobol(max(len(axes), 1), seed=0)  # pyright: ignore[reportCallIssue]
    for shares in sequence.random_base2((_DRAWS * most).bit_length()):
        picks = [
            x.at(share) if type(x) is _Range else int(share * len(x))
            for x, share in zip(axes.values(), shares.tolist(), strict=False)
        ]
        found[tuple(picks)] = {
            name: [pick] if type(x) is _Range else x[pick]
            for (name, x), pick in zip(axes.items(), picks, strict=True)
        }
        if len(found) == most:
            break
    return list(found.values())
