"""A user's code of every kind, and the sweep of it that `store_format_2` holds. Never edit it."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax

import tempgen_jax as tg


class Echo(tg.Process):
    share: float = 0.7

    def sample(self, key, length):
        noise = jax.random.normal(key, (length + 1,))
        return noise[1:] + self.share * noise[:-1]


class TwoLeads(nn.Module):
    receptive_field: int = 3

    @nn.compact
    def __call__(self, x):
        return nn.Dense(2)(jnp.tanh(nn.Conv(4, (3,), padding="CAUSAL")(x)))[..., None]


def arguments():
    """The arguments of `tg.sweep`, less its two seeds, and its metrics."""
    training = tg.Training(
        epochs=8,
        chunk=64,
        learning_rate=0.03,
        context=8,
        test_size=500,
        horizon=range(1, 3),
        validation_size=100,
        checks=4,
        keep="best",
        optimizer=optax.rmsprop,
        schedule=lambda progress: 1 - progress / 2,
        loss=optax.log_cosh,
    )
    return (Echo(), TwoLeads(), training, {"n": [400]}), {"mae": lambda p, t: abs(p - t)}
