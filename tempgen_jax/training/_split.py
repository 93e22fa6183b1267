"""Cut a recording into a training period and a later test period, without leaks."""

import dataclasses
import functools
import math
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from tempgen_jax import _checks
from tempgen_jax._display import Part, Table, displayed
from tempgen_jax._windows import Task, as_horizon, reach_of
from tempgen_jax.data import (
    Cycles,
    Levels,
    Series,
    between,
    cut,
    embargo,
    in_time,
    joined,
    processed,
    records_of,
    refuse_copies,
    refuse_shared_shocks,
    roles,
    timeline,
)
from tempgen_jax.errors import DataError, SettingsError
from tempgen_jax.training._rows import arranged
from tempgen_jax.training._scaling import FEWEST_ROWS, fit_by_record, fit_scaling, scaled_by
from tempgen_jax.training._targets import target_rows


@displayed
@dataclasses.dataclass(frozen=True, eq=False)
class Split:
    """A recording as a sweep sees it. Made by `split`.

    Attributes:
        train: The training rows: preprocessed, scaled, thinned, float32 and NaN where missing.
            A missing row stands between two records.
        test: The test rows, likewise.
        mean: What was subtracted from each channel, fitted on the training rows. Labels, and
            channels that are not used, stay as they are. Records that are split in time have a row
            each, which is NaN if too few of their training rows vary: those are left out.
        scale: What each channel was divided by, likewise. It is infinite for a covariate that never
            varies in training, which is 0 in every part.
        buffer: The embargo: the rows of the recording that were dropped between the two.
        n_train: The targets in `train` that have a full window.
        n_test: The same for `test`. No window reaches into the buffer.
        train_rows: The row of the series' `values` behind each row of `train`.
        train_filled: Which rows of `train` were filled in, and so are no targets.
        test_filled: The same for `test`.
        test_rows: As `train_rows`, for `test`.
        validation: The validation targets, behind a buffer of their own, or None. It begins with
            the first one's window, which may reach back over that buffer.
        validation_rows: As `train_rows`, for `validation`.
        validation_filled: As `train_filled`, for `validation`.
        n_validation: As `n_test`, for `validation`.
        series: The recording that was split.

    Example:
        >>> import numpy as np
        >>> import tempgen_jax as tg
        >>> tg.split(tg.Series(np.arange(100.0))).train.shape
        (78, 1)
    """

    train: np.ndarray
    test: np.ndarray
    mean: np.ndarray
    scale: np.ndarray
    series: Series
    buffer: int
    n_train: int
    n_test: int
    train_rows: np.ndarray
    train_filled: np.ndarray
    test_filled: np.ndarray
    test_rows: np.ndarray | None = None
    validation: np.ndarray | None = None
    validation_filled: np.ndarray | None = None
    n_validation: int = 0
    validation_rows: np.ndarray | None = None
    _cycles: Cycles = dataclasses.field(default_factory=dict)
    _pooled: tuple[np.ndarray, np.ndarray] | None = None  # the mean and scale of all records

    @functools.cached_property
    def _levels(self) -> Levels:
        return Levels(self.series, self._cycles)

    def _moments(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The predicted channels' mean and scale at those rows, with an axis for the leads."""
        at = records_of(self.series, rows) if self.mean.ndim > 1 else np.zeros(1, int)
        mean, scale = (np.atleast_2d(x)[at][:, None] for x in (self.mean, self.scale))
        return mean[..., self._levels.channels], scale[..., self._levels.channels]

    def _naive(self, rows: np.ndarray, leads: Sequence[int], season: int = 1) -> np.ndarray:
        """The last season of the original values at those rows, repeated, processed and scaled."""
        return scaled_by(self._levels.processed_naive(rows, leads, season), *self._moments(rows))

    def _display(self) -> list[Part]:
        parts = [p for p in ("train", "validation", "test") if getattr(self, p) is not None]
        rows = [getattr(self, f"{part}_rows") for part in parts]
        table = {
            "part": parts,
            "rows": [len(getattr(self, part)) for part in parts],
            "targets": [getattr(self, f"n_{part}") for part in parts],
            "first row": [None if each is None else each.min() for each in rows],
            "last row": [None if each is None else each.max() for each in rows],
        }
        about = {"origin": self.series.origin, "channels": self.series.names}
        return [about | {"scaling": self.series.scaling, "buffer": self.buffer}, Table(table)]

    def as_series(
        self, part: Literal["train", "test", "validation"], start: int = 0, stop: float = math.inf
    ) -> Series:
        """One part with the recording's targets and labels, for `tg.fit` and `tg.predict`.

        `start` and `stop` keep what comes from those rows of the series, such as a trial's
        `train_start` and `train_stop`.
        """
        values = getattr(self, _checks.choice("part", part, ("train", "test", "validation")))
        if values is None:
            raise SettingsError("This split has no validation part. Give it a validation_size.")
        series, rows = self.series, getattr(self, f"{part}_rows")
        kept = ("names", "origin", "target", "exclude", "labels", "class_names")
        records = records_of(series, rows)
        real = (np.diff(records, prepend=records[:1]) == 0) & (rows >= start) & (rows < stop)
        present, starts = np.unique(records[real], return_index=True)
        return Series(
            values[real],
            scaling="none",
            starts=tuple(starts.tolist()),
            ids=tuple(series.ids[at] for at in present if series.ids),
            times=None if series.times is None else series.times[rows[real]],
            concurrent=series.concurrent or in_time(series),
            split_by="time" if in_time(series) else "record",
            **{name: getattr(series, name) for name in kept},
        )

    def restore(
        self, forecasts: ArrayLike, rows: np.ndarray | Sequence[int] | None = None
    ) -> np.ndarray:
        """Forecasts of the targets, on the last axis, with the scaling undone but no other step.

        Args:
            forecasts: As from `tg.predict`.
            rows: The row of the series behind each forecast. It is needed where each record has
                its own scaling. For `tg.predict` of the test part, pass `test_rows`: the forecasts
                are matched to its end.
        """
        found, values = roles(self.series), np.asarray(forecasts, np.float64)
        channels = [found.columns[at] for at in found.targets or range(values.shape[-1])]
        mean, scale = self.mean[..., channels], self.scale[..., channels]
        if mean.ndim > 1:
            if rows is None or len(rows) < len(values):
                raise SettingsError(
                    "Each record has its own scaling, so restore needs a row for each forecast. "
                    "For forecasts of the test part, write restore(forecasts, parts.test_rows)."
                )
            at = records_of(self.series, rows[len(rows) - len(values) :])
            mean, scale = (np.expand_dims(x[at], [1] * (values.ndim - 2)) for x in (mean, scale))
        return values * scale + mean


def split(
    series: Series,
    context: int = 1,
    horizon: int | Sequence[int] = 1,
    validation_size: int | None = None,
) -> Split:
    """Preprocess `series`, split it by time or by record, and scale it, as its settings say.

    The cut and the scaling do not depend on the stride, so thinned and whole copies are tested on
    the same period, in the same units.

    Args:
        series: The recording.
        context: The history that each target needs.
        horizon: How far ahead the target lies. With `context`, it affects only the counts and the
            length of a validation period.
        validation_size: Set aside the last period before the test buffer that holds this many
            targets, or the last whole records that do. Records that are split in time each give
            their share of it. It sets no scale and fits no step. Leave it out
            for a sweep's default validation set, which is the end of `train`.

    Example:
        >>> import numpy as np
        >>> import tempgen_jax as tg
        >>> parts = tg.split(tg.Series(np.sin(np.arange(1000.0))), context=10)
        >>> parts.n_train, parts.buffer, parts.n_test
        (770, 20, 190)
    """
    if not isinstance(series, Series):
        raise DataError(f"split takes a Series, not {type(series).__name__}. Use tg.Series(x).")
    task = Task(1, as_horizon(horizon))
    reach = reach_of(_checks.whole("context", context), task.leads[-1])

    def targets(values: np.ndarray, filled: np.ndarray) -> np.ndarray:
        return np.flatnonzero(target_rows(*arranged(series, values, filled), reach, task.span))

    train_stop, test_start, test_stop = _checked_cut(series)
    cycles: Cycles = {}
    records = processed(series, train_stop, cycles)
    ends = {"train": (0, train_stop), "test": (test_start, test_stop)}
    buffer = int(np.max(test_start - train_stop))
    if validation_size is not None:
        size = _checks.whole("validation_size", validation_size)
        earlier = joined(between(records, 0, train_stop), series.stride)
        last = targets(earlier.values, earlier.filled)
        stop, start = _validation_cut(series, earlier.rows, last, size, reach, task.span, buffer)
        ends |= {"train": (0, stop), "validation": (start, train_stop)}
        records = processed(series, stop, cycles := {})
    seen = joined(between(records, *ends["train"]))
    mean, scale = pooled = fit_scaling(series, seen)
    if in_time(series):
        mean, scale = fit_by_record(series, seen, pooled)
        kept = ~np.isnan(scale[:, 0])
        if not (kept & (test_start < test_stop)).any():
            raise DataError(
                f"No record has both {FEWEST_ROWS} training rows that vary, to scale it by, and a "
                'test row. Use longer records, or pass split_by="record" to test on new ones.'
            )
        ends = {name: (start, np.where(kept, stop, 0)) for name, (start, stop) in ends.items()}
    fields: dict[str, Any] = {"_cycles": cycles, "_pooled": pooled}
    for name, end in ends.items():
        part = joined(between(records, *end), series.stride)
        at = records_of(series, part.rows) if mean.ndim > 1 else ...
        scaled = scaled_by(part.values, mean[at], scale[at])
        fields |= {name: scaled, f"n_{name}": len(targets(scaled, part.filled))}
        fields |= {f"{name}_filled": part.filled, f"{name}_rows": part.rows}
    return Split(mean=mean, scale=scale, series=series, buffer=buffer, **fields)


def _checked_cut(series: Series) -> Any:
    found, rows, starts = cut(series), len(series.values), np.array(series.starts)
    train_stop, test_start, test_stop = found
    if np.sum(train_stop - (starts if in_time(series) else 0)) < 2:
        raise DataError(
            f"The series is too short: of its {rows:,} rows, {np.sum(test_stop - test_start):,} "
            f"are for testing and {np.sum(test_start - train_stop):,} are a buffer. Use more data, "
            "or lower test_fraction or buffer."
        )
    if len(starts) > 1 and series.split_by is None:
        refuse_copies(series)
        if not in_time(series):
            refuse_shared_shocks(series, series.starts.index(test_start))
    return found


def _validation_cut(
    series: Series,
    rows: np.ndarray,
    targets: np.ndarray,
    size: int,
    reach: int,
    span: int,
    buffer: int,
) -> tuple[Any, Any]:
    """Where training stops, and where the windows of the latest `size` of `targets` start.

    The buffer lies before the first predicted row, not before its window. So the training rows, and
    with them the units of every loss, do not depend on how far back a model reads.
    """
    whole, first = len(series.starts) > 1 and not in_time(series), 0
    stop = start = 0
    if size <= len(targets) and whole:
        stop = start = series.starts[records_of(series, rows[targets[-size] - reach])]
        if stop == 0:  # no record would be left, so the first is cut as one series is
            buffer = int(embargo(series, min(series.starts[1:])))
            stop, start = rows[targets[-size] - span] - buffer, rows[targets[-size] - reach]
    elif size <= len(targets):
        line = timeline(series)
        places = line.places[rows[targets - span]]
        windows = rows[targets[places >= (edge := np.sort(places)[-size])] - reach]
        first, stop = line.starts, line.rows_at(edge - line.embargo)
        start = np.full(len(first), len(series.values))
        np.minimum.at(start, records_of(series, windows), windows)
        stop, start = (stop, start) if in_time(series) else (stop[0], start[0])
    if np.sum(stop - first) < 2:
        raise DataError(
            f"The series is too short for a validation_size of {size:,}: the rows before its test "
            f"period hold {len(targets):,} targets, the validation set has a buffer of "
            f"{buffer:,} rows, and some must be left to train on. Lower validation_size, or use a "
            "shorter context or more data."
        )
    return stop, start
