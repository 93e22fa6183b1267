"""A recording in memory, with the settings that say how a sweep uses it."""

import weakref
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tempgen_jax import _checks
from tempgen_jax.errors import DataError, SettingsError

_DESCRIPTIVE = {"descriptive": True}

# Arrays that a Series has copied, checked and frozen, so that `replace` need not do it again.
_checked: weakref.WeakValueDictionary[int, np.ndarray] = weakref.WeakValueDictionary()


@dataclass(frozen=True, eq=False, repr=False)
class Series:
    """An evenly sampled recording, and how to split it.

    `np.asarray(series)` gives `values[::stride]`. `dataclasses.replace` shares the values.

    Args:
        values: Shape (time,) or (time, channels), oldest first, NaN or masked where missing.
            Kept as a read-only float64 copy of shape (time, channels), and never thinned.
        names: A name for each channel. By default "x", or "x1", "x2" and so on.
        rate: Rows of `values` per second, if known.
        origin: The name of the file, without its folder.
        notes: Every guess made in reading the file.
        warnings: What looks wrong with the values.
        stride: Use every `stride`-th row.
        test_fraction: The share of rows, at the end, that is the test stretch.
        buffer: Rows dropped between training and test. By default 2% of the rows.

    Example:
        >>> import numpy as np
        >>> import tempgen_jax as tg
        >>> series = tg.Series([3.0, 1.0, np.nan, 1.0, 5.0, 9.0], names="level", stride=2)
        >>> series.values.shape, np.asarray(series).ravel().tolist()
        ((6, 1), [3.0, nan, 5.0])
    """

    values: np.ndarray
    names: tuple[str, ...] = field(default=(), metadata=_DESCRIPTIVE)
    rate: float | None = field(default=None, metadata=_DESCRIPTIVE, kw_only=True)
    origin: str = field(default="", metadata=_DESCRIPTIVE, kw_only=True)
    notes: tuple[str, ...] = field(default=(), metadata=_DESCRIPTIVE, kw_only=True)
    warnings: tuple[str, ...] = field(default=(), metadata=_DESCRIPTIVE, kw_only=True)
    stride: int = field(default=1, kw_only=True)
    test_fraction: float = field(default=0.2, kw_only=True)
    buffer: int | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        values = _frozen(self.values)
        channels = values.shape[1]
        names = _texts(self.names)
        if not names:
            names = ("x",) if channels == 1 else tuple(f"x{i + 1}" for i in range(channels))
        if len(names) != channels:
            raise SettingsError(
                f"names has {len(names)} entries for values of shape {values.shape}. "
                "Give one name a channel, with time along the first axis."
            )
        cleaned = {
            "values": values,
            "names": names,
            "rate": None if self.rate is None else _checks.real("rate", self.rate, above=0),
            "notes": _texts(self.notes),
            "warnings": _texts(self.warnings),
            "stride": _checks.whole("stride", self.stride),
            "test_fraction": _checks.real("test_fraction", self.test_fraction, above=0, below=1),
            "buffer": None if self.buffer is None else _checks.whole("buffer", self.buffer, low=0),
        }
        for name, value in cleaned.items():
            object.__setattr__(self, name, value)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.values[:: self.stride], dtype=dtype, copy=copy)

    def __repr__(self) -> str:
        return (
            f"Series(<{len(self.values):,} rows>, names={self.names}, rate={self.rate}, "
            f"origin={self.origin!r}, stride={self.stride}, "
            f"test_fraction={self.test_fraction}, buffer={self.buffer})"
        )


def _texts(value: Any) -> tuple[str, ...]:
    return (value,) if isinstance(value, str) else tuple(str(item) for item in value)


def _frozen(values: Any) -> np.ndarray:
    """`values` as a read-only float64 array of shape (time, channels)."""
    if _checked.get(id(values)) is values and values is not None:
        return values
    try:
        kind = np.asarray(values).dtype
        if kind.kind in "cmMSUV" and "float" not in kind.name:  # bfloat16 has the kind "V"
            raise TypeError(f"these have the type {kind}")
        array = np.array(values, dtype=np.float64, order="C")
    except (TypeError, ValueError) as error:
        raise DataError(
            f"A series needs real numbers: {error}. To read a file, use tg.read(path)."
        ) from error
    if np.ma.isMaskedArray(values):
        array[np.ma.getmaskarray(values)] = np.nan
    if array.ndim not in (1, 2) or array.size == 0:
        raise DataError(
            f"A series has the shape (time,) or (time, channels) and is not empty, "
            f"but these values have the shape {array.shape}."
        )
    array = array.reshape(len(array), -1)
    infinite = np.isinf(array).any(axis=1)
    if infinite.any():
        raise DataError(
            f"The series is infinite at index {infinite.argmax():,}. Use NaN for a missing value."
        )
    array.flags.writeable = False
    _checked[id(array)] = array
    return array
