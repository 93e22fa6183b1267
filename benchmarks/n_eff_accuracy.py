"""The error of `tg.dependence` and of ArviZ's `ess`, on the same paths of known processes."""

from collections.abc import Callable

import numpy as np
from arviz_stats.base import array_stats
from scipy.signal import lfilter

import tempgen_jax as tg
from _output import is_smoke, save

_BURN_IN = 3000


def processes(rng: np.random.Generator, n: int) -> dict[str, tuple[Callable, float]]:
    """For each name, a function that draws a path, and the exact autocorrelation time."""

    def ar(*weights: float, noise: Callable = rng.standard_normal) -> np.ndarray:
        return lfilter([1], [1, *np.negative(weights)], noise(n + _BURN_IN))[_BURN_IN:]

    def tau(*weights: float) -> float:
        response = lfilter([1], [1, *np.negative(weights)], np.eye(1, 10_000)[0])
        return response.sum() ** 2 / (response @ response)

    def noisy(rho: float, share: float) -> tuple[Callable, float]:
        scale = np.sqrt(share / (1 - share) * (1 - rho**2))
        return lambda: ar(0) + scale * ar(rho), 1 - share + share * tau(rho)

    rhos = -0.9, -0.5, 0, 0.5, 0.9, 0.99
    return {
        **{f"AR(1) {rho}": (lambda rho=rho: ar(rho), tau(rho)) for rho in rhos},
        "AR(2) 1.5, -0.9": (lambda: ar(1.5, -0.9), tau(1.5, -0.9)),
        "AR(1) 0.5, t3 noise": (lambda: ar(0.5, noise=lambda m: rng.standard_t(3, m)), tau(0.5)),
        "MA(1) 0.8": (lambda: lfilter([1, 0.8], [1], ar(0)), 1.8**2 / 1.64),
        "Two-state chain": (lambda: (rng.random(n) < 0.05).cumsum() % 2.0, tau(0.9)),
        "Squared AR(1) 0.9": (lambda: ar(0.9) ** 2, tau(0.81)),
        "Stochastic volatility": (lambda: ar(0) * np.exp(0.1 * ar(0.98)), 1),
        "AR(1) 0.9, 50% noise": noisy(0.9, 0.5),
        "AR(1) 0.99, 98% noise": noisy(0.99, 0.02),
    }


def score(draw: Callable, truth: float, paths: int) -> dict:
    """Root mean square relative errors, and their paired difference with its 95% interval."""
    rows = []
    for _ in range(paths):
        x = draw()
        found, theirs = tg.dependence(x), float(array_stats.ess(x[None], method="mean"))
        covered = found.interval[0] <= truth <= found.interval[1]
        rows.append((found.n_eff / truth - 1, theirs / truth - 1, covered, not found.reliable))
    table = np.array(rows)
    squares = table[:, :2] ** 2
    ours, arviz = np.sqrt(squares.mean(axis=0))
    excess = tg.stats.mean((squares[:, 0] - squares[:, 1]) / (ours + arviz))
    return {
        "ours": ours,
        "arviz": arviz,
        "excess": [excess.low, excess.high],
        "coverage": table[:, 2].mean(),
        "unreliable": table[:, 3].mean(),
    }


def main() -> None:
    smoke = is_smoke(__doc__)
    n, paths = (2000, 3) if smoke else (50_000, 300)
    scores = {}
    print("| Process | Error | ArviZ | Difference, points | Coverage | Unreliable |")
    for name, (draw, tau) in processes(np.random.default_rng(2024), n).items():
        scores[name] = one = score(draw, n / tau, paths)
        low, high = 100 * np.array(one["excess"])
        print(
            f"| {name} | {one['ours']:.1%} | {one['arviz']:.1%} | {low:+.1f} to {high:+.1f} "
            f"| {one['coverage']:.0%} | {one['unreliable']:.1%} |"
        )
    ax = tg.plot.figure(height=4.8)
    for key, label, marker in ("ours", "tg.dependence", "o"), ("arviz", "ArviZ", "x"):
        ax.semilogx([one[key] for one in scores.values()], list(scores), marker, label=label)
    ax.set_xlabel("root mean square relative error of N_eff")
    ax.invert_yaxis()
    ax.legend()
    save("n_eff_accuracy", {"length": n, "paths": paths, "processes": scores}, ax, smoke)


if __name__ == "__main__":
    main()
