"""Checks and plans, none of which compiles anything."""

import flax.linen as nn
import jax
import numpy as np
import pytest
from sweep_tools import compilations

import tempgen_jax as tg
from tempgen_jax.sweeps._design.cells import resolve
from tempgen_jax.sweeps._engine import planner

N = {"n": [100]}
SHORT = tg.Series(np.random.default_rng(0).normal(size=400))


class Flat(nn.Module):
    receptive_field: int = 1
    steps: int = 1

    def __call__(self, x):
        return x[:, 0]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"over": N | {"rho": [0.5, 1.0]}}, "rho must be .* below 1"),
        ({"over": N | {"rho": [-1]}}, "rho must be .* above -1"),
        ({"over": N | {"dept": [2]}}, "Unknown axis 'dept'. Did you mean 'depth'"),
        ({"over": N | {"depth": []}}, "'depth' is empty"),
        ({"over": N | {"depth": [2.5]}}, "depth must be a whole number"),
        ({"over": N | {"depth": [64]}}, "limit of .* steps"),
        ({"over": N | {"seed": [1]}}, "Pass seeds="),
        ({"over": N | {"n_eff": [5]}}, "both n and n_eff"),
        ({"over": N | {"model": [tg.TCN()]}}, "dict from label to model"),
        ({"over": N | {"context": [10]}}, "context is 10, but the model reads 61"),
        ({"over": {"rho": [0.5]}}, "needs a size"),
        ({"over": {"n": [0]}}, "n must be a whole number"),
        ({"over": {"n": [1e12]}}, "training targets"),
        ({"over": {"n": range(1, 10**12)}}, "over 1,000,000 values"),
        ({"over": []}, "over must be a dict"),
        ({"seeds": 0}, "seeds must be"),
        ({"seeds": []}, "'seeds' is empty"),
        ({"seeds": [-1]}, "A seed must be"),
        ({"layout": "fuse"}, "Did you mean 'fused'"),
        ({"source": np.zeros(9)}, "tg.Series"),
        ({"source": SHORT, "model": tg.TCN(depth=8)}, "too short for the window"),
        ({"source": SHORT, "over": {"n": [300]}}, "hold 251 targets"),
        ({"source": tg.Series(np.ones(400), names="flat")}, "'flat' is constant"),
        ({"model": tg.TCN}, "instance of a Flax Linen module"),
        ({"model": nn.Dense(1)}, "no receptive_field"),
        ({"model": Flat()}, r"must return \(time, outputs\)"),
        ({"model": Flat(), "over": N | {"steps": [1]}}, '"model.steps" or "training.steps"'),
        ({"model": tg.TCN(outputs=2)}, "at most 1 output"),
        ({"training": {"epochs": 3}}, "must be a tg.Training"),
        ({"training": tg.Training(batch=10**3, chunk=10**6)}, "One trial needs about"),
    ],
)
def test_bad_settings_get_one_error_before_anything_compiles(changes, message, tmp_path):
    arguments = {"source": tg.AR1(), "model": tg.TCN(), "over": N, "store": tmp_path / "s"}
    with compilations() as seen, pytest.raises(tg.TempgenError, match=message):
        tg.sweep(**arguments | changes)
    assert not seen
    assert not (tmp_path / "s" / "manifest.json").exists()


def test_a_model_that_reads_the_future_is_refused():
    class Centred(nn.Module):
        receptive_field: int = 3

        @nn.compact
        def __call__(self, x):
            return nn.Conv(1, (3,), padding="SAME")(x)

    with pytest.raises(tg.SettingsError, match="not causal"):
        tg.sweep(tg.AR1(), Centred(), over=N)


def test_a_subclass_need_not_have_a_hash():
    class Labelled(tg.TCN):
        labels: list | None = None

    plain, labelled = (
        tg.plan(tg.AR1(), m, over={"n": 99}) for m in (tg.TCN(), Labelled(labels=[1]))
    )
    assert labelled == plain


def paper_grid(seeds):
    over = {"rho": [0.2, 0.4, 0.6, 0.8], "n_eff": 500 * 2 ** np.arange(6), "depth": [2, 4, 6, 8]}
    return tg.AR1(), tg.TCN(), tg.Training(), over, seeds


@pytest.mark.parametrize(("layout", "programs"), [("grouped", 4), ("fused", 1)])
def test_programs_and_memory_do_not_grow_with_the_grid(layout, programs, monkeypatch):
    monkeypatch.setattr(planner, "on_cpu", lambda: True)
    small, large = (tg.plan(*paper_grid(seeds), layout=layout) for seeds in (3, 100))
    assert (small.trials, small.programs, large.programs) == (288, programs, programs)
    assert large.memory < 600 * 2**20


@pytest.mark.parametrize("devices", [1, 3, 8])
@pytest.mark.parametrize("layout", ["grouped", "fused"])
def test_batches_hold_each_trial_once_in_a_fixed_shape(devices, layout):
    experiment = resolve(*paper_grid(5))
    trials = experiment.trials
    seen = []
    for job in planner.make_jobs(experiment, layout):
        for batch in job.batches(devices):
            assert len(batch) == devices and all(len(slots) <= job.slots for slots in batch)
            assert all(len(lanes) <= job.width for slots in batch for lanes in slots)
            seen += [trial.id for slots in batch for lanes in slots for trial in lanes]
    assert sorted(seen) == sorted(trial.id for trial in trials)


@pytest.mark.parametrize(
    ("cores", "seeds", "steps", "private"),
    [(2, 8, 10, True), (8, 1, 10**6, False), (64, 64, 10, False), (64, 64, 10**6, True)],
)
def test_cores_get_runtimes_when_it_pays_and_a_resume_agrees(
    cores, seeds, steps, private, monkeypatch
):
    for name in ("device_count", "local_device_count"):
        monkeypatch.setattr(jax, name, lambda: cores)
    monkeypatch.setattr(planner, "on_cpu", lambda: True)
    experiment = resolve(tg.AR1(), tg.TCN(), tg.Training(steps=steps), {"n": 500}, seeds)
    for wanted in (None, [0]):
        (job,) = planner.make_jobs(experiment, "grouped", wanted)
        assert job.private_cores == private


def test_sizes_and_steps():
    over = [{"rho": [0.2, 0.8], "n_eff": 2000}, {"rho": 0.8, "n_eff": 2000, "steps": 7}]
    cells = resolve(tg.AR1(), tg.TCN(), tg.Training(epochs=20), over, 1).cells
    assert [(c.n, c.training.steps) for c in cells] == [(3000, 120), (18000, 720), (18000, 7)]


def test_the_papers_grid_spends_under_2_percent_on_padding(monkeypatch):
    monkeypatch.setattr(planner, "on_cpu", lambda: True)
    used = spent = 0
    for job in planner.make_jobs(resolve(*paper_grid(3)), "grouped"):
        for lanes in (lanes for batch in job.batches(2) for slots in batch for lanes in slots):
            spent += job.width * max(job.costs[trial.cell] for trial in lanes)
            used += sum(job.costs[t.cell] * t.cell.n / (512 * -(-t.cell.n // 512)) for t in lanes)
    assert 0.98 < used / spent < 1
