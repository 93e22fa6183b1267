"""The time that `tg.certify` takes on a column of losses, the slower-mixing bounds included."""

import statistics
import timeit

import numpy as np

import tempgen_jax as tg
from _output import is_smoke, save


def main() -> None:
    smoke = is_smoke(__doc__)
    sizes = [10**4, 10**5] + [10**6] * (not smoke)
    losses = np.minimum(1, 0.09 * np.random.default_rng(0).normal(size=sizes[-1]) ** 2)
    process, ax, seconds = tg.AR1(rho=0.8), tg.plot.figure(), {}
    for method in ("betting", "bernstein", "kl"):

        def certify(n: int, method: str = method) -> None:
            tg.certify(losses[:n], mixing=process, window=15, method=method)

        runs = [timeit.repeat(lambda n=n: certify(n), number=1, repeat=3) for n in sizes]
        seconds[method] = [statistics.median(run) for run in runs]
        print(f"{method}: {seconds[method][-1]:.3f} s for {sizes[-1]:,} losses")
        ax.loglog(sizes, seconds[method], marker="o", label=method)
    ax.set(xlabel="held-out losses", ylabel="seconds")
    ax.legend()
    save("certify_speed", {"losses": sizes, "seconds": seconds}, ax, smoke)


if __name__ == "__main__":
    main()
