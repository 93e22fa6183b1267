"""What an imported network can be used for. Its measures are checked by brute force."""

import dataclasses
import functools
import itertools
import math

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import tempgen_jax as tg
from tempgen_jax.bounds._capacity.weights import Weights
from tempgen_jax.complexity._ascent import last_outputs

KEY = jax.random.key(0)
PROCESS = tg.AR1(rho=0.8)


def conv(width, taps, dilation=1, **options):
    return nn.Conv(width, (taps,), kernel_dilation=dilation, padding="CAUSAL", **options)


class Skips(nn.Module):
    """Unequal widths, a projection, a skip over two blocks, and one sum with no ReLU after it."""

    @nn.compact
    def __call__(self, x, train=False):
        h = nn.relu(nn.relu(nn.WeightNorm(conv(6, 2))(x)) + nn.Dense(6)(x))
        y = nn.Dropout(0.1, deterministic=not train)(nn.relu(conv(4, 2, 3)(h)))
        return nn.WeightNorm(nn.Dense(1))(y + conv(4, 3, 2)(x))


class Chain(nn.Module):
    """No biases, unequal widths and taps, and a layer with no ReLU."""

    @nn.compact
    def __call__(self, x):
        h = conv(3, 2, 2, use_bias=False)(nn.relu(conv(5, 3, use_bias=False)(x)))
        return conv(1, 2, 4, use_bias=False)(nn.relu(nn.Dense(2, use_bias=False)(h)))


class Around(nn.Module):
    """The input is added to the output, so there is no read-out."""

    @nn.compact
    def __call__(self, x):
        return x + conv(1, 2)(nn.relu(conv(2, 2)(x)))


@functools.cache
def imported(kind):
    """The module, its weights, and both as they are imported."""
    draws, module = np.random.default_rng(2), kind()
    shapes = jax.eval_shape(module.init, KEY, np.zeros((9, 1), np.float32))
    given = jax.tree.map(lambda x: draws.normal(0.1, 0.5, x.shape).astype(x.dtype), shapes)
    return module, given, *tg.import_network(module, given)


def values(rows):
    return np.asarray(PROCESS.sample(KEY, rows))


@pytest.mark.slow
@pytest.mark.parametrize("kind", [Skips, Chain, Around])
def test_the_path_norm_is_flaxs_output_with_positive_weights_on_ones(kind):
    module, given, model, params = imported(kind)
    ones = np.ones((model.receptive_field, 1), np.float32)
    expected = math.log(jax.jit(module.apply)(jax.tree.map(np.abs, given), ones)[-1, 0])
    found = jax.jit(functools.partial(tg.norms, model))(params)
    assert found.log_path_norm == pytest.approx(expected, abs=1e-5)
    assert Weights(model, params).log_path_norm() == pytest.approx(expected, abs=1e-5)

    x = values(40)
    jacobian = jax.jit(jax.jacobian(lambda x: module.apply(given, x)[:, 0]))(x)[..., 0]
    assert np.linalg.norm(jacobian, 2) <= np.exp(found.log_spectral_product)
    if kind is Skips:
        a, b, c, d, out = found.frobenius.tolist()
        assert out == pytest.approx(abs(params["params"]["readout"]["gain"].item()))
        assert np.exp(found.log_frobenius_product) == pytest.approx(((a + b) * c + d) * out, 1e-5)


def dense_matrices(model, params):
    """Each layer of a chain on one window, over the steps that reach the output."""
    lags, found = [0], []
    for slot in reversed(model.layers):
        kernel, delays = params["params"][slot.name]["kernel"], range(slot.taps)
        read = sorted({lag + tap * slot.dilation for lag in lags for tap in delays})
        matrix = np.zeros((len(read), slot.inputs, len(lags), slot.outputs))
        for (at, lag), tap in itertools.product(enumerate(lags), delays):
            matrix[read.index(lag + tap * slot.dilation), :, at] = kernel[-1 - tap]
        found.insert(0, matrix.reshape(len(read) * slot.inputs, -1))
        lags = read
    return found


def test_the_capacity_bounds_measure_a_chain_as_its_dense_matrices():
    module, given, model, params = imported(Chain)
    (a, b, c, d), x = (matrices := dense_matrices(model, params)), values(9)
    by_hand = np.maximum(np.maximum(x[::-1, 0] @ a, 0) @ b @ c, 0) @ d
    np.testing.assert_allclose(by_hand, jax.jit(module.apply)(given, x)[-1], atol=1e-5)

    weights = Weights(model, params)
    assert weights.activations == model.depth == 2
    assert weights.unrolled_width == max(max(matrix.shape) for matrix in matrices)
    np.testing.assert_allclose(np.exp(weights.log_frobenius()), [*map(np.linalg.norm, matrices)])
    filters = [np.linalg.norm(matrix, axis=0).sum() for matrix in matrices]
    np.testing.assert_allclose(weights.positions[1:] * weights.l21(), filters)
    assert (np.exp(weights.log_spectral()) >= [np.linalg.norm(x, 2) - 1e-9 for x in matrices]).all()


