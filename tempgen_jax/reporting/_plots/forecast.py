"""Forecasts beside what happened, in the data's own units and times."""

import math
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.ticker import MaxNLocator, StrMethodFormatter

from tempgen_jax import _checks
from tempgen_jax.errors import SettingsError
from tempgen_jax.reporting._plots.style import GREY, ORANGE, canvas, finish, literal
from tempgen_jax.reporting._text import show
from tempgen_jax.stats import Trials

_COLUMNS = ("origin", "lead", "channel", "actual", "forecast")
_ORIGINS = 240  # that are drawn by default, at the least
_FEWEST_PATHS, _MOST_PATHS = 6, 24
_MOST_CLASSES = 30
_FORECAST = {"color": ORANGE, "linewidth": 1.5, "linestyle": (0, (3, 1))}


def forecast(
    results: Trials,
    row: int | pd.Series | None = None,
    *,
    channel: str | None = None,
    lead: int | None = None,
    record: int | str | None = None,
    origins: slice | None = None,
    ax: Axes | None = None,
) -> Axes:
    """One channel's test values and their forecasts, each at the time that it is about.

    With several leads, whole forecasts are drawn from origins far enough apart not to overlap.
    Lines break at holes. Labels are drawn as points, and the wrong ones as crosses.

    Args:
        results: A sweep's `Results`, or the DataFrame that its `forecasts` returned. The time
            step is read from the origins, so choose among them with `origins`, not by thinning.
        row: The trial, as for `Results.forecasts`. Not needed for a DataFrame, or for one trial.
        channel: The channel's name. Default: the first.
        lead: Draw only this lead, from every origin.
        record: Of several test records, the ID or the number of the one to draw. Default: the
            first.
        origins: Which to draw, by position: `slice(-500, None)`, or `slice(None)` for all.
            Default: the first 240, or enough for six whole forecasts.
        ax: The axis to draw on. Default: a new figure.

    Example:
        >>> import numpy as np
        >>> import tempgen_jax as tg
        >>> results = tg.sweep(tg.Series(np.arange(100.0), "level"), tg.Naive(), seeds=1)
        >>> actual, predicted = tg.plot.forecast(results, 0).lines
        >>> [line.get_ydata()[0].round().item() for line in (actual, predicted)]
        [81.0, 80.0]
    """
    frame, notes = _frame(results, row), []
    frame, channel, channels = _one(frame, "channel", channel)
    notes += [f"1 of {channels:,} channels"] * (channels > 1)
    if "record" in frame or record is not None:
        frame = frame.assign(record=frame.get("record", 0))
        by = "id" if isinstance(record, str) and "id" in frame else "record"
        frame, record, records = _one(frame, by, record)
        name = frame["id"].iloc[0] if "id" in frame else record
        notes += [f"record {name} (1 of {records:,})"] * (records > 1)
    values = frame[["actual", "forecast"]].to_numpy(float)
    labels = bool(np.isin(values, range(_MOST_CLASSES)).all())
    if lead is not None or labels:
        frame, lead, _ = _one(frame, "lead", lead)

    times = np.unique(frame["origin"].to_numpy())
    places, step = _places(times)
    reach = int(frame["lead"].max())
    shown = places[_window(origins, reach, len(times))]
    if len(shown) < len(times):
        first = "first " * (origins is None)
        notes.append(f"{first}{len(shown):,} of {len(times):,} origins")
    frame = frame.assign(start=places[np.searchsorted(times, frame["origin"].to_numpy())])
    frame = frame[frame["start"].isin(shown)].sort_values(["start", "lead"])
    frame = frame.assign(place=frame["start"] + frame["lead"])
    frame = frame.assign(x=_times(frame["place"].to_numpy(), places, times, step))

    ax = canvas(ax, 7.5, 3.2)
    actual = frame.drop_duplicates("place").sort_values("place")
    style = {"color": GREY, "lw": 1, "drawstyle": "steps-mid" if labels else "default"}
    _line(ax, actual, "actual", actual["place"].diff() > 1, label="actual", **style)
    _draw_forecasts(ax, frame, labels)
    _label_time(ax, frame["x"].to_numpy(), step is None)
    if labels:
        ax.yaxis.set_major_locator(MaxNLocator(integer=True))
    ax.set_ylabel(literal(str(channel), 30))
    return finish(ax, "y", "; ".join(notes), columns=3)


def draw_ahead(history: Any, frame: Any, coverage: float, ax: Axes) -> Axes:
    """One channel of `Forecaster.predict`, after the rows "time" and "actual" of its `history`."""
    past, ahead = (one.rename(columns={"time": "x"}) for one in (history, frame))
    _line(ax, past, "actual", [], label="actual", color=GREY, lw=1)
    _line(ax, ahead, "forecast", [], label="forecast", color=ORANGE, lw=1.5)
    if "low" in ahead:
        band = ahead["x"].to_numpy(), ahead["low"].to_numpy(), ahead["high"].to_numpy()
        draw, width = (ax.fill_between, 0) if len(ahead) > 1 else (ax.vlines, 6)
        draw(*band, color=ORANGE, alpha=0.2, lw=width, label=f"{coverage:.0%} band")
    ax.axvline(past["x"].to_numpy()[-1], color=GREY, lw=0.6, ls=":")
    _label_time(ax, ahead["x"].to_numpy(), False)
    ax.set_ylabel(literal(str(frame["channel"].iloc[0]), 30))
    return finish(ax, "y", columns=3)


