import math

import numpy as np
import pandas as pd
import pytest
import scipy.stats

import tempgen_jax as tg
from tempgen_jax import stats

RANDOM = np.random.default_rng(0)
A, B = RANDOM.normal(1, 3, 9), RANDOM.normal(0, 1, 23)


def mean_difference(a, b):
    return (a - b).mean()


@pytest.mark.parametrize("unit", [1, 1e-200, 1e200])
def test_welch_and_d_follow_their_formulas_in_any_unit(unit):
    a, b = np.append(A, np.nan) * unit, B * unit
    found, u, v = stats.welch(a, b), A.var(ddof=1) / 9, B.var(ddof=1) / 23
    t, df = (A.mean() - B.mean()) / math.sqrt(u + v), (u + v) ** 2 / (u**2 / 8 + v**2 / 22)
    assert (found.t, found.df, found.p) == pytest.approx((t, df, 2 * scipy.stats.t.sf(abs(t), df)))
    pooled_t = scipy.stats.ttest_ind(A, B).statistic
    assert stats.cohens_d(a, b) == pytest.approx(pooled_t * math.sqrt(1 / 9 + 1 / 23))


@pytest.mark.filterwarnings("error")
def test_against_a_constant_welchs_test_is_students():
    found, oracle = stats.welch(A, [0.3] * 4), scipy.stats.ttest_1samp(A, 0.3)
    assert (found.t, found.df, found.p) == pytest.approx((oracle.statistic, 8, oracle.pvalue))


@pytest.mark.parametrize("a", [[], [1.0], [0.1] * 3, [1.0, math.inf]])
def test_samples_without_a_spread_give_nan(a):
    assert math.isnan(stats.welch(a, [2.0, 2.0]).p)
    assert math.isnan(stats.cohens_d(a, [2.0, 2.0]))


def test_bonferroni_agrees_with_scipy_on_a_lone_small_p():
    p = [0.001, 0.5, 0.9]  # Benjamini and Hochberg multiply the smallest by m, too
    assert stats.bonferroni(p)[0] == pytest.approx(scipy.stats.false_discovery_control(p)[0])
    np.testing.assert_allclose(stats.bonferroni([*p, np.nan]), [0.004, 1, 1, np.nan])


def test_the_bootstrap_keeps_pairs_together_and_meets_the_normal_interval():
    random = np.random.default_rng(1)
    b = random.normal(0, 100, 200)
    a = b + random.normal(1, 1, 200)
    found, oracle = stats.bootstrap(mean_difference, a, b), stats.difference(a, b)
    # The deviation of 2,000 draws has a standard error of 1.6%.
    assert (found.low, found.high) == pytest.approx((oracle.low, oracle.high), abs=0.12 * oracle.se)
    assert found.se == pytest.approx(oracle.se, rel=0.06)
    assert found == stats.bootstrap(mean_difference, pd.Series(a), pd.Series(b)[::-1])
    assert found != stats.bootstrap(mean_difference, a, b, seed=1)


def test_the_bootstrap_of_a_mean_is_the_t_interval_from_five_seeds():
    a, b = np.random.default_rng(0).lognormal(size=(2, 5))
    found, oracle = stats.bootstrap(mean_difference, a, b), stats.difference(a, b)
    assert found.high - found.low == pytest.approx(oracle.high - oracle.low, rel=0.05)


def test_a_statistic_that_some_resample_lacks_has_no_interval():
    found = stats.bootstrap(lambda a, b: a.sum() / b.sum(), [1.0, 2, 3], [0.0, 1, 1])
    assert found.value == 3 and math.isnan(found.low)


def test_one_pair_has_no_interval():
    found = stats.bootstrap(mean_difference, [3.0, np.nan], [1.0, 2.0])
    assert (found.value, found.count) == (2, 1)
    assert math.isnan(found.low)


@pytest.mark.parametrize(
    "call",
    [
        lambda: stats.bonferroni([1.5]),
        lambda: stats.welch(["a"], B),
        lambda: stats.bootstrap(mean_difference, A, B),
        lambda: stats.bootstrap("mean", A, A),
        lambda: stats.bootstrap(mean_difference, A, A, resamples=10**9),
    ],
)
def test_bad_input_is_refused(call):
    with pytest.raises(tg.TempgenError):
        call()


@pytest.mark.parametrize("statistic", [len, np.subtract, lambda a, b: None, lambda a, b: "high"])
def test_a_statistic_that_gives_no_number_is_blamed(statistic):
    with pytest.raises(tg.SettingsError, match="The statistic fails"):
        stats.bootstrap(statistic, A, A)
