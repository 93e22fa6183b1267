"""`sharp-rates`: when does dependence slow least squares down? (Ziemann et al., 2024)"""

import functools
import math
from collections.abc import Mapping
from typing import Any

import pandas as pd

import tempgen_jax as tg
from tempgen_jax.studies._framework.checkpoints import Keep
from tempgen_jax.studies._framework.study import MAIN, Design, Request, Study
from tempgen_jax.studies._papers.sharp_rates import trial
from tempgen_jax.studies._papers.sharp_rates.findings import TOLERANCE, analyse

RHOS = {"glm": (0.9, 0.99), "horizon": (0.8, 0.9), "misspecified": (0.8, 0.9)}
PRESETS = {  # seeds and lengths
    "quick": (6, (100, 300, 1000, 2000, 5000)),
    "paper": (20, (*range(100, 1000, 100), *range(1000, 5001, 1000))),
}


def _design(request: Request) -> Design:
    seeds, lengths = PRESETS[request.preset]

    def compute(_: Mapping[str, Any], keep: Keep) -> dict[str, pd.DataFrame]:
        from threadpoolctl import threadpool_limits

        # On matrices this small, the thread pools of NumPy and SciPy only wait for each other.
        with threadpool_limits(1):
            parts = [_cell(case, rho, lengths, seeds, keep) for case in RHOS for rho in RHOS[case]]
        return {MAIN: pd.concat(parts, ignore_index=True)}

    settings = {
        "preset": request.preset,
        "n": ", ".join(map(str, lengths)) + "; each is the start of the longest sample",
        "seeds": seeds,
        "glm": "dimension 25, negative slope 0.5, noise 0.1, X[0] from N(0, I), rho 0.9 and 0.99, "
        "as published; all seeds share one rotation",
        "fit": "L-BFGS-B from zero, in float64",
        "independent samples": "Pair t has its own rollout, of t steps or, if fewer, of as many "
        f"as bring its law within {trial.FORGOTTEN:g} of that in total variation (by a simulated "
        "coupling). The published rollouts always take t steps.",
        "excess risk": f"{trial.TEST_PATHS:,} fresh trajectories for each seed, but not every "
        f"step of them: step t is read on 1/(t+1) of them (at least 20), and "
        f"{trial.SETTLED_STEPS} steps of all of them stand for those after the start is forgotten",
        "horizon and misspecified": "our own cases, on AR(1) with variance 1 and rho 0.8 and 0.9; "
        f"a seed averages the exact excess risk over {trial.SERIES} series",
        "prediction": "tg.noise_level on the longest training sample, with its automatic "
        f"bandwidth (for AR(1), the mean over {trial.PREDICTED_SERIES} of the series)",
        "blocking": "the independent rate at the number of anchors that tg.blocking keeps",
        "tolerance": f"{TOLERANCE:.0%}, since the theory gives limits and no finite-sample values",
    }
    return Design(compute=compute, settings=settings)


def _cell(case: str, rho: float, lengths: tuple[int, ...], seeds: int, keep: Keep) -> pd.DataFrame:
    if case == "glm":
        process: Any = tg.StableGLM(rho=rho)
        one = functools.partial(trial.glm, process, lengths)
    else:
        process = tg.AR1(rho=rho)
        one = functools.partial(trial.autoregression, case, rho, lengths)
    found = [keep([case, rho, seed], functools.partial(one, seed)) for seed in range(seeds)]
    table: Any = pd.DataFrame([{"case": case, "rho": rho, **row} for rows in found for row in rows])
    reach = {"glm": 1, "horizon": trial.HORIZON, "misspecified": 0}[case]
    free = table[table["independent"]].groupby("n")["limit"].first()
    rates = {n: free[n] * n / _anchors(process, n, reach) for n in lengths}
    return table.assign(blocking=table["n"].map(rates).mask(table["independent"]))


def _anchors(process: Any, n: int, reach: int) -> float:
    try:
        return tg.blocking(process, n, window=reach, route="anchors").blocks
    except tg.NotCovered:
        return math.nan


STUDY = Study(
    "sharp-rates",
    "Does dependence slow least squares down? One trajectory against independent samples, beside "
    "blocking's rate and the variance that predicts the true one.",
    _design,
    analyse,
)
