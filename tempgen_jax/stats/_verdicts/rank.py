"""Which of several models may be the best: over time, over seeds, or over both."""

import math
import warnings
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from tempgen_jax import _checks
from tempgen_jax.caveats import Cause, Caveat, one_per_cause
from tempgen_jax.errors import TempgenWarning
from tempgen_jax.stats._verdicts.columns import Losses, by_model, checked
from tempgen_jax.stats._verdicts.cosines import Means, cosine_count, means_of
from tempgen_jax.stats._verdicts.doubts import doubts, stretch_means
from tempgen_jax.stats._verdicts.ranking import Ranking, listed


def rank(losses: Any, horizon: int = 1, confidence: float = 0.95) -> Ranking:
    """Compare models by their losses on the same steps, and say which may be the best.

    Each loss and each pair's difference gets the interval of `tg.stats.mean_over_time`, which
    for a pair is a Diebold-Mariano test. A model is ruled out if another beats it at the level
    (1 - confidence) / pairs. Models with the same losses count as one.

    The result is approximate, and for one look at the data. A `TempgenWarning` says when the
    losses are too dependent or too heavy-tailed for it. They need not be bounded.

    Args:
        losses: A column for each model and a row for each step, oldest first: a DataFrame, a
            dict, a `Series` or an array. A row with NaN is dropped for every model.
        horizon: How many steps ahead the forecasts were made.
        confidence: The coverage of each interval, and of the set of models that may be best.

    Raises:
        DataError: A loss is infinite, the lengths differ, or there are under max(24, 8 horizon).

    Example:
        >>> import numpy as np
        >>> import tempgen_jax as tg
        >>> errors = np.random.default_rng(0).normal(size=(1000, 3)) * [1.0, 1.02, 1.3]
        >>> found = tg.rank(dict(zip(["tcn", "ridge", "naive"], errors.T**2)))
        >>> found.table.query("may_be_best")["model"].sort_values().tolist()
        ['ridge', 'tcn']
        >>> found.pairs.columns.tolist()
        ['first', 'second', 'difference', 'low', 'high', 'p']
    """
    return _ranking(by_model(losses), "time", horizon, confidence, True)


def rank_trials(
    losses: Mapping[Any, Any], horizon: int = 1, confidence: float = 0.95, *, warn: bool = True
) -> Ranking:
    """`rank` for losses of shape (seeds, time), paired by seed and by step.

    A model with one row stands for every seed. A row of NaN drops that seed for every model.
    Without `warn`, the warnings are only listed in the result.
    """
    return _ranking(losses, "seeds time", horizon, confidence, warn)


def rank_seeds(
    losses: Mapping[Any, Any], confidence: float = 0.95, *, warn: bool = True
) -> Ranking:
    """`rank` by paired t intervals, for one loss a seed. One seed gives NaN, and rules none out."""
    return _ranking(losses, "seeds", 1, confidence, warn)


def _ranking(
    given: Mapping[Any, Any], shape: str, horizon: int, confidence: float, warn: bool
) -> Ranking:
    horizon = _checks.whole("horizon", horizon)
    confidence = _checks.probability("confidence", confidence)
    losses, said = checked(given, shape)
    names, arrays = pd.Series(list(losses)), list(losses.values())
    steps = arrays[0].shape[1]
    cosines = 0 if shape == "seeds" else cosine_count(steps, horizon)
    means = means_of(arrays, cosines)
    seeds = means.seeds.shape[1]
    first, second = np.triu_indices(len(names), 1)
    gaps = means.less(first, second)

    groups = _identical(losses, means)
    threshold = (1 - confidence) / max(math.comb(len(groups), 2), 1)
    p = gaps.p()
    beaten = np.where(gaps.value > 0, first, second)[p < threshold]
    positive = np.array([cosines > 0 and one.min() >= 0 for one in arrays])
    low, high = means.interval(confidence, log=positive)
    table = pd.DataFrame({"model": names, "loss": means.value, "low": low, "high": high})
    table["may_be_best"] = ~np.isin(np.arange(len(names)), beaten)
    low, high = gaps.interval(confidence)
    pairs = pd.DataFrame({"first": names.array[first], "second": names.array[second]})
    pairs = pairs.assign(difference=gaps.value, low=low, high=high, p=p)

    if cosines:
        distinct = {group[0]: arrays[index] for index, group in groups.items()}
        said += _doubts_over_time(distinct, means.rounding[list(groups)], cosines)
    elif seeds == 1:
        text = "One seed gives no interval, so no model is ruled out. Run more seeds."
        said.append(Caveat(text, Cause.ONE_SEED))
    said = one_per_cause(said)
    for text in said if warn else ():
        warnings.warn(text, TempgenWarning, stacklevel=3)
    return Ranking(
        table=table.sort_values("loss", kind="stable", ignore_index=True),
        pairs=pairs,
        warnings=tuple(said),
        covers="seeds" if not cosines else "seeds and time" if seeds > 1 else "time",
        confidence=confidence,
        threshold=threshold,
        steps=steps if cosines else None,
        seeds=seeds,
        horizon=horizon,
        notes=tuple(
            f"{listed(list(map(str, group)))} have the same losses, and count as one model."
            for group in groups.values()
            if len(group) > 1
        ),
    )


def _identical(losses: Losses, means: Means) -> dict[int, list[Hashable]]:
    """The names, in groups that have the same losses, under the position of the first."""
    names, arrays = list(losses), list(losses.values())
    groups: dict[int, list[Hashable]] = {}
    for index, name in enumerate(names):
        close = np.abs(means.value - means.value[index]) <= means.rounding
        twins = (i for i in groups if close[i] and (arrays[i] == arrays[index]).all())
        groups.setdefault(next(twins, index), []).append(name)
    return groups


def _doubts_over_time(losses: Losses, rounding: np.ndarray, cosines: int) -> list[Caveat]:
    """The warnings on each model's losses, and on each pair's difference."""
    names, stretches = list(map(str, losses)), stretch_means(losses.values(), cosines)
    first, second = np.triu_indices(len(names), 1)
    said = doubts(
        np.concatenate([stretches, stretches[first] - stretches[second]]),
        np.concatenate([rounding, rounding[first] + rounding[second]]),
        names + [f"{names[i]} less {names[j]}" for i, j in zip(first, second, strict=True)],
        "loss",
    )
    if still := [str(name) for name, one in losses.items() if one.min() == one.max()]:
        text = (
            f"The loss of {listed(still)} never varies, so its interval has no width, and allows "
            "for no rare step that was not seen."
        )
        said.append(Caveat(text, Cause.CONSTANT_LOSS, names=still))
    return said
