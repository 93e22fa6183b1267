import numpy as np
import pytest
from scipy.signal import lfilter
from scipy.stats import multivariate_normal, norm

import tempgen_jax as tg
from tempgen_jax import mixing

NOISE = np.random.default_rng(0).normal(size=100_000)


def garch(noise):
    path, variance = np.empty(len(noise)), 1.0
    for t, shock in enumerate(noise):
        path[t] = variance**0.5 * shock
        variance = 0.03 + 0.12 * path[t] ** 2 + 0.85 * variance
    return path


def test_it_matches_the_binned_gaussian_law_and_stays_below_the_true_beta():
    edges = norm.ppf([1e-12, 0.25, 0.5, 0.75, 1 - 1e-12])
    pair = multivariate_normal(cov=[[1, 0.64], [0.64, 1]], seed=0)
    cells = np.diff(np.diff(pair.cdf(np.dstack(np.meshgrid(edges, edges))), axis=0), axis=1)
    found = tg.estimate_beta(lfilter([1], [1, -0.8], NOISE), 2, bins=4)
    assert found.beta[0] == pytest.approx(np.abs(cells - 1 / 16).sum() / 2, abs=0.01)
    assert found.beta[0] < tg.AR1(0.8).beta(2)
    assert found.label == "estimated"


@pytest.mark.parametrize("values", [NOISE, NOISE > 2, NOISE < 2, NOISE.round()])
def test_the_floor_is_the_mean_on_independent_values(values):
    found = tg.estimate_beta(values, np.arange(1, 201))
    assert found.floor.min() > 0
    assert abs(found.beta.mean() - found.floor.mean()) < 4 * found.beta.std() / 200**0.5


def test_missing_values_drop_their_pairs_and_the_most_dependent_channel_counts():
    x = np.tile([0.0, 1.0, np.nan, np.nan, 1.0, 0.0, np.nan, np.nan], 500)
    np.testing.assert_allclose(tg.estimate_beta(x, [1, 2]).beta, [0.5, np.nan])
    assert tg.estimate_beta(np.c_[NOISE[:4000], x], 1).beta[0] == 0.5


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"lags": 100}, "shorter lags"), ({"lags": -1}, "lag"), ({"lags": 1, "bins": 1}, "bins")],
)
def test_bad_input_is_refused(settings, message):
    with pytest.raises(tg.TempgenError, match=message):
        tg.estimate_beta(NOISE[:100], **settings)


def test_the_envelope_covers_clustered_variance_that_the_autocorrelation_misses():
    x, lags = garch(NOISE), np.array([1, 5, 20, 40])
    assert np.abs(mixing.autocorrelation(x, 40)[1:]).max() < 0.03
    found = tg.estimate_beta(x, lags)
    assert np.all(tg.Mixing.estimate(x).beta(lags) >= found.beta - found.floor)
    assert 0.5 < mixing.fit_envelope(x)[1] / -np.log(0.97) < 2


@pytest.mark.parametrize("length", [5, 40, 2000])
def test_histograms_of_independent_values_leave_the_envelope_alone(length):
    for part in NOISE[: 40 * length].reshape(40, length):
        assert mixing.fit_envelope(part) == pytest.approx(
            (1, -np.log(min(5.5 / length**0.5, 0.5)))
        ) or (length < 2000 and np.abs(mixing.autocorrelation(part, length // 4)[1:]).max() > 0.5)
