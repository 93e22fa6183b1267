"""How near TCNs come to the Bayes risk with no settings, and what early stopping costs.

Trials with and without checks take turns, and a cost is the median of the rounds' ratios. Their
test set is small, so that it hides none of that cost. Use an idle machine.
"""

import statistics
import time
import warnings

import tempgen_jax as tg
from _output import is_smoke, save
from tempgen_jax.sweeps._workload import DEPTHS

RHOS, SIZES = (0.2, 0.8), (1000, 5000, 20_000)


def validation_cost(depth: int, n: int, rounds: int) -> float:
    """The time of a trial with checks over that of one without."""
    checked = tg.Training(test_size=2048)
    plain = tg.Training(steps=checked.steps_for(n), test_size=2048, validation_size=None)

    def seconds(training: tg.Training) -> float:
        started = time.perf_counter()
        with warnings.catch_warnings(action="ignore"):  # with no checks it overfits
            tg.sweep(tg.AR1(rho=0.8), tg.TCN(depth), training, {"n": n}, 4, progress=False)
        return time.perf_counter() - started

    return statistics.median([seconds(checked) / seconds(plain) for _ in range(1 + rounds)][1:])


def main() -> None:
    smoke = is_smoke(__doc__)
    tg.use_cpu_cores()
    depths, seeds = (DEPTHS[:1], 2) if smoke else (DEPTHS, 6)
    table = tg.sweep(
        tg.AR1(), tg.TCN(), over={"rho": RHOS, "n": SIZES, "depth": depths}, seeds=seeds
    ).table
    table["excess"] = 100 * (table["test_loss"] / table["best_loss"] - 1)
    excess = tg.stats.summarise(table, "excess", ["rho", "n", "depth"])
    print(f"Test loss above the best predictor's, in percent:\n{excess.round(2)}", flush=True)

    costs = {}
    for depth in (depths[0],) if smoke else (depths[0], depths[-1]):
        for n in SIZES[::2]:
            costs[f"depth {depth}, n {n}"] = cost = validation_cost(depth, n, 1 if smoke else 3)
            print(f"Depth {depth}, n {n:,}: checks add {cost - 1:.0%}", flush=True)
    ax = tg.plot.curves(table.query("rho == 0.8"), "depth", "excess", by="n")
    ax.set(ylabel="test loss above the Bayes risk (%)")
    save("learning", {"excess": excess.to_dict("records"), "costs": costs}, ax, smoke)


if __name__ == "__main__":
    main()
