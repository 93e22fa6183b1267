"""What results offer beyond the table, against arithmetic on the data."""

import dataclasses

import chex
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd
import pytest
from scipy.signal import lfilter
from sweep_tools import LINEAR, MODEL, TRAINING, assert_same

import tempgen_jax as tg
from tempgen_jax.sweeps._caveats import caveats_of

RANDOM = np.random.default_rng(0)
VALUES = lfilter([1], [1, -0.8], RANDOM.normal(size=(1500, 3)), axis=0) * [1, 20, 3] + [0, 500, -7]
VALUES[[40, 1400], 1] = np.nan
TIMES = np.datetime64("2020-01-01T00") + np.arange(1500)
SERIES = tg.Series(VALUES, ("a", "b", "c"), times=TIMES, target=["c", "b"])
LEADS = tg.Training(horizon=[1, 2, 5], validation_size=100)
VALIDATED = dataclasses.replace(TRAINING, validation_size=200, checks=4, keep="best")


@pytest.fixture(scope="module")
def ridge(tmp_path_factory):
    store, over = tmp_path_factory.mktemp("ridge"), {"penalty": [1e5, 0.1, 1e3], "n": [300, 600]}
    with pytest.warns(tg.TempgenWarning, match="loses to repeating the last value in"):
        return tg.sweep(SERIES, tg.Ridge(4), LEADS, over, 2, store=store, metrics="mae"), store


@pytest.mark.slow
def test_forecasts_are_in_the_datas_units_and_times(ridge):
    results, row = ridge[0], ridge[0].table.iloc[5]
    made = results.forecasts(row)
    assert list(made) == ["origin", "lead", "channel", "actual", "forecast"]
    ahead = np.searchsorted(TIMES, made["origin"]) + made["lead"]
    column = made["channel"].map({"b": 1, "c": 2})
    np.testing.assert_allclose(made["actual"], VALUES[ahead, column], rtol=1e-5, atol=1e-5)
    assert made["origin"].min() == TIMES[1203] and made["origin"].nunique() == 300 - 8 - 9

    scale = tg.split(SERIES, 4, LEADS.horizon, 100).scale
    error = (made["forecast"] - made["actual"]) / scale[column]
    by = error.groupby([made["lead"], made["channel"]])
    errors = results.errors.query("trial == @row.trial").set_index(["lead", "channel"]).sort_index()
    np.testing.assert_allclose(errors["mse"], by.apply(lambda e: (e**2).mean()), rtol=1e-4)
    np.testing.assert_allclose(errors["mae"], by.apply(lambda e: e.abs().mean()), rtol=1e-4)
    assert (row.test_loss, row.test_mae) == pytest.approx(
        (2 * (error**2).mean(), error.abs().mean()), 1e-4
    )
    last = (VALUES[ahead - made["lead"], column] - made["actual"]) / scale[column]
    assert row.persistence_loss == pytest.approx(2 * (last**2).mean(), rel=1e-4)


def test_after_load_everything_but_forecasts_works(ridge):
    results, loaded = ridge[0], tg.load(ridge[1])
    pd.testing.assert_frame_equal(loaded.errors, results.errors)
    assert_same(loaded.best("penalty").table, results.best("penalty").table)
    assert loaded.curves.empty and loaded.warnings == results.warnings
    with pytest.raises(tg.StoreError, match="needs the data and the model"):
        loaded.forecasts(0)


def test_best_follows_validation_and_never_the_test_loss(ridge):
    results = tg.load(ridge[1])
    for columns in results._store.columns.values():
        columns["test_loss"] = -columns["validation_loss"]
    means = results.table.groupby(["n", "penalty"])["validation_loss"].mean().unstack()
    best = results.best(over="penalty").table
    assert best["penalty"].tolist() == means.idxmin(axis=1).repeat(2).tolist() == [0.1] * 4
    with pytest.raises(tg.SettingsError, match="Unknown axis 'test_loss'"):
        results.best("test_loss")


def test_penalties_and_validation_sizes_share_a_program():
    over = {"penalty": [0, 1], "validation_size": [50, 80], "n": 300}
    assert tg.plan(SERIES, tg.Ridge(4), LEADS, over).programs == 1


@pytest.mark.slow
def test_curves_and_kept_weights_are_the_same_in_both_layouts():
    model = dataclasses.replace(MODEL, weight_init="identity")
    over = {"depth": 1, "n": [150, 900], "rho": 0.8}
    grouped = tg.sweep(tg.AR1(), model, VALIDATED, over, 2, layout="grouped")
    fused = tg.sweep(tg.AR1(), model, VALIDATED, over | {"depth": [1, 2]}, 2, layout="fused")
    curves = grouped.curves
    assert_same(grouped.table, fused.table.query("depth == 1"), 1e-4)
    pd.testing.assert_frame_equal(curves, fused.curves[: len(curves)], rtol=1e-4)
    lowest = curves.loc[curves.groupby("trial", sort=False)["validation_loss"].idxmin()]
    np.testing.assert_allclose(
        grouped.table[["kept_step", "validation_loss"]],
        lowest[["step", "validation_loss"]],
        rtol=1e-4,
    )
    assert curves["step"][:5].tolist() == [0, 2, 3, 5, 6]
    with pytest.raises(tg.SettingsError, match="The source changes along rho"):
        tg.sweep(tg.AR1(), model, VALIDATED, over | {"rho": [0.2, 0.8]}, 1).best("rho")


