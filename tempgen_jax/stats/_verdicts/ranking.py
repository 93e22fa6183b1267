"""The result of `rank`, and how it is put in words."""

import dataclasses
import textwrap
from typing import Any

import pandas as pd

from tempgen_jax.caveats import Caveat

_MOST_PAIRS = 10  # that are printed in full
_MOST_NAMES = 4


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Ranking:
    """Each model's loss, every pair's difference, and the models that may be best. `print` it.

    Attributes:
        table: A row for each model, lowest loss first: model, loss, low, high, may_be_best.
        pairs: A row for each pair, in the order given: first, second, difference (first less
            second), low, high, and the two-sided p. None is corrected for the number of pairs.
        warnings: Why the numbers need care.
        covers: What the intervals allow for: "time", "seeds and time" or "seeds".
        confidence: The coverage of each interval.
        threshold: The p below which a model counts as beaten: 1 - confidence, over the number
            of pairs of distinct models.
        steps: The number of steps used. None if the intervals cover seeds alone.
        seeds: The number of seeds used.
        horizon: How many steps ahead the forecasts were made.
        notes: Which models have the same losses, and so count as one.

    Example:
        >>> import numpy as np
        >>> import tempgen_jax as tg
        >>> errors = np.random.default_rng(0).normal(size=(2, 1000))
        >>> found = tg.rank({"ours": abs(errors[0]), "theirs": 1.5 * abs(errors[1])})
        >>> found.verdict, found.covers
        ('ours has the lowest loss, and beats theirs by more than chance explains.', 'time')
    """

    table: pd.DataFrame
    pairs: pd.DataFrame
    warnings: tuple[Caveat, ...]
    covers: str
    confidence: float
    threshold: float
    steps: int | None
    seeds: int
    horizon: int
    notes: tuple[str, ...]

    @property
    def verdict(self) -> str:
        """The answer in one sentence."""
        models = [str(name) for name in self.table["model"]]
        best, *rivals = (
            m for m, kept in zip(models, self.table["may_be_best"], strict=True) if kept
        )
        if len(models) == 1:
            return f"{best} is the only model, so there is nothing to compare."
        if rivals:
            return f"{best} has the lowest loss, but {listed(rivals)} may be as good."
        others = models[1] if len(models) == 2 else "every other model"
        against = self.pairs[self._with_the_best()]
        if not all(against["p"] < self.threshold):
            return f"{best} has the lowest loss, and each of the others is beaten by some model."
        return f"{best} has the lowest loss, and beats {others} by more than chance explains."

    def __str__(self) -> str:
        sizes = [f"{self.seeds:,} seed{'s' * (self.seeds > 1)}"] * (self.covers != "time")
        sizes += [f"{self.steps:,} steps at horizon {self.horizon:,}"] if self.steps else []
        about = (
            f"Approximate {100 * self.confidence:g}% intervals over {self.covers}, from "
            f"{' and '.join(sizes)}."
        )
        marks = ["yes" if kept else "no" for kept in self.table["may_be_best"]]
        table = self.table.drop(columns="may_be_best").assign(**{"may be best": marks})
        parts = [f"{_wrapped(self.verdict)}\n{about}", _aligned(table)]
        remarks = [*self.notes, *(f"Warning: {text}" for text in self.warnings)]
        if len(self.pairs):
            few = len(self.pairs) <= _MOST_PAIRS
            parts.append(_aligned(self.pairs if few else self.pairs[self._with_the_best()]))
            rule = f"A model is ruled out if another beats it at p < {self.threshold:.2g}."
            shown = f" Of {len(self.pairs):,} pairs, those with the lowest loss are shown."
            remarks.insert(0, f"A difference is first less second. {rule}{'' if few else shown}")
        return "\n\n".join([*parts, "\n".join(map(_wrapped, remarks))]).rstrip()

    __repr__ = __str__

    def _with_the_best(self) -> Any:
        best = self.table["model"].iloc[0]
        return [
            best in pair for pair in zip(self.pairs["first"], self.pairs["second"], strict=True)
        ]


def listed(names: list[str]) -> str:
    """A few names in a sentence, and a count of the rest."""
    if len(names) > _MOST_NAMES:
        names = [*names[: _MOST_NAMES - 1], f"{len(names) - _MOST_NAMES + 1:,} others"]
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def _wrapped(text: str) -> str:
    return textwrap.fill(text, 100)


def _aligned(table: Any) -> str:
    columns = []
    for name, values in table.items():
        is_name = name in ("model", "first", "second", "may be best")
        form = "" if is_name else ".2g" if name == "p" else "#.4g"
        cells = [name, *(format(value, form).rstrip("" if is_name else ".") for value in values)]
        width = max(map(len, cells))
        columns.append([cell.ljust(width) if is_name else cell.rjust(width) for cell in cells])
    return "\n".join("  ".join(row).rstrip() for row in zip(*columns, strict=True))
