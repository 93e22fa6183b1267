"""The report of `diagnose`: one sentence, one figure, and then the numbers."""

import json
import math
from typing import Any

import pandas as pd

import tempgen_jax as tg
from tempgen_jax.reporting import percent, show_details
from tempgen_jax.stats import Estimate
from tempgen_jax.studies._framework.recordings import steps_ahead, subject_of
from tempgen_jax.studies._framework.study import MAIN, Analysis, Archive

DIAGNOSIS = "diagnosis"  # among the details
_MEANINGS = {
    "overfitting": "what the model loses on rows of its training period that it has not seen",
    "difficulty": "how much harder the test period is, even for a model trained on it",
    "staleness": "what old rows lose against as many fresh ones",
}


def analyse(archive: Archive) -> Analysis:
    """Lay out the saved diagnosis."""
    table, facts, details = archive.tables[MAIN], archive.context, archive.details or {}
    if DIAGNOSIS not in details:  # of several hosts, only the leader has it
        return Analysis("Diagnosis", "")
    found = tg.Diagnosis._from_json(json.loads(details[DIAGNOSIS]["json"].item()))
    caption = (
        f"Lines are 95% intervals over {found.covers}. The lower panels compare each fit with the "
        "model, which is trained again for the windows so that all have the same targets."
    )
    own = table[table["arm"] == "own"]
    figures = {"diagnosis": (tg.plot.diagnosis(found), f"The gap and its parts. {caption}")}
    figures |= show_details(own, ["arm"], {k: details[k] for k in ["curves"] if k in details})[0]
    tables = {
        "Parts of the gap": _parts(found),
        "Loss by the length of history": _history(found.more_data),
        "Loss by the length of the window": _windows(found.windows),
    }
    names, leads = facts["names"], facts["leads"]
    subject = subject_of(names)
    scope = (
        f"The training loss is {found.train_loss:.3g} and the test loss {found.test_loss:.3g}, in "
        "scaled units. A cause is named only if its interval excludes 0 and it exceeds 5% of the "
        "cross-validated loss. The intervals are approximate, and are about conditions like those "
        "of these two periods. More data means a longer history that is like the present one."
    )
    return Analysis(
        f"Why is there a gap for {subject}, and would more data help?",
        found.summary,
        warnings=found.warnings,
        figures=figures,
        tables={name: rows for name, rows in tables.items() if len(rows)},
        notes=[*found.answers, scope],
        about=f"A temporal convolutional network (TCN) forecasts {facts['origin']}, "
        f"{steps_ahead(leads)} ahead.",
        own_intervals=True,
    )


def _estimate(value: float, low: float, high: float) -> Estimate:
    return Estimate(value, low, high, math.nan, 1)


def _change(row: Any) -> Any:
    return percent(_estimate(row.ratio - 1, row.ratio_low - 1, row.ratio_high - 1))


def _parts(found: Any) -> pd.DataFrame:
    rows = [
        [x.Index, _estimate(x.value, x.low, x.high), x.named, _MEANINGS[x.Index]]
        for x in found.parts.itertuples()
    ]
    rows.append(["their sum", found.gap, "", "test loss less training loss"])
    return pd.DataFrame(rows, columns=["part", "loss", "shown", "meaning"])


def _history(table: Any) -> pd.DataFrame:
    return pd.DataFrame(
        {"latest targets": x.n, "N_eff": x.n_eff, "test loss": _estimate(x.loss, x.low, x.high)}
        | {"change from the model's": _change(x), "measured": x.measured}
        for x in table.itertuples()
    )


def _windows(table: Any) -> pd.DataFrame:
    return pd.DataFrame(
        {"window": x.window, "validation loss": x.validation_loss, "test loss": x.loss}
        | {"change from the model's": _change(x), "chosen on validation": x.chosen}
        for x in table.itertuples()
    )
