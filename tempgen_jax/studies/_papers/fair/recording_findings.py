"""The report of `fair` on one recording."""

import functools
from typing import Any

import pandas as pd

import tempgen_jax as tg
from tempgen_jax.caveats import Cause, Caveat
from tempgen_jax.reporting import cell_table, percent, show, trial_warnings
from tempgen_jax.stats import over_time
from tempgen_jax.studies._framework.claims import (
    ASKED,
    UNLEARNT,
    Claim,
    Judged,
    Wording,
    reported,
    say,
)
from tempgen_jax.studies._framework.recordings import BASELINES, EQUAL_N, LOSSES, MATCHED, overlap
from tempgen_jax.studies._framework.study import MAIN, Analysis, Archive
from tempgen_jax.studies._papers.depths import judge_reduction, judge_skill
from tempgen_jax.studies._papers.fair.arms import SMALLER

_CONTRAST = 1.2  # the least ratio of autocorrelation times that counts as less dependent
_UNMATCHED = "N_eff is unreliable, so the two may not be matched. The warnings say why."
_ALIKE = "Thinning does not make this series clearly less dependent."
_BECAUSE = {
    UNLEARNT: "the networks do not beat predicting the mean",
    _UNMATCHED: "N_eff is unreliable",
    _ALIKE: "thinning barely lessens the dependence",
}
_SIZE: Wording = {
    "supported": "smaller",
    "contradicted": "larger",
    "otherwise": "not clearly different",
}
_ANSWER: Wording = {
    "withheld": "At {arm} there is no verdict, since {why}.",
    "no interval": "At {arm} there is no verdict, since the gaps have no interval.",
    "mixed": "At {arm}, the more dependent series has a gap that is {by_depth}.",
    "supported": "At {arm}, the more dependent series has the smaller gap.",
    "contradicted": "At {arm}, the more dependent series has the larger gap.",
    "otherwise": "At {arm}, the two gaps do not clearly differ.",
}


def analyse(archive: Archive) -> Analysis:
    """The comparisons, and whether the model is worth more than repeating the last value."""
    table, name = archive.tables[MAIN], archive.context["recording"]
    table = over_time.with_cosines(table.assign(abs_gap=table["gap"].abs()), archive.details)
    full, thin = archive.context["strides"]
    arms = {arm: _comparison(table, arm, full, thin) for arm in (MATCHED, EQUAL_N)}
    skill, periods = _skill(table, full["stride"]), _periods(table)
    axes = ["arm", "stride", "depth"]
    warnings = trial_warnings(table, axes) + [
        Caveat(
            f"N_eff is unreliable at stride {stride['stride']}. {' '.join(stride['reasons'])}",
            Cause.UNRELIABLE_N_EFF,
            stride=stride["stride"],
        )
        for stride in (full, thin)
        if not stride["reliable"]
    ]
    text = (
        "Thinning also makes the forecast look further ahead, which can change the gap by itself. "
        f"At stride {thin['stride']} the model forecasts {thin['stride']} rows ahead."
    )
    warnings.append(Caveat(text, Cause.THINNED, stride=thin["stride"]))
    return Analysis(
        "Does dependence shrink the gap between test and training loss?",
        " ".join(
            say(found, _ANSWER, _SIZE, arm=arm, why=_BECAUSE.get(found.lead.withheld))
            for arm, found in arms.items()
        ),
        reported(skill, *arms.values()),
        warnings,
        _figures(table, full["stride"]),
        {
            "What the recording holds": pd.DataFrame(
                {key: value for key, value in stride.items() if key != "reasons"}
                | {"N_eff": stride["training targets"] / stride["tau"]}
                for stride in (full, thin)
            ),
            "Training periods": periods.assign(overlap=periods["overlap"].map(percent)),
            "Each cell": cell_table(table, axes, LOSSES),
        },
        notes=[
            f"The training periods of two seeds overlap by up to {periods['overlap'].max():.0%}"
            " on average. The intervals describe this recording, and are too narrow for another."
        ],
        about=f"Networks train on {name} and on a less dependent copy with 1 row in "
        f"{thin['stride'] // full['stride']}, at equal length N and at matched effective sample "
        "size N_eff.",
    )


def _comparison(table: Any, arm: str, full: dict[str, Any], thin: dict[str, Any]) -> Judged:
    withheld = ""
    if arm == MATCHED and not (full["reliable"] and thin["reliable"]):
        withheld = _UNMATCHED
    elif full["tau"] < _CONTRAST * thin["tau"]:
        withheld = _ALIKE
    claim = Claim(
        f"At {arm}, the series has a smaller absolute gap than its less dependent, thinned copy.",
        SMALLER,
        f"The reduction in |test loss - training loss| from stride {thin['stride']} (tau "
        f"{show(thin['tau'])}) to stride {full['stride']} (tau {show(full['tau'])}), with a 95% "
        f"interval over {over_time.covers(table)}. The 76% of the paper's version 1 is for AR(1), "
        "so only the direction is judged.",
        ASKED,
    )
    judge, trials = functools.partial(claim.judge, withheld=withheld), table[table["arm"] == arm]
    return judge_reduction(judge, trials, "abs_gap", "stride", thin["stride"], full["stride"])


def _skill(table: Any, stride: int) -> Judged:
    note = f"The reduction in test loss at stride {stride} and matched N_eff."
    note += f" The interval covers {over_time.covers(table)}."
    claim = Claim("The network beats repeating the last value.", SMALLER, note)
    trials = table[(table["arm"] == MATCHED) & (table["stride"] == stride)]
    return judge_skill(claim.judge, trials, "persistence_loss")


def _periods(table: Any) -> Any:
    cells = table.drop_duplicates(["arm", "stride", "seed"]).groupby(["arm", "stride"], sort=False)
    return pd.DataFrame(
        {"arm": arm, "stride": stride, "n": cell["n"].iloc[0], "n_eff": cell["n_eff"].iloc[0]}
        | {"overlap": overlap(cell["train_start"], cell["train_stop"])}
        for (arm, stride), cell in cells
    )


def _figures(table: Any, stride: int) -> dict[str, tuple[Any, str]]:
    table = table.assign(
        cell=table["arm"] + ", depth " + table["depth"].astype(str),
        copy=(table["stride"] == stride).map({True: "the series", False: "its thinned copy"}),
    )

    def drawn(column: str, label: str, **options: Any) -> Any:
        ax = tg.plot.compare(table, "cell", column, by="copy", **options)
        ax.set(xlabel=f"{label} (training variances)", ylabel="")
        return ax

    means = f"Means with 95% intervals over {over_time.covers(table)}."
    return {
        "absolute_gap": (
            drawn("abs_gap", "absolute gap"),
            f"How far the test loss is from the training loss. {means}",
        ),
        "test_loss": (
            drawn("test_loss", "test loss", beside=BASELINES, log=True),
            f"Test loss, beside two forecasts that need no model. {means}",
        ),
        "gap": (
            drawn("gap", "test loss less training loss"),
            "On a recording the gap also holds any drift between the training period and the "
            f"later test period, so it can be negative. {means}",
        ),
    }
