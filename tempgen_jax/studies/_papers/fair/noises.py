"""The comparison of `fair` under noise whose size clusters, which makes the losses dependent too.

N_eff is matched in two ways. That of the values follows rho alone. That of the best predictor's
squared errors follows the noise alone, so matching it gives both values of rho the same N.
"""

from typing import Any

import pandas as pd

import tempgen_jax as tg
from tempgen_jax.reporting import (
    GREY,
    Finding,
    cell_table,
    legend_above,
    percent,
    show,
    trial_warnings,
)
from tempgen_jax.stats import over_time
from tempgen_jax.studies._framework.claims import Claim, reported
from tempgen_jax.studies._framework.recipes import Recipe
from tempgen_jax.studies._framework.study import Analysis, Sweep
from tempgen_jax.studies._papers.depths import reduction
from tempgen_jax.studies._papers.fair.arms import SMALLER, STRONG, WEAK, grids, smaller
from tempgen_jax.studies._papers.fair.figures import reductions

NAME = "noises"
VALUES, LOSSES = "N_eff of the values", "N_eff of the losses"
# The default rate of switching, 0.001, would need 286,000 rows to match the losses.
SOURCES = {"Gaussian": tg.AR1(), "GARCH": tg.GARCH(), "switching": tg.Switching(rate=0.01)}


def loss_tau(process: Any) -> float:
    """The autocorrelation time of the squared noise, whose correlations fall geometrically."""
    if isinstance(process, tg.GARCH):  # Bollerslev (1988)
        a, b = process.alpha, process.memory
        first, decay = a * (1 - a * b - b**2) / (1 - 2 * a * b - b**2), a + b
    elif isinstance(process, tg.Switching):
        spread = ((process.ratio**2 - 1) / (process.ratio**2 + 1)) ** 2  # of the squared level
        decay = 1 - 2 * process.rate
        first = decay * spread / (2 + 3 * spread)
    else:
        return 1.0
    return 1 + 2 * first / (1 - decay)


def sweep(
    model: Any, training: Any, recipe: Recipe, n_eff: int, depths: tuple[int, ...], seeds: int
) -> Sweep:
    """Each noise, matched in each way."""
    sides = [({"rho": rho}, float(tg.AR1(rho).tau)) for rho in (WEAK, STRONG)]
    over = []
    for name, source in SOURCES.items():
        arms = {VALUES: {"n_eff": n_eff}, LOSSES: {"n": round(n_eff * loss_tau(source))}}
        over += grids(arms, sides, recipe, source={name: source}, depth=list(depths))
    return Sweep(tg.AR1(), model, training, over, seeds)


def describe(depths: tuple[int, ...], seeds: int) -> str:
    """The settings, none of which is published."""
    garch, switching = SOURCES["GARCH"], SOURCES["switching"]
    return (
        f"GARCH({garch.alpha}, {garch.memory}), and two levels that switch at the rate "
        f"{switching.rate}. Their losses have autocorrelation times of {show(loss_tau(garch))} and "
        f"{show(loss_tau(switching))}; depths {show(depths)}; {seeds} seeds"
    )


def analyse(table: Any) -> Analysis:
    """The part of the report that is about clustered noise."""
    table = table.assign(abs_gap=table["gap"].abs())
    table = table.assign(relative_gap=table["abs_gap"] / (1 - table["rho"] ** 2))
    judged, rows = {}, []
    for (noise, arm), trials in table.groupby(["source", "arm"], sort=False):
        text = f"With {noise} noise and matched {arm}, the absolute gap is smaller at rho {STRONG}."
        found = smaller(Claim(text, SMALLER), trials, "abs_gap")
        judged[f"{noise} noise, matched {arm}"] = found
        if found.pooled is not None:
            rows.append({"noise": noise, "matched": arm} | _in_units_of_noise(trials, found.pooled))
    axes = ["source", "arm", "rho", "depth"]
    columns = ["test_loss", "mean_loss", "gap_cv", "abs_gap"]
    effects, alone = reductions(judged, "absolute gap"), 1 - (1 - STRONG**2) / (1 - WEAK**2)
    effects.axvline(alone, color=GREY, linewidth=1, linestyle=":", label="less noise alone")
    legend_above(effects, 4)
    caption = (
        "The paper's comparison under three kinds of noise. Matching the N_eff of the losses gives "
        f"both sides the same N. The noise variance still differs, which alone gives {alone:.1%}."
    )
    return Analysis(
        "",
        "",
        reported(*judged.values()),
        [
            one.reworded(f"With other noises: {one}", sweep=NAME)
            for one in trial_warnings(table, axes)
        ],
        {"noises": (effects, caption)},
        {
            "Clustered noise": pd.DataFrame(rows),
            "Each cell with other noises": cell_table(table, [*axes, "n"], columns),
        },
    )


def _in_units_of_noise(trials: Any, found: Finding) -> dict[str, Any]:
    rest = reduction(trials, "relative_gap", "rho", WEAK, STRONG)
    gaps = {
        f"absolute gap over noise variance, rho {rho}": over_time.mean_of(side, "relative_gap")
        for rho, side in trials.groupby("rho")
    }
    return {"reduction": percent(found.ours), "in units of the noise": percent(rest)} | gaps
