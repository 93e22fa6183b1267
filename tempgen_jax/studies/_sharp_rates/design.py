"""`sharp-rates`: when does dependence slow least squares down? (Ziemann et al., 2024)"""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any

import pandas as pd

import tempgen_jax as tg
from tempgen_jax.reporting import GREY, Finding, legend_above, show_estimate
from tempgen_jax.stats import Estimate
from tempgen_jax.studies._framework.study import MAIN, Analysis, Design, Record, Request, Study
from tempgen_jax.studies._sharp_rates import trial as trials

RHOS = {"glm": (0.9, 0.99), "horizon": (0.8, 0.9), "misspecified": (0.8, 0.9)}
PRESETS = {  # seeds and lengths
    "quick": (6, (100, 300, 1000, 2000, 5000)),
    "paper": (20, (*range(100, 1000, 100), *range(1000, 5001, 1000))),
}
TOLERANCE = 0.2
_NAMES = {
    "glm": "The stable GLM",
    "horizon": f"AR(1), {trials.HORIZON} steps ahead",
    "misspecified": "A constant fitted to AR(1)",
}
_ARMS = {False: "one trajectory", True: "independent samples"}


def _design(request: Request) -> Design:
    seeds, lengths = PRESETS[request.preset]

    def compute(_: Mapping[str, Any]) -> dict[str, pd.DataFrame]:
        from threadpoolctl import threadpool_limits

        # On matrices this small, the thread pools of NumPy and SciPy only wait for each other.
        with threadpool_limits(1):
            parts = [_cell(case, rho, lengths, seeds) for case in RHOS for rho in RHOS[case]]
        return {MAIN: pd.concat(parts, ignore_index=True)}

    settings = {
        "preset": request.preset,
        "n": ", ".join(map(str, lengths)) + "; each is the start of the longest sample",
        "seeds": seeds,
        "glm": "dimension 25, negative slope 0.5, noise 0.1, X[0] from N(0, I), rho 0.9 and 0.99, "
        "as published; all seeds share one rotation",
        "fit": "L-BFGS-B from zero, in float64",
        "independent samples": "Pair t has its own rollout, of t steps or, if fewer, of as many "
        f"as bring its law within {trials.FORGOTTEN:g} of that in total variation (by a simulated "
        "coupling). The published rollouts always take t steps.",
        "excess risk": f"{trials.TEST_PATHS:,} fresh trajectories for each seed, but not every "
        f"step of them: step t is read on 1/(t+1) of them (at least 20), and "
        f"{trials.SETTLED_STEPS} steps of all of them stand for those after the start is forgotten",
        "horizon and misspecified": "our own cases, on AR(1) with variance 1 and rho 0.8 and 0.9; "
        f"a seed averages the exact excess risk over {trials.SERIES} series",
        "prediction": "tg.noise_level on the longest training sample, with its automatic "
        f"bandwidth (for AR(1), the mean over {trials.PREDICTED_SERIES} of the series)",
        "blocking": "the independent rate at the number of anchors that tg.blocking keeps",
        "tolerance": f"{TOLERANCE:.0%}, since the theory gives limits and no finite-sample values",
    }
    return Design(compute=compute, settings=settings)


def _cell(case: str, rho: float, lengths: tuple[int, ...], seeds: int) -> pd.DataFrame:
    if case == "glm":
        process: Any = tg.StableGLM(rho=rho)
        found = [trials.glm(process, lengths, seed) for seed in range(seeds)]
    else:
        process = tg.AR1(rho=rho)
        found = [trials.autoregression(case, rho, lengths, seed) for seed in range(seeds)]
    table: Any = pd.DataFrame([{"case": case, "rho": rho, **row} for rows in found for row in rows])
    window = {"glm": 1, "horizon": trials.HORIZON, "misspecified": 0}[case]
    free = table[table["independent"]].groupby("n")["limit"].first()
    rates = {n: free[n] * n / _anchors(process, n, window) for n in lengths}
    return table.assign(blocking=table["n"].map(rates).mask(table["independent"]))


def _anchors(process: Any, n: int, window: int) -> float:
    try:
        return tg.blocking(process, n, window=window, route="anchors").blocks
    except tg.NotCovered:
        return math.nan


