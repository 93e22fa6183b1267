"""The offset and the unit of each channel, from a recording's training rows."""

import numpy as np

from tempgen_jax.data import Series, roles
from tempgen_jax.errors import DataError

_NORMAL_IQR = 1.349  # so that both scalings agree on Gaussian data


def fit_scaling(series: Series, train: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """What to subtract and to divide by. Labels, and channels that are not used, get 0 and 1.

    A covariate that never varies gets an infinite scale, so it is 0 on later rows too.
    """
    found, channels = roles(series), len(series.names)
    labels = [found.columns[at] for at in found.targets or ()] if found.classes else []
    scaled = [column for column in found.columns if column not in labels]
    mean, scale = np.zeros(channels), np.ones(channels)
    predicted = [found.columns[at] for at in found.targets or range(found.inputs)]
    idle = [c for c in scaled if c not in predicted and not varies(train[:, c])]
    if len(idle) < found.inputs:
        scale[idle], scaled = np.inf, [column for column in scaled if column not in idle]
    names = tuple(series.names[column] for column in scaled)
    part = train if scaled == list(range(channels)) else train[:, scaled]
    mean[scaled], scale[scaled] = _moments(part, names, series.scaling)
    return mean, scale


def varies(column: np.ndarray) -> bool:
    """Whether it holds two different values."""
    present = column[~np.isnan(column)]
    return bool(present.size and present.min() < present.max())


def _moments(
    train: np.ndarray, names: tuple[str, ...], scaling: str
) -> tuple[np.ndarray, np.ndarray]:
    for name, column in zip(names, train.T, strict=True):
        if not varies(column):
            state = "missing" if np.isnan(column).all() else "constant"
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