@pytest.mark.slow
def test_validating_changes_no_training_on_a_process():
    plain = tg.sweep(tg.AR1(), LINEAR, TRAINING, {"n": 900}, 2)
    watched = tg.sweep(tg.AR1(), LINEAR, dataclasses.replace(VALIDATED, keep="last"), {"n": 900}, 2)
    np.testing.assert_allclose(
        *(r.table[["train_loss", "test_loss"]] for r in (plain, watched)), rtol=1e-5
    )
    made = watched.forecasts(1)
    assert ((made["forecast"] - made["actual"]) ** 2).mean() == pytest.approx(
        plain.table["test_loss"][1], 1e-4
    )
    with pytest.raises(tg.SettingsError, match="never by a test column"):
        plain.best("n")


@pytest.mark.slow
def test_a_collapsed_model_is_named_and_a_sound_one_is_not():
    over = {"n": 900, "steps": 200, "learning_rate": [0.01, 10]}
    with pytest.warns(tg.TempgenWarning, match="collapsed to a constant .* learning_rate=10"):
        results = tg.sweep(tg.AR1(), MODEL, TRAINING, over, 2)
    assert [caveat.code for caveat in results.warnings] == [tg.Cause.COLLAPSED]
    assert results.table["output_spread"][:2].between(0.3, 0.7).all()  # it is rho at best
    assert not tg.sweep(tg.AR1(), MODEL, TRAINING, over | {"learning_rate": 0.01}, 2).warnings


@pytest.mark.slow
def test_a_panel_is_classified_from_covariates_alone():
    x = RANDOM.normal(size=(20, 50, 2))
    labels = np.digitize(np.roll(x[..., :1], 1, axis=1), [-0.5, 0.5])
    panel = tg.Series(
        np.concatenate([labels, 100 * x], -1), ("y", "a", "b"), target="y", exclude="y"
    )
    training = tg.Training(
        300, chunk=800, learning_rate=0.1, horizon=0, loss="cross_entropy", validation_size=None
    )
    results = tg.sweep(panel, tg.Linear(2, bias=True), training, seeds=1, metrics="accuracy")
    row, made = results.table.iloc[0], results.forecasts(0)
    assert row.n == 16 * 49 and row.test_accuracy > 0.95 and np.isnan(row.persistence_loss)
    assert row.test_accuracy == pytest.approx((made["actual"] == made["forecast"]).mean())
    assert made["actual"].tolist() == labels[16:, 1:].ravel().tolist()
    shares = np.bincount(labels[:16, 1:].ravel()) / row.n
    assert row.mean_loss == pytest.approx(-np.log(shares[labels[16:, 1:]]).mean(), rel=1e-4)


class Echo(tg.Process):
    share: float = 0.5

    def sample(self, key, length):
        noise = jax.random.normal(key, (length + 1,))
        return noise[1:] + self.share * noise[:-1]


@pytest.mark.slow
def test_a_users_process_has_traced_axes_and_invents_nothing():
    over = {"share": [0.0, 0.5, 1.0], "n": 4000}
    with pytest.warns(tg.TempgenWarning, match="Echo has no best_predictor or tau"):
        table = tg.sweep(Echo(), tg.Ridge(1), tg.Training(test_size=4000), over, 4).table
    assert tg.plan(Echo(), tg.Ridge(1), over=over).programs == 1
    assert table[["n_eff", "best_loss", "excess_risk", "gap_bound"]].isna().all(axis=None)
    assert "no envelope" in table["bound_note"][0]
    variance = 1 + table["share"] ** 2
    ratio = table["test_loss"] / (variance - table["share"] ** 2 / variance)
    assert abs(ratio - 1).max() < 4 * np.sqrt(2.5 / 4000)


class Peeks(nn.Module):
    receptive_field: int = 3
    keep: float = 1.0

    @nn.compact
    def __call__(self, x):
        return nn.Conv(1, (3,))(x)


class Standardised(tg.Process):
    def sample(self, key, length):
        x = jax.random.normal(key, (length,))
        return x - x.mean()


