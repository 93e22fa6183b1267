"""After the sweep of `forecast`: choose on validation, rank on test, and keep some forecasts."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

import tempgen_jax as tg
from tempgen_jax.caveats import as_caveat
from tempgen_jax.stats import over_time
from tempgen_jax.studies._framework.study import MAIN

_ORIGINS, _PATHS, _CHANNELS = 200, 6, 3  # that are drawn
_TUNED = ["penalty", "learning_rate"]


def choose_and_rank(
    leads: int, season: int, results: Mapping[str, Any], details: Any
) -> dict[str, pd.DataFrame]:
    """The details that the report needs, so that it can do without the data and the store."""
    best = results[MAIN].best(over=_TUNED)
    trials = tg.stats.finished_trials(best.table)
    winner = trials[trials["model"] == trials.groupby("model")["test_loss"].mean().idxmin()]
    found = {
        "chosen": best.table[["trial"]],
        "forecasts": _excerpt(best.forecasts(winner.iloc[0]), leads, season),
    }
    return found | ranked(results[MAIN])


def ranked(results: Any) -> dict[str, pd.DataFrame]:
    """The details that hold the ranking. They need only the store."""
    with warnings.catch_warnings():  # the report has them
        warnings.simplefilter("ignore", tg.TempgenWarning)
        ranking = results.best(over=_TUNED).rank("model")
    return {
        "ranking": ranking.table,
        "pairs": ranking.pairs,
        "needed": pd.DataFrame([over_time.Needed.of(ranking)]),
        "doubts": _saved(ranking.warnings),
    }


def _saved(warnings: Sequence[str]) -> pd.DataFrame:
    return pd.DataFrame({"text": [as_caveat(one).to_json() for one in warnings]}, dtype=object)


def _excerpt(frame: Any, leads: int, season: int) -> Any:
    """The last origins of a few channels: all at lead 1, and some at every lead."""
    channels = frame["channel"].unique()
    places = np.linspace(0, len(channels) - 1, min(_CHANNELS, len(channels))).round().astype(int)
    frame = frame[frame["channel"].isin(channels[places])]
    if "record" in frame:
        frame = frame[frame["record"] == frame["record"].max()]
    origins = frame["origin"].drop_duplicates().iloc[-max(_ORIGINS, _PATHS * leads, 2 * season) :]
    whole = frame["origin"].isin(origins.iloc[::-leads])
    frame = frame[whole | (frame["origin"].isin(origins) & (frame["lead"] == 1))]
    origin = frame["origin"]
    if origin.dtype.kind == "M":  # the archive holds dates as text
        origin = origin.dt.tz_localize(None).dt.strftime("%Y-%m-%dT%H:%M:%S.%f")
    return frame.assign(origin=origin.dt.total_seconds() if origin.dtype.kind == "m" else origin)
