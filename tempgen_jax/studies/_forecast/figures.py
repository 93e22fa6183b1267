"""The figures of `forecast`, drawn from its archive."""

from collections.abc import Callable
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

import tempgen_jax as tg
from tempgen_jax.reporting import BLUE, GREY, draw_ahead, legend_above
from tempgen_jax.stats import over_time
from tempgen_jax.studies._forecast.ahead import COVERAGE


def ranked(ranking: Any, mean_loss: float | None, columns: int) -> Any:
    """A row for each model, with its error per column."""
    ax, loss = _rows(ranking, columns), ranking["loss"]
    if mean_loss is not None:
        ax.axvline(mean_loss / columns, color=GREY, linestyle=":", label="predicting the mean")
    if loss.min() > 0 and max(loss.max(), mean_loss or 0) >= 8 * loss.min():
        ax.set_xscale("log")
    ax.set_xlabel("mean squared error (training variances)")
    legend_above(ax, 3)
    return ax


def behind(ranking: Any, pairs: Any, columns: int) -> Any:
    """A row for each model, with its paired ratio to the one of lowest error.

    If that has no error at all, there is only a difference.
    """
    best = ranking["model"].iloc[0]
    pairs = over_time.against(pairs, best)
    is_ratio = bool(pairs["ratio"].notna().all())
    names = ["ratio", "ratio_low", "ratio_high"] if is_ratio else ["difference", "low", "high"]
    ends = pairs[names].set_axis(["loss", "low", "high"], axis=1)
    ends.loc[best] = tie = float(is_ratio)
    ax = _rows(ranking[["model", "may_be_best"]].join(ends, on="model"), 1 if is_ratio else columns)
    ax.axvline(tie, color=GREY, linewidth=1, linestyle="--", label="no difference", zorder=1)
    if is_ratio and ends["high"].max() >= 8 * ends["low"].min():
        ax.set_xscale("log")
    how = f"over that of {best}" if is_ratio else f"less that of {best} (training variances)"
    ax.set_xlabel(f"mean squared error {how}")
    legend_above(ax, 3)
    return ax


def _rows(ranking: Any, columns: int) -> Any:
    """Each model's loss and interval. Those that are ruled out are hollow."""
    ax, ranking = tg.plot.figure(height=1.4 + 0.4 * len(ranking)), ranking.reset_index(drop=True)
    loss, low, high = (ranking[name] / columns for name in ("loss", "low", "high"))
    ax.hlines(ranking.index, low, high, color=BLUE, linewidth=1.6)
    best = ranking["may_be_best"].astype(bool)
    marks = (best, "may be best", "o", BLUE), (~best, "ruled out", "s", "white")
    for rows, label, marker, face in marks:
        if rows.any():
            ax.plot(loss[rows], loss.index[rows], marker, color=BLUE, mfc=face, label=label)
    ax.set_yticks(ranking.index, ranking["model"])
    ax.set_ylim(len(ranking) - 0.5, -0.5)
    return ax


def forecasts(frame: Any) -> Figure:
    """Those of the test period."""
    return _panels(
        _dated(frame, "origin"), lambda rows, ax: tg.plot.forecast(rows, origins=slice(None), ax=ax)
    )


def future(history: Any, frame: Any) -> Figure:
    """The forecast after the file's end, behind the last rows."""
    past = dict(list(_dated(history, "time").groupby("channel")))

    def draw(rows: Any, ax: Any) -> None:
        draw_ahead(past[rows["channel"].iloc[0]], rows, COVERAGE, ax)

    return _panels(_dated(frame, "time"), draw)


def _dated(frame: Any, column: str) -> Any:
    if pd.api.types.is_numeric_dtype(frame[column]):
        return frame
    return frame.assign(**{column: pd.to_datetime(frame[column])})


def _panels(frame: Any, draw: Callable[[Any, Any], Any]) -> Figure:
    """One for each channel that was kept."""
    channels = list(frame.groupby("channel", sort=False))
    figure = Figure(figsize=(9, 1.5 + 1.5 * len(channels)), layout="constrained")
    axes: Any = figure.subplots(len(channels), squeeze=False, sharex=True)
    for index, (ax, (_, rows)) in enumerate(zip(axes[:, 0], channels, strict=True)):
        draw(rows, ax)
        ax.spines[["top", "right"]].set_visible(False)
        ax.label_outer()
        if index:
            ax.get_legend().remove()
    return figure
