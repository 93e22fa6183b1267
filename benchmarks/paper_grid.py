"""The paper's 288-run grid from a cold start, beside an estimate for a PyTorch loop.

The sweep's wall time covers importing JAX, compiling, training, evaluating and saving. The loop is
not run in full: its time is extrapolated from its measured time per step and per scored target,
for the same steps and the same training and test targets. Run it on an idle machine.
"""

import resource
import time
from typing import Any

import tempgen_jax as tg
from _baselines import Baselines, kernel
from _output import is_smoke, peak_mib, save
from tempgen_jax.sweeps._workload import CHUNK, DEPTHS, TAPS, WIDTH

GRID = {
    "rho": [0.2, 0.4, 0.6, 0.8],
    "n_eff": [500, 1000, 2000, 4000, 8000, 16000],
    "depth": list(DEPTHS),
}
SMOKE_GRID = {"rho": [0.2, 0.8], "n_eff": [500], "depth": [2]}
EPOCHS = 20
SEEDS = 3
TEST_SIZE = 100_000


def run_sweep(grid: dict[str, Any]) -> tuple[Any, dict[str, float]]:
    """The results and what they cost. This must be the process's first use of JAX."""
    started = time.perf_counter()
    import jax

    jax.config.update("jax_enable_compilation_cache", False)
    tg.use_cpu_cores()
    training = tg.Training(epochs=EPOCHS, chunk=CHUNK, test_size=TEST_SIZE, validation_size=None)
    results = tg.sweep(
        tg.AR1(), tg.TCN(width=WIDTH, kernel_size=TAPS, weight_init="he"), training, grid, SEEDS
    )
    seconds = time.perf_counter() - started
    return results, {
        "wall_seconds": seconds,
        "compile_seconds": results.timings["compile"],
        "peak_rss_mib": peak_mib(resource.getrusage(resource.RUSAGE_SELF)),
    }


def extrapolate(depth: int, trials: Any, baselines: Baselines) -> dict[str, Any]:
    """The loop's seconds for one depth's rows of the table."""
    baselines.check(depth)
    steps, targets = int(trials["steps"].sum()), int((trials["n"] + TEST_SIZE).sum())
    loop, evaluation = baselines.loop(depth), baselines.evaluation(depth)
    return {
        "depth": depth,
        "training": {"steps": steps, "seconds": steps / loop.rate} | loop.setting,
        "evaluation": {"targets": targets, "seconds": targets / evaluation.rate}
        | evaluation.setting,
    }


def plot(sweep: dict[str, float], loop_seconds: float) -> Any:
    """Both times as bars, with the share that is compiling."""
    ax, labels = tg.plot.figure(height=2.4), ["PyTorch loop\n(extrapolated)", "tg.sweep"]
    ax.bar_label(ax.barh(labels, [loop_seconds, sweep["wall_seconds"]]), fmt=" %.0f s")
    ax.barh(labels[1], sweep["compile_seconds"], label="compiling")
    ax.set_xlabel("seconds")
    ax.margins(x=0.12)
    ax.legend(frameon=False)
    return ax


def main() -> None:
    smoke = is_smoke(__doc__)
    results, sweep = run_sweep(SMOKE_GRID if smoke else GRID)
    table = results.table
    diverged = int((table["status"] != "ok").sum())
    print(
        f"tg.sweep: {len(table)} trials ({diverged} diverged) in {sweep['wall_seconds']:.1f} s, "
        f"{sweep['compile_seconds']:.1f} s of it compiling. "
        f"Peak RSS: {sweep['peak_rss_mib']:,.0f} MiB. Kernel: {kernel()[1]}",
        flush=True,
    )
    import jax

    with Baselines(jax.default_backend(), smoke) as baselines:
        rows = [extrapolate(int(depth), part, baselines) for depth, part in table.groupby("depth")]
    seconds = sum(row[part]["seconds"] for row in rows for part in ("training", "evaluation"))
    ratio = seconds / sweep["wall_seconds"]
    print(
        f"PyTorch loop on {baselines.device}, extrapolated: {seconds:.1f} s, "
        f"or {ratio:.2f} times as long."
    )
    measured = {
        "kernel": kernel()[1],
        "torch_device": baselines.device,
        "trials": len(table),
        "diverged": diverged,
        "sweep": sweep,
        "loop_extrapolated": {"seconds": seconds, "depths": rows},
        "against_loop_extrapolated": ratio,
    }
    save("paper_grid", measured, plot(sweep, seconds), smoke)


if __name__ == "__main__":
    main()
