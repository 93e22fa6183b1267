"""Training and validation loss against the step."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import FixedLocator, MaxNLocator, StrMethodFormatter

from tempgen_jax import _checks
from tempgen_jax.errors import SettingsError
from tempgen_jax.reporting._cells import find_axes, named, spread
from tempgen_jax.reporting._plots.style import (
    COLOURS,
    GREY,
    MARKERS,
    canvas,
    finish,
    literal,
    log_if_wide,
)
from tempgen_jax.reporting._text import show_setting
from tempgen_jax.stats import Trials, finished_trials

_PARTS = {"train_loss": ("training", "--"), "validation_loss": ("validation", "-")}
_BASELINES = {"mean_loss": ("mean (test)", ":"), "persistence_loss": ("last value (test)", "-.")}
_KEPT = {"marker": "*", "markersize": 11, "markeredgecolor": "white", "linestyle": "", "zorder": 3}
_BELOW = 30  # a logarithmic axis ends at the lowest validation loss over this
_UNEVEN = 5
_SAME = 0.02  # baselines that differ by less are drawn as one


def learning_curves(
    results: Trials,
    *,
    by: str | Iterable[str] | None = None,
    where: Mapping[str, Any] | None = None,
    limit: int = 6,
    log: bool | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Training and validation loss at each check: the mean and the range over seeds.

    A star marks each step whose weights a seed kept. The level lines are the test losses of
    predicting the mean and of repeating the last value. Diverged trials are left out.

    Args:
        results: A sweep's `Results`, or a `Fitted`. One made under `vmap` counts as several seeds.
        by: The columns that tell the curves apart. Other axes are averaged over, but never runs
            of different lengths. Default: every axis.
        where: Draw only the trials with these values, such as `{"depth": [2, 8], "rho": 0.8}`.
        limit: The most cells to draw. Of more, an even spread is drawn, and the legend says so.
        log: Use a log axis for the loss. Default: if the losses span a factor of 8 or more.
        ax: The axis to draw on. Default: a new figure.

    Example:
        >>> import jax
        >>> import tempgen_jax as tg
        >>> x = tg.AR1().sample(jax.random.key(0), 2000)
        >>> training = tg.Training(steps=80, learning_rate=0.1, validation_size=200, checks=4)
        >>> fitted = tg.fit(jax.random.key(1), tg.Linear(lags=1), x, training)
        >>> tg.plot.learning_curves(fitted).lines[0].get_xdata().tolist()
        [0, 20, 40, 60, 80]
    """
    limit = _checks.whole("limit", limit, high=None)
    table, curves = _of_fit(results) if hasattr(results, "curve") else _of_sweep(results)
    if curves.empty:
        raise SettingsError(
            "There are no learning curves, since nothing was checked during training. Set "
            "validation_size or checks in tg.Training."
        )
    table = with_curves(_chosen(table, where or {}), curves)
    if table.empty:
        raise SettingsError(
            "None of these trials has a learning curve: they diverged, or were not checked, or "
            "their model takes no steps."
        )
    keys = find_axes(table) if by is None else [by] if isinstance(by, str) else list(by)
    keys = [_checks.choice("column", key, table.columns) for key in dict.fromkeys(keys)]
    return draw_learning(table, curves, keys, limit, log, ax)


def with_curves(table: Any, curves: Any) -> Any:
    """The finished trials that have a curve."""
    known = curves.dropna(subset=list(_PARTS), how="all")["trial"]
    return finished_trials(table[table["trial"].isin(known)])


