"""The findings of `ecg`, computed from its table alone."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any

import pandas as pd

import tempgen_jax as tg
from tempgen_jax.reporting import (
    Finding,
    cell_table,
    finished_trials,
    over_time,
    show,
    show_estimate,
    trial_warnings,
)
from tempgen_jax.studies._ecg.figures import DEPTH_SLOPES, NORM_LINE, SLOPE, figures
from tempgen_jax.studies._framework.exponents import exponent_finding, whole_curves
from tempgen_jax.studies._framework.paired import saving
from tempgen_jax.studies._framework.stretches import overlap
from tempgen_jax.studies._framework.study import MAIN, Analysis, Archive

LAGS = 8  # of the linear baseline
_BASELINES = {
    "persistence_loss": "repeating the last value",
    "linear_loss": f"a linear forecast from {LAGS} samples",
}


def analyse(archive: Archive) -> Analysis:
    """The paper's claims, and whether the model is worth using."""
    table, facts = archive.tables[MAIN], archive.context
    table = over_time.with_waves(table.assign(abs_gap=table["gap"].abs()), archive.details)
    finished = finished_trials(table)
    if finished.empty:
        raise tg.DataError("Every trial diverged. Look for artefacts with `tempgen inspect`.")
    largest = finished[finished["n"] == finished["n"].max()]
    skills = [_skill(largest, column, facts) for column in _BASELINES]
    claims = _claims(table)
    stretches = _stretches(table, facts)
    records = facts["records"]
    name = f"{len(records)} records"
    if len(records) == 1:
        name = f"record {records[0]['record']}, lead {records[0]['lead']}"
    columns = ["train_loss", "test_loss", "gap", "l21_sum"]
    errors = _errors(finished, facts)
    return Analysis(
        f"How does a TCN generalise on ECG? ({name})",
        _summary(largest, facts, skills, claims),
        [*skills, *claims.values()],
        [*_warnings(finished, facts, stretches), *trial_warnings(table, ["depth", "n"])],
        figures(table, facts, errors),
        {
            f"Test error in {facts['unit']} (root mean square over seeds)": errors.map(show),
            "Records": pd.DataFrame(records).round(1),
            "Training stretches": stretches.assign(
                overlap=stretches["overlap"].map("{:.0%}".format)
            ),
            "Each cell, with losses in units of the training variance": cell_table(
                table, ["depth", "n"], columns
            ),
        },
    )


def _claims(table: Any) -> dict[str, Finding]:
    along_n, along_depth = whole_curves(table, "depth"), whole_curves(table, "n")
    claims = {
        "n": exponent_finding(
            f"The absolute gap falls as N^{SLOPE}.",
            _power_law("n", "abs_gap", along_n),
            "The exponent of mean |test loss - training loss| over all depths, so the depth with "
            "the largest gap weighs most. Theory gives -0.5.",
            published=SLOPE,
        )
    }
    for depth, trials in along_n.groupby("depth"):
        if depth in DEPTH_SLOPES:
            claims[f"n at {depth}"] = exponent_finding(
                f"At depth {depth} it falls as N^{DEPTH_SLOPES[depth]}.",
                _power_law("n", "abs_gap", trials),
                "The same exponent at one depth.",
                published=DEPTH_SLOPES[depth],
            )
    claims["signed"] = exponent_finding(
        "The signed gap falls with N too.",
        _power_law("n", "gap", along_n),
        "An absolute gap also counts a test stretch that is easier than the training one.",
        expected="below",
    )
    rise = over_time.widened(
        lambda t: tg.stats.line("depth", "abs_gap", t).slope, along_depth, "abs_gap"
    )
    claims["depth"] = exponent_finding(
        "The absolute gap grows about linearly with depth.",
        _power_law("depth", "abs_gap", along_depth),
        "The exponent of depth, over all N: 1 is linear, and theory gives 0.5. A layer adds "
        f"{show_estimate(rise)}.",
        published=1.0,
    )
    norm = tg.stats.line("depth", "l21_sum", along_depth)
    claims["norm"] = Finding(
        f"The summed l2,1 norm is about {NORM_LINE[0]} D - {-NORM_LINE[1]} at depth D.",
        norm.slope,
        published=NORM_LINE[0],
        note=f"The slope, over all N. Our intercept is {show_estimate(norm.intercept)}. The size "
        "depends on the width and the initial weights, which the paper does not give.",
    )
    claims["norm and n"] = exponent_finding(
        "The summed l2,1 norm falls with N.",
        tg.power_law("n", "l21_sum", along_n),
        "The exponent of N, over all depths, at equal training steps.",
        expected="below",
    )
    return claims


def _power_law(x: str, column: str, trials: Any) -> tg.stats.PowerLaw:
    fit = tg.power_law(x, column, trials)
    exponent = over_time.widened(lambda t: tg.power_law(x, column, t).exponent, trials, column)
    unsure = "On another test stretch, a mean gap could be zero." * math.isinf(exponent.se)
    return dataclasses.replace(fit, exponent=exponent, note=fit.note or unsure)


