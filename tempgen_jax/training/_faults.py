"""Why a trained model does badly, told from its losses, and what to do about it."""

import math
from typing import NamedTuple

from tempgen_jax.caveats import Cause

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
        "Stop early, as the default validation_size and keep do, or use a smaller model, a "
        "penalty or more data.",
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
