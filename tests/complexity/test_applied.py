"""The norms of a user's module are those of the kernels that it applies, or are refused."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

import tempgen_jax as tg

KEY = jax.random.key(0)


class Own(nn.Module):
    layer: object
    receptive_field: int = 2

    @nn.compact
    def __call__(self, x):
        return nn.Dense(x.shape[1])(nn.relu(self.layer(self)(x)))


class Normalised(nnx.Module):
    receptive_field = 1

    def __init__(self, rngs):
        self.layer = nnx.WeightNorm(nnx.Linear(3, 3, rngs=rngs), rngs=rngs)

    def __call__(self, x):
        return self.layer(x)


def by_hand(change):
    def layer(module):
        kernel = module.param("kernel", nn.initializers.normal(), (3, 4))
        return jax.jit(lambda x: x @ change(kernel))

    return Own(layer)


def conv(**options):
    return nn.Conv(4, (2,), padding="CAUSAL", **options)


WEIGHT_NORM = Own(lambda _: nn.WeightNorm(conv()))
CHANGED = {
    "WeightNorm": WEIGHT_NORM,
    "no scale": Own(lambda _: nn.WeightNorm(conv(), use_scale=False)),
    "mask": Own(lambda _: conv(mask=np.tri(2, 12).reshape(2, 3, 4))),
    "by hand": by_hand(lambda kernel: kernel / jnp.linalg.norm(kernel, 2)),
    "Windowed": tg.Windowed(WEIGHT_NORM, 4),
    "PerChannel": tg.PerChannel(WEIGHT_NORM),
    "NNX": tg.NNX(Normalised),
}
STORED = {
    "half precision": Own(lambda _: conv(dtype=jnp.bfloat16)),
    "rearranged": by_hand(lambda kernel: kernel[::-1].T.T),
    "LayerNorm": Own(lambda _: nn.Sequential([conv(), nn.LayerNorm()])),
    "attention": tg.Windowed(nn.MultiHeadAttention(1), 4),
    "LSTM": tg.Windowed(nn.OptimizedLSTMCell(4), 4),
    "GRU": tg.Windowed(nn.GRUCell(4), 4),
    "TCN": tg.Windowed(tg.TCN(depth=2, width=4, weight_init="he"), 4),
    "flattened": tg.Windowed(nn.Sequential([jnp.ravel, nn.Dense(5)]), 4),
}


def ones(model):
    shapes = jax.eval_shape(model.init, KEY, np.zeros((4, 3), np.float32))
    return jax.tree.map(lambda w: np.ones(w.shape, np.float32), shapes)


@pytest.mark.parametrize("name", CHANGED)
def test_a_kernel_that_is_changed_before_use_is_refused(name):
    with pytest.raises(tg.NotCovered, match="changes a kernel"):
        tg.norms(CHANGED[name], ones(CHANGED[name]))


@pytest.mark.parametrize("name", STORED)
def test_a_kernel_that_is_used_as_stored_is_measured(name):
    params = ones(STORED[name])
    count = sum(path[-1].key == "kernel" for path, _ in jax.tree.leaves_with_path(params))
    assert jax.eval_shape(lambda p: tg.norms(STORED[name], p), params).frobenius.shape == (count,)


def test_channels_that_the_weights_do_not_show_can_be_given():
    model = tg.Windowed(nn.Sequential([lambda x: x.reshape(4, 3)[:, 1:], nn.Dense(5)]), 4)
    params = jax.tree.map(np.ones_like, model.init(KEY, np.zeros((4, 3))))
    del params["params"]["readout"]
    with pytest.raises(tg.NotCovered, match="channels="):
        tg.norms(model, params)
    assert tg.norms(model, params, channels=3).frobenius == pytest.approx(10**0.5)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::tempgen_jax.TempgenWarning")
def test_a_refused_module_still_sweeps():
    found = tg.sweep(tg.AR1(), WEIGHT_NORM, tg.Training(steps=2), over={"n": [200]}, seeds=1)
    assert found.table["l21_sum"].isna().all() and found.table["test_loss"].notna().all()


def test_spectral_normalisation_is_refused():
    model = Own(lambda _: lambda x: nn.SpectralNorm(nn.Dense(4))(x, update_stats=False))
    with pytest.raises(tg.NotCovered):
        tg.norms(model, ones(model))
