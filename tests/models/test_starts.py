import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import tempgen_jax as tg
from tempgen_jax import models

X = np.float32(np.random.default_rng(0).normal(size=(400, 1)))


def start(model):
    return jax.jit(lambda: models.initialise(jax.random.key(0), model, 1))()


def features(model, params):
    """What the read-out is given."""
    readout = models.Layer(jnp.eye(model.width)[None])
    network = dataclasses.replace(model.network(params), readout=readout)
    return np.asarray(jax.jit(models.forward)(network, X))


@pytest.mark.slow
@pytest.mark.parametrize(
    "model",
    [
        tg.TCN(5, 9, 2, weight_init="identity"),
        tg.TCN(5, 9, 2, bias=True, residual=True, weight_norm=True, weight_init="identity"),
        tg.MLP(8, 5, 9, weight_init="identity"),
    ],
)
def test_depth_leaves_the_first_features_nearly_as_they_are(model):
    shallow = dataclasses.replace(model, depth=1)
    params, few = start(model), start(shallow)
    jax.tree.map(np.testing.assert_array_equal, shallow.own_weights(params), few)
    assert not np.any(params["params"]["readout"]["kernel"])
    first, last = features(shallow, few), features(model, params)
    # Four layers each add noise of 0.1 sqrt(2) of the signal. From He's start this is above 1.
    assert np.linalg.norm(last - first) < 0.5 * np.linalg.norm(first)


def test_the_read_out_alone_can_form_any_linear_map_of_the_first_window():
    model = tg.TCN(1, 6, 3, weight_init="identity")
    h, wanted = features(model, start(model))[2:], X[2:] - 0.5 * X[:-2]
    np.testing.assert_allclose(h @ np.linalg.lstsq(h, wanted)[0], wanted, atol=1e-3)


@pytest.mark.slow
def test_a_zero_read_out_has_norms_without_nan():
    model = tg.TCN(2, 4, 2, bias=True, residual=True, weight_norm=True, weight_init="identity")

    def size(params):
        found = tg.norms(model, params)
        return found.l21_sum + jnp.exp(jnp.stack(found[4:])).sum(), found

    slopes, found = jax.jit(jax.grad(size, has_aux=True))(start(model))
    assert found.spectral[-1] == 0 and list(found[4:]) == [-np.inf] * 5
    assert all(np.isfinite(slope).all() for slope in jax.tree.leaves(slopes))


def test_an_unknown_start_is_refused_unless_a_subclass_has_its_own():
    class Mine(tg.TCN):
        weight_init: str = "mine"

    assert Mine().weight_init == "mine"
    with pytest.raises(tg.SettingsError, match="Did you mean 'identity'"):
        tg.MLP(weight_init="identiy")
