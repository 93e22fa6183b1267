import numpy as np
import pandas as pd
import pytest
from backtest_tools import backtest, dated

import tempgen_jax as tg


def assert_same(seen, expected):
    assert seen.upper == pytest.approx(expected.upper) and seen.horizon == expected.horizon


def test_each_loss_is_capped_and_then_averaged_by_cutoff():
    table = dated(backtest()[0]).sample(frac=1, random_state=0)
    losses = table[["Last", "High"]].sub(table["y"], axis=0).abs()
    means = losses.clip(0, 2).groupby(table["cutoff"]).mean().to_numpy()
    seen = tg.monitor(table, column="last", versus="High", loss="absolute", cap=2)
    assert_same(seen, tg.monitor(*means.T, horizon=3, cap=2))
    assert seen.names == ("Last", "High") and "these 30 cutoffs" in seen.verdict
    assert (seen.clipped, seen.count) == ((losses > 2).sum().sum(), 600)
    with pytest.raises(tg.DataError, match=r"column=.*Last, High"):
        tg.monitor(table, cap=2)


def test_the_rows_of_one_time_are_averaged():
    values = np.random.default_rng(0).random((4, 50))
    days = pd.date_range("2024", periods=50)
    index = pd.MultiIndex.from_product([list("abcd"), days], names=["id", "time"])
    losses = pd.Series(values.ravel(), index, name="loss")
    series = tg.read(losses.reset_index(), id="id")
    for given in (losses, losses.droplevel("id"), losses.reset_index(), series):
        seen = tg.monitor(given, horizon=2)
        assert_same(seen, tg.monitor(values.mean(0), horizon=2))
        assert seen.unit == "time" and "no times" not in str(seen)
    assert "There are no times, so rows are counted" in str(tg.monitor(values[0], horizon=1))


def test_a_limit_holds_for_each_row_and_not_for_the_means():
    losses = pd.Series([0, 1.5] * 20, pd.date_range("2024", periods=20).repeat(2))
    with pytest.raises(tg.NotCovered, match="index 1"):
        tg.monitor(losses, horizon=1)


@pytest.mark.slow
def test_twenty_rows_a_date_hold_the_level_that_counting_rows_does_not():
    rng, days, runs = np.random.default_rng(0), pd.date_range("2024", periods=50), 60
    missed = np.zeros(2)
    for _ in range(runs):
        losses = pd.Series(((rng.normal(size=(50, 1)) + rng.normal(0, 0.3, (50, 20))) > 0).ravel())
        for at, given in enumerate((losses.set_axis(days.repeat(20)), losses)):
            seen = tg.monitor(given, horizon=1)
            missed[at] += ((seen.lower > 0.5) | (seen.upper < 0.5)).any() / runs
    assert missed[0] <= 0.05 and missed[1] > 0.5
