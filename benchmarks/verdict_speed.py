"""The processor time that `tg.monitor` and `tg.rank` take on long columns of losses."""

import statistics
import time
import timeit

import numpy as np

import tempgen_jax as tg
from _output import is_smoke, save


def main() -> None:
    smoke = is_smoke(__doc__)
    # The last is prime, which is the worst case for an FFT.
    sizes = [10**3, 10**4] if smoke else [10**4, 10**5, 1_000_003]
    losses = np.random.default_rng(0).random((sizes[-1], 50))
    jobs = {
        "monitor": lambda n: tg.monitor(losses[:n, 0]),
        "monitor, with versus": lambda n: tg.monitor(losses[:n, 0], losses[:n, 1]),
        "rank, 50 models": lambda n: tg.rank(losses[:n]),
    }
    ax, seconds = tg.plot.figure(), {}
    for name, job in jobs.items():
        runs = [
            timeit.repeat(lambda n=n, job=job: job(n), timer=time.process_time, number=1, repeat=3)
            for n in sizes
        ]
        seconds[name] = [statistics.median(run) for run in runs]
        print(f"{name}: {seconds[name][-1]:.2f} s for {sizes[-1]:,} steps")
        ax.loglog(sizes, seconds[name], marker="o", label=name)
    ax.set(xlabel="steps", ylabel="seconds")
    ax.legend()
    save("verdict_speed", {"steps": sizes, "seconds": seconds}, ax, smoke)


if __name__ == "__main__":
    main()
