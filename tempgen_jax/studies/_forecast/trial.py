"""Conduct `forecast`: train in stages, choose on validation, and rank on test."""

import dataclasses
import math
import time
import warnings
from collections.abc import Sequence
from typing import Any

import pandas as pd

import tempgen_jax as tg
from tempgen_jax.caveats import as_caveat
from tempgen_jax.stats import over_time
from tempgen_jax.studies._forecast import ahead
from tempgen_jax.studies._forecast.entrants import (
    HYBRID,
    RIDGE,
    SIMPLEST_FIRST,
    TCN,
    TUNED,
    TWIN,
    Entrants,
    Grid,
)
from tempgen_jax.studies._framework.study import Run, Sweep
from tempgen_jax.sweeps import is_leader

_GAIN = 0.999  # of a simpler model's validation loss, that another must be below
_LEVEL, _ROUNDING = 0.05, 1e-5


def conduct(
    entrants: Entrants, planned: Sweep, seconds: float | None, read: Any, run: Run
) -> tuple[Any, dict[str, pd.DataFrame]]:
    """Every trial's results, and the details with which a report needs no data and no store.

    The hybrid comes last, since it is built on the ridge that validation chose.
    """
    started, found = time.monotonic(), {}

    def sweep(over: list[Grid], call: Any = tg.sweep, **more: Any) -> Any:
        given = vars(dataclasses.replace(planned, over=over))
        return call(**given, **more, store=run.store, progress=run.progress)

    over = entrants.solved()
    if seconds is None:
        over += [entrants.tcn()]
        best = _chosen(sweep(over))
        over += [entrants.hybrid(best[RIDGE], int(best[TCN]["depth"]))]
    else:
        ridge = _chosen(sweep(over))[RIDGE]
        space = [entrants.point(ridge), entrants.tcn(ranges=True), entrants.hybrid(ridge)]
        tuned = sweep(space, tg.tune, seconds=max(started + seconds - time.monotonic(), 1))
        finalists = tuned.table.query("seed == 0 and model != @RIDGE")
        over += [entrants.point(row) for _, row in finalists.iterrows()]
        found["race"] = tuned.race
    results = sweep(over)
    best = _chosen(results)
    spare = RIDGE if _preferred([best[RIDGE], best[HYBRID]])["model"] == HYBRID else HYBRID
    distinct = sweep([entrants.point(row) for name, row in best.items() if name != spare])
    if not is_leader():  # of several hosts, only the leader has the store
        return results, {}

    found |= _as_one(ranked(results), distinct, spare) | {"chosen": _best(results).table[["trial"]]}
    pick = _preferred(list(best.values()))
    leader = best[found["ranking"]["model"].iloc[0]]
    with warnings.catch_warnings(record=True, action="always", category=tg.TempgenWarning) as said:
        found |= ahead.write(results, pick, planned.source, read, run.folder)
    ours = [one.message.caveat for one in said if isinstance(one.message, tg.TempgenWarning)]
    found["forecasts"] = ahead.backtest(results, leader, planned, entrants.season or 0)
    return results, found | {"used": pd.DataFrame([pick[["model"]]]), "remarks": _saved(ours)}


def _preferred(rows: Sequence[Any]) -> Any:
    """The best on validation. `rows` have the simplest first."""
    pick, *others = rows
    for row in others:
        pick = row if row["validation_loss"] < _GAIN * pick["validation_loss"] else pick
    return pick


def _best(results: Any) -> Any:
    return results.best(over=[axis for axis in TUNED if axis in results.table])


def _chosen(results: Any) -> dict[str, Any]:
    """For each model, simplest first, its best trial on validation with its setting's mean."""
    found = {}
    for name, trials in _best(results).table.groupby("model"):
        losses = trials["validation_loss"].fillna(math.inf)
        found[name] = row = trials.loc[losses.idxmin()].copy()
        row["validation_loss"] = losses.mean()
    return {name: found[name] for name in SIMPLEST_FIRST if name in found}


def ranked(results: Any) -> dict[str, pd.DataFrame]:
    """The details that hold the ranking. They need only the store."""
    with warnings.catch_warnings(
        action="ignore", category=tg.TempgenWarning
    ):  # the report has them
        ranking = _best(results).rank("model")
    return {
        "ranking": ranking.table,
        "pairs": ranking.pairs,
        "needed": pd.DataFrame([over_time.Needed.of(ranking)]),
        "doubts": _saved(ranking.warnings),
    }


def _as_one(whole: dict[str, Any], distinct: Any, spare: str) -> dict[str, pd.DataFrame]:
    """If ridge and the hybrid tie, the one that validation prefers stands for both.

    Two near copies would otherwise tighten every other test, and be each other's nearest rival.
    """
    pairs, table = whole["pairs"], whole["ranking"]
    pair = pairs[pairs["first"].isin(list(TWIN)) & pairs["second"].isin(list(TWIN))].iloc[0]
    if pair["p"] < _LEVEL and not abs(pair["ratio"] - 1) < _ROUNDING:
        return whole
    fewer = ranked(distinct)
    kept = dict(fewer["ranking"][["model", "may_be_best"]].to_numpy())
    kept[spare] = kept[TWIN[spare]] or table.set_index("model").loc[spare, "may_be_best"]
    table = table.assign(may_be_best=table["model"].map(kept).astype(bool))
    return whole | {"ranking": table, "needed": fewer["needed"]}


def _saved(warnings: Sequence[str]) -> pd.DataFrame:
    return pd.DataFrame({"text": [as_caveat(one).to_json() for one in warnings]}, dtype=object)
