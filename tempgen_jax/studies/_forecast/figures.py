"""The forecast plot of `forecast`, drawn from its archive."""

from typing import Any

import pandas as pd
from matplotlib.figure import Figure

import tempgen_jax as tg


def forecasts(frame: Any) -> Figure:
    """A panel for each channel that was kept."""
    if not pd.api.types.is_numeric_dtype(frame["origin"]):
        frame = frame.assign(origin=pd.to_datetime(frame["origin"]))
    channels = list(frame.groupby("channel", sort=False))
    figure = Figure(figsize=(9, 1.5 + 1.5 * len(channels)), layout="constrained")
    axes: Any = figure.subplots(len(channels), squeeze=False, sharex=True)
    for index, (ax, (_, rows)) in enumerate(zip(axes[:, 0], channels, strict=True)):
        tg.plot.forecast(rows, origins=slice(None), ax=ax)
        ax.spines[["top", "right"]].set_visible(False)
        ax.label_outer()
        if index:
            ax.get_legend().remove()
    return figure
