"""Linen and NNX modules, against Flax's own outputs and gradients."""

import subprocess
import sys
from collections.abc import Callable

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

import tempgen_jax as tg

X = np.random.default_rng(0).normal(size=(24, 2)).astype(np.float32)


class Wired(nn.Module):
    wire: Callable

    @nn.compact
    def __call__(self, x, train=False):
        return self.wire(x, train)


def causal(width, taps=3, **options):
    return nn.Conv(width, (taps,), padding="CAUSAL", **options)


def residual(x, train):
    for level, width in enumerate((4, 3)):
        y = nn.relu(nn.WeightNorm(causal(width, kernel_dilation=2**level))(x))
        y = nn.Dropout(0.2, deterministic=not train)(y)
        x = nn.relu(y + nn.Dense(width)(x))
    return nn.Dense(1)(x)


def padded_by_hand(x, _):
    h = nn.Conv(3, (2,), padding="VALID")(jnp.pad(x, ((1, 0), (0, 0)), mode="edge"))
    return nn.Dense(1, use_bias=False)(jnp.maximum(0, h)[-1])


def batched(x, _):
    assert x.ndim == 3
    return nn.Dense(1)(nn.remat(nn.Conv)(3, (4,), padding=[(3, 0)])(x)[:, -1])


def started(module, x):
    """With weights that leave no bias at 0 and no gain at 1."""
    draws, shapes = np.random.default_rng(1), jax.eval_shape(module.init, jax.random.key(0), x)
    return jax.tree.map(lambda x: draws.normal(0.1, 0.6, x.shape).astype(x.dtype), shapes)


@pytest.mark.parametrize(
    ("module", "x", "field"),
    [
        (Wired(residual), X, 7),
        (Wired(padded_by_hand), X, 2),
        (Wired(batched), X[None], 4),
    ],
    ids=["residual", "padded by hand", "batched"],
)
def test_the_forecast_and_its_slope_in_the_input_are_linens(module, x, field):
    given = started(module, x)
    model, params = tg.import_network(module, given)
    assert model.receptive_field == field
    ours, theirs = (
        jax.jit(jax.value_and_grad(lambda x: net.apply(weights, x).ravel()[-1]))(x)  # noqa: B023
        for net, weights in ((model, params), (module, given))
    )
    assert np.abs(theirs[1]).max() > 0
    np.testing.assert_allclose(ours[0], theirs[0], rtol=1e-4)
    np.testing.assert_allclose(ours[1], theirs[1], rtol=1e-3, atol=1e-5)


@pytest.mark.slow
def test_weight_norm_and_dropout_are_kept_with_linens_gradients():
    module = Wired(residual)
    given = started(module, X)
    model, params = tg.import_network(module, given["params"])
    assert model.dropout_rates == (0.2, 0.2)
    assert tg.import_network(module.bind(given))[0] == model
    ours, theirs = (
        jax.jit(jax.grad(lambda w: (net.apply(w, X) ** 2).mean()))(weights)["params"]  # noqa: B023
        for net, weights in ((model, params), (module, given))
    )
    theirs["readout"] = theirs.pop("Dense_2")
    for at in range(2):
        (theirs[f"Conv_{at}"]["gain"],) = theirs.pop(f"WeightNorm_{at}").values()
    jax.tree.map(
        lambda a, b: np.testing.assert_allclose(a.ravel(), b.ravel(), 1e-3, 1e-5), ours, theirs
    )


class Stack(nnx.Module):
    def __init__(self, rngs, middle=nnx.relu):
        conv = nnx.Conv(2, 4, 3, padding="CAUSAL", rngs=rngs)
        self.first, self.middle = nnx.WeightNorm(conv, rngs=rngs), middle
        self.drop = nnx.Dropout(0.1, rngs=rngs)
        self.second = nnx.Conv(4, 4, 2, kernel_dilation=3, padding="CAUSAL", rngs=rngs)
        self.out = nnx.Linear(4, 1, rngs=rngs)

    def __call__(self, x):
        h = self.drop(self.middle(self.first(x)))
        return self.out(h + nnx.relu(self.second(h)))


def numbers(module):
    plain = jax.tree.leaves(nnx.state(module, nnx.Not(nnx.RngKey)))
    return [x.tolist() for x in plain], [type(x) for _, x in nnx.iter_graph(module)]


@pytest.mark.slow
def test_an_nnx_module_is_read_and_left_as_it_was():
    module, other = Stack(nnx.Rngs(0)), Stack(nnx.Rngs(1))
    before = numbers(module)
    model, params = tg.import_network(module)
    _, others = tg.import_network(module, nnx.state(other, nnx.Param))
    assert numbers(module) == before and not module.drop.deterministic
    assert (model.receptive_field, model.dropout_rates) == (6, (0.1,))
    for net, weights in ((module, params), (other, others)):
        net.eval()
        np.testing.assert_allclose(model.apply(weights, X), net(X), atol=1e-5)


def test_an_nnx_layer_is_refused_by_name():
    module = Stack(rngs := nnx.Rngs(0), nnx.BatchNorm(4, rngs=rngs))
    with pytest.raises(tg.NotCovered, match=r"middle \(BatchNorm\) applies"):
        tg.import_network(module)


@pytest.mark.parametrize(
    ("middle", "message"),
    [
        (lambda h: nn.Conv(3, (3,))(h), "Conv_1 is not causal"),
        (lambda h: h + nn.Conv(3, (3,))(h), "Conv_1 is not causal"),
        (lambda h: causal(3, strides=2)(h), "Conv_1 has a stride of 2"),
        (lambda h: nn.BatchNorm(use_running_average=True)(h), "BatchNorm_0 applies"),
        (lambda h: nn.LayerNorm()(h), "LayerNorm_0 applies"),
        (nn.gelu, "applies gelu to what Conv_0 gives"),
        (nn.leaky_relu, "applies leaky_relu"),
        (lambda h: nn.max_pool(h, (2,)), "applies max_pool"),
        (lambda h: h / 2, "multiplies by 0.5"),
        (lambda h: h + jnp.arange(h.shape[-2])[:, None], "changes from step to step"),
        (lambda h: h[..., :2], "Dense_0 does not read every channel"),
        (lambda h: h @ h.mT @ h, "dot_general|attention"),
    ],
)
def test_what_is_not_covered_is_refused_by_name(middle, message):
    def wire(x, _):
        h = middle(causal(3)(x))
        return nn.Dense(1)(h)

    with pytest.raises(tg.NotCovered, match=message):
        tg.import_network(Wired(wire), started(Wired(wire), X))


def test_linen_needs_weights_and_other_calls_point_here():
    module = Wired(residual)
    with pytest.raises(tg.SettingsError, match="Pass those of Wired as params"):
        tg.import_network(module)
    with pytest.raises(tg.NotCovered, match="import_network"):
        tg.norms(module, started(module, X))
    own = tg.Windowed(nn.Dense(1), 2)
    with pytest.raises(tg.NotCovered, match="import_network"):
        tg.bound("path", own, started(own, X), X, mixing=tg.AR1())


@pytest.mark.slow
def test_pytorch_is_not_imported_for_a_flax_module():
    code = """
import sys, flax.linen as nn, numpy as np, tempgen_jax as tg
tg.import_network(nn.Dense(1, use_bias=False), {"kernel": np.ones((1, 1), np.float32)})
assert "torch" not in sys.modules and "flax.nnx" not in sys.modules
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
