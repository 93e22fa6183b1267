"""How often each 95% interval and bound misses, and how often a real difference is found.

Each cell is in %: missed / missed silently, which is with no warning, not flagged unreliable and
`certified`. docs/coverage.md has the tables, and says what each row and column is.
"""

import argparse
import dataclasses
import functools
import time
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy import signal, special

import tempgen_jax as tg

LEVEL, BURN_IN, HORIZON, SEEDS, SHORT = 0.05, 500, 24, 5, 200
RHO, SWITCHES, MEMORY = 0.8, 0.005, 0.3
OMEGA, ALPHA, BETA = 0.02, 0.08, 0.90
WEIGHTS = np.linspace(-1, 1, 21)  # on the last value, at which the true risk is tabulated
LEADS = 8
PANELS = [  # cutoffs, stride, series, and the correlation of the shared shock
    *[(1, 8, 100, 0), (3, 8, 100, 0), (10, 8, 50, 0), (20, 8, 50, 0), (20, 2, 50, 0)],
    *[(100, 8, 3, 0), (3, 8, 50, 0.9), (5, 8, 50, 0.9), (20, 8, 20, 0.9), (100, 1, 3, 0.9)],
]
HALF = 0.5  # the fixed linear model's weight

Risk = Callable[..., np.ndarray]  # of a path, a constant forecast, a horizon, and a normal risk
Sample = tuple[np.ndarray, Risk]  # values of shape (paths, length), and each step's clipped risk
Outcomes = Iterator[tuple[str, Any, bool]]  # a row's name, whether it missed, and if it said so


def clipped(error: np.ndarray) -> np.ndarray:
    return np.minimum(1, error**2 / 4)


def normal_risk(mean: Any, sd: Any) -> np.ndarray:
    """The mean of `clipped` for a normal error."""
    low, high = (-2 - mean) / sd, (2 - mean) / sd
    inside = special.ndtr(high) - special.ndtr(low)
    edges = (mean - 2) * np.exp(-(low**2) / 2) - (mean + 2) * np.exp(-(high**2) / 2)
    return 1 - inside + ((mean**2 + sd**2) * inside + sd * edges / np.sqrt(2 * np.pi)) / 4


def square_risk(mean: Any, sd: Any) -> np.ndarray:
    return mean**2 + sd**2


def ar_weights(n: int) -> np.ndarray:
    return np.sqrt(1 - RHO**2) * RHO ** np.arange(100)


def memory_weights(n: int) -> np.ndarray:
    lags = np.arange(1, 2 * n)
    weights = np.cumprod(np.append(1, (lags - 1 + MEMORY) / lags))
    return weights / np.linalg.norm(weights)


def linear(weights_for: Callable, rng: np.random.Generator, paths: int, n: int) -> Sample:
    weights = weights_for(n)
    shocks = rng.normal(size=(paths, n + len(weights) - 1))
    x = signal.fftconvolve(shocks, weights[None], "valid", axes=1)

    def risk(path: int, forecast: float, horizon: int, of: Callable = normal_risk) -> np.ndarray:
        unseen = np.convolve(shocks[path], weights[:horizon], "valid")[-n:]
        return of(x[path] - unseen - forecast, np.linalg.norm(weights[:horizon]))

    return x, risk


@functools.cache
def garch_risk(forecast: float, horizon: int, of: Callable) -> tuple[np.ndarray, np.ndarray]:
    """The risk at `horizon` for each variance of the next step, by quadrature."""
    grid = np.geomspace(OMEGA, 1e4, 2000)
    nodes, shares = np.polynomial.hermite_e.hermegauss(41)
    risk = of(-forecast, np.sqrt(grid))
    for _ in range(horizon - 1):
        following = OMEGA + np.outer(grid, ALPHA * nodes**2 + BETA)
        risk = np.interp(following, grid, risk) @ shares / shares.sum()
    return grid, risk


def garch(rng: np.random.Generator, paths: int, n: int) -> Sample:
    x, variance = rng.normal(size=(BURN_IN + n, paths)), np.ones((BURN_IN + n + 1, paths))
    for step, row in enumerate(x):
        row *= np.sqrt(variance[step])
        variance[step + 1] = OMEGA + ALPHA * row**2 + BETA * variance[step]

    def risk(path: int, forecast: float, horizon: int, of: Callable = normal_risk) -> np.ndarray:
        known = variance[BURN_IN - horizon + 1 :, path][:n]
        return np.interp(known, *garch_risk(forecast, horizon, of))

    return np.ascontiguousarray(x[BURN_IN:].T), risk


