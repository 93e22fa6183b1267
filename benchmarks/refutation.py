"""How often `tg.certify` finds that the data refute a false mixing assumption, and a true one.

Each cell is the share of paths refuted: from the losses alone / with the values too. With
`--drift`, how often a certificate misses when the deviation of independent values changes.
"""

import argparse
from collections.abc import Callable, Iterator

import numpy as np
from scipy import signal, stats

import tempgen_jax as tg
from tempgen_jax.bounds._refutation import refutation, rise

Sampler = Callable[[np.random.Generator, int, int], np.ndarray]  # to shape (paths, length)
BURN_IN = 2000


def autoregression(*weights: float) -> Sampler:
    def sample(rng: np.random.Generator, paths: int, n: int) -> np.ndarray:
        shocks = rng.normal(size=(paths, BURN_IN + n))
        x = np.asarray(signal.lfilter([1], [1, *(-w for w in weights)], shocks))[:, BURN_IN:]
        return x / x.std()

    return sample


def chain(rate: float) -> Sampler:
    def sample(rng: np.random.Generator, paths: int, n: int) -> np.ndarray:
        flips = rng.random((paths, n)) < rate
        flips[:, 0] = rng.random(paths) < 0.5
        return 2.0 * (np.cumsum(flips, axis=1) % 2)

    return sample


def switching(rng: np.random.Generator, paths: int, n: int) -> np.ndarray:
    return np.where(chain(0.001)(rng, paths, n), 1.3, 0.55) * rng.normal(size=(paths, n))


def garch(rng: np.random.Generator, paths: int, n: int) -> np.ndarray:
    x, variance = rng.normal(size=(BURN_IN + n, paths)), np.ones(paths)
    for row in x:
        row *= np.sqrt(variance)
        variance = 0.01 + 0.08 * row**2 + 0.91 * variance
    return x[BURN_IN:].T


def long_memory(d: float) -> Sampler:
    def sample(rng: np.random.Generator, paths: int, n: int) -> np.ndarray:
        lags = np.arange(1, 2 * n)
        weights = np.cumprod(np.append(1, (lags - 1 + d) / lags))
        x = signal.fftconvolve(rng.normal(size=(paths, 3 * n - 1)), weights[None], "valid")
        return x / np.linalg.norm(weights)

    return sample


def heavy(rng: np.random.Generator, paths: int, n: int) -> np.ndarray:
    return rng.standard_t(2, size=(paths, n))


STICKY = tg.MarkovChain([[0.98, 0.02], [0.02, 0.98]])
TRUE = {
    "Independent normal, `independent`": (autoregression(), tg.Mixing.independent()),
    "Independent t(2), `independent`": (heavy, tg.Mixing.independent()),
    **{f"`AR1({rho})`": (autoregression(rho), tg.AR1(rho)) for rho in (0, 0.8, -0.8, 0.99)},
    "`AR([1, -0.5])`": (autoregression(1, -0.5), tg.AR([1, -0.5])),
    "`MarkovChain`, switching at rate 0.02": (chain(0.02), STICKY),
    "That chain, `exponential`": (chain(0.02), tg.Mixing.exponential(-np.log(0.96), 0.5)),
}
FALSE = {
    "GARCH(0.08, 0.91)": garch,
    "Deviation 0.55 or 1.3, switching at rate 0.001": switching,
    "Long memory, d = 0.4": long_memory(0.4),
    "Long memory, d = 0.3": long_memory(0.3),
    "AR(1), rho 0.99": autoregression(0.99),
}


def losses_of(x: np.ndarray, window: int, horizon: int) -> Iterator[np.ndarray]:
    """Of predicting zero or the window's mean, and a rare 0-1 loss that lasts as long as it can."""
    reach = window + horizon - 1
    yield np.minimum(1, x[reach:] ** 2 / 4)
    mean = np.convolve(x[:-horizon], np.ones(window), "valid") / window
    yield np.minimum(1, (x[reach:] - mean) ** 2 / 4)
    yield 1.0 * (np.convolve(x > 3, np.ones(reach + 1), "valid") > 0)


def false_alarms(paths: np.ndarray, mixing: tg.Mixing) -> np.ndarray:
    """A row for each path, setting and loss."""
    found = []
    for x in paths:
        by_values = refutation(mixing, 0, {}, x[:, None]) is not None
        for window, horizon in ((1, 1), (15, 1), (15, 8)):
            for losses in losses_of(x, window, horizon):
                by_losses = refutation(mixing, window + horizon - 1, {"": losses}) is not None
                found.append((by_losses, by_losses or by_values))
    return np.array(found)


def detections(paths: np.ndarray) -> np.ndarray:
    """Under `--rho 0 --window 1`, for the losses of predicting zero."""
    mixing, found = tg.Mixing.of(tg.AR1(0.0)), []
    for x in paths:
        losses = {"": next(losses_of(x, 1, 1))}
        found.append(
            [refutation(mixing, 1, losses, rows) is not None for rows in (None, x[:, None])]
        )
    return np.array(found)


def drift(paths: int, n: int = 2000) -> None:
    """Certified bounds that lie below the average risk, and below that of the last step."""
    deviations = {f"{a:g} to {2 - a:g}": np.linspace(a, 2 - a, n) for a in (1, 0.95, 0.9, 0.8)}
    deviations["1, then 1.3 for the last 100"] = np.where(np.arange(n) < n - 100, 1, 1.3)
    rng, mixing = np.random.default_rng(0), tg.Mixing.independent()
    print("| Deviation | Withdrawn | Below the average risk | Below the final risk |")
    for name, sd in deviations.items():
        risk = sd**2 / 4 * stats.chi2.cdf(4 / sd**2, 3) + stats.chi2.sf(4 / sd**2, 1)
        losses = np.minimum(1, (sd * rng.normal(size=(paths, n))) ** 2 / 4)
        found = [tg.certify(x, mixing=mixing, window=0, trained="elsewhere") for x in losses]
        values = np.array([one.value if one.certified else np.nan for one in found])
        shares = np.isnan(values), values < risk.mean(), values < risk[-1]
        print(f"| {name} |", *(f"{100 * share.mean():.0f} |" for share in shares), flush=True)
    steady = {"AR(1), rho 0.8": autoregression(0.8)} | FALSE
    for name, sample in steady.items():
        risen = [rise(next(losses_of(x, 1, 1))) is not None for x in sample(rng, 1000, n)]
        print(f"A rise is seen in {np.mean(risen):.1%} of stationary paths: {name}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--paths", type=int, default=40)
    parser.add_argument("--lengths", type=int, nargs="+", default=[200, 2000, 16_384])
    parser.add_argument("--drift", action="store_true")
    options, rng = parser.parse_args(), np.random.default_rng(0)
    if options.drift:
        drift(options.paths)
        return

    def show(name: str, sample: Sampler, count: Callable[[np.ndarray], np.ndarray]) -> None:
        rates = (100 * count(sample(rng, options.paths, n)).mean(axis=0) for n in options.lengths)
        print(f"| {name} |", *(f"{a:.3g} / {b:.3g} |" for a, b in rates), flush=True)

    print("False assumptions, in % at n =", *options.lengths)
    for name, sample in FALSE.items():
        show(name, sample, detections)
    print("True assumptions")
    for name, (sample, process) in TRUE.items():
        show(name, sample, lambda x, process=process: false_alarms(x, tg.Mixing.of(process)))


if __name__ == "__main__":
    main()
