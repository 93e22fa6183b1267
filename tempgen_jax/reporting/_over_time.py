"""Intervals over seeds and time together, for anything made from a recording's test losses.

Each trial keeps its *waves*: the slowest cosine coefficients of its test losses, scaled so that
each is one draw of the error in their mean. They are linear, so a contrast of trials has the same
contrast of their waves, and its variance over time is their mean square. `with_waves` puts them
in a table beside the column that they belong to. Without them, every interval is over seeds.
"""

import dataclasses
import hashlib
import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from tempgen_jax import stats
from tempgen_jax.errors import DataError, TempgenWarning
from tempgen_jax.stats import Estimate

WAVES = "waves"  # the name of their table among a run's details
TARGETS = "test targets"  # a column that is equal for trials with the same ones
_READ = 64  # trials' losses in memory at once

Noise = tuple[float, float]  # a standard error, and its degrees of freedom


def waves(losses: Any, horizon: int = 1, most: int | None = None) -> list[float]:
    """The waves of losses in time order, or the slowest `most` of them."""
    count = min(stats.cosine_count(len(losses), horizon), most or len(losses))
    found = stats.means_of([np.asarray(losses, float)[None]], count).time[0] * math.sqrt(count)
    return [float(f"{wave:.6g}") for wave in found]


def waves_of(results: Any) -> dict[str, pd.DataFrame]:
    """The details that hold every finished trial's waves. Empty unless all can have them."""
    table = stats.finished_trials(results.table)
    if table.empty or not is_recorded(table) or table["train_start"].isna().any():
        return {}
    leads = results.errors.groupby("trial")["lead"].max().clip(lower=1)
    trials, rows, doubted = list(table["trial"].unique()), [], {}
    for start in range(0, len(trials), _READ):
        losses = results._losses(some := trials[start : start + _READ])
        for trial in some:
            try:
                own, lead = losses[trial], int(leads.get(trial, 1))
                found = waves(own, lead)
            except (KeyError, DataError):  # they were not kept, or are too few
                return {}
            if (cell := trial.rpartition("-")[0]) not in doubted:
                doubted[cell] = _is_doubted(own, lead)
            targets = hashlib.sha256(own.index.to_numpy(np.int64).tobytes()).hexdigest()[:8]
            rows.append((trial, targets, doubted[cell], found))
    return {WAVES: pd.DataFrame(rows, columns=["trial", "targets", "doubted", "test_loss"])}


def with_waves(table: Any, details: Mapping[str, Any] | None) -> Any:
    """`table` with any waves in `details`, and those of the gap and of a column "abs_gap"."""
    if (saved := (details or {}).get(WAVES)) is None:
        return table
    saved = saved.set_index("trial").reindex(table["trial"]).set_axis(table.index)
    found = {waves_name(c): saved[c] for c in saved.columns.drop(["targets", "doubted"])}
    # The training loss is exact for the rows that were trained on, so the gap moves with the test.
    found[waves_name("gap")] = test = saved["test_loss"]
    signed = zip(test, np.sign(table["gap"]), strict=True)
    found[waves_name("abs_gap")] = [sign * np.asarray(own) for own, sign in signed]
    return table.assign(**found, **{TARGETS: saved["targets"]})


def waves_name(column: str) -> str:
    """The column that holds the waves of `column`."""
    return f"{column} over time"


def is_recorded(table: Any) -> bool:
    """Whether some trial ran on a recording."""
    return "train_start" in table and bool(table["train_start"].notna().any())


def covers(table: Any, column: str = "test_loss") -> str:
    """What the intervals of `column` allow for."""
    if waves_name(column) not in table:
        return "seeds"
    return "seeds and time" if table["seed"].nunique() > 1 else "time"


def coverage(table: Any, details: Mapping[str, Any] | None) -> str:
    """What a report's intervals cover, in sentences. Nothing needs saying of a process."""
    if not is_recorded(table):
        return ""
    if (saved := (details or {}).get(WAVES)) is None:
        return (
            "Intervals cover seeds only. All seeds share one test stretch, so they say nothing of "
            "other stretches of time, and can be many times too narrow for those. Intervals over "
            "time need each test target's loss, which older runs lack, and at least 24 test "
            "targets, or 8 for each step of the horizon."
        )
    text = (
        "Intervals of test losses, and of gaps, differences and ratios made from them, cover "
        f"{covers(with_waves(table, details))}: they allow for another test stretch like this one, "
        "and are approximate. Those of other values cover seeds only. All take the training rows "
        "as given."
    )
    cells = saved.groupby(saved["trial"].str.rpartition("-")[0])["doubted"].any()
    return text + bool(cells.any()) * (
        f" In {cells.sum():,} of {len(cells):,} cells the test losses look too dependent or too "
        "heavy-tailed, so even these may be too narrow."
    )


def by_seed(trials: Any, column: str) -> Any:
    """A row for each seed: the mean of `column` over its finished trials, then any waves."""
    trials = stats.finished_trials(trials)
    values = np.c_[trials[column].to_numpy(float), _stacked(trials, column)]
    frame: Any = pd.DataFrame(values)
    return frame.groupby(trials["seed"].to_numpy()).mean().dropna(subset=[0])  # pyright: ignore[reportAttributeAccessIssue, reportCallIssue]