@pytest.mark.slow
def test_each_bound_covers_its_shape_or_says_why_not():
    x, bound = values(3000), functools.partial(tg.bound, mixing=PROCESS)
    built = tg.TCN(depth=2, width=3, kernel_size=2, weight_init="he")
    weights = built.init(KEY, x[:4])
    copy = tg.import_network(built, weights)
    for method in set(tg.bounds.METHODS) - {"paper-v1"}:
        expected = bound(method, built, weights, x).value
        assert bound(method, *copy, x).value == pytest.approx(expected, rel=1e-5)
        if method not in ("counting", "path"):
            with pytest.raises(tg.NotCovered, match=r'does not cover biases. The method "path"'):
                bound(method, *imported(Skips)[2:], x)

    *_, model, params = imported(Skips)
    terms = bound("path", model, params, x).terms
    shape = {"depth": 3, "inputs": 5, "skips": True, "scale": terms["input scale"]}
    expected = tg.bounds.rademacher_path(
        math.exp(terms["log norm cap"]), terms["effective size"], **shape
    )
    assert terms["Rademacher complexity"] == pytest.approx(expected)


@pytest.mark.parametrize("kind", [Skips, Chain, Around])
def test_the_search_computes_the_last_output(kind):
    module, given, model, params = imported(kind)
    windows = values(4 * model.receptive_field).reshape(4, -1, 1)
    expected = jax.jit(module.apply)(given, windows)[:, -1, 0]
    found = jax.jit(last_outputs)(model.network(params), windows)
    np.testing.assert_allclose(found, expected, atol=1e-5)


@pytest.mark.slow
def test_a_rademacher_estimate_lies_between_a_linear_class_and_its_bound():
    *_, model, _ = imported(Skips)
    windows = np.random.default_rng(0).normal(size=(40, 5, 1))
    signs = np.random.default_rng(1).choice([-1, 1], (16, 40))
    found = tg.rademacher(KEY, model, windows, radius=1, signs=signs)
    linear = np.abs(signs @ windows[:, ::2, 0]).max(axis=1).mean() / 40  # the skip from the input
    scale = np.sqrt((windows**2).mean(axis=0)).max()
    above = tg.bounds.rademacher_path(1, 40, depth=3, inputs=5, skips=True, scale=scale)
    assert found.norm == "path" and 0.9 * linear < found.value < above

    one, weights = tg.import_network(conv(1, 3, 2, use_bias=False), {"kernel": np.ones((3, 1, 1))})
    exact = tg.rademacher(KEY, one, windows, norm="l1", params=weights, signs=signs)
    assert (exact.label, exact.value) == ("exact supremum", pytest.approx(3 * linear, rel=1e-5))


def test_what_needs_a_readout_or_other_channels_is_refused():
    *_, model, params = imported(Around)
    with pytest.raises(tg.NotCovered, match="ends in a sum"):
        tg.rademacher(KEY, model, np.ones((4, 3)), radius=1)
    with pytest.raises(tg.SettingsError, match="does not end in one"):
        tg.fit(KEY, model, values(500), tg.Training(norm_cap=2.0))
    with pytest.raises(tg.SettingsError, match=r"reads 1 channel.* have 2.*PerChannel"):
        tg.predict(model, params, np.ones((9, 2)))
    with pytest.raises(tg.SettingsError, match="no dropout"):
        dataclasses.replace(model, dropout=0.1)


@pytest.mark.slow
def test_training_goes_on_from_the_imported_weights_within_a_cap():
    *_, model, params = imported(Skips)
    x, training = values(4000), tg.Training(steps=300, learning_rate=0.02, norm_cap=3.0)
    start = tg.Learner(model, x, training).init(KEY, params)
    jax.tree.map(np.testing.assert_array_equal, start.params, params)
    fitted = tg.fit(KEY, model, x, training, params=params)
    assert fitted.train_loss < 0.4  # the best is 0.36, with a standard error of 0.009
    assert Weights(model, fitted.params).log_path_norm() < math.log(3.001)


@pytest.mark.slow
def test_a_sweep_learns_from_fresh_weights_and_its_store_needs_no_module(tmp_path):
    models = {"skips": imported(Skips)[2], "chain": imported(Chain)[2]}
    over, training = (
        {"model": models, "n": [4000]},
        tg.Training(steps=300, learning_rate=0.01, test_size=4000),
    )
    tg.sweep(PROCESS, None, training, over=over, seeds=1, store=tmp_path / "store")
    results = tg.load(tmp_path / "store")
    skips, chain = (row for _, row in results.table.iterrows())
    assert max(skips.excess_risk, chain.excess_risk) < 0.03
    assert skips.bound_note == "the bound does not cover biases"
    weights = Weights(models["chain"], results.weights(1))
    assert chain.log_path_norm == pytest.approx(weights.log_path_norm(), abs=1e-4)
    assert chain.gap_bound > 0

    forecaster = tg.load_forecaster(results.forecaster(0).save(tmp_path / "model"))
    assert forecaster.model == models["skips"]
    expected = tg.predict(models["skips"], results.weights(0), x := values(9))[-1]
    np.testing.assert_allclose(forecaster.predict(x)["forecast"], expected, rtol=1e-5)


@pytest.mark.slow
def test_a_posterior_is_certified_near_the_best_risk():
    model, x = imported(Skips)[2], values(20_000)
    posterior = tg.fit_posterior(KEY, model, x, mixing=PROCESS, steps=100)
    found = tg.certify(x, model=model, params=posterior, mixing=PROCESS)
    best = jnp.minimum(1, (x[1:] - 0.8 * x[:-1]) ** 2 / 4).mean()
    assert best < found.value < 0.15  # predicting zero loses 0.23
