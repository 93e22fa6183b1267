"""A sweep's programs lower for accelerators. Nothing here runs on one."""

import dataclasses

import jax
import numpy as np
import pytest
from sweep_tools import MODEL, TRAINING

import tempgen_jax as tg
from tempgen_jax.sweeps._design import cells
from tempgen_jax.sweeps._engine import arguments, planner
from tempgen_jax.sweeps._engine.program import program

RECORDING = tg.Series(np.random.default_rng(0).normal(size=2000))


@pytest.mark.slow
@pytest.mark.parametrize(("source", "layout"), [(tg.AR1(), "fused"), (RECORDING, "grouped")])
def test_programs_lower_for_cuda_and_tpu(source, layout):
    model = dataclasses.replace(MODEL, dropout=0.1, residual=True)
    experiment = cells.resolve(source, model, TRAINING, {"n": 500, "depth": [1, 2]}, 2)
    job = planner.make_jobs(experiment, layout)[0]
    args = (*arguments.arguments(job, next(job.batches(1))), arguments.shared_rows(job))
    function = program(job.static, jax.devices()[:1])
    exported = jax.export.export(function, platforms=("cuda", "tpu"))(*args)
    text = exported.mlir_module()
    assert exported.platforms == ("cuda", "tpu")
    assert "dot_general" in text and "HIGHEST" in text
    assert not any(word in text for word in ("callback", "lapack", "stablehlo.convolution"))
