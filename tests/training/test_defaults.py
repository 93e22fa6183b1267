"""With no settings, models learn, and what cannot be right is refused."""

import dataclasses
import warnings

import chex
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import tempgen_jax as tg

KEY = jax.random.key(1)
SMALL = tg.TCN(depth=2, width=8)


def path(rho, length, seed=0):
    return np.asarray(tg.AR1(rho=rho).sample(jax.random.key(seed), length))


def fit_and_causes(*args):
    with warnings.catch_warnings(record=True, action="always") as caught:
        fitted = tg.fit(KEY, *args)
    return fitted, [w.message.caveat for w in caught if w.category is tg.TempgenWarning]


@pytest.mark.slow
def test_linear_is_least_squares_in_any_units():
    fit = jax.jit(lambda x: tg.fit(KEY, tg.Linear(lags=1), x).params["params"]["readout"]["kernel"])
    for x in [*(path(rho, 1000) for rho in (-0.95, 0.2, 0.8)), 400 + path(0.9, 1000)]:
        assert fit(x).item() == pytest.approx(np.linalg.lstsq(x[:-1], x[1:])[0].item(), abs=0.03)


@pytest.mark.slow
def test_linear_reaches_large_weights_and_does_not_interpolate_a_short_series():
    x = tg.AR([1.5, -0.7]).sample(jax.random.key(0), 5000)
    kernel = tg.fit(KEY, tg.Linear(lags=2), x).params["params"]["readout"]["kernel"]
    np.testing.assert_allclose(kernel.ravel(), [-0.7, 1.5], atol=0.045)  # 4 standard errors
    model, fresh = tg.Linear(lags=32), path(0.0, 5000, seed=1)
    params = fit_and_causes(model, path(0.0, 76))[0].params  # 33 training targets
    assert np.mean((tg.predict(model, params, fresh[:-1]) - fresh[32:]) ** 2) < 1.5


@pytest.mark.slow
@pytest.mark.parametrize("depth", [2, 8])
def test_a_default_tcn_comes_near_the_bayes_risk(depth, optimised):
    over = {"rho": [0.2, 0.8], "n": [1000, 5000]}
    table = tg.sweep(tg.AR1(), tg.TCN(depth=depth), over=over).table
    ratio = (table["test_loss"] / table["best_loss"]).groupby([table["n"], table["rho"]]).mean()
    assert ratio[1000].max() < 1.1 and ratio[5000].max() < 1.03
    assert set(table["steps"]) == {1000}


def test_a_default_trial_takes_the_longer_of_20_epochs_and_1000_steps():
    assert [tg.Training().steps_for(n) for n in (1, 25_600, 51_200)] == [1000, 1000, 2000]
    assert tg.Training(epochs=20).steps_for(1000) == 40


@pytest.mark.slow
@pytest.mark.parametrize("layout", ["grouped", "pooled"])
def test_the_start_is_kept_when_every_step_does_harm(layout):
    training = tg.Training(steps=40, optimizer=lambda rate: optax.sgd(-rate), test_size=2000)
    model = tg.Linear(lags=1, weight_init="identity")
    with pytest.warns(tg.TempgenWarning) as caught:
        results = tg.sweep(tg.AR1(rho=0.8), model, training, {"n": 600}, 2, layout=layout)
    assert [w.message.caveat.code for w in caught] == [tg.Cause.NOT_LEARNT]
    assert results.table["kept_step"].tolist() == [0, 0]
    assert not results.weights(0)["params"]["readout"]["kernel"].any()
    first = results.curves.groupby("trial", sort=False).first()
    assert first["step"].tolist() == [0, 0]
    np.testing.assert_allclose(first["validation_loss"], results.table["validation_loss"], 1e-5)


@pytest.mark.slow
def test_a_series_too_short_to_validate_trains_says_so_and_is_the_same_under_jit():
    x = np.full((400, 1), np.nan, np.float32)  # under jit its length promises more
    x[:40] = path(0.8, 40)
    fitted, said = fit_and_causes(SMALL, x)
    assert said[0].code is tg.Cause.NO_VALIDATION and said[0].figures == {"n": 27}
    assert fitted.validation_loss is None and fitted.train_loss < 0.8 * np.mean(x[13:40] ** 2)
    traced = jax.jit(lambda x: tg.fit(KEY, SMALL, x))(x)
    chex.assert_trees_all_close(traced.params, fitted.params, atol=1e-3)


