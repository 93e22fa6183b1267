"""Which of several models may be the best: over time, over seeds, or over both."""

import dataclasses
import math
import warnings
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from tempgen_jax import _checks
from tempgen_jax.caveats import Cause, Caveat, one_per_cause
from tempgen_jax.errors import DataError, TempgenWarning
from tempgen_jax.stats._units import Unit
from tempgen_jax.stats._verdicts.columns import Losses, by_model, checked
from tempgen_jax.stats._verdicts.intervals import (
    Pair,
    contrast,
    loss_interval,
    pair_interval,
    seed_interval,
    seed_pair,
)
from tempgen_jax.stats._verdicts.outlook import needed
from tempgen_jax.stats._verdicts.ranking import Ranking, counted, listed
from tempgen_jax.stats._verdicts.summary import FEWEST_WINDOWS, LossSummary

_PAIRS_AT_ONCE = 4096
MOST_MODELS = 5000  # whose pairs take a few GiB
_FEW_ROWS = 24


def rank(
    losses: Any,
    horizon: int = 1,
    confidence: float = 0.95,
    *,
    unit: Unit = "step",
    about: str = "",
    warn: bool = True,
) -> Ranking:
    """The verdict behind `tg.rank`, on losses with a row for each unit of evidence.

    Args:
        unit: What a row is called: "step", "time", "cutoff" or "record".
        about: What the verdict speaks of. By default, the mean loss under conditions like those
            of these rows.
        warn: If false, the warnings are only listed in the result.
    """
    return _ranking(by_model(losses), "time", horizon, confidence, unit, about, warn)


def rank_trials(
    losses: Mapping[Any, Any],
    horizon: int = 1,
    confidence: float = 0.95,
    *,
    unit: Unit = "step",
    about: str = "",
    warn: bool = True,
) -> Ranking:
    """`rank` for losses of shape (seeds, time), paired by seed and by step.

    A model with one row stands for every seed. A row of NaN drops that seed for every model.
    """
    return _ranking(losses, "seeds time", horizon, confidence, unit, about, warn)


def rank_seeds(
    losses: Mapping[Any, Any],
    confidence: float = 0.95,
    *,
    unit: Unit = "step",
    about: str = "",
    warn: bool = True,
) -> Ranking:
    """`rank` by paired t intervals, for one loss a seed. One seed gives NaN, and rules none out."""
    return _ranking(losses, "seeds", 1, confidence, unit, about, warn)


def _ranking(
    given: Mapping[Any, Any],
    shape: str,
    horizon: int,
    confidence: float,
    unit: Unit,
    about: str,
    warn: bool,
) -> Ranking:
    horizon = _checks.whole("horizon", horizon)
    confidence = _checks.probability("confidence", confidence)
    losses, said = checked(given, shape)
    over_time = shape != "seeds"
    _check_orientation(losses, unit if over_time else "seed")
    means = LossSummary.stack(LossSummary.of(one, horizon) for one in losses.values())
    found = rank_summaries(list(losses), means, confidence, unit, about, over_time=over_time)
    said += found.warnings
    if over_time and means.steps >= FEWEST_WINDOWS * horizon:
        said += _constant(losses)
    said = one_per_cause(said)
    for text in said if warn else ():
        warnings.warn(text, TempgenWarning, stacklevel=3)
    return dataclasses.replace(found, warnings=tuple(said))


