"""Losses are reduced to dates or to whole records."""

import numpy as np
import pandas as pd
import pytest

from tempgen_jax import stats

DAYS = pd.date_range("2024-01-01", periods=3)


def indexed(ids, steps, level):
    return pd.MultiIndex.from_arrays([list(ids), steps], names=["id", level])


def test_a_date_is_the_mean_of_the_rows_that_every_model_has():
    index = indexed("aaabb", DAYS[[0, 1, 2, 1, 2]], "time")
    table = pd.DataFrame({"x": [1, 2, 3, 4, 5], "y": [np.nan, 1, 1, 3, np.nan]}, index)
    units = stats.by_unit(table, horizon=2)
    np.testing.assert_array_equal(units.losses, [[np.nan, np.nan], [3, 2], [3, 1]])
    assert (units.unit, units.horizon, list(units.losses.index)) == ("time", 2, list(DAYS))


def test_offset_clocks_lengthen_the_horizon():
    losses = pd.Series(1.0, indexed("aaabbb", [0, 2, 4, 1, 3, 5], "time"))
    assert stats.by_unit(losses, horizon=3).horizon == 6


@pytest.mark.parametrize(
    ("ids", "unit", "values"),
    [("aabbcc", "record", [0.5, 2.5, 4.5]), ("aaabbb", "step", list(range(6)))],
)
def test_three_records_are_the_units(ids, unit, values):
    units = stats.by_unit(pd.Series(np.arange(6.0), indexed(ids, range(6), "row")), horizon=5)
    assert (units.unit, units.losses.tolist()) == (unit, values)
    assert units.horizon == (1 if unit == "record" else 5)


def test_one_series_passes_unchanged_unless_its_dates_repeat():
    losses = pd.Series([1.0, 2.0, 6.0], DAYS)
    assert stats.by_unit(losses).losses is losses
    assert stats.by_unit(losses.set_axis(DAYS[[0, 1, 1]])).losses.tolist() == [1, 4]
