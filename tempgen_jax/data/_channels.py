"""What each channel of a series is for: an input, a target, both or neither."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tempgen_jax.data._names import find_each
from tempgen_jax.data._options import as_names
from tempgen_jax.errors import DataError, SettingsError

MAX_CLASSES = 1000


class Roles(NamedTuple):
    columns: tuple[int, ...]  # the channels in use: the inputs, then targets that are no input
    inputs: int
    targets: tuple[int, ...] | None  # positions within `columns`, if any target is named
    classes: int  # 0 unless the one target holds labels

    @property
    def label(self) -> int | None:
        """The series' channel that holds labels."""
        return self.columns[self.targets[0]] if self.targets and self.classes else None


def positions(setting: str, value: Any, names: Sequence[str], what: str = "channel") -> list[int]:
    """Where the names in `value` stand, each once. There may be none."""
    if value is None or (isinstance(value, list | tuple) and not value):
        return []
    return list(dict.fromkeys(find_each(as_names(setting, value), names, what)))


def not_labels(values: np.ndarray) -> np.ndarray:
    """Those of `values` that are neither missing nor the number of a class."""
    return values[(values < 0) | (values >= MAX_CLASSES) | (values > np.floor(values))]


def roles(series: Any) -> Roles:
    """The channels of a `Series` that a model reads and predicts."""
    targets = positions("target", series.target, series.names)
    excluded = positions("exclude", series.exclude, series.names)
    inputs = [i for i in range(len(series.names)) if i not in excluded]
    if not inputs:
        raise SettingsError("exclude names every channel. Leave at least one as an input.")
    if series.labels and len(targets) != 1:
        raise SettingsError(f"labels=True needs one target, not {len(targets)}. Set target=.")
    classes = 0
    if series.labels:
        found = series.values[:, targets[0]]
        if len(bad := not_labels(found)):
            raise DataError(
                f"Labels are whole numbers from 0 to {MAX_CLASSES - 1}, but {series.target[0]!r} "
                f"holds {bad[0]:g}. Number the classes from 0, or set labels=False."
            )
        classes = int(np.nanmax(found, initial=1)) + 1
    columns = (*inputs, *(i for i in targets if i in excluded))
    return Roles(columns, len(inputs), tuple(map(columns.index, targets)) or None, classes)