def rank_summaries(
    models: Sequence[Hashable],
    means: LossSummary,
    confidence: float = 0.95,
    unit: Unit = "step",
    about: str = "",
    *,
    over_time: bool = True,
) -> Ranking:
    """The ranking of `models`, from a row of `means` for each. Its warnings are only listed."""
    names, said = pd.Series(models), []
    steps, horizon, seeds = means.steps, means.horizon, means.means.shape[1]

    first, second = np.triu_indices(len(names), 1)
    compare = pair_interval if over_time else seed_pair
    parts = np.array_split(np.arange(first.size), first.size // _PAIRS_AT_ONCE + 1)
    found = Pair(
        *np.hstack([compare(means[first[i]], means[second[i]], confidence) for i in parts])
    )
    pairs = {"first": names.array[first], "second": names.array[second]} | found._asdict()

    groups = _identical(models, means)
    worse, better = np.where(found.difference > 0, [first, second], [second, first])
    left, threshold = _step_down(set(groups), worse, better, found.p, 1 - confidence)
    kept = {name for index in left for name in groups[index]}
    value, low, high, _ = (loss_interval if over_time else seed_interval)(means, confidence)
    table = {"model": names, "loss": value, "low": low, "high": high}
    table = pd.DataFrame(table | {"may_be_best": [name in kept for name in models]})

    best, *rivals = sorted(left, key=lambda index: (value[index], index))
    enough = steps, seeds
    if over_time and steps < FEWEST_WINDOWS * horizon:
        enough = FEWEST_WINDOWS * horizon, seeds
    elif not over_time and seeds == 1:
        text = "One seed gives no interval, so no model is ruled out. Run more seeds."
        said.append(Caveat(text, Cause.ONE_SEED))
    elif rivals:
        closest = contrast(means[best], means[rivals[0]], over_time=over_time)
        enough = needed(closest, threshold, steps, seeds)
        heavy = contrast(means[[best]], means[rivals], over_time=over_time)
        refused = heavy.noise.p(heavy.value) < threshold  # but for the allowance for the tail
        said += _heavy_tails(str(names[best]), names.array[rivals][refused], unit)

    usual = f"the mean loss under conditions like those of these {counted(steps, unit)}"
    return Ranking(
        table=table.sort_values("loss", kind="stable", ignore_index=True),
        pairs=pd.DataFrame(pairs),
        warnings=tuple(said),
        covers="seeds" if not over_time else "seeds and time" if seeds > 1 else "time",
        confidence=confidence,
        threshold=threshold,
        steps=steps if over_time else None,
        seeds=seeds,
        horizon=horizon,
        unit=unit,
        about=about or (usual if over_time else "the mean loss over seeds"),
        steps_needed=enough[0] if over_time else None,
        seeds_needed=enough[1],
        notes=tuple(
            f"{listed(list(map(str, group)))} have the same losses, and count as one model."
            for group in groups.values()
            if len(group) > 1
        ),
    )


def _check_orientation(losses: Losses, unit: str) -> None:
    """A table on its side would make a model of every step, and a pair of every two."""
    rows = max(max(one.shape) for one in losses.values())
    is_unnamed = list(losses) == list(range(len(losses)))
    if len(losses) > MOST_MODELS or (is_unnamed and rows < _FEW_ROWS < len(losses)):
        raise DataError(
            f"There are {len(losses):,} models and {counted(rows, unit)}, so the table may be on "
            f"its side. Give one row for each {unit}. If it is right as it is, name the models, "
            f"and rank at most {MOST_MODELS:,} at once."
        )


def _step_down(
    left: set[int], worse: np.ndarray, better: np.ndarray, p: np.ndarray, level: float
) -> tuple[set[int], float]:
    """Hansen's elimination with a Bonferroni test: the models left, and the last threshold."""
    order = np.argsort(p, kind="stable")[: np.sum(p < level)]
    threshold = level / max(math.comb(len(left), 2), 1)
    for loser, winner, least in zip(*(x[order].tolist() for x in (worse, better, p)), strict=True):
        if least >= threshold:
            break
        if loser in left and winner in left:
            left.remove(loser)
            threshold = level / max(math.comb(len(left), 2), 1)
    return left, threshold


def _identical(names: Sequence[Hashable], means: LossSummary) -> dict[int, list[Hashable]]:
    """The names, in groups that have the same losses, under the position of the first."""
    firsts: dict[bytes, int] = {}
    groups: dict[int, list[Hashable]] = {}
    for index, row in enumerate(np.c_[means.means, means.cosines, means.bins]):
        groups.setdefault(firsts.setdefault(row.tobytes(), index), []).append(names[index])
    return groups


def _heavy_tails(best: str, rivals: Any, unit: Unit) -> list[Caveat]:
    if not (names := list(map(str, rivals))):
        return []
    text = (
        f"Too heavy-tailed to name a winner: on a few {unit}s {best} loses heavily to "
        f"{listed(names)}, and a few more would undo its lead. Use an absolute or a capped loss."
    )
    return [Caveat(text, Cause.HEAVY_TAILS, names=[best, *names])]


def _constant(losses: Losses) -> list[Caveat]:
    if not (still := [str(name) for name, one in losses.items() if one.min() == one.max()]):
        return []
    text = (
        f"The loss of {listed(still)} never varies, so its interval has no width, and allows "
        "for no rare step that was not seen."
    )
    return [Caveat(text, Cause.CONSTANT_LOSS, names=still)]
