import dataclasses
import subprocess
import sys

import numpy as np
import pytest

import tempgen_jax as tg
from tempgen_jax.data._options import Options
from tempgen_jax.data._read import _SERIES_SETTINGS, Overrides


def test_values_are_a_frozen_copy_that_replace_shares():
    source = np.arange(10.0)
    series = tg.Series(source)
    source[0] = 7
    thinned = dataclasses.replace(series, stride=4)
    assert thinned.values is series.values
    assert np.asarray(thinned).tolist() == [[0], [4], [8]]
    assert not series.values.flags.writeable


def test_masked_values_are_missing():
    series = tg.Series(np.ma.masked_equal([1, -999, 3], -999))
    np.testing.assert_array_equal(series.values[:, 0], [1, np.nan, 3])


@pytest.mark.parametrize(
    "values", [[], 3.0, None, [1, np.inf], ["1", "2"], "a.csv", [1j], [[1], [1, 2]], [[[[1]]]]]
)
def test_bad_values(values):
    with pytest.raises(tg.DataError):
        tg.Series(values)


@pytest.mark.parametrize(
    "setting",
    [{"stride": 0}, {"test_fraction": 1}, {"buffer": -1}, {"rate": 0}, {"names": ("a", "b")}],
)
def test_bad_settings(setting):
    with pytest.raises(tg.SettingsError, match=next(iter(setting))):
        tg.Series([1.0, 2.0], **setting)


def test_reading_imports_neither_jax_nor_wfdb(tmp_path):
    (tmp_path / "a.csv").write_text("x\n3\n1\n4\n")
    code = "import sys, tempgen_jax as t; t.read('a.csv'); print({'jax', 'wfdb'} & {*sys.modules})"
    run = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True)
    assert run.stdout.strip() == "set()"


def test_a_series_from_an_array_imports_no_pandas():
    code = "import sys, tempgen_jax as t; t.Series([3, 1]); print('pandas' in sys.modules)"
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert run.stdout.strip() == "False"


def test_preparing_joined_records_again_changes_nothing():
    once = tg.Series.join([tg.Series([1, 2]), tg.Series([7, 8]), tg.Series([4])]).prepared()
    for rows in (once.values, once.prepared().values, np.asarray(once)):
        np.testing.assert_array_equal(rows.ravel(), [1, 2, np.nan, 7, 8, np.nan, 4])


def test_warnings_keep_their_cause_and_figures_through_join():
    said = tg.Caveat("It holds -99.", tg.Cause.SENTINEL, value=-99)
    first = tg.Series([1, 2], origin="a.csv", warnings=[said, "Mine."], units={"x": "mV", "y": "V"})
    joined = tg.Series.join([first, tg.Series([3, 4])])
    coded, own = joined.warnings
    assert (coded, coded.code) == ("a.csv: It holds -99.", tg.Cause.SENTINEL)
    assert coded.figures == {"value": -99, "origin": "a.csv"}
    assert (own.code, joined.units) == (tg.Cause.UNKNOWN, {"x": "mV"})


def test_the_typed_keywords_of_read_are_those_that_it_passes_on():
    options = {field.name for field in dataclasses.fields(Options)}
    assert set(Overrides.__annotations__) == options | set(_SERIES_SETTINGS)
