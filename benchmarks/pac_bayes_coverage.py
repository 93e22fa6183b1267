"""How often the PAC-Bayes bound misses the true risk of a posterior trained on each path.

The model is one weight, forecasting 30 steps ahead so that its losses are dependent, and its true
risk is a closed form. Paths are trained and scored under `vmap`, by the functions behind
`tg.fit_posterior` and `tg.certify`. Unlike there, the learnt prior is a least squares fit to
the prefix, all paths share one blocking, and there are fewer draws. Fewer draws widen the
Monte-Carlo margin, which would hide a fault, so misses are also counted without it.
"""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from scipy import stats

import tempgen_jax as tg
from _output import is_smoke, save
from tempgen_jax.bounds._holdout.certificate import Holdout, Tiling
from tempgen_jax.bounds._pac_bayes import certificate, fit, inequality
from tempgen_jax.bounds._pac_bayes.rows import runs_of
from tempgen_jax.training import clipped_loss

MODEL, HORIZON, DELTA = tg.Linear(lags=1), 30, 0.05
LENGTH, PREFIX, STEPS, CHUNK, DRAWS, AT_ONCE = 8000, 1200, 100, 256, 384, 50
PRIORS = {"learnt": (PREFIX, 0.05), "data-free": (0, 0.5)}  # rows and scale
STAY = 0.99
NODES, SHARES = np.polynomial.hermite_e.hermegauss(31)


def gaussian_risk(rho: float, weight: np.ndarray) -> np.ndarray:
    quarter = (1 - 2 * weight * rho**HORIZON + weight**2) / 4  # of the variance of the error
    return quarter * stats.chi2.cdf(1 / quarter, 3) + stats.chi2.sf(1 / quarter, 1)


def chain_risk(weight: np.ndarray) -> np.ndarray:
    same = (1 + (2 * STAY - 1) ** HORIZON) / 2
    hit, miss = (clipped_loss((weight - sign)[..., None]) for sign in (1, -1))
    return same * hit + (1 - same) * miss


@jax.jit
@functools.partial(jax.vmap, in_axes=(0, 0, 0, 0, None, None, None))
def train_and_draw(
    key: Any, x: Any, every: Any, later: Any, prefix: Any, prior_scale: Any, size: Any
) -> Any:
    inputs = jnp.where(jnp.arange(HORIZON, LENGTH) < prefix, x[:-HORIZON, 0], 0)
    weight = inputs @ x[HORIZON:, 0] / jnp.maximum(inputs @ inputs, 1e-9)
    prior = {"params": {"readout": {"kernel": weight.reshape(1, 1, 1)}}}
    fit_key, draw_key = jax.random.split(key)
    goal = fit.Goal(every, jnp.ones(1), size)
    mean, scale, _ = fit.minimise_bound(
        MODEL, HORIZON, CHUNK, fit_key, prior, prior_scale, goal, STEPS
    )
    starts, errors = inequality.draw_errors(MODEL, HORIZON, DRAWS, draw_key, mean, scale, later)
    return jnp.stack(jax.tree.leaves([mean, scale, prior])).ravel(), starts, errors


def all_runs(paths: Any, length: int) -> Any:
    each = (runs_of(x, np.ones(len(x) - HORIZON, bool), length) for x in np.asarray(paths))
    return jax.tree.map(lambda *leaves: np.stack(leaves), *each)


def measure(process: Any, risk: Any, route: str, prior: str, paths: int) -> dict[str, float]:
    prefix, prior_scale = PRIORS[prior]
    windows, trained = LENGTH - prefix - HORIZON, "before" if prefix else "elsewhere"
    left, mixing = DELTA * (1 - certificate.MONTE_CARLO_SHARE), tg.Mixing.of(process)
    holdout = Holdout(mixing, HORIZON, left, "betting", route, trained, HORIZON + 1, None)
    tiling = holdout.tiling(windows)
    independent = Tiling(0, 0.0, tg.Blocking("gaussian", 1, windows, 0, 0, windows))
    sample, found = jax.jit(jax.vmap(lambda key: process.sample(key, LENGTH))), []
    for path_keys, keys in jax.random.split(jax.random.key(0), (paths // AT_ONCE, 2, AT_ONCE)):
        x = sample(path_keys)
        runs = all_runs(x, CHUNK), all_runs(x[:, prefix:], inequality.RUN)
        batch = train_and_draw(keys, x, *runs, prefix, prior_scale, float(tiling.blocking.blocks))
        for path, weights, starts, errors in zip(*jax.device_get((x, *batch)), strict=True):
            mean, scale, centre = weights.astype(float)
            kl = tg.Posterior(mean, scale, centre, prior_scale, prefix, MODEL, HORIZON, "").kl
            losses, places = clipped_loss(errors.astype(float)), windows + inequality.RUN - 1
            draws = inequality.Draws(starts, losses, windows, places)
            pilot = None
            if prefix:
                missed = centre * path[: prefix - HORIZON, 0] - path[HORIZON:prefix, 0]
                pilot = clipped_loss(missed[:, None])
            ours, iid = (
                certificate.outcome(draws, kl, chosen, DELTA, pilot)
                for chosen in (tiling, independent)
            )
            truth = SHARES @ risk(mean + scale * NODES) / SHARES.sum()
            found.append((truth, ours.value, ours.without_margin, iid.without_margin))
    truth, bound, bare, iid = np.array(found).T
    return {
        "true risk": float(np.median(truth)),
        "bound": float(np.median(bound)),
        "bound, no margin": float(np.median(bare)),
        "misses": int((bound < truth).sum()),
        "misses, no margin": int((bare < truth).sum()),
        "misses, i.i.d., no margin": int((iid < truth).sum()),
    }


def plot(table: pd.DataFrame, paths: int) -> Any:
    ax, labels = tg.plot.figure(), table["process"] + ", " + table["prior"]
    for column, marker in zip(table.filter(like="misses"), "oxs", strict=True):
        ax.plot(table[column] / paths, labels, marker, fillstyle="none", label=column)
    ax.axvline(DELTA, color="grey", linestyle=":", label="delta")
    ax.set(xlabel=f"share of {paths:,} paths where the bound is below the true risk")
    ax.legend(fontsize="small", ncols=2, frameon=False, loc="lower center", bbox_to_anchor=(0.5, 1))
    return ax


def main() -> None:
    smoke = is_smoke(__doc__)
    paths = AT_ONCE if smoke else 500
    chain = tg.MarkovChain([[STAY, 1 - STAY], [1 - STAY, STAY]], values=[-1.0, 1.0])
    cases: list[Any] = [
        (f"AR(1) {rho}", tg.AR1(rho), functools.partial(gaussian_risk, rho), "gaussian")
        for rho in (0.8, 0.95, 0.99)
    ]
    cases.append(("sticky chain", chain, chain_risk, "blocking"))
    rows = [
        {"process": name, "route": route, "prior": prior}
        | measure(process, risk, route, prior, paths)
        for name, process, risk, route in cases
        for prior in PRIORS
    ]
    table = pd.DataFrame(rows)
    print(table.to_string(index=False))
    save(
        "pac_bayes_coverage",
        {"paths": paths, "delta": DELTA, "cases": rows},
        plot(table, paths),
        smoke,
    )


if __name__ == "__main__":
    main()
