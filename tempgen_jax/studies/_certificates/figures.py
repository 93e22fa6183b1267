"""The figures of `certificates`."""

from typing import Any

import tempgen_jax as tg
from tempgen_jax.reporting import legend_above
from tempgen_jax.studies._certificates.trial import (
    BLOCKING,
    DATA_FREE,
    GAUSSIAN,
    HOEFFDING,
    PAC_BAYES,
)

_CURVES = (GAUSSIAN, BLOCKING, HOEFFDING, PAC_BAYES, DATA_FREE, "online")


def figures(table: Any, reference: Any, rho: float, n: int) -> dict[str, tuple[Any, str]]:
    given = reference.dropna(subset="bound")
    given = given.assign(
        median=given.groupby("method")["bound"].transform("median"),
        method=given["method"].where(given["certified"], given["method"] + "*"),
    ).sort_values("median")
    beside = {"true_risk": "true risk", "trivial_risk": "predicting zero"}
    found = {}
    for name, vacuous in (("nonvacuous", False), ("vacuous", True)):
        part = given[(given["median"] >= 1) == vacuous]
        if len(part):
            found[name] = (
                tg.plot.compare(part, "method", "bound", beside=beside, log=vacuous),
                f"The {name} bounds at rho {rho} and n {n:,}, each beside the true risk of the "
                "predictor that it is about. A star marks one that guarantees nothing.",
            )
    same = "The true risk is that of the held-out model."
    return found | {
        "length": (_curves(table[table["rho"] == rho], "n"), f"As n grows, at rho {rho}. {same}"),
        "dependence": (_curves(table[table["n"] == n], "rho"), f"As rho grows, at n {n:,}. {same}"),
    }


def _curves(table: Any, x: str) -> Any:
    ax = tg.plot.figure(6.5, 4.6)
    means = table[table["method"] == GAUSSIAN].groupby(x)[["true_risk", "trivial_risk"]].mean()
    ax.plot(means["true_risk"], color="black", linewidth=1, label="true risk")
    ax.plot(means["trivial_risk"], color="grey", linestyle="--", label="predicting zero")
    tg.plot.curves(table[table["method"].isin(_CURVES)], x, "bound", by="method", ax=ax)
    ax.set_ylim(bottom=0)
    legend_above(ax, 2)
    return ax
