"""A slower path gives the same results, and both the plan and the results say that it was taken."""

import jax
import numpy as np
import pytest
from sweep_tools import LINEAR, TRAINING, assert_same, run_python

import tempgen_jax as tg
from tempgen_jax.sweeps._machines import compiler, cores, devices

pytestmark = pytest.mark.skipif(jax.default_backend() != "cpu", reason="these are the CPU's paths")


@pytest.mark.slow
def test_a_model_that_calls_back_to_python_runs_on_several_devices():
    out = run_python("""
        import flax.linen as nn, jax, tempgen_jax as tg
        tg.use_cpu_cores(2)

        class Talkative(nn.Module):
            talks: bool
            receptive_field = 1

            @nn.compact
            def __call__(self, x):
                if self.talks:
                    jax.debug.callback(lambda _: None, x)
                return nn.Conv(1, (1,), kernel_init=nn.initializers.orthogonal())(x)

        training = tg.Training(steps=3, chunk=16, test_size=100)
        for talks in (True, False):
            sweep = tg.AR1(), Talkative(talks), training, {"n": 64}, 2
            results = tg.sweep(*sweep)
            assert results.info["fallbacks"] == []
            print(*results.table["test_loss"])
    """)
    talking, silent = np.loadtxt(out.splitlines())
    np.testing.assert_allclose(talking, silent, rtol=1e-5)


def test_an_option_that_xla_has_dropped_is_named_and_the_others_stay(monkeypatch, tmp_path):
    sweep = tg.AR1(), LINEAR, TRAINING, {"n": 900}, 1
    assert compiler.fallbacks(one_thread=True) == []
    monkeypatch.setitem(compiler._CPU_OPTIONS, "xla_cpu_no_such_thing", 1)
    assert "xla_cpu_no_such_thing" in str(tg.plan(*sweep))
    tg.sweep(*sweep, store=tmp_path)
    assert "xla_cpu_no_such_thing" in " ".join(tg.load(tmp_path).info["fallbacks"])
    lowered = jax.jit(lambda x: x @ x).lower(np.ones((256, 256), np.float32))
    assert "ynn" not in lowered.compile(compiler.options(False)).as_text().partition("ENTRY")[2]


def test_without_private_runtimes_a_sweep_runs_and_says_so(monkeypatch):
    sweep = tg.AR1(), LINEAR, TRAINING, {"n": 900}, 2
    for module in (devices, cores):
        monkeypatch.setattr(module, "local_workers", lambda: 2)
    usual = tg.sweep(*sweep)
    monkeypatch.setattr(cores, "_runtime", lambda *_: None)
    slower = tg.sweep(*sweep)
    assert usual.info["fallbacks"] == [] and usual.info["devices"] == "2 x cpu"
    assert "runtime for each core" in slower.info["fallbacks"][0] in str(tg.plan(*sweep))
    assert_same(usual.table, slower.table, 1e-5)


@pytest.mark.slow
@pytest.mark.skipif(not cores._MAP_LIMIT.exists(), reason="only Linux limits memory maps")
def test_memory_maps_do_not_grow_with_the_models():
    out = run_python("""
        import gc, tempgen_jax as tg
        from sweep_tools import TRAINING
        from tempgen_jax.sweeps._machines import compiler
        tg.use_cpu_cores(4)
        compiler._KEPT_LOADED = 4
        for lags in ([1], [2, 3, 4]):
            tg.sweep(tg.AR1(), tg.Linear(weight_init="he"), TRAINING, {"n": 99, "lags": lags}, 8)
            gc.collect()
            print(len(compiler._loaded), len(open("/proc/self/maps").readlines()))
    """)
    (_, first), (loaded, second) = np.loadtxt(out.splitlines())
    assert loaded == 4 and second < first + 800  # keeping them all would add thousands


def test_more_cores_than_memory_maps_allow_share_runtimes(monkeypatch):
    monkeypatch.setattr(cores, "local_workers", lambda: 128)
    monkeypatch.setattr(cores, "_most_runtimes", lambda: 48)
    assert cores.threads_for(1000, 128) == 3 and "vm.max_map_count" in cores.fallbacks(3)[0]
