"""The findings and tables of `certificates`. Every finding is a check of ours."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

import tempgen_jax as tg
from tempgen_jax.caveats import Cause, Caveat
from tempgen_jax.reporting import Finding, percent
from tempgen_jax.studies._framework.claims import UNLEARNT, Claim, Rule, above, below
from tempgen_jax.studies._framework.study import MAIN, Analysis, Archive
from tempgen_jax.studies._papers.certificates.figures import figures
from tempgen_jax.studies._papers.certificates.growth import has_learnt, with_growth
from tempgen_jax.studies._papers.certificates.monitored import conditional_risk
from tempgen_jax.studies._papers.certificates.names import PREDICTORS, name_of, setting
from tempgen_jax.studies._papers.certificates.trial import (
    BLOCKING,
    GAUSSIAN,
    HOEFFDING,
    MODEL,
    MONITOR,
    PAC_BAYES,
    PAPER,
)

_JUDGED = (GAUSSIAN, PAC_BAYES, PAPER)  # the predictors that a verdict rests on
_TERMS = (
    "The true risk is the expected loss on a fresh path of the process. The loss is "
    "min(1, err^2 / 4), so a bound of 1 or more is vacuous. Each bound holds with probability "
    "0.95, and the answer gives medians over seeds. The paper's bound, like the others that count "
    "norms or parameters, is for the same network trained on all points to have small norms."
)
_FEW = "with a 95% interval over seeds. So few paths cannot measure coverage."
_CLOSEST = Claim(
    "Even the closest certificate of a seed lies above the true risk.",
    above(),
    f"The smallest bound minus true risk over all methods, rho and n, {_FEW}",
)
_MONITORED = Claim(
    "The monitor stays above the average risk so far, at every step.",
    above(),
    "Its smallest distance from that risk, which is exact on AR(1), over all steps, rho and n, "
    + _FEW,
)


def analyse(archive: Archive) -> Analysis:
    whole, rho, n = archive.tables[MAIN], archive.context["rho"], archive.context["n"]
    table = whole[whole["depth"] == MODEL.depth] if "depth" in whole else whole
    reference, at = table[(table["rho"] == rho) & (table["n"] == n)], setting(rho, n)
    unlearnt = list(_unlearnt(table))
    idle = [method for method, where in unlearnt if where == at and method in _JUDGED]
    certified = whole[whole["certified"]]
    margin = certified["bound"] - certified["true_risk"]
    closest = _CLOSEST.judge(tg.stats.mean(margin.groupby(certified["seed"]).min()))
    findings = [*_comparisons(reference, at, idle), closest]
    notes = [
        _TERMS,
        f"Of all {len(margin):,} certificates, {int((margin < 0).sum()):,} fell below the true "
        "risk.",
        _learning_note(unlearnt),
    ]
    if refused := int(whole["bound"].isna().sum()):
        notes.append(f"{refused:,} bound(s) were refused and are left out. results.csv says why.")
    tables = {
        **_methods(reference, at),
        "The true risk of each predictor": _predictors(table),
    }
    if len(watched := table[table["method"] == MONITOR]):  # older records have none
        least = watched.groupby("seed")["least_margin"].min()
        findings.append(_MONITORED.judge(tg.stats.mean(least)))
        notes.insert(1, _monitor_note(watched))
        tables["The monitor, beside the risk so far that it bounds"] = _monitor_table(table)
    found = Analysis(
        "What can be guaranteed about a network trained on dependent data?",
        _summary(reference, idle),
        findings,
        [
            Caveat(
                f"At {at}, the {PREDICTORS[one]} does not beat predicting zero.",
                Cause.NO_SKILL,
                predictor=PREDICTORS[one],
            )
            for one in idle
        ],
        figures(table, rho, n),
        tables,
        notes=notes,
        about=f"Bounds on the risk (expected loss) of a small convolutional network on {n:,} "
        f"steps of AR(1) with autocorrelation {rho}, beside that of Gahtan and Bronstein "
        "(arXiv 2508.06066, versions 2 and 3, with our constants).",
    )
    return with_growth(found, whole, rho, n)


def _summary(reference: Any, idle: list[str]) -> str:
    if GAUSSIAN in idle:
        return "The network has not learnt to beat predicting zero, so its bounds show nothing."
    median = reference.groupby("method")[["bound", "true_risk", "trivial_risk"]].median()
    (bound, risk, trivial), paper = median.loc[GAUSSIAN], median.loc[PAPER, "bound"]
    worth = "says nothing, since no loss is above 1" if paper >= 1 else "is not vacuous"
    return (
        f"Held-out data bound a true risk of {risk:.3f} by {bound:.3f}, which is "
        f"{'enough' if bound < trivial else 'not enough'} to guarantee that the network beats "
        f"predicting zero. The paper's bound is {paper:.3g}, which {worth}."
    )


def _comparisons(reference: Any, at: str, idle: list[str]) -> Iterator[Finding]:
    bound, trivial = (
        reference.pivot(index="seed", columns="method", values=column)
        for column in ("bound", "trivial_risk")
    )

    def check(text: str, rule: Rule, note: str, ours: Any, predictor: str = GAUSSIAN) -> Finding:
        claim = Claim(text, rule, f"{note} At {at}, with a 95% interval over seeds.")
        return claim.judge(ours, UNLEARNT * (predictor in idle))

    for method, predictor, name in (
        (GAUSSIAN, GAUSSIAN, "A held-out certificate by the Gaussian route"),
        (BLOCKING, GAUSSIAN, "A held-out certificate by blocking"),
        (PAC_BAYES, PAC_BAYES, "With no hold-out, a PAC-Bayes certificate"),
    ):
        text = f"{name} is below the risk of predicting zero."
        ours = tg.stats.difference(bound[method], trivial[method])
        yield check(text, below(), "The bound minus that risk.", ours, predictor)
    for other, text, which in (
        (BLOCKING, "The Gaussian route is tighter than blocking.", " betting bounds"),
        (HOEFFDING, "Betting is tighter than Hoeffding's inequality.", ", by the Gaussian route"),
    ):
        ours = tg.stats.difference(bound[GAUSSIAN], bound[other])
        yield check(text, below(), f"The difference between the two{which}.", ours)
    text = "The paper's bound for TCNs, with its constants, is vacuous."
    note = "The bound itself, in the form of versions 2 and 3, with constants that we derived."
    yield check(text, above(1.0), note, tg.stats.mean(bound[PAPER]), PAPER)


def _methods(reference: Any, at: str) -> dict[str, pd.DataFrame]:
    """Two tables, since bounds near 0.1 and in the thousands need different digits."""
    rows = [
        {
            "method": name_of(method),
            "median bound": group["bound"].median(),
            "least over seeds": group["bound"].min(),
            "greatest over seeds": group["bound"].max(),
            "true risk": tg.stats.mean(group["true_risk"]),
            "uses a hold-out": bool(group["uses_holdout"].all()),
            "guarantees the true risk": bool(group["certified"].all()),
        }
        for method, group in reference.groupby("method")
    ]
    table = pd.DataFrame(rows).sort_values("median bound")
    kinds = np.where(table["median bound"] >= 1, "vacuous", "nonvacuous")
    return {f"The {kind} bounds at {at}": part for kind, part in table.groupby(kinds)}


def _unlearnt(table: Any) -> Iterator[tuple[str, str]]:
    """The method and setting of each predictor that does not clearly beat predicting zero."""
    chosen = table[table["method"].isin(list(PREDICTORS))]
    for (method, rho, n), cell in chosen.groupby(["method", "rho", "n"]):
        if not has_learnt(cell):
            yield method, setting(rho, n)


def _learning_note(unlearnt: list[tuple[str, str]]) -> str:
    but = "; ".join(f"the {PREDICTORS[method]} at {where}" for method, where in unlearnt)
    said = "Each predictor beats predicting zero in each setting, by a 95% interval over seeds"
    return f"{said}, except: {but}." if but else f"{said}."


def _predictors(table: Any) -> pd.DataFrame:
    """The mean true risk of each, between those of predicting zero and of the best predictor."""
    rows = []
    for (rho, n), cell in table.groupby(["rho", "n"]):
        risks, held = cell.groupby("method")["true_risk"].mean(), cell[cell["method"] == GAUSSIAN]
        best = float(conditional_risk(0.0, rho))
        rows.append(
            {"rho": rho, "points": n, "predicting zero": held["trivial_risk"].mean()}
            | {"best predictor": best}
            | {name: risks[method] for method, name in PREDICTORS.items() if method in risks}
        )
    return pd.DataFrame(rows)


def _monitor_note(watched: Any) -> str:
    return (
        "The monitor answers another question. It bounds the average risk of the held-out "
        "forecasts already made, each given its own past, and needs no mixing rate. It promises "
        "nothing of the true risk or of later steps, so a lower value is no better certificate. "
        f"It fell below the risk so far on {int((watched['least_margin'] < 0).sum()):,} of "
        f"{len(watched):,} paths."
    )


def _monitor_table(table: Any) -> pd.DataFrame:
    rows = []
    for (rho, n), cell in table.groupby(["rho", "n"]):
        seen, held = (cell[cell["method"] == method] for method in (MONITOR, GAUSSIAN))
        rows.append(
            {
                "rho": rho,
                "points": n,
                "monitor": tg.stats.mean(seen["bound"]),
                "risk so far": seen["risk_so_far"].mean(),
                "monitor's excess": percent(tg.stats.mean(seen["bound"] / seen["risk_so_far"] - 1)),
                "held-out certificate": tg.stats.mean(held["bound"]),
                "true risk": held["true_risk"].mean(),
            }
        )
    return pd.DataFrame(rows)
