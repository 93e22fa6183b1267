import math

import numpy as np
import pandas as pd
import pytest
import scipy.stats

import tempgen_jax as tg
from tempgen_jax import stats

N = np.array([512, 1024, 2048, 4096, 8192, 16384.0])


def test_a_known_exponent_is_recovered_though_single_gaps_are_negative():
    gaps = 3 * N**-0.79 * (1 + np.random.default_rng(0).normal(size=(2000, 6)))
    found = tg.power_law(N, gaps)
    assert (gaps < 0).mean() > 0.1
    assert abs(found.exponent.value + 0.79) < 3 * found.exponent.se < 0.03
    assert tg.power_law(N, 3 * N**-0.79).scale == pytest.approx(3)


@pytest.mark.slow
def test_the_interval_covers_at_its_rate_when_a_seed_shares_its_noise():
    rng, runs, covered = np.random.default_rng(1), 800, 0
    for _ in range(runs):
        tilt = rng.normal(size=(10, 1)) * np.linspace(-0.4, 0.4, 6)
        found = tg.power_law(N, N**-0.5 * (1 + tilt + 0.3 * rng.normal(size=(10, 6)))).exponent
        covered += found.low <= -0.5 <= found.high
    assert abs(covered / runs - 0.95) < 3 * math.sqrt(0.95 * 0.05 / runs)


def test_a_line_has_the_t_interval_of_the_seeds_own_fits():
    y = np.random.default_rng(2).normal(size=(5, 3))
    found = stats.line([2, 4, 8], y)
    for ours, each in zip(
        (found.slope, found.intercept), np.polyfit([2, 4, 8], y.T, 1), strict=True
    ):
        interval = scipy.stats.ttest_1samp(each, 0).confidence_interval()
        assert (ours.value, ours.low, ours.high) == pytest.approx((each.mean(), *interval))


def test_a_table_counts_seeds_and_leaves_out_diverged_trials():
    y = np.random.default_rng(3).uniform(1, 2, size=(4, 6))
    table = pd.DataFrame({"seed": np.repeat(range(4), 6), "n": np.tile(N, 4), "gap": y.ravel()})
    table = pd.concat([table.assign(status="ok")] * 3 + [table.assign(status="diverged", gap=99.0)])
    ours, wanted = tg.power_law("n", "gap", table).exponent, tg.power_law(N, y).exponent
    assert (ours.count, ours.low, ours.high) == pytest.approx((4, wanted.low, wanted.high))


def test_means_that_are_not_positive_are_named_and_never_dropped():
    none = tg.power_law([1, 2, 4], [[4, 2, -1], [4, 2, 1]])
    assert math.isnan(none.exponent.value)
    assert "zero or negative at 4" in none.note
    weak = tg.power_law([1, 2, 4], [[4, 2, -1], [4, 2, 3]])
    assert weak.exponent.value == pytest.approx(-1)
    assert (weak.exponent.low, weak.exponent.high) == (-math.inf, math.inf)
    assert "sign of the mean at 4" in weak.note
    lone = tg.power_law([1, 2], [[4, 2], [4, math.nan], [3, math.nan]])
    assert math.isnan(lone.exponent.low)
    assert "fewer than two seeds" in lone.note
    assert math.isnan(tg.power_law([1, 2], [math.nan, math.nan]).exponent.value)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([0, 1], [1, 2]), "above 0"),
        (([1, 1], [1, 2]), "two distinct"),
        (([1, 2], [1, 2, 3]), "row per seed"),
        (([1, 2], [1, math.inf]), "finite"),
        (("n", "gap"), "pass the table"),
        (("n", "gap", pd.DataFrame({"n": [1], "gap": [1]})), "seed"),
        ((pd.DataFrame(), "n", "gap"), "names come first"),
    ],
)
def test_bad_input_is_refused(arguments, message):
    with pytest.raises(tg.TempgenError, match=message):
        tg.power_law(*arguments)
