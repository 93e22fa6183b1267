"""The report of `compare`: verdicts, baselines, sizes in the series' own units, and advice."""

import collections
import math
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from tempgen_jax import stats
from tempgen_jax.caveats import Cause, Caveat
from tempgen_jax.reporting import Finding, cell_table, percent, show, trial_warnings
from tempgen_jax.stats import over_time
from tempgen_jax.studies._compare.facts import has_beats, length, sampling
from tempgen_jax.studies._compare.figures import figures
from tempgen_jax.studies._compare.pairs import MEASURES, Pair, missed, obstacle, pairs, trials
from tempgen_jax.studies._framework.claims import Claim, above, listed
from tempgen_jax.studies._framework.estimates import saving
from tempgen_jax.studies._framework.recordings import BASELINES, EQUAL_N, LOSSES, MATCHED, overlap
from tempgen_jax.studies._framework.study import MAIN, Analysis, Archive

NAME = "compare"
_SPELLED_OUT = 3  # with more series than this, the pairs stand in the table only
_LEAST_SKILL = 0.01
_TALLIED = {
    "inconclusive": "cannot be judged",
    "no clear difference": "stays unclear",
    "appears only when matched": "first appears",
}

_Facts = Mapping[str, Any]


def analyse(archive: Archive) -> Analysis:
    """Whether each difference seen at equal N survives matching, and what to do next."""
    table, series, n_eff = archive.tables[MAIN], archive.context["series"], archive.context["n_eff"]
    table = over_time.with_cosines(table, archive.details)
    found = pairs(table, series, n_eff)
    skills = [_skill(table, one, len(series)) for one in series]
    shown = found if len(series) <= _SPELLED_OUT else []
    labels = [one["label"] for one in series]
    named = listed(labels) if shown else f"these {len(labels)} series"
    obstacles = [text for one in series if (text := obstacle(table, one, n_eff))]
    warnings = [
        unskilled := _unskilled(skills, labels),
        *trial_warnings(table, ["arm", "source"], judged=bool(unskilled)),
        *(missed(table, one["label"], n_eff) for one in series if one["reliable"]),
    ]
    if len({one["scaling"] for one in series}) > 1 or series[0]["scaling"] == "none":
        text = 'The losses are not in one unit. Give each series scaling="standard".'
        warnings.insert(0, Caveat(text, Cause.UNEQUAL_UNITS))
    return Analysis(
        f"Do {named} still differ once they hold equal information?",
        " ".join([pair.sentence for pair in found] if len(series) == 2 else _tally(found)),
        [*(finding for pair in shown for finding in (pair.equal, pair.matched)), *skills],
        list(filter(None, warnings)),
        figures(table, series, found),
        {
            "Verdicts": pd.DataFrame(
                {"measure": pair.measure, "difference": f"{pair.high} minus {pair.low}"}
                | {EQUAL_N: pair.equal.ours, MATCHED: pair.matched.ours, "verdict": pair.verdict}
                for pair in found
            ),
            "What each series holds": pd.DataFrame(map(_holds, series)),
            "What each model was trained on": _per_cell(table, series, _trained_on),
            "Forecast error (root mean square) in each series' own units": _per_cell(
                table, series, _errors
            ),
            "Scaled losses": cell_table(table, ["arm", "source"], LOSSES),
        },
        notes=list(
            filter(None, [_advice(series, skills, obstacles), *_caveats(series, archive.context)])
        ),
        about="One model trains on each series, at equal length N and at matched effective sample "
        "size N_eff; its gap is test loss less training loss.",
    )


def _skill(table: Any, facts: _Facts, count: int) -> Finding:
    own = trials(table, EQUAL_N, facts["label"])
    last = own["persistence_loss"].mean() <= own["mean_loss"].mean()
    column, name = ("persistence_loss", "last value") if last else ("mean_loss", "mean")
    # On m test targets, luck alone can gain about chi-square(1) / m.
    margin = max(_LEAST_SKILL, 4 / facts["test_targets"])
    errors = [
        f"{show(_rms(own[key], facts))} {_unit(facts)}".strip() for key in ("test_loss", column)
    ]
    model, baseline = (over_time.by_seed(own, key) for key in ("test_loss", column))
    return Claim(
        f"On {facts['label']}, the model beats both the last value and the mean.",
        above(margin, percent=True),
        "The reduction in test loss at equal N, from the better baseline. Its error (root mean "
        f"square) is {errors[0]}, against {errors[1]} for the {name}. A gain under {margin:.0%} "
        f"does not count. The interval covers {over_time.covers(table)}.",
    ).judge(saving(model, baseline, 1 - 0.05 / count))


def _is_poor(skill: Finding) -> bool:
    """With no interval, only a value on the wrong side says so."""
    if math.isnan(skill.ours.low):
        return not skill.ours.value > skill.no_effect
    return skill.direction != "supported"


