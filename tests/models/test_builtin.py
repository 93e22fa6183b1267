import jax
import jax.numpy as jnp
import numpy as np
import pytest

import tempgen_jax as tg
from tempgen_jax.models import check_model, predict

KEY = jax.random.key(0)
X = np.random.default_rng(0).normal(size=(60, 2)).astype(np.float32)
BAI = {"residual": True, "weight_norm": True, "bias": True, "dropout": 0.3}


def weights(model, positive=False):
    """Random in every leaf, so that zero biases and neutral gains hide nothing."""
    rng = np.random.default_rng(1)
    low = 0.1 if positive else -0.7
    shapes = jax.eval_shape(model.init, KEY, X)
    return jax.tree.map(lambda w: rng.uniform(low, 0.7, w.shape).astype(np.float32), shapes)


def convolve(layer, h, dilation=1):
    kernel = layer["kernel"]
    if "gain" in layer:
        kernel = layer["gain"] * kernel / jnp.sqrt((kernel**2).sum((0, 1)))
    padding, axes = [((len(kernel) - 1) * dilation, 0)], ("NWC", "WIO", "NWC")
    y = jax.lax.conv_general_dilated(h[None], kernel, (1,), padding, None, (dilation,), axes)
    return y[0] + layer.get("bias", 0)


def reference(model, params, h):
    layers = params["params"]
    for level in range(getattr(model, "depth", 0)):
        dilation = getattr(model, "dilation_base", 1) ** level
        y = jnp.maximum(convolve(layers[f"conv_{level}"], h, dilation), 0)
        if getattr(model, "residual", False):
            y = jnp.maximum(convolve(layers[f"conv_{level}b"], y, dilation), 0)
            skip = h if h.shape == y.shape else convolve(layers[f"skip_{level}"], h)
            y = jnp.maximum(y + skip, 0)
        h = y
    return convolve(layers["readout"], h)


@pytest.mark.parametrize(
    "model",
    [
        tg.TCN(depth=3, width=6, kernel_size=3),
        tg.TCN(depth=2, width=6, kernel_size=2, dilation_base=3, outputs=1, **BAI),
        tg.TCN(depth=2, width=2, kernel_size=1, residual=True, bias=True),
        tg.TCN(depth=3, width=6, dilation_base=6),  # reaches past the start of the input
        tg.MLP(lags=5, width=6, bias=True),
        tg.Linear(lags=7, bias=True),
    ],
)
def test_equals_lax_conv(model):
    params = weights(model)
    expected = jax.jit(reference, static_argnums=0)(model, params, X)
    assert np.std(np.asarray(expected), axis=0).min() > 1e-3
    np.testing.assert_allclose(jax.jit(model.apply)(params, X), expected, atol=1e-5)
    if model.receptive_field <= len(X):
        full_windows = jax.jit(predict, static_argnums=0)(model, params, X)
        np.testing.assert_allclose(full_windows, expected[model.receptive_field - 1 :], atol=1e-5)


@pytest.mark.parametrize("taps", [3, 5])  # a thin first layer has a derivative rule of its own
def test_derivatives_equal_those_of_lax_conv(taps):
    model = tg.TCN(depth=2, width=6, kernel_size=taps, bias=True)

    def derivatives(apply):
        def loss(params, x):
            return jnp.mean(apply(params, x) ** 2)

        at = (weights(model), X)
        return jax.jit(lambda: (jax.grad(loss, (0, 1))(*at), jax.jvp(loss, at, at)))()

    found, expected = derivatives(model.apply), derivatives(lambda p, x: reference(model, p, x))
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, 1e-4, 1e-5), found, expected)


def test_integer_input_has_the_gradient_of_its_floats():
    model, counts = tg.TCN(depth=1, width=6, kernel_size=3), np.round(3 * X).astype(np.int32)
    gradient = jax.jit(jax.grad(lambda params, x: model.apply(params, x).sum()))
    found, expected = (gradient(weights(model), x) for x in (counts, counts.astype(np.float32)))
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, 1e-5), found, expected)


