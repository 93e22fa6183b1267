"""Preprocessing does what it says, and lets neither the future nor the test rows in."""

import dataclasses

import numpy as np
import pandas as pd
import pytest
from scipy import signal

import tempgen_jax as tg

STEPS = ["bandpass:0.5,15", "bandpass:0,15", "resample:37", "difference:2", "seasonal:7", "fill:3"]


@pytest.fixture
def values():
    x = np.random.default_rng(0).normal(size=(1000, 2)).cumsum(axis=0)
    x[[0, 100, 101, 778, 779, 900], 0] = np.nan
    x[300:310] = np.nan
    return x


def prepared(values, steps, rate=100):
    return tg.Series(values, rate=rate, preprocess=steps).prepared().values


@pytest.mark.parametrize("scaling", ["standard", "robust"])
@pytest.mark.parametrize("steps", [*STEPS, STEPS[::-1]])
def test_the_test_rows_never_reach_the_training_rows(values, steps, scaling):
    changed = np.concatenate([values[:780], 1000 * values[780:]])
    a, b = (
        tg.split(tg.Series(x, rate=100, preprocess=steps, scaling=scaling))
        for x in (values, changed)
    )
    np.testing.assert_array_equal(a.train, b.train)
    assert np.nanstd(b.test) > 100 * np.nanstd(a.test)


@pytest.mark.parametrize("steps", [step for step in STEPS if step != "seasonal:7"])
@pytest.mark.parametrize("row", [102, 500])  # the first ends a gap, which must not be interpolated
def test_a_value_never_moves_an_earlier_row(values, steps, row):
    changed = values.copy()
    changed[row] += 50
    a, b = (
        tg.split(tg.Series(x, rate=100, preprocess=steps, scaling="none"))
        for x in (values, changed)
    )
    earlier = a.train_rows < row
    np.testing.assert_array_equal(a.train[earlier], b.train[earlier])
    assert not np.array_equal(a.train, b.train, equal_nan=True)


@pytest.mark.parametrize(
    ("hertz", "gain"), [(0.1, 0), (0.5, 0.5**0.5), (10, 1), (40, 0.5**0.5), (150, 0)]
)
def test_the_band_pass_has_butterworths_gains(hertz, gain):
    wave = np.sin(2 * np.pi * hertz * np.arange(36_000) / 360)
    out = prepared(wave, tg.BandPass(0.5, 40), rate=360)
    assert out[18_000:].std() / wave.std() == pytest.approx(gain, abs=0.01)


def test_resampling_keeps_a_slow_wave_and_removes_one_that_would_alias():
    time = np.arange(36_000) / 360
    out = prepared(
        np.sin(2 * np.pi * 5 * time) + np.sin(2 * np.pi * 100 * time), "resample:125", 360
    )
    hertz, power = signal.periodogram(out[2500:, 0], fs=125, scaling="spectrum")
    assert len(out) == 12_500
    assert power[np.abs(hertz - 5) < 0.1].sum() == pytest.approx(0.5, rel=0.01)
    assert power[np.abs(hertz - 25) < 0.1].sum() < 1e-4


def test_differences_seasons_and_gaps_equal_pandas(values):
    frame = pd.DataFrame(values)
    np.testing.assert_allclose(prepared(values, "difference:2"), frame.diff(2))
    means = frame[:780].groupby(np.arange(780) % 7).mean().to_numpy()
    np.testing.assert_allclose(prepared(values, "seasonal:7"), values - means[np.arange(1000) % 7])
    held = frame.ffill().to_numpy(copy=True)
    held[300:310] = np.nan
    np.testing.assert_array_equal(prepared(values, "fill:3"), held)


def test_a_filled_row_is_an_input_but_no_target():
    x = np.arange(100.0)
    x[40:42] = np.nan
    broken, filled = (tg.split(tg.Series(x, preprocess=p), context=5) for p in ((), "fill:2"))
    assert (broken.n_train, filled.n_train) == (78 - 5 - 2 - 5, 78 - 5 - 2)


def test_robust_scaling_ignores_an_outlier():
    x = np.random.default_rng(0).normal(3, 2, 20_000)
    x[5] = 1e6
    parts = tg.split(tg.Series(x, scaling="robust"))
    assert (parts.mean[0], parts.scale[0]) == pytest.approx((3, 2), abs=0.07)


@pytest.mark.parametrize("stride", [1, 3])
def test_records_are_split_whole_and_no_window_crosses(stride):
    records = [tg.Series(1000 * k + np.arange(50.0 + k), scaling="none") for k in range(5)]
    parts = tg.split(dataclasses.replace(tg.Series.join(records), stride=stride), context=4)
    windows = np.lib.stride_tricks.sliding_window_view(parts.train[:, 0], 5)
    windows = windows[~np.isnan(windows).any(axis=1)]
    assert len(windows) == parts.n_train == sum(len(r.values[::stride]) - 4 for r in records[:4])
    assert (np.diff(windows) == stride).all()
    assert set(windows[:, 0] // 1000) == {0, 1, 2, 3} and set(parts.test[:, 0] // 1000) == {4}


def test_steps_restart_in_each_record():
    a, b = np.arange(5.0), np.array([np.nan, 100, 101])
    joined = tg.Series.join([tg.Series(a, preprocess=["fill:2", "difference"]), tg.Series(b)])
    np.testing.assert_array_equal(np.asarray(joined)[:, 0], [np.nan, 1, 1, 1, 1, *[np.nan] * 3, 1])


def test_a_steps_text_reads_back():
    steps = tg.Series([1.0], preprocess=["Band-Pass 0.5, 40", "difference", "fill=3"]).preprocess
    assert steps == (tg.BandPass(0.5, 40), tg.Difference(1), tg.FillGaps(3))
    assert [str(step) for step in steps] == ["bandpass:0.5,40,4", "difference:1", "fill:3"]


@pytest.mark.parametrize(
    ("steps", "rate", "message"),
    [
        ("bandpass:0.5,40", None, "no rate"),
        ("bandpass:0.5,60", 100, "below 50 Hz"),
        ("bandpass:40,0.5", 100, "high must be"),
        ("bandpass:40", 100, "bandpass:LOW,HIGH"),
        ("resample:200", 100, "reveal the targets"),
        ("seasonal:500", 100, "each phase at least twice"),
        ("diference", 100, "Did you mean 'difference'"),
        ("fill:x", 100, "fill:LIMIT"),
    ],
)
def test_bad_steps(values, steps, rate, message):
    with pytest.raises(tg.TempgenError, match=message):
        prepared(values, steps, rate)


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (tg.Series([3, 4], rate=250), "rate 250"),
        (tg.Series([[3, 4], [5, 6]], rate=360), "2 channel"),
        (tg.Series([1, 2], rate=360), "same values"),
        ([3, 4], "list of Series"),
    ],
)
def test_records_that_do_not_belong_together(other, message):
    with pytest.raises(tg.TempgenError, match=message):
        tg.Series.join([tg.Series([1, 2], rate=360), other])
