"""The reference workload through `tg.sweep`, beside its plain path and two forms of PyTorch.

A trial-step is one Adam step of one trial on 512 targets. A sweep is timed by the wall clock once
it has compiled, so its sampling, evaluation, norms and saving all count against it. PyTorch is
timed on training steps alone. A shared machine's speed drifts, so the engines and sgemm take turns,
and each ratio is the median of those within a round. Use an idle machine. The plain path is the
same sweep with TEMPGEN_KERNEL=jax, and is left out where the native kernel does not run.
"""

import collections
import os
import statistics
import time
import warnings
from typing import Any
from unittest import mock

import tempgen_jax as tg
from _baselines import Baselines, Best, kernel
from _output import is_smoke, save
from tempgen_jax.sweeps._workload import CHUNK, DEPTHS, TAPS, WIDTH, useful_flops

STEPS = 1000  # a trial of the paper's grid takes about 870
CPU_TRIALS = {2: 8, 4: 4, 6: 2, 8: 1}  # on each device, for a few seconds at each depth
ACCELERATOR_TRIALS = 256
ROUNDS = 5
ENGINES = {
    "sweep": "tg.sweep",
    "plain": "tg.sweep, plain path",
    "tuned": "PyTorch, tuned",
    "loop": "PyTorch loop",
}
RATIOS = ("plain", "tuned", "loop")


def time_sweep(depth: int, trials: int, steps: int, plain: bool = False) -> float:
    """Wall-clock seconds. Only the first of several equal calls compiles."""
    model = tg.TCN(depth=depth, width=WIDTH, kernel_size=TAPS, weight_init="he")
    training = tg.Training(steps=steps, chunk=CHUNK, test_size=4 * CHUNK, validation_size=None)
    with mock.patch.dict(os.environ, {"TEMPGEN_KERNEL": "jax"} if plain else {}):
        started = time.perf_counter()
        tg.sweep(tg.AR1(), model, training, {"n": 8 * CHUNK}, trials, progress=False)
        return time.perf_counter() - started


def choose(depth: int, baselines: Baselines, smoke: bool) -> dict[str, Best]:
    """Each baseline's best setting."""
    baselines.check(depth)
    chosen = {"loop": baselines.loop(depth), "eager": baselines.tuned(depth)}
    compiled = None if smoke else baselines.compiled(chosen["eager"])
    return chosen | ({"compiled": compiled} if compiled else {})


def compare(
    depth: int, trials: int, steps: int, rounds: int, chosen: dict[str, Best], baselines: Baselines
) -> dict[str, Any]:
    """One depth's row of the results."""
    import jax

    paths = {"sweep": False} | ({"plain": True} if kernel()[0] else {})
    first_calls = {name: time_sweep(depth, trials, steps, plain) for name, plain in paths.items()}
    rates = collections.defaultdict(list)
    for _ in range(rounds):
        for name, plain in reversed(paths.items()):
            rates[name].append(trials * steps / time_sweep(depth, trials, steps, plain))
        for name, best in reversed(chosen.items()):
            rates[name].append(baselines.again(best))
    medians = {name: statistics.median(found) for name, found in rates.items()}
    tuned = max(medians.keys() & {"eager", "compiled"}, key=medians.__getitem__)
    medians["tuned"] = medians[tuned]

    # The workers use every core, but only one GPU.
    devices = jax.device_count() if baselines.device == "cuda" else 1

    def against(name: str, factor: float = 1) -> dict[str, float]:
        ratios = [
            factor * a / devices / b for a, b in zip(rates["sweep"], rates[name], strict=True)
        ]
        return {"median": statistics.median(ratios), "least": min(ratios), "most": max(ratios)}

    return {
        "depth": depth,
        "ms": {name: 1e3 / medians[name] for name in ENGINES if name in medians},
        "against_plain": against("plain") if "plain" in paths else None,
        "against_loop": against("loop"),
        "against_tuned": against(tuned),
        "sgemm_share": against("sgemm", useful_flops(depth)) if baselines.shares_device else None,
        "useful_gflops": useful_flops(depth) * medians["sweep"] / 1e9,
        "sweep": {"trials": trials, "steps": steps, "first_call_seconds": first_calls},
        "tuned": tuned,
        "settings": {name: best.setting for name, best in chosen.items()},
        "rates": rates,
    }


def show(row: dict[str, Any]) -> None:
    """Print a row under the heading that `main` prints."""
    share = "" if row["sgemm_share"] is None else f"{row['sgemm_share']['median']:.0%}"
    times = [f"{row['ms'][name]:.4f}" if name in row["ms"] else "" for name in ENGINES]
    ratios = [row[f"against_{name}"] for name in RATIOS]
    cells = [*times, *(f"{ratio['median']:.2f}x" if ratio else "" for ratio in ratios)]
    cells += [f"{row['useful_gflops']:.0f}", share]
    print(f"{row['depth']:5}" + "".join(f"{cell:>10}" for cell in cells), flush=True)


def plot(rows: list[dict[str, Any]]) -> Any:
    """Each engine's time against depth."""
    ax, depths = tg.plot.figure(), [row["depth"] for row in rows]
    for (name, label), marker in zip(ENGINES.items(), "o^sD", strict=True):
        if name in rows[0]["ms"]:
            ax.plot(depths, [row["ms"][name] for row in rows], marker=marker, label=label)
    ax.set(xlabel="depth", ylabel="ms per trial-step", xticks=depths, yscale="log")
    ax.legend(frameon=False)
    return ax


def main() -> None:
    smoke = is_smoke(__doc__)
    warnings.simplefilter("ignore", tg.TempgenWarning)  # only its speed matters here
    tg.use_cpu_cores()
    import jax  # here, so that the baselines' workers do not import it

    backend, rows = jax.default_backend(), []
    steps, rounds = (20, 1) if smoke else (STEPS, ROUNDS)
    with Baselines(backend, smoke) as baselines:
        sgemm = baselines.sgemm()
        print(f"Milliseconds per trial-step. JAX is on {backend}, PyTorch on {baselines.device}.")
        print(f"Kernel: {kernel()[1]}")
        headings = (*ENGINES, *(f"vs {name}" for name in RATIOS), "GFLOP/s", "of sgemm")
        print("depth" + "".join(f"{heading:>10}" for heading in headings))
        for depth in DEPTHS[:1] if smoke else DEPTHS:
            each = 2 if smoke else CPU_TRIALS[depth] if backend == "cpu" else ACCELERATOR_TRIALS
            trials = each * jax.device_count()
            chosen = choose(depth, baselines, smoke) | {"sgemm": sgemm}
            rows.append(compare(depth, trials, steps, rounds, chosen, baselines))
            show(rows[-1])

    means = {
        name: statistics.geometric_mean(row[name]["median"] for row in rows)
        for name in ("against_loop", "against_tuned")
    }
    gflops = statistics.median(rate for row in rows for rate in row["rates"]["sgemm"]) / 1e9
    print(
        f"Geometric mean: {means['against_loop']:.2f}x the loop, {means['against_tuned']:.2f}x "
        f"tuned PyTorch. The best sgemm on {baselines.device}: {gflops:.0f} GFLOP/s "
        f"({sgemm.setting['library']})."
    )
    measured = {
        "kernel": kernel()[1],
        "torch_device": baselines.device,
        "torch_compile_errors": baselines.compile_errors,
        "geometric_means": means,
        "sgemm": {"gflops": gflops} | sgemm.setting,
        "depths": rows,
    }
    save("throughput", measured, plot(rows), smoke)


if __name__ == "__main__":
    main()
