"""A user's own modules, and the sweeps of them that are kept in `tests/fixtures`.

The stored trials are named by the code of these classes, so never edit them.
"""

import flax.linen as nn
import jax.numpy as jnp

import tempgen_jax as tg

LAGS = 3


class Gated(nn.Module):
    width: int = 4
    receptive_field: int = LAGS

    @nn.compact
    def __call__(self, x):
        hidden = nn.Conv(self.width, (LAGS,), padding="CAUSAL")(x)
        return nn.Dense(x.shape[-1])(hidden * nn.sigmoid(hidden))


class WithSkip(nn.Module):
    inner: nn.Module
    share: float = 0.5

    @property
    def receptive_field(self):
        return self.inner.receptive_field

    def __call__(self, x):
        return self.share * x + jnp.tanh(self.inner(x))


MODELS = {
    "store_own_module": Gated(),
    "store_nested_tcn": WithSkip(tg.TCN(depth=2, width=4, kernel_size=2)),
}


def arguments(store):
    """The arguments of `tg.sweep` that wrote the fixture `store`, less its two seeds."""
    training = tg.Training(epochs=2, chunk=64, test_size=500, learning_rate=0.01)
    return tg.AR1(), MODELS[store], training, {"rho": [0.2, 0.8], "n": [300]}
