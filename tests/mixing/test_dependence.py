import dataclasses
import re

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import tempgen_jax as tg

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
TIME = np.arange(10_000)
NOISE = np.random.default_rng(0).normal(size=TIME.size)
PROCESSES = [[-0.9], [-0.5], [0.0], [0.5], [0.9], [0.99], [1.5, -0.9], [0.6, -0.96]]


def path(weights, length, seed=0):
    noise = np.random.default_rng(seed).normal(size=length + 2000)
    return lfilter([1], np.r_[1, -np.array(weights)], noise)[2000:]


def true_tau(weights):
    response = lfilter([1], np.r_[1, -np.array(weights)], np.eye(1, 5000)[0])
    return response.sum() ** 2 / (response @ response)


def reasons(x):
    found = tg.dependence(x)
    assert not found.reliable
    assert 0 < found.interval[0] <= found.n_eff <= found.interval[1] < np.inf
    return " ".join(found.warnings)


@pytest.mark.parametrize("weights", PROCESSES, ids=str)
def test_long_paths_are_within_ten_percent(weights):
    found = tg.dependence(path(weights, 400_000))
    assert found.tau == pytest.approx(true_tau(weights), rel=0.1)
    assert found.n_eff == pytest.approx(400_000 / found.tau)
    assert (found.reliable, found.warnings) == (True, ())


@pytest.mark.slow
@pytest.mark.parametrize("weights", PROCESSES, ids=str)
def test_the_interval_covers_and_stationary_paths_are_reliable(weights):
    found = [tg.dependence(path(weights, 20_000, seed)) for seed in range(100)]
    low, high = np.array([one.interval for one in found]).T
    truth = 20_000 / true_tau(weights)
    assert np.mean((low <= truth) & (truth <= high)) >= 0.9
    assert np.median(high / low) < 2
    assert np.mean([one.reliable for one in found]) >= 0.95


def test_a_weak_slow_component_is_not_missed():
    # 2% of the variance gives 80% of tau, and no autocorrelation exceeds 0.02.
    slow = path([0.99], 1_000_000, seed=1) * np.sqrt(0.02 * (1 - 0.99**2))
    found = tg.dependence(np.sqrt(0.98) * path([0.0], 1_000_000) + slow)
    assert found.tau == pytest.approx(0.98 + 0.02 * 199, rel=0.15)
    assert found.reliable


def test_a_moving_average_longer_than_any_fitted_order():
    found = tg.dependence(np.convolve(path([0.0], 500_000), np.ones(50), "valid"))
    assert found.tau == pytest.approx(50, rel=0.15)
    assert found.reliable


@pytest.mark.parametrize(
    ("unit", "offset"), [(1e-200, 0), (1e200, 0), (-3, 0), (1, 1e9), (1e-200, 1e-195), (1e306, 0)]
)
def test_units_and_offset_do_not_matter(unit, offset):
    x = path([0.8], 5000)
    x[40:60] = np.nan
    plain, scaled = tg.dependence(x), tg.dependence(unit * x + offset)
    assert (scaled.tau, *scaled.interval) == pytest.approx((plain.tau, *plain.interval), rel=1e-6)
    assert scaled.mean == pytest.approx(unit * np.nanmean(x) + offset, rel=1e-9, abs=0)


@pytest.mark.parametrize("value", [1, 0, 0.1, 1e-200, 1e200])
def test_a_constant_is_refused_by_name(value):
    with pytest.raises(tg.DataError, match="'flat' is constant"):
        tg.dependence(pd.DataFrame({"fine": NOISE, "flat": np.where(TIME % 9, value, np.nan)}))


def test_negative_correlation_exceeds_n_without_a_cap():
    found = [tg.dependence(path([-0.9], 1000, seed)) for seed in range(20)]
    assert np.median([one.n_eff for one in found]) == pytest.approx(19_000, rel=0.15)
    assert not any(one.warnings for one in found)


def test_alternation_is_a_cycle_and_its_cap_is_announced():
    text = reasons([0, 1] * 500)
    assert "cycle" in text
    assert "every 2 rows" in text
    assert "capped at 1,000,000" in text


def test_differenced_noise_has_no_meaningful_size():
    assert "differencing" in reasons(np.diff(NOISE))


def test_a_short_series_says_how_much_more_is_needed():
    assert re.search("too short.*100 in all.*95 more", reasons([0, 1, 3, 2, 5]))
    needed = re.findall(r"at least ([\d,]+) in all", reasons(path([0.95], 1000)))[0]
    assert int(needed.replace(",", "")) == pytest.approx(50 * 39, rel=0.5)


@pytest.mark.parametrize(
    "x",
    [TIME, NOISE + TIME / 10_000, NOISE + (TIME > 5000), NOISE + (TIME > 9000), NOISE.cumsum()],
    ids=["line", "trend", "shift", "late shift", "walk"],
)
def test_drift_is_unreliable(x):
    assert "trend" in reasons(x)


def test_every_random_walk_is_unreliable():
    assert not any(tg.dependence(path([1.0], 2000, seed)).reliable for seed in range(100))


@pytest.mark.parametrize("period", [3, 7.3, 50, 1000])
@pytest.mark.parametrize("noise", [0, 1, 2])
def test_a_sine_is_a_cycle(period, noise):
    text = reasons(np.sin(2 * np.pi * TIME / period) + noise * NOISE)
    assert "has a cycle" in text
    assert "trend" not in text


def test_jittered_beats_are_a_cycle():
    x = 0.05 * NOISE
    x[np.random.default_rng(1).integers(39, 42, 240).cumsum()] += 1
    assert re.search(r"near lag (39|40|41)\b", reasons(x))


