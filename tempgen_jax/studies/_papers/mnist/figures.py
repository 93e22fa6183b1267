"""The figures of one classifier of `mnist`."""

from typing import Any

import tempgen_jax as tg

BOUNDS = {"hoeffding": "Hoeffding bound", "vc": "VC bound"}


def bounds_of(part: Any) -> dict[str, str]:
    return {column: title for column, title in BOUNDS.items() if part[column].notna().any()}


def _curves(part: Any, columns: dict[str, str], ylabel: str, ax: Any) -> Any:
    long = part.rename(columns=columns).melt(["n", "seed"], list(columns.values()), "curve")
    tg.plot.curves(long, "n", "value", by="curve", ax=ax)
    ticks = sorted(set(part["n"]))[::-2]
    ax.set_xticks(ticks, [f"{tick:,}" for tick in ticks], fontsize="small")
    ax.minorticks_off()
    ax.set(xlabel="training digits, n", ylabel=f"{ylabel}\n(mean, 95% interval)")
    return ax


def loss_figure(part: Any) -> Any:
    columns = {"train_loss": "training", "test_loss": "test"}
    return _curves(part, columns, "cross-entropy in nats", tg.plot.figure())


def gap_figure(part: Any) -> Any:
    ax = tg.plot.figure()
    ax.set_yscale("symlog", linthresh=0.01)
    top = 2 * max(1, part[list(BOUNDS)].max(axis=None))
    ax.axhspan(1, top, color="#eeeeee", zorder=0, label="Vacuous")
    # Curves are coloured in the order of their names, so the gap has one colour in every figure.
    _curves(part, {"gap": "Gap, measured"} | bounds_of(part), "training less test accuracy", ax)
    ax.set_ylim(min(0, part["gap"].min()) - 0.002, top)
    return ax
