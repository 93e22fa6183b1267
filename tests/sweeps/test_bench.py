import dataclasses
import json
import subprocess
import sys

import numpy as np
import pytest
from sweep_tools import python, two_hosts

import tempgen_jax as tg
from tempgen_jax.cli import main
from tempgen_jax.sweeps import _bench
from tempgen_jax.sweeps._workload import useful_flops

# Flax imports rich itself, so it is let in first.
WITHOUT_PACKAGES = """
import sys
sys.modules.update(dict.fromkeys(["cyclopts", "matplotlib", "jinja2", "platformdirs"]))
import flax.linen
sys.modules.update(dict.fromkeys(["rich", "rich.console", "rich.progress"]))
import tempgen_jax as tg
tg.use_cpu_cores(1)
from tempgen_jax.sweeps import _bench
_bench._STEPS = 16
tg.bench(seconds=0.1)
"""


@pytest.mark.slow
def test_it_passes_and_reports_without_the_command_lines_packages():
    done = subprocess.run([sys.executable, "-c", WITHOUT_PACKAGES], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    *lines, last = done.stdout.splitlines()
    found, text = json.loads(last), "\n".join(lines)
    assert found["passed"] and max(found["errors"].values()) < found["tolerance"] / 10
    assert found["devices"] in text and found["kernel"] in text and "passed" in text
    for timed in (found["pooled"], found["validated"], found["one_at_a_time"]):
        rate = timed["trials"] * timed["steps"] / np.median(timed["seconds"])
        assert f"{rate:,.0f} trial-steps" in text
        share = rate * useful_flops(4) / 1e9 / found["matmul_gflops"]
        assert timed["matmul_share"] == pytest.approx(share)


@pytest.fixture
def untimed(monkeypatch):
    timed = {"kernel": "jax", "trial_steps_per_second": 1.0, "useful_gflops": 1.0}
    monkeypatch.setattr(_bench, "throughput", lambda *_, **__: dict(timed))
    monkeypatch.setattr(_bench, "matmul_rate", lambda _: 1e9)


@pytest.mark.slow
@pytest.mark.usefixtures("untimed")
@pytest.mark.parametrize("fault", ["a step lost", "steps too large"])
def test_a_wrong_engine_fails_the_check(fault, monkeypatch, capsys):
    def wrong(source, model, training, over, *args, layout, **kwargs):
        if layout == "pooled" and fault == "a step lost":
            over = over | {"steps": [3, 10]}
        elif layout == "pooled":
            training = dataclasses.replace(training, learning_rate=1.02e-3)
        return tg.sweep(source, model, training, over, *args, layout=layout, **kwargs)

    monkeypatch.setattr(_bench, "sweep", wrong)
    assert main(["bench", "--json"]) == 1
    out, err = capsys.readouterr()
    found = json.loads(out)
    assert found["errors"]["grouped"] < found["tolerance"] < found["errors"]["pooled"]
    assert not found["passed"] and "differ from the reference" in err


@pytest.mark.usefixtures("untimed")
@pytest.mark.parametrize(("factor", "status"), [(1.0001, 0), (1.01, 1), (np.nan, 1)])
def test_the_exit_status_is_the_checks(factor, status, monkeypatch, capsys):
    monkeypatch.setattr(_bench, "_small", lambda _: factor * np.array(_bench._REFERENCE))
    assert main(["bench"]) == status
    assert ("FAILED" in capsys.readouterr().out) == bool(status)


@pytest.mark.parametrize("seconds", [0, -1, float("nan"), "long"])
def test_a_bad_duration_is_refused(seconds):
    with pytest.raises(tg.SettingsError, match="seconds"):
        tg.bench(seconds)


@pytest.mark.slow
def test_on_two_hosts_it_joins_them_and_one_reports():
    code = """
        import jax, tempgen_jax as tg
        from tempgen_jax.cli import main
        from tempgen_jax.sweeps import _bench
        jax.config.update("jax_cpu_collectives_implementation", None)  # Gloo listens everywhere
        tg.use_cpu_cores(1)
        _bench._STEPS = 4
        raise SystemExit(main(["bench", "--json", "--seconds", "0.1"]))
    """
    processes = [python(code, **host) for host in two_hosts()]
    (first, _), (second, _) = said = [process.communicate(timeout=300) for process in processes]
    assert [process.returncode for process in processes] == [0, 0], said
    assert json.loads(first)["devices"] == "2 x cpu" and json.loads(first)["pooled"]["trials"] == 4
    assert not second


def test_useful_flops_by_hand():
    first, second, readout = 2 * 520 * 5 * 32, 3 * 512 * 5 * 32 * 32, 3 * 512 * 32
    assert useful_flops(2) == 2 * (first + second + readout)
