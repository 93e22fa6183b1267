"""Records that would put a test set into its training set: copies, and those that move together."""

from typing import Any

import numpy as np
import scipy

from tempgen_jax.data._channels import roles
from tempgen_jax.errors import DataError

_ROWS, _RECORDS, _CHANNELS = 4096, 500, 4  # that are looked at, at most
_ORDER = 4  # of the autoregression that leaves the shocks
_FEWEST = 20  # rows, below which records are alike by chance
_FALSE_ALARMS = 1e-4
_WEAKEST = 0.2  # correlation that counts
_PEAK = 1.5  # times the correlation at any other lag, which a common season would reach too


def refuse_copies(series: Any) -> None:
    """Refuse two records with the same values, unless they are too short or flat to tell."""
    seen, names = {}, series.ids or range(len(series.starts))
    for name, values in zip(names, np.split(series.values, series.starts[1:]), strict=True):
        twin = seen.setdefault(values.tobytes(), name)
        if twin != name and len(np.unique(values[:_ROWS], axis=0)) >= _FEWEST:
            raise DataError(
                f"Records {twin!r} and {name!r} hold the same values, so they would count twice, "
                "or a model could be tested on its training data. Give each record once."
            )


def refuse_shared_shocks(series: Any, first_tested: int) -> None:
    """Refuse a split between records whose two sides move together."""
    train, test = np.split(np.arange(len(series.starts)), [first_tested])
    if (found := moving_together(series, test, train)) is not None:
        raise DataError(
            "The test records move together with the training records, row for row: their shocks "
            f"have a correlation of {found:.2f}. So a model could learn the test rows from the "
            'others. Pass split_by="time" to test these series later, or split_by="record" if '
            "you mean to test new series on the same dates."
        )


def moving_together(series: Any, some: np.ndarray, others: np.ndarray) -> float | None:
    """The correlation of the two groups' shocks, or of a pair's, if chance cannot explain it.

    Rows are matched by their times. Without dates, they are also matched by their place within the
    record.
    """
    starts, rows, times = np.array(series.starts), len(series.values), series.times
    record = np.arange(len(starts)).repeat(np.diff(starts, append=rows))
    matches = [] if times is None else [np.unique(times, return_inverse=True)[1]]
    if times is None or (times.dtype.kind != "M" and np.ptp(times[starts])):
        matches.append(np.arange(rows) - starts[record])
    found = (_together(series, record, places, some, others) for places in matches)
    return next(filter(None, found), None)


def _together(
    series: Any, record: np.ndarray, places: np.ndarray, some: np.ndarray, others: np.ndarray
) -> float | None:
    some, others = (group[:: -(-len(group) // _RECORDS)] for group in (some, others))
    common = np.intersect1d(places[np.isin(record, some)], places[np.isin(record, others)])[:_ROWS]
    if len(common) < _FEWEST:
        return None
    line = np.full(len(series.starts), -1)
    line[np.r_[some, others]] = np.arange(len(some) + len(others))
    used = (line[record] >= 0) & np.isin(places, common)
    found = roles(series)
    targets = [found.columns[at] for at in found.targets or ()]
    signals = [c for c in targets if c != found.label] or found.columns[: found.inputs]
    for channel in [c for c in signals if c != found.label][:_CHANNELS]:
        grid = np.full((len(some) + len(others), len(common)), np.nan)
        at = line[record[used]], np.searchsorted(common, places[used])
        grid[at] = series.values[used, channel]
        a, b = np.split(_shocks(grid), [len(some)])
        means = (_standard(np.nansum(x, axis=0, keepdims=True)) for x in (a, b))
        if correlation := _clearest(*means) or _clearest(a, b):
            return correlation
    return None


def _standard(grid: np.ndarray) -> np.ndarray:
    """Each row with mean 0 and deviation 1. A constant one is all NaN."""
    counts = np.isfinite(grid).sum(axis=1, keepdims=True)
    with np.errstate(all="ignore"):
        centred = grid - np.nansum(grid, axis=1, keepdims=True) / counts
        deviation = np.sqrt(np.nansum(centred**2, axis=1, keepdims=True) / counts)
        return np.where(deviation > 0, centred / deviation, np.nan)


def _shocks(grid: np.ndarray) -> np.ndarray:
    """What one autoregression for all records leaves, clipped so that no one row decides."""
    windows = np.lib.stride_tricks.sliding_window_view(_standard(grid), _ORDER + 1, axis=1)
    whole = windows[np.isfinite(windows).all(axis=2)]
    products = whole.T @ whole
    weights = np.linalg.lstsq(products[:-1, :-1], products[:-1, -1])[0]
    left = windows[..., -1] - windows[..., :-1] @ weights
    left[np.abs(left) < 1e-6] = np.nan  # a formula has no shocks, only rounding
    return _standard(_standard(left).clip(-3, 3))


def _clearest(a: np.ndarray, b: np.ndarray) -> float | None:
    """The correlation of the pair of rows for which it is clearest, if it passes every test."""
    seen_a, seen_b = (np.isfinite(x).astype(float) for x in (a, b))
    a, b, counts = np.nan_to_num(a), np.nan_to_num(b), seen_a @ seen_b.T
    with np.errstate(all="ignore"):
        r = a @ b.T / np.sqrt((a**2 @ seen_b.T) * (seen_a @ b.T**2))
        z = np.arctanh(np.abs(r).clip(max=0.999999)) * np.sqrt(counts - 3)
    z = np.where((counts >= _FEWEST) & (np.abs(r) > _WEAKEST), z, 0)
    i, j = np.unravel_index(z.argmax(), z.shape)
    if z[i, j] < -scipy.special.ndtri(_FALSE_ALARMS / z.size):
        return None
    lagged = np.abs(np.fft.irfft(np.fft.rfft(a[i]) * np.fft.rfft(b[j]).conj(), a.shape[1]))
    return float(r[i, j]) if lagged[0] > _PEAK * lagged[_ORDER + 1 : -_ORDER].max() else None