def scaled(rng: np.random.Generator, sd: np.ndarray) -> Sample:
    """Independent noise, whose deviations count as known from the start."""
    return sd * rng.normal(size=sd.shape), lambda path, c, _, of=normal_risk: of(-c, sd[path])


def switching(rng: np.random.Generator, paths: int, n: int) -> Sample:
    flips = rng.random((paths, n)) < np.append(0.5, np.full(n - 1, SWITCHES))
    return scaled(rng, np.where(np.logical_xor.accumulate(flips, axis=1), 1.3, 0.55))


def drifting(first: float, rng: np.random.Generator, paths: int, n: int) -> Sample:
    return scaled(rng, np.broadcast_to(np.linspace(first, 1.2, n), (paths, n)))


@dataclasses.dataclass(frozen=True)
class Process:
    draw: Callable[[np.random.Generator, int, int], Sample]
    mixing: Any = None  # a true assumption, if there is one
    weights: Callable[[int], np.ndarray] = lambda n: np.ones(1)  # that give its correlations
    later: Callable[[np.random.Generator, int, int], Sample] | None = None  # if the law changes


PROCESSES = {
    "AR(1)": Process(functools.partial(linear, ar_weights), tg.AR1(RHO), ar_weights),
    "GARCH": Process(garch),
    "Switching": Process(switching, tg.Mixing.exponential(-np.log(1 - 2 * SWITCHES), 0.5)),
    "Drifting": Process(functools.partial(drifting, 0.8), later=functools.partial(drifting, 1.2)),
    "Long memory": Process(functools.partial(linear, memory_weights), weights=memory_weights),
}


def filtered(noise: np.ndarray, above: list[float], below: list[float]) -> np.ndarray:
    return signal.lfilter(above, below, noise)[:, BURN_IN:]


def untuned(name: str, rng: np.random.Generator, paths: int, n: int) -> Sample:
    """Stationary series that played no part in choosing the estimator's constants."""
    noise, other = rng.normal(size=(2, paths, BURN_IN + n))
    if name == "Cycle":
        x = filtered(noise, [0.3], [1, -1.8, 0.9])
    elif name == "Hidden level":
        x = noise[:, BURN_IN:] + filtered(other, [0.08], [1, -0.97])
    elif name == "Stochastic volatility":
        x = noise[:, BURN_IN:] * np.exp(filtered(other, [0.1], [1, -0.97]))
    elif name == "Weekly volatility":
        days = np.arange(BURN_IN + n) + rng.integers(168, size=(paths, 1))
        x = filtered(noise * (1 + 0.7 * np.sin(2 * np.pi * days / 168)), [0.8], [1, -0.5])
    else:
        x = filtered(noise * np.where(other > 2, 4, 1), [0.7], [1, -0.6])
    return x, lambda *_: np.full(n, np.nan)  # their risks are not known, so no row uses them


UNTUNED = {
    name: Process(functools.partial(untuned, name))
    for name in ("Cycle", "Hidden level", "Stochastic volatility", "Weekly volatility", "Jumps")
}


class Case:
    """A process at one length, with independent paths from which true values are read."""

    def __init__(self, name: str, length: int, reference: int) -> None:
        self.name, self.process, self.n = name, (PROCESSES | UNTUNED)[name], length
        rng = np.random.default_rng(0)
        self.same = self.later = self.process.draw(rng, reference, length)[0]
        if self.process.later:
            self.later = self.process.later(rng, reference, length)[0]

    def start(self, check: Callable) -> None:
        """Give each check its own stream, so that it gives the same figures when run alone."""
        self.rng = np.random.default_rng(list(f"{self.name} {check.__name__}".encode()))

    def draw(self, paths: int) -> Sample:
        return self.process.draw(self.rng, paths, self.n)

    @functools.cache  # noqa: B019
    def risk(self, weight: float) -> float:
        """Of forecasting `weight` times the last value."""
        return float(clipped(errors(self.later, weight)).mean())

    @functools.cache  # noqa: B019
    def worse(self, steps: int) -> str:
        """Of `two_losses`, on the first steps."""
        means = {name: one.mean() for name, one in two_losses(self.same[:, :steps]).items()}
        return max(means, key=means.__getitem__)

    def assumptions(self) -> dict[str, Any]:
        true = {"true mixing": self.process.mixing} if self.process.mixing else {}
        return true | {"false independence": tg.Mixing.independent()}


