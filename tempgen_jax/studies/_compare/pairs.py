"""The difference between two series in each arm, and whether it survives matching."""

import dataclasses
import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tempgen_jax import stats
from tempgen_jax.caveats import Cause, Caveat
from tempgen_jax.reporting import Finding, show
from tempgen_jax.stats import over_time
from tempgen_jax.studies._framework.claims import ASKED, Claim, Wording, above, say
from tempgen_jax.studies._framework.recordings import EQUAL_N, MATCHED

MEASURES = {"gap": "gap", "test_loss": "test loss"}
TOLERANCE = 4 / 3  # the factor by which the median achieved N_eff may miss its target

_OLD_FREEDOM = 6  # of the errors in a record of format 1 or 2, which does not say
_AT_EQUAL_N: Wording = {
    "supported": "{high} has a larger {measure} than {low} at equal N, {then}.",
    "no interval": "With no interval, there is no verdict on their {measure}.",
    "otherwise": "They do not clearly differ in {measure} at equal N{nor}.",
}
_THEN = {  # by the pair's verdict
    "survives": "and still does at matched N_eff",
    "reverses": "but a smaller one at matched N_eff",
    "does not survive": "but that difference does not survive matching N_eff",
    "inconclusive": "but the matched comparison is inconclusive",
}
_NOR = {
    "no clear difference": " or at matched N_eff",
    "inconclusive": ", and the matched comparison is inconclusive",
}

_Facts = Mapping[str, Any]


@dataclasses.dataclass(frozen=True)
class Pair:
    """Two series in one measure. `high` is the one that is larger at equal N."""

    high: str
    low: str
    measure: str
    equal: Finding
    matched: Finding

    @property
    def verdict(self) -> str:
        """What matching does to the difference, in a few words."""
        if self.matched.withheld or math.isnan(self.matched.ours.low + self.equal.ours.low):
            return "inconclusive"
        if self.equal.direction != "supported":
            hidden = self.matched.direction != "inconclusive"
            return "appears only when matched" if hidden else "no clear difference"
        if self.matched.direction == "inconclusive":
            # An interval that holds both zero and the old difference decides nothing.
            shrunk = self.matched.ours.high < self.equal.ours.value
            return "does not survive" if shrunk else "inconclusive"
        return "survives" if self.matched.direction == "supported" else "reverses"

    @property
    def sentence(self) -> str:
        """The verdict in one sentence, without figures."""
        if self.verdict == "appears only when matched":
            larger = self.high if self.matched.direction == "supported" else self.low
            return (
                f"A difference in {self.measure} appears only at matched N_eff: {larger} has more."
            )
        endings: dict[str, Any] = {"then": _THEN.get(self.verdict), "nor": _NOR.get(self.verdict)}
        return say(self.equal, _AT_EQUAL_N, **vars(self), **endings)


def pairs(table: Any, series: Sequence[_Facts], n_eff: float) -> list[Pair]:
    """Every pair in every measure, with Bonferroni's correction for the number of pairs."""
    couples = list(itertools.combinations(series, 2))
    confidence = 1 - 0.05 / len(couples)
    note = (
        f"The difference in scaled squared error, with a {100 * confidence:.4g}% interval over "
        f"{over_time.covers(table)}, and the rows that were drawn."
    )
    found = []
    for (column, measure), (a, b) in itertools.product(MEASURES.items(), couples):
        if _difference(table, EQUAL_N, column, a, b, confidence).value < 0:
            a, b = b, a
        withheld = " ".join(filter(None, (obstacle(table, one, n_eff) for one in (a, b))))
        text = f"{a['label']} has a larger {measure} than {b['label']}."
        equal, matched = (
            Claim(f"At {arm}, {text}", above(), note, ASKED).judge(
                _difference(table, arm, column, a, b, confidence), withheld * (arm == MATCHED)
            )
            for arm in (EQUAL_N, MATCHED)
        )
        found.append(Pair(a["label"], b["label"], measure, equal, matched))
    return found


