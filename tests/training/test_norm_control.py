"""The norm penalty and the norm cap, against closed forms."""

import flax.linen as nn
import jax
import numpy as np
import pytest
from scipy.optimize import brentq

import tempgen_jax as tg
from tempgen_jax.training._norm_control import penalty, within_layer_caps

KEY = jax.random.key(0)
NOISE = np.random.default_rng(0).standard_normal(514)
X = np.convolve(NOISE, [1, 0.8, 0.6, 0.4])[:514].astype(np.float32)
DESIGN, TARGET = np.c_[X[:-2], X[1:-1]], X[2:]


class Own(nn.Module):
    receptive_field: int = 1
    normalise: bool = False

    @nn.compact
    def __call__(self, x):
        return (nn.WeightNorm(nn.Dense(1)) if self.normalise else nn.Dense(1))(x)


def linear_weights(**control):
    training = tg.Training(
        steps=3000, learning_rate=0.02, schedule="cosine", validation_size=None, **control
    )
    params = jax.jit(lambda: tg.fit(KEY, tg.Linear(lags=2), X, training).params)()
    return params["params"]["readout"]["kernel"].ravel()


@pytest.mark.slow
def test_on_a_linear_model_the_path_penalty_and_cap_are_the_lasso():
    newest = DESIGN[:, 1]
    expected = (np.mean(newest * TARGET) - 0.5 / 2) / np.mean(newest**2)
    assert abs(2 * np.mean(DESIGN[:, 0] * (TARGET - expected * newest))) < 0.5  # so it stays at 0
    np.testing.assert_allclose(linear_weights(norm_penalty=0.5), [0, expected], atol=2e-3)
    np.testing.assert_allclose(linear_weights(norm_cap=expected), [0, expected], atol=2e-3)


@pytest.mark.parametrize("weight_norm", [False, True])
@pytest.mark.parametrize("kind", ["l21", "frobenius"])
def test_layer_caps_are_euclidean_projections_even_with_a_zero_filter(kind, weight_norm):
    model = tg.TCN(depth=1, width=4, kernel_size=3, weight_norm=weight_norm)
    draw = np.random.default_rng(0).standard_normal
    params = jax.tree.map(lambda x: draw(x.shape), jax.eval_shape(model.init, KEY, X[:, None]))
    for leaf in params["params"]["conv_0"].values():
        leaf[..., 0] = 0
    training = tg.Training(norm_cap=0.5, norm_kind=kind)
    capped = jax.jit(lambda p: model.network(within_layer_caps(model, p, training)))(params)
    for before, after in zip(model.network(params).layers, capped.layers, strict=True):
        lengths = np.linalg.norm(before.kernel, axis=(0, 1))
        factor = 0.5 / np.linalg.norm(lengths)
        if kind == "l21":
            cut = brentq(lambda t, x=lengths: np.maximum(x - t, 0).sum() - 0.5, 0, 100)
            factor = np.maximum(1 - cut / np.maximum(lengths, 1e-30), 0)
        np.testing.assert_allclose(after.kernel, factor * before.kernel, atol=1e-5)
    gradient = jax.jit(jax.grad(lambda p: penalty(model, p, training, None)))(params)
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(gradient))


@pytest.mark.slow
def test_a_module_of_ones_own_is_capped_by_layer_or_refused():
    training = tg.Training(steps=200, learning_rate=0.05, norm_cap=0.25, norm_kind="l21")
    params = jax.jit(lambda: tg.fit(KEY, Own(), X, training).params)()
    assert params["params"]["Dense_0"]["kernel"].item() == pytest.approx(0.25, rel=1e-5)
    with pytest.raises(tg.NotCovered, match="WeightNorm"):
        tg.plan(tg.AR1(), Own(normalise=True), training, {"n": [100]})
    with pytest.raises(tg.SettingsError, match="no path norm"):
        tg.fit(KEY, Own(), X, tg.Training(norm_penalty=0.1))


@pytest.mark.parametrize("bad", [{"norm_penalty": -1}, {"norm_cap": 0}, {"norm_kind": "l3"}])
def test_bad_settings_are_named(bad):
    with pytest.raises(tg.SettingsError, match=next(iter(bad))):
        tg.Training(**bad)


def test_the_layer_penalty_leaves_out_blocks_beyond_a_traced_depth():
    model = tg.TCN(depth=2, width=4, kernel_size=3, residual=True)
    params = jax.tree.map(lambda x: np.ones(x.shape), jax.eval_shape(model.init, KEY, X[:, None]))
    found = jax.jit(lambda depth: penalty(model, params, tg.Training(norm_kind="l21"), depth))(1)
    assert found == pytest.approx(4 * 3**0.5 + 4 * 12**0.5 + 4 + 2)  # two layers, skip, read-out
