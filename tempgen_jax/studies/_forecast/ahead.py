"""The forecasts of `forecast`: those after the file's end, and a few of the test period."""

import dataclasses
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import tempgen_jax as tg
from tempgen_jax.caveats import Cause, Caveat
from tempgen_jax.data import record_ids, roles
from tempgen_jax.reporting import spreadsheet_csv, write_text
from tempgen_jax.studies._forecast.sizes import original
from tempgen_jax.studies._framework.study import Sweep

FORECAST, MODEL = "forecast.csv", "model"
COVERAGE = 0.8
_ORIGINS, _PATHS, _CHANNELS = 200, 6, 3  # that are drawn
_HISTORY, _HORIZONS, _MOST_HISTORY = 72, 4, 3000  # rows that are drawn before a forecast


def write(results: Any, row: Any, series: Any, read: Any, folder: Path) -> dict[str, pd.DataFrame]:
    """Refit a trial on all rows, and save it and its forecast. Returns what is drawn of that."""
    try:
        forecaster = results.forecaster(row["trial"], refit=True, coverage=COVERAGE)
    except tg.SettingsError:
        forecaster = results.forecaster(row["trial"], coverage=COVERAGE)
        text = "Training on all rows diverged, so the saved model has not seen the last ones."
        warnings.warn(Caveat(text, Cause.DIVERGED), tg.TempgenWarning, stacklevel=1)
    forecaster.save(folder / MODEL, read=read)
    try:
        frame = forecaster.predict(series)
    except tg.DataError as error:  # the ranking and the model are still of use
        text = f"There is no {FORECAST}: {error}"
        warnings.warn(Caveat(text, Cause.HOLES), tg.TempgenWarning, stacklevel=1)
        return {}
    write_text(folder / FORECAST, spreadsheet_csv(frame))

    frame = frame[frame["channel"].isin(_drawn(series))]
    record = 0
    if "id" in frame:
        frame = frame[frame["id"] == frame["id"].iloc[-1]]
        record = list(map(str, record_ids(series))).index(str(frame["id"].iloc[0]))
    rows = min(max(_HISTORY, _HORIZONS * frame["lead"].max()), _MOST_HISTORY)
    history = _history(original(series), record, rows, frame["time"])
    return {"ahead": _plain(frame, "time"), "history": _plain(history, "time")}


def backtest(results: Any, row: Any, planned: Sweep, season: int) -> pd.DataFrame:
    """The last origins of a few channels: all at lead 1, and some at every lead."""
    leads, series = int(np.max(planned.training.horizon)), planned.source
    count = max(_ORIGINS, _PATHS * leads, 2 * season)
    count = min(count, max(_MOST_HISTORY * _ORIGINS // leads, leads + 1))
    ids = None
    if len(series.starts) > 1:
        ids = [results.losses(row["trial"]).index.get_level_values("id")[-1]]
    frame = results.forecasts(row["trial"], last=count, channels=_drawn(series), ids=ids)
    whole = frame["origin"].isin(frame["origin"].drop_duplicates().iloc[::-leads])
    return _plain(frame[whole | (frame["lead"] == 1)], "origin")


def _drawn(series: Any) -> list[str]:
    used = roles(series)
    names = [series.names[used.columns[at]] for at in used.targets or range(used.inputs)]
    places = np.linspace(0, len(names) - 1, min(_CHANNELS, len(names))).round().astype(int)
    return [names[at] for at in places]


def _history(series: Any, record: int, rows: int, future: Any) -> pd.DataFrame:
    """A record's last rows, on the clock of its forecast's times."""
    own = slice(*(*series.starts, None)[record : record + 2])
    values, times = series.values[own], None if series.times is None else series.times[own]
    alone = dataclasses.replace(series, values=values, times=times, starts=(0,), split_by=None)
    frame = alone.to_frame()[_drawn(series)].iloc[-rows:]
    if zone := getattr(future.dtype, "tz", None):
        frame = frame.tz_localize("UTC").tz_convert(zone)
    return pd.concat(
        pd.DataFrame({"time": frame.index, "channel": name, "actual": column.to_numpy()})
        for name, column in frame.items()
    )


def _plain(frame: Any, column: str) -> pd.DataFrame:
    """The archive holds dates as text, and durations as seconds."""
    times = frame[column]
    if times.dtype.kind == "M":
        times = times.dt.tz_localize(None).dt.strftime("%Y-%m-%dT%H:%M:%S.%f")
    return frame.assign(**{column: times.dt.total_seconds() if times.dtype.kind == "m" else times})
