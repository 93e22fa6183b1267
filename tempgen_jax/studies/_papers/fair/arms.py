"""What `fair` compares: weak against strong dependence, in arms that make ever more equal."""

from collections.abc import Mapping, Sequence
from typing import Any

from tempgen_jax.studies._framework.claims import Claim, Judged, above
from tempgen_jax.studies._framework.recipes import Recipe
from tempgen_jax.studies._framework.recordings import EQUAL_N, MATCHED
from tempgen_jax.studies._papers.depths import judge_reduction

WEAK, STRONG = 0.2, 0.8
SMALLER = above(percent=True)  # the rule for a reduction
ALL_EQUAL = "all equal"
# What still differs between the two values of rho in each arm, besides dependence.
DIFFERENCES = {
    MATCHED: "rows, steps, noise",
    "equal steps": "rows, noise",
    "equal noise": "rows, steps, variance",
    EQUAL_N: "noise",
    ALL_EQUAL: "variance",
}
WORDS = {
    MATCHED: "at matched N_eff",
    "equal steps": "with equal training steps",
    "equal noise": "with equal noise",
    EQUAL_N: "with equal N, and so equal steps",
    ALL_EQUAL: "with equal N, steps and noise",
}

Side = tuple[Mapping[str, Any], float]  # its settings, and its autocorrelation time


def grids(
    arms: Mapping[str, Mapping[str, Any]], sides: Sequence[Side], recipe: Recipe, **shared: Any
) -> list[dict[str, Any]]:
    """A grid for each arm and side, since the validation targets follow the training targets."""
    return [
        {"arm": arm, **side, **shared, **axes}
        | recipe.validation(axes["n"] if "n" in axes else round(axes["n_eff"] * tau))
        for arm, axes in arms.items()
        for side, tau in sides
    ]


def smaller(claim: Claim, trials: Any, column: str) -> Judged:
    """`claim` of the reduction in `column` from weak to strong dependence."""
    return judge_reduction(claim.judge, trials, column, "rho", WEAK, STRONG)
