"""The findings and tables of `fair` on AR(1), followed by those on the other processes."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from tempgen_jax.reporting import cell_table, percent, trial_warnings
from tempgen_jax.studies._framework.claims import Claim, Judged, Wording, equals, reported, say
from tempgen_jax.studies._framework.recordings import MATCHED
from tempgen_jax.studies._framework.study import MAIN, Analysis, Archive
from tempgen_jax.studies._papers.depths import CANNOT_TELL, learnt, reduction
from tempgen_jax.studies._papers.fair import ar2, noises, recording_findings, statistics
from tempgen_jax.studies._papers.fair.arms import (
    ALL_EQUAL,
    DIFFERENCES,
    SMALLER,
    STRONG,
    WEAK,
    WORDS,
    smaller,
)
from tempgen_jax.studies._papers.fair.figures import figures

_ABOUT = (
    "Gahtan and Bronstein (arXiv 2508.06066, version 1) report that it does, for series with the "
    "same effective sample size (N_eff). The gap is test loss minus training loss."
)
_HEADLINE = Claim(
    f"At matched N_eff, the absolute gap is smaller at rho {STRONG} than at {WEAK}.",
    equals(0.76, percent=True),
    "The reduction in |test loss - training loss|.",
    statistics.SOURCE,
)
_SIGNED = Claim("The signed gap is smaller too, at matched N_eff.", SMALLER)
_FLOOR = Claim(
    "The best predictor, which is never trained, shows such a reduction too.",
    SMALLER,
    "This predictor cannot overfit, so its absolute gap is sampling noise.",
)
_EQUAL = "with equal rows, training and noise"
_MAKES = f"{_EQUAL}, strong dependence makes the average gap"
_CHANGE: Wording = {"supported": "{size:.0%} smaller", "contradicted": "{size:.0%} larger"}
_ALONE: Wording = {
    "withheld": CANNOT_TELL,
    "supported": "Yes: even " + _MAKES + " {effect} ({least:.0%} to {most:.0%}).",
    "contradicted": "Not by itself: " + _MAKES + " {effect} ({least:.0%} to {most:.0%}).",
    "mixed": "It depends on the depth: " + _MAKES + " {by_depth}.",
    "otherwise": f"Not clearly: {_EQUAL}, this run shows no clear effect of dependence.",
}
_PAPERS: Wording = {
    "withheld": "The paper's own comparison has no verdict here.",
    "supported": "In the paper's own comparison the absolute gap is {effect}{floor}.",
    "contradicted": "In the paper's own comparison the absolute gap is {effect}.",
    "mixed": "In the paper's own comparison the absolute gap is {by_depth}.",
    "otherwise": "The paper's own comparison shows no clear effect.",
}
_UNTRAINED: Wording = {"supported": ", but a predictor that is never trained also gets {ours:.0%}"}


def analyse(archive: Archive) -> Analysis:
    """The paper's comparison, and what each control leaves of it."""
    if "recording" in archive.context:
        return recording_findings.analyse(archive)
    table = archive.tables[MAIN]
    table = table.assign(abs_gap=table["gap"].abs(), noise_floor=table["best_gap"].abs())
    matched = table[table["arm"] == MATCHED]
    headline, signed = smaller(_HEADLINE, matched, "abs_gap"), smaller(_SIGNED, matched, "gap")
    floor = _FLOOR.judge(reduction(matched, "noise_floor", "rho", WEAK, STRONG))
    arms = {arm: _expected_gap(arm, table[table["arm"] == arm]) for arm in DIFFERENCES}
    runs = _runs(table, "rho", WEAK, STRONG)
    if (trials := archive.tables.get(ar2.NAME)) is not None:
        runs |= _runs(trials, "source", ar2.WEAK, ar2.STRONG)
    others = [m.analyse(archive.tables[m.NAME]) for m in (ar2, noises) if m.NAME in archive.tables]
    rows = {"the paper's comparison": headline, "the same, with no training": Judged(floor)}
    rows |= {"without sampling noise": arms[MATCHED]}
    rows |= {f"with {arm}": arms[arm] for arm in arms if arm not in (MATCHED, ALL_EQUAL)}
    rows |= {"dependence alone: equal N, steps and noise": arms[ALL_EQUAL]}
    axes = ["arm", "rho", "depth"]
    columns = ["train_loss", "test_loss", "mean_loss", "gap", "gap_cv", "abs_gap"]
    tests = statistics.findings(matched, headline, len(runs))
    findings = reported(headline, *tests, floor, signed, *arms.values())
    papers = say(headline, _PAPERS, _CHANGE, floor=say(floor, _UNTRAINED))
    good = learnt(table, axes).groupby([table[axis] for axis in axes]).all()
    return Analysis(
        "Does dependence shrink the generalisation gap?",
        f"{say(arms[ALL_EQUAL], _ALONE, _CHANGE)} {papers}",
        [*findings, *(one for other in others for one in other.findings)],
        trial_warnings(table, axes),
        figures(table, rows) | {k: v for other in others for k, v in other.figures.items()},
        {
            "The reduction in the expected gap, by depth": _by_depth(arms),
            "The paper's statistics, where the depths do not oppose": statistics.table(runs),
            "Each cell": cell_table(table, [*axes, "n", "steps"], columns),
            **{heading: one for other in others for heading, one in other.tables.items()},
        },
        notes=[
            f"The recipe is {archive.context.get('recipe', 'plain')}, and the network beats "
            f"predicting the mean in {good.sum()} of {len(good)} cells on AR(1).",
            "Later versions of the paper no longer claim the 76%.",
            "Every interval is 95% over seeds, with the trials paired by seed. Depths are pooled "
            "unless a paired test at 5% tells them apart, and never if their effects are opposite.",
            *(warning for other in others for warning in other.warnings),
        ],
        about=_ABOUT,
    )


def _runs(table: Any, axis: str, weak: Any, strong: Any) -> dict[str, statistics.Runs]:
    arms = table.groupby("arm", sort=False)
    return {arm: statistics.runs(trials, axis, weak, strong) for arm, trials in arms}


def _expected_gap(arm: str, trials: Any) -> Judged:
    text = f"The reduction remains {WORDS[arm]}."
    note = f"What still differs besides dependence: {DIFFERENCES[arm]}."
    if arm == MATCHED:
        text = "The reduction remains once sampling noise is taken out of the gap."
        note += (
            " From here on the gap is the expected one: the signed gap less the best predictor's."
        )
    if arm == ALL_EQUAL:
        note += " At equal noise, more dependence always brings more variance."
    return smaller(Claim(text, SMALLER, note), trials, "gap_cv")


def _by_depth(arms: Mapping[str, Judged]) -> pd.DataFrame:
    return pd.DataFrame(
        {"comparison": arm, "still differs": DIFFERENCES[arm]}
        | {f"depth {depth}": percent(one.ours) for depth, one in found.depths.items()}
        for arm, found in arms.items()
    )