def draw_learning(
    table: Any,
    curves: Any,
    keys: list[str],
    limit: int,
    log: bool | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The curves of the trials in `table`, which all have one."""
    checks = table["trial"].map(curves.groupby("trial").size())
    table = table.assign(checks=checks)
    for name in ("steps", "checks"):  # a mean needs the same steps from every trial
        if name in table and named(table, keys).groupby("cell")[name].nunique().max() > 1:
            keys = [*keys, name]
    cells = list(named(table, keys).groupby("cell", sort=False))
    shown = spread(cells, limit)
    ax = canvas(ax, 6.0, 4.4)
    colours = [COLOURS[index % len(COLOURS)] for index in range(len(shown))]
    for index, (_, cell) in enumerate(shown):
        rows = cell[["trial", "seed"]].drop_duplicates().merge(curves, on="trial")
        _draw_cell(ax, cell, rows, colours[index], MARKERS[index % len(MARKERS)])
    for index, (name, _) in enumerate(shown if keys else ()):
        style = {"color": colours[index], "marker": MARKERS[index % len(MARKERS)], "markersize": 4}
        ax.plot([], [], label=literal(name, 32), **style)
    drawn: Any = pd.concat([cell for _, cell in shown])
    key = GREY if len(shown) > 1 else colours[0]
    for column, (label, dashes) in _PARTS.items():
        if curves.loc[curves["trial"].isin(drawn["trial"]), column].notna().any():
            ax.plot([], [], dashes, color=key, label=label)
    if "kept_step" in drawn and drawn["kept_step"].notna().any():
        ax.plot([], [], color=key, label="kept", **_KEPT)
    for column, (label, dashes) in _BASELINES.items():
        if column in drawn and drawn[column].notna().any():
            levels = [cell[column].mean() for _, cell in shown]
            _draw_levels(ax, np.array(levels), colours, label, dashes)

    log_if_wide(ax, log)
    _show_early_stopping(ax, curves[curves["trial"].isin(drawn["trial"])])
    ticks = MaxNLocator(6, integer=True, steps=[1, 2, 5, 10])
    if ax.get_xscale() == "function":
        ticks = FixedLocator([round(ax.dataLim.xmax * (part / 5) ** 2) for part in range(6)])
    ax.xaxis.set_major_locator(ticks)
    ax.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    several = drawn["seed"].nunique() > 1
    ax.set(xlabel="training step", ylabel="loss" + " (mean and range over seeds)" * several)
    left_out = f"{len(shown)} of {len(cells):,} cells, evenly spread over the grid"
    return finish(ax, "y", left_out * (len(shown) < len(cells)), columns=2 if keys else 3)


def _show_early_stopping(ax: Axes, curves: Any) -> None:
    """A short series is soon learnt by heart, which would squeeze the kept steps into a corner."""
    floor = curves["validation_loss"].min() / _BELOW
    if ax.get_yscale() == "log" and ax.get_ylim()[0] < floor:
        ax.set_ylim(floor, min(ax.get_ylim()[1], 1.5 * ax.dataLim.ymax))
    gaps = curves.groupby("trial")["step"].diff().groupby(curves["trial"])
    if (gaps.last() > _UNEVEN * gaps.first()).any():  # the default checks lie at squares
        ax.set_xscale("function", functions=(_root, lambda x: x * np.abs(x)))
        ax.set_xlim(-curves["step"].max() / 2000, 1.03 * curves["step"].max())


def _root(x: Any) -> Any:
    return np.sign(x) * np.sqrt(np.abs(x))


def _draw_cell(ax: Axes, cell: Any, rows: Any, colour: str, marker: str) -> None:
    seeds = rows.groupby(["step", "seed"])[list(_PARTS)].mean().groupby("step")
    mean, low, high = seeds.mean(), seeds.min(), seeds.max()
    steps = mean.index.to_numpy()
    marks = {"marker": marker, "markersize": 3.5, "markevery": max(1, len(steps) // 10)}
    for column, (_, dashes) in _PARTS.items():
        if mean[column].notna().any():
            ax.plot(steps, mean[column].to_numpy(), ls=dashes, color=colour, lw=1.3, **marks)
            ax.fill_between(steps, low[column], high[column], color=colour, alpha=0.15, lw=0)
    if "kept_step" in cell and len(kept := np.unique(cell["kept_step"].dropna())):
        ax.plot(kept, np.interp(kept, steps, mean["validation_loss"]), color=colour, **_KEPT)


def _draw_levels(ax: Axes, levels: np.ndarray, colours: list[str], label: str, dashes: str) -> None:
    if np.ptp(levels) <= _SAME * abs(levels.mean()):
        ax.axhline(levels.mean(), ls=dashes, color=GREY, lw=1, label=label)
        return
    for level, colour in zip(levels, colours, strict=True):
        ax.axhline(level, ls=dashes, color=colour, lw=0.8, alpha=0.7)
    ax.plot([], [], ls=dashes, color=GREY, lw=1, label=label)


def _chosen(table: Any, where: Mapping[str, Any]) -> Any:
    if not isinstance(where, Mapping):
        raise SettingsError(f'where must be a dict, such as {{"depth": 2}}, not {where!r}.')
    for name, values in where.items():
        column = table[_checks.choice("column", name, table.columns)]
        listed = list(values) if pd.api.types.is_list_like(values) else [values]
        table = table[column.isin(listed) | (column.isna() & (None in listed))]
        if table.empty:
            there = ", ".join(map(show_setting, column.unique()[:20]))
            raise SettingsError(f"No trial has {name} = {values!r}. Choose from: {there}.")
    return table


def _of_sweep(results: Any) -> tuple[Any, Any]:
    if not isinstance(getattr(results, "curves", None), pd.DataFrame):
        kind = type(results).__name__
        raise SettingsError(f"Pass the Results of a sweep or the Fitted of a fit, not a {kind}.")
    return results.table, results.curves


def _of_fit(fitted: Any) -> tuple[Any, Any]:
    if fitted.curve is None:
        return None, pd.DataFrame()
    seeds, checks = np.arange(np.size(fitted.train_loss)), np.shape(fitted.curve["step"])[-1]
    status = np.where(np.ravel(fitted.diverged), "diverged", "ok")
    table = pd.DataFrame({"seed": seeds, "steps": np.ravel(fitted.steps), "status": status})
    if fitted.kept_step is not None:
        table["kept_step"] = np.ravel(fitted.kept_step)
    curves = pd.DataFrame({name: np.ravel(values) for name, values in fitted.curve.items()})
    curves = curves.assign(trial=seeds.repeat(checks)).drop_duplicates(["trial", "step"])
    return table.assign(trial=seeds), curves
