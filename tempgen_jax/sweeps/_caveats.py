"""Warnings about trials that nothing should be concluded from: one for each cause."""

import math
from collections.abc import Sequence
from typing import Any

import pandas as pd

from tempgen_jax.caveats import Cause, Caveat
from tempgen_jax.training import FAULTS, RIVALS, Losses

_RIVALS = {name: f"{name}_loss" for name in RIVALS}
_COLUMNS = ["train_loss", "test_loss", "validation_loss", "output_spread", "kept_step"]


def caveats_of(table: Any, axes: Sequence[str], naive: set[str]) -> list[Caveat]:
    """What is wrong with the models of `table`. `naive` holds the identities of mere baselines."""
    table, found = table.drop_duplicates("trial"), []
    if diverged := int((table["status"] == "diverged").sum()):
        text = (
            f"{diverged:,} of {len(table):,} trials diverged. They are marked in the status "
            "column and left out of summaries. Lower learning_rate, or set clip_norm."
        )
        found.append(Caveat(text, Cause.DIVERGED, count=diverged, of=len(table), unit="trials"))
    cell = table["trial"].map(lambda trial: trial.rpartition("-")[0])
    table = table.assign(_cell=cell).loc[(table["status"] == "ok") & ~cell.isin(naive)]
    measured = table.reindex(columns=[*_COLUMNS, *_RIVALS.values()]).astype(float)
    measured.loc[table["steps"] == 0, "output_spread"] = math.nan  # a solution cannot collapse

    # A constant output shows in one trial. A loss needs the mean over a cell's seeds.
    trials = _losses(measured)
    for cause in (Cause.COLLAPSED, Cause.NOT_LEARNT):
        if flat := [at for at, losses in trials.items() if losses.fault() is cause]:
            what, remedy = FAULTS[cause]
            first = table.loc[flat[0]]
            place = _place(table, axes, first) or f" at seed {first['seed']}"
            text = f"The model {what} in {len(flat):,} of {len(table):,} trials. The first is"
            figures = {"count": len(flat), "of": len(table), "unit": "trials"}
            found.append(Caveat(f"{text}{place}. {remedy}", cause, **figures))
            said = table["_cell"].isin(table.loc[flat, "_cell"])  # that explains their losses too
            measured = measured.drop(table.index[said], errors="ignore")
    cells, count = _losses(measured.groupby(table["_cell"]).mean()), table["_cell"].nunique()
    for cause in (Cause.OVERFITTED, Cause.SHIFTED, Cause.UNDERFITTED):
        if poor := [name for name, losses in cells.items() if losses.fault() is cause]:
            worst = max(poor, key=lambda name: _excess(cells[name]))
            place = _place(table, axes, table[table["_cell"] == worst].iloc[0])
            found.append(_beaten(cause, cells[worst], place, len(poor), count))
    return found


def _losses(table: Any) -> dict[Any, Losses]:
    return {
        at: Losses(train, test, dict(zip(RIVALS, rivals, strict=True)), spread, kept, validation)
        for at, train, test, validation, spread, kept, *rivals in table.itertuples()
    }


def _excess(losses: Losses) -> float:
    best = losses.rivals[losses.rival]
    return (losses.held_out - best) / abs(best) if best else math.inf


def _beaten(cause: Cause, worst: Losses, place: str, count: int, of: int) -> Caveat:
    (what, remedy), rival = FAULTS[cause], RIVALS[worst.rival]
    return Caveat(
        f"The model {what.format(rival=rival)} in {count:,} of {of:,} cells. At worst{place}, its "
        f"test loss is {worst.held_out:.3g}, against {worst.train:.3g} in training and "
        f"{worst.rivals[worst.rival]:.3g} for {rival}. Gaps and rankings there say little about a "
        f"model that works. {remedy}",
        cause,
        count=count,
        of=of,
        unit="cells",
        train_loss=worst.train,
        test_loss=worst.held_out,
        rival=worst.rival,
        rival_loss=worst.rivals[worst.rival],
    )


def _place(table: Any, axes: Sequence[str], row: Any) -> str:
    shown = [
        f"{axis}={row[axis]:{'.6g' if isinstance(row[axis], float) else ''}}"
        for axis in axes
        if table[axis].nunique() > 1 and pd.notna(row[axis])
    ]
    return f" at {', '.join(shown)}" if shown else ""
