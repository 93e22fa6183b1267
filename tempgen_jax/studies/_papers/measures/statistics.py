"""Which trials have learnt, the measures that compete, and each one's worst case."""

import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import tempgen_jax as tg

GAP = "gap_cv"
FIT = 1.1  # the most that a training loss may be, over the best predictor's on the same targets
TAIL = 0.1  # the share of the comparisons that count as the worst
_CLEAR = 2  # standard errors of the test noise

WEIGHTS, DISTANCE, SHARPNESS = "number of weights", "distance from the start", "sharpness"
SIZE, FITTED, HELD_OUT = "1 / N_eff", "training loss, negated", "gap on validation data"
BASELINES = (WEIGHTS, SIZE, FITTED, HELD_OUT)


def has_learnt(table: Any) -> Any:
    """Whether each trial fits its training targets, and beats the mean on validation."""
    fits = table["train_loss"] <= FIT * (table["best_loss"] - table["best_gap"])
    variance = 1 / (1 - table["rho"] ** 2)
    return (table["status"] == "ok") & fits & (table["validation_loss"] < variance)


def measures_of(table: Any) -> pd.DataFrame:
    """Each measure, so that more should mean a wider gap. Only its order matters.

    As in a bound, a norm is over the root of n, and its square over n. Logs stand for products.
    """
    root = np.sqrt(table["n"])
    products = {
        "product of Frobenius norms": "log_frobenius_product",
        "product of (2,1) norms": "log_l21_product",
        "product of spectral norms": "log_spectral_product",
        "path norm": "log_path_norm",
    }
    return pd.DataFrame(
        {
            DISTANCE: table["distance"] / root,
            SHARPNESS: table["sharpness"] / table["n"],
            "squared distance x sharpness": table.eval("distance ** 2 * sharpness / n"),
            "sum of (2,1) norms": table["l21_sum"] / root,
            **{name: table[column] - np.log(root) for name, column in products.items()},
            "the paper's bound": table["gap_bound"],
            WEIGHTS: table["weights"] / table["n"],
            SIZE: 1 / table["n_eff"],
            FITTED: -table["train_loss"],
            HELD_OUT: table["validation_loss"] - table["train_loss"],
        }
    )


def lead(trials: Any, first: str, second: str, varied: Sequence[str]) -> tg.stats.Estimate:
    """One measure's mean coefficient less another's, paired by seed."""
    means = [
        tg.stats.rank_measures(own, GAP, measures=[first, second], varying=varied)
        .query("setting == 'mean'")["correlation"]
        .to_numpy()
        for _, own in trials.groupby("seed")
    ]
    return tg.stats.difference(*np.transpose(means))


class Comparisons(NamedTuple):
    """A row for each two cells that differ in one setting, and a column for each seed."""

    errors: dict[str, np.ndarray]  # by measure: 1 for the wrong order, 1/2 for a tie, or NaN
    clear: float  # the share of pairs of trials whose gaps differ by more than the test noise


def comparisons(table: Any, measures: Any, varied: Sequence[str], test_size: int) -> Comparisons:
    """The sign errors of Dziugaite et al. (2020), of the pairs whose gaps clearly differ."""
    places = table[[*varied, "seed"]].assign(at=range(len(table)))
    at = places.pivot(index=list(varied), columns="seed", values="at")
    cells = at.index.to_frame(index=False)
    pairs = [
        pair
        for setting in varied
        for group in cells.groupby([x for x in varied if x != setting]).indices.values()
        for pair in itertools.combinations(group, 2)
    ]
    ends = at.fillna(-1).to_numpy(int)[np.array(pairs, int).reshape(-1, 2).T]

    def both(column: Any) -> np.ndarray:
        return np.append(column, np.nan)[ends]  # a trial that was left out is at -1

    wider = np.subtract(*both(table[GAP]))
    # At unit noise, a test loss less the best predictor's has a variance of about 4 excess / size.
    noise = 2 * np.sqrt(both(table["excess_risk"].clip(lower=0)).sum(axis=0) / test_size)
    clear = np.abs(wider) > _CLEAR * noise
    errors = {
        name: np.where(clear, (1 - np.sign(np.subtract(*both(x)) * wider)) / 2, np.nan)
        for name, x in measures.items()
    }
    return Comparisons(errors, clear.sum() / max(np.isfinite(wider).sum(), 1))


def worst_error(errors: np.ndarray) -> tg.stats.Estimate:
    """The sign error in the worst tenth of comparisons. Half the seeds pick, and the rest score.

    A maximum over thousands of comparisons of a few seeds each would be 1 by chance alone.
    """
    picking, scoring = map(pd.DataFrame, np.array_split(errors, 2, axis=1))
    known: Any = picking[picking.count(axis=1) > picking.shape[1] / 2].mean(axis=1)
    if known.empty:
        return tg.stats.mean([])
    # Those tied at the edge of the tenth share what room is left.
    first, last = (known.rank(method=x, ascending=False) for x in ("min", "max"))
    weight = ((math.ceil(TAIL * len(known)) - first + 1) / (last - first + 1)).clip(0, 1)
    scored = scoring.loc[known.index]
    return tg.stats.mean(
        scored.mul(weight, axis=0).sum() / scored.notna().mul(weight, axis=0).sum()
    )
