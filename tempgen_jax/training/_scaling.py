"""The offset and the unit of each channel, from a recording's training rows."""

from typing import Any

import numpy as np

from tempgen_jax.data import Series, in_time, records_of, roles
from tempgen_jax.errors import DataError
from tempgen_jax.training._rows import as_float32

FEWEST_ROWS = 8  # from which a record of a panel is scaled
_NORMAL_IQR = 1.349  # so that both scalings agree on Gaussian data


Moments = tuple[np.ndarray, np.ndarray]  # what to subtract, and what to divide by


def fit_scaling(series: Series, seen: Any) -> Moments:
    """Of all the records `seen` together. Labels, and channels that are not used, get 0 and 1.

    A covariate that never varies gets an infinite scale, so it is 0 on later rows too.
    """
    train, pooled = seen.values, in_time(series)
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
    scaling = "standard" if pooled and series.scaling == "robust" else series.scaling
    mean[scaled], scale[scaled] = _moments(part, names, scaling)
    if scaling.startswith("naive"):
        changes = _naive_errors(series, seen)[:, scaled]
        error = np.nansum(changes / np.maximum((~np.isnan(changes)).sum(axis=0), 1), axis=0)
        scale[scaled] = np.where(error > 0, error, scale[scaled])
    return mean, scale


def fit_by_record(series: Series, train: Any, pooled: Moments) -> Moments:
    """The same with a row for each record, from the training rows. NaN where there is none.

    A covariate that stands still in one record gets the `pooled` moments, so it still tells them
    apart.
    """
    import pandas as pd  # late, since only a panel needs it

    found, count = roles(series), len(series.starts)
    mean, scale = (np.tile(x, (count, 1)) for x in pooled)
    if series.scaling == "none":
        return mean, scale
    used = [c for c in found.columns if c != found.label and np.isfinite(scale[0, c])]
    unit, owner = np.abs(mean[0, used]) + scale[0, used], records_of(series, train.rows)
    groups: Any = pd.DataFrame(train.values[:, used] / unit).groupby(owner)

    def each(table: Any) -> np.ndarray:
        return table.reindex(range(count)).to_numpy(float)

    centre, spread = each(groups.mean()), each(groups.std(ddof=0))
    if series.scaling == "robust":
        low, centre, high = (each(groups.quantile(q)) for q in (0.25, 0.5, 0.75))
        spread = np.where(high > low, (high - low) / _NORMAL_IQR, spread)
    elif series.scaling.startswith("naive"):
        changes = pd.DataFrame(_naive_errors(series, train)[:, used] / unit)
        error = each(changes.groupby(owner).mean())
        spread = np.where(error > 0, error, spread)
    own = (each(groups.count()) >= FEWEST_ROWS) & (each(groups.min()) < each(groups.max()))
    mean[:, used] = np.where(own, centre * unit, mean[:, used])
    scale[:, used] = np.where(own, spread * unit, scale[:, used])
    predicted = [found.columns[at] for at in found.targets or range(found.inputs)]
    lacking = ~own[:, np.isin(used, predicted)].all(axis=1)
    mean[lacking] = scale[lacking] = np.nan
    return mean, scale


def scaled_by(values: np.ndarray, mean: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """`values` as a model reads them."""
    return as_float32(np.where(np.isinf(scale), 0, (values - mean) / scale), "The scaled series")


def _naive_errors(series: Series, seen: Any) -> np.ndarray:
    """The absolute change over one season up to each row, within its record."""
    season, owner = int(series.scaling.partition(":")[2] or 1), records_of(series, seen.rows)
    errors = np.full_like(seen.values, np.nan)
    changes = np.abs(seen.values[season:] - seen.values[:-season])
    errors[season:] = np.where((owner[season:] == owner[:-season])[:, None], changes, np.nan)
    return errors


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
