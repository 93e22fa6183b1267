"""A process multiplies at the highest precision, as the program for an accelerator shows."""

import functools

import jax
import jax.numpy as jnp
import pytest

import tempgen_jax as tg

KEY = jax.random.key(0)


class Mixin:
    def sample(self, key, length):
        return jax.random.normal(key, (length, 2)) @ jnp.full((2, 2), 0.999)

    def best_predictor(self, x, horizon=1):
        return x @ jnp.full((2, 2), 0.999)


class Inherited(Mixin, tg.Process):
    pass


class Own(tg.Process):
    @functools.partial(jax.jit, static_argnums=2)
    def sample(self, key, length):
        return Mixin.sample(self, key, length)

    best_predictor = Mixin.best_predictor


@pytest.mark.parametrize(
    "process",
    [Own(), Inherited(), tg.AR([0.5, 0.2]), tg.StableGLM(2), tg.MarkovChain([[0.5, 0.5]] * 2)],
    ids=lambda process: type(process).__name__,
)
def test_every_matmul_is_at_the_highest_precision(process):
    def both(key):
        return process.best_predictor(process.sample(key, 50), horizon=2)

    with jax.default_matmul_precision("bfloat16"):
        text = jax.jit(both).trace(KEY).lower(lowering_platforms=("tpu",)).as_text()
    products = [line for line in text.splitlines() if "dot_general" in line]
    assert products and all("[HIGHEST, HIGHEST]" in line for line in products)
