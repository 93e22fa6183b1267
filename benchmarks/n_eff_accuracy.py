"""The error of `tg.dependence` and of ArviZ's `ess`, on the same paths of known processes.

Also how often it calls long and short memory unreliable, and its coverage with holes.
"""

from collections.abc import Callable

import numpy as np
from arviz_stats.base import array_stats
from scipy.signal import fftconvolve, lfilter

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


def memories(rng: np.random.Generator, n: int) -> dict[str, Callable]:
    """Series with long memory, which should be called unreliable, and then without."""

    def arma(ma: list, ar: list) -> Callable:
        return lambda: lfilter(ma, ar, rng.standard_normal(n + _BURN_IN))[_BURN_IN:]

    def arfima(d: float) -> Callable:
        lags = np.arange(1, 8 * n)
        weights = np.cumprod(np.r_[1, (lags - 1 + d) / lags])
        return lambda: fftconvolve(rng.standard_normal(9 * n - 1), weights, "valid")

    def holed(draw: Callable, run: int) -> Callable:
        return lambda: np.where(rng.random(n)[np.arange(n) // run] < 0.3, np.nan, draw())

    plain = {f"AR(1) {rho}": arma([1], [1, -rho]) for rho in (0, 0.5, 0.8, 0.95, 0.99)}
    holes = {"30% missing": 1, "30% missing in runs of 100": 100}
    return {
        **{f"ARFIMA, d {d}": arfima(d) for d in (0.2, 0.3, 0.4)},
        **{f"ARFIMA, d 0.3, {name}": holed(arfima(0.3), run) for name, run in holes.items()},
        **plain,
        **{f"AR(1) 0.8, {name}": holed(plain["AR(1) 0.8"], run) for name, run in holes.items()},
        "AR(2) 1.5, -0.9": arma([1], [1, -1.5, 0.9]),
        "AR(2) 0.5, 0.3": arma([1], [1, -0.5, -0.3]),
        "MA(1) 0.8": arma([1, 0.8], [1]),
        "Mean of 20": arma([1] * 20, [1]),
        "Mean of 100": arma([1] * 100, [1]),
        "AR(2), double root 0.97": arma([1], [1, -1.94, 0.9409]),
        "Seasonal AR, 0.5 at lag 12": arma([1], [1, *[0] * 11, -0.5]),
    }


def flag_rates(lengths: list[int], paths: int) -> dict:
    """The share of paths called unreliable for any reason, and for long memory, by length."""
    rates: dict[str, list] = {}
    for n in lengths:
        for name, draw in memories(np.random.default_rng(n), n).items():
            found = [tg.dependence(draw()) for _ in range(paths)]
            flags = [(not one.reliable, "long memory" in "".join(one.warnings)) for one in found]
            rates.setdefault(name, []).append(np.mean(flags, axis=0).tolist())
    print("| Unreliable (for long memory) |", *(f"{n:,} |" for n in lengths))
    for name, row in rates.items():
        print(f"| {name} |", *(f"{every:.0%} ({memory:.0%}) |" for every, memory in row))
    return rates


def hole_coverage(paths: int, n: int = 6000) -> dict:
    """How often the interval holds the exact N_eff of AR(1), by the share missing at random."""
    rng, shares, rates = np.random.default_rng(7), (0.01, 0.1, 0.3, 0.5, 0.85, 0.95), {}
    print("| Coverage, by share missing |", *(f"{share:.0%} |" for share in shares))
    for rho in -0.5, 0.2, 0.5, 0.9:
        hits = np.zeros((len(shares), paths))
        for row, path in np.ndindex(hits.shape):
            seen = 1.0 * (rng.random(n) >= shares[row])
            x, weights = lfilter(
                [1], [1, -rho], [rng.standard_normal(n + 200), [0] * 200 + [*seen]]
            )
            low, high = tg.dependence(np.where(seen, x[200:], np.nan)).interval
            truth = seen.sum() ** 2 / (2 * seen @ weights[200:] - seen.sum())
            hits[row, path] = low <= truth <= high
        rates[rho] = hits.mean(axis=1).tolist()
        print(f"| rho {rho} |", *(f"{rate:.0%} |" for rate in rates[rho]))
    return rates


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
    facts = {"length": n, "paths": paths, "processes": scores}
    facts["unreliable"] = flag_rates([1024] if smoke else [1024, 4096, 16_384], min(paths, 100))
    facts["coverage_with_holes"] = hole_coverage(min(paths, 200))
    save("n_eff_accuracy", facts, ax, smoke)


if __name__ == "__main__":
    main()
