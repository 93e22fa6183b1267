import numpy as np
import pytest
from scipy.linalg import solve_toeplitz, toeplitz
from scipy.signal import lfilter

import tempgen_jax as tg
from tempgen_jax import mixing
from tempgen_jax.mixing._autoregression import autoregression

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
NOISE = np.random.default_rng(0).normal(size=200_000)


@pytest.mark.parametrize("length", [2, 7, 101, 256])
def test_autocorrelation_is_the_direct_sum_at_every_lag(length):
    x = NOISE[:length] - NOISE[:length].mean()
    expected = np.correlate(x, x, "full")[length - 1 :] / (x @ x)
    np.testing.assert_allclose(mixing.autocorrelation(x + 5, length - 1), expected, atol=1e-12)


def test_gaps_do_not_shrink_it_and_a_lag_without_pairs_is_nan():
    x = lfilter([1], [1, -0.8], NOISE)
    x[1::2] = np.nan
    found = mixing.autocorrelation(np.where(NOISE[::-1] > 0.5, np.nan, x), 4)
    np.testing.assert_allclose(found, [1, np.nan, 0.8**2, np.nan, 0.8**4], atol=0.02)


def test_channels_are_columns():
    x = NOISE[:200].reshape(100, 2)
    np.testing.assert_array_equal(
        mixing.autocorrelation(x, 5)[:, 1], mixing.autocorrelation(x[:, 1:], 5)
    )


@pytest.mark.parametrize("max_lag", [-1, 10, 1.5])
def test_a_bad_lag_is_refused(max_lag):
    with pytest.raises(tg.SettingsError, match="max_lag"):
        mixing.autocorrelation(NOISE[:10], max_lag)


def test_autoregression_matches_dense_algebra():
    covariance = mixing.autocorrelation(lfilter([1, 0.5], [1, -0.7], NOISE[:500]), 6)
    model = autoregression(covariance, penalty=0)
    np.testing.assert_allclose(model.weights, solve_toeplitz(covariance[:-1], covariance[1:]))
    total = model.noise * np.linalg.inv(toeplitz(covariance[:-1])).sum()
    assert model.log_variance(1) == pytest.approx(2 + 4 * total / (1 - model.weights.sum()) ** 2)
    assert model.extend(covariance, 7) == pytest.approx(model.weights @ covariance[:0:-1])


@pytest.mark.parametrize("rho", [-0.8, 0.5, 0.95])
def test_the_envelope_recovers_the_rate_of_ar1(rho):
    scale, rate = mixing.fit_envelope(lfilter([1], [1, -rho], NOISE))
    assert 1 <= scale < 1.5
    assert rate == pytest.approx(-np.log(abs(rho)), rel=0.15)


def test_the_envelope_lies_above_an_oscillation_and_above_each_channel():
    x = lfilter([1], [1, -1.5, 0.9], NOISE)
    scale, rate = mixing.fit_envelope(np.stack([NOISE, x], axis=1))
    envelope = scale * np.exp(-rate * np.arange(41))
    assert (np.abs(mixing.autocorrelation(x, 40)) <= envelope + 1e-12).all()
    assert rate == pytest.approx(-np.log(0.9) / 2, rel=0.15)


def test_the_envelope_of_noise_is_steep_and_that_of_a_walk_is_flat():
    assert mixing.fit_envelope(NOISE)[1] > 4
    assert 0 < mixing.fit_envelope(NOISE.cumsum())[1] < 1e-3


@pytest.mark.parametrize("length", [163_000, 300_000, 1_100_000])
def test_the_first_lags_of_a_long_series_match_direct_sums(length):
    x = np.random.default_rng(0).normal(size=length).cumsum()
    centred = x - x.mean()
    direct = [centred[lag:] @ centred[: length - lag] / (centred @ centred) for lag in range(50)]
    assert mixing.autocorrelation(x, 49) == pytest.approx(direct, abs=1e-12)


@pytest.mark.parametrize(
    ("x", "cause"),
    [
        (np.sin(np.arange(5000) / 4) + 0.1 * NOISE[:5000], "has a cycle"),
        (NOISE[:5000].cumsum(), "does not settle"),
        (NOISE[:40].cumsum(), "quarter of its 40 rows"),
        (np.c_[NOISE[:5000], np.arange(5000)], "column '1' does not settle"),
    ],
)
def test_a_failed_fit_says_why_and_gives_no_estimate(x, cause):
    envelope = mixing.fit_envelope(x)
    assert cause in (envelope.failure or "")
    with pytest.raises(tg.NotCovered, match=f"failed.*{cause}"):
        tg.Mixing.estimate(x)
    assert envelope.failure.code == tg.Cause.NO_MIXING_RATE


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("rho", [0, 0.9])
def test_a_good_fit_is_silent(rho):
    x = lfilter([1], [1, -rho], NOISE[:5000])
    assert mixing.fit_envelope(x).failure is None
    assert tg.Mixing.estimate(x).label == "estimated"
