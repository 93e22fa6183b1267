"""Windows, splits, losses and the pure training loop."""

from tempgen_jax.training._fit import Fitted, fit, has_diverged
from tempgen_jax.training._losses import LOSSES, clipped_loss
from tempgen_jax.training._norm_control import check_norm_control
from tempgen_jax.training._online import OnlineFit, fit_online
from tempgen_jax.training._optimise import optimise
from tempgen_jax.training._score import SCORE_BLOCK, Predictor, score
from tempgen_jax.training._settings import Training, check_context
from tempgen_jax.training._split import Split, split
from tempgen_jax.training._targets import Targets, select_targets, usable_rows

__all__ = [
    "LOSSES",
    "SCORE_BLOCK",
    "Fitted",
    "OnlineFit",
    "Predictor",
    "Split",
    "Targets",
    "Training",
    "check_context",
    "check_norm_control",
    "clipped_loss",
    "fit",
    "fit_online",
    "has_diverged",
    "optimise",
    "score",
    "select_targets",
    "split",
    "usable_rows",
]
