"""Check that this machine's sweeps are right, and time the reference workload on it."""

import contextlib
import dataclasses
import json
import math
import statistics
import time
import warnings
from typing import Any

import jax
import numpy as np

from tempgen_jax import AR1, _checks
from tempgen_jax.caveats import Cause, Caveat
from tempgen_jax.errors import SettingsError, TempgenWarning
from tempgen_jax.models import TCN
from tempgen_jax.sweeps._engine.planner import Layout
from tempgen_jax.sweeps._machines import devices, hosts
from tempgen_jax.sweeps._machines.matmul import matmul_rate
from tempgen_jax.sweeps._results import Results
from tempgen_jax.sweeps._sweep import sweep
from tempgen_jax.sweeps._workload import CHUNK, TAPS, WIDTH, useful_flops
from tempgen_jax.training import Training

_DEPTH = 4
_TRAINING = Training(chunk=CHUNK, test_size=4 * CHUNK, validation_size=None)
_COLUMNS = ["train_loss", "test_loss", "log_spectral_product"]
# Made on a CPU, by
#   TEMPGEN_KERNEL=jax python -c \
#     "from tempgen_jax.sweeps._bench import _small; print(_small('grouped').round(6).tolist())"
_REFERENCE = [
    [1.019956, 1.074393, 5.293993],
    [1.151179, 1.26697, 5.404056],
    [0.922897, 0.972841, 5.273857],
    [0.992631, 1.091461, 5.390023],
    [0.977364, 0.967744, 5.297409],
    [1.272133, 1.233042, 5.402919],
    [0.797661, 0.836131, 5.29104],
    [0.936294, 1.024899, 5.392272],
]
_TOLERANCE = 2e-3  # rounding moves them by under 1e-5, and a learning rate 2% too high by 6e-3

_CPU_TRIALS, _ACCELERATOR_TRIALS = 2, 256  # on each device
_STEPS = 1024  # the longest segment, so that every multiple runs the same program
_ROUNDS = 3


def bench(seconds: float = 30, *, quiet: bool = False) -> dict[str, Any]:
    """Check that this machine trains rightly, then time the reference workload on it.

    A small sweep, pooled and grouped, is compared with values from a CPU. Then the default TCN at
    depth 4 is trained on 512 targets a step: pooled, pooled with validation, and one trial at a
    time. The report is printed, with JSON as its last line. If JAX has not started, every CPU core
    becomes a device, and the other hosts of a cluster job are joined.

    Args:
        seconds: About how long to time for. Compiling comes on top.
        quiet: Print nothing.

    Returns:
        What the JSON holds. "passed" says whether the check did. If not, a warning says so too.

    Example:
        >>> import tempgen_jax as tg
        >>> tg.bench(seconds=1, quiet=True)["passed"]  # doctest: +SKIP
        True
    """
    seconds = _checks.real("seconds", seconds, above=0, at_most=3600)
    silent = _checks.flag("quiet", quiet)
    if jax.config.values["jax_num_cpu_devices"] < 0:  # the user has not chosen
        with contextlib.suppress(SettingsError):  # a backend that has started keeps its devices
            devices.use_cpu_cores()
    hosts.use_hosts()

    def say(text: str) -> None:
        if not silent and hosts.is_leader():
            print(text, flush=True)

    found, count = devices.environment(), jax.device_count()
    say(f"Device: {found['devices']}, with jax {jax.__version__}")
    found |= check()
    errors = ", ".join(f"{name} {_shown(error)}" for name, error in found["errors"].items())
    verdict = f"largest relative error: {errors} (allowed: {_TOLERANCE:.0e})"
    say(f"Check: {'passed' if found['passed'] else 'FAILED'}, {verdict}")
    if not found["passed"]:
        text = f"This machine's sweeps differ from the reference, with {verdict}. Do not use them."
        warnings.warn(
            Caveat(text, Cause.FAILED_CHECK, **found["errors"]), TempgenWarning, stacklevel=2
        )

    trials = count * (_CPU_TRIALS if devices.on_cpu() else _ACCELERATOR_TRIALS)
    found["workload"] = {"depth": _DEPTH, "flops_per_step": useful_flops(_DEPTH)}
    found["pooled"] = throughput("pooled", trials, 0.35 * seconds)
    found["validated"] = throughput("pooled", trials, 0.35 * seconds, validation_size="auto")
    found["one_at_a_time"] = throughput("grouped", 1, 0.2 * seconds)
    found["kernel"] = found["pooled"]["kernel"]
    found["matmul_gflops"] = peak = matmul_rate(0.1 * seconds) / 1e9
    say(f"Kernel: {found['kernel']}\nMatmul: {peak:,.0f} GFLOP/s over all devices")
    for name, used in (("pooled", count), ("validated", count), ("one_at_a_time", 1)):
        timed, whose = found[name], "the" if used == count else "one device's"
        timed["matmul_share"] = timed["useful_gflops"] / (peak * used / count)
        say(
            f"{name.replace('_', ' ').capitalize()}: {timed['trial_steps_per_second']:,.0f} "
            f"trial-steps a second, {timed['matmul_share']:.1%} of {whose} matmul rate"
        )
    say(json.dumps(found, allow_nan=False))
    return found


