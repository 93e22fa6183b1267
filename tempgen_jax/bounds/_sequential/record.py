"""The result of `monitor`, and how it is put in words."""

import dataclasses
import math
import textwrap
from typing import Literal

import numpy as np

from tempgen_jax._display import Part, Table, displayed


@displayed
@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Monitor:
    """An interval for the average risk so far, at every step. `print` it for the last one.

    The arrays have an entry for each step that has a loss. Those of the test are None without
    `versus` or `null`.

    Attributes:
        mean: The mean loss so far. With `versus`, the mean of the losses less `versus`.
        lower: The lower end of the interval. With one side, the least value possible.
        upper: The upper end.
        rows: Each step's position in time. Averaged steps are numbered from 0.
        log_e: ln of the e-value against "the average risk is `null` at every step". With one
            side it is `log_e_below`, and with two, ln of the mean of both e-values.
        log_e_below: ln of the e-value for an average risk below `null`.
        log_e_above: The same for one above it.
        p: The p-value, which stays valid whenever you stop. It never rises.
        null: The average risk that is tested.
        names: What the losses are called, and then `versus`.
        limits: The least and the greatest that one loss can be.
        cap: What the losses were capped at, if anything.
        clipped: The number of losses that the cap changed.
        skipped: The number of rows with no loss.
        count: The number of rows with one.
        unit: What a step is: a row ("step"), or the mean of a "time", "cutoff" or "record".
        timed: Whether the rows had times.
        loss: How forecasts were scored. None if losses were given.
        horizon: How many steps ahead the forecasts were made, in units.
        delta: The probability that the interval ever misses.
        sides: 1 or 2.

    Example:
        >>> import tempgen_jax as tg
        >>> seen = tg.monitor([0.1, 0.3] * 200, versus=[0.5, 0.2] * 200, horizon=1)
        >>> print(seen.verdict)
        The first has had a lower average risk than the second over these 400 steps.
        >>> bool(seen.p[-1] < 1e-6)
        True
    """

    mean: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    rows: np.ndarray
    log_e: np.ndarray | None
    log_e_below: np.ndarray | None
    log_e_above: np.ndarray | None
    p: np.ndarray | None
    null: float | None
    names: tuple[str, ...]
    limits: tuple[float, float]
    cap: float | None
    clipped: int
    skipped: int
    count: int
    unit: Literal["step", "time", "cutoff", "record"]
    timed: bool
    loss: str | None
    horizon: int
    delta: float
    sides: int

    @property
    def verdict(self) -> str:
        """The answer at the last step, in one sentence."""
        capped = "" if self.cap is None else f", with each loss capped at {self.cap:g}"
        return f"{self._answer()}{capped}."

    def _answer(self) -> str:
        steps = f"over these {self.mean.size:,} {self.unit}s"
        if len(self.names) == 1:
            return f"The average risk {steps} is {self._span()}"
        first, second = self.names
        if self.upper[-1] < 0 or self.lower[-1] > 0:
            side = "lower" if self.upper[-1] < 0 else "higher"
            first = "The first" if first == "the first" else first
            return f"{first} has had a {side} average risk than {second} {steps}"
        if self.sides == 1:
            return f"It is not shown that {first} has had a lower risk than {second} {steps}"
        return f"Neither {first} nor {second} is shown to have had the lower risk {steps}"

    def __str__(self) -> str:
        return "\n".join(textwrap.fill(x, 100, replace_whitespace=False) for x in self._sentences())

    def _display(self) -> list[Part]:
        steps = np.unique(np.linspace(0, self.mean.size, 6)[1:].round().clip(1).astype(int))
        columns = {"mean": self.mean, "lower": self.lower, "upper": self.upper, "p": self.p}
        table = {name: x[steps - 1] for name, x in columns.items() if x is not None}
        return [*self._sentences(), Table({f"{self.unit}s": steps} | table)]

    def _sentences(self) -> list[str]:
        lines = [self.verdict]
        if len(self.names) == 1:
            lines.append(f"The mean loss was {self.mean[-1]:.4g}.")
        else:
            lines.append(
                f"For {' less '.join(self.names)}, the average risk over these {self.mean.size:,} "
                f"{self.unit}s is {self._span()}. The mean difference was {self.mean[-1]:.4g}."
            )
        if self.log_e is not None and self.p is not None:
            p = f"= {self.p[-1]:.2g}" if self.p[-1] > 1e-300 else "< 1e-300"
            lines.append(
                f"Against an average of {'at least ' * (self.sides == 1)}{self.null:g} at every "
                f"step so far: e-value {_from_log(self.log_e[-1])}, p {p}."
            )
        lines.append(
            f"\nThe interval holds at every step at once with probability {1 - self.delta:.12g}, "
            f"however the steps depend on each other{self._premise()}. It promises nothing of "
            "later steps."
        )
        lines += self._steps()
        if self.loss is not None:
            lines.append(f"The columns were scored as forecasts, by the {self.loss} loss.")
        if self.cap is not None:
            lines.append(
                f"The cap changed {self.clipped:,} of {self.count * len(self.names):,} losses."
            )
            if 2 * self.clipped > self.count * len(self.names):
                lines.insert(
                    0, "Most losses lie beyond the cap, so this says little. Are they losses?"
                )
        if self.skipped:
            rows = "Steps" if self.unit == "step" else "Rows"
            lines.append(
                f"{rows} skipped for want of a loss: {self.skipped:,}. Nothing is said of them."
            )
        return lines

    def _premise(self) -> str:
        ahead = f"{self.horizon:,} step{'s' * (self.horizon > 1)}"
        if self.unit == "cutoff":
            return f". By the cutoffs, each step's targets were known {ahead} later"
        return f", if each forecast was made {ahead} before its target" * (self.unit != "record")

    def _steps(self) -> list[str]:
        """What a step is, and so what its risk is given."""
        found = []
        if self.unit != "step":
            found.append(f"A step is the mean of one {self.unit}'s rows, of {self.count:,} in all.")
        if not self.timed:
            one = "record" if self.unit == "record" else "row"
            found.append(
                f"There are no times, so {one}s are counted, and each {one}'s risk is given the "
                f"{one}s before it. If several share a time, that is not the risk of a forecast "
                "made before that time: give the times, and their rows are averaged."
            )
        return found

    def _span(self) -> str:
        """The last interval, rounded outwards so that the printed one holds too."""
        lower, upper = float(self.lower[-1]), float(self.upper[-1])
        scale = min(max(abs(lower), abs(upper)), 10 * (upper - lower)) or 1.0
        unit = 10.0 ** (math.floor(math.log10(scale)) - 3)
        low, high = math.floor(lower / unit + 1e-9) * unit, math.ceil(upper / unit - 1e-9) * unit
        return f"between {low:.12g} and {high:.12g}" if self.sides == 2 else f"at most {high:.12g}"


def _from_log(log: float) -> str:
    return f"{math.exp(log):.3g}" if abs(log) < 700 else f"10^{log / math.log(10):,.0f}"
