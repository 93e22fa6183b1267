"""The findings and tables of `certificates`."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

import tempgen_jax as tg
from tempgen_jax.reporting import Finding, show_estimate
from tempgen_jax.studies._certificates.figures import figures
from tempgen_jax.studies._certificates.trial import (
    BLOCKING,
    GAUSSIAN,
    HOEFFDING,
    PAC_BAYES,
    PAPER,
)
from tempgen_jax.studies._framework.study import MAIN, Analysis, Archive

_USEFUL = {
    GAUSSIAN: "A held-out certificate by the Gaussian route",
    BLOCKING: "A held-out certificate by blocking",
    PAC_BAYES: "With no hold-out, a PAC-Bayes certificate",
}


def analyse(archive: Archive) -> Analysis:
    table, rho, n = archive.tables[MAIN], archive.context["rho"], archive.context["n"]
    reference = table[(table["rho"] == rho) & (table["n"] == n)]
    certified = table[table["certified"]]
    margin = certified["bound"] - certified["true_risk"]
    closest = Finding(
        "Even the closest certificate of a seed lies above the true risk.",
        tg.stats.mean(margin.groupby(certified["seed"]).min()),
        expected="above",
        note="The smallest bound minus true risk over all methods, rho and n, with a 95% "
        "interval over seeds. So few paths cannot measure coverage.",
    )
    refused = int(table["bound"].isna().sum())
    warning = f"{refused:,} bound(s) were refused and are left out. The note column says why."
    return Analysis(
        "What can be guaranteed about a TCN on dependent data?",
        f"{_summary(reference, rho, n)} Of all {len(margin):,} certificates, "
        f"{int((margin < 0).sum()):,} fell below the true risk.",
        [*_comparisons(reference, rho, n), closest],
        [warning] if refused else [],
        figures(table, reference, rho, n),
        {f"Every bound at rho {rho} and n {n:,}": _methods(reference)},
    )


def _comparisons(reference: Any, rho: float, n: int) -> Iterator[Finding]:
    bound, trivial = (
        reference.pivot(index="seed", columns="method", values=column)
        for column in ("bound", "trivial_risk")
    )
    at = f"At rho {rho} and n {n:,}, with a 95% interval over seeds."
    for method, name in _USEFUL.items():
        yield Finding(
            f"{name} is below the risk of predicting zero.",
            tg.stats.difference(bound[method], trivial[method]),
            expected="below",
            note=f"The bound minus that risk. {at}",
        )
    yield Finding(
        "The Gaussian route is tighter than blocking.",
        tg.stats.difference(bound[GAUSSIAN], bound[BLOCKING]),
        expected="below",
        note=f"The difference between the two betting bounds. {at}",
    )
    yield Finding(
        "Betting is tighter than Hoeffding's inequality.",
        tg.stats.difference(bound[GAUSSIAN], bound[HOEFFDING]),
        expected="below",
        note=f"The difference between the two, by the Gaussian route. {at}",
    )
    yield Finding(
        "The paper's bound for TCNs, with its constants, is vacuous.",
        tg.stats.mean(bound[PAPER]),
        expected="above",
        no_effect=1.0,
        note=f"The bound itself. No loss is above 1. {at}",
    )


def _summary(reference: Any, rho: float, n: int) -> str:
    median = reference.groupby("method")[["bound", "true_risk", "trivial_risk"]].median()
    bound, (_, risk, trivial) = median["bound"], median.loc[GAUSSIAN]
    return (
        f"At rho {rho} and n {n:,} the true risk is {risk:.3f}, and predicting zero scores "
        f"{trivial:.3f}. The median held-out certificate is {bound[GAUSSIAN]:.3f} by the Gaussian "
        f"route ({bound[GAUSSIAN] / risk:.2f} times the true risk) and {bound[BLOCKING]:.3f} by "
        f"blocking. With no hold-out, PAC-Bayes gives {bound[PAC_BAYES]:.3f}. The paper's bound "
        f"gives {bound[PAPER]:.3g}."
    )


def _methods(reference: Any) -> pd.DataFrame:
    rows = [
        {
            "method": method,
            "median bound": group["bound"].median(),
            "mean bound": show_estimate(tg.stats.mean(group["bound"])),
            "true risk": show_estimate(tg.stats.mean(group["true_risk"])),
            "uses a hold-out": bool(group["uses_holdout"].all()),
            "certified": bool(group["certified"].all()),
        }
        for method, group in reference.groupby("method")
    ]
    return pd.DataFrame(rows).sort_values("median bound", ignore_index=True)
