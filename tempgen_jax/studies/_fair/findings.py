"""The findings and tables of `fair` on AR(1), followed by those on AR(2)."""

from typing import Any

import pandas as pd

from tempgen_jax.reporting import Finding, cell_table, show_estimate, trial_warnings
from tempgen_jax.studies._fair import ar2, recording_findings, statistics
from tempgen_jax.studies._fair.arms import ALL_EQUAL, DIFFERENCES, STRONG, WEAK
from tempgen_jax.studies._fair.figures import figures
from tempgen_jax.studies._framework.paired import reduction
from tempgen_jax.studies._framework.stretches import EQUAL_N, MATCHED
from tempgen_jax.studies._framework.study import MAIN, Analysis, Archive

PUBLISHED = 0.76
_CONTROLS = {
    "equal steps": "with equal training steps",
    "equal noise": "with equal noise",
    EQUAL_N: "with equal N, and so equal steps",
    ALL_EQUAL: "with equal N, steps and noise",
}


def analyse(archive: Archive) -> Analysis:
    """The paper's comparison, and what each control leaves of it."""
    if "recording" in archive.context:
        return recording_findings.analyse(archive)
    table = archive.tables[MAIN]
    table = table.assign(abs_gap=table["gap"].abs(), noise_floor=table["best_gap"].abs())
    effects = {
        arm: {
            column: reduction(table[table["arm"] == arm], column, "rho", WEAK, STRONG)
            for column in ("abs_gap", "noise_floor", "gap_cv")
        }
        for arm in DIFFERENCES
    }
    headline, floor = _headline(effects[MATCHED])
    arms = {arm: _expected_gap(arm, effect["gap_cv"]) for arm, effect in effects.items()}
    axes = ["arm", "rho", "depth"]
    columns = ["train_loss", "test_loss", "mean_loss", "gap", "gap_cv", "abs_gap"]
    runs = _runs(table, "rho", WEAK, STRONG)
    second = Analysis("", "")
    if (trials := archive.tables.get(ar2.NAME)) is not None:
        second = ar2.analyse(trials)
        runs |= _runs(trials, "source", ar2.WEAK, ar2.STRONG)
    published = statistics.findings(runs[MATCHED], len(runs))
    return Analysis(
        "Does dependence shrink the generalisation gap?",
        _summary(headline, floor, arms),
        [headline, floor, *arms.values(), *published, *second.findings],
        [*trial_warnings(table, axes), *second.warnings],
        {**figures(table, arms), **second.figures},
        {
            f"How much smaller the gap is at rho {STRONG} than at {WEAK}": _arm_table(effects),
            "The paper's statistics, over seeds x depths": statistics.table(runs),
            "Each cell": cell_table(table, [*axes, "n", "steps"], columns),
            **second.tables,
        },
    )


def _runs(table: Any, axis: str, weak: Any, strong: Any) -> dict[str, statistics.Runs]:
    arms = table.groupby("arm", sort=False)
    return {arm: statistics.runs(trials, axis, weak, strong) for arm, trials in arms}


def _headline(effect: dict[str, Any]) -> tuple[Finding, Finding]:
    headline = Finding(
        f"At matched N_eff, the absolute gap is smaller at rho {STRONG} than at {WEAK}.",
        effect["abs_gap"],
        published=PUBLISHED,
        percent=True,
        note="The paper's comparison: the reduction in |test loss - training loss|, over all "
        "depths. Every interval here is 95%, with the trials paired by seed.",
    )
    floor = Finding(
        "The best predictor, which is never trained, shows such a reduction too.",
        effect["noise_floor"],
        expected="above",
        percent=True,
        note="Our check. This predictor cannot overfit, so its absolute gap is sampling noise.",
    )
    return headline, floor


def _expected_gap(arm: str, effect: Any) -> Finding:
    if arm == MATCHED:
        claim = "The reduction remains once sampling noise is taken out of the gap."
        note = "This and the controls use gap_cv: the signed gap minus the best predictor's."
    else:
        claim = f"The reduction remains {_CONTROLS[arm]}."
        note = "The paper lacks this control, so we test the figure from its headline."
    note += f" What still differs besides dependence: {DIFFERENCES[arm]}."
    if arm == ALL_EQUAL:
        note += " With equal noise, the more dependent series does have the larger variance."
    return Finding(claim, effect, published=PUBLISHED, percent=True, note=note)


def _summary(headline: Finding, floor: Finding, arms: dict[str, Finding]) -> str:
    alone = arms[ALL_EQUAL]
    if alone.direction == "contradicted":
        reading = (
            "So dependence alone does not shrink the gap. It is larger, though at equal noise the "
            "more dependent series also has more variance to overfit."
        )
    elif alone.direction == "supported":
        reading = "So dependence alone does shrink the gap"
        smaller = alone.size == "contradicted" and alone.ours.value < PUBLISHED
        reading += ", but by less than the published figure." if smaller else "."
    elif alone.size == "contradicted":
        reading = "So dependence alone shows no clear effect, and cannot give the published one."
    else:
        reading = "So this run cannot tell what dependence alone does."
    ours, noise, rest = (show_estimate(f.ours, percent=True) for f in (headline, floor, alone))
    return (
        f"At matched N_eff, going from rho {WEAK} to {STRONG} reduces the absolute gap by {ours}; "
        f"the paper reports {PUBLISHED:.0%}. For the best predictor, with no training, the "
        f"reduction is {noise}. With rows, steps and noise all equal, the reduction in the "
        f"expected gap is {rest}. {reading}"
    )


def _arm_table(effects: dict[str, dict[str, Any]]) -> pd.DataFrame:
    names = {"abs_gap": "absolute gap", "noise_floor": "noise floor", "gap_cv": "gap_cv"}
    return pd.DataFrame(
        {"arm": arm, "still differs": DIFFERENCES[arm]}
        | {name: show_estimate(effect[column], percent=True) for column, name in names.items()}
        for arm, effect in effects.items()
    )
