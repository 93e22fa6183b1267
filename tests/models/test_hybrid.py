"""Centred ridge and hybrids, against NumPy and against their own parts."""

import dataclasses

import chex
import flax.linen as nn
import jax
import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from sweep_tools import assert_same, programs

import tempgen_jax as tg
from tempgen_jax.models import kind, settings, with_settings
from tempgen_jax.sweeps._engine import programs as engine

pytestmark = pytest.mark.filterwarnings("ignore::tempgen_jax.TempgenWarning")

KEY, LAGS, LEADS = jax.random.key(0), 8, (1, 3)
WALK = np.random.default_rng(0).normal(size=(600, 2)).cumsum(axis=0).astype(np.float32) / 10
RIDGE, TCN = tg.Ridge(LAGS, 0.5, centre=True), tg.TCN(depth=1, width=16, kernel_size=3)
TRAINING = tg.Training(steps=30, chunk=64, learning_rate=0.01, horizon=LEADS, validation_size=100)


def centred_ridge(channels, own, bias):
    """Forecasts from each window of `channels`, a list of series that share one map."""
    windows = np.concatenate([sliding_window_view(x, LAGS, 0) for x in channels]).astype(float)
    mean = windows.mean(axis=2)
    design = (windows - mean[..., None]).reshape(len(windows), -1)
    design = np.c_[design, np.full(len(design), float(bias))]
    known = np.tile(np.arange(len(WALK) - LAGS + 1) < len(WALK) - LAGS - 2, len(channels))
    ahead = np.concatenate([np.stack([x[LAGS:-2], x[LAGS + 2 :]], 1) for x in channels])[..., own]
    wanted = (ahead - mean[known][:, None, own]).reshape(len(ahead), -1)
    rows = np.r_[design[known], 0.5**0.5 * np.eye(design.shape[1])[:-1]]
    weights = np.linalg.lstsq(rows, np.pad(wanted, ((0, design.shape[1] - 1), (0, 0))))[0]
    return (design @ weights).reshape(len(design), 2, -1) + mean[:, None, own]


@pytest.mark.parametrize("bias", [False, True])
@pytest.mark.parametrize("how", ["together", "apart", "covariate"])
def test_centred_ridge_is_numpys(how, bias):
    model, values = dataclasses.replace(RIDGE, bias=bias), WALK
    if how == "apart":
        model, each = tg.PerChannel(model), centred_ridge([WALK[:, :1], WALK[:, 1:]], [0], bias)
        expected = np.concatenate(np.split(each, 2), axis=-1)
    elif how == "covariate":
        values = tg.Series(WALK, names=("a", "b"), target="b", scaling="none")
        expected = centred_ridge([WALK], [1], bias)
    else:
        expected = centred_ridge([WALK], [0, 1], bias)
    params = tg.fit(KEY, model, values, tg.Training(horizon=LEADS)).params
    np.testing.assert_allclose(tg.predict(model, params, values, LEADS), expected, atol=2e-4)


class Own(nn.Module):
    receptive_field = 1

    @nn.compact
    def __call__(self, x):
        return nn.DenseGeneral((2, x.shape[1]))(x)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("linear", "network", "wrap"),
    [
        (RIDGE, TCN, tg.PerChannel),
        (tg.PerChannel(RIDGE), dataclasses.replace(TCN, weight_init="he"), lambda x: x),
        (tg.Naive(LAGS), Own(), lambda x: x),
    ],
)
def test_training_that_only_harms_leaves_the_first_part(linear, network, wrap):
    model, harmful = (
        wrap(tg.Hybrid(linear, network)),
        dataclasses.replace(TRAINING, learning_rate=3),
    )
    fitted, alone = (tg.fit(KEY, x, WALK, harmful) for x in (model, wrap(linear)))
    assert fitted.kept_step == 0 and fitted.curve["validation_loss"][-1] > alone.validation_loss
    assert float(fitted.validation_loss) == pytest.approx(float(alone.validation_loss), rel=1e-4)
    found = (
        tg.predict(*x, WALK, LEADS) for x in ((model, fitted.params), (wrap(linear), alone.params))
    )
    np.testing.assert_allclose(*found, atol=1e-4)