def check() -> dict[str, Any]:
    """Each layout's largest relative error, which is None where a value is missing."""
    errors = {}
    for layout in ("pooled", "grouped"):
        error = float(np.max(np.abs(_small(layout) / np.array(_REFERENCE) - 1)))
        errors[layout] = error if math.isfinite(error) else None
    passed = all(error is not None and error <= _TOLERANCE for error in errors.values())
    return {"passed": passed, "errors": errors, "tolerance": _TOLERANCE}


def _shown(error: float | None) -> str:
    return "not finite" if error is None else f"{error:.0e}"


def _small(layout: Layout) -> np.ndarray:
    """Trials of unequal length, so that lanes are refilled. Longer ones would amplify rounding."""
    training = dataclasses.replace(_TRAINING, precision="float32")
    over = {"n": [8 * CHUNK], "rho": [-0.5, 0.9], "steps": [3, 11]}
    table = _sweep(training, over, 2, layout).table
    return table.sort_values(["rho", "steps", "seed"])[_COLUMNS].to_numpy(float)


def _sweep(training: Training, over: dict[str, Any], seeds: int, layout: Layout) -> Results:
    model = TCN(depth=_DEPTH, width=WIDTH, kernel_size=TAPS, weight_init="he")
    with warnings.catch_warnings(action="ignore", category=TempgenWarning):  # of poor learning
        return sweep(
            AR1(), model, training, over, seeds, layout=layout, progress=False, keep_weights=False
        )


def throughput(layout: Layout, trials: int, seconds: float, **settings: Any) -> dict[str, Any]:
    """The median of a few sweeps. Sampling, scoring, norms and saving count; compiling does not."""

    def timed(steps: int) -> tuple[float, Results]:
        training = dataclasses.replace(_TRAINING, steps=steps, **settings)
        started = time.perf_counter()
        results = _sweep(training, {"n": 8 * CHUNK}, trials, layout)
        taken = time.perf_counter() - started - results.timings["compile"]
        return hosts.from_leader(lambda: taken), results  # hosts must agree on the size

    first, results = timed(_STEPS)
    steps, times = _STEPS, [first]
    if (rounds := min(_ROUNDS, int(seconds / first) - 1)) > 0:  # else the time is already spent
        steps *= round((seconds / first - 1) / rounds)
        times = [timed(steps)[0] for _ in range(rounds)]
    rate = trials * steps / statistics.median(times)
    return {
        "trials": trials,
        "steps": steps,
        "seconds": times,
        "kernel": results.info["kernel"],
        "fallbacks": results.info["fallbacks"],
        "trial_steps_per_second": rate,
        "useful_gflops": rate * useful_flops(_DEPTH) / 1e9,
    }
