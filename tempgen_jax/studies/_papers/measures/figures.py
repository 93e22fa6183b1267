"""The figure of `measures`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

import tempgen_jax as tg


def coefficients(values: Any, settings: Sequence[str]) -> tuple[Any, str]:
    """A row for each measure, and a column for each setting, their mean and their worst."""
    ax = tg.plot.figure(6.5, 4.6)
    ax.imshow(values.to_numpy(), cmap="RdBu", vmin=-1.2, vmax=1.2, aspect="auto")
    for (row, column), value in np.ndenumerate(values.to_numpy()):
        text = "" if np.isnan(value) else f"{value:z.2f}".replace("-", "\N{MINUS SIGN}")
        colour = "white" if abs(value) > 0.7 else "black"
        ax.text(column, row, text, ha="center", va="center", color=colour, fontsize=9)
    ax.axvline(len(settings) - 0.5, color="white", linewidth=4)
    names = [name.replace("_", " ") for name in values]
    ax.set_xticks(range(len(names)), names, rotation=40, ha="right", rotation_mode="anchor")
    ax.set_yticks(range(len(values)), values.index)
    ax.set(xlabel="the one setting that varies")
    ax.grid(False)
    caption = (
        "Kendall's coefficient of each measure with the gap. At 1 it orders every two networks as "
        "their gaps do, at 0 it is no better than a coin, and at -1 it is always wrong."
    )
    return ax, caption
