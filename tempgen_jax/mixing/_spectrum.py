"""The spectrum at frequency 0, which is the integrated autocorrelation time.

An autoregression estimates it far more precisely than a truncated sum of autocorrelations, and
copes with any signs. But it spends its few weights on the whole spectrum, and can miss a weak,
slow component that dominates the sum. So each fit is tested against the periodogram at the
lowest frequencies, and refitted to the lower half of its band until it passes.
"""

import dataclasses
import math
from typing import cast

import numpy as np
import scipy

from tempgen_jax.mixing._autoregression import MAX_ORDER, Autoregression, autoregression
from tempgen_jax.mixing._correlation import Correlogram

_NARROWEST = 16  # independent frequencies that a band must hold
_TESTED = 2**14  # the most frequencies in one test, enough to see a misfit of 3%
_SIMPLE = 8  # the highest order that is taken at its word
_TAIL = 3  # the least order of the cautious fit to a noisy series
Z = 1.959964  # standard errors in half of a 95% interval


@dataclasses.dataclass(frozen=True)
class Level:
    """The spectrum at frequency 0 for a series of variance 1."""

    value: float
    low: float
    high: float
    resolved: bool  # whether the spectrum levels off above the lowest frequencies
    rising: bool  # whether the lowest frequencies hold more power than their neighbours


@dataclasses.dataclass(frozen=True)
class _Band:
    """A model of the series after an ideal low-pass filter and decimation."""

    model: Autoregression
    top: int  # the last entry of the periodogram inside the band
    length: float  # of the decimated series
    variance: float


def level_at_zero(moments: Correlogram, noisy: bool = False) -> Level:
    """The estimate with its 95% interval. `noisy` says that white noise is part of the series."""
    narrowest = _NARROWEST * moments.oversampling
    band = _fit(moments, moments.power.size - 1)
    narrowed = False
    while band.top / 2 >= narrowest and not (_is_simple(band) and _fits(moments, band)):
        band, narrowed = _fit(moments, band.top // 2), True
    settled = _fits(moments, band) and not (narrowed and band.top < 4 * narrowest)
    # The first band to pass is the one with the largest misfit that the test cannot see.
    if narrowed and band.top >= 16 * narrowest:
        top = max(band.top // 4, math.ceil(8 * narrowest))
        band = _fit(moments, top, generous=True, least=_TAIL * moments.scattered)
    # Beyond order 2, the weights are mostly the start of an endless tail, as when noise is added
    # to an autoregression. BIC cuts that tail short, and what it drops adds up at frequency 0.
    if not narrowed and (order := band.model.weights.size) > (0 if moments.scattered else 2):
        longer = moments.filled[: min(max(2 * order, 6), int(band.length / 10)) + 1]
        band = dataclasses.replace(band, model=autoregression(longer, 0))

    # A misfit too small for the test still biases the estimate. The interval therefore also
    # covers that of a model with more freedom, fitted to the lowest eighth of the band.
    top = min(band.top, max(band.top // 8, math.ceil(narrowest)))
    ends = [*_interval(moments, band), *_interval(moments, _fit(moments, top, generous=True))]
    # Holes act as added noise, whose tail of weights is too faint for any criterion to keep, and
    # yet adds up. So the interval also covers a fit that keeps them unasked. Where the band
    # was narrowed, the noise of a few holes has been seen already.
    if noisy or moments.scattered or (moments.count < moments.length and not narrowed):
        ends += _interval(moments, _fit(moments, top, generous=True, least=_TAIL))
    value = band.model.at_zero
    spans = band.length * band.variance / value  # independent ones, of what the band holds
    resolved = settled and spans >= 10
    lowest = moments.power[1 : math.ceil(2 * narrowest)]
    rising = lowest[: lowest.size // 8 + 1].mean() > lowest.mean()
    return Level(value, min(ends), max(ends), resolved, bool(rising))


def levels(level: Level, moments: Correlogram, share: float | None) -> tuple[float, float, float]:
    """(value, high, low), for each value behind sums whose squares are `share` times theirs."""
    if share is None:
        return level.value, level.high, level.low
    error = math.exp(Z * math.sqrt(2 / moments.variance_count))  # of `share`
    return share * level.value, share * level.high * error, share * level.low / error


def _fit(moments: Correlogram, top: int, generous: bool = False, least: int = 0) -> _Band:
    """The order is chosen by BIC, or if `generous` by AIC among the simple models."""
    if top == moments.power.size - 1:
        covariance = moments.filled
    else:
        top = cast(int, scipy.fft.prev_fast_len(top, real=True))
        covariance = np.fft.irfft(moments.power[: top + 1])
    length = 2 * top / moments.oversampling
    order = min(_SIMPLE if generous else MAX_ORDER, max(int(length / 10), 1))
    covariance = covariance[: order + 1].copy()
    covariance[0] += 1e-15  # an exact cycle leaves a band with no power at all
    model = autoregression(covariance, (2 if generous else math.log(length)) / length)
    if model.weights.size < least:
        model = autoregression(covariance[: least + 1], 0)
    return _Band(model, top, length, float(covariance[0]))


def _is_simple(band: _Band) -> bool:
    """A high order means that the weights ran out before the spectrum's shape did."""
    return band.model.weights.size <= _SIMPLE


def _fits(moments: Correlogram, band: _Band) -> bool:
    """Whether periodogram / model averages 1 over the lowest 1, 2, 4, ... frequencies."""
    entries = np.arange(1, min(band.top // 2, _TESTED) + 1)
    if entries.size == 0:
        return True
    ratios = moments.power[entries] / band.model.spectrum(entries / (2 * band.top))
    ends = 2 ** np.arange(entries.size.bit_length())
    # The mean of k independent ratios is gamma distributed with shape k.
    shape = np.maximum(ends / moments.oversampling, 1)
    total = shape * np.cumsum(ratios)[ends - 1] / ends
    tail = np.minimum(scipy.special.gammainc(shape, total), scipy.special.gammaincc(shape, total))
    # A false alarm costs a variance of about 1 / shape, so small tests must be the strictest.
    alarm = np.minimum(shape * band.model.log_variance(band.length) / 1000, 1e-4)
    return bool((tail > alarm).all())


def _interval(moments: Correlogram, band: _Band) -> tuple[float, float]:
    """By the delta method on log(spectrum at 0) - log(variance)."""
    value = band.model.at_zero
    spectrum = band.model.log_variance(band.length)
    variance = 2 / moments.variance_count
    covariance = 2 * value / moments.length
    spread = Z * math.sqrt(min(max(spectrum + variance - 2 * covariance, spectrum / 4), 100))
    # Removing the mean removes the power at frequency 0, which biases the fit downwards.
    bias = min(spectrum / 2, 10)
    return value * math.exp(-spread), value * math.exp(spread + bias)
