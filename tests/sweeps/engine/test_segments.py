"""A trial may stop, be stored, and go on in another program."""

import dataclasses

import chex
import jax
import pytest
from sweep_tools import MODEL, TRAINING

import tempgen_jax as tg
from tempgen_jax.sweeps._design.cells import resolve
from tempgen_jax.sweeps._engine.arguments import trial_inputs
from tempgen_jax.sweeps._engine.planner import make_jobs
from tempgen_jax.sweeps._engine.trial import Course, run_trial
from tempgen_jax.sweeps._store.folder import Store


@pytest.mark.slow
def test_a_trial_in_stored_segments_equals_a_whole_one(tmp_path):
    training = dataclasses.replace(TRAINING, validation_size=99, checks=5, keep="best")
    arguments = tg.AR1(), dataclasses.replace(MODEL, dropout=0.2), training, {"n": 900}, 1
    (job,) = make_jobs(resolve(*arguments), "grouped")
    (trial,), store = job.trials, Store(tmp_path)
    inputs = trial_inputs(job, trial)

    def program(method):
        return jax.jit(lambda x, *args: method(Course(job.static, x, None), *args))

    state, advance = program(Course.start)(inputs), program(Course.advance)
    for _ in range(5):
        leaves, structure = jax.tree.flatten(advance(inputs, state, 7))
        store.save_state(trial.id, {str(i): leaf for i, leaf in enumerate(leaves)})
        state = structure.unflatten(Store(tmp_path).state(trial.id).values())
    whole = jax.jit(lambda x: run_trial(job.static, x, None))(inputs)
    chex.assert_trees_all_close(program(Course.finish)(inputs, state), whole, rtol=1e-5, atol=1e-6)

    (path,) = tmp_path.glob("states/*")
    path.write_bytes(path.read_bytes()[:-9])
    assert store.state(trial.id) is None
    tg.sweep(*arguments, store=tmp_path)
    assert not path.exists()
