"""What `diagnose` returns, and its answers in words."""

import dataclasses
import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Self

import pandas as pd

from tempgen_jax._display import Bullets, Part, Table, counted, displayed
from tempgen_jax.caveats import Caveat, as_caveat
from tempgen_jax.stats import Estimate, gaps

if TYPE_CHECKING:
    from tempgen_jax.sweeps._results import Results

_TABLES = ("parts", "more_data", "windows")
_CLOSE = 0.05  # of the training loss: a gap that needs no cause
_NOTHING = 0.002  # a share that is not worth printing
_ADVICE = {
    "overfitting": "Use early stopping, a penalty, a smaller model or more data.",
    "a harder test period": "Training on that period would not remove it.",
    "an easier test period": "The test loss flatters the model.",
    "a relation that has changed": "Fresh rows beat as many old ones, so train again on later "
    "rows, or remove a drift with tg.Difference.",
}
_OF_RECORDS = {  # where whole records are held out, and no later period
    "a harder test period": "harder test records",
    "an easier test period": "easier test records",
    "Fresh rows beat as many old ones, so train again on later rows, or remove a drift with "
    "tg.Difference": "Other test records teach more than the training ones, so add some such",
    "that period": "such records",
    "older rows": "earlier records",
    "twice the history": "twice the data",
    "in the test period": "on the test records",
    "records adds": "records add",
    "records takes": "records take",
}


