"""The reference workload through `tg.sweep`, beside a PyTorch loop and tuned PyTorch.

A trial-step is one Adam step of one trial on 512 targets. A sweep is timed by the wall clock once
it has compiled, so its sampling, evaluation, norms and saving all count against it. PyTorch is
timed on training steps alone. Each figure is a median of three timings. Use an idle machine.
"""

import statistics
import time
from typing import Any

import tempgen_jax as tg
from _baselines import Baselines
from _output import is_smoke, save
from _workload import CHUNK, DEPTHS, TAPS, WIDTH, useful_flops

CPU_STEPS = {2: 3000, 4: 1200, 6: 600, 8: 300}  # a few seconds at each depth
ACCELERATOR_STEPS = 2000
ENGINES = {"sweep": "tg.sweep", "tuned": "PyTorch, tuned", "loop": "PyTorch loop"}


def time_sweep(depth: int, trials: int, steps: int) -> dict[str, Any]:
    """Milliseconds per trial-step, and how they were measured."""
    model = tg.TCN(depth=depth, width=WIDTH, kernel_size=TAPS)

    def run(steps: int) -> tuple[float, float]:
        training = tg.Training(steps=steps, chunk=CHUNK, test_size=4 * CHUNK)
        started = time.perf_counter()
        results = tg.sweep(tg.AR1(), model, training, {"n": 8 * CHUNK}, trials, progress=False)
        return time.perf_counter() - started, results.timings["compile"]

    _, compiling = run(1)  # the step count is traced, so this compiles the same program
    seconds = [run(steps)[0] for _ in range(3)]
    return {
        "ms": 1e3 * statistics.median(seconds) / (trials * steps),
        "trials": trials,
        "steps": steps,
        "seconds": seconds,
        "compile_seconds": compiling,
    }


def compare(depth: int, sweep: dict[str, Any], baselines: Baselines) -> dict[str, Any]:
    """One depth's row of the results."""
    baselines.check(depth)
    row: dict[str, Any] = {"depth": depth, "sweep": sweep}
    for name, best in (("loop", baselines.loop(depth)), ("tuned", baselines.tuned(depth))):
        row[name] = {"ms": 1e3 / best.rate} | best.setting
        row[f"against_{name}"] = row[name]["ms"] / sweep["ms"]
    return row | {"useful_gflops": useful_flops(depth) / sweep["ms"] / 1e6}


def show(row: dict[str, Any]) -> None:
    """Print a row under the heading that `main` prints."""
    share = "" if row["sgemm_share"] is None else f"{row['sgemm_share']:.0%}"
    times = "".join(f"{row[name]['ms']:10.4f}" for name in ENGINES)
    print(
        f"{row['depth']:5}{times}{row['against_tuned']:9.2f}x{row['against_loop']:9.2f}x"
        f"{row['useful_gflops']:10.0f}{share:>10}",
        flush=True,
    )


def plot(rows: list[dict[str, Any]]) -> Any:
    """Each engine's time against depth."""
    ax, depths = tg.plot.figure(), [row["depth"] for row in rows]
    for (name, label), marker in zip(ENGINES.items(), "osD", strict=True):
        ax.plot(depths, [row[name]["ms"] for row in rows], marker=marker, label=label)
    ax.set(xlabel="depth", ylabel="ms per trial-step", xticks=depths, yscale="log")
    ax.legend(frameon=False)
    return ax


def main() -> None:
    smoke = is_smoke(__doc__)
    tg.use_cpu_cores()
    import jax  # here, so that the baselines' workers do not import it

    backend, rows = jax.default_backend(), []
    trials = jax.device_count() * (2 if backend == "cpu" or smoke else 256)
    with Baselines(backend, smoke) as baselines:
        sgemm = baselines.sgemm()
        print(f"Milliseconds per trial-step. JAX is on {backend}, PyTorch on {baselines.device}.")
        headings = (*ENGINES, "vs tuned", "vs loop", "GFLOP/s", "of sgemm")
        print("depth" + "".join(f"{heading:>10}" for heading in headings))
        for depth in DEPTHS[:1] if smoke else DEPTHS:
            steps = 20 if smoke else CPU_STEPS[depth] if backend == "cpu" else ACCELERATOR_STEPS
            row = compare(depth, time_sweep(depth, trials, steps), baselines)
            # The workers use every core, but only one GPU.
            peak = sgemm.rate / 1e9 * (1 if backend == "cpu" else jax.device_count())
            row["sgemm_share"] = row["useful_gflops"] / peak if baselines.shares_device else None
            show(row)
            rows.append(row)

    means = {
        name: statistics.geometric_mean(row[name] for row in rows)
        for name in ("against_loop", "against_tuned")
    }
    print(
        f"Geometric mean: {means['against_loop']:.2f}x the loop, {means['against_tuned']:.2f}x "
        f"tuned PyTorch. The best sgemm on {baselines.device}: {sgemm.rate / 1e9:.0f} GFLOP/s."
    )
    record = {
        "torch_device": baselines.device,
        "geometric_means": means,
        "sgemm": {"gflops": sgemm.rate / 1e9} | sgemm.setting,
        "depths": rows,
    }
    save("throughput", record, plot(rows), smoke)


if __name__ == "__main__":
    main()
