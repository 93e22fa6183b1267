"""The result of `rank`, and how it is put in words."""

import dataclasses
import math
import textwrap
from typing import Any, Literal

import pandas as pd

from tempgen_jax._display import Part, Table, displayed
from tempgen_jax.caveats import Cause, Caveat
from tempgen_jax.stats._units import Unit
from tempgen_jax.stats._verdicts.summary import FEWEST_WINDOWS

_MOST_PAIRS = 10  # that are printed in full
_MOST_NAMES = 4


@displayed
@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Ranking:
    """Each model's loss, every pair's comparison, and the models that may be best. `print` it.

    Attributes:
        table: A row for each model, lowest loss first: model, loss, low, high, may_be_best.
        pairs: A row for each pair, in the order given: first, second, ratio (first over second),
            ratio_low, ratio_high, difference (first less second), low, high, and the two-sided p.
            None is corrected for the number of pairs. A ratio needs losses that are never negative.
        warnings: Why the numbers need care.
        covers: What the intervals allow for: "time", "seeds and time" or "seeds".
        confidence: The coverage of each interval.
        threshold: The p below which one more model would be ruled out: 1 - confidence, over the
            number of pairs of distinct models that are left.
        steps: The number of units used. None if the intervals cover seeds alone.
        seeds: The number of seeds used.
        horizon: How many steps ahead the forecasts were made.
        unit: What `steps` and `horizon` count: "step", "time", "cutoff" or "record".
        about: What the verdict speaks of.
        steps_needed: Roughly how many units would tell the leader from its nearest rival, if its
            margin holds. It is `steps` if more would not be needed, and infinite if a thousand
            times as many would not do.
        seeds_needed: The same for seeds.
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
    covers: Literal["time", "seeds and time", "seeds"]
    confidence: float
    threshold: float
    steps: int | None
    seeds: int
    horizon: int
    unit: Unit
    about: str
    steps_needed: float | None
    seeds_needed: float
    notes: tuple[str, ...]

    @property
    def verdict(self) -> str:
        """The answer in words. If undecided, it gives the margin and the data that would decide."""
        models = [str(name) for name in self.table["model"]]
        best, *rivals = (str(name) for name in self._kept()["model"])
        if len(models) == 1:
            return f"{best} is the only model, so there is nothing to compare."
        if self._is_too_short():
            return (
                f"{best} has the lowest loss{self._margin(', ')}, but no winner can be named from "
                f"{self._size()}. That needs at least "
                f"{counted(FEWEST_WINDOWS * self.horizon, self.unit)}."
            )
        if rivals:
            lead = self._margin(" It is ")
            outlook = f"{lead}.{self._outlook()}" if lead else ""
            return f"{best} has the lowest loss, but {listed(rivals)} may be as good.{outlook}"
        others = models[1] if len(models) == 2 else "every other model"
        if not all(self._with_the_best()["p"] < self.threshold):
            return f"{best} has the lowest loss, and each of the others is beaten by some model."
        return f"{best} has the lowest loss, and beats {others} by more than chance explains."

    def __str__(self) -> str:
        marks = ["yes" if kept else "no" for kept in self.table["may_be_best"]]
        table = self.table.drop(columns="may_be_best").assign(**{"may be best": marks})
        opening = [self.verdict] + [self._scope()] * (not self._is_too_short())
        parts = ["\n".join(map(_wrapped, opening)), _aligned(table)]
        remarks = [*self.notes, *(f"Warning: {text}" for text in self.warnings)]
        if len(self.pairs):
            few = len(self.pairs) <= _MOST_PAIRS
            parts.append(_aligned(self.pairs if few else self._with_the_best()))
            shown = f" Of {len(self.pairs):,} pairs, those with the lowest loss are shown."
            remarks.insert(0, self._key() + ("" if few else shown))
        return "\n\n".join([*parts, "\n".join(map(_wrapped, remarks))]).rstrip()

    def _display(self) -> list[Part]:
        scope = "" if self._is_too_short() else self._scope()
        pairs = [Table(self.pairs.dropna(axis=1, how="all"), self._key())] * bool(len(self.pairs))
        return [self.verdict, Table(self.table, scope), *pairs, *self.notes]

    def _kept(self) -> Any:
        return self.table[self.table["may_be_best"]]

    def _count(self, column: str) -> int:
        return len(self.pairs[column].dropna())

    def _with_the_best(self) -> Any:
        best = self.table["model"].iloc[0]
        both = zip(self.pairs["first"].tolist(), self.pairs["second"].tolist(), strict=True)
        return self.pairs[[best in pair for pair in both]]

    def _is_too_short(self) -> bool:
        return self.steps is not None and self.steps < FEWEST_WINDOWS * self.horizon

    def _size(self) -> str:
        size = counted(self.steps or 0, self.unit)
        if self.unit == "step":
            return f"{size} at horizon {self.horizon:,}"
        return size + f", whose windows overlap {self.horizon:,} at a time" * (self.horizon > 1)

    def _scope(self) -> str:
        sizes = [counted(self.seeds, "seed")] * (self.covers != "time")
        sizes += [self._size()] if self.steps else []
        covers = self.covers.replace("time", "records" if self.unit == "record" else "time")
        return (
            f"Approximate {100 * self.confidence:g}% intervals over {covers}, from "
            f"{' and '.join(sizes)}. The verdict is about {self.about}."
        )

    def _key(self) -> str:
        text = "A difference is first less second."
        if self._count("ratio"):
            text = "A ratio is first over second, and a difference is first less second."
        if not self._count("p"):
            return text
        level = f"p < {1 - self.confidence:.2g}"
        if len(self.pairs) == 1:
            return f"{text} A model is ruled out if another beats it at {level}."
        return f"{text} Models are ruled out one by one, at {level} over the number of pairs left."

    def _margin(self, opening: str) -> str:
        """How far the leader is ahead of the next model that may be best. Empty if all tie."""
        (_, least), *others = self._kept()[["model", "loss"]].itertuples(index=False)
        for name, loss in others:
            if loss > least:
                share = f"{_rounded(100 * (1 - least / loss), 2 + (least < loss / 100)):g}%"
                has_ratios = self._count("ratio") == len(self.pairs)
                gap = share if has_ratios else f"{loss - least:.3g}"
                return f"{opening}{gap} below that of {name}"
        return ""

    def _outlook(self) -> str:
        if any(one.code is Cause.HEAVY_TAILS for one in self.warnings):
            return " But the losses are too heavy-tailed to name a winner."
        sizes = (self.steps_needed, self.steps, self.unit), (self.seeds_needed, self.seeds, "seed")
        short = [(need, have, unit) for need, have, unit in sizes if need and have and need > have]
        if not short:
            return ""
        if any(math.isinf(need) for need, _, _ in short):
            return " Even a thousand times the data would not decide so small a margin."
        more = " and ".join(
            counted(max(round(_rounded(need, 2)), have + 1), unit) for need, have, unit in short
        )
        if self.steps and short[0][2] == "seed":
            return f" The seeds limit this, not the test data: about {more} would decide it."
        return f" If that margin holds, about {more} in all would decide it."


def counted(count: int, unit: str) -> str:
    """A number with its noun."""
    return f"{count:,} {unit}{'s' * (count != 1)}"


def _rounded(number: float, digits: int) -> float:
    return float(f"{number:.{digits}g}")


def listed(names: list[str]) -> str:
    """A few names in a sentence, and a count of the rest."""
    if len(names) > _MOST_NAMES:
        names = [*names[: _MOST_NAMES - 1], f"{len(names) - _MOST_NAMES + 1:,} others"]
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def _wrapped(text: str) -> str:
    return textwrap.fill(text, 100)


def _aligned(table: Any) -> str:
    columns = []
    for name, values in table.dropna(axis=1, how="all").items():
        is_name = name in ("model", "first", "second", "may be best")
        form = "" if is_name else ".2g" if name == "p" else "#.4g"
        cells = [format(value, form).rstrip("" if is_name else ".") for value in values]
        cells.insert(0, name.removeprefix("ratio_"))
        width = max(map(len, cells))
        columns.append([cell.ljust(width) if is_name else cell.rjust(width) for cell in cells])
    return "\n".join("  ".join(row).rstrip() for row in zip(*columns, strict=True))
