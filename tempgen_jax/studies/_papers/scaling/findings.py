"""The report of `scaling`, computed from its three tables alone."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

import tempgen_jax as tg
from tempgen_jax.caveats import Cause, Caveat
from tempgen_jax.reporting import Finding, cell_table, finished_trials, measures, trial_warnings
from tempgen_jax.studies._framework.claims import Judged, Wording, reported, say
from tempgen_jax.studies._framework.study import Analysis, Archive
from tempgen_jax.studies._papers.depths import whole_curves
from tempgen_jax.studies._papers.scaling.claims import SLOPES, exponent, findings
from tempgen_jax.studies._papers.scaling.figures import figures
from tempgen_jax.studies._papers.scaling.trials import (
    CELL,
    FIXED,
    GRIDS,
    SIZE,
    count_bounds,
    derive,
)

_ENOUGH = 2000  # the N_eff from which a recipe should learn
_MOST = 0.9  # of the cells. If fewer learn, the verdicts are about a part of the grid
_FITTED = {
    "abs_gap": "absolute gap",
    "floor": "noise floor",
    "gap_cv": "expected gap",
    "ratio": "gap over bound at R = 1",
}
_ANSWER: Wording = {
    "unlearnt": "This run cannot say: its networks do not beat predicting the mean.",
    "opposed": "How the gap changes with more data depends on the depth.",
    "supported": "Doubling the data shrinks the gap by about {change:.0%}{paper}{rest}",
    "contradicted": "Doubling the data widens the gap by about {change:.0%}{paper}{rest}",
    "otherwise": "Doubling the data has no clear effect in this run{rest}",
}
_DEPTH: Wording = {
    "supported": ", and the gap grows more slowly than the square root of the depth",
    "contradicted": ", and the gap grows faster than the square root of the depth",
}


def analyse(archive: Archive) -> Analysis:
    """The paper's claims on AR(1), and which measure predicts the gap."""
    if any((archive.tables[name]["status"] != "ok").all() for name in GRIDS):
        raise tg.DataError("Every trial of one grid diverged, so there is nothing to fit.")
    tables = {name: derive(archive.tables[name], archive.context["kernel_size"]) for name in GRIDS}
    claims = findings(tables)
    drawn, ranked = measures(tables[FIXED], CELL)
    shown = {
        "Exponents in the sample size": _exponents(tables),
        "The bound with its constants": _coverage(tables),
        **{f"{heading}, at fixed N": table for heading, table in ranked.items()},
    }
    warnings, notes = _learning(tables)
    for name, table in tables.items():
        axes = ["rho", "depth", SIZE[name]]
        for lost in trial_warnings(table, axes, judged=True):
            text = f"Some trials at {GRIDS[name]} diverged. {lost}"
            warnings.append(lost.reworded(text, sweep=name))
        shown[f"Each cell at {GRIDS[name]}"] = cell_table(table, axes, ["test_loss", "gap"])
    return Analysis(
        "How does a network's generalisation gap change with more data and more depth?",
        _summary(claims),
        reported(*claims.values()),
        warnings,
        figures(tables) | drawn,
        shown,
        notes=notes,
        about="A test of Gahtan and Bronstein (arXiv 2508.06066, version 1): the gap is the "
        "distance between test and training loss, and N_eff is the effective sample size.",
    )


def _summary(claims: Mapping[str, Judged]) -> str:
    rates = [claims[key].pooled for rho in SLOPES if (key := f"abs_gap {rho}") in claims]
    change = abs(2 ** claims["theory"].lead.ours.value - 1)
    rest = f"{_growth(claims)}. {_noise(claims['share'])}".strip()
    return say(claims["theory"], _ANSWER, change=change, paper=_against_paper(rates), rest=rest)


def _growth(claims: Mapping[str, Judged]) -> str:
    """The growth with depth, if it holds without the noise floor too, which flattens it."""
    said, *others = {say(claims[key], _DEPTH) for key in ("depth", "depth, expected")}
    return "" if others else said


def _noise(judged: Judged) -> str:
    """The noise floor's share of the gap, as a range if the depths differ."""
    shares = [min(found.ours.value, 1) for found in judged.reported if not found.withheld]
    if not shares:
        return ""
    ends = dict.fromkeys(f"{share:.0%}" for share in (min(shares), max(shares)))
    amount, noise = " to ".join(ends), ", by depth," * (len(ends) > 1) + " is sampling noise"
    if max(shares) < 0.5:
        return f"The gap is mostly overfitting: only about {amount} of it{noise}."
    return f"About {amount} of the gap{noise}, which even the best possible predictor shows."


def _against_paper(rates: list[Finding | None]) -> str:
    """How the slopes that have a verdict compare with the published ones."""
    judged = [rate for rate in rates if rate and rate.size != "inconclusive"]
    missed = [rate for rate in judged if rate.size == "contradicted"]
    if not missed:
        return ", in line with the paper" if len(judged) == len(rates) else ""
    slower = all((rate.published or 0) < rate.ours.value < 0 for rate in missed)
    how = ", less than the paper reports" if slower else ", unlike the paper"
    return how + f" in {len(missed)} of its {len(rates)} cases" * (len(missed) < len(rates))


def _learning(tables: Mapping[str, Any]) -> tuple[list[Caveat], list[str]]:
    """A warning if many cells have learnt nothing, and a note of how many have."""
    cells = pd.concat(table.drop_duplicates(list(CELL)) for table in tables.values())
    every, large = cells["learnt"], cells.loc[cells["n_eff"] >= _ENOUGH, "learnt"]
    note = (
        f"Of the {len(large):,} cells with N_eff of {_ENOUGH:,} or more, {large.sum():,} "
        f"({large.mean():.0%}) beat predicting the mean. Of all {len(every):,} cells, "
        f"{every.sum():,} do. No verdict rests on the others. The paper does not give its "
        "training, so each verdict is also about ours."
    )
    text = (
        f"In {1 - every.mean():.0%} of the settings the network does not beat predicting the "
        "mean, so the answer leaves those out. Each finding says what it rests on."
    )
    warning = Caveat(text, Cause.NO_SKILL, count=(~every).sum(), of=len(every), unit="cells")
    return [warning] * bool(every.mean() < _MOST), [note]


def _exponents(tables: Mapping[str, Any]) -> pd.DataFrame:
    return pd.DataFrame(
        {"grid": GRIDS[name], "rho": rho, "depth": depth}
        | {words: exponent(SIZE[name], column)(curve) for column, words in _FITTED.items()}
        | {"every cell beats the mean": curve["learnt"].all()}
        for name, table in tables.items()
        for (rho, depth), curve in whole_curves(table, "rho", "depth").groupby(["rho", "depth"])
    )


def _coverage(tables: Mapping[str, Any]) -> pd.DataFrame:
    return pd.DataFrame(
        {"grid": GRIDS[name], "depth": depth, "trials": len(part)}
        | count_bounds(part)
        | {"smallest bound": part["gap_bound"].min()}
        | {"largest clipped gap": part["gap_clipped"].max()}
        for name, table in tables.items()
        for depth, part in finished_trials(table).groupby("depth")
    )