def mean(rows: Any, confidence: float = 0.95, positive: bool = False) -> Estimate:
    """The mean of `by_seed` rows. A `positive` one gets the interval of its logarithm."""
    if rows.shape[1] == 1 or rows.empty:
        return stats.mean(rows[0], confidence)
    value = float(rows[0].mean())
    found = estimate(value, noises(rows), len(rows), confidence)
    if not (positive and value > 0):
        return found
    factor = math.exp(min((found.high - value) / value, 700))
    return dataclasses.replace(found, low=value / factor, high=value * factor)


def mean_of(trials: Any, column: str) -> Estimate:
    """The mean of `column`, over time too if it has waves."""
    return mean(by_seed(trials, column), positive=column.endswith("_loss"))


def difference(a: Any, b: Any, confidence: float = 0.95) -> Estimate:
    """The mean of a - b, for `by_seed` rows."""
    a, b = a.align(b, join="inner")
    return mean(a - b, confidence)


def ratio(a: Any, b: Any, confidence: float = 0.95) -> Estimate:
    """mean(a) / mean(b), for `by_seed` rows, with Fieller's interval."""
    a, b = a.align(b, join="inner")
    if a.shape[1] == 1 or not b[0].sum():
        return stats.ratio(a[0], b[0], confidence)
    value, base = float(a[0].sum() / b[0].sum()), b[0].mean()
    residual, relative = (a - value * b) / base, b / base
    (over_seeds, seeds), (over_time, cosines) = noises(residual)
    se, t = math.hypot(over_seeds, over_time), [_quantile(x, confidence) for x in (seeds, cosines)]
    errors = np.array([np.r_[t[0] * s, t[1] * w] for s, w in map(_errors, (residual, relative))])
    (own, cross), (_, below) = (errors @ errors.T).tolist()
    if below >= 1:
        return Estimate(value, -math.inf, math.inf, se, len(a))
    centre = value - cross / (1 - below)
    half = math.sqrt(cross**2 + (1 - below) * own) / (1 - below)
    return Estimate(value, centre - half, centre + half, se, len(a))


def widened(statistic: Callable[[Any], Estimate], table: Any, column: str) -> Estimate:
    """Any statistic of `column` with an interval over seeds, widened by how each wave moves it."""
    found, trials = statistic(table), stats.finished_trials(table)
    moves = _stacked(trials, column).T
    if not len(moves) or not math.isfinite(found.se):
        return found
    up, down = (
        np.array([statistic(trials.assign(**{column: trials[column] + m})).value for m in side])
        for side in (moves, -moves)
    )
    time = math.sqrt(np.mean((up - down) ** 2)) / 2
    if math.isnan(time):  # on another test stretch, it might not exist
        return dataclasses.replace(found, low=-math.inf, high=math.inf, se=math.inf)
    return estimate(found.value, [(found.se, found.count - 1), (time, len(moves))], found.count)


def noises(rows: Any) -> list[Noise]:
    """The noise in the mean of `by_seed` rows: over seeds, and over time."""
    seeds, time = _errors(rows)
    return [(math.hypot(*seeds), len(seeds) - 1), (math.hypot(*time), len(time))]


def estimate(value: float, parts: Sequence[Noise], count: int, level: float = 0.95) -> Estimate:
    """`value` with an interval for independent sources of noise, each at its own t quantile."""
    se = math.hypot(*(error for error, _ in parts))
    half = math.hypot(*(_quantile(freedom, level) * error for error, freedom in parts))
    return Estimate(value, value - half, value + half, se, count)


def summarise(table: Any, column: str, by: Sequence[str]) -> pd.DataFrame:
    """`stats.summarise`, with ends over time too if `column` has waves."""
    summary = stats.summarise(table, column, by)
    if waves_name(column) not in table:
        return summary
    groups = table.groupby(list(dict.fromkeys(by)), dropna=False, observed=True)
    found = [mean_of(group, column) for _, group in groups]
    return summary.assign(low=[one.low for one in found], high=[one.high for one in found])


def _stacked(trials: Any, column: str) -> np.ndarray:
    """(trials, waves), with as many waves as every trial has."""
    each = [own if np.ndim(own) else () for own in trials.get(waves_name(column), ())]
    count = min(map(len, each), default=0)
    return np.array([own[:count] for own in each], float).reshape(len(trials), count)


def _errors(rows: Any) -> tuple[np.ndarray, np.ndarray]:
    """Terms whose squares sum to the mean's variance over seeds, and to that over time."""
    values, time = rows[0].to_numpy(), rows.to_numpy()[:, 1:].mean(axis=0)
    seeds = (values - values.mean()) / math.sqrt(len(values) * max(len(values) - 1, 1))
    return seeds, time / math.sqrt(max(len(time), 1))


def _quantile(freedom: float, confidence: float) -> float:
    return float(stdtrit(max(freedom, 1), (1 + confidence) / 2))


def _is_doubted(losses: Any, horizon: int) -> bool:
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always", TempgenWarning)
        if losses.min() < losses.max():
            stats.mean_over_time(losses.to_numpy(), horizon)
    return any(one.category is TempgenWarning for one in said)