def _unskilled(skills: Sequence[Finding], labels: Sequence[str]) -> Caveat | None:
    poor = [k for k, skill in zip(labels, skills, strict=True) if _is_poor(skill)]
    text = (
        f"The model shows no skill on {', '.join(poor)}. It does not clearly beat both repeating "
        "the last value and predicting the mean."
    )
    return Caveat(text, Cause.NO_SKILL, series=poor) if poor else None


def _tally(found: Sequence[Pair]) -> list[str]:
    sentences = []
    for measure in MEASURES.values():
        counts = collections.Counter(pair.verdict for pair in found if pair.measure == measure)
        said = listed([f"{_TALLIED.get(key, key)} for {n}" for key, n in counts.most_common()])
        sentences.append(
            f"At matched N_eff, the difference in {measure} {said} of the {counts.total()} pairs."
        )
    return sentences


def _advice(series: Sequence[_Facts], skills: Sequence[Finding], obstacles: list[str]) -> str:
    showing = {reason: one for one in reversed(series) for reason in one["reasons"]}  # the first
    beats = any(map(has_beats, series))
    steps = []
    if obstacles:
        steps.append("Where matching failed, report the result at equal N only.")
    if beats:
        steps.append(
            "In an ECG the beat repeats, so count data in beats, not in N_eff. To match N_eff, "
            "compare one value a beat, such as the RR interval or the R amplitude. To remove "
            "baseline wander, add --preprocess bandpass:0.5,40. To speak of leads or patients "
            "in general, repeat this on more records."
        )
    elif "cycle" in showing:
        period = _unthinned(showing["cycle"]["period"], showing["cycle"])
        steps.append(f"Remove the cycle with --preprocess seasonal:{period}.")
    if "drift" in showing and not beats:
        lag = _unthinned(1, showing["drift"])
        step = "difference" if lag == 1 else f"difference:{lag}"
        steps.append(f"Where the level does not settle, add --preprocess {step}.")
    elif any(one["too_short"] for one in series):
        steps.append("To match N_eff, record more: the warnings say how much.")
    if any(map(_is_poor, skills)):
        steps.append("Where the model shows no skill, try --preset paper, or use the baseline.")
    return f"What to do next: {steps[0][0].lower()}{' '.join(steps)[1:]}" if steps else ""


def _unthinned(rows: float, facts: _Facts) -> int:
    """A lag as a step counts it, since steps come before thinning. Old archives have no stride."""
    return round(rows * facts.get("stride", 1))


def _caveats(series: Sequence[_Facts], context: Mapping[str, Any]) -> list[str]:
    first, count = series[0], math.comb(len(series), 2)
    return [
        "Every series gets the same model, context and number of steps. Each keeps its own "
        "noise and test period, and matching gives the more dependent one more rows. Either "
        f"can move a loss by itself. On {first['label']} ({sampling(first)}) the model reads "
        f"{length(context['context'], first)} and forecasts the next row.",
        "The intervals of differences between series also hold an estimate of the sampling error "
        "in each one's training and test rows. They describe these recordings, not others."
        + f" They are widened for {count} pairs (Bonferroni)."
        * (count > 1),
    ]


def _holds(facts: _Facts) -> dict[str, Any]:
    low, high = facts["interval"]
    return {
        "series": facts["label"],
        "length": length(facts["rows"], facts),
        "sampling": sampling(facts),
        "missing": facts["missing"],
        "tau": length(facts["tau"], {**facts, "period": None}),
        "N_eff of the training rows": stats.Estimate(facts["n_eff"], low, high, math.nan, 1),
        "reliable": facts["reliable"],
    }


def _per_cell(table: Any, series: Sequence[_Facts], describe: Any) -> pd.DataFrame:
    return pd.DataFrame(
        {"arm": arm, "series": one["label"]} | describe(own, one)
        for arm in (EQUAL_N, MATCHED)
        for one in series
        if len(own := trials(table, arm, one["label"]))
    )


def _trained_on(own: Any, facts: _Facts) -> dict[str, Any]:
    low, middle, high = own["achieved_n_eff"].quantile([0, 0.5, 1])
    return {
        "N": length(own["n"].iloc[0], facts),
        "steps": own["steps"].iloc[0],
        "planned N_eff": own["n_eff"].iloc[0],
        "achieved N_eff: median (range)": stats.Estimate(middle, low, high, math.nan, len(own)),
        "overlap of seeds": percent(overlap(own["train_start"], own["train_stop"])),
    }


def _errors(own: Any, facts: _Facts) -> dict[str, Any]:
    columns = {"train_loss": "model, training", "test_loss": "model, test", **BASELINES}
    errors = {name: _rms(own[column], facts) for column, name in columns.items()}
    return {"unit": _unit(facts) or "as in the file", **errors}


def _rms(losses: Any, facts: _Facts) -> float:
    return math.sqrt(losses.mean()) * (facts["scale"] or 1)


def _unit(facts: _Facts) -> str:
    return facts["unit"] if facts["scale"] else "of each record's scale"
