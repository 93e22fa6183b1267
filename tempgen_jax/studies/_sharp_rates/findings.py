"""The findings and tables of `sharp-rates`."""

from typing import Any

import pandas as pd

import tempgen_jax as tg
from tempgen_jax.reporting import Finding, show_estimate
from tempgen_jax.stats import Estimate
from tempgen_jax.studies._framework.paired import distance
from tempgen_jax.studies._framework.study import MAIN, Analysis, Archive
from tempgen_jax.studies._sharp_rates import trial
from tempgen_jax.studies._sharp_rates.figures import ARMS, figure

TOLERANCE = 0.2
_NAMES = {
    "glm": "The stable GLM",
    "horizon": f"AR(1), {trial.HORIZON} steps ahead",
    "misspecified": "A constant fitted to AR(1)",
}


def analyse(archive: Archive) -> Analysis:
    table = archive.tables[MAIN]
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
            figure(cell),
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
            for name, arm in zip(ARMS.values(), (path, free), strict=True)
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
    return Finding(
        f"{subject} within {TOLERANCE:.0%} of {other}.",
        distance(ratio, 1),
        expected="below",
        no_effect=TOLERANCE,
        percent=True,
        note=f"How far their ratio, {show_estimate(ratio)}, is from 1.",
    )


def _row(case: str, rho: float, arm: Any, n: int) -> dict[str, Any]:
    return {
        "case": case,
        "rho": rho,
        "data": ARMS[arm["independent"].iloc[0]],
        "measured": tg.stats.mean(n * arm["excess_risk"]),
        "predicted": tg.stats.mean(n * arm["predicted"]),
        "limit": n * arm["limit"].mean(),
        "blocking": n * arm["blocking"].mean(),
    }
