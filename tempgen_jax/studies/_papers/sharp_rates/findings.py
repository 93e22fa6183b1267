"""The findings and tables of `sharp-rates`."""

from typing import Any

import pandas as pd

import tempgen_jax as tg
from tempgen_jax.reporting import Finding, show_estimate
from tempgen_jax.stats import Estimate
from tempgen_jax.studies._framework.claims import Claim, above, below
from tempgen_jax.studies._framework.estimates import distance
from tempgen_jax.studies._framework.study import MAIN, Analysis, Archive
from tempgen_jax.studies._papers.sharp_rates import trial
from tempgen_jax.studies._papers.sharp_rates.figures import ARMS, cost_figure, figure

TOLERANCE = 0.2
_SOURCE = "Ziemann et al. (2024)"
_NAMES = {
    "glm": "The stable GLM",
    "horizon": f"AR(1), {trial.HORIZON} steps ahead",
    "misspecified": "A constant fitted to AR(1)",
}
_TERMS = (
    "The excess risk is the mean squared distance from the best predictor of the class. In the "
    "stable GLM, a generalised linear model, each step's noise is new. In the two AR(1) cases, "
    "which are ours, the best predictor's errors are correlated over time."
)


def analyse(archive: Archive) -> Analysis:
    table = archive.tables[MAIN]
    n = table["n"].max()
    findings, rows, figures, costs = [], [], {}, []
    for (case, rho), cell in table.groupby(["case", "rho"]):
        last, name = cell[cell["n"] == n].set_index("seed"), f"{_NAMES[case]}, rho {rho}"
        path, free = last[~last["independent"]], last[last["independent"]]
        cost, limit = tg.stats.ratio(path["excess_risk"], free["excess_risk"]), free["limit"].mean()
        theory = {column: path[column].mean() / limit for column in ("limit", "blocking")}
        costs.append({"case": name, "new noise": case == "glm", "measured": cost} | theory)
        findings += _findings(case, f"{name}, n {n:,}:", path, free, cost)
        rows += [_row(case, rho, arm, n) for arm in (path, free)]
        figures[f"{case}-rho-{rho}".replace(".", "-")] = (
            figure(cell),
            f"{name}. Blocking's rate is left out where it has fewer than two blocks."
            + (" It rests on an upper bound on the mixing coefficient." if case == "glm" else ""),
        )
    costs = pd.DataFrame(costs)
    caption = (
        f"What dependence costs at n {n:,}, for each case and strength of dependence rho. Blocking "
        "counts only the points that are far enough apart to be nearly independent."
    )
    return Analysis(
        "Does dependence slow least squares down?",
        _summary(costs),
        findings,
        figures={"cost": (cost_figure(costs), caption), **figures},
        tables={
            f"Excess risk on one trajectory over that on independent samples, at n {n:,}": costs,
            f"n times the excess risk, at n {n:,}": pd.DataFrame(rows),
        },
        notes=[_TERMS],
        about="Ziemann, Tu, Pappas and Matni (arXiv 2402.05928) say that dependence costs only "
        "through the noise; we fit one trajectory, and as many independent samples.",
    )


def _summary(costs: Any) -> str:
    said = []
    for new, when in ((True, "each step's noise is new"), (False, "the errors are correlated")):
        if not (found := list(costs.loc[costs["new noise"] == new, "measured"])):
            continue
        if all(distance(cost, 1).high < TOLERANCE for cost in found):
            answer = "Hardly"
        elif any(slower := [cost.low > 1 for cost in found]):
            answer = "Yes" if all(slower) else "Sometimes"
        else:
            answer = "Not clearly"
        ends = (f"{pick(cost.value for cost in found):.1f}" for pick in (min, max))
        factor = " to ".join(dict.fromkeys(ends))
        said.append(f"{answer} when {when}: one trajectory has {factor} times the excess risk.")
    return " ".join(said)


def _findings(case: str, at: str, path: Any, free: Any, cost: Estimate) -> list[Finding]:
    def over(arm: Any, column: str) -> Estimate:
        return tg.stats.ratio(arm["excess_risk"], arm[column])

    predicted = _near(
        f"{at} on one trajectory the excess risk is", "the prediction", over(path, "predicted")
    )
    if case != "glm":
        exact = path["limit"].mean() / free["limit"].mean()
        note = f"One trajectory's excess risk over that of independent samples. Limit: {exact:.3g}."
        raised = Claim(f"{at} dependence raises the excess risk.", above(1.0), note)
        return [raised.judge(cost), predicted]
    note = "The ratio of the two. Blocking uses a proven upper bound on beta."
    text = f"{at} the excess risk is below blocking's deflated rate."
    faster = Claim(text, below(1.0), note, _SOURCE)
    limit = f"{(path['limit'] * path['n']).mean():.3g}/n"
    return [
        _near(
            f"{at} one trajectory's excess risk is", "that of independent samples", cost, _SOURCE
        ),
        *(
            _near(f"{at} on {name} the excess risk is", limit, over(arm, "limit"))
            for name, arm in zip(ARMS.values(), (path, free), strict=True)
        ),
        faster.judge(over(path, "blocking")),
        predicted,
    ]


def _near(subject: str, other: str, ratio: Estimate, by: str | None = None) -> Finding:
    """A claim of no difference is supported only if the whole interval is near 1."""
    text = f"{subject} within {TOLERANCE:.0%} of {other}."
    note = f"How far their ratio, {show_estimate(ratio)}, is from 1. The tolerance is ours."
    return Claim(text, below(TOLERANCE, percent=True), note, by).judge(distance(ratio, 1))


def _row(case: str, rho: float, arm: Any, n: int) -> dict[str, Any]:
    return {
        "case": _NAMES[case],
        "rho": rho,
        "data": ARMS[arm["independent"].iloc[0]],
        "measured": tg.stats.mean(n * arm["excess_risk"]),
        "predicted": tg.stats.mean(n * arm["predicted"]),
        "limit": n * arm["limit"].mean(),
        "blocking": n * arm["blocking"].mean(),
    }
