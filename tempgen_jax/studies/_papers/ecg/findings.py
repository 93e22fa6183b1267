"""The report of `ecg`, computed from its table alone."""

import math
from collections.abc import Mapping
from typing import Any

import pandas as pd

import tempgen_jax as tg
from tempgen_jax.caveats import Cause, Caveat
from tempgen_jax.reporting import cell_table, finished_trials, percent, show, trial_warnings
from tempgen_jax.stats import over_time
from tempgen_jax.studies._framework.claims import Claim, Judged, above, below, reported
from tempgen_jax.studies._framework.estimates import complement
from tempgen_jax.studies._framework.recordings import BASELINES, overlap
from tempgen_jax.studies._framework.study import MAIN, Analysis, Archive
from tempgen_jax.studies._papers.depths import judge_skill
from tempgen_jax.studies._papers.ecg.claims import SOURCE, claims
from tempgen_jax.studies._papers.ecg.figures import figures

LAGS = 8  # of the linear baseline
_LAST, _LINEAR = "repeating the last value", f"a linear forecast from {LAGS} samples"

_Facts = Mapping[str, Any]


def analyse(archive: Archive) -> Analysis:
    """The paper's claims, and whether the model is worth using."""
    table, facts = archive.tables[MAIN], archive.context
    table = over_time.with_cosines(table.assign(abs_gap=table["gap"].abs()), archive.details)
    finished = finished_trials(table)
    if finished.empty:
        raise tg.DataError("Every trial diverged. Look for artefacts with `tempgen inspect`.")
    largest = finished[finished["n"] == finished["n"].max()]
    last, linear = _skills(largest)
    answer, found = claims(table)
    periods, errors = _periods(table, facts), _errors(finished, facts)
    records = facts["records"]
    name = f"{len(records)} records"
    if len(records) == 1:
        name = f"record {records[0]['record']}, lead {records[0]['lead']}"
    return Analysis(
        "On ECG, does a network's gap shrink with more data as published?",
        answer,
        reported(last, linear, *found),
        [*trial_warnings(table, ["depth", "n"]), *_warnings(finished, facts, linear)],
        figures(table, facts, errors),
        {
            f"Test error in {facts['unit']} (root mean square over seeds)": errors,
            "Records": pd.DataFrame(records).round(1),
            "Training periods": periods.assign(overlap=periods["overlap"].map(percent)),
            "Each cell, with losses in units of the training variance": cell_table(
                table, ["depth", "n"], ["train_loss", "test_loss", "gap", "l21_sum"]
            ),
        },
        notes=_notes(largest, facts, periods),
        about=f"Gahtan and Bronstein (arXiv 2508.06066, {SOURCE}), repeated on {name}: the gap is "
        "test loss less training loss, after training on N samples.",
    )


def _skills(trials: Any) -> tuple[Judged, Judged]:
    where = f"at N {trials['n'].max():,}. The interval covers {over_time.covers(trials)}."
    note = f"The reduction in test loss {where}"
    last = Claim(f"The network beats {_LAST}.", above(percent=True), note)
    # Often a factor of many, which a percentage would hide.
    note = f"The ratio of their test losses, both fitted to the same targets, {where}"
    linear = Claim(f"The network beats {_LINEAR}.", below(1), note)
    return (
        judge_skill(last.judge, trials, "persistence_loss"),
        judge_skill(lambda saved: linear.judge(complement(saved)), trials, "linear_loss"),
    )


def _error(losses: Any, facts: _Facts) -> float:
    """The root mean square error, in the record's unit."""
    return math.sqrt(losses.mean()) * facts["scale"]


def _errors(finished: Any, facts: _Facts) -> pd.DataFrame:
    names = {"linear_loss": "linear forecast", **BASELINES}
    return pd.DataFrame(
        {"N": n, "seconds": n / facts["rate"]}
        | {f"depth {d}": _error(part["test_loss"], facts) for d, part in cell.groupby("depth")}
        | {name: _error(cell[column], facts) for column, name in names.items()}
        for n, cell in finished.groupby("n")
    )


def _periods(table: Any, facts: _Facts) -> Any:
    return pd.DataFrame(
        {"N": n, "seconds": n / facts["rate"]}
        | {"N_eff": n / facts["tau"] if facts["reliable"] else "unreliable"}
        | {"overlap": overlap(cell["train_start"], cell["train_stop"])}
        for n, cell in table.drop_duplicates(["n", "seed"]).groupby("n")
    )


def _warnings(finished: Any, facts: _Facts, linear: Judged) -> list[Caveat]:
    found = []
    cells = finished.groupby(["depth", "n"])[["test_loss", "persistence_loss"]].mean()
    if weak := list(cells.index[cells["test_loss"] >= cells["persistence_loss"]]):
        listed = "; ".join(f"depth {depth}, N {n:,}" for depth, n in weak)
        text = (
            f"In {len(weak)} of {len(cells)} cells the network does not beat {_LAST}. They are: "
            f"{listed}."
        )
        found.append(Caveat(text, Cause.NO_SKILL, count=len(weak), of=len(cells), unit="cells"))
    if all(one.ours.low > 1 for one in linear.depths.values()):
        text = (
            "A simple linear forecast beats the networks. A filtered ECG is so smooth that a small "
            "one-sample error is no evidence that a network has learnt the rhythm."
        )
        found.append(Caveat(text, Cause.LINEAR_WINS))
    if (count := len(facts["records"])) == 1:
        text = (
            "One record can neither confirm nor refute the paper. It is at most a small subset of "
            "the paper's data (MIT-BIH Arrhythmia and Fantasia). To test on unseen people, give "
            "several records to --data."
        )
    else:
        text = (
            f"These {count} records may not be the paper's, whose choice is unpublished. A trial "
            "trains on one period and is tested on other records, so the gap also holds the "
            "differences between records, which no N removes."
        )
    return [*found, Caveat(text, Cause.PARTIAL_STUDY, records=count)]


def _notes(largest: Any, facts: _Facts, periods: Any) -> list[str]:
    depth = largest.groupby("depth")["test_loss"].mean().idxmin()
    best = largest[largest["depth"] == depth]
    columns = "test_loss", "persistence_loss", "linear_loss"
    model, last, linear = (show(_error(best[column], facts)) for column in columns)
    found = [
        f"Trained on {show(largest['n'].max() / facts['rate'])} s of ECG, the best network (a TCN "
        f"of depth {depth}) predicts {show(1000 / facts['rate'])} ms ahead with an error of "
        f"{model} {facts['unit']}, against {last} for {_LAST} and {linear} for {_LINEAR}. "
        "Nothing here measures diagnosis or beat detection.",
        f"The training periods of two seeds overlap by up to {periods['overlap'].max():.0%} on "
        "average. The intervals describe these data only.",
    ]
    if not facts["reliable"]:
        found.append(
            f"N_eff is unreliable, so read N as samples. No verdict uses N_eff. "
            f"{' '.join(facts['reasons'])}"
        )
    return found
