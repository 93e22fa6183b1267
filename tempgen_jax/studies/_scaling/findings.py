"""The report of `scaling`, computed from its three tables alone."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

import tempgen_jax as tg
from tempgen_jax.reporting import (
    Finding,
    cell_table,
    finished_trials,
    measures,
    show,
    trial_warnings,
)
from tempgen_jax.studies._framework.study import Analysis, Archive
from tempgen_jax.studies._scaling.claims import (
    FIXED,
    MATCHED,
    SLOPES,
    STEPS,
    THEORY,
    count_bounds,
    findings,
    fit_curves,
)
from tempgen_jax.studies._scaling.figures import figures

_SIZE = {MATCHED: "n_eff", FIXED: "n", STEPS: "n_eff"}
_ARM = {MATCHED: "Matched N_eff", FIXED: "Fixed N", STEPS: "Equal steps"}


def analyse(archive: Archive) -> Analysis:
    """The paper's claims on AR(1), and which measure predicts the gap."""
    tables = {name: _derive(archive.tables[name], archive.context["kernel_size"]) for name in _ARM}
    if any((table["status"] != "ok").all() for table in tables.values()):
        raise tg.DataError("Every trial of one arm diverged, so there is nothing to fit.")
    claims = findings(tables)
    drawn, ranked = measures(tables[FIXED], ["rho", "n", "depth"])
    shown = {
        "Exponents in the sample size, by rho": _exponents(tables, "rho"),
        "Exponents in the sample size, by depth": _exponents(tables, "depth"),
        "The bound with its constants": _coverage(tables),
        **{f"{heading}, at fixed N": table for heading, table in ranked.items()},
    }
    warnings = []
    for name, table in tables.items():
        axes = ["rho", "depth", _SIZE[name]]
        warnings += [f"{_ARM[name]}: {text}" for text in trial_warnings(table, axes)]
        shown[f"{_ARM[name]}: each cell"] = cell_table(table, axes, ["test_loss", "gap"])
    return Analysis(
        "How does a TCN's gap scale with the sample size and with depth?",
        _summary(tables, claims),
        list(claims.values()),
        warnings,
        figures(tables) | drawn,
        shown,
    )


def _derive(table: Any, kernel_size: int) -> Any:
    gap, n = table["gap"].abs(), table["n"]
    rate = np.sqrt(table["depth"] * kernel_size * np.log(n) / n)
    return table.assign(abs_gap=gap, ratio=gap / table["bound_v1"], rate=rate)


def _exponents(tables: Mapping[str, Any], by: str) -> pd.DataFrame:
    rows = []
    for name, table in tables.items():
        for value, part in table.groupby(by):
            gap, ratio = (fit_curves(part, _SIZE[name], y).exponent for y in ("abs_gap", "ratio"))
            verdict = Finding("", gap, published=THEORY).size
            row = {"arm": _ARM[name], by: value, "gap": gap, f"gap as {THEORY}": verdict}
            rows.append(row | {"gap/bound_v1": ratio})
    return pd.DataFrame(rows)


def _coverage(tables: Mapping[str, Any]) -> pd.DataFrame:
    return pd.DataFrame(
        {"arm": _ARM[name], "depth": depth, "trials": len(part)}
        | count_bounds(part)
        | {"smallest bound": show(part["gap_bound"].min())}
        | {"largest gap_clipped": show(part["gap_clipped"].max())}
        for name, table in tables.items()
        for depth, part in finished_trials(table).groupby("depth")
    )


def _summary(tables: Mapping[str, Any], claims: Mapping[str, Finding]) -> str:
    trials = finished_trials(pd.concat(tables.values()))
    judged = [claims.get(f"{MATCHED} abs_gap {rho}") for rho in SLOPES]
    slopes = " ".join(
        f"At rho {rho} it is {show(found.ours)}: the published {found.published} is {found.size}."
        for rho, found in zip(SLOPES, judged, strict=True)
        if found is not None
    )
    depth = claims["depth"]
    text = (
        f"The gap's exponent in N_eff is {show(claims['theory'].ours)} at equal epochs, where "
        f"theory gives {THEORY}. {slopes} Its exponent in depth is "
        f"{show(depth.ours)}, so growth slower than sqrt(D) is {depth.direction}. The bound with "
        f"its constants is below 1 in {count_bounds(trials)['below 1']:,} of {len(trials):,} "
        "trials."
    )
    if weak := (trials["test_loss"] >= trials["mean_loss"]).mean():
        text += (
            f" In {weak:.0%} of the trials the model does not beat predicting the mean. Their gaps "
            "weigh on every slope. The paper does not give its training, so the verdicts are also "
            "about ours."
        )
    return text
