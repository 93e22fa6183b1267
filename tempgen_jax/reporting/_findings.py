"""A claim, our measurement of it, and the verdict that follows from the two."""

import dataclasses
import math
from typing import Any, Literal

from tempgen_jax import _checks
from tempgen_jax._display import Part, displayed
from tempgen_jax.errors import SettingsError
from tempgen_jax.reporting._text import show_estimate, show_number
from tempgen_jax.stats import Estimate

Verdict = Literal["supported", "contradicted", "inconclusive"]


@displayed
@dataclasses.dataclass(frozen=True)
class Finding:
    """A claim beside our measurement. The verdicts are computed, and cannot be set.

    A claim is *contradicted* if our interval excludes it, and *supported* if the interval
    includes it and excludes `no_effect`. Otherwise it is *inconclusive*. Its direction (one side
    of `no_effect`) and its size (the value `published`) are judged separately.

    Attributes:
        claim: The claim, as a sentence.
        ours: What we measured, with its interval.
        published: The claimed value, or None if the claim is only a direction.
        expected: "above" or "below" `no_effect`. Default: the side that `published` is on.
        no_effect: The value that means no effect: 0 for a difference, 1 for a ratio.
        percent: Whether the values are shares, to be shown as percentages.
        note: What was measured, and how to read it.
        withheld: A reason why the measurement cannot decide. It makes each verdict inconclusive.
        source: Who makes the claim, such as "version 1" of a paper.
        control: Whether this is a check of ours, which a report shows apart from the claims.

    Example:
        >>> import tempgen_jax as tg
        >>> ours = tg.stats.mean([0.90, 0.92, 0.94])
        >>> finding = tg.studies.Finding("The gap shrinks by 76%.", ours, published=0.76)
        >>> finding.direction, finding.size
        ('supported', 'contradicted')
    """

    claim: str
    ours: Estimate
    _: dataclasses.KW_ONLY
    published: float | None = None
    expected: Literal["above", "below"] | None = None
    no_effect: float = 0.0
    percent: bool = False
    note: str = ""
    withheld: str = ""
    source: str = ""
    control: bool = False

    def __post_init__(self) -> None:
        if not isinstance(self.ours, Estimate):
            raise SettingsError("ours must be an Estimate, such as tg.stats.mean(values) gives.")
        _checks.real("no_effect", self.no_effect)
        if self.published is not None:
            _checks.real("published", self.published)
        if self.expected is not None:
            _checks.choice("expected", self.expected, ("above", "below"))
        elif self.published is None:
            raise SettingsError('Give a published value, or expected="above" or "below".')

    @property
    def direction(self) -> Verdict | None:
        """The verdict on the sign of the effect. None if the claim is that there is none."""
        if self.expected is None and self.published == self.no_effect:
            return None
        if self._undecided or self._holds(self.no_effect):
            return "inconclusive"
        claimed_above = self.expected == "above" or (
            self.expected is None and (self.published or 0.0) > self.no_effect
        )
        return "supported" if claimed_above == (self.ours.low > self.no_effect) else "contradicted"

    @property
    def size(self) -> Verdict | None:
        """The verdict on the published value. None if there is none."""
        if self.published is None:
            return None
        if self._undecided:
            return "inconclusive"
        if not self._holds(self.published):
            return "contradicted"
        return "inconclusive" if self._holds(self.no_effect) else "supported"

    @property
    def result(self) -> str:
        """The values and the verdicts in one line."""
        values = f"Ours {show_estimate(self.ours, self.percent)}"
        if self.published is not None:
            values += f", published {show_number(self.published, self.percent)}"
        verdicts = {"direction": self.direction, "size": self.size}
        said = ", ".join(f"{name} {verdict}" for name, verdict in verdicts.items() if verdict)
        return f"{values}: {said}. {self.withheld}".strip()

    def _display(self) -> list[Part]:
        return [self.claim, self.result, self.note]

    @property
    def _undecided(self) -> bool:
        return bool(self.withheld) or math.isnan(self.ours.low) or math.isnan(self.ours.high)

    def _holds(self, value: float) -> bool:
        return self.ours.low <= value <= self.ours.high


def as_json(finding: Finding) -> dict[str, Any]:
    """The entry of a finding in findings.json."""
    return dataclasses.asdict(finding) | {"direction": finding.direction, "size": finding.size}
