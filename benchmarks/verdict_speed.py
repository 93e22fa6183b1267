"""The processor time of `tg.monitor` and `tg.rank` on long columns, and on many models."""

import time
import tracemalloc

import numpy as np

import tempgen_jax as tg
from _output import is_smoke, save, time_by_size


def many_models(models: int, steps: int) -> dict[str, float]:
    """The time of one ranking, and the most memory that another holds at once."""
    losses = np.random.default_rng(0).exponential(np.linspace(1, 2, models), (steps, models))
    start = time.process_time()
    tg.rank(losses)
    seconds = time.process_time() - start
    tracemalloc.start()
    tg.rank(losses)
    mebibytes = tracemalloc.get_traced_memory()[1] / 2**20
    tracemalloc.stop()
    print(f"rank, {models:,} models: {seconds:.1f} s and {mebibytes:.0f} MiB for {steps:,} steps")
    return {"models": models, "steps": steps, "seconds": seconds, "mebibytes": mebibytes}


def main() -> None:
    smoke = is_smoke(__doc__)
    # The last is prime, which is the worst case for an FFT.
    sizes = [10**3, 10**4] if smoke else [10**4, 10**5, 1_000_003]
    losses = np.random.default_rng(0).random((sizes[-1], 50))
    jobs = {
        "monitor": lambda n: tg.monitor(losses[:n, 0], horizon=1),
        "monitor, with versus": lambda n: tg.monitor(losses[:n, 0], losses[:n, 1], horizon=1),
        "rank, 50 models": lambda n: tg.rank(losses[:n]),
    }
    seconds, ax = time_by_size(jobs, sizes, "steps", time.process_time)
    many = many_models(50 if smoke else 1000, 2000)
    save("verdict_speed", {"steps": sizes, "seconds": seconds, "many": many}, ax, smoke)


if __name__ == "__main__":
    main()
