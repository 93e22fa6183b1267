"""A sweep's programs lower for accelerators. Nothing here runs on one."""

import dataclasses
import re

import jax
import numpy as np
import pytest
from sweep_tools import MODEL, TRAINING
from tempgen_jax.sweeps._engine.arguments import as_arrays, shared_rows, trial_inputs, work_of
from tempgen_jax.sweeps._engine.compile import blank_state
from tempgen_jax.sweeps._engine.program import program
from tempgen_jax.sweeps._engine.rounds import rounds

import tempgen_jax as tg
from tempgen_jax.sweeps._design.cells import resolve
from tempgen_jax.sweeps._engine.planner import make_jobs
from tempgen_jax.sweeps._machines.devices import machine

RECORDING = tg.Series(np.random.default_rng(0).normal(size=2000))
HOST = ("callback", "lapack", "stablehlo.convolution", "infeed", "outfeed", "stablehlo.send")


def lowered(source, layout, stage="whole", **changes):
    """The text of a program for CUDA and TPU, its equations, and its job."""
    model = dataclasses.replace(MODEL, dropout=0.1, residual=True)
    training = dataclasses.replace(TRAINING, **changes)
    experiment = resolve(source, model, training, {"n": 500, "depth": [1, 2]}, 2)
    job = make_jobs(experiment, layout, machine(80))[0]
    made, recording = (
        next(r for r in rounds(job, 1, {}, lambda: 1e9) if r.stage == stage),
        shared_rows(job),
    )
    blank = blank_state(job, as_arrays(trial_inputs(job, job.trials[0])), recording)
    function, args = (
        program(job.static, stage, jax.devices()[:1]),
        (work_of(job, made, {}, blank), recording),
    )
    text = jax.export.export(function, platforms=("cuda", "tpu"))(*args).mlir_module()
    assert not any(word in text for word in HOST)
    return text, job


def loops(text):
    """Each loop of a module as (its length if constant, its body with what that calls)."""
    functions = dict(re.findall(r"func\.func \w+ @([\w.]+)(.*?)\n  }", text, re.S))

    def whole(body):
        return body + "".join(whole(functions[f]) for f in set(re.findall(r"call @([\w.]+)", body)))

    def length(loop):
        limit = re.search(r"compare +LT, %\w+, (%\w+),", loop[2])
        made = re.findall(rf"{limit[1]} = (.*)", text[: loop.end(2)]) if limit else []
        constant = made and re.match(r"stablehlo.constant dense<(\d+)>", made[-1])
        return int(constant[1]) if constant else None

    found = re.finditer(r"(?=\n( +)cond {(.*?)\n\1} do {(.*?)\n\1})", text, re.S)
    return [(length(loop), whole(loop[3])) for loop in found]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("source", "layout", "stage"),
    [(tg.AR1(), "fused", "whole"), (RECORDING, "grouped", "whole"), (tg.AR1(), "pooled", "score")],
)
def test_programs_lower_for_cuda_and_tpu(source, layout, stage):
    text, _ = lowered(source, layout, stage)
    assert "dot_general" in text and "HIGHEST" in text


@pytest.mark.slow
def test_a_segments_steps_are_one_loop_of_fixed_length():
    options = {"validation_size": 99, "checks": 3, "keep": "best", "batch": 2, "precision": "tf32"}
    text, job = lowered(tg.AR1(), "pooled", "train", epochs=8, **options)
    (steps,) = [loop for loop in loops(text) if "precision = [HIGH, HIGH]" in loop[1]]
    assert steps[0] == job.segment > 3
    assert "stablehlo.while" not in steps[1] and "HIGHEST" not in steps[1]
    assert "HIGHEST" in text  # the checks, after it
