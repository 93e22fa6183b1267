"""A sweep's programs lower for accelerators. Nothing here runs on one."""

import dataclasses
import re
import types

import jax
import numpy as np
import pytest
from sweep_tools import MODEL, TRAINING

import tempgen_jax as tg
from tempgen_jax.sweeps._design.cells import resolve
from tempgen_jax.sweeps._engine.planner import make_jobs
from tempgen_jax.sweeps._engine.programs import Programs
from tempgen_jax.sweeps._machines.devices import machine

RECORDING = tg.Series(np.random.default_rng(0).normal(size=2000))
HOST = ("callback", "lapack", "stablehlo.convolution", "infeed", "outfeed", "stablehlo.send")


def lowered(source, layout, **changes):
    """The text of each program for CUDA and TPU, and their job."""
    model = dataclasses.replace(MODEL, dropout=0.1, residual=True)
    training = dataclasses.replace(TRAINING, **changes)
    experiment = resolve(source, model, training, {"n": 500, "depth": [1, 2]}, 2)
    job, texts = make_jobs(experiment, layout, machine(80))[0], {}

    def program(name, function, args, **_):
        leaves, tree = jax.tree.flatten(args)
        flat = jax.jit(lambda *leaves: function(*tree.unflatten(leaves)))
        texts[name] = jax.export.export(flat, platforms=("cuda", "tpu"))(*leaves).mlir_module()
        assert not any(word in texts[name] for word in HOST)
        return types.SimpleNamespace(shapes=jax.eval_shape(flat, *leaves))

    Programs(job, types.SimpleNamespace(program=program))
    return texts, job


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
@pytest.mark.parametrize(("source", "layout"), [(tg.AR1(), "fused"), (RECORDING, "grouped")])
def test_programs_lower_for_cuda_and_tpu(source, layout):
    text = lowered(source, layout)[0]["score"]
    assert "dot_general" in text and "HIGHEST" in text


@pytest.mark.slow
def test_a_segments_steps_are_one_loop_of_fixed_length():
    options = {"validation_size": 99, "checks": 3, "keep": "best", "batch": 2, "precision": "tf32"}
    texts, job = lowered(tg.AR1(), "pooled", epochs=8, **options)
    text = texts["steps"]
    (steps,) = [loop for loop in loops(text) if "precision = [HIGH, HIGH]" in loop[1]]
    assert steps[0] == job.segment > 3
    assert "stablehlo.while" not in steps[1] and "HIGHEST" not in steps[1]
    assert "HIGHEST" in text  # the checks, after it
