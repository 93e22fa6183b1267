"""Claims as data, and the one renderer of what was found.

    Claim (text, rule, note, by) --judge(estimate)--> Finding --say(wording)--> a sentence

A `Finding` computes its verdicts, and `tg.report` lays findings out as tables.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

from tempgen_jax.reporting import Finding, show
from tempgen_jax.stats import Estimate

UNLEARNT = "No verdict: these networks do not beat predicting the mean."
ASKED = ""  # the `by` of a study's own question, which is no control


class Rule(NamedTuple):
    """What decides a claim. The fields are those of `Finding`."""

    published: float | None
    expected: Literal["above", "below"] | None
    no_effect: float
    percent: bool


def above(limit: float = 0.0, *, percent: bool = False) -> Rule:
    """Supported if the whole confidence interval is above `limit`."""
    return Rule(None, "above", limit, percent)


def below(limit: float = 0.0, *, percent: bool = False) -> Rule:
    """Supported if the whole confidence interval is below `limit`."""
    return Rule(None, "below", limit, percent)


def equals(value: float, no_effect: float = 0.0, *, percent: bool = False) -> Rule:
    """Supported if the confidence interval holds `value`, and not `no_effect`."""
    return Rule(value, None, no_effect, percent)


class Claim(NamedTuple):
    """What is claimed, the rule that decides it, what is measured, and who claims it.

    A claim by nobody is a control: a check of ours.
    """

    text: str
    rule: Rule
    note: str = ""
    by: str | None = None

    def judge(self, ours: Estimate, withheld: str = "") -> Finding:
        """The finding, which has no verdict if `withheld` gives a reason."""
        who: dict[str, Any] = {"source": self.by or "", "control": self.by is None}
        rest = self.rule._asdict() | who
        return Finding(self.text, ours, note=self.note.strip(), withheld=withheld, **rest)


class Judged(NamedTuple):
    """A claim's finding over the depths together, unless they oppose, and at each depth."""

    pooled: Finding | None
    depths: Mapping[int, Finding] = {}
    agree: bool = True

    @property
    def reported(self) -> list[Finding]:
        """What a report lists."""
        alone = self.depths.values() if not self.agree else ()
        return [*filter(None, [self.pooled]), *alone]

    @property
    def lead(self) -> Finding:
        """The pooled finding, or else that of a depth that has learnt."""
        return self.pooled or min(self.reported, key=lambda one: one.withheld == UNLEARNT)


def reported(*found: Finding | Judged) -> list[Finding]:
    """What a report lists of all these."""
    return [one for each in found for one in _judged(each).reported]


Case = Literal[
    "unlearnt",  # no network beats predicting the mean
    "withheld",  # for that reason or any other
    "no interval",
    "opposed",  # the depths are on both sides of no effect, so nothing is pooled
    "mixed",  # the depths differ, and one has a clear verdict that is not shared
    "supported at a depth",
    "supported",
    "as published",  # these three divide "supported", if there is a published value
    "beyond published",
    "short of published",
    "contradicted",
    "otherwise",
]
Wording = Mapping[Case, str]


def say(
    found: Finding | Judged, wording: Wording, effects: Wording | None = None, **values: Any
) -> str:
    """The first entry of `wording` whose case holds, with its fields filled in.

    Besides `values`, the fields are `ours`, its absolute `size`, the `least` and `most` size in
    its interval, the `published` value, and `supported_at`, a list of depths. `effects` are the
    words for one finding, which give the fields `effect` and, depth by depth, `by_depth`.
    """
    found, effects = _judged(found), effects or {}
    decided = {depth: one for depth, one in found.depths.items() if not one.withheld}
    groups: dict[Any, dict[str, list[int]]] = {}
    for depth, one in decided.items():
        if words := _worded(Judged(one), effects, {}):
            groups.setdefault(one.direction, {}).setdefault(words, []).append(depth)
    each = [
        listed([f"{words} at depth {show(depths)}" for words, depths in group.items()])
        for group in groups.values()
    ]
    values["by_depth"], values["effect"] = listed(each, "but"), _worded(found, effects, {})
    values["supported_at"] = show([d for d, one in decided.items() if one.direction == "supported"])
    return _worded(found, wording, values)


def listed(items: Sequence[str], word: str = "and") -> str:
    """Such as "a, b and c"."""
    return f" {word} ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def _judged(found: Finding | Judged) -> Judged:
    return Judged(found) if isinstance(found, Finding) else found


def _worded(found: Judged, wording: Wording, values: Mapping[str, Any]) -> str:
    lead, holds = found.lead, _cases(found)
    least, most = sorted(map(abs, (lead.ours.low, lead.ours.high)))
    numbers = {"ours": lead.ours.value, "size": abs(lead.ours.value), "least": least, "most": most}
    text = next((text for case, text in wording.items() if holds[case]), "")
    return text.format(**numbers, published=lead.published, **values)


def _cases(found: Judged) -> dict[Case, bool]:
    lead, direction = found.lead, found.pooled and found.pooled.direction
    sized = direction == "supported" and lead.published is not None
    beyond = abs(lead.ours.value - lead.no_effect) > abs((lead.published or 0) - lead.no_effect)
    verdicts = {one.direction for one in found.reported if one.withheld != UNLEARNT}
    at_depths = {one.direction for one in found.depths.values()}
    return {
        "unlearnt": lead.withheld == UNLEARNT,
        "withheld": bool(lead.withheld),
        "no interval": math.isnan(lead.ours.low),
        "opposed": found.pooled is None,
        "mixed": len(verdicts) > 1 and at_depths != {"inconclusive"},
        "supported at a depth": "supported" in at_depths,
        "supported": direction == "supported",
        "as published": sized and lead.size == "supported",
        "beyond published": sized and lead.size != "supported" and beyond,
        "short of published": sized and lead.size != "supported" and not beyond,
        "contradicted": direction == "contradicted",
        "otherwise": True,
    }
