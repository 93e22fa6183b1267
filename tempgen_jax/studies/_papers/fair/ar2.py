"""The comparison of `fair` on two AR(2) processes, matched by their autocorrelation times."""

import functools
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np
import pandas as pd

import tempgen_jax as tg
from tempgen_jax.reporting import Finding, cell_table, show, trial_warnings
from tempgen_jax.studies._framework.checkpoints import Keep
from tempgen_jax.studies._framework.claims import Claim, Judged, below, reported
from tempgen_jax.studies._framework.estimates import distance
from tempgen_jax.studies._framework.recipes import Recipe
from tempgen_jax.studies._framework.study import Analysis, Sweep
from tempgen_jax.studies._papers.depths import judge_reduction
from tempgen_jax.studies._papers.fair.arms import SMALLER, grids
from tempgen_jax.studies._papers.fair.figures import reductions

NAME = "ar2"
WEAK, STRONG = "weak", "strong"
COEFFICIENTS = {WEAK: [0.1, 0.1], STRONG: [0.5, 0.3]}  # they sum to the two values of rho
MATCHED, EQUAL_N, ALL_EQUAL = "AR(2) matched N_eff", "AR(2) equal N", "AR(2) all equal"
ARMS = {
    MATCHED: "at matched N_eff",
    EQUAL_N: "with equal N, and so equal steps",
    ALL_EQUAL: "with equal N, steps and noise",
}
TOLERANCE = 0.1  # how far the achieved N_eff may be from the intended one


def sweep(
    model: Any, training: Any, recipe: Recipe, n_eff: int, depths: tuple[int, ...], seeds: int
) -> Sweep:
    """The three arms."""
    sources = {name: tg.AR(coefficients) for name, coefficients in COEFFICIENTS.items()}
    few = round(n_eff * sources[WEAK].tau)
    arms = {
        MATCHED: {"n_eff": n_eff},
        EQUAL_N: {"n": few},
        ALL_EQUAL: {"n": few, "scale": "innovation"},
    }
    sides = [({"source": {name: source}}, source.tau) for name, source in sources.items()]
    over = grids(arms, sides, recipe, depth=list(depths), scale="marginal")
    return Sweep(sources[WEAK], model, training, over, seeds)


def describe(depths: tuple[int, ...], seeds: int) -> str:
    """The settings, none of which is published."""
    sides = " against ".join(
        f"({show(values)}) with tau {show(tg.AR(values).tau)}" for values in COEFFICIENTS.values()
    )
    return f"coefficients {sides}; depths {show(depths)}; {seeds} seeds"


def measure(results: Mapping[str, Any], keep: Keep) -> dict[str, pd.DataFrame]:
    """Add `n_eff_achieved`: the estimate from a fresh path of each trial's process and length."""
    table = results[NAME].table
    longest, rows = int(table["n"].max()), []
    sample = jax.jit(lambda process, key: process.sample(key, longest))

    def estimates(source: str, seed: int, sizes: list[int]) -> list[float]:
        path = np.asarray(sample(tg.AR(COEFFICIENTS[source]), jax.random.key(seed)))
        return [tg.dependence(path[:n]).n_eff for n in sizes]

    for (source, seed), trials in table.groupby(["source", "seed"]):
        run = source, seed, sorted(set(trials["n"]))
        found = keep([*run, longest], functools.partial(estimates, *run))
        rows += [(source, seed, n, n_eff) for n, n_eff in zip(run[2], found, strict=True)]
    achieved = pd.DataFrame(rows, columns=["source", "seed", "n", "n_eff_achieved"])
    return {NAME: table.merge(achieved, how="left", on=["source", "seed", "n"])}


def analyse(table: Any) -> Analysis:
    """The part of the report that is about AR(2)."""
    table = table.assign(abs_gap=table["gap"].abs())
    arms = {arm: table[table["arm"] == arm] for arm in ARMS}

    def control(arm: str, column: str, gap: str) -> Judged:
        text = f"On AR(2), the {gap} is smaller under strong dependence {ARMS[arm]}."
        return judge_reduction(
            Claim(text, SMALLER).judge, arms[arm], column, "source", WEAK, STRONG
        )

    headline = control(MATCHED, "abs_gap", "absolute gap")
    controls = {arm: control(arm, "gap_cv", "expected gap") for arm in ARMS}
    axes = ["arm", "source", "depth"]
    columns = ["n_eff_achieved", "test_loss", "mean_loss", "gap", "gap_cv", "abs_gap"]
    caption = "The same comparison between a weakly and a strongly dependent AR(2) process."
    return Analysis(
        "",
        "",
        reported(headline, *controls.values(), _matching(arms[MATCHED])),
        [one.reworded(f"On AR(2): {one}", sweep=NAME) for one in trial_warnings(table, axes)],
        {"ar2": (reductions(controls, "expected gap"), caption)},
        {"Each AR(2) cell": cell_table(table, [*axes, "n", "steps"], columns)},
    )


def _matching(trials: Any) -> Finding:
    paths = trials.drop_duplicates(["source", "seed"])
    shares = [
        distance(tg.stats.mean(side["n_eff_achieved"] / side["n_eff"] - 1))
        for _, side in paths.groupby("source")
    ]
    worst = max(shares, key=lambda share: share.value)
    low, high = max(share.low for share in shares), max(share.high for share in shares)
    return Claim(
        f"Both AR(2) processes achieve the intended N_eff to within {TOLERANCE:.0%}.",
        below(TOLERANCE, percent=True),
        "The larger error of the two. Rows are set from the exact autocorrelation time, and "
        "tg.dependence then estimates N_eff from a sampled path for each seed.",
    ).judge(tg.stats.Estimate(worst.value, low, high, worst.se, worst.count))
