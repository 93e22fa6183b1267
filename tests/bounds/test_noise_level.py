import jax
import numpy as np
import pytest
from scipy.linalg import eigh, toeplitz
from scipy.signal import lfilter

import tempgen_jax as tg


def ar1(rho, n, seed=0):
    shocks = np.random.default_rng(seed).standard_normal(n)
    shocks[1:] *= np.sqrt(1 - rho**2)
    return lfilter([1], [1, -rho], shocks)


def fitted(x, y, **options):
    return tg.noise_level(y - x * (x @ y) / (x @ x), jacobians=x, **options)


def meets(estimates, exact, bias):
    """Within four standard errors, and the share that Bartlett's weights are known to lose."""
    found = tg.stats.mean(estimates)
    return exact * (1 - bias) - 4 * found.se < found.value < exact + 4 * found.se


@pytest.mark.parametrize("rho", [0.2, 0.8, 0.95])
def test_martingale_noise_gives_its_variance_whatever_rho_is(rho):
    paths = [ar1(rho, 50_000, seed) for seed in range(10)]
    assert meets([fitted(x[:-1], x[1:]).variance for x in paths], 1 - rho**2, bias=0)


@pytest.mark.parametrize("rho", [0.2, 0.8])
def test_a_constant_fitted_to_ar1_gives_the_autocorrelation_time(rho):
    found = [fitted(np.ones(100_000), ar1(rho, 100_000, seed)) for seed in range(10)]
    assert meets([one.variance for one in found], (1 + rho) / (1 - rho), bias=0.035)
    assert meets([one.independent_trace for one in found], 1, bias=0)


def test_four_steps_ahead_meets_isserlis():
    paths = [ar1(0.8, 100_000, seed) for seed in range(10)]
    found = [fitted(x[:-4], x[4:]) for x in paths]
    assert meets([one.variance for one in found], 2.449, bias=0.02)
    assert meets([one.independent_trace for one in found], 0.832, bias=0)


def test_the_bandwidth_sees_past_a_silent_first_lag():
    x = lfilter([1], [1, 0, -0.8], np.random.default_rng(0).standard_normal(200_000))
    assert fitted(np.ones(len(x)), x).variance == pytest.approx(1 / 0.2**2, rel=0.2)


@pytest.fixture
def problem():
    random = np.random.default_rng(0)
    return random.standard_normal((60, 2)), random.standard_normal((60, 2, 3))


@pytest.mark.parametrize("bandwidth", [1, 7, 60])
def test_it_matches_the_dense_formula(problem, bandwidth):
    residuals, jacobians = problem
    scores = np.einsum("top,to->tp", jacobians, residuals)
    scores -= scores.mean(axis=0)
    omega = scores.T @ toeplitz(np.maximum(0, 1 - np.arange(60) / bandwidth)) @ scores / 60
    values = eigh(omega, np.einsum("top,toq->pq", jacobians, jacobians) / 60)[0]
    found = tg.noise_level(residuals, jacobians=jacobians, bandwidth=bandwidth)
    expected = values[-1], values.sum(), values.sum() / 60
    assert (found.variance, found.trace, found.excess_risk) == pytest.approx(expected)


def test_units_and_redundant_parameters_change_nothing(problem):
    residuals, jacobians = problem
    mixed = jacobians @ np.array([[1e9, 0, 0, 1, 0], [0, 1, 0, 1, 0], [0, 0, 1e-9, 0, 0]])
    plain, found = (tg.noise_level(residuals, jacobians=j) for j in (jacobians, mixed))
    assert (found.rank, found.variance, found.trace) == pytest.approx(
        (3, plain.variance, plain.trace)
    )


@pytest.mark.slow
def test_a_model_gives_what_its_jacobians_give():
    x, model = ar1(0.8, 3000), tg.Linear(lags=2)
    params = model.init(jax.random.key(0), np.zeros((2, 1), np.float32))
    residuals = x[4:] - np.asarray(model.apply(params, x[:-3, None]))[-len(x) + 4 :, 0]
    inputs = np.column_stack([x[:-4], x[1:-3]])
    expected = tg.noise_level(residuals, jacobians=inputs)
    found = tg.noise_level(x, model=model, params=params, horizon=3)
    assert (found.n, found.rank) == (2996, 2)
    assert found.trace == pytest.approx(expected.trace, rel=1e-4)
    assert "not a least-squares fit" in str(found)
    with pytest.raises(tg.DataError, match="too few"):
        tg.noise_level(x[:3], model=model, params=params)


def test_it_says_what_it_is_and_when_it_is_noisy():
    x = ar1(0.5, 5000)
    assert "not a certificate" in str(fitted(x[:-1], x[1:]))
    assert not fitted(x[:-1], x[1:]).warnings
    assert "Only 4 blocks" in fitted(x[:-1], x[1:], bandwidth=1000).warnings[0]


def test_no_noise_predicts_no_excess_risk():
    assert tg.noise_level(np.zeros(50), jacobians=np.ones(50)).excess_risk == 0


@pytest.mark.parametrize(
    ("residuals", "options", "message"),
    [
        ([1, 2], {}, "Give residuals"),
        ([1, 2], {"jacobians": [1, 1], "horizon": 2}, "no horizon"),
        ([1, 2], {"jacobians": [1, 1], "bandwidth": 3}, "bandwidth must"),
        ([1, 2], {"jacobians": [1, 1, 1]}, "must have shape"),
        ([1, np.nan], {"jacobians": [1, 1]}, "at row 1"),
        (np.ma.array([1, 2], mask=[1, 0]), {"jacobians": [1, 1]}, "at row 0"),
        (["a", "b"], {"jacobians": [1, 1]}, "real numbers"),
        ([1, 2], {"jacobians": [[1], [1, 2]]}, "same length"),
        ([1, 2], {"jacobians": [0, 0]}, "Every derivative is zero"),
        ([1, 2], {"jacobians": np.eye(2)}, "too few"),
        ([1, 2], {"jacobians": np.ones((2, 5000))}, "past the limits"),
    ],
)
def test_bad_input_is_refused(residuals, options, message):
    with pytest.raises(tg.TempgenError, match=message):
        tg.noise_level(residuals, **options)


def test_a_correlation_at_a_season_alone_is_counted():
    noise = np.random.default_rng(0).normal(size=200_024)
    x = noise[24:] + noise[:-24]  # its long-run variance is 4, and its variance 2
    found = tg.noise_level(x - x.mean(), jacobians=np.ones(len(x)))
    assert found.variance == pytest.approx(4, rel=0.15)


def test_two_outliers_are_no_season():
    x = np.random.default_rng(0).normal(size=5000)
    x[[100, 700]] = 60
    assert tg.noise_level(x - x.mean(), jacobians=np.ones(len(x))).bandwidth == 1