def _error(losses: Any, facts: Mapping[str, Any]) -> float:
    """The root mean square error, in the record's unit."""
    return math.sqrt(losses.mean()) * facts["scale"]


def _skill(trials: Any, column: str, facts: Mapping[str, Any]) -> Finding:
    model, base = (over_time.by_seed(trials, name) for name in ("test_loss", column))
    each = ", ".join(
        f"{show(_error(part['test_loss'], facts))} at depth {depth}"
        for depth, part in trials.groupby("depth")
    )
    note = (
        f"at N {trials['n'].max():,}, over all depths. The root mean square error is "
        f"{show(_error(model[0], facts))} against {show(_error(base[0], facts))} {facts['unit']} "
        f"({each}). The interval covers {over_time.covers(trials)}."
    )
    claim = f"The TCN beats {_BASELINES[column]}."
    if column == "linear_loss":  # often a factor of many, which a percentage would hide
        note = f"The ratio of their test losses, both fitted to the same targets, {note}"
        return Finding(
            claim, over_time.ratio(model, base), expected="below", no_effect=1, note=note
        )
    note = f"The reduction in test loss {note}"
    return Finding(claim, saving(model, base), expected="above", percent=True, note=note)


def _errors(finished: Any, facts: Mapping[str, Any]) -> pd.DataFrame:
    names = {"linear_loss": "linear", "persistence_loss": "last value", "mean_loss": "mean"}
    return pd.DataFrame(
        {"n": n, "seconds": n / facts["rate"]}
        | {f"depth {d}": _error(part["test_loss"], facts) for d, part in cell.groupby("depth")}
        | {name: _error(cell[column], facts) for column, name in names.items()}
        for n, cell in finished.groupby("n")
    )


def _stretches(table: Any, facts: Mapping[str, Any]) -> Any:
    return pd.DataFrame(
        {"n": n, "seconds": show(n / facts["rate"])}
        | {"N_eff": show(n / facts["tau"]) if facts["reliable"] else "unreliable"}
        | {"overlap": overlap(cell["train_start"], cell["train_stop"])}
        for n, cell in table.drop_duplicates(["n", "seed"]).groupby("n")
    )


def _warnings(finished: Any, facts: Mapping[str, Any], stretches: Any) -> list[str]:
    count = len(facts["records"])
    if count == 1:
        scope = (
            "This is one record of one person: at most a small subset of the paper's data "
            "(MIT-BIH Arrhythmia and Fantasia). A verdict here neither confirms nor refutes the "
            "paper. To test on unseen people, give several records to --data."
        )
    else:
        scope = (
            f"These {count} records are not the paper's selection, which is unpublished. A trial "
            "trains on one stretch and is tested on other records, so the gap also holds the "
            "differences between records, which no N removes."
        )
    found = [
        scope,
        f"The training stretches of two seeds overlap by up to {stretches['overlap'].max():.0%} on "
        "average. The intervals describe these data only.",
    ]
    if not facts["reliable"]:
        found.append(
            f"N_eff is unreliable, so read N as samples. No verdict uses N_eff. "
            f"{' '.join(facts['reasons'])}"
        )
    cells = finished.groupby(["depth", "n"])[["test_loss", "persistence_loss"]].mean()
    if weak := list(cells.index[cells["test_loss"] >= cells["persistence_loss"]]):
        listed = "; ".join(f"depth {depth}, n {n:,}" for depth, n in weak)
        found.append(f"The TCN does not beat repeating the last value at {listed}.")
    return found


def _summary(
    largest: Any, facts: Mapping[str, Any], skills: list[Finding], claims: dict[str, Finding]
) -> str:
    losses, unit = largest.groupby("depth")["test_loss"].mean(), facts["unit"]
    best = largest[largest["depth"] == losses.idxmin()]
    model, last, linear = (show(_error(best[c], facts)) for c in ("test_loss", *_BASELINES))
    advice = {
        "supported": "The TCN beats that linear forecast.",
        "contradicted": "Prefer the linear forecast here: a filtered ECG is so smooth that a small "
        "one-sample error is no evidence that a network has learnt the rhythm.",
    }.get(skills[1].direction or "", "The TCN is not clearly better than that linear forecast.")
    if weak := list(losses.index[losses >= largest["persistence_loss"].mean()]):
        advice += f" At depth {show(weak)} the TCN is no better than repeating the last value."
    slope, depth = claims["n"], claims["depth"]
    return (
        f"Trained on {show(largest['n'].max() / facts['rate'])} s of ECG, the best TCN (depth "
        f"{losses.idxmin()}) predicts {show(1000 / facts['rate'])} ms ahead with an error of "
        f"{model} {unit}, against {last} for repeating the last value and {linear} for "
        f"{_BASELINES['linear_loss']}. {advice} The gap between test and training loss scales "
        f"with N to the power {show_estimate(slope.ours)}, so the published {SLOPE} is "
        f"{slope.size} on these data. With depth the power is {show_estimate(depth.ours)}, so "
        f"linear growth is {depth.size}. Nothing here measures diagnosis or beat detection."
    )