def _analyse(record: Record) -> Analysis:
    table = record.tables[MAIN]
    n = table["n"].max()
    findings, rows, figures, costs = [], [], {}, {}
    for (case, rho), cell in table.groupby(["case", "rho"]):
        last = cell[cell["n"] == n].set_index("seed")
        path, free = last[~last["independent"]], last[last["independent"]]
        cost = tg.stats.ratio(path["excess_risk"], free["excess_risk"])
        costs.setdefault(case, []).append(f"{cost.value:.3g} (rho {rho})")
        findings += _findings(case, f"{_NAMES[case]}, rho {rho}, n {n:,}:", path, free, cost)
        rows += [_row(case, rho, arm, n) for arm in (path, free)]
        figures[f"{case}-rho-{rho}".replace(".", "-")] = (
            _figure(cell),
            f"{_NAMES[case]}, at rho {rho}. Blocking's rate is left out where it has fewer than "
            "two blocks." + (" It rests on an upper bound on beta." if case == "glm" else ""),
        )
    said = " ".join(f"{_NAMES[case]}: {' and '.join(found)}." for case, found in costs.items())
    return Analysis(
        "Does dependence slow least squares down?",
        f"The excess risk on one trajectory over that on independent samples, at n {n:,}. {said}",
        findings,
        figures=figures,
        tables={f"n times the excess risk, at n {n:,}": pd.DataFrame(rows)},
    )


def _findings(case: str, at: str, path: Any, free: Any, cost: Estimate) -> list[Finding]:
    def over(arm: Any, column: str) -> Estimate:
        return tg.stats.ratio(arm["excess_risk"], arm[column])

    predicted = _near(
        f"{at} on one trajectory the excess risk is", "the prediction", over(path, "predicted")
    )
    if case != "glm":
        exact = path["limit"].mean() / free["limit"].mean()
        note = f"One trajectory's excess risk over that of independent samples. Limit: {exact:.3g}."
        claim = f"{at} dependence raises the excess risk."
        return [Finding(claim, cost, expected="above", no_effect=1.0, note=note), predicted]
    limit = f"{(path['limit'] * path['n']).mean():.3g}/n"
    return [
        _near(f"{at} one trajectory's excess risk is", "that of independent samples", cost),
        *(
            _near(f"{at} on {name} the excess risk is", limit, over(arm, "limit"))
            for name, arm in zip(_ARMS.values(), (path, free), strict=True)
        ),
        Finding(
            f"{at} the excess risk is below blocking's deflated rate.",
            over(path, "blocking"),
            expected="below",
            no_effect=1.0,
            note="The ratio of the two. Blocking uses a proven upper bound on beta.",
        ),
        predicted,
    ]


def _near(subject: str, other: str, ratio: Estimate) -> Finding:
    """A claim of no difference is supported only if the whole interval is near 1."""
    ends = abs(ratio.low - 1), abs(ratio.high - 1)
    low = 0.0 if ratio.low <= 1 <= ratio.high else min(ends)
    return Finding(
        f"{subject} within {TOLERANCE:.0%} of {other}.",
        dataclasses.replace(ratio, value=abs(ratio.value - 1), low=low, high=max(ends)),
        expected="below",
        no_effect=TOLERANCE,
        percent=True,
        note=f"How far their ratio, {show_estimate(ratio)}, is from 1.",
    )


def _row(case: str, rho: float, arm: Any, n: int) -> dict[str, Any]:
    return {
        "case": case,
        "rho": rho,
        "data": _ARMS[arm["independent"].iloc[0]],
        "measured": tg.stats.mean(n * arm["excess_risk"]),
        "predicted": tg.stats.mean(n * arm["predicted"]),
        "limit": n * arm["limit"].mean(),
        "blocking": n * arm["blocking"].mean(),
    }


def _figure(cell: Any) -> Any:
    ax = tg.plot.figure(6.0, 4.4)
    named = cell.assign(data=cell["independent"].map(_ARMS))
    tg.plot.curves(named, "n", "excess_risk", by="data", log=True, ax=ax)
    path = cell[~cell["independent"]].groupby("n")[["blocking", "limit", "predicted"]].mean()
    ax.plot(path["blocking"], color=GREY, linestyle="-.", label="blocking's deflated rate")
    ax.plot(path["limit"], color="black", linewidth=0.8, label="exact limit, one trajectory")
    ax.plot(path["predicted"], color="black", linestyle=":", label="predicted, one trajectory")
    ax.set(xlabel="training examples n", ylabel="excess risk (mean, 95% interval)")
    legend_above(ax, 2)
    return ax


STUDY = Study(
    "sharp-rates",
    "Does dependence slow least squares down? One trajectory against independent samples, beside "
    "blocking's rate and the variance that predicts the true one.",
    _design,
    _analyse,
)
