"""Time per trial and peak memory as a stored sweep grows from 100 to 10,000 small trials."""

import multiprocessing
import resource
import tempfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor

import tempgen_jax as tg
from _output import is_smoke, peak_mib, save


def measure(trials: int) -> dict[str, float]:
    """Everything but compiling counts: planning, saving and building the table too."""
    warnings.simplefilter("ignore", tg.TempgenWarning)  # so few steps learn little
    model, training = (
        tg.TCN(depth=2, width=8, weight_init="he"),
        tg.Training(steps=50, test_size=2000, validation_size=None),
    )
    over = {"rho": [0.2, 0.8], "n": 2000}
    tg.sweep(tg.AR1(), model, training, over, seeds=min(trials // 2, 32))  # enough for its programs
    with tempfile.TemporaryDirectory() as store:
        start = time.perf_counter()
        tg.sweep(tg.AR1(), model, training, over, seeds=trials // 2, store=store)
        seconds = time.perf_counter() - start
    peak = peak_mib(resource.getrusage(resource.RUSAGE_SELF))
    return {"trials": trials, "ms_per_trial": 1000 * seconds / trials, "peak_mib": peak}


def main() -> None:
    smoke = is_smoke(__doc__)
    sizes = (4, 8) if smoke else (100, 1000, 10_000)
    with ProcessPoolExecutor(
        1, multiprocessing.get_context("spawn"), max_tasks_per_child=1
    ) as pool:
        runs = list(pool.map(measure, sizes))
    ax = tg.plot.figure()
    for key, label, marker in (
        ("ms_per_trial", "time per trial", "o"),
        ("peak_mib", "memory", "s"),
    ):
        print(key, *(f"{run[key]:.2f} at {run['trials']:,}" for run in runs), sep="   ")
        ax.semilogx(sizes, [run[key] / runs[0][key] for run in runs], marker=marker, label=label)
    ax.set(xlabel="trials", ylabel="relative to the smallest sweep", ylim=(0, None))
    ax.legend()
    save("many_trials", {"runs": runs}, ax, smoke)


if __name__ == "__main__":
    main()
