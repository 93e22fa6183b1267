"""The figure of one class along one axis of `rademacher`."""

from typing import Any

import tempgen_jax as tg
from tempgen_jax.reporting import show
from tempgen_jax.studies._rademacher.trial import AXES, DEEP


def figure(name: str, axis: str, part: Any) -> tuple[Any, str]:
    titles = {"estimate": f"estimate ({part['label'].iloc[0]})", "bound": "upper bound"}
    if name == DEEP:
        titles |= {"bound": "upper bound, Golowich", "neyshabur": "upper bound, Neyshabur"}
    long = part.rename(columns=titles).melt([axis, "seed"], list(titles.values()), "curve")
    ax = tg.plot.figure()
    ax.set_xscale("log")
    tg.plot.curves(long, axis, "value", by="curve", log=True, ax=ax)
    ax.set_ylabel("complexity (mean, 95% interval)")
    held = {other: int(part[other].iloc[0]) for other in AXES[name] if other != axis}
    return ax, f"The {name} class as {axis} varies, at {show(held)}."
