"""The host's time for each lane and round, in a pool of 2,048 lanes.

The model is the default TCN, and a round is one step. Host time is the processor time of a device's
thread, less the work that it does once for each trial, which is reported apart. The devices'
arithmetic runs on other threads.
"""

import collections
import time
import warnings
from collections.abc import Callable
from typing import Any
from unittest import mock

import tempgen_jax as tg
from _output import is_smoke, save
from tempgen_jax.sweeps._engine import lanes, planner, runner

ROUNDS = 20


def main() -> None:
    smoke = is_smoke(__doc__)
    warnings.simplefilter("ignore", tg.TempgenWarning)  # so few steps learn nothing
    tg.use_cpu_cores(2)
    count, spent = 16 if smoke else 2048, collections.defaultdict(list)

    def timed(owner: Any, name: str) -> Any:
        function: Callable[..., Any] = getattr(owner, name)

        def run(*args: Any) -> Any:
            started = time.thread_time()
            found = function(*args)
            spent[name].append(time.thread_time() - started)
            return found

        return mock.patch.object(owner, name, run)

    training = tg.Training(steps=ROUNDS, chunk=16, context=64, test_size=64, validation_size=None)
    sweep = tg.AR1(), tg.TCN(), training, {"n": 64}, count
    with (
        mock.patch.dict(planner._LONGEST_SEGMENT, {False: 1}),
        mock.patch.object(planner, "_CPU_BUDGET", 2**34),
        mock.patch.object(lanes, "ROUND_SECONDS", 1e-9),
    ):
        assert tg.plan(*sweep, layout="pooled").lanes == count
        tg.sweep(*sweep, layout="pooled", progress=False)  # compiles
        with (
            timed(lanes.Lanes, "run"),
            timed(lanes.Lanes, "_started"),
            timed(lanes.Lanes, "_end"),
            timed(runner, "_finished"),
        ):
            tg.sweep(*sweep, layout="pooled", progress=False)
    total = {name: 1e3 * sum(each) / count for name, each in spent.items()}
    once = total["_started"] + total["_end"]
    found = {"lane and round": (total["run"] - once) / ROUNDS, "trial": once + total["_finished"]}
    for name, milliseconds in found.items():
        print(f"For each {name}: {milliseconds:.4f} ms")
    ax = tg.plot.figure(height=2)
    ax.bar_label(ax.barh(list(found), list(found.values())), fmt=" %.4f")
    ax.set(xlabel="the host's milliseconds for each", xscale="log")
    save("host_time", {"lanes": count, "milliseconds": found}, ax, smoke)


if __name__ == "__main__":
    main()
