"""Between a series' original values and what `Difference` and `Seasonal` leave of them.

Both subtract something that is known, or forecast, by the time that it is needed. A filter cannot
be undone, so the original values are those after the last filter.
"""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tempgen_jax.data._channels import roles
from tempgen_jax.data._records import joined
from tempgen_jax.data._series import Cycles, Series, processed
from tempgen_jax.data._steps import BandPass, Difference, Resample, Seasonal, Step
from tempgen_jax.errors import SettingsError


class Undoing(NamedTuple):
    """What it takes to undo a series' steps in forecasts at some leads."""

    steps: dict[int, Step]  # those to undo, by their place
    accumulates: bool  # whether one lead's error passes to another. Else errors stay as they are
    obstacle: str | None

    def check(self) -> None:
        """Refuse forecasts that cannot be brought back to the original values."""
        if self.obstacle:
            raise SettingsError(self.obstacle)


def undoing(steps: Sequence[Step], stride: int = 1, leads: Sequence[int] = (1,)) -> Undoing:
    """For forecasts so many `leads` ahead, each of `stride` rows."""
    filters = [at for at, step in enumerate(steps) if isinstance(step, BandPass | Resample)]
    later = list(enumerate(steps))[max(filters, default=-1) + 1 :]
    undone: dict[int, Step] = {at: x for at, x in later if isinstance(x, Difference | Seasonal)}
    ahead, accumulates, obstacle = stride * np.array(leads), False, None
    for step in undone.values():
        if isinstance(step, Difference) and len(needed := ahead[ahead > step.lag] - step.lag):
            accumulates = True
            if not np.isin(needed, ahead).all():
                fix = f"horizon=range(1, {leads[-1] + 1})"
                fix = (
                    f"a lag that is a multiple of the stride, {stride}" * bool(step.lag % stride)
                    or fix
                )
                obstacle = (
                    f"The step {step} cannot be undone: a change is of no use without the changes "
                    f"before it, which this model does not forecast. Sweep with {fix}, or with "
                    f"tg.Difference({ahead[-1]})."
                )
    return Undoing(undone, accumulates, obstacle)


def held(values: np.ndarray) -> np.ndarray:
    """`values` with the last one held across every hole."""
    last = np.maximum.accumulate(np.where(np.isnan(values), 0, np.arange(len(values))[:, None]))
    return np.take_along_axis(values, last, axis=0)


class Levels:
    """The predicted channels of a series, on the way through its fitted steps.

    A forecast is known by the row of the series behind its newest input. Arrays have the shape
    (forecasts, leads, channels), and may hold only the first channels.
    """

    def __init__(self, series: Series, cycles: Cycles, later: Any = None) -> None:
        found = roles(series)
        self.channels = [found.columns[at] for at in found.targets or range(found.inputs)]
        self._series, self._cycles, self._later = series, cycles, later
        self._steps = {} if found.classes else undoing(series.preprocess).steps
        self._first = min(self._steps, default=len(series.preprocess))
        self._before = functools.cache(self._values_before)

    def actual(self, rows: np.ndarray, leads: Sequence[int]) -> np.ndarray:
        """The original values that followed."""
        return self._before(self._first)[self._places(rows) + self._ahead(leads)]

    def restored(self, forecasts: np.ndarray, rows: np.ndarray, leads: Sequence[int]) -> np.ndarray:
        """Unscaled `forecasts` of the processed values, as forecasts of the original ones."""
        values, ahead, places = forecasts.astype(float), self._ahead(leads), self._places(rows)
        first = slice(values.shape[-1])
        for at, step in reversed(self._steps.items()):
            if not isinstance(step, Difference):
                values += self._cycle(at, places, ahead)[..., first]
                continue
            for lead, earlier in enumerate(ahead - step.lag):
                if earlier > 0:
                    values[:, lead] += values[:, ahead.searchsorted(earlier)]
                else:
                    values[:, lead] += self._before(at)[places[:, 0] + earlier, first]
        return values

    def naive(self, rows: np.ndarray, leads: Sequence[int], season: int) -> np.ndarray:
        """The last `season` of the original values, repeated."""
        return self._repeated(self._places(rows), self._ahead(leads), season)

    def processed_naive(self, rows: np.ndarray, leads: Sequence[int], season: int) -> np.ndarray:
        """What the steps would make of that, if it came true."""
        places = self._places(rows)

        def after(steps: list[int], ahead: np.ndarray) -> np.ndarray:
            if not steps:
                return self._repeated(places, ahead, season)
            *earlier, at = steps
            if not isinstance(step := self._steps[at], Difference):
                return after(earlier, ahead) - self._cycle(at, places, ahead)
            back = ahead - step.lag
            known = self._before(at)[places + back[back <= 0]]
            return after(earlier, ahead) - np.hstack([known, after(earlier, back[back > 0])])

        return after(list(self._steps), self._ahead(leads))

    def _repeated(self, places: np.ndarray, ahead: np.ndarray, season: int) -> np.ndarray:
        stride = self._series.stride
        return self._held[places - (-ahead // stride % season) * stride]

    def _cycle(self, at: int, places: np.ndarray, ahead: np.ndarray) -> np.ndarray:
        _, position, record = self._layout
        where = position[places] + ahead, record[places]
        return np.stack([self._cycles[at][c].at(*where) for c in self.channels], axis=-1)

    def _ahead(self, leads: Sequence[int]) -> np.ndarray:
        return self._series.stride * np.array(leads)

    def _places(self, rows: np.ndarray) -> np.ndarray:
        return self._layout[0].searchsorted(rows)[:, None]

    def _records(self, count: int) -> Any:
        return processed(self._series, 0, self._cycles, self._later, count)

    def _values_before(self, at: int) -> np.ndarray:
        return joined(self._records(at), apart=False).values[:, self.channels]

    @functools.cached_property
    def _held(self) -> np.ndarray:
        return held(self._before(self._first))

    @functools.cached_property
    def _layout(self) -> list[np.ndarray]:
        """For each processed row: the series' row, its place in the cycles, and its record."""
        each = [
            (r.rows, np.arange(len(r.rows)) + r.offset, np.full(len(r.rows), number))
            for number, r in enumerate(self._records(len(self._series.preprocess)))
        ]
        return [np.concatenate(column) for column in zip(*each, strict=True)]
