"""The path norm, against a forward pass with absolute weights."""

import jax
import numpy as np
import pytest

import tempgen_jax as tg
from tempgen_jax.complexity import log_path_norm
from tempgen_jax.models import forward


def random_network(model, channels=1, draw=None):
    draw = draw or np.random.default_rng(0).standard_normal
    x = np.zeros((model.receptive_field, channels), np.float32)
    shapes = jax.eval_shape(lambda: model.network(model.init(jax.random.key(0), x)))
    return jax.tree.map(lambda leaf: draw(leaf.shape).astype(np.float32), shapes)


@pytest.mark.parametrize(
    "model",
    [
        tg.TCN(depth=2, width=3, kernel_size=3, bias=True, residual=True),
        tg.MLP(lags=3, width=4, bias=True),
        tg.Linear(lags=3),
    ],
)
def test_it_is_the_output_of_the_absolute_network_on_ones(model):
    network = random_network(model, channels=2)
    absolute = jax.tree.map(lambda x: np.abs(x) / (3 if x.ndim == 1 else 1), network)
    expected = jax.jit(forward)(absolute, np.ones((model.receptive_field, 2)))[-1].sum()
    assert jax.jit(log_path_norm)(network, 3.0) == pytest.approx(np.log(expected), abs=1e-5)


@pytest.mark.slow
def test_depth_64_neither_overflows_nor_underflows():
    model = tg.TCN(depth=64, width=4, kernel_size=5, dilation_base=1)
    ones = random_network(model, draw=np.ones)
    for weight in (100.0, 1e-4):
        found = log_path_norm(jax.tree.map(lambda x, weight=weight: weight * x, ones))
        assert found == pytest.approx(64 * np.log(20) + 65 * np.log(weight), rel=1e-5)


def test_the_gradient_is_zero_and_not_nan_when_all_weights_are_zero():
    network = random_network(tg.TCN(depth=2, width=2, bias=True, residual=True), draw=np.zeros)
    value, gradient = jax.jit(jax.value_and_grad(log_path_norm))(network)
    assert value == -np.inf
    assert all((leaf == 0).all() for leaf in jax.tree.leaves(gradient))