def trials(table: Any, arm: str, label: str) -> Any:
    """The finished trials of one series in one arm."""
    own = (table["arm"] == arm) & (table["source"] == label) & (table["status"] == "ok")
    return table[own]


def obstacle(table: Any, facts: _Facts, n_eff: float) -> str:
    """Why this series cannot count as matched, or nothing if it can."""
    if facts["too_short"]:
        return f"{facts['label']} is too short to match."
    reason = f"The N_eff of {facts['label']} cannot be trusted." * (not facts["reliable"])
    return f"{reason} {missed(table, facts['label'], n_eff) or ''}".strip()


def missed(table: Any, label: str, n_eff: float) -> Caveat | None:
    """How far the training periods are from the planned N_eff, if too far."""
    achieved = trials(table, MATCHED, label)["achieved_n_eff"].dropna()
    if achieved.empty or 1 / TOLERANCE <= achieved.median() / n_eff <= TOLERANCE:
        return None
    text = (
        f"Matching failed for {label}. Its training periods hold an N_eff of "
        f"{show(achieved.median())}, not the planned {show(n_eff)}."
    )
    return Caveat(text, Cause.MATCH_FAILED, series=label, held=achieved.median(), planned=n_eff)


def _difference(
    table: Any, arm: str, column: str, a: _Facts, b: _Facts, confidence: float
) -> stats.Estimate:
    """The difference, paired by seed, with the sampling error that all seeds share.

    They share a test period, a pool of training rows and the scale that it gives, so their spread
    alone would call two draws of one process different. Two series share no time axis, so their
    errors are taken as independent.
    """
    sides = [trials(table, arm, one["label"]) for one in (a, b)]
    sides = [side[side["seed"].isin(other["seed"])] for side, other in (sides, sides[::-1])]
    first, second = (over_time.by_seed(side, column) for side in sides)
    found = stats.difference(first.values, second.values, confidence)
    if first.unknown or second.unknown:
        return stats.Estimate(found.value, math.nan, math.nan, math.nan, found.count)
    if found.count < 2:
        return found
    means = np.array([first.values.mean(), second.values.mean()])
    # Errors over time are shares of a loss, so on the log scale a large one cannot swamp the rest.
    is_ratio = column == "test_loss" and means.min() > 0
    parts, units = [], means if is_ratio else np.ones(2)
    for side, rows, facts, unit in zip(sides, (first, second), (a, b), units, strict=True):
        own = [max(rows.error_over_time, _error(side["test_loss"], facts["noise"]["test"]))]
        own += [_error(side[column], facts["noise"]["scale"])]
        own += [_error(side["train_loss"], facts["noise"]["train"])] * (column == "gap")
        parts += [(error / unit, freedom) for error, freedom in own]
    seeds = stats.difference(first.values / units[0], second.values / units[1]).se
    value = math.log(means[0] / means[1]) if is_ratio else found.value
    parts = [(seeds, found.count - 1), _pooled(parts)]
    tested = over_time.estimate(value, parts, found.count, confidence)
    if not is_ratio:
        return tested
    # a - b = tanh(log(a / b) / 2) (a + b), and the sum is at most as uncertain as the ratio.
    total = means.sum() * np.exp(np.array([tested.low, tested.high]) - value)
    ends = np.outer(np.tanh(np.array([tested.low, tested.high]) / 2), total)
    se = tested.se * means.mean()
    return stats.Estimate(found.value, ends[0].min(), ends[1].max(), se, found.count)


def _pooled(parts: Sequence[tuple[float, float]]) -> tuple[float, float]:
    """Independent errors as one, with Satterthwaite's freedom."""
    variances, freedom = np.array([(error**2, freedom) for error, freedom in parts]).T
    if not (total := variances.sum()) > 0:
        return math.sqrt(total), 1
    return math.sqrt(total), 1 / ((variances / total) ** 2 / freedom).sum()


def _error(values: Any, relative: Any) -> tuple[float, float]:
    share, freedom = relative if isinstance(relative, list) else (relative, _OLD_FREEDOM)
    return abs(values.mean()) * share, freedom