@pytest.mark.parametrize("call", [tg.plan, tg.sweep])
@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"loss": lambda p, t: jnp.mean((p - t) ** 2)}, r"loss returns the shape \(\)"),
        ({"loss": lambda p, t: np.abs(p - t).astype(float) + np.asarray(p)}, "able to trace"),
        ({"loss": lambda error: error**2}, "loss fails on a prediction"),
        ({"loss": lambda p, t: p > t}, "no gradient"),
        ({"loss": "cross_entropy"}, "is for classes"),
        ({"loss": optax.sigmoid_binary_cross_entropy, "source": SERIES}, "is scaled like one"),
        ({"schedule": lambda at: 1 if at < 0.5 else 0}, "able to trace"),
        ({"schedule": lambda at: jnp.ones(2)}, "schedule returns the shape"),
        ({"schedule": optax.cosine_decay_schedule(1.0, 500)}, "counts steps"),
        ({"optimizer": lambda rate: rate}, "optimizer returns"),
        ({"optimizer": optax.adam(0.1), "learning_rate": 0.5}, "its own step size"),
        ({"metrics": {"m": lambda p, t: (p - t).T}}, "metric 'm' returns the shape"),
        ({"metrics": {"loss": "mae"}}, "column train_loss"),
        ({"metrics": "maee"}, "Did you mean 'mae'"),
        ({"keep": "best", "validation_size": None}, "Leave validation_size"),
        ({"horizon": 0}, "shown the answer"),
        ({"validation_size": 1190, "source": SERIES}, "too short for a validation_size"),
        ({"model": Peeks(), "over": {"n": 99, "keep": [0.5]}}, "ambiguous"),
        ({"model": Peeks(), "over": {"n": 99, "model.keep": [0.5]}}, "not causal"),
        ({"model": Peeks(), "horizon": [1, 2]}, r"\(time, leads, outputs\)"),
        ({"source": Echo(), "over": {"n_eff": 99}}, "Echo has no tau"),
        ({"source": Standardised()}, "longer path"),
    ],
)
def test_bad_code_gets_one_error_before_anything_is_trained(call, changes, message, tmp_path):
    arguments = {"source": tg.AR1(), "model": LINEAR, "over": {"n": 99}, "metrics": None}
    training = tg.Training(**{k: v for k, v in changes.items() if k not in arguments})
    arguments |= {k: v for k, v in changes.items() if k in arguments}
    with pytest.raises(tg.TempgenError, match=message):
        call(training=training, store=tmp_path, **arguments)
    assert not (tmp_path / "manifest.json").exists()


@pytest.mark.parametrize(
    ("train", "validation", "test", "cause"),
    [
        (0.014, np.nan, 0.977, "overfitted"),
        (0.014, 0.9, 0.977, "overfitted"),
        (0.262, 0.49, 0.514, "overfitted"),
        (0.297, np.nan, 0.41, "overfitted"),
        (0.3, 0.35, 0.977, "shifted"),
        (0.9, 0.9, 1.2, "underfitted"),
        (0.3, 0.35, 0.36, None),
    ],
)
def test_the_cause_of_a_poor_loss_is_named_once(train, validation, test, cause):
    row = {"train_loss": train, "validation_loss": validation, "test_loss": test, "steps": 9}
    row |= {"mean_loss": 1.0, "persistence_loss": 0.4, "status": "ok", "trial": "a-0"}
    assert [caveat.code for caveat in caveats_of(pd.DataFrame([row]), [], set())] == [cause] * bool(
        cause
    )


def test_only_the_real_baseline_may_lose_to_the_mean_in_silence():
    lost = tg.sweep(tg.AR1(), LINEAR, TRAINING, {"n": 900, "learning_rate": 0}, 1)
    (cell,) = lost._manifest["cells"]
    for kind, warned in {"Naive": False, "PerChannel(Naive)": False, "NaiveNet": True}.items():
        manifest = lost._manifest | {"cells": [cell | {"model": cell["model"] | {"type": kind}}]}
        assert bool(tg.Results(lost._store, manifest).warnings) == warned


@pytest.mark.slow
@pytest.mark.parametrize("model", [tg.TCN(depth=2, width=4, weight_init="he"), tg.Linear(lags=3)])
def test_initial_weights_are_those_that_a_trial_without_progress_ends_with(model, tmp_path):
    training = tg.Training(steps=3, test_size=100, validation_size=None)
    over = {"n": 300, "learning_rate": [0, 0.01]}
    results = tg.sweep(tg.AR1(), model, training, over, 2, store=tmp_path)
    chex.assert_trees_all_close(results.weights(3, initial=True), results.weights(1), atol=1e-5)
    for other in (results.weights(3), results.weights(2, initial=True)):
        with pytest.raises(AssertionError):
            chex.assert_trees_all_close(results.weights(3, initial=True), other, atol=1e-4)
    with pytest.raises(tg.StoreError, match="initial=True needs the data and the model"):
        tg.load(tmp_path).weights(0, initial=True)
