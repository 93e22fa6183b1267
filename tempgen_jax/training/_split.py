"""Cut a recording into a training stretch and a later test stretch, without leaks."""

import bisect
import dataclasses
from typing import Any, Literal

import numpy as np

from tempgen_jax import _checks
from tempgen_jax._windows import Task, as_horizon, reach_of
from tempgen_jax.data import Series, between, cut, joined, processed, roles
from tempgen_jax.errors import DataError, SettingsError
from tempgen_jax.training._rows import arranged, as_float32
from tempgen_jax.training._scaling import fit_scaling
from tempgen_jax.training._targets import target_rows


@dataclasses.dataclass(frozen=True, eq=False)
class Split:
    """A recording as a sweep sees it. Made by `split`.

    Attributes:
        train: The training rows: preprocessed, scaled, thinned, float32 and NaN where missing.
            A missing row stands between two records.
        test: The test rows, likewise.
        mean: What was subtracted from each channel, fitted on the training rows. Labels, and
            channels that are not used, stay as they are.
        scale: What each channel was divided by, likewise. It is infinite for a covariate that never
            varies in training, which is 0 in every part.
        buffer: The rows of the recording that were dropped between the two.
        n_train: The targets in `train` that have a full window.
        n_test: The same for `test`. No window reaches into the buffer.
        train_rows: The row of the series' `values` behind each row of `train`.
        train_filled: Which rows of `train` were filled in, and so are no targets.
        test_filled: The same for `test`.
        test_rows: As `train_rows`, for `test`.
        validation: The validation targets, behind a buffer of their own, or None. It begins with
            the first one's window, which may reach back over that buffer.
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

    def as_series(self, part: Literal["train", "test", "validation"]) -> Series:
        """One part with the recording's targets and labels, for `tg.fit` and `tg.predict`."""
        values = getattr(self, _checks.choice("part", part, ("train", "test", "validation")))
        if values is None:
            raise SettingsError("This split has no validation part. Give it a validation_size.")
        kept = ("names", "origin", "target", "exclude", "labels", "class_names")
        return Series(values, scaling="none", **{k: getattr(self.series, k) for k in kept})

    def restore(self, forecasts: Any) -> np.ndarray:
        """Forecasts of the targets, on the last axis, with the scaling undone but no other step."""
        found, values = roles(self.series), np.asarray(forecasts, np.float64)
        channels = [found.columns[at] for at in found.targets or range(values.shape[-1])]
        return values * self.scale[channels] + self.mean[channels]


def split(
    series: Series, context: int = 1, horizon: Any = 1, validation_size: int | None = None
) -> Split:
    """Preprocess `series`, split it by time or by record, and scale it, as its settings say.

    The cut and the scaling do not depend on the stride, so thinned and whole copies are tested on
    the same period, in the same units.

    Args:
        series: The recording.
        context: The history that each target needs.
        horizon: How far ahead the target lies. With `context`, it affects only the counts and the
            length of a validation stretch.
        validation_size: Set aside the last stretch before the test buffer that holds this many
            targets, or the last whole records that do. It sets no scale and fits no step. Leave it
            out for a sweep's default validation set, which is the end of `train`.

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

    rows = len(series.values)
    train_stop, test_start, test_stop = cut(series)
    if train_stop < 2:
        raise DataError(
            f"The series is too short: of its {rows:,} rows, {rows - test_start:,} are for testing "
            f"and {test_start - train_stop:,} are a buffer. Use more data, or lower test_fraction "
            "or buffer."
        )
    buffer, pieces = test_start - train_stop, processed(series)
    ends = {"train": (0, train_stop), "test": (test_start, test_stop)}
    if validation_size is not None:
        size = _checks.whole("validation_size", validation_size)
        earlier = joined(between(pieces, 0, train_stop), series.stride)
        last = targets(earlier.values, earlier.filled)
        stop, start = _validation_cut(series, earlier.rows, last, size, reach, task.span, buffer)
        ends |= {"train": (0, stop), "validation": (start, train_stop)}
        pieces = processed(series, stop)
    mean, scale = fit_scaling(series, joined(between(pieces, *ends["train"])).values)
    fields = {}
    for name, end in ends.items():
        part = joined(between(pieces, *end), series.stride)
        scaled = np.where(np.isinf(scale), 0, (part.values - mean) / scale)
        scaled = as_float32(scaled, "The scaled series")
        count = len(targets(scaled, part.filled))
        fields |= {name: scaled, f"n_{name}": count, f"{name}_filled": part.filled}
        fields |= {} if name == "validation" else {f"{name}_rows": part.rows}
    return Split(mean=mean, scale=scale, series=series, buffer=buffer, **fields)


def _validation_cut(
    series: Series,
    rows: np.ndarray,
    targets: np.ndarray,
    size: int,
    reach: int,
    span: int,
    buffer: int,
) -> tuple[int, int]:
    """Where training stops, and where the windows of the last `size` of `targets` start.

    The buffer lies before the first predicted row, not before its window. So the training rows, and
    with them the units of every loss, do not depend on how far back a model reads.
    """
    stop = start = 0
    if size <= len(targets):
        stop, start = int(rows[targets[-size] - span]) - buffer, int(rows[targets[-size] - reach])
    if len(series.starts) > 1:
        stop = start = series.starts[bisect.bisect(series.starts, start) - 1]
    if stop < 2:
        apart = (
            "takes whole records" if len(series.starts) > 1 else f"has a buffer of {buffer:,} rows"
        )
        raise DataError(
            f"The series is too short for a validation_size of {size:,}: the rows before its test "
            f"stretch hold {len(targets):,} targets, the validation set {apart}, and some must be "
            "left to train on. Lower validation_size, or use a shorter context or more data."
        )
    return stop, start
