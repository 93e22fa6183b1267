"""The findings and tables of the `measures` study."""

import math
from collections.abc import Mapping
from typing import Any

import pandas as pd

import tempgen_jax as tg
from tempgen_jax.caveats import Cause, Caveat
from tempgen_jax.reporting import Finding
from tempgen_jax.studies._framework.claims import ASKED, Claim, above, say
from tempgen_jax.studies._framework.study import MAIN, Analysis, Archive
from tempgen_jax.studies._papers.measures import statistics
from tempgen_jax.studies._papers.measures.figures import coefficients
from tempgen_jax.studies._papers.measures.statistics import BASELINES, FITTED, GAP, HELD_OUT

Estimates = Mapping[str, Mapping[str, tg.stats.Estimate]]  # by measure, and then by setting

_MOST = 0.5  # of the trials. If fewer learn, the answer is about a part of the grid
_MEAN = "The mean over settings of the granulated Kendall coefficient."
_WORST = "The coefficient along the setting where it is lowest."
_RHO = "The coefficient of 1 / N_eff along rho, at equal noise and steps."
_BEATS = Claim(
    "The best measure does better than the training loss.",
    above(),
    "The difference of their mean coefficients, paired by seed.",
    ASKED,
)


def analyse(archive: Archive) -> Analysis:
    """Each measure's granulated Kendall coefficients, and its worst cases."""
    every, varied = archive.tables[MAIN], archive.context["varied"]
    table = every[statistics.has_learnt(every)].reset_index(drop=True)
    measures = statistics.measures_of(table)
    trials = table[["seed", *varied, GAP]].join(measures)
    ranked = tg.stats.rank_measures(trials, GAP, measures=list(measures), varying=varied)
    values: Any = ranked.pivot(index="measure", columns="setting", values="correlation")
    values = values[[*varied, "mean", "worst"]].sort_values("mean", ascending=False)
    if values["mean"].drop(list(BASELINES)).isna().all():
        raise tg.DataError("Too few networks have learnt for any two to be compared.")
    found: dict[str, dict[str, Any]] = {name: {} for name in values.index}
    for name, setting, value, low, high, seeds, _ in ranked.itertuples(index=False):
        found[name][setting] = tg.stats.Estimate(value, low, high, math.nan, seeds)
    compared = statistics.comparisons(table, measures, varied, archive.context["test_size"])
    overall = pd.DataFrame(
        {
            "measure": name,
            "mean over settings": each["mean"],
            "worst setting": values.loc[name, varied].fillna(math.inf).idxmin(),
            "coefficient there": each["worst"],
            "share misordered in the worst tenth": statistics.worst_error(compared.errors[name]),
        }
        for name, each in found.items()
    )
    by_setting = pd.DataFrame(
        {"measure": name} | {x.replace("_", " "): each[x] for x in varied}
        for name, each in found.items()
    )
    best = next(name for name in found if name not in BASELINES)
    findings = _findings(found, best, statistics.lead(trials, best, FITTED, varied))
    count = f"{len(table):,} of the {len(every):,} networks have learnt, and only they are ranked"
    few = Caveat(f"Only {count}.", Cause.NO_SKILL, count=len(every) - len(table), of=len(every))
    return Analysis(
        "Which measure of a trained network predicts its generalisation gap?",
        _summary(best, findings, overall.set_index("measure").at[best, "worst setting"]),
        findings,
        [few] * (len(table) < _MOST * len(every)),
        {"coefficients": coefficients(values, varied)},
        {"Each measure, on average and at its worst": overall, "By setting": by_setting},
        notes=[
            f"{count}: their training loss is at most {statistics.FIT} times the best "
            "predictor's, and on validation they beat predicting the mean.",
            f"Their median gap is {table[GAP].median():.2g}, where the best predictor loses 1. In "
            f"{compared.clear:.0%} of the pairs, the gaps differ by more than the test noise.",
            "The worst tenth is of the comparisons of two cells, picked on half of the seeds and "
            "scored on the others, as a form of the worst case of Dziugaite et al. (2020).",
        ],
        about="TCNs on short AR(1) series, compared one setting at a time as in Jiang et al. "
        "(2020). The gap is test less training loss, less that of the best predictor.",
    )


def _findings(found: Estimates, best: str, lead: tg.stats.Estimate) -> list[Finding]:
    def judged(name: str, view: str, text: str, note: str, by: str | None = ASKED) -> Finding:
        return Claim(text, above(), note, by).judge(found[name][view])

    picked = f"{_MEAN} It is the highest here, which its interval does not allow for."
    return [
        judged(best, "mean", f"The best measure, {best}, rises with the gap.", picked),
        judged(best, "worst", "It does so along every setting.", _WORST),
        judged(statistics.SHARPNESS, "worst", "Sharpness does so along every setting.", _WORST),
        _BEATS.judge(lead),
        judged(statistics.SIZE, "rho", "More dependence at one n widens the gap.", _RHO),
        judged(statistics.WEIGHTS, "mean", "Networks with more weights have wider gaps.", _MEAN),
        judged(HELD_OUT, "worst", "The gap on validation data predicts the gap.", _WORST, None),
    ]


def _summary(best: str, findings: list[Finding], setting: str) -> str:
    mean, worst, _, lead, *_ = findings
    if mean.direction != "supported":
        return "No measure of the weights clearly rises with the gap in this run."
    share, plain = (1 + mean.ours.value) / 2, (1 + mean.ours.value - lead.ours.value) / 2
    rest = say(
        worst,
        {
            "supported": "and rises with the gap along every setting",
            "contradicted": "but points the wrong way when only {setting} changes",
            "otherwise": "but says little when only {setting} changes",
        },
        setting=setting.replace("_", " "),
    )
    return (
        f"Of the measures of the weights, {best} does best, {rest}. It puts {share:.0%} of pairs "
        f"of networks in the order of their gaps, and the training loss alone {plain:.0%}."
    )