@pytest.mark.slow
def test_the_network_learns_what_ridge_leaves_and_ridge_stays():
    noise, x = np.random.default_rng(1).normal(0, 0.3, 4000), np.zeros(4000, np.float32)
    for t in range(2, len(x)):
        x[t] = 0.8 - 0.9 * abs(x[t - 1]) + noise[t]
    training = tg.Training(steps=300, learning_rate=0.01, weight_decay=0.1, validation_size=500)
    model = tg.Hybrid(tg.Ridge(3, bias=True), dataclasses.replace(TCN, bias=True))
    fitted, ridge = (tg.fit(KEY, each, x, training) for each in (model, model.linear))
    chex.assert_trees_all_close(
        fitted.params["params"]["linear"], ridge.params["params"], atol=1e-6
    )
    assert fitted.validation_loss < 0.09 * 1.15 < ridge.validation_loss  # 0.09 is the noise
    own = {"params": fitted.params["params"]["network"]}
    assert tg.norms(model, fitted.params).l21_sum == tg.norms(model.network, own).l21_sum


def test_beside_a_centred_ridge_it_is_causal_and_follows_the_level():
    model = tg.Hybrid(tg.Ridge(LAGS, centre=True), dataclasses.replace(TCN, weight_init="he"))
    params = model.init(KEY, WALK)
    params["params"]["linear"] = tg.fit(KEY, model.linear, WALK).params["params"]
    tg.check_causality(model, values=WALK, params=params)
    before, after = (tg.predict(model, params, x) for x in (WALK, WALK + 50))
    np.testing.assert_allclose(after - 50, before, atol=1e-3)
    np.testing.assert_allclose(model.apply(params, WALK)[LAGS - 1 :], before, atol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("layout", ["grouped", "pooled"])
def test_a_sweep_solves_once_and_its_store_holds_whole_weights(layout, tmp_path, monkeypatch):
    solves, run = [], engine.Programs._run

    def counting(self, device, name, *args, **options):
        solves.extend([name] * (name == "reduce" and device is not None))
        return run(self, device, name, *args, **options)

    monkeypatch.setattr(engine.Programs, "_run", counting)
    series, model = tg.Series(WALK), tg.PerChannel(tg.Hybrid(RIDGE, TCN))
    over = {"penalty": [0.5, 50], "dropout": [0.0, 0.1]}
    with programs() as seen:
        results = tg.sweep(series, model, TRAINING, over, 2, store=tmp_path, layout=layout)
    assert len(solves) == 1 == len(seen["steps"]) and results.info["kernel"].startswith("native")
    assert_same(tg.load(tmp_path).table, results.table)
    train = tg.split(series, LAGS, LEADS, 100).as_series("train")
    ridge = tg.fit(KEY, tg.PerChannel(RIDGE), train, tg.Training(horizon=LEADS)).params["params"]
    for weights in (tg.load(tmp_path).weights(0), results.weights(0, initial=True)):
        chex.assert_trees_all_close(weights["params"]["linear"], ridge, atol=1e-4)
    errors = results.forecasts(0).eval("(forecast - actual) ** 2").mean()
    assert errors > 0 and results.table["test_loss"].nunique() > 2


def test_settings_kinds_and_refusals():
    model = tg.Hybrid(RIDGE, tg.MLP(4))
    assert kind(tg.PerChannel(model)) == "PerChannel(Hybrid(Ridge, MLP))"
    assert {"lags", "inner_lags", "centre", "depth"} <= {x.name for x in settings(model)}
    changed = with_settings(model, {"lags": 5, "inner_lags": 2, "inner_bias": True})
    assert (changed.linear.lags, changed.network.lags, changed.network.bias) == (5, 2, True)
    for parts in ((TCN, RIDGE), (RIDGE, RIDGE), (RIDGE, model)):
        with pytest.raises(tg.SettingsError, match="solved and then one that is trained"):
            tg.Hybrid(*parts)
    with pytest.raises(tg.SettingsError, match="same outputs"):
        tg.fit(KEY, tg.Hybrid(RIDGE, tg.TCN(1, outputs=1)), WALK)
    hidden = tg.Series(WALK, names=("a", "b"), target="b", exclude="b", scaling="none")
    with pytest.raises(tg.SettingsError, match="not among the inputs"):
        tg.fit(KEY, RIDGE, hidden)


@pytest.mark.slow
def test_the_bounds_that_cover_it():
    model, x = tg.Hybrid(tg.Ridge(4, centre=True), TCN), tg.AR1().sample(KEY, 3000)
    params, mixing = tg.fit(KEY, model, x[:1000], tg.Training(steps=5)).params, tg.AR1()
    assert 0 < tg.certify(x[1500:], model=model, params=params, mixing=mixing).value < 1
    assert tg.bound("counting", model, params, x[:1000], mixing=mixing).value > 0
    with pytest.raises(tg.NotCovered, match="built-in"):
        tg.bound("path", model, params, x[:1000], mixing=mixing)
