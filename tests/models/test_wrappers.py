import dataclasses

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import tempgen_jax as tg
from tempgen_jax import models
from tempgen_jax._windows import Task

KEY = jax.random.key(0)
X = np.float32(np.random.default_rng(0).normal(size=(12, 3)))
LEADS = Task(3, (1, 2, 5, 6), (2, 0))
GAIN = 1.0


class Own(nn.Module):
    body: object
    window: int = 3
    receptive_field: int = 3

    @nn.compact
    def __call__(self, x, train=False):
        return self.body(x, train)


def start(model, task):
    return jax.jit(lambda: models.initialise(KEY, model, task))()


@pytest.mark.slow
def test_each_lead_is_the_model_with_that_slice_of_the_read_out():
    model = tg.TCN(depth=1, width=4, kernel_size=2, bias=True)
    params = jax.tree.map(lambda w: w + np.arange(w.shape[-1]), start(model, LEADS))
    readout = params["params"]["readout"]
    assert (readout["kernel"].shape, readout["bias"].shape) == ((1, 4, 4, 2), (4, 2))
    assert model.network(params).readout.kernel.shape == (1, 4, 8)
    found = models.predict(model, params, X, task=LEADS)
    np.testing.assert_allclose(model.apply(params, X)[1:], found, rtol=1e-5)
    third = {
        "params": params["params"] | {"readout": jax.tree.map(lambda w: w[..., 2, :], readout)}
    }
    np.testing.assert_allclose(models.predict(model, third, X), found[:, 2], rtol=1e-5)


@pytest.mark.parametrize(
    ("shape", "task", "message"),
    [
        ((4, 2), LEADS, None),
        ((1,), Task(3, 0, (3,), 2), None),
        ((5,), Task(3, 0, (3,), 5), None),
        ((8,), LEADS, r"\(time, leads, outputs\).*4 lead"),
        ((4, 1), LEADS, "2 output"),
        ((1,), Task(3, 0, (3,), 3), "each class"),
        ((4,), Task(3), "at most 3"),
    ],
)
def test_a_module_must_give_the_shape_of_its_task(shape, task, message):
    model = Own(lambda x, _: jnp.zeros((len(x), *shape)))
    if message is None:
        assert models.predict(model, {}, X, task=task).shape == (10, *shape)
    else:
        with pytest.raises(tg.SettingsError, match=message):
            models.predict(model, {}, X, task=task)


@pytest.mark.slow
@pytest.mark.parametrize(
    "inner", [tg.MLP(3, 1, 4), Own(lambda x, _: nn.Conv(4, 3, padding="CAUSAL")(x)[..., None])]
)
def test_per_channel_is_its_model_on_each_target(inner):
    model, one = tg.PerChannel(inner), Task(1, LEADS.horizon)
    params = start(model, LEADS)
    alone = [models.predict(inner, params, X[:, [c]], task=one) for c in LEADS.targets]
    found = models.predict(model, params, X, task=LEADS)
    np.testing.assert_allclose(found, np.concatenate(alone, -1), atol=1e-6)
    np.testing.assert_allclose(model.apply(params, X)[2:, :, [2, 0]], found, atol=1e-6)


@pytest.mark.parametrize("wrap", [tg.PerChannel, lambda inner: tg.Windowed(inner, 3)])
def test_each_channel_and_window_has_its_own_dropout_in_training_only(wrap):
    model = wrap(Own(lambda x, train: nn.Dropout(0.5, deterministic=not train)(x)))
    ones = np.ones((40, 2), np.float32)
    y = np.asarray(models.predict(model, {}, ones, dropout_key=KEY))
    assert set(y[:, 0]) == {0, 2} and (y[:, 0] != y[:, 1]).any()
    assert (models.predict(model, {}, ones) == 1).all()


@pytest.mark.slow
def test_a_windowed_cell_matches_a_loop_over_each_window():
    cell = nn.GRUCell(3)  # as wide as the input, and still no forecast
    model = tg.Windowed(cell, window=4)
    params = start(model, Task(3))
    weights, state = params["params"], np.zeros((9, 3), np.float32)
    for step in range(4):
        state, _ = cell.apply({"params": weights["module"]["cell"]}, state, X[step : step + 9])
    expected = state @ weights["readout"]["kernel"][0]
    np.testing.assert_allclose(models.predict(model, params, X), expected, atol=1e-5)
    np.testing.assert_allclose(model.apply(params, X)[3:], expected, atol=1e-5)