@pytest.mark.parametrize("rho", [0.0, 0.9])
@pytest.mark.parametrize("pattern", ["scattered", "runs", "weekends", "one gap"])
def test_gaps_neither_fake_nor_hide_dependence(rho, pattern):
    time, draws = np.arange(200_000), np.random.default_rng(1).random(200_000)
    observed = {
        "scattered": draws > 0.4,
        "runs": draws[time // 100] > 0.4,
        "weekends": time % 7 < 5,
        "one gap": abs(time - 100_000) > 50_000,
    }[pattern]
    found = tg.dependence(np.where(observed, path([rho], time.size), np.nan))
    count = observed.sum()
    pairs = sum(rho**lag * (observed[lag:] & observed[:-lag]).sum() for lag in range(1, 200))
    assert found.n_eff == pytest.approx(count**2 / (count + 2 * pairs), rel=0.1)
    assert found.tau == pytest.approx((1 + rho) / (1 - rho), rel=0.1)
    assert (found.n, found.n_missing, found.reliable) == (time.size, time.size - count, True)


def test_a_slower_channel_among_empty_rows_is_explained():
    assert "drop the empty rows" in reasons(np.where(TIME % 4, np.nan, NOISE))


def test_the_most_dependent_channel_decides_and_any_can_be_unreliable():
    slow = path([0.9], TIME.size)
    values = np.stack([NOISE, slow, np.sin(TIME)], axis=1)
    found = tg.dependence(tg.Series(values, names=("fast", "slow", "wave")))
    assert (found.column, found.n_eff) == ("slow", tg.dependence(slow).n_eff)
    assert not found.reliable
    assert found.warnings[0].startswith("Column 'wave': The series has a cycle")


def test_masked_and_nullable_values_are_missing():
    gaps = np.where(TIME < 10, np.nan, NOISE)
    expected = tg.dependence(gaps)
    assert tg.dependence(np.ma.array(NOISE, mask=TIME < 10)) == expected
    assert tg.dependence(pd.Series(gaps).astype("Float64")) == expected


def test_any_tiny_series_gives_finite_figures_or_a_clear_error():
    rng = np.random.default_rng(0)
    for length in rng.integers(2, 130, 300):
        x = rng.choice([0, 1, np.nan, 1e9], length, p=rng.dirichlet(np.ones(4) / 2))
        x[rng.choice(length, 2, replace=False)] = 0, 1
        found = tg.dependence(x)
        assert 0 < found.interval[0] <= found.n_eff <= found.interval[1] < np.inf
        assert 0 < found.tau < np.inf


@pytest.mark.parametrize(
    ("x", "message"),
    [
        ([], "not be empty"),
        ([1.0], "too short"),
        ([np.nan] * 5, "0 of the 2 values"),
        ([0, 1, np.inf], "infinite at index 2"),
        ("data.csv", "tg.read"),
        ([1j, 2], "real numbers"),
        ([[1, 2], [3]], "real numbers"),
        (np.zeros((4, 2, 2)), "shape"),
        (NOISE.reshape(2, -1), "transpose"),
    ],
)
def test_bad_input_is_refused(x, message):
    with pytest.raises(tg.DataError, match=message):
        tg.dependence(x)


@pytest.mark.parametrize("stride", [1, 2, 4, 8, 16])
@pytest.mark.parametrize("share", [1, 0.8])
def test_an_ecg_is_a_cycle_however_it_is_cut(real_data, stride, share):
    lead = tg.read(real_data / "wfdb/100", column="MLII")
    x = np.asarray(dataclasses.replace(lead, stride=stride))
    lag = re.findall(r"cycle.*near lag (\d+)", reasons(x[: int(share * len(x))]))[0]
    assert int(lag) * stride == pytest.approx(287, abs=stride)


def test_interest_rates_are_a_random_walk(real_data):
    assert "random walk" in reasons(tg.read(real_data / "csv/fred_DGS10_dot.csv", column="DGS10"))


@pytest.mark.parametrize("length", [500, 1000, 2000])
def test_short_differenced_noise_is_never_reliable(length):
    paths = (np.diff(path([0.0], length, seed)) for seed in range(40))
    assert not any(tg.dependence(x).reliable for x in paths)


def test_the_period_of_a_slow_cycle_is_found_between_frequencies():
    period = re.findall(r"every ([\d,]+) rows", reasons(np.sin(2 * np.pi * TIME / 2330) + NOISE))[0]
    assert int(period.replace(",", "")) == pytest.approx(2330, rel=0.02)


@pytest.mark.slow
def test_added_noise_does_not_bias_the_estimate():
    paths = (
        path([0.9], 20_000, seed) * np.sqrt(0.19) + path([0.0], 20_000, 100 + seed)
        for seed in range(100)
    )
    errors = np.array([tg.dependence(x).n_eff / 2000 - 1 for x in paths])  # tau is (19 + 1) / 2
    assert abs(errors.mean()) < 4 * errors.std() / np.sqrt(errors.size)


def test_columns_that_share_a_cause_share_a_warning():
    noise = np.random.default_rng(0).normal(size=(4000, 9))
    noise[:, 1:8] += 3 * np.sin(2 * np.pi * np.arange(4000) / 40)[:, None]
    noise[1234, 8] = 1e4
    cycle, spike = tg.dependence(noise).warnings
    assert (cycle.code, cycle.figures["columns"]) == (tg.Cause.CYCLE, list("1234567"))
    assert cycle.figures["period"] == pytest.approx(40, abs=1)
    assert cycle.endswith("affects '2', '3', '4', '5', '6' and 1 more.")
    assert (spike.code, spike.figures["columns"]) == (tg.Cause.SPIKE, ["8"])
    assert spike.figures["index"] == 1234
