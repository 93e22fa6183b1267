import ast

import pandas as pd
import pytest
from numpy import nan
from numpy.testing import assert_array_equal

import tempgen_jax as tg


@pytest.mark.parametrize(
    ("index", "expected", "rate"),
    [
        (None, [3, 1, 4], None),
        (pd.RangeIndex(2, -1, -1), [3, 1, 4], None),
        ([2, 0, 1], [3, 1, 4], None),
        ([0, 1, 3], [3, 1, nan, 4], None),
        (pd.Index([2003, 2001, 2000], name="year"), [4, 1, nan, 3], None),
        (pd.to_timedelta([0, 10, 30], "ms"), [3, 1, nan, 4], 100),
        (pd.CategoricalIndex(pd.to_timedelta([0, 10, 30], "ms")), [3, 1, nan, 4], 100),
        (pd.to_timedelta([0, 1, 3], "D"), [3, 1, nan, 4], 1 / 86_400),
        (pd.PeriodIndex(["2020-01", "2020-02", "2020-04"], freq="M"), [3, 1, nan, 4], None),
    ],
)
def test_the_index_is_the_time(index, expected, rate):
    series = tg.read(pd.Series([3, 1, 4], index))
    assert_array_equal(series.values[:, 0], expected)
    assert (series.names, series.rate) == (("x",), rate and pytest.approx(rate))


def test_frames_are_checked_as_text_is():
    index = pd.MultiIndex.from_product([["a", "b"], pd.date_range("2020", periods=3)])
    frame = pd.DataFrame({"x": [3, 1, 4, 1, -999, 2]}, index.set_names(["site", "day"]))
    with pytest.raises(tg.DataError, match=r"stacks 2 series.*'site'"):
        tg.read(frame)
    assert "-999" in tg.read(frame, where={"site": "b"}, missing=[]).warnings[0]
    assert frame["x"].iloc[4] == -999
    with pytest.raises(tg.DataError, match="decimal mark"):
        tg.read(pd.Series([1.234, "1,5", 7]))
    with pytest.raises(tg.SettingsError, match="sep cannot be set for pandas"):
        tg.read(frame, sep=";")


def test_columns_by_name(read):
    text = "date, Flow ,=1+1\n2020-01-01,3,2\n2020-01-02,1,7\n"
    series = read(text, ["=1+1", "flow"], stride=2, rate=5)
    assert (series.names, series.origin) == (("=1+1", "Flow"), "table.csv")
    assert (series.values.tolist(), series.stride, series.rate) == ([[2, 3], [7, 1]], 2, 5)
    with pytest.raises(tg.DataError, match="Did you mean 'Flow'"):
        read(text, "flw")
    with pytest.raises(tg.DataError, match="holds times"):
        read(text, "date")


def test_sentinel_warns_only_when_far_from_the_rest(read):
    with pytest.raises(tg.DataError, match=r"missing=\[-999\].*real value, pass missing=\[\]"):
        read("x\n3\n-999\n1\n4\n")
    (said,) = read("x\n3\n-999\n1\n4\n", missing=[]).warnings
    assert said.code is tg.Cause.SENTINEL
    assert said.figures == {"column": "x", "value": -999, "count": 1}
    assert read("x\n970\n999\n985\n998\n").warnings == ()


@pytest.mark.parametrize("code", [99.0, 0.0, 9.969209968386869e36])
def test_any_repeated_value_far_from_the_rest_may_be_a_code(code):
    values = pd.Series([20.5, 21.0, code, 19.5, 22.0, code, 20.0])
    (warning,) = tg.read(values).warnings
    followed = tg.read(values, missing=ast.literal_eval(warning.split("missing=")[1][:-1]))
    assert_array_equal(followed.values[:, 0], values.where(values != code))


@pytest.mark.parametrize("values", [[0, 0, 0.2, 0, 4, 1.5, 0, 9, 3], [0, 1, 1, 0], [1, 2, 9, 9]])
def test_dry_days_and_levels_are_no_codes(values):
    assert tg.read(pd.Series(values)).warnings == ()
