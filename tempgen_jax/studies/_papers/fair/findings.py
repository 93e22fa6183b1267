"""The findings and tables of `fair` on AR(1), followed by those on the other processes."""

import functools
from collections.abc import Mapping
from typing import Any

import pandas as pd

from tempgen_jax.reporting import Finding, cell_table, percent, trial_warnings
from tempgen_jax.studies._framework.evidence import Judged, learnt
from tempgen_jax.studies._framework.paired import judge_reduction, reduction
from tempgen_jax.studies._framework.recordings import MATCHED
from tempgen_jax.studies._framework.study import MAIN, Analysis, Archive
from tempgen_jax.studies._papers.fair import ar2, noises, recording_findings, statistics
from tempgen_jax.studies._papers.fair.answer import answer
from tempgen_jax.studies._papers.fair.arms import ALL_EQUAL, DIFFERENCES, STRONG, WEAK, WORDS
from tempgen_jax.studies._papers.fair.figures import figures

PUBLISHED = 0.76
_ABOUT = (
    "Gahtan and Bronstein (arXiv 2508.06066, version 1) report that it does, for series with the "
    "same effective sample size (N_eff). The gap is test loss minus training loss."
)
_CONTROL = functools.partial(Finding, expected="above", percent=True, control=True)


def analyse(archive: Archive) -> Analysis:
    """The paper's comparison, and what each control leaves of it."""
    if "recording" in archive.context:
        return recording_findings.analyse(archive)
    table = archive.tables[MAIN]
    table = table.assign(abs_gap=table["gap"].abs(), noise_floor=table["best_gap"].abs())
    matched = table[table["arm"] == MATCHED]
    headline, signed, floor = _headline(matched)
    arms = {arm: _expected_gap(arm, table[table["arm"] == arm]) for arm in DIFFERENCES}
    runs = _runs(table, "rho", WEAK, STRONG)
    if (trials := archive.tables.get(ar2.NAME)) is not None:
        runs |= _runs(trials, "source", ar2.WEAK, ar2.STRONG)
    others = [m.analyse(archive.tables[m.NAME]) for m in (ar2, noises) if m.NAME in archive.tables]
    rows = {
        "the paper's comparison": headline,
        "the same, with no training": Judged(floor, {}, True),
    }
    rows |= {"without sampling noise": arms[MATCHED]}
    rows |= {f"with {arm}": arms[arm] for arm in arms if arm not in (MATCHED, ALL_EQUAL)}
    rows |= {"dependence alone: equal N, steps and noise": arms[ALL_EQUAL]}
    axes = ["arm", "rho", "depth"]
    columns = ["train_loss", "test_loss", "mean_loss", "gap", "gap_cv", "abs_gap"]
    findings = [*headline.reported, *statistics.findings(matched, headline, len(runs)), floor]
    findings += [one for found in (signed, *arms.values()) for one in found.reported]
    good = learnt(table, axes).groupby([table[axis] for axis in axes]).all()
    return Analysis(
        "Does dependence shrink the generalisation gap?",
        answer(headline, floor, arms[ALL_EQUAL]),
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


def _headline(trials: Any) -> tuple[Judged, Judged, Finding]:
    """The paper's claim, the same of the signed gap, and the same with no training."""
    headline = functools.partial(
        Finding,
        f"At matched N_eff, the absolute gap is smaller at rho {STRONG} than at {WEAK}.",
        published=PUBLISHED,
        percent=True,
        source=statistics.SOURCE,
        note="The reduction in |test loss - training loss|.",
    )
    signed = functools.partial(_CONTROL, "The signed gap is smaller too, at matched N_eff.")
    floor = _CONTROL(
        "The best predictor, which is never trained, shows such a reduction too.",
        reduction(trials, "noise_floor", "rho", WEAK, STRONG),
        note="This predictor cannot overfit, so its absolute gap is sampling noise.",
    )
    return (
        judge_reduction(headline, trials, "abs_gap", "rho", WEAK, STRONG),
        judge_reduction(signed, trials, "gap", "rho", WEAK, STRONG),
        floor,
    )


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
    claim = functools.partial(_CONTROL, text, note=note)
    return judge_reduction(claim, trials, "gap_cv", "rho", WEAK, STRONG)


def _by_depth(arms: Mapping[str, Judged]) -> pd.DataFrame:
    return pd.DataFrame(
        {"comparison": arm, "still differs": DIFFERENCES[arm]}
        | {f"depth {depth}": percent(one.ours) for depth, one in found.depths.items()}
        for arm, found in arms.items()
    )
