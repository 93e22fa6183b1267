"""What the studies of a recording share: the size of its periods, and the baselines."""

import dataclasses
import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

import tempgen_jax as tg
from tempgen_jax.data import in_time
from tempgen_jax.stats import over_time
from tempgen_jax.studies._framework.study import MAIN, Request
from tempgen_jax.training import Split

MATCHED, EQUAL_N = "matched N_eff", "equal N"  # the arms
FEWEST = 128  # targets in a training or test period
SHARE = 0.5  # of the training targets, at most, so that seeds get different periods
_USUAL_WINDOW = 29
_NAMED = 3  # columns in a title
LOSSES = ["train_loss", "test_loss", "persistence_loss", "mean_loss", "gap"]
BASELINES = {"persistence_loss": "last value", "mean_loss": "predicting the mean"}


def is_typical(split: Split, all_targets: int) -> bool:
    """A long window over scattered holes would leave only the unusually complete runs."""
    return split.n_train >= all_targets / 2


def has_room(split: Split) -> bool:
    """Whether a training period and the test period can each hold enough targets."""
    return min(SHARE * split.n_train, split.n_test) >= FEWEST


def baseline_cosines(
    split_of: Callable[[Any], Split],
    results: Mapping[str, Any],
    details: Mapping[str, Any],
    **others: Callable[[Any], np.ndarray],
) -> dict[str, Any]:
    """Add the cosines of the baselines' squared errors one row ahead, which a sweep lacks.

    `split_of` and `others` get a trial's row. `others` give the test losses of further columns.
    """
    if (saved := details.get(over_time.COSINES)) is None or saved.empty:
        return {}
    table = results[MAIN].table.drop_duplicates("trial").set_index("trial").loc[saved["trial"]]
    rows = []
    for row in table.itertuples():
        split, at = split_of(row), results[MAIN]._places(row.Index)
        own = (split.train_rows >= row.train_start) & (split.train_rows < row.train_stop)
        mean = np.nanmean(split.train[own][-row.n :], axis=0)
        last = split._naive(np.asarray(split.test_rows)[at - 1], [1])[:, 0]
        forecasts = {"persistence_loss": last, "mean_loss": mean}
        losses = {k: ((split.test[at] - x) ** 2).sum(axis=1) for k, x in forecasts.items()}
        losses |= {name: each(row) for name, each in others.items()}
        units = {name: results[MAIN]._evidence_of(row.Index, x) for name, x in losses.items()}
        rows.append({name: over_time.stored(each) for name, each in units.items()})
    return {over_time.COSINES: saved.assign(**{k: [row[k] for row in rows] for k in rows[0]})}


def overlap(starts: Sequence[int], stops: Sequence[int]) -> float:
    """The share of a period that another also covers, averaged over all pairs of periods."""
    shares = [
        max(0, min(b, d) - max(a, c)) / (b - a)
        for (a, b), (c, d) in itertools.permutations(zip(starts, stops, strict=True), 2)
    ]
    return float(np.mean(shares)) if shares else float("nan")


def round_down(value: float) -> float:
    """`value` cut to two significant digits."""
    unit = 10.0 ** (math.floor(math.log10(value)) - 1)
    return round(math.floor(value / unit) * unit, 12)


def read_one(request: Request, study: str) -> tuple[Any, list[str]]:
    """The recording of a request, and the columns that were read: by default, every signal."""
    if len(request.data) != 1:
        raise tg.SettingsError(
            f"Give {study} one recording with --data, not {len(request.data)}. For example: "
            f"tempgen run {study} --data sales.csv --horizon 12."
        )
    path, columns = request.data[0], list(request.columns)
    if not columns and "target" not in request.read:
        columns = signals if len(signals := tg.columns(path, **request.read)) > 1 else []
    return tg.read(path, columns or None, **request.read), columns


def lengths_of(series: Any) -> np.ndarray:
    """Of each record, after any preprocessing."""
    series = series.prepared() if series.preprocess or series.stride > 1 else series
    return np.diff(series.starts, append=len(series.values))


def usual_length(series: Any) -> int:
    """That of the record which the middle row is in, from the shortest to the longest."""
    lengths = np.sort(lengths_of(series))
    return int(lengths[np.searchsorted(lengths.cumsum(), lengths.sum() / 2)])


def with_test_room(series: Any, leads: int) -> Any:
    """A short series gives up to a third of its rows to testing, so that intervals can exist."""
    length = usual_length(series) if in_time(series) else len(series.prepared().values)
    wanted = (max(100, 9 * leads) + _USUAL_WINDOW) / length
    share = round(min(max(wanted, series.test_fraction), 1 / 3), 2)
    return dataclasses.replace(series, test_fraction=share)


def preprocessed_by(series: Any) -> str:
    """A sentence to follow another, or nothing if the series has no steps."""
    return f" Preprocessed by {', '.join(map(str, series.preprocess))}." * bool(series.preprocess)


def subject_of(names: Sequence[str]) -> str:
    """The columns in a title, or their number if they are many."""
    return ", ".join(names) if len(names) <= _NAMED else f"{len(names):,} columns"


def steps_ahead(leads: int) -> str:
    """How far a forecast reaches, in words."""
    return f"1 to {leads:,} steps" if leads > 1 else "one step"
