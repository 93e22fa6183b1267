"""How often the martingale bound is below the risk of the training rows, each given its past.

That risk comes from each series' known conditional law, as in miss_rates.py, and not from the
library. The Monte-Carlo margin could hide a fault, so misses are also counted without it. Beside
them are the misses of what one might use in its place. docs/coverage.md says what each row is.
"""

import argparse
import dataclasses
import functools
import math
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
import pandas as pd

import tempgen_jax as tg
from miss_rates import PROCESSES, Risk, clipped, normal_risk
from tempgen_jax.bounds._pac_bayes.inequality import Terms, inequality, scores
from tempgen_jax.bounds._pac_bayes.martingale import RATES

DELTA, LENGTH, SHORT, STEPS, DRAWS = 0.05, 2000, 200, 600, 32
LEVELS = np.linspace(-1, 1, 21)
TCN, WIDE = tg.TCN(depth=2, width=8, kernel_size=3), tg.MLP(lags=16, width=32)
MEMORISE = tg.Training(steps=600, chunk=SHORT - 16, learning_rate=0.01, validation_size=None)
BOUND, BARE, LOSS = "bound", "bound, no margin", "training loss alone"

Found = Iterator[tuple[str, str, float, float]]  # a setting, a method, its value and the truth

memorise = jax.jit(lambda key, x: tg.fit(key, WIDE, x, MEMORISE).params)


@functools.partial(jax.jit, static_argnums=0)
def forecasts(model: Any, key: Any, mean: Any, scale: Any, x: Any) -> Any:
    posterior = tg.Posterior(mean, scale, mean, 1.0, 0, model, 1, "")
    weights = jax.vmap(posterior.sample)(jax.random.split(key, DRAWS))
    return jax.vmap(lambda params: model.apply(params, x)[:, 0])(weights)


def exact(losses: np.ndarray, kl: float, size: float) -> float:
    """The bound with no Monte-Carlo step, which then has all of delta."""
    budget = Terms(np.arange(0), size, RATES, DELTA).budget(kl)
    return min(1.0, *(inequality(scores(losses, t).mean(), budget, t) for t in RATES))


def constants(x: np.ndarray, risk: Risk, path: int) -> Found:
    """A posterior that sits on the best of some constant forecasts."""
    for horizon, held in ((1, 1), (24, 1), (24, 24)):
        # A value that is held for as long as the horizon is one step ahead of the last one known.
        values = x[: len(x) // held].repeat(held)
        level = LEVELS[clipped(values - LEVELS[:, None]).mean(axis=1).argmin()]
        losses, kl = clipped(values - level), math.log(len(LEVELS))
        truth = risk(path, level, horizon // held)[: len(x) // held].mean()
        name = f"Best of 21 constants, horizon {horizon}" + ", held values" * (held > 1)
        yield name, BARE, exact(losses, kl, len(values) / horizon), truth
        yield name, LOSS, losses.mean(), truth
        if horizon > 1:
            yield name, "horizon taken as 1", exact(losses, kl, len(values)), truth


def judged(name: str, posterior: tg.Posterior, x: np.ndarray, risk: Risk, path: int) -> Found:
    model, horizon, key = posterior.model, posterior.horizon, jax.random.key(path)
    found = tg.bounds.martingale(model, posterior, x, delta=DELTA, draws=4096, key=key)
    reach = model.receptive_field + horizon - 1
    first = max(reach, posterior.prefix + horizon - 1)
    targets = np.array([i for i in range(first, len(x)) if np.isfinite(x[i - reach : i + 1]).all()])
    mean = risk(path, 0.0, horizon, lambda mean, sd: mean + 0 * sd)[targets]
    sd = risk(path, 0.0, horizon, lambda mean, sd: sd + 0 * mean)[targets]
    made = forecasts(model, key, posterior.mean, posterior.scale, np.nan_to_num(x)[:, None])
    made = np.asarray(made, np.float64)[:, targets - horizon]
    truth, losses = normal_risk(made - mean, sd).mean(), clipped(made - x[targets])
    yield name, BOUND, found.value, truth
    yield name, BARE, found.value - found.terms["Monte-Carlo margin"], truth
    yield name, LOSS, losses.mean(), truth
    if model == WIDE:
        yield name, "KL left out", exact(losses, 0.0, len(targets)), truth


def networks(x: np.ndarray, risk: Risk, path: int, normal: bool) -> Found:
    key = jax.random.fold_in(jax.random.key(1), path)
    fit = functools.partial(tg.fit_posterior, key, steps=STEPS)
    yield from judged("TCN", fit(TCN, x, prefix=0), x, risk, path)
    if normal:  # eight steps ahead, GARCH is not
        holed = np.where(np.random.default_rng(path).random(len(x)) < 0.01, np.nan, x)
        training = tg.Training(steps=100, learning_rate=0.01, horizon=8, validation_size=None)
        posterior = fit(TCN, holed, training)
        yield from judged("TCN, horizon 8, holes and a prefix", posterior, holed, risk, path)
    x = x[:SHORT]
    yield from judged("Wide network", posterior := fit(WIDE, x, prefix=0), x, risk, path)
    learnt = memorise(key, x)
    sharp = jax.tree.map(lambda w: np.full(w.shape, 0.003, np.float32), learnt)
    posterior = dataclasses.replace(posterior, mean=learnt, scale=sharp, prior_scale=0.3)
    yield from judged("Wide network, made to memorise", posterior, x, risk, path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--paths", type=int, default=30, help="for each network")
    parser.add_argument("--constant-paths", type=int, default=1000)
    given = parser.parse_args()
    found = defaultdict(list)
    for series, process in PROCESSES.items():
        count = max(given.paths, given.constant_paths)
        paths, risk = process.draw(np.random.default_rng(0), count, LENGTH)
        for path, x in enumerate(paths):
            rows = [*constants(x, risk, path)] if path < given.constant_paths else []
            rows += networks(x, risk, path, series != "GARCH") if path < given.paths else []
            for name, method, value, truth in rows:
                found[name, method, series].append((value, truth))
    values = {key: np.array(pairs).T for key, pairs in found.items()}
    for title, measure in {
        "Misses, in % of paths": lambda value, truth: f"{100 * np.mean(value < truth):.1f}",
        "Median value / median risk": lambda *both: "{:.3f} / {:.3f}".format(*np.median(both, 1)),
    }.items():
        table = pd.Series({key: measure(*both) for key, both in values.items()})
        print(f"{title}\n{table.unstack(sort=False).fillna('n/a').to_string()}\n")


if __name__ == "__main__":
    main()
