"""`tempgen rank`: which of several models may be the best, from their losses or forecasts."""

import warnings
from json import dumps
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

import tempgen_jax as tg
from tempgen_jax.cli._losses import read_losses

_FACTS = ("verdict", "covers", "confidence", "threshold", "steps", "horizon", "warnings", "notes")


def rank(
    file: Path,
    /,
    *,
    column: Annotated[list[str] | None, Parameter(consume_multiple=1)] = None,
    actual: str | None = None,
    loss: str | None = None,
    horizon: int = 1,
    confidence: float = 0.95,
    id: list[str] | None = None,
    read: list[str] | None = None,
    json: bool = False,
) -> None:
    """Say which models may be the best, from a file of their losses or their forecasts.

    Args:
        file: A column for each model and a row for each step, oldest first.
        column: The columns to compare. Default: every signal.
        actual: The column of true values. The others are then forecasts, and not losses.
        loss: How forecasts are scored: squared (the default) or absolute.
        horizon: How many steps ahead the forecasts were made.
        confidence: The coverage of each interval.
        id: The column that tells a long table's records apart. May be repeated.
        read: Override a guess of the reader, as KEY=VALUE (dayfirst=true). May be repeated.
        json: Print one JSON object.
    """
    losses = read_losses(file, column, actual, loss, read, id)
    with warnings.catch_warnings(action="ignore", category=tg.TempgenWarning):  # printed below
        found = tg.rank(losses, horizon, confidence)
    scored = None if actual is None else loss or "squared"
    if not json:
        print(found, *([f"The loss is the {scored} error."] if scored else []), sep="\n")
        return
    facts = {name: getattr(found, name) for name in _FACTS} | {"approximate": True, "loss": scored}
    facts["warnings"] = [one.to_json() for one in found.warnings]
    for name in ("table", "pairs"):
        table = getattr(found, name).replace({float("inf"): None, float("-inf"): None})
        facts[name] = table.to_dict("records")
    print(dumps(facts, indent=2, allow_nan=False))
