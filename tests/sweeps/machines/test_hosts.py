"""Two processes on 127.0.0.1 exchange values, however late, and hear of each other's end."""

import json
import os

import jax
import pytest
from sweep_tools import LINEAR, TRAINING, python, two_hosts

import tempgen_jax as tg
from tempgen_jax.sweeps._engine import runner
from tempgen_jax.sweeps._machines import hosts

DELAY = float(os.environ.get("TEMPGEN_TEST_DELAY", "0.3"))

SCRIPT = f"""
    import json, os, random, time
    import tempgen_jax as tg
    from sweep_tools import LINEAR, TRAINING, join_hosts
    from tempgen_jax.sweeps._machines import hosts
    me = int(os.environ["TEMPGEN_PROCESS_ID"])
    join_hosts(cores=[1, 3][me])
    hosts._WAIT_MS, hosts._CHUNK, seen = 20, 1000, {{}}

    def refusal(action):
        try:
            action()
        except Exception as error:
            return f"{{type(error).__name__}}: {{error}}"

    def fail_on(host):
        if me == host:
            raise tg.StoreError(f"disk {{host}}")

    for late in (1, 0):
        time.sleep({DELAY} * (me == late))
        seen[f"late {{late}}"] = hosts.gather(lambda: "ab"[me:])
    seen["errors"] = [refusal(lambda: hosts.together(lambda: fail_on(x))) for x in (0, 1)]
    raw, sizes = hosts.Codec(bytes, bytes), [0, 999, 1000, 1001, 5500] * 3
    seen["pieces"] = [
        hosts.exchange(lambda: random.Random(me).randbytes(n), b"".join, raw, raw)
        == random.Random(0).randbytes(n) + random.Random(1).randbytes(n)
        for n in sizes
    ]
    kept = lambda: sum(len(x) for _, x in hosts._client().key_value_dir_get_bytes("tempgen"))
    seen["kept"] = hosts.from_leader(kept)
    seen["share"] = sorted(hosts.share(list("abcdefgh")[:: 1 - 2 * me]))
    seen["other"] = refusal(lambda: tg.sweep(tg.AR1(), LINEAR, TRAINING, {{"n": 900}}, 1 + me))
    if me == 0:
        seen["alone"] = refusal(lambda: hosts.gather(str))
    print(json.dumps(seen))
"""


@pytest.mark.slow
def test_two_hosts_exchange():
    processes = [python(SCRIPT, JAX_PLATFORMS="cpu", **place) for place in two_hosts()]
    outputs = [process.communicate(timeout=200 + 2 * DELAY) for process in processes]
    assert [process.returncode for process in processes] == [0, 0], outputs
    first, second = (json.loads(out.splitlines()[-1]) for out, _ in outputs)
    for seen in (first, second):
        assert seen["late 0"] == seen["late 1"] == ["ab", "b"]
        assert seen["errors"] == ["StoreError: disk 0", "StoreError: disk 1"]
        assert all(seen["pieces"])
        assert seen["kept"] < 500  # the coordinator forgets what has been read
        assert "different sweeps" in seen["other"]
    assert (first["share"], second["share"]) == (list("ae"), list("bcdfgh"))
    assert "Process 1 ended before the others" in first["alone"]


def test_one_host_encodes_no_report(monkeypatch):
    monkeypatch.setattr(runner, "_ARRAYS", hosts.Codec(pytest.fail, pytest.fail))
    assert len(tg.sweep(tg.AR1(), LINEAR, TRAINING, {"n": 900, "steps": 500}, 2).table) == 2


def test_a_pod_that_has_not_joined_is_refused(monkeypatch):
    monkeypatch.setattr(jax, "process_count", lambda: 2)
    with pytest.raises(tg.SettingsError, match="has not joined"):
        hosts.gather(str)
