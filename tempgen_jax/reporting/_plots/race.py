"""The plot of a tuning's race."""

from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes

from tempgen_jax.errors import SettingsError
from tempgen_jax.reporting._plots.style import COLOURS, canvas, finish, literal, log_if_wide

if TYPE_CHECKING:  # it would import JAX, which most plots do without
    from tempgen_jax.sweeps import Tuned

_SHOWN = 2  # times the median loss, above which a setting would flatten the others


def race(tuned: "Tuned", ax: Axes | None = None) -> Axes:
    """Each setting's validation loss at each rung that it reached. A cross marks where it dropped.

    A model that is solved takes no steps, and is a level line at its best setting.

    Args:
        tuned: What `tg.tune` returned.
        ax: The axis to draw on. Default: a new figure.

    Example:
        >>> import tempgen_jax as tg
        >>> tuned = tg.tune(tg.AR1(), tg.Ridge(1), None, {"lags": [1, 64], "n": 500})
        >>> tg.plot.race(tuned).get_ylabel()
        'validation loss'
    """
    if not hasattr(tuned, "race"):
        raise SettingsError(f"Pass what tg.tune returns, not a {type(tuned).__name__}.")
    return draw_race(tuned.race, ax)


def draw_race(table: Any, ax: Axes | None = None) -> Axes:
    """`Tuned.race`."""
    ax, loss = canvas(ax), table["validation_loss"]
    shown = table[loss <= _SHOWN * abs(loss[np.isfinite(loss)].median())]
    last, labels = table["rung"].max(), table.get("model", "a setting")
    for index, (label, rows) in enumerate(shown.assign(model=labels).groupby("model", sort=False)):
        style = {"color": COLOURS[index % len(COLOURS)], "linewidth": 1}
        if not rows["step"].any():
            level, name = rows["validation_loss"].min(), f"{label}, at best"
            ax.axhline(level, linestyle="--", label=literal(name), **style)
            continue
        for _, path in rows.groupby("setting"):
            end, chosen = path.iloc[-1], path["chosen"].any()
            ax.plot(path["step"], path["validation_loss"], alpha=1 if chosen else 0.5, **style)
            marker = "o" if end["rung"] == last else "x"
            ax.plot(end["step"], end["validation_loss"], marker, markersize=5, **style)
        ax.plot([], [], label=literal(str(label)), **style)
    end = table[table["chosen"]].iloc[-1]
    star = {"color": "black", "markersize": 12, "label": "chosen", "clip_on": False}
    ax.plot(end["step"], end["validation_loss"], "*", **star)
    log_if_wide(ax, None)
    ax.set(xlabel="step", ylabel="validation loss", xlim=(0, None))
    hidden = table["setting"].nunique() - shown["setting"].nunique()
    return finish(ax, "y", f"{hidden} far worse setting(s) are left out" * bool(hidden))