def errors(x: np.ndarray, weight: Any) -> np.ndarray:
    return x[..., 1:] - weight * x[..., :-1]


def heard(function: Callable, *args: Any) -> tuple[Any, bool]:
    """The result, and whether it came with a warning."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        found = function(*args)
    return found, any(issubclass(one.category, tg.TempgenWarning) for one in caught)


def outside(found: Any, truth: float) -> bool:
    """An interval that is NaN claims nothing."""
    return truth < found.low or truth > found.high


def n_eff(case: Case, paths: int) -> Outcomes:
    weights = case.process.weights(case.n)
    values = case.n**2 * (weights @ weights) / np.sum(np.convolve(weights, np.ones(case.n)) ** 2)
    distance = np.abs(case.later).var() / np.abs(case.later).mean(axis=1).var(ddof=1)
    for found in map(tg.dependence, case.draw(paths)[0]):
        low, high = found.interval
        yield "N_eff", not low <= values <= high, not found.reliable
        low, high = found.distance_interval
        yield "N_eff of the distance", not low <= distance <= high, not found.distance_reliable


def over_time(case: Case, paths: int) -> Outcomes:
    square = np.mean(case.same**2)
    for x in case.draw(paths)[0]:
        sums = np.convolve(x, np.ones(HORIZON), "valid")
        for name, values, horizon, truth in (
            ("values", x, 1, 0),
            (f"sums at horizon {HORIZON}", sums, HORIZON, 0),
            ("squares", x**2, 1, square),
            ("infinite variance", (x * case.rng.standard_t(3, case.n)) ** 2, 1, 3 * square),
        ):
            found, warned = heard(tg.stats.mean_over_time, values, horizon)
            yield f"`mean_over_time`, {name}", outside(found, truth), warned


def last_steps(case: Case, paths: int) -> Outcomes:
    """What a short stretch speaks of, and what it does not."""
    values, risk = case.draw(paths)
    square = np.mean(case.later**2)
    for path, x in enumerate(values):
        found, warned = heard(tg.stats.mean_over_time, x[-SHORT:] ** 2)
        own = risk(path, 0, 1, square_risk)[-SHORT:].mean()
        yield f"The last {SHORT} squares, for their own risk", outside(found, own), warned
        yield f"The last {SHORT} squares, taken for the long run", outside(found, square), warned


def two_losses(x: np.ndarray) -> dict[str, np.ndarray]:
    return {"zero": errors(x, 0) ** 2, "half": errors(x, HALF) ** 2}


def names_a_winner(a: np.ndarray, b: np.ndarray) -> tuple[bool, bool]:
    found, warned = heard(tg.rank, {"a": a, "b": b})
    return not found.table["may_be_best"].all(), warned


def ranking(case: Case, paths: int) -> Outcomes:
    zero, half = map(np.mean, two_losses(case.same).values())
    tied = 0.3 * np.array([np.ones(case.n), -np.ones(case.n), (-1) ** np.arange(case.n)])
    for x in case.draw(paths)[0]:
        found, warned = heard(tg.rank, two_losses(x))
        [loss] = (row for row in found.table.itertuples() if row.model == "half")
        [pair] = found.pairs.itertuples()
        yield "`rank`, a loss", outside(loss, half), warned
        yield "`rank`, a difference", outside(pair, zero - half), warned
        yield "`rank`, a ratio", not pair.ratio_low <= zero / half <= pair.ratio_high, warned
        found, warned = heard(tg.rank, (x - tied).T ** 2)
        yield "`rank`, may be best", not found.table["may_be_best"].all(), warned


def hard_ties(case: Case, paths: int) -> Outcomes:
    """Equal losses that share nothing, or that are short."""
    square = np.mean(case.same**2)
    zero, half = map(np.mean, two_losses(case.same[:, :21]).values())
    for x in case.draw(paths)[0]:
        plain, tails = case.rng.normal(size=case.n) ** 2, case.rng.standard_t(3, case.n) ** 2 / 3
        a, b = two_losses(x[:21]).values()
        yield "Tie with an unrelated loss", *names_a_winner(x**2, square * plain)
        yield "Tie with an infinite variance", *names_a_winner(x**2 * tails, x**2 * plain)
        yield "Tie on 20 steps", *names_a_winner(a / zero, b / half)
        a, b = (x[:20] + 0.3) ** 2, (x[:20] - 0.3) ** 2
        yield "Tie on 20 steps, opposite biases", *names_a_winner(a, b)


def refusals(case: Case, paths: int) -> Outcomes:
    """These losses have a finite variance, so to call them too heavy-tailed is a miss."""
    for x in case.draw(paths)[0]:
        yield "`rank`, refused as heavy-tailed", heard(tg.rank, two_losses(x))[1], True


def power(case: Case, paths: int) -> Outcomes:
    """Here the event is to rule out the worse model."""
    for x in case.draw(paths)[0]:
        for steps in sorted({case.n, min(1000, case.n), SHORT + 1, 21}, reverse=True):
            truth = case.worse(steps)
            table = heard(tg.rank, two_losses(x[:steps]))[0].table.set_index("model")
            yield f"Found, on {steps - 1:,} steps", not table["may_be_best"][truth], False


def seeds_and_time(case: Case, paths: int) -> Outcomes:
    square = np.mean(case.same**2)
    for x in case.draw(paths)[0]:
        for seeds, spread in (2, 1), (3, 1), (5, 1), (3, 0.02):
            values = 10 + x**2 + spread * case.rng.normal(size=(seeds, 1))
            found, warned = heard(tg.stats.mean_over_time, values)
            missed = outside(found, 10 + square)
            yield f"Seeds and time, {seeds} seeds of deviation {spread}", missed, warned


def ranked_trials(case: Case, paths: int) -> Outcomes:
    """Each seed scales its model's losses by a factor of mean 1."""
    zero, half = map(np.mean, two_losses(case.same).values())
    for x in case.draw(paths)[0]:
        for spread in 0.2, 0.02:
            scales = case.rng.lognormal(-(spread**2) / 2, spread, (2, 3, 1))
            losses = {k: one * s for (k, one), s in zip(two_losses(x).items(), scales, strict=True)}
            found, warned = heard(tg.stats.rank_trials, losses)
            [pair] = found.pairs.itertuples()
            missed = not pair.ratio_low <= zero / half <= pair.ratio_high
            yield f"Seeds and time, a ratio of 3 seeds that vary by {spread:.0%}", missed, warned