@pytest.mark.slow
def test_overfitting_is_named():
    training = tg.Training(steps=600, learning_rate=0.01, keep="last", validation_size=500)
    (caveat,) = fit_and_causes(tg.MLP(lags=16), path(0.5, 600), training)[1]
    assert caveat.code is tg.Cause.OVERFITTED and "early stopping" in caveat
    assert "more steps" not in caveat and caveat.figures["train_loss"] < 0.1


def test_a_copy_of_fitted_keeps_every_attribute():
    fitted = tg.Fitted({}, *jnp.arange(6.0), {"step": jnp.ones(2)}, {"train_mae": jnp.ones(())})
    for copy in (dataclasses.replace(fitted, n=fitted.n), jax.tree.map(lambda x: x, fitted)):
        assert (copy.validation_loss, copy.kept_step, copy.metrics) == (4, 5, {"train_mae": 1})


def test_a_series_that_asks_for_a_scaling_is_refused():
    series = tg.Series(400 + path(0.8, 300))
    for call in (tg.fit, tg.fit_online):
        with pytest.raises(tg.SettingsError, match=r'as_series\("train"\)'):
            call(KEY, SMALL, series, **({} if call is tg.fit else {"delay": 1}))
    with pytest.raises(tg.SettingsError, match='scaling="none"'):
        tg.predict(tg.Naive(), {}, series)


@pytest.mark.slow
def test_the_line_in_that_refusal_gives_a_sweeps_forecasts():
    values = np.c_[3 * path(0.5, 900, seed=1), 400 + 10 * path(0.8, 900)]
    series, model = tg.Series(values, ("rain", "co2"), target="co2"), tg.Ridge(3)
    results, parts = tg.sweep(series, model, seeds=1), tg.split(series)
    made = parts.restore(tg.predict(model, results.weights(0), parts.as_series("test")))
    np.testing.assert_allclose(made[:-1, 0], results.forecasts(0)["forecast"], rtol=1e-6)
    assert np.mean((made[:-1, 0] - values[723:, 1]) ** 2) < 50  # the Bayes risk is 36


@pytest.mark.slow
def test_a_classification_loss_makes_labels_in_fit_and_predict():
    x = path(0.0, 2000)[:, 0]
    columns = np.c_[x, np.digitize(x, [-0.5, 0.5])]
    series = tg.Series(columns, ("x", "y"), target="y", exclude="y", scaling="none")
    model = tg.Linear(lags=1, bias=True)
    fitted = tg.fit(KEY, model, series, tg.Training(horizon=0, loss="cross_entropy"))
    assert np.mean(tg.predict(model, fitted.params, series, 0).argmax(1) == columns[:, 1]) > 0.85


@pytest.mark.slow
def test_fit_refuses_a_module_that_reads_its_target():
    class Peeks(nn.Module):
        receptive_field: int = 3

        @nn.compact
        def __call__(self, x):
            return nn.Conv(1, (3,), padding="SAME")(x)

    for fit in (tg.fit, jax.jit(tg.fit, static_argnums=1)):
        with pytest.raises(tg.SettingsError, match="not causal"):
            fit(KEY, Peeks(), path(0.5, 300))


def test_a_penalty_acts_though_the_start_validates_best():
    values = path(0.8, 2000)
    fitted, _ = fit_and_causes(tg.Linear(lags=1), values, tg.Training(norm_penalty=0.6))
    x, y = values.ravel()[-251:-1], values.ravel()[-250:]  # the validation set
    lasso = (np.mean(x * y) - 0.3) / np.mean(x * x)
    assert fitted.params["params"]["readout"]["kernel"].item() == pytest.approx(lasso, abs=0.02)


@pytest.mark.slow
def test_networks_that_feed_each_other_learn():
    class Chain(nn.Module):
        receptive_field = 9

        @nn.compact
        def __call__(self, x):
            return tg.TCN(depth=1, width=8)(tg.TCN(depth=1, width=8)(x))

    fitted, said = fit_and_causes(Chain(), path(0.8, 2000))
    assert not said and fitted.train_loss < 1.15 * 0.36
