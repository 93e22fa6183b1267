"""`tempgen monitor`: a guarantee on the risk so far, with no assumption about dependence."""

import sys
from json import dumps
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

import tempgen_jax as tg
from tempgen_jax.cli._losses import read_table
from tempgen_jax.cli._plotting import check_plot, save_plot

_FACTS = ("verdict", "names", "limits", "cap", "clipped", "skipped", "horizon", "delta", "sides")
_FACTS += ("unit", "count", "timed", "loss")


def monitor(
    file: Path,
    /,
    *,
    column: str | None = None,
    versus: str | None = None,
    actual: str | None = None,
    losses: bool = False,
    loss: str | None = None,
    history: Path | None = None,
    season: int = 1,
    cap: float | None = None,
    limits: tuple[float, float] | None = None,
    horizon: int | None = None,
    delta: float = 0.05,
    sides: int = 2,
    null: float | None = None,
    id: list[str] | None = None,
    time: str | None = None,
    cutoff: str | None = None,
    read: list[str] | None = None,
    plot: Annotated[list[Path] | None, Parameter(consume_multiple=True)] = None,
    json: bool = False,
) -> None:
    """Bound the average risk so far, or compare two forecasters, with no mixing rate.

    Args:
        file: A row for each step, or a backtest as for `tempgen rank`.
        column: The model's column.
        versus: Another forecaster's column. The result is then of the difference.
        actual: The column of true values. The others are then forecasts, and not losses.
        losses: The columns hold losses, whatever their names suggest.
        loss: How forecasts are scored: squared (the default), absolute, mase or pinball.
        history: A file of the series' earlier rows, which scale MASE.
        season: The lag of the naive forecast that scales MASE.
        cap: Clip each loss to between 0 and this, in its own units.
        limits: A B. The least and the greatest that one loss can be. Default: 0 1.
        horizon: How many steps ahead the forecasts were made. Required, unless cutoffs give it.
            Too small a value voids the result.
        delta: The probability that the interval ever misses.
        sides: 2 for an interval, or 1 for an upper bound alone.
        null: The average risk to test. With --versus it is 0.
        id: The column that tells a long table's series apart. May be repeated.
        time: The column of the times that were forecast. Rows of one time are averaged.
        cutoff: The column of the last time that each forecast knew.
        read: Override a guess of the reader, as KEY=VALUE (dayfirst=true). May be repeated.
        plot: Draw the interval over time to this PNG, SVG or PDF file. With no name, a new PNG
            file in the current folder.
        json: Print one JSON object, for the last step.
    """
    check_plot(plot)
    if cap is not None and limits is not None:
        raise tg.SettingsError("Give --cap or --limits, not both: a cap sets the limits.")
    if versus is not None and column is None:
        raise tg.SettingsError("--versus needs --column, to say what it is compared with.")
    names = [name for name in (column, versus) if name is not None]
    table = read_table(file, names, actual, losses, loss, history, id, time, cutoff, read)
    for text in table.warnings:
        print(f"warning: {text}", file=sys.stderr)
    first, second = [*(table.keywords.pop("models") or [None]), None][:2]
    settings = {"null": null, "column": first, "season": season} | table.keywords
    try:
        seen = tg.monitor(
            table.frame, second, horizon, limits or (0, 1), cap, delta, sides, **settings
        )
    except tg.NotCovered as error:
        raise tg.NotCovered(f"{error} Here, pass --limits A B or --cap C.") from None

    facts = {name: getattr(seen, name) for name in _FACTS} | {"steps": seen.mean.size}
    for name in ("mean", "lower", "upper", "log_e", "p"):
        facts[name] = None if (array := getattr(seen, name)) is None else float(array[-1])
    facts |= {"null": seen.null, "statement": " ".join(str(seen).split())}
    text = str(seen)
    if plot is not None:
        figure = tg.plot.monitor(seen).figure
        facts["plot"] = save_plot(figure, plot, f"{file.stem}_monitor")
        text += f"\nPlot: {facts['plot']}"
    print(dumps(facts, indent=2, allow_nan=False) if json else text)
