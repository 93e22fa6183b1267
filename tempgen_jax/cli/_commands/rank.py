"""`tempgen rank`: which of several models may be the best, from their losses or forecasts."""

import dataclasses
import math
import warnings
from json import dumps
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

import tempgen_jax as tg
from tempgen_jax.cli._losses import read_table

_FACTS = ("verdict", "about", "covers", "confidence", "threshold", "steps", "unit", "horizon")
_FACTS += ("steps_needed", "loss", "notes")
_TABLES = ("table", "pairs", "coverage", "over_series", "by_series")


def rank(
    file: Path,
    /,
    *,
    column: Annotated[list[str] | None, Parameter(consume_multiple=1)] = None,
    actual: str | None = None,
    losses: bool = False,
    loss: str | None = None,
    history: Path | None = None,
    season: int = 1,
    horizon: int | None = None,
    confidence: float = 0.95,
    independent: bool = False,
    id: list[str] | None = None,
    time: str | None = None,
    cutoff: str | None = None,
    read: list[str] | None = None,
    json: bool = False,
) -> None:
    """Say which models may be the best, from a file of their losses or a backtest.

    Args:
        file: A column for each model. Nixtla's unique_id, ds, cutoff and y need no flag.
        column: The models to compare. Default: all.
        actual: The column of true values. The others are then forecasts, and not losses.
        losses: The columns hold losses, whatever their names suggest.
        loss: How forecasts are scored: squared (the default), absolute, mase or pinball.
        history: A file of the series' earlier rows, which scale MASE.
        season: The lag of the naive forecast that scales MASE.
        horizon: How many steps ahead the forecasts were made. Default: from the cutoffs, or 1.
        confidence: The coverage of each interval.
        independent: State that the cutoffs are independent, for a plain t test.
        id: The column that tells a long table's series apart. May be repeated.
        time: The column of the times that were forecast.
        cutoff: The column of the last time that each forecast knew.
        read: Override a guess of the reader, as KEY=VALUE (dayfirst=true). May be repeated.
        json: Print one JSON object, with each series' scores.
    """
    frame, keywords, said = read_table(
        file, column, actual, losses, loss, history, id, time, cutoff, read
    )
    with warnings.catch_warnings(action="ignore", category=tg.TempgenWarning):  # printed below
        found = tg.rank(
            frame, horizon, confidence, season=season, independent=independent, **keywords
        )
    found = dataclasses.replace(found, warnings=(*said, *found.warnings))
    if not json:
        print(found)
        return
    facts = {name: _finite(getattr(found, name)) for name in _FACTS} | {"approximate": True}
    facts["warnings"] = [one.to_json() for one in found.warnings]
    for name in _TABLES:
        rows = [] if (table := getattr(found, name)) is None else table.to_dict("records")
        rows = [{key: _finite(value) for key, value in row.items()} for row in rows]
        facts[name] = None if table is None else rows
    print(dumps(facts, indent=2, allow_nan=False))


def _finite(value: Any) -> Any:
    return None if isinstance(value, float) and not math.isfinite(value) else value