@displayed
@dataclasses.dataclass(frozen=True, eq=False)
class Diagnosis:
    """Why a model has a gap, and what would help. Made by `diagnose`.

    Losses are in the units of a sweep's table. A table that was not asked for is empty.

    Attributes:
        train_loss: The model's mean loss on its training targets.
        test_loss: The same on the test period.
        gap: The second less the first, with its interval.
        parts: The rows "overfitting", "difficulty" and "staleness", whose "value" sums to the gap,
            with "low", "high" and whether each is "named" as a cause.
        more_data: A row for each length of the most recent history: "n" and "n_eff"; the test
            "loss" with "low" and "high"; whether it is "measured" or predicted; its "ratio" to the
            model's own loss, with "ratio_low" and "ratio_high"; and the "fitted" curve's ratio.
            A predicted ratio is an average over the rows that might be added. Those that are may
            move it by the share "luck", which "low" and "high" allow for.
        outlook: What twice the data would bring: a "gain", "no gain shown", or "harm" if a shorter
            history does better. It is "irregular" if no curve fits, and "unknown" without enough
            sizes or with a loss that can be negative. Only the first two predict anything.
        windows: A row for each "window" that was tried: its "validation_loss", its test "loss",
            the "ratio" columns, and whether it is the model's "own" or "chosen" on validation.
        covers: What the intervals allow for, such as "seeds and time".
        confidence: Their coverage.
        naive: The loss of repeating the last value in each of the two periods, or NaN.
        reliable: Whether the N_eff is. No answer depends on it.
        warnings: What undermines the answers, such as a model that has learnt nothing.
        results: The sweep of all fits. Its arm "own" is the model itself.

    Example:
        >>> import jax
        >>> import tempgen_jax as tg
        >>> series = tg.Series(tg.AR1(rho=0.8).sample(jax.random.key(0), 4000))
        >>> found = tg.diagnose(series, tg.Ridge(120, penalty=0), ask="parts")
        >>> found.causes
        ['overfitting']
        >>> bool(abs(found.parts["value"].sum() - found.gap.value) < 1e-12)
        True
    """

    train_loss: float
    test_loss: float
    gap: Estimate
    parts: pd.DataFrame
    more_data: pd.DataFrame
    outlook: gaps.Outlook
    windows: pd.DataFrame
    covers: str = "time"
    confidence: float = 0.95
    naive: tuple[float, float] = (math.nan, math.nan)
    reliable: bool = True
    warnings: tuple[Caveat, ...] = ()
    results: "Results | None" = None

    @property
    def causes(self) -> list[str]:
        """The parts that are named, the largest first."""
        if self.parts.empty:
            return []
        named: Any = self.parts.loc[self.parts["named"], "value"]
        return list(named.abs().sort_values(ascending=False).index)

    @property
    def summary(self) -> str:
        """The answers in one sentence."""
        first, *rest = (x for x in (self._why(), self._more(), self._window()) if x)
        return self._sentence("; ".join([first, ", and ".join(rest)] if rest else [first]))

    @property
    def answers(self) -> list[str]:
        """Each answer with its interval, and what follows from it."""
        found = []
        for cause in self.causes:
            part, name = self.parts.loc[cause], self._spoken(cause)
            low, high = sorted(part[["low", "high"]].abs())
            verb, size = "adds" if part["value"] > 0 else "takes off", abs(part["value"])
            untried = name == "a harder test period" and math.isnan(
                self.parts.loc["staleness", "low"]
            )
            advice = "That may be a changed relation too." if untried else _ADVICE[name]
            found.append(f"{name} {verb} {size:.3g} ({low:.3g} to {high:.3g}). {advice}")
        if min(self.naive) > 0:
            found.append(
                f"repeating the last value, which learns nothing, has a test loss "
                f"{_against(*self.naive)} its training loss"
            )
        return [self._sentence(x) for x in (*found, self._more(True), self._window(True)) if x]

    def _sentence(self, text: str) -> str:
        for words, others in _OF_RECORDS.items() if self.covers.endswith("records") else ():
            text = text.replace(words, others)
        return f"{text[0].upper()}{text[1:]}{'.' * (text[-1] != '.')}"

    def _spoken(self, cause: str) -> str:
        if cause == "difficulty":
            return (
                f"{'a harder' if self.parts.loc[cause, 'value'] > 0 else 'an easier'} test period"
            )
        return "a relation that has changed" if cause == "staleness" else cause

    def _why(self) -> str:
        gap, train = self.gap.value, self.train_loss
        text = f"the test loss is {_against(train, self.test_loss)} the training loss"
        along, against = (
            " and ".join(
                self._spoken(x)
                for x in self.causes
                if (self.parts.loc[x, "value"] * gap > 0) == way
            )
            for way in (True, False)
        )
        offset = along and self.parts.loc[self.causes, "value"].abs().sum() > 2 * abs(gap)
        if offset and not against and self.gap.low <= 0 <= self.gap.high:
            return f"{text}, which may be luck, but the fits do show {along}"
        if along:
            return f"{text} because of {along}" + f", in spite of {against}" * bool(against)
        if against or self.parts.empty or math.isnan(self.gap.low):
            return text + f", in spite of {against}" * bool(against)
        small = abs(gap) < _CLOSE * abs(train)
        if not small and min(train, self.test_loss, *self.naive) > 0:
            naive = math.log(self.naive[1] / self.naive[0]) / math.log(self.test_loss / train)
            text += ", much as for a naive forecast" * (0.5 < naive < 2)
        if abs(gap) <= _NOTHING * abs(train):
            return text
        if self.gap.low <= 0 <= self.gap.high:
            return f"{text}, which may be luck"
        return f"{text}, {'which is little' if small else 'but no one cause is shown'}"

    def _more(self, fully: bool = False) -> str:
        table: Any = self.more_data
        if table.empty:
            return ""
        if self.outlook == "harm":
            best = table.loc[table["ratio_high"].idxmin()]
            size = f"the last {best['n']:,} targets alone give {_changed(best)}"
            return f"older rows do harm: {size}" if fully else "older rows do harm"
        if table["measured"].all():
            why = {"irregular": "the curve is too irregular", "unknown": "there is no curve"}
            return f"{why[self.outlook]} to say what more data would do"
        twice = table[~table["measured"]].iloc[0]
        if fully:
            n_eff = "an N_eff" if self.reliable else "an unreliable N_eff"
            size = f"{twice['n']:,} targets, {n_eff} of {twice['n_eff']:,.0f}"
            return (
                f"twice the history ({size}) would on average give {_changed(twice)}. The "
                f"luck of the added rows may move that by {_percent(twice['luck'])} either way"
            )
        if twice["ratio_low"] > 1 - _NOTHING:
            return "more data would not help"
        if self.outlook == "gain":
            return f"twice the data would cut the test loss by about {_percent(1 - twice['ratio'])}"
        return f"twice the data would on average gain at most {_percent(1 - twice['ratio_low'])}"

    def _window(self, fully: bool = False) -> str:
        table: Any = self.windows
        if table.empty:
            return ""
        chosen, own = (table[table[mark]].iloc[0] for mark in ("chosen", "own"))
        steps = counted(int(chosen["window"]), "step")
        if chosen["window"] == table["window"].min():
            text = f"no window over {steps} is shown to pay"
        elif chosen["window"] == table["window"].max():
            text = f"a window pays up to at least {steps}"
        else:
            text = f"a window pays up to about {steps}"
        if chosen["ratio_low"] > 1 + _CLOSE and not fully:
            return "the best window on validation does worse in the test period"
        if not fully:
            return text
        text = f"on validation, {text}"
        if chosen["own"] or math.isnan(chosen["ratio"]):
            return text + ", which is the model's own" * bool(chosen["own"])
        return f"{text}. Against the model's {own['window']:,}, it gives {_changed(chosen)}"

    def _display(self) -> list[Part]:
        caption = f"Parts of the gap, with {self.confidence:.0%} intervals over {self.covers}."
        parts = [Table(self.parts.rename_axis("part").reset_index(), caption)] * len(self.parts[:1])
        losses = {"train_loss": self.train_loss, "test_loss": self.test_loss}
        return [self.summary, losses, *parts, Bullets("What follows", self.answers)]

    def _to_json(self) -> dict[str, Any]:
        tables = {name: getattr(self, name).to_dict("split") for name in _TABLES}
        warnings = [one.to_json() for one in self.warnings]
        return vars(self) | tables | {"gap": vars(self.gap), "warnings": warnings, "results": None}

    @classmethod
    def _from_json(cls, content: Mapping[str, Any]) -> Self:
        fields: dict[str, Any] = {name: pd.DataFrame(**content[name]) for name in _TABLES}
        fields["naive"] = tuple(content["naive"])
        fields["warnings"] = tuple(map(as_caveat, content["warnings"]))
        return cls(**{**content, **fields, "gap": Estimate(**content["gap"])})


def _against(train: float, test: float) -> str:
    """Such as "12% above" or "3.5 times"."""
    gap, side = abs(test - train), "above" if test > train else "below"
    if gap <= _NOTHING * abs(train):
        return "about equal to"
    if not min(train, test) > 0:
        return f"{gap:.3g} {side}"
    if gap < train:
        return f"{_percent(gap / train)} {side}"
    return f"{float(f'{test / train:.2g}'):,g} times"


def _changed(row: Any) -> str:
    """Such as "a test loss 4% lower (1% to 7%)"."""
    sign = -1 if row["ratio"] <= 1 else 1
    low, high = sorted(sign * (row[end] - 1) for end in ("ratio_low", "ratio_high"))
    text = f"a test loss {_percent(abs(row['ratio'] - 1))} {'lower' if sign < 0 else 'higher'}"
    return text + f" ({_percent(low)} to {_percent(high)})" * (not math.isnan(low))


def _percent(share: float) -> str:
    return f"{share:z,.{1 if abs(share) < 0.0995 else 0}%}"