@pytest.mark.parametrize(
    ("model", "field"),
    [
        (tg.TCN(depth=3, width=3, kernel_size=3), 15),
        (tg.TCN(depth=3, width=3, kernel_size=3, residual=True), 29),
        (tg.TCN(depth=3, width=3, kernel_size=3, dilation_base=3), 27),
        (tg.MLP(lags=6, width=3), 6),
        (tg.Linear(lags=1), 1),
    ],
)
def test_receptive_field_is_the_support_of_the_jacobian(model, field):
    params = weights(model, positive=True)  # with positive inputs, every ReLU is open
    gradient = jax.jit(jax.grad(lambda x: model.apply(params, x)[40, 0]))(np.abs(X))
    assert model.receptive_field == field
    assert np.flatnonzero(np.asarray(gradient)[:, 0]).tolist() == list(range(41 - field, 41))


@pytest.mark.parametrize("train", [False, True])
def test_the_future_never_changes_the_past(train):
    model = tg.TCN(depth=2, width=6, kernel_size=3, **BAI)
    run = jax.jit(lambda x: model.apply(weights(model), x, train, rngs={"dropout": KEY}))
    before, after = np.asarray(run(X)), np.asarray(run(X + 5 * (np.arange(60) >= 40)[:, None]))
    np.testing.assert_array_equal(before[:40], after[:40])
    assert np.abs(before[40:] - after[40:]).max() > 0.1


def test_dropout_keeps_the_mean_and_differs_across_a_batch():
    model, draws = tg.MLP(lags=1, depth=1, width=4, dropout=0.5), 2000
    params, x = weights(model, positive=True), np.ones((draws, 1, 2), np.float32)
    y = np.asarray(jax.jit(lambda: model.apply(params, x, True, rngs={"dropout": KEY}))())[:, 0, 0]
    assert abs(y.mean() - jax.jit(model.apply)(params, x[0])[0, 0]) < 4 * y.std() / draws**0.5


def test_weight_norm_keeps_the_he_initialisation():
    plain, normed = (tg.TCN(depth=2, weight_norm=flag, weight_init="he") for flag in (False, True))
    first, second = (
        np.asarray(jax.jit(lambda key, m=m: m.network(m.init(key, X)))(KEY).layers[1].kernel)
        for m in (plain, normed)
    )
    np.testing.assert_allclose(first, second, rtol=1e-5)
    assert second.var() == pytest.approx(2 / (5 * 32), rel=4 * (2 / second.size) ** 0.5)


@pytest.mark.slow
def test_a_gated_deep_model_is_the_shallow_one():
    deep, shallow = (tg.TCN(depth=depth, width=4, kernel_size=2, **BAI) for depth in (2, 1))

    def run(model, depth=None):
        return predict(model, model.init(KEY, X), X, dropout_key=KEY, depth=depth)

    gated, alone = jax.jit(lambda depth: (run(deep, depth), run(shallow)))(1)
    np.testing.assert_allclose(gated, alone[-len(gated) :], atol=1e-5)


@pytest.mark.parametrize(
    "setting",
    [{"depth": 0}, {"width": 2.5}, {"bias": "false"}, {"dropout": 1}, {"outputs": 0}],
)
def test_bad_settings_are_refused_by_name(setting):
    with pytest.raises(tg.SettingsError, match=next(iter(setting))):
        tg.TCN(**setting)


def test_inputs_and_weights_that_do_not_fit_are_refused():
    model = tg.TCN(depth=2, width=3)
    params = weights(model)
    with pytest.raises(tg.DataError, match="time, channels"):
        model.apply(params, X[:, 0])
    with pytest.raises(tg.DataError, match="full window has 13"):
        model.apply(params, X[:12], valid=True)
    with pytest.raises(tg.SettingsError, match="channels"):
        model.apply(params, X[:, :1])
    with pytest.raises(tg.SettingsError, match="3 layers"):
        tg.TCN(depth=1, width=3).apply(params, X)
    with pytest.raises(tg.SettingsError, match="limit"):
        check_model(tg.TCN(depth=64))
