"""Each trial's summary of its test losses: how it is made, stored and put beside its column."""

import dataclasses
import hashlib
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from tempgen_jax.stats._inputs import finished_trials
from tempgen_jax.stats._units import Units
from tempgen_jax.stats._verdicts.summary import LossSummary

COSINES = "cosines"  # the name of their table among a run's details
TARGETS, UNIT, ABOUT = "test targets", "test unit", "test scope"  # columns of `with_cosines`
TIMED = ("test_loss", "gap", "abs_gap")  # the columns that move with the test period
_FACTS = {"targets": TARGETS, "unit": UNIT, "about": ABOUT}
_READ = 64  # trials' losses in memory at once


def is_recorded(table: Any) -> bool:
    """Whether some trial ran on a recording."""
    return "train_start" in table and bool(table["train_start"].notna().any())


def cosines_name(column: str) -> str:
    """The column that holds the summaries of `column`."""
    return f"{column} over time"


def stored(units: Units) -> list[float] | None:
    """The summary of one trial's losses, as plain numbers. None if a loss is infinite."""
    losses = np.asarray(units.losses, float)
    losses = losses[~np.isnan(losses)]
    if not (losses.size and np.isfinite(losses).all()):
        return None
    return LossSummary.of(losses, units.horizon).to_list()


def cosines_of(
    table: Any, evidence: Callable[[list[str]], Mapping[str, Units]]
) -> dict[str, pd.DataFrame]:
    """The details of a recording's finished trials: a row for each whose losses `evidence` has."""
    if not is_recorded(table):
        return {}
    finished, rows = finished_trials(table), []
    trials = list(finished.loc[finished["train_start"].notna(), "trial"].unique())
    for start in range(0, len(trials), _READ):
        found = evidence(some := trials[start : start + _READ])
        for trial in filter(found.__contains__, some):
            units = found[trial]
            places = pd.util.hash_array(units.losses.index.to_numpy())  # pyright: ignore[reportAttributeAccessIssue]
            targets = hashlib.sha256(places.tobytes()).hexdigest()[:8]
            rows.append((trial, targets, units.unit, units.about, stored(units)))
    return {COSINES: pd.DataFrame(rows, columns=["trial", *_FACTS, "test_loss"])}


def with_cosines(table: Any, details: Mapping[str, Any] | None) -> Any:
    """A recording's `table`, with a column of summaries for each loss in `details` and for gaps.

    A trial that has none gets None, so that no contrast of it passes for one over time.
    """
    if not is_recorded(table):
        return table
    if (saved := (details or {}).get(COSINES)) is None:
        return table.assign(**dict.fromkeys(map(cosines_name, TIMED)))
    saved = saved.set_index("trial").reindex(table["trial"])
    found = {name: _column(map(_read, saved[name])) for name in saved.columns.drop(list(_FACTS))}
    if "gap" in table:
        # The training loss is exact for the rows that were trained on, so only the test moves it.
        test = found["test_loss"]
        found["gap"] = _column(_signed(one, 1) for one in test)
        found["abs_gap"] = _column(map(_signed, test, np.where(table["gap"] < 0, -1, 1)))
    facts = {name: saved[key].to_numpy() for key, name in _FACTS.items()}
    return table.assign(**{cosines_name(name): own for name, own in found.items()}, **facts)


def summaries(trials: Any, column: str) -> list[LossSummary]:
    """Those of `column`, if every trial has one. Otherwise none."""
    each = list(trials.get(cosines_name(column), ()))
    return each if all(isinstance(one, LossSummary) for one in each) else []


def conformed(each: list[LossSummary]) -> list[LossSummary]:
    """Summaries that can be added, though their test periods differ in length, as folds may.

    Cosine j is j half-cycles over the period, whatever its length. All keep those that the
    shortest has, and count as being that short.
    """
    if len({(one.steps, one.horizon) for one in each}) == 1:
        return each
    shortest = min(each, key=lambda one: one.steps // one.horizon)
    count = min(one.cosines.shape[-1] for one in each)
    bins = max(one.bins.shape[-1] for one in each)
    return [
        dataclasses.replace(
            one,
            cosines=one.cosines[..., :count],
            bins=one.bins @ np.eye(one.bins.shape[-1], bins),
            steps=shortest.steps,
            horizon=shortest.horizon,
        )
        for one in each
    ]


def _read(numbers: Any) -> LossSummary | None:
    return LossSummary.from_list(numbers) if isinstance(numbers, list) else None


def _signed(losses: LossSummary | None, sign: int) -> LossSummary | None:
    """As the summary of a value that may be negative, which gets a symmetric interval."""
    if losses is None:
        return None
    size = np.abs(losses.extremes).max()
    return dataclasses.replace(losses * sign, extremes=np.array([-size, size]))


def _column(items: Iterable[Any]) -> np.ndarray:
    return np.fromiter(items, object)
