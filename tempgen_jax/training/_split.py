"""Cut a recording into a training stretch and a later test stretch, without leaks."""

import dataclasses

import numpy as np

from tempgen_jax import _checks
from tempgen_jax._windows import reach_of
from tempgen_jax.data import Series, between, cut, joined, processed
from tempgen_jax.errors import DataError
from tempgen_jax.training._targets import as_float32, usable_rows

_NORMAL_IQR = 1.349  # so that both scalings agree on Gaussian data


@dataclasses.dataclass(frozen=True, eq=False)
class Split:
    """A recording as a sweep sees it. Made by `split`.

    Attributes:
        train: The training rows: preprocessed, scaled, thinned, float32 and NaN where missing.
            A missing row stands between two records.
        test: The test rows, likewise.
        mean: What was subtracted from each channel, fitted on the training rows.
        scale: What each channel was divided by, likewise.
        buffer: The rows of the recording that were dropped between the two.
        n_train: The targets in `train` that have a full window.
        n_test: The same for `test`. No window reaches into the buffer.
        train_rows: The row of the series' `values` behind each row of `train`.
        train_filled: Which rows of `train` were filled in, and so are no targets.
        test_filled: The same for `test`.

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
    train_rows: np.ndarray
    train_filled: np.ndarray
    test_filled: np.ndarray


def split(series: Series, context: int = 1, horizon: int = 1) -> Split:
    """Preprocess `series`, split it by time or by record, and scale it, as its settings say.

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
    reach = reach_of(_checks.whole("context", context), _checks.whole("horizon", horizon))
    rows = len(series.values)
    train_stop, test_start = cut(series)
    if train_stop < 2:
        raise DataError(
            f"The series is too short: of its {rows:,} rows, {rows - test_start:,} are for testing "
            f"and {test_start - train_stop:,} are a buffer. Use more data, or lower test_fraction "
            "or buffer."
        )
    pieces = processed(series)
    sides = between(pieces, 0, train_stop), between(pieces, test_start, rows)
    mean, scale = _moments(joined(sides[0]).values, series.names, series.scaling)
    train, test = (joined(side, series.stride) for side in sides)
    scaled = [
        as_float32((part.values - mean) / scale, "The scaled series") for part in (train, test)
    ]
    return Split(
        train=scaled[0],
        test=scaled[1],
        mean=mean,
        scale=scale,
        buffer=test_start - train_stop,
        n_train=int((usable_rows(scaled[0], reach) & ~train.filled).sum()),
        n_test=int((usable_rows(scaled[1], reach) & ~test.filled).sum()),
        train_rows=train.rows,
        train_filled=train.filled,
        test_filled=test.filled,
    )


def _moments(
    train: np.ndarray, names: tuple[str, ...], scaling: str
) -> tuple[np.ndarray, np.ndarray]:
    for name, column in zip(names, train.T, strict=True):
        present = column[~np.isnan(column)]
        if not present.size or present.min() == present.max():
            state = "constant" if present.size else "missing"
            raise DataError(
                f"Column {name!r} is {state} on all {len(column):,} training rows, so there is "
                "nothing to learn. Choose another column or stretch."
            )
    if scaling == "none":
        return np.zeros(len(names)), np.ones(len(names))
    if scaling == "robust":
        low, middle, high = np.nanquantile(train, [0.25, 0.5, 0.75], axis=0)
        if (flat := low == high).any():
            raise DataError(
                f"Column {names[flat.argmax()]!r} has one value on half of its training rows, so "
                'it has no interquartile range. Use scaling="standard".'
            )
        return middle, (high - low) / _NORMAL_IQR
    unit = np.nanmax(np.abs(train), axis=0)  # keeps the squares in range in any units
    return np.nanmean(train / unit, axis=0) * unit, np.nanstd(train / unit, axis=0) * unit
