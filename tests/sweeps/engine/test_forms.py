"""The two forms of the convolution for accelerators, and the choice between them, on a CPU."""

import dataclasses

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from sweep_tools import MODEL, TRAINING, assert_same, programs

import tempgen_jax as tg
from tempgen_jax._windows import Task
from tempgen_jax.models import Kernel, initialise, predict
from tempgen_jax.sweeps._engine import forms, lanes
from tempgen_jax.sweeps._machines import devices

KEY = jax.random.key(0)
SWEEP = tg.AR1(), MODEL, TRAINING, {"n": [150, 400]}, 2
FULL = tg.TCN(3, 4, 3, bias=True, residual=True, weight_norm=True, dropout=0.3, weight_init="he")


@pytest.mark.slow
@pytest.mark.parametrize("model", [FULL, tg.PerChannel(MODEL), tg.MLP(5, weight_init="he")])
def test_values_and_gradients_agree(model):
    task, x = Task(2, (1, 3)), jax.random.normal(KEY, (60, 2))
    params = initialise(KEY, model, task)

    def loss(params, x, form):
        return (
            predict(model, params, x, task=task, dropout_key=KEY, kernel=Kernel(form)) ** 2
        ).sum()

    both = jax.jit(jax.value_and_grad(loss, (0, 1)), static_argnums=2)
    assert "conv_general" in str(both.trace(params, x, "conv").jaxpr)
    chex.assert_trees_all_close(
        both(params, x, "conv"), both(params, x, "jax"), rtol=2e-4, atol=2e-4
    )
    padded = [model.apply(params, x, kernel=Kernel(form)) for form in ("conv", "jax")]
    np.testing.assert_allclose(*padded, atol=1e-4)


@pytest.fixture
def accelerator(monkeypatch, tmp_path):
    """Plans as for a card. The list gains each form that is timed; the dict slows or fails one."""
    seconds, timed, penalty = lanes.Lanes._seconds, [], {}

    def slowed(self, form):
        timed.append(form)
        if isinstance(penalty.get(form), Exception):
            raise penalty[form]
        return seconds(self, form) + penalty.get(form, 0)

    monkeypatch.setattr(devices, "machine", lambda _=None: devices.Machine(True, 1, 2**30))
    monkeypatch.setattr(lanes.Lanes, "_seconds", slowed)
    monkeypatch.setattr(forms, "_known", {})
    name = forms._name
    monkeypatch.setattr(forms, "_name", lambda *given: name(*given) + tmp_path.name)
    monkeypatch.delenv("TEMPGEN_KERNEL", raising=False)
    return timed, penalty


@pytest.mark.slow
@pytest.mark.parametrize(
    ("slow", "fast", "layout"), [("jax", "conv", "pooled"), ("conv", "jax", "grouped")]
)
def test_the_faster_is_taken_named_and_remembered(accelerator, slow, fast, layout, monkeypatch):
    timed, penalty = accelerator
    penalty[slow] = 3
    assert "whichever is faster" in tg.plan(*SWEEP).kernel
    first = tg.sweep(*SWEEP, layout=layout)
    assert first.info["kernel"].startswith(f"{fast}: ") and set(timed) == {"jax", "conv"}
    assert f"times as fast as {slow} on {jax.devices()[0].device_kind}" in first.info["kernel"]

    timed.clear()
    forms._known.clear()  # as in a new process
    with programs() as seen:
        second = tg.sweep(*SWEEP, layout=layout)
    assert second.info["kernel"] == first.info["kernel"] and len(seen["steps"]) == 1
    assert_same(second.table, first.table)  # so timing left no mark on a trial

    monkeypatch.setenv("TEMPGEN_KERNEL", slow)
    forced = tg.sweep(*SWEEP, layout=layout)
    assert forced.info["kernel"] == f"{slow}: TEMPGEN_KERNEL={slow}" and not timed
    assert_same(forced.table, first.table, 1e-4)


@pytest.mark.slow
def test_a_form_that_fails_loses_and_is_tried_again(accelerator):
    timed, penalty = accelerator
    penalty["conv"] = jax.errors.JaxRuntimeError("INTERNAL: no cuDNN")
    for count in (1, 2):
        assert tg.sweep(*SWEEP).info["kernel"].startswith("jax: conv failed")
        assert timed.count("conv") == count
    penalty["jax"] = ValueError("RESOURCE_EXHAUSTED: Out of memory")
    with pytest.raises(tg.SettingsError, match="single trial"):
        tg.sweep(*SWEEP)


@pytest.mark.slow
def test_bf16_is_for_activations_alone():
    model, x = tg.TCN(2, 16, residual=True, dropout=0.1), tg.AR1(rho=0.8).sample(KEY, 3000)
    training = tg.Training(steps=150, precision="bf16")
    learner = tg.Learner(model, x, training)
    state = learner.init(KEY)
    assert jnp.bfloat16 not in {leaf.dtype for leaf in jax.tree.leaves(learner.step(state))}
    step = str(jax.make_jaxpr(lambda s: learner._descend(s, jnp.int32(100)))(state))
    assert "bf16[16,512]" in step and "bf16" not in str(jax.make_jaxpr(learner.finish)(state))
    half = float(tg.fit(KEY, model, x, training).train_loss)
    whole = tg.fit(KEY, model, x, dataclasses.replace(training, precision=None)).train_loss
    assert half != whole and half == pytest.approx(float(whole), rel=0.02) and half < 0.42


@pytest.mark.parametrize(("platform", "in_turn"), [("cpu", True), ("tpu", False)])
def test_least_squares_runs_side_by_side_off_the_cpu(platform, in_turn):
    from tempgen_jax.training._solve import _fold

    many = jax.jit(jax.vmap(_fold)).trace(np.ones((3, 9, 4), "f"), np.ones((3, 9, 1), "f"))
    assert ("stablehlo.while" in many.lower(lowering_platforms=(platform,)).as_text()) == in_turn
