"""Why a trained model does badly, told from its losses, and what to do about it."""

import math
import warnings
from typing import Any, NamedTuple

import jax

from tempgen_jax.caveats import Cause, Caveat
from tempgen_jax.errors import TempgenWarning
from tempgen_jax.training._fitted import Fitted
from tempgen_jax.training._score import Scores

RIVALS = {"mean": "predicting the mean", "persistence": "repeating the last value"}
_ROUNDING = 1e-4
_CONSTANT = 1e-3  # of the targets' standard deviation
_FAR = 1.25  # a held-out loss this many times the training loss is no accident of sampling

# What the model does, and the remedy.
FAULTS = {
    Cause.NOT_LEARNT: (
        "learnt nothing",
        "No step improved on its starting weights, which predict zero. The series may be "
        'unpredictable. Otherwise lower learning_rate, or try weight_init="he".',
    ),
    Cause.COLLAPSED: (
        "has collapsed to a constant",
        "Its units may have died: lower learning_rate, or any penalty.",
    ),
    Cause.OVERFITTED: (
        "is overfitted",
        "Use a smaller model, a penalty or more data, and early stopping if it is off.",
    ),
    Cause.SHIFTED: (
        "does badly in the test period alone",
        "It does well on validation, so the series changes. Remove a trend with tg.Difference, or "
        "train on later rows.",
    ),
    Cause.UNDERFITTED: (
        "loses to {rival}",
        "Unless the series holds nothing more to learn, try more steps, another learning_rate, or "
        "tg.Difference for a series that drifts.",
    ),
}


class Losses(NamedTuple):
    """A model's mean losses. One that was not measured is NaN."""

    train: float
    held_out: float  # on the test set, or else on validation, or else the training loss again
    rivals: dict[str, float]  # on the same targets
    spread: float
    kept_step: float
    validation: float = math.nan  # beside a test loss

    @property
    def rival(self) -> str:
        """The best of the rivals."""
        return min(self.rivals, key=lambda k: (math.isnan(self.rivals[k]), self.rivals[k]))

    def fault(self, margin: float = _ROUNDING) -> Cause | None:
        """The one of `FAULTS` that these losses show, if any. A rival must lead by `margin`."""
        if self.spread < _CONSTANT:
            return Cause.NOT_LEARNT if self.kept_step == 0 else Cause.COLLAPSED
        best = self.rivals[self.rival]
        if not self.held_out > best + margin * abs(best) + 1e-9:
            return None
        if not (self.train < best and 0 <= _FAR * self.train < self.held_out):
            return Cause.UNDERFITTED
        like_training = self.validation**2 < self.train * self.held_out  # on a log scale
        return Cause.SHIFTED if like_training else Cause.OVERFITTED


def warn_if_poor(fitted: Fitted, scores: Scores, counts: list[Any]) -> None:
    """Warn of the first fault, on the validation targets and then on the training targets."""
    if fitted.diverged:
        text = "Training diverged. Lower learning_rate, or set clip_norm."
        return warnings.warn(Caveat(text, Cause.DIVERGED), TempgenWarning, stacklevel=4)
    means, spreads = jax.device_get((scores.losses, scores.spread))
    train = float(fitted.train_loss)
    kept_step = int(fitted.steps if fitted.kept_step is None else fitted.kept_step)
    for at in reversed(range(len(counts))):
        part, loss = ("train", "validation")[at], float(means["model"][at])
        rivals = {k: float(means[k][at]) if k in means else math.nan for k in RIVALS}
        spread = float(spreads[at]) if fitted.steps else math.nan  # a solution cannot collapse
        losses = Losses(train, loss, rivals, spread, kept_step)
        noise = (2 / int(counts[at])) ** 0.5  # the relative error of a mean of squares
        if cause := losses.fault() if part == "train" else losses.fault(noise):
            (what, remedy), rival, best = FAULTS[cause], RIVALS[losses.rival], rivals[losses.rival]
            trained = f"{train:.3g} in training and " * (part != "train")
            text = (
                f"The model {what.format(rival=rival)}: its {part} loss is {loss:.3g}, against "
                f"{trained}{best:.3g} for {rival}. {remedy}"
            )
            figures = {"train_loss": train, f"{part}_loss": loss, "rival_loss": best}
            caveat = Caveat(text, cause, rival=losses.rival, **figures)
            return warnings.warn(caveat, TempgenWarning, stacklevel=4)
