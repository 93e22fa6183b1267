"""A `Series` as the source of a sweep."""

import dataclasses

import jax
import numpy as np
import pytest
from scipy.signal import lfilter
from sweep_tools import LINEAR

import tempgen_jax as tg
from tempgen_jax.sweeps._design.cells import resolve

TRAINING = tg.Training(steps=100, chunk=128, learning_rate=0.03, validation_size=None)


@pytest.fixture(scope="module")
def values():
    x = 50 + 7 * lfilter([1], [1, -0.7], np.random.default_rng(1).normal(size=5000))
    x[[10, 700, 701, 2000, 4500]] = np.nan
    return x


@pytest.mark.slow
def test_losses_equal_brute_force_over_complete_windows(values):
    results = tg.sweep(tg.Series(values), LINEAR, TRAINING, {"n": 1500}, seeds=3)
    z = (values - np.nanmean(values[:3900])) / np.nanstd(values[:3900])

    def windows(rows):
        every = np.lib.stride_tricks.sliding_window_view(rows, 5)
        return every[~np.isnan(every).any(axis=1)]

    for row in results.table.itertuples():
        train, test = windows(z[row.train_start : row.train_stop]), windows(z[4000:])
        w = np.append(-results.weights(row)["params"]["readout"]["kernel"].ravel(), 1)
        assert len(train) == 1500 and row.train_stop <= 3900
        assert row.train_loss == pytest.approx(np.mean((train @ w) ** 2), rel=1e-4)
        assert row.test_loss == pytest.approx(np.mean((test @ w) ** 2), rel=1e-4)
        assert row.persistence_loss == pytest.approx(np.mean(np.diff(test)[:, -1] ** 2), rel=1e-4)
        assert "estimated" in row.bound_note and np.isnan(row.gap_cv)
    assert results.table["train_start"].nunique() == 3


def test_test_rows_cannot_reach_the_weights(values):
    changed = np.concatenate([values[:3900], values[3900:] * 1000])
    a, b = (tg.sweep(tg.Series(x), LINEAR, TRAINING, {"n_eff": 250}, 1) for x in (values, changed))
    jax.tree.map(np.testing.assert_array_equal, a.weights(0), b.weights(0))
    assert b.table["test_loss"][0] > 1000 * a.table["test_loss"][0]


@pytest.mark.slow
def test_n_eff_is_matched_on_the_thinned_training_rows(values):
    table = tg.sweep(tg.Series(values), LINEAR, TRAINING, {"stride": [1, 2], "n_eff": 250}, 1).table
    taus = [tg.dependence(values[:3900:stride]).tau for stride in (1, 2)]
    assert table["n"].tolist() == pytest.approx([250 * tau for tau in taus], abs=1)


@pytest.mark.slow
def test_without_a_size_every_target_trains(values):
    assert tg.sweep(tg.Series(values[:600]), LINEAR, TRAINING, seeds=1).table["n"][0] == 468 - 4 - 5


@pytest.mark.slow
def test_matching_on_an_unreliable_n_eff_warns():
    series = tg.Series(np.sin(np.arange(600) / 3) + np.random.default_rng(0).normal(0, 0.1, 600))
    with pytest.warns(tg.TempgenWarning, match="N_eff of x is unreliable"):
        results = tg.sweep(series, LINEAR, TRAINING, {"n_eff": 1000}, 1)
    assert any("unreliable" in text for text in results.warnings)


def test_a_store_refuses_other_data_but_not_another_name(values, tmp_path):
    series = tg.Series(values)
    arguments = (LINEAR, TRAINING, {"n": 1500}, 3)
    tg.sweep(series, *arguments, store=tmp_path)
    assert (
        tg.plan(dataclasses.replace(series, names=("y",)), *arguments, store=tmp_path).remaining
        == 0
    )
    with pytest.raises(tg.StoreError, match="other data"):
        tg.sweep(tg.Series(np.append(values[:-1], 0)), *arguments, store=tmp_path)


@pytest.mark.slow
def test_filled_rows_are_not_scored_and_preprocessing_names_the_trial(values):
    over = {"preprocess": [(), ["fill:2"]], "n": 3800}
    results = tg.sweep(tg.Series(values), LINEAR, TRAINING, over, seeds=1)
    row, z = results.table.iloc[1], (values - np.nanmean(values[:3900])) / np.nanstd(values[:3900])
    held = np.where(np.arange(5000) == 4500, z[4499], z)
    errors = np.delete(np.diff(held[4003:]), 4500 - 4004)
    assert row.persistence_loss == pytest.approx(np.mean(errors**2), rel=2e-3)
    assert np.isfinite(values[row.train_start + 4 : row.train_stop]).sum() == 3800
    assert results.table["trial"].nunique() == 2 and "fill:2" in row.preprocess


def test_a_test_record_cannot_reach_the_weights(values):
    def sweep(factor):
        records = [values[:2000], values[2000:3899], factor * values[4000:]]
        series = tg.Series.join(
            tg.Series(x, rate=1, preprocess="bandpass:0.01,0.3") for x in records
        )
        return tg.sweep(series, LINEAR, TRAINING, seeds=1)

    a, b = sweep(1), sweep(1000)
    jax.tree.map(np.testing.assert_array_equal, a.weights(0), b.weights(0))
    assert (a.table["train_stop"][0], a.table["n"][0]) == (3899, 3899 - 4 - 5 - 6 - 5)
    assert b.table["test_loss"][0] > 1000 * a.table["test_loss"][0]


def test_a_short_buffer_is_named_only_if_tau_can_be_trusted():
    noise = np.random.default_rng(0).normal(size=20_000)
    steady, walk = (
        resolve(tg.Series(lfilter([1], [1, -rho], noise), buffer=2), LINEAR, None, {}, 1).warnings
        for rho in (0.8, 1)
    )
    assert len(steady) == 1 and "Raise Series.buffer" in steady[0]
    assert walk == []
