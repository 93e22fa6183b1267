"""What a report shows beyond a sweep's table: learning curves, and errors by lead and channel."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from tempgen_jax import stats, sweeps
from tempgen_jax.reporting._cells import named, spread
from tempgen_jax.reporting._contests import TASKS
from tempgen_jax.reporting._plots.learning import draw_learning, with_curves
from tempgen_jax.reporting._plots.means import compare
from tempgen_jax.reporting._plots.style import figure, finish, styled_groups

Figures = dict[str, tuple[Axes, str]]

_CELLS = 6  # in one figure
_COLUMNS = 7  # leads or channels in one table
_CHANNELS = 20  # in one figure


def details_of(results: Any) -> dict[str, pd.DataFrame]:
    """What a report needs beyond the table, small enough to save. Each has a column "trial"."""
    found = {TASKS: sweeps.tasks_of(results)}
    found |= {"curves": results.curves} if len(results.curves) else {}
    for name in ("lead", "channel"):
        errors = results.errors.groupby(["trial", name], sort=False)["mse"].mean().reset_index()
        if errors["trial"].duplicated().any():
            found[name] = errors
    return found | stats.over_time.cosines_of(results.table, results._evidence)


def show_details(
    table: Any, axes: Sequence[str], details: Mapping[str, Any]
) -> tuple[Figures, dict[str, pd.DataFrame]]:
    """The figures and tables of whichever details there are."""
    figures: Figures = {}
    tables = {}
    if "curves" in details and len(trials := with_curves(table, details["curves"])):
        figures["learning_curves"] = (
            draw_learning(trials, details["curves"], list(axes), _CELLS),
            "Loss during training. A star marks a step whose weights were kept. The baselines are "
            "scored on the test set, which on a recording may be easier or harder than the rest.",
        )
    for name, draw in (("lead", _by_lead), ("channel", _by_channel)):
        if name not in details:
            continue
        trials = stats.finished_trials(named(table, axes))[["cell", "seed", "trial"]]
        errors = trials.merge(details[name], on="trial")
        if errors.empty:
            continue
        cells = errors["cell"].unique()
        ax, note = draw(errors[errors["cell"].isin(spread(cells, _CELLS))])
        note += f" It shows {_CELLS} of {len(cells):,} cells." * (len(cells) > _CELLS)
        heading = f"Mean squared test error by {name}, in scaled units"
        figures[f"error_by_{name}"] = ax, f"{heading}.{note}"
        count = errors[name].nunique()
        heading += f" ({_COLUMNS} of {count:,} {name}s)" * (count > _COLUMNS)
        tables[f"{heading}, with intervals over seeds only"] = _table(errors, name)
    return figures, tables


def _by_lead(errors: Any) -> tuple[Axes, str]:
    ax = figure()
    for label, style, rows in styled_groups(errors, ["cell"]):
        by = rows.groupby("lead")["mse"]
        leads, marks = by.mean().index.to_numpy(), max(1, by.ngroups // 12)
        ax.plot(leads, by.mean().to_numpy(), label=label, markevery=marks, markersize=4, **style)
        ax.fill_between(leads, by.min(), by.max(), color=style["color"], alpha=0.15, lw=0)
    ax.xaxis.set_major_locator(MaxNLocator(8, integer=True))
    ax.set(xlabel="lead (steps ahead)", ylabel="squared error (mean and range over seeds)")
    return finish(ax, "y"), ""


def _by_channel(errors: Any) -> tuple[Axes, str]:
    means = errors.groupby("channel")["mse"].mean()
    worst = errors[errors["channel"].isin(means.nlargest(_CHANNELS).index)]
    ax = compare(worst, "channel", "mse", by="cell")
    ax.set_xlabel("squared error (mean, 95% interval over seeds)")
    return ax, f" These are the worst {_CHANNELS} of {len(means):,}." * (len(means) > _CHANNELS)


def _table(errors: Any, name: str) -> pd.DataFrame:
    values = errors[name].unique()
    shown = spread(sorted(values) if name == "lead" else values, _COLUMNS)
    rows = []
    for cell, group in errors.groupby("cell", sort=False):
        seeds = (group[group[name] == value].groupby("seed")["mse"].mean() for value in shown)
        rows.append([cell, *map(stats.mean, seeds)])
    return pd.DataFrame(rows, columns=["cell", *(f"{name} {value}" for value in shown)])
