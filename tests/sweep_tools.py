"""Small settings that the sweep tests share, so that they also share compiled programs."""

import collections
import contextlib
import functools
import os
import socket
import subprocess
import sys
import textwrap
import time
from unittest import mock

import jax
import pandas as pd

import tempgen_jax as tg

MODEL = tg.TCN(depth=2, width=4, kernel_size=3, bias=True, weight_init="he")
TRAINING = tg.Training(
    epochs=2, chunk=64, context=32, test_size=2000, learning_rate=0.01, validation_size=None
)
LINEAR = tg.Linear(lags=4, weight_init="he")


def assert_same(left, right, tolerance=0.0):
    """The same trials with the same results, in any order."""
    shared = [name for name in left.columns if name in right.columns]
    left, right = (t[shared].sort_values("trial").reset_index(drop=True) for t in (left, right))
    assert len(left) > 0
    pd.testing.assert_frame_equal(left, right, rtol=tolerance, atol=tolerance)


@contextlib.contextmanager
def compilations():
    """A list that gains an entry whenever XLA is asked for any program but an empty one."""
    seen = []

    def listener(event, duration, fun_name="", **_):
        if event == "/jax/core/compile/backend_compile_duration" and "try_options" not in fun_name:
            seen.append(duration)

    jax.monitoring.register_event_duration_secs_listener(listener)
    try:
        yield seen
    finally:
        jax.monitoring.unregister_event_duration_listener(listener)


@contextlib.contextmanager
def programs():
    """By name, the distinct programs that sweeps use, whether compiled now or found in a cache."""
    from tempgen_jax.sweeps._machines.compiler import Compiler

    make, seen = Compiler.program, collections.defaultdict(dict)

    def noting(compiler, name, *args, **options):
        program = make(compiler, name, *args, **options)
        seen[name.partition("_")[0]][id(program._built)] = program
        return program

    with mock.patch.object(Compiler, "program", noting):
        yield seen


def python(code, **environment):
    """Start `code` in a new interpreter that can import this module."""
    path = {"PYTHONPATH": os.pathsep.join(sys.path)}
    return subprocess.Popen(
        [sys.executable, "-c", textwrap.dedent(code)],
        env=os.environ | path | environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def two_hosts():
    """The environments of two processes that meet on 127.0.0.1."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    shared = {"TEMPGEN_COORDINATOR": address, "TEMPGEN_BIND_ADDRESS": address}
    return [shared | {"TEMPGEN_PROCESSES": "2", "TEMPGEN_PROCESS_ID": x} for x in "01"]


def join_hosts(cores, heartbeat=100):
    """Join with no collectives: sweeps need none, and Gloo would listen beyond 127.0.0.1."""
    jax.config.update("jax_cpu_collectives_implementation", None)
    initialize = functools.partial(jax.distributed.initialize, heartbeat_timeout_seconds=heartbeat)
    jax.distributed.initialize = initialize
    tg.use_cpu_cores(cores)
    tg.use_hosts()


def wait_for_shards(process, store, count):
    """Return once `store` holds more than `count` shards, or the process has ended."""
    while process.poll() is None and len(list(store.glob("shards/*.npz"))) <= count:
        time.sleep(0.01)


def run_python(code, **environment):
    process = python(code, **environment)
    out, err = process.communicate(timeout=300)
    assert process.returncode == 0, err
    return out
