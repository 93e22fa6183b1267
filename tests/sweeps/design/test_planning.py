"""Checks and plans, none of which compiles anything."""

import flax.linen as nn
import jax
import numpy as np
import pytest
from sweep_tools import compilations

import tempgen_jax as tg
from tempgen_jax.sweeps._design.cells import resolve
from tempgen_jax.sweeps._engine import planner
from tempgen_jax.sweeps._engine.lanes import Pace
from tempgen_jax.sweeps._machines import devices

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


@pytest.mark.slow
def test_a_subclass_need_not_have_a_hash():
    class Labelled(tg.TCN):
        labels: list | None = None

    plain, labelled = (
        tg.plan(tg.AR1(), m, over={"n": 99}) for m in (tg.TCN(), Labelled(labels=[1]))
    )
    assert labelled == plain


def paper_grid(seeds):
    over = {"rho": [0.2, 0.4, 0.6, 0.8], "n_eff": 500 * 2 ** np.arange(6), "depth": [2, 4, 6, 8]}
    return tg.AR1(), tg.TCN(), tg.Training(epochs=20, validation_size=None), over, seeds


@pytest.mark.parametrize(("layout", "programs"), [("grouped", 4), ("fused", 1)])
def test_programs_and_memory_do_not_grow_with_the_grid(layout, programs, monkeypatch):
    monkeypatch.setattr(devices, "on_cpu", lambda: True)
    small, large = (tg.plan(*paper_grid(seeds), layout=layout) for seeds in (3, 100))
    assert (small.trials, small.programs, large.programs) == (288, programs, programs)
    assert large.memory < 600 * 2**20


@pytest.mark.parametrize(("guess", "rate"), [(1e4, 1e6), (1e4, 1e2), (1e4, 1e4)])
def test_rounds_come_to_last_2_seconds_whatever_the_guess(guess, rate):
    pace, times = Pace(2 * guess), []
    for _ in range(8):
        times.append(0.001 + pace.steps / rate)
        pace.learn(pace.steps, times[-1])
        pace.learn(1, 0.001 + 1 / rate)  # the rest of a trial
    assert max(times) < 2.1 and times[-1] > 1.9


def test_a_segment_may_have_any_length():
    experiment = resolve(tg.AR1(), tg.TCN(), tg.Training(steps=141), N, 4)
    (job,) = planner.make_jobs(experiment, "pooled", devices.Machine(True, 1, 2**36))
    assert (job.segment, job.width) == (47, 4)


def test_the_papers_grid_fills_an_accelerator():
    few, many = (tg.plan(*paper_grid(seeds), accelerator_gib=80) for seeds in (3, 30))
    assert (few.layout, few.programs, many.programs) == ("pooled", 1, 4)
    assert 36 < few.lanes < 45 and 90 < many.lanes < 112 and many.padding < 0.25
    assert many.memory < 40 * 2**30 and "accelerator of 80 GiB" in str(many)
    assert tg.plan(*paper_grid(3), layout="grouped", accelerator_gib=80).lanes < 5


@pytest.mark.parametrize(
    ("cores", "seeds", "threads"), [(2, 8, 1), (8, 1, 0), (1, 8, 0), (64, 20, 3), (64, 64, 1)]
)
def test_few_trials_share_the_cores_out_and_a_resume_agrees(cores, seeds, threads, monkeypatch):
    for name in ("device_count", "local_device_count"):
        monkeypatch.setattr(jax, name, lambda: cores)
    monkeypatch.setattr(devices, "usable_cores", lambda: cores)
    monkeypatch.setattr(planner.cores, "_most_runtimes", lambda: 64)
    experiment = resolve(tg.AR1(), tg.TCN(), None, {"n": 500}, seeds)
    for wanted in (None, [0]):
        (job,) = planner.make_jobs(experiment, "grouped", devices.machine(), wanted)
        assert job.threads == (threads if jax.default_backend() == "cpu" else 0)


def test_sizes_and_steps():
    over = [{"rho": [0.2, 0.8], "n_eff": 2000}, {"rho": 0.8, "n_eff": 2000, "steps": 7}]
    cells = resolve(tg.AR1(), tg.TCN(), tg.Training(epochs=20), over, 1).cells
    assert [(c.n, c.training.steps) for c in cells] == [(3000, 120), (18000, 720), (18000, 7)]


def test_the_papers_grid_spends_under_2_percent_on_padding(monkeypatch):
    monkeypatch.setattr(devices, "on_cpu", lambda: True)
    plan, cells = tg.plan(*paper_grid(3)), resolve(*paper_grid(3)).cells
    scored = sum(cell.n for cell in cells) / sum(512 * -(-cell.n // 512) for cell in cells)
    assert 0.98 < (1 - plan.padding) * scored < 1
