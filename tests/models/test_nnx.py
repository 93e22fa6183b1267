import functools
import re
import sys

import jax
import numpy as np
import pytest
from flax import nnx, traverse_util

import tempgen_jax as tg
from tempgen_jax import models
from tempgen_jax._windows import Task

KEYS = jax.random.split(jax.random.key(0), 2)
X = np.float32(np.random.default_rng(0).normal(size=(12, 1)))


class Net(nnx.Module):
    def __init__(self, width=4, lags=3, *, rngs):
        self.receptive_field = lags
        self.layers = nnx.Sequential(
            nnx.Conv(1, width, lags, padding="VALID", rngs=rngs),
            nnx.Dropout(0.5, rngs=rngs),
            nnx.Linear(width, 1, rngs=rngs),
        )

    def __call__(self, x):
        return self.layers(x)


@pytest.mark.slow
def test_each_seed_has_its_own_weights_and_they_are_what_is_applied():
    model = models.as_model(Net)
    both = jax.jit(jax.vmap(lambda key: models.initialise(key, model, 1)))(KEYS)
    assert all(type(name) is str for path in traverse_util.flatten_dict(both) for name in path)
    assert np.ptp(both["params"]["layers"]["layers"]["0"]["kernel"], axis=0).all()
    params = jax.tree.map(lambda w: np.asarray(w[0]), both)
    first, last = (params["params"]["layers"]["layers"][i]["kernel"] for i in "02")
    expected = np.lib.stride_tricks.sliding_window_view(X[:, 0], 3) @ first[:, 0] @ last[0:]
    np.testing.assert_allclose(models.predict(model, params, X), expected, atol=1e-5)
    np.testing.assert_allclose(model.rebuild(params)(X), expected, atol=1e-5)
    slopes = jax.jit(jax.grad(lambda p: models.predict(model, p, X).sum()))(params)
    assert all(slope.all() for slope in jax.tree.leaves(slopes))
    with pytest.raises(tg.SettingsError, match="do not fit Net at layers/layers/0"):
        tg.NNX(Net, width=5).rebuild(params)


class Dropped(nnx.Module):
    receptive_field = 1

    def __init__(self, rngs):
        self.drop = nnx.Dropout(0.5, rngs=rngs)

    def __call__(self, x):
        return self.drop(x)


class DroppedByArgument(Dropped):
    def __init__(self, rngs):
        self.drop = nnx.Dropout(0.5)

    def __call__(self, x, rngs):
        return self.drop(x, rngs=rngs)


@pytest.mark.parametrize("factory", [Dropped, DroppedByArgument])
def test_dropout_follows_the_key_and_is_off_in_scoring(factory):
    model, ones = tg.NNX(factory), np.ones((64, 1), np.float32)
    train = jax.vmap(lambda key: models.predict(model, {}, ones, dropout_key=key))
    a, b, again = np.asarray(train(KEYS[np.array([0, 1, 0])]))
    assert set(a.ravel()) == {0, 2} and (a != b).any() and (a == again).all()
    assert (models.predict(model, {}, ones) == 1).all()


@pytest.mark.parametrize(
    "factory",
    [
        lambda r: Net(lags=5, rngs=r),
        lambda *, rngs: Net(lags=5, rngs=rngs),
        functools.partial(Net, lags=5),
    ],
)
def test_functions_of_rngs_are_models(factory):
    assert models.check_model(factory) == 5


def test_keyword_arguments_are_settings():
    model = models.with_settings(tg.PerChannel(tg.NNX(Net, width=2)), {"lags": 7})
    assert [setting[:2] for setting in models.settings(model)] == [("width", 2), ("lags", 7)]
    assert (models.kind(model), model.receptive_field) == ("PerChannel(NNX(Net))", 7)
    assert model == tg.PerChannel(tg.NNX(Net, lags=7, width=2)) and not models.is_ours(model)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "task"),
    [
        (tg.PerChannel(Net), Task(2)),
        (tg.Windowed(tg.NNX(nnx.GRUCell, in_features=2, hidden_features=2), 4), Task(2, (1, 2))),
        (tg.Windowed(lambda rngs: nnx.RNN(nnx.LSTMCell(2, 3, rngs=rngs)), 4), Task(2)),
    ],
)
def test_wrappers_take_nnx_modules(model, task):
    tg.check_causality(model, task)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Net(rngs=nnx.Rngs(0)), r"tg\.NNX\(Net, width=\.\.\., lags=\.\.\.\)"),
        (lambda: lambda rngs: nnx.BatchNorm(1, rngs=rngs), "BatchStat"),
        (lambda: lambda rngs: nnx.Linear(1, 1, rngs=rngs), r"no receptive_field.*tg\.Windowed"),
        (lambda: lambda rngs: tg.TCN(), "must build a Flax NNX module"),
        (lambda: nnx.Linear, "cannot be built.*in_features"),
        (lambda: tg.NNX(Net, rngs=0), "each seed"),
        (lambda: tg.NNX(tg.TCN()), "takes a Flax NNX class"),
        (lambda: "TCN", "must be an instance"),
    ],
)
def test_refusals(make, message):
    with pytest.raises(tg.SettingsError, match=message):
        models.check_model(make())


def test_where_flax_nnx_does_not_import_only_an_nnx_model_is_told_which_versions_work(monkeypatch):
    monkeypatch.setitem(sys.modules, "flax.nnx", None)
    with pytest.raises(
        tg.TempgenError, match=f"under jax {re.escape(jax.__version__)}. These work"
    ):
        tg.NNX(lambda rngs: Net(rngs=rngs))
    assert models.as_model(tg.TCN()) == tg.TCN()
    for mistake in (tg.TCN, "TCN"):
        with pytest.raises(tg.SettingsError, match="must be an instance of a Flax Linen module"):
            models.as_model(mistake)