def _draw_forecasts(ax: Axes, frame: Any, labels: bool) -> None:
    leads = sorted(set(frame["lead"]))
    label = f"forecast at lead{'s' * (len(leads) > 1)} {show(leads)}"
    label = label if len(label) < 40 else f"forecast at {len(leads)} leads"
    if labels:
        right = frame["forecast"] == frame["actual"]
        for rows, marker, name in ((frame[right], ".", label), (frame[~right], "x", "wrong")):
            points = rows["x"].to_numpy(), rows["forecast"].to_numpy()
            ax.plot(*points, marker, color=ORANGE if marker == "x" else "k", ms=4, label=name)
    elif len(leads) == 1:
        _line(ax, frame, "forecast", frame["place"].diff() > 1, label=label, **_FORECAST)
    else:
        starts, chosen = frame.loc[frame["lead"] == leads[-1], "start"].unique(), []
        apart = max(leads[-1], math.ceil(frame["start"].nunique() / _MOST_PATHS))
        for start in starts:
            if not chosen or start >= chosen[-1] + apart:
                chosen.append(start)
        paths = frame[frame["start"].isin(chosen)]
        _line(ax, paths, "forecast", paths["start"].diff() > 0, label=label, **_FORECAST)
        first = paths.drop_duplicates("start")
        ax.plot(first["x"].to_numpy(), first["forecast"].to_numpy(), "o", color=ORANGE, ms=3.5)


def _line(ax: Axes, rows: Any, column: str, breaks: Any, **style: Any) -> None:
    """A line that is cut before each of `breaks`, with a dot for a value that stands alone."""
    x, at = rows["x"].to_numpy(), np.flatnonzero(breaks)
    x, y = np.insert(x, at, x[at]), np.insert(rows[column].to_numpy(float), at, np.nan)
    seen = np.pad(~np.isnan(y), 1)
    alone = seen[1:-1] & ~seen[:-2] & ~seen[2:]
    ax.plot(x, y, **style, **{"marker": ".", "markevery": alone} if alone.any() else {})


def _places(times: np.ndarray) -> tuple[np.ndarray, Any]:
    """Each origin's distance from the first in steps, and the step. One origin shows none."""
    if len(times) == 1:
        return np.zeros(1, int), None
    gaps = np.diff(times)
    step = np.sort(gaps)[(len(gaps) - 1) // 2]
    return np.r_[0, np.maximum(np.round(gaps / step), 1).cumsum()].astype(int), step


def _times(wanted: np.ndarray, places: np.ndarray, times: np.ndarray, step: Any) -> np.ndarray:
    """Counted from the nearest origin before, since months differ in length."""
    if step is None:
        return wanted
    before = np.searchsorted(places, wanted, side="right") - 1
    return times[before] + (wanted - places[before]) * step


def _label_time(ax: Axes, x: np.ndarray, by_lead: bool) -> None:
    ax.margins(x=0.01)
    if x.dtype.kind == "M":
        locator = AutoDateLocator(minticks=3, maxticks=9)
        ax.xaxis.set(major_locator=locator, major_formatter=ConciseDateFormatter(locator))
    else:
        ax.xaxis.set_major_locator(MaxNLocator(6, integer=x.dtype.kind in "iu"))
        ax.xaxis.set_major_formatter(StrMethodFormatter("{x:.12g}"))
    ax.set_xlabel("lead (steps ahead)" if by_lead else "time")


def _window(origins: Any, reach: int, count: int) -> slice:
    if origins is None:
        return slice(max(_ORIGINS, _FEWEST_PATHS * reach))
    ends = (origins.start, origins.stop) if isinstance(origins, slice) else ("",)
    if not all(end is None or pd.api.types.is_integer(end) for end in ends) or origins.step:
        raise SettingsError(f"origins must be a slice such as slice(0, 500), not {origins!r}.")
    if not range(count)[origins]:
        raise SettingsError(f"{origins!r} holds none of the {count:,} origins. They count from 0.")
    return origins


def _one(frame: Any, column: str, value: Any) -> tuple[Any, Any, int]:
    """The rows with `value`, by default the first; that value; and how many there are."""
    options = frame[column].unique().tolist()
    value = options[0] if value is None else _checks.plain(value)
    if value not in options:
        hint = f"Choose from: {show(options)}."
        hint = _checks.suggest(value, options) if isinstance(options[0], str) else hint
        raise SettingsError(f"These forecasts have no {column} {value!r}. {hint}")
    return frame[frame[column] == value], value, len(options)


def _frame(results: Any, row: Any) -> Any:
    frame: Any = results
    if not isinstance(results, pd.DataFrame) and hasattr(results, "forecasts"):
        frame = results.forecasts(0 if row is None and len(results.table) == 1 else row)
    if not isinstance(frame, pd.DataFrame) or not set(_COLUMNS) <= set(frame) or frame.empty:
        raise SettingsError(
            "Pass the Results of a sweep and a row, or the DataFrame of results.forecasts(row): "
            f"one or more rows of {', '.join(_COLUMNS)}."
        )
    origin = frame["origin"]
    if origin.dtype.kind == "m":  # Matplotlib has no axis for durations
        return frame.assign(origin=origin.dt.total_seconds())
    return frame.assign(origin=origin.dt.tz_localize(None)) if origin.dtype.kind == "M" else frame