def by_seed(x: np.ndarray) -> np.ndarray:
    """For each path: its loss at three weights, then its squared mean over three lengths."""
    losses = [clipped(errors(x, weight)).mean(axis=1) for weight in (0, HALF / 2, HALF)]
    return np.column_stack(losses + [x[:, : x.shape[1] // k].mean(axis=1) ** 2 for k in (16, 4, 1)])


def over_seeds(case: Case, paths: int) -> Outcomes:
    true, weights, lengths = by_seed(case.same).mean(axis=0), [0, HALF / 2, HALF], [1, 4, 16]
    slope = np.polyfit(weights, true[:3], 1)[0]
    exponent = np.polyfit(np.log(lengths), np.log(true[3:]), 1)[0]
    for rows in by_seed(case.draw(paths * SEEDS)[0]).reshape(paths, SEEDS, -1):
        a, b, law = rows[:, 0], rows[:, 2], tg.power_law(lengths, rows[:, 3:])
        yield "`mean`", outside(tg.stats.mean(a), true[0]), False
        yield "`difference`", outside(tg.stats.difference(a, b), true[0] - true[2]), False
        yield "`ratio`", outside(tg.stats.ratio(a, b), true[0] / true[2]), False
        yield "`line`", outside(tg.stats.line(weights, rows[:, :3]).slope, slope), False
        yield "`power_law`", outside(law.exponent, exponent), bool(law.note)


def trials(x: np.ndarray) -> pd.DataFrame:
    """Eight stretches of each path: a loss, and a measure that reads half of the stretch."""
    parts = x[:, : x.shape[1] // 8 * 8].reshape(len(x) * 8, -1)
    measure = np.abs(parts[:, : parts.shape[1] // 2]).mean(axis=1)
    seed = np.arange(len(parts)) // 8
    return pd.DataFrame({"seed": seed, "gap": clipped(parts).mean(axis=1), "l21_sum": measure})


def resampled_and_ranked(case: Case, paths: int) -> Outcomes:
    correlation = tg.stats.rank_measures(trials(case.same))["correlation"][0]
    gap = np.mean(clipped(errors(case.same, 0)) - clipped(errors(case.same, HALF)))
    for x in case.draw(paths * SEEDS)[0].reshape(paths, SEEDS, -1):
        a, b = by_seed(x).T[[0, 2]]
        found = tg.stats.bootstrap(lambda a, b: (a - b).sum() / SEEDS, a, b, resamples=500)
        yield "`bootstrap`", outside(found, gap), False
        found = tg.stats.rank_measures(trials(x)).iloc[0]
        yield "`rank_measures`", outside(found, correlation), False


def monitor(case: Case, paths: int) -> Outcomes:
    values, risk = case.draw(paths)
    for path, x in enumerate(values):
        near, far = risk(path, 0, 1), risk(path, 0, HORIZON)
        for name, versus, horizon, risks in (
            ("alone", None, 1, near),
            ("versus", clipped(x - 0.5), 1, near - risk(path, 0.5, 1)),
            (f"horizon {HORIZON}", None, HORIZON, far),
            (f"horizon {HORIZON} falsely given as 1", None, 1, far),
        ):
            seen, warned = heard(tg.monitor, clipped(x), versus, horizon)
            truth = np.cumsum(risks) / np.arange(1, case.n + 1)
            yield f"`monitor`, {name}", np.any((truth < seen.lower) | (truth > seen.upper)), warned


def certify(case: Case, paths: int) -> Outcomes:
    held_out = clipped(errors(case.same, HALF)).mean()
    for x in case.draw(paths)[0]:
        losses = clipped(errors(x, HALF))
        for name, mixing in (case.assumptions() | {"estimated mixing": None}).items():
            for method in "betting", "bernstein", "kl", "hoeffding":
                try:
                    mixing = mixing or tg.Mixing.estimate(x)
                    found = tg.certify(
                        losses, window=1, mixing=mixing, method=method, trained="elsewhere"
                    )
                    value, flagged = found.value, not found.certified
                except tg.NotCovered:  # a refusal claims nothing
                    value, flagged = np.inf, True
                yield f"`certify`, {method}, {name}", value < held_out, flagged
                if method == "betting":
                    later = value < case.risk(HALF)
                    yield f"`certify`, {method}, {name}, taken for later data", later, flagged


def online(case: Case, paths: int) -> Outcomes:
    """The learner is least squares on the last value, from the windows that it may have seen."""
    risks, n = [case.risk(weight) for weight in WEIGHTS], case.n - 1
    for name, mixing in case.assumptions().items():
        delay = tg.bounds.online_delay(mixing, n, window=1)
        for x in case.draw(paths)[0]:
            fits = np.cumsum(x[1:] * x[:-1]) / (1 + np.cumsum(x[:-1] ** 2))
            weights = np.append(np.zeros(delay), fits[:-delay]).clip(-1, 1)
            losses = clipped(errors(x, weights))
            found = tg.bounds.online(losses, mixing=mixing, delay=delay, window=1, values=x)
            truth = np.interp(weights[: n // delay * delay], WEIGHTS, risks).mean()
            yield f"`bounds.online`, {name}", found.value < truth, not found.certified


def closed_forms(case: Case, paths: int) -> Outcomes:
    """These see no data, so they cannot warn. Each is given the smallest class that it takes."""
    gaps = case.risk(HALF) - clipped(errors(case.draw(paths)[0], HALF)).mean(axis=1)
    for name, mixing in case.assumptions().items():
        for form in "finite_class", "parameter_counting", "vc", "rademacher_gap":
            size = (lambda points: 0.0) if form == "rademacher_gap" else 1
            found = getattr(tg.bounds, form)(size, case.n - 1, mixing=mixing, window=1)
            yield from ((f"`{form}`, {name}", gap > found.value, False) for gap in gaps)


def class_wide(case: Case, paths: int) -> Outcomes:
    model = tg.Linear(lags=1)
    params = {"params": {"readout": {"kernel": np.full((1, 1, 1), HALF, np.float32)}}}
    methods = [one for one in tg.bounds.METHODS if one not in ("neyshabur-2018", "paper-v1")]
    for x in case.draw(paths)[0]:
        for name, mixing in case.assumptions().items():
            found = [tg.bound(method, model, params, x, mixing=mixing) for method in methods]
            missed = [one for one in found if one.value < case.risk(HALF)]
            flagged = not any(one.certified for one in missed)
            yield f"`bound`, any of {len(methods)} methods, {name}", bool(missed), flagged


def backtest(rng: np.random.Generator, cutoffs: int, stride: int, series: int, rho: float) -> Any:
    """Random walks that share a quarter of each shock, with lognormal scales and ragged starts.

    Each forecast is the last value plus a bias. So "low" and "high" tie, and "worse" loses.
    """
    steps = (cutoffs - 1) * stride + LEADS + 1
    shared = filtered(rng.normal(size=(1, BURN_IN + steps)), [np.sqrt(1 - rho**2)], [1, -rho])
    walks = np.cumsum(shared / 2 + np.sqrt(0.75) * rng.normal(size=(series, steps)), axis=1)
    first = np.append(0, rng.integers(0, cutoffs // 2 + 1, series - 1))
    ids, window, lead = np.indices((series, cutoffs, LEADS)).reshape(3, -1)
    cutoff, scale = window * stride, rng.lognormal(0, 0.5, series)[ids]
    columns = {"unique_id": ids, "cutoff": cutoff, "ds": cutoff + lead + 1}
    columns["y"] = scale * walks[ids, columns["ds"]]
    for name, bias in ("low", -1), ("high", 1), ("worse", 2):
        columns[name] = scale * (walks[ids, cutoff] + bias)
    return pd.DataFrame(columns)[window >= first[ids]]


def on_panels(design: tuple, paths: int, rival: str) -> float:
    """The share of backtests in which "low" or its rival is named the winner."""
    rng, named = np.random.default_rng([*design[:3], round(10 * design[3])]), 0
    for _ in range(paths):
        table = heard(functools.partial(tg.rank, models=["low", rival]), backtest(rng, *design))
        kept = table[0].table.set_index("model")["may_be_best"]
        named += not kept["worse"] if rival == "worse" else not kept.all()
    return named / paths


def print_panels(paths: int) -> None:
    print("| Cutoffs | Stride | Series | rho | False winners | Found |\n" + "|---" * 6 + "|")
    for design in PANELS:
        false, found = on_panels(design, paths, "high"), on_panels(design, paths // 4 + 1, "worse")
        print(
            "|", *(f"{x} |" for x in design), f"{100 * false:.1f} | {100 * found:.0f} |", flush=True
        )


CHECKS = {  # the slower ones get a share of the paths
    n_eff: 0.3,
    over_time: 1,
    ranking: 1,
    seeds_and_time: 1,
    ranked_trials: 0.3,
    refusals: 0.4,
    power: 0.2,
    last_steps: 0.5,
    hard_ties: 0.3,
    over_seeds: 0.2,
    resampled_and_ranked: 0.1,
    monitor: 0.06,
    certify: 0.03,
    online: 0.05,
    closed_forms: 1,
    class_wide: 0.015,
}


def counts(check: Callable, case: Case, paths: int) -> dict[str, np.ndarray]:
    """For each row of `check`: the paths that missed, and those that did so silently."""
    case.start(check)
    found: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(2, int))
    for name, missed, flagged in check(case, paths):
        found[name] += (missed, missed and not flagged)
    return dict(found)


def fails(missed: int, paths: int) -> bool:
    """Whether a true rate of 5% gives so many misses less than once in 100."""
    return bool(special.bdtrc(missed - 1, paths, LEVEL) < 0.01)


def cell(name: str, found: np.ndarray | None, paths: int) -> str:
    if found is None:
        return "n/a"
    if name.startswith("Found"):
        return f"{100 * found[0] / paths:.0f}"
    text = " / ".join(f"{100 * count / paths:.0f}" for count in found)
    return f"**fails {text}**" if fails(found[0], paths) else text


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--paths", type=int, default=1000, help="for the fastest rows")
    parser.add_argument("--length", type=int, default=2000)
    parser.add_argument("--reference", type=int, default=3000, help="paths for the true values")
    parser.add_argument("--only", nargs="+", choices=[check.__name__ for check in CHECKS])
    parser.add_argument("--untuned", action="store_true", help="other series, for verdicts only")
    parser.add_argument("--panels", action="store_true", help="backtests of many series instead")
    options = parser.parse_args()
    if options.panels:
        return print_panels(max(1, round(0.4 * options.paths)))
    names = UNTUNED if options.untuned else PROCESSES
    if options.untuned and not options.only:
        options.only = ["over_time", "ranking", "seeds_and_time", "ranked_trials", "power"]
    cases = [Case(name, options.length, options.reference) for name in names]
    print("| Interval or bound | Paths |", *(f"{name} |" for name in names))
    print("|---" * (2 + len(cases)) + "|")
    for check, share in CHECKS.items():
        if options.only and check.__name__ not in options.only:
            continue
        paths = max(1, round(share * options.paths))
        columns = [counts(check, case, paths) for case in cases]
        for name in columns[0]:
            cells = (f"{cell(name, column.get(name), paths)} |" for column in columns)
            print(f"| {name} | {paths:,} |", *cells, flush=True)
    print(f"\n{time.process_time():.0f} CPU-seconds")


if __name__ == "__main__":
    main()
