"""What every bound returns."""

import dataclasses
import decimal
import textwrap
from collections.abc import Mapping
from typing import Literal

from tempgen_jax._display import Bullets, Part, displayed
from tempgen_jax.caveats import Cause
from tempgen_jax.mixing import Basis


@displayed
@dataclasses.dataclass(frozen=True)
class Bound:
    """An upper bound, with all that is needed to check it and to report it. `print` it.

    Attributes:
        value: The bound.
        method: Its name.
        quantity: What it bounds: "risk", the mean loss on a fresh window from the stationary law,
            "gap", the risk less the empirical loss; or "conditional risk", the mean over the
            training rows of each one's expected loss given its past.
        delta: The total probability that it fails.
        mixing: Whether the mixing was "known", "assumed" or "estimated". It is "none" if the
            bound needs no mixing rate.
        terms: The numbers that it was computed from. "gap" is as in `quantity`, but a term that
            ends in "the gap" is about the buffer between training and held-out data.
        assumptions: What must hold, a sentence each.
        reference: Whether it is only a curve or a measure to compare with, and guarantees nothing.
        trivial_risk: The loss of predicting zero, where it is known. Beside a conditional risk it
            is that of the mean so far or of repeating the last value, whichever is lower.
        slower: The bound if the mixing were slower by each factor, or 1 if none would hold.
        refuted: Why the data rule out the stated mixing, a steady process or a scale that was fixed
            beforehand, if they do. None proves nothing. A rise in the losses is a `Caveat` with
            the code "rising_losses".
        versus_trivial: An upper bound on the risk less the trivial predictor's, where its loss on
            each window is known. It and `value` hold together with probability 1 - 2 `delta`.
        held_out: Whether it bounds the average risk over held-out steps. That is the "risk" if
            the process is stationary.
        remarks: Sentences that are printed with the claim.

    Example:
        >>> import numpy as np
        >>> import tempgen_jax as tg
        >>> found = tg.certify(np.full(5000, 0.1), window=15, mixing=tg.AR1(rho=0.8))
        >>> found.certified, found.vacuous, found.mixing
        (True, False, 'known')
    """

    value: float
    method: str
    quantity: Literal["risk", "gap", "conditional risk"]
    delta: float
    mixing: Basis | Literal["none"]
    terms: Mapping[str, float]
    assumptions: tuple[str, ...]
    reference: bool = False
    trivial_risk: float | None = None
    slower: Mapping[int, float] = dataclasses.field(default_factory=dict)
    refuted: str | None = None
    versus_trivial: float | None = None
    held_out: bool = False
    remarks: tuple[str, ...] = ()

    @property
    def vacuous(self) -> bool:
        """Whether it says no more than that the loss is at most 1."""
        return not self.value < 1

    @property
    def certified(self) -> bool:
        """Whether it is a guarantee under its assumptions. Not if they are fitted or refuted."""
        return not self.reference and self.mixing != "estimated" and self.refuted is None

    @property
    def beats_trivial(self) -> bool:
        """Whether it is certified that the risk is below the trivial predictor's."""
        return self.certified and self.versus_trivial is not None and self.versus_trivial < 0

    def __float__(self) -> float:
        return self.value

    def __str__(self) -> str:
        lines = [*self._claims(), "Terms:"]
        pad = max(map(len, self.terms), default=0)
        lines += [f"  {name:{pad}}  {value:,.7g}" for name, value in self.terms.items()]
        lines.append("Assumptions:")
        lines += [
            textwrap.fill(text, 100, initial_indent="  - ", subsequent_indent="    ")
            for text in self.assumptions
        ]
        return "\n".join(lines)

    def _headline(self) -> str:
        return "\n".join([*self._claims(), "Print it for its terms and its assumptions."])

    def _display(self) -> list[Part]:
        claim, *rest = self._claims()
        return [claim, " ".join(rest), self.terms, Bullets("Assumptions", self.assumptions)]

    def _claims(self) -> list[str]:
        what = "average risk over the held-out steps" if self.held_out else f"true {self.quantity}"
        if conditional := self.quantity == "conditional risk":
            what = "mean risk over the training rows, each given its past,"
        claim = f"the {what} is at most {rounded_up(self.value)}"
        confidence = f"with {100 * (1 - self.delta):.10g}% confidence"
        if self.reference:
            lines = [f"Reference value, which guarantees nothing: {self.value:.4g}."]
        elif getattr(self.refuted, "code", None) is Cause.RISING_LOSSES:
            lines = [
                f"No guarantee, since {self.refuted}.",
                f"Had they been steady, the bound would be {rounded_up(self.value)}. Train on "
                "newer data, or follow the risk with `tempgen monitor` (tg.monitor).",
            ]
        elif self.refuted is not None and conditional:
            lines = [f"No guarantee, since {self.refuted}.", f"Were it not so, then {claim}."]
        elif self.refuted is not None:
            lines = [
                f"No guarantee, since the data refute the {self.mixing} mixing: {self.refuted}.",
                f"Had it held, the bound would be {rounded_up(self.value)}. Check the window, or "
                "use `tempgen monitor` (tg.monitor), which needs no mixing rate.",
            ]
        elif self.certified:
            lines = [f"Certificate: {confidence}, {claim}."]
            lines += ["It holds for later data too, if the process stays the same."] * self.held_out
        else:
            lines = [f"Estimate, which guarantees nothing: if the fitted mixing holds, {claim}."]
        lines += ["It promises nothing of later rows."] * conditional
        if self.vacuous:
            lines.append("It is vacuous: no loss is above 1 anyway.")
        lines += self.remarks
        if self.trivial_risk is not None:
            lines.append(f"The trivial predictor scores {self.trivial_risk:.4g}.{self._verdict()}")
        lines += [
            f"If mixing were {factor} times slower: {rounded_up(value)}"
            + (" (vacuous)." if value >= 1 else ".")
            for factor, value in self.slower.items()
        ]
        basis = "no mixing rate" if self.mixing == "none" else f"{self.mixing} mixing"
        return [*lines, f"Method: {self.method}, with {basis}."]

    def _verdict(self) -> str:
        if not self.certified:
            return ""
        if self.versus_trivial is None:
            return " To test whether the model beats it, give its loss on each window."
        verdict = (
            "The model beats it" if self.beats_trivial else "The model is not shown to beat it"
        )
        return (
            f" {verdict}: the model's risk less that predictor's is at most "
            f"{rounded_up(self.versus_trivial)} (with {100 * max(1 - 2 * self.delta, 0):.10g}% "
            "confidence in this and the certificate together)."
        )


def rounded_up(value: float) -> str:
    """Four digits that are still an upper bound."""
    context = decimal.Context(prec=4, rounding=decimal.ROUND_CEILING)
    return f"{float(context.create_decimal(repr(float(value)))):.4g}"
