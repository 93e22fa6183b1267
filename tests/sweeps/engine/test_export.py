"""A sweep's programs lower for a TPU, which `make gpu-check` has no compiler for."""

import types

import jax
import pytest
from sweep_tools import MODEL

import tempgen_jax as tg
from tempgen_jax.sweeps._design.cells import resolve
from tempgen_jax.sweeps._engine.planner import make_jobs
from tempgen_jax.sweeps._engine.programs import Programs
from tempgen_jax.sweeps._machines.devices import machine


@pytest.mark.slow
def test_programs_lower_for_a_tpu_and_score_at_the_highest_precision():
    experiment = resolve(tg.AR1(), MODEL, tg.Training(precision="tf32"), {"n": 500}, 2)
    texts = {}

    def program(name, function, args, **_):
        leaves, tree = jax.tree.flatten(args)
        flat = jax.jit(lambda *leaves: function(*tree.unflatten(leaves)))
        texts[name] = jax.export.export(flat, platforms=["tpu"])(*leaves).mlir_module()
        return types.SimpleNamespace(shapes=jax.eval_shape(flat, *leaves))

    Programs(*make_jobs(experiment, "pooled", machine(16)), types.SimpleNamespace(program=program))
    assert "HIGHEST" in texts["score"] and "HIGH>" not in texts["score"]
    assert "[HIGH, HIGH]" in texts["steps_jax"] and "stablehlo.convolution" in texts["steps_conv"]
