"""The mixing coefficients of one path, estimated from histograms."""

import dataclasses
import math
from collections.abc import Iterable
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from tempgen_jax import _checks
from tempgen_jax._display import Part, Table, displayed, fields
from tempgen_jax.errors import DataError
from tempgen_jax.mixing._channels import Channel, channels


@displayed
@dataclasses.dataclass(frozen=True, eq=False)
class BetaEstimate:
    """What `estimate_beta` returns. It is never a certificate.

    Attributes:
        lags: The lags that were asked for.
        beta: The estimate at each, or NaN where no pair of values is observed.
        floor: What independent values would give on average. Dependence at shorter lags raises
            the true noise above it.
        label: Always "estimated".

    Example:
        >>> import tempgen_jax as tg
        >>> tg.estimate_beta([0, 1] * 500, lags=2).beta.round(2).tolist()
        [0.5]
    """

    lags: np.ndarray
    beta: np.ndarray
    floor: np.ndarray
    label: Literal["estimated"] = dataclasses.field(default="estimated", init=False)

    def _display(self) -> list[Part]:
        return [Table(fields(self, "label"), "Estimated from histograms, which certify nothing:")]


def estimate_beta(path: ArrayLike, lags: ArrayLike, *, bins: int = 8) -> BetaEstimate:
    """Half the L1 distance between the histogram of (x[t], x[t + k]) and its margins' product.

    This is the estimator of McDonald, Shalizi and Schervish (2011), with blocks of one value.
    Binning, and looking at pairs alone, bias it down. Sampling noise biases it up, by about
    0.4 (bins - 1) / sqrt(n). It can show dependence that the autocorrelation misses, but cannot
    show that there is none.

    Args:
        path: A `Series`, or an array of shape (time,) or (time, channels) with NaN where missing.
            For several channels, each lag reports the one that is furthest above its floor.
        lags: A lag or a list of them, each less than the length.
        bins: From 2 to 256. They hold about equally many values, and ties share one.

    Example:
        >>> import numpy as np
        >>> import tempgen_jax as tg
        >>> noise = np.random.default_rng(0).normal(size=20_000)
        >>> found = tg.estimate_beta(noise[1:] * noise[:-1], lags=[1, 2])  # uncorrelated
        >>> (found.beta > 2 * found.floor).tolist(), found.floor.round(2).tolist()
        ([True, False], [0.02, 0.02])
    """
    wanted = _checks.lags(lags).ravel()
    bins = _checks.whole("bins", bins, 2, 256)
    beta, floor = np.full((2, len(wanted)), np.nan)
    for channel in channels(path):
        if np.any(wanted >= channel.rows):
            raise DataError(
                f"The path has {channel.rows:,} rows, so it holds no pair {wanted.max():,.0f} "
                "steps apart. Use shorter lags."
            )
        own, own_floor, _ = pair_histograms(channel, wanted.astype(np.int64), bins)
        higher = np.isnan(beta) | (own - own_floor > beta - floor)
        beta, floor = np.where(higher, own, beta), np.where(higher, own_floor, floor)
    return BetaEstimate(wanted.astype(np.int64), beta, floor)


def pair_histograms(channel: Channel, lags: Iterable[int], bins: int) -> np.ndarray:
    """Three rows by lag: the estimate, and its mean and spread if the values were independent."""
    codes = _codes(channel, bins)
    leading, found = codes * (bins + 1), []
    for lag in lags:
        pairs = leading[: max(len(codes) - lag, 0)] + codes[lag:]
        counts = np.bincount(pairs, minlength=(bins + 1) ** 2).reshape(bins + 1, -1)[:bins, :bins]
        found.append(_distance(counts) if counts.any() else (math.nan,) * 3)
    return np.reshape(found, (-1, 3)).T


def _codes(channel: Channel, bins: int) -> np.ndarray:
    """Each value's bin, by its middle rank so that a rare value keeps its own. Missing is last."""
    observed = slice(None) if channel.observed is None else channel.observed
    values, counts = np.unique(channel.values[observed], return_counts=True)
    own = (bins * (np.cumsum(counts) - counts / 2) / channel.count).astype(np.int64)
    if len(values) <= bins:
        own = np.arange(len(values))
    edges = values[np.flatnonzero(np.diff(own)) + 1]
    codes = np.full(len(channel.values), bins)
    codes[observed] = np.searchsorted(edges, channel.values[observed], side="right")
    return codes


def _distance(counts: np.ndarray) -> tuple[float, float, float]:
    total = counts.sum()
    before, after = counts.sum(axis=1) / total, counts.sum(axis=0) / total
    distance = np.abs(counts / total - np.outer(before, after)).sum() / 2
    # Under independence each entry's error is about normal, with this variance.
    variance = np.outer(before * (1 - before), after * (1 - after)) / total
    floor = np.sqrt(variance).sum() / math.sqrt(2 * math.pi)
    freedom = (np.count_nonzero(before) - 1) * (np.count_nonzero(after) - 1)
    return distance, floor, floor * math.sqrt((math.pi / 2 - 1) / max(freedom, 1))