@pytest.mark.parametrize(
    ("module", "readout"),
    [
        (nn.RNN(nn.LSTMCell(2)), (1, 2, 4, 2)),
        (nn.Bidirectional(nn.RNN(nn.GRUCell(2)), nn.RNN(nn.GRUCell(3))), (1, 5, 4, 2)),
        (Own(lambda x, _: nn.Dense(5)(x - x.mean(0))), (1, 5, 4, 2)),
        (Own(lambda x, _: x.ravel()), (1, 15, 4, 2)),
        (Own(lambda x, _: nn.Dense(8)(x.ravel()).reshape(4, 2)), None),
        (Own(lambda x, _: nn.Dense(8)(x).reshape(-1, 4, 2)), None),
    ],
)
def test_windowed_adds_a_read_out_where_one_is_needed(module, readout):
    model = tg.Windowed(module, 5)
    params = jax.eval_shape(lambda: models.initialise(KEY, model, LEADS))
    assert getattr(params["params"].get("readout", {}).get("kernel"), "shape", None) == readout
    assert jax.eval_shape(lambda p: models.predict(model, p, X, task=LEADS), params).shape == (
        8,
        4,
        2,
    )


def test_the_errors_point_to_windowed_and_it_mends_them():
    whole = Own(lambda x, _: x.cumsum(0))
    for module in (whole, nn.RNN(nn.GRUCell(2))):
        with pytest.raises(tg.SettingsError, match=r"tg\.Windowed"):
            tg.check_causality(module)
    tg.check_causality(tg.PerChannel(tg.Windowed(whole, 3)), 2, horizon=range(1, 3))


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (tg.Windowed(Own(lambda x, _: (x, x))), "returns a tuple"),
        (tg.Windowed(Own(lambda x, _: x @ x)), "fails on a window"),
        (tg.Windowed(Own(lambda x, train: nn.BatchNorm(not train)(x))), "batch_stats"),
        (tg.PerChannel(tg.Linear(outputs=2)), "maps one channel"),
        (tg.PerChannel(nn.Dense(1)), "Dense has no receptive_field"),
    ],
)
def test_faulty_wrapped_modules_are_refused(model, message):
    with pytest.raises(tg.SettingsError, match=message):
        tg.check_causality(model)


def test_settings_reach_through_wrappers():
    model = tg.PerChannel(tg.TCN(depth=2))
    assert models.kind(model) == "PerChannel(TCN)" and models.is_ours(model)
    found = models.settings(model)
    assert (found[0], found[-1]) == (("depth", 2, 4), ("weight_init", "identity", "he"))
    assert models.with_settings(model, {"depth": 3}) == tg.PerChannel(tg.TCN(depth=3))

    model = models.with_settings(tg.Windowed(Own(None)), {"window": 5, "inner_window": 7})
    assert (model.window, model.module.window) == (5, 7) and not models.is_ours(model)
    assert models.settings(model)[1] == ("inner_window", 7, dataclasses.MISSING)
    model = models.with_settings(tg.Windowed(nn.RNN(nn.GRUCell(2))), {"features": 6})
    assert (models.kind(model), model.module.cell.features) == ("Windowed(RNN(GRUCell))", 6)
    with pytest.raises(tg.SettingsError, match="Did you mean 'window'"):
        models.with_settings(model, {"windows": 1})


def test_an_edited_global_is_never_served_from_a_cache(monkeypatch):
    model = tg.PerChannel(Own(lambda x, _: GAIN * x))
    before = models.jitted(model, models.predict)({}, X)
    monkeypatch.setitem(globals(), "GAIN", 2.0)
    np.testing.assert_array_equal(models.jitted(model, models.predict)({}, X), 2 * before)
    assert models.jitted(tg.Naive(), models.predict) is models.jitted(tg.Naive(), models.predict)
