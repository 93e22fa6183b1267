import math

import numpy as np
import pandas as pd
import pytest
import scipy.stats

import tempgen_jax as tg
from tempgen_jax import stats

pytestmark = pytest.mark.filterwarnings("error")
A, B = np.random.default_rng(0).multivariate_normal([2, 5], [[1, 0.6], [0.6, 1]], 8).T


@pytest.mark.parametrize("confidence", [0.8, 0.95])
def test_t_intervals_match_scipy(confidence):
    one, paired = stats.mean(A, confidence), stats.difference(A, B, confidence)
    expected = scipy.stats.ttest_1samp(A, 0).confidence_interval(confidence)
    assert (one.low, one.high, one.se) == pytest.approx((*expected, scipy.stats.sem(A)))
    expected = scipy.stats.ttest_rel(A, B).confidence_interval(confidence)
    assert (paired.low, paired.high) == pytest.approx(expected)


@pytest.mark.parametrize("sign", [1, -1])
def test_fieller_ends_are_where_the_t_test_starts_to_reject(sign):
    found = stats.ratio(A, sign * B)
    assert found.low < found.value == pytest.approx(sign * A.mean() / B.mean())
    assert found.value < found.high
    for end in found.low, found.high:
        assert scipy.stats.ttest_1samp(A - end * sign * B, 0).pvalue == pytest.approx(0.05)


@pytest.mark.parametrize("b", [[-1.0, 0.5, 1.0], [-1.0, 0.0, 1.0], [0.0, 0.0, 0.0]])
def test_a_denominator_that_may_be_zero_gives_infinite_ends(b):
    found = stats.ratio([1.0, 2.0, 3.0], b)
    assert (found.low, found.high) == (-math.inf, math.inf)


def test_exactly_proportional_values_give_a_point():
    found = stats.ratio(0.3 * B, B)
    assert (found.low, found.high) == pytest.approx((0.3, 0.3), abs=1e-14)


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_units_do_not_matter(unit):
    assert stats.mean(A * unit).low / unit == pytest.approx(stats.mean(A).low)
    assert stats.ratio(A * unit, B * unit).low == pytest.approx(stats.ratio(A, B).low)


def test_one_seed_has_a_value_and_no_interval():
    for found in stats.mean([2.0]), stats.difference([3.0], [1.0]), stats.ratio([4.0], [2.0]):
        assert (found.value, found.count) == (2, 1)
        assert np.isnan([found.low, found.high, found.se]).all()
    assert math.isnan(stats.mean([]).value)
    assert math.isnan(stats.ratio([], []).value)


def test_a_pair_with_nan_is_left_out():
    assert stats.ratio([*A, np.nan, 1], [*B, 1, np.nan]) == stats.ratio(A, B)


def test_pandas_series_are_paired_by_index():
    found = stats.difference(pd.Series(A), pd.Series(B)[:0:-1])
    assert found.se == pytest.approx(stats.difference(A[1:], B[1:]).se)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: stats.mean(A, 95), "confidence"),
        (lambda: stats.mean([[1, 2], [3, 4]]), "one number per seed"),
        (lambda: stats.mean(["a"]), "values must be an array of real numbers"),
        (lambda: stats.difference(A, B[:1]), "8 values and b has 1"),
        (lambda: stats.ratio(pd.Series(A)[:4], pd.Series(B)[4:]), "Index both by seed"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(tg.TempgenError, match=message):
        call()


def test_a_masked_value_is_missing():
    values = np.ma.masked_equal([1.0, -999.0, 3.0], -999)
    assert stats.mean(values) == stats.mean([1.0, 3.0])
    assert stats.difference(values, [0.0, 0.0, 0.0]).value == 2
    assert stats.line([0, 1], np.ma.stack([np.zeros(3), values], 1)).slope.value == 2
