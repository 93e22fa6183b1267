"""Cut a recording into a training stretch and a later test stretch, without leaks."""

import dataclasses
import math

import numpy as np

from tempgen_jax import _checks
from tempgen_jax.data import Series
from tempgen_jax.errors import DataError
from tempgen_jax.training._targets import as_float32, usable_rows

_BUFFER_SHARE = 0.02


@dataclasses.dataclass(frozen=True, eq=False)
class Split:
    """A recording as a sweep sees it. Made by `split`.

    Attributes:
        train: The training rows: scaled, thinned by the stride, float32, NaN where missing.
        test: The test rows, likewise.
        mean: What was subtracted from each channel: its mean over the training rows.
        scale: What each channel was divided by: its standard deviation over the training rows.
        buffer: The rows of the recording that were dropped between the two.
        n_train: The targets in `train` that have a full window.
        n_test: The same for `test`. No window reaches into the buffer.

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
    buffer: int
    n_train: int
    n_test: int


def split(series: Series, context: int = 1, horizon: int = 1) -> Split:
    """Split `series` by time, as its `test_fraction` and `buffer` say, and scale it.

    The cut and the scaling do not depend on the stride, so thinned and whole copies are tested on
    the same period, in the same units.

    Args:
        series: The recording.
        context: The history that each target needs. It affects only the counts.
        horizon: How far ahead the target lies. It affects only the counts.

    Example:
        >>> import numpy as np
        >>> import tempgen_jax as tg
        >>> parts = tg.split(tg.Series(np.sin(np.arange(1000.0))), context=10)
        >>> parts.n_train, parts.buffer, parts.n_test
        (770, 20, 190)
    """
    if not isinstance(series, Series):
        raise DataError(f"split takes a Series, not {type(series).__name__}. Use tg.Series(x).")
    reach = _checks.whole("context", context) + _checks.whole("horizon", horizon) - 1
    rows = len(series.values)
    test_start = rows - round(series.test_fraction * rows)
    buffer = math.ceil(_BUFFER_SHARE * rows) if series.buffer is None else series.buffer
    if test_start - buffer < 2:
        raise DataError(
            f"The series is too short: of its {rows:,} rows, {rows - test_start:,} are for testing "
            f"and {buffer:,} are a buffer. Use more data, or lower test_fraction or buffer."
        )
    train, test = series.values[: test_start - buffer], series.values[test_start:]
    mean, scale = _moments(train, series.names)
    train, test = (
        as_float32((part[:: series.stride] - mean) / scale, "The scaled series")
        for part in (train, test)
    )
    counts = (int(usable_rows(part, reach).sum()) for part in (train, test))
    return Split(train, test, mean, scale, buffer, *counts)


def _moments(train: np.ndarray, names: tuple[str, ...]) -> tuple[np.ndarray, np.ndarray]:
    for name, column in zip(names, train.T, strict=True):
        present = column[~np.isnan(column)]
        if not present.size or present.min() == present.max():
            state = "constant" if present.size else "missing"
            raise DataError(
                f"Column {name!r} is {state} on all {len(column):,} training rows, so there is "
                "nothing to learn. Choose another column or stretch."
            )
    unit = np.nanmax(np.abs(train), axis=0)  # keeps the squares in range in any units
    return np.nanmean(train / unit, axis=0) * unit, np.nanstd(train / unit, axis=0) * unit
