"""Kills, signals, full disks, exhausted memory and lost hosts cost no finished trial."""

import errno
import os
import random
import signal
import threading
import time

import jax
import pytest
from sweep_tools import LINEAR, TRAINING, assert_same, python, two_hosts, wait_for_shards

import tempgen_jax as tg
from tempgen_jax.sweeps._engine import runner
from tempgen_jax.sweeps._engine.programs import Programs
from tempgen_jax.sweeps._machines import devices

KILLS = int(os.environ.get("TEMPGEN_TEST_KILLS", "2"))
OVER, SEEDS = {"rho": [0.2, 0.8], "n": 900, "steps": 500}, max(150, 9 * KILLS)


@pytest.fixture(scope="module")
def expected():
    return tg.sweep(tg.AR1(), LINEAR, TRAINING, OVER, SEEDS).table


@pytest.fixture(scope="module")
def start(tmp_path_factory):
    """Start the sweep in another process, with the smallest batches and a shared program cache."""
    cache = str(tmp_path_factory.mktemp("cache"))

    def start(store, cores=2, heartbeat=100, **environment):
        code = f"""
            import tempgen_jax as tg
            from sweep_tools import LINEAR, TRAINING, join_hosts
            from tempgen_jax.sweeps._engine import runner
            runner._SHARD = 1
            join_hosts({cores}, {heartbeat})
            results = tg.sweep(tg.AR1(), LINEAR, TRAINING, {OVER}, {SEEDS}, store={str(store)!r})
            print(len(results.table), results.table["gap"].sum())
        """
        environment |= {"JAX_COMPILATION_CACHE_DIR": cache, "JAX_PLATFORMS": "cpu"}
        return python(code, **environment)

    return start


def shards(store):
    return len(list(store.glob("shards/*.npz")))


@pytest.mark.slow
def test_kills_at_random_moments(start, expected, tmp_path, tmp_path_factory):
    moments = random.Random(0)
    for _ in range(KILLS):
        process = start(tmp_path)
        wait_for_shards(process, tmp_path, shards(tmp_path))
        time.sleep(moments.uniform(0, 0.02))
        process.kill()
        process.communicate()
        assert process.returncode == -signal.SIGKILL
    assert KILLS <= len(tg.load(tmp_path).table) < len(expected)
    whole = tmp_path_factory.mktemp("uninterrupted")
    for process in (start(tmp_path), start(whole)):
        _, err = process.communicate(timeout=200)
        assert process.returncode == 0, err
    assert_same(tg.load(tmp_path).table, tg.load(whole).table)
    assert not list(tmp_path.glob("shards/*.partial"))


@pytest.mark.slow
def test_ctrl_c_keeps_what_has_finished_and_says_how_to_go_on(start, tmp_path):
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)  # a child inherits "ignore"
    process = start(tmp_path)
    signal.signal(signal.SIGINT, previous)
    wait_for_shards(process, tmp_path, 2)
    process.send_signal(signal.SIGINT)
    _, err = process.communicate(timeout=100)
    assert process.returncode == -signal.SIGINT
    assert f"of {2 * SEEDS} trials are kept in {tmp_path}. Run the same command" in err
    assert len(tg.load(tmp_path).table) >= 3


@pytest.mark.slow
def test_two_unequal_hosts_equal_one_and_losing_one_loses_nothing(start, expected, tmp_path):
    def hosts(heartbeat=100):
        places = zip((2, 1), two_hosts(), strict=True)
        return [start(tmp_path, cores, heartbeat, **place) for cores, place in places]

    first, second = hosts(heartbeat=4)
    wait_for_shards(first, tmp_path, 5)
    second.kill()
    second.communicate()
    _, err = first.communicate(timeout=100)
    assert first.returncode != 0
    assert "heartbeat" in err
    assert 5 < len(tg.load(tmp_path).table) < len(expected), err

    outputs = [process.communicate(timeout=200) for process in hosts()]
    assert_same(tg.load(tmp_path).table, expected, 1e-5)
    assert outputs[0][0].split()[-2:] == outputs[1][0].split()[-2:] != []
    assert tg.load(tmp_path).info["devices"] == "3 x cpu"


@pytest.mark.slow
def test_sigterm_stops_a_trial_that_would_never_end(tmp_path):
    process = python(f"""
        import tempgen_jax as tg
        from sweep_tools import LINEAR, TRAINING
        from tempgen_jax.sweeps._engine import lanes
        lanes._CHECKPOINT_SECONDS = 0
        over = {{"n": 900, "steps": 2**30}}
        tg.sweep(tg.AR1(), LINEAR, TRAINING, over, 1, store={str(tmp_path)!r})
    """)
    while process.poll() is None and not list(tmp_path.glob("states/*.npz")):
        time.sleep(0.01)
    process.terminate()
    assert "Stopped. 0 of 1 trials" in process.communicate(timeout=100)[1]
    assert process.returncode == 128 + signal.SIGTERM


@pytest.mark.slow
def test_a_full_disk(expected, tmp_path, monkeypatch):
    fsync = os.fsync

    def filling(descriptor):
        if shards(tmp_path):
            raise OSError(errno.ENOSPC, "No space left on device")
        fsync(descriptor)

    with monkeypatch.context() as patch, pytest.raises(tg.StoreError, match="is full"):
        patch.setattr(os, "fsync", filling)
        patch.setattr(runner, "_SHARD", 1)
        tg.sweep(tg.AR1(), LINEAR, TRAINING, OVER, SEEDS, store=tmp_path)
    assert 0 < len(tg.load(tmp_path).table) < len(expected)
    assert_same(tg.sweep(tg.AR1(), LINEAR, TRAINING, OVER, SEEDS, store=tmp_path).table, expected)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("layout", "error"), [("fused", jax.errors.JaxRuntimeError), ("pooled", ValueError)]
)
def test_a_batch_that_runs_out_of_memory_is_halved(expected, layout, error, monkeypatch):
    advance, tried = Programs.advance, set()

    def small_device(programs, device, *args):
        tried.add(programs.job.width)
        if device is not None and programs.job.width > room:
            raise error("RESOURCE_EXHAUSTED: Out of memory")
        return advance(programs, device, *args)

    monkeypatch.setattr(Programs, "advance", small_device)
    room, seeds = 1, 2 * devices.machine().devices
    results = tg.sweep(tg.AR1(), LINEAR, TRAINING, OVER, seeds, layout=layout)
    assert any("out of memory" in text for text in results.info["fallbacks"])
    assert tried == {4, 2, 1}
    assert_same(results.table, expected[expected["seed"] < seeds], 1e-5)
    room, threads = 0, threading.active_count()
    with pytest.raises(tg.SettingsError, match="out of memory on a single trial"):
        tg.sweep(tg.AR1(), LINEAR, TRAINING, OVER, 1)
    assert threading.active_count() == threads
