"""Windows, splits, losses and the pure training loop."""

from tempgen_jax.training._faults import FAULTS, RIVALS, Losses
from tempgen_jax.training._fit import fit
from tempgen_jax.training._fitted import Fitted
from tempgen_jax.training._footprint import footprint
from tempgen_jax.training._learner import Learner, State
from tempgen_jax.training._loops import advance, segment
from tempgen_jax.training._losses import (
    LOSSES,
    Metrics,
    MetricsLike,
    as_metrics,
    clipped_loss,
    likeliest,
    metric_of,
    target_losses,
)
from tempgen_jax.training._norm_control import check_norm_control
from tempgen_jax.training._online.fit import OnlineFit, fit_online
from tempgen_jax.training._optimizers import Optimizer, is_per_weight, rate_factor
from tempgen_jax.training._predict import predict
from tempgen_jax.training._preparation import Preparation, head, preparation_of
from tempgen_jax.training._refit import refit
from tempgen_jax.training._rows import arranged, check_plain, for_loss, may_be_labels, task_of
from tempgen_jax.training._scaling import fit_by_record, fit_scaling, scaled_by, varies
from tempgen_jax.training._score import (
    Predictor,
    has_diverged,
    score,
)
from tempgen_jax.training._settings import Training, as_training, check_training, settled
from tempgen_jax.training._solve import Problem, solved_part
from tempgen_jax.training._split import Split, split
from tempgen_jax.training._targets import (
    SCORE_BLOCK,
    Targets,
    run_lengths,
    select_targets,
    target_rows,
    usable_rows,
)
from tempgen_jax.training._validation import (
    check_count,
    check_steps,
    held_out,
    late_rows,
    no_validation,
    simulated_size,
)

__all__ = [
    "FAULTS",
    "LOSSES",
    "RIVALS",
    "SCORE_BLOCK",
    "Fitted",
    "Learner",
    "Losses",
    "Metrics",
    "MetricsLike",
    "OnlineFit",
    "Optimizer",
    "Predictor",
    "Preparation",
    "Problem",
    "Split",
    "State",
    "Targets",
    "Training",
    "advance",
    "arranged",
    "as_metrics",
    "as_training",
    "check_count",
    "check_norm_control",
    "check_plain",
    "check_steps",
    "check_training",
    "clipped_loss",
    "fit",
    "fit_by_record",
    "fit_online",
    "fit_scaling",
    "footprint",
    "for_loss",
    "has_diverged",
    "head",
    "held_out",
    "is_per_weight",
    "late_rows",
    "likeliest",
    "may_be_labels",
    "metric_of",
    "no_validation",
    "predict",
    "preparation_of",
    "rate_factor",
    "refit",
    "run_lengths",
    "scaled_by",
    "score",
    "segment",
    "select_targets",
    "settled",
    "simulated_size",
    "solved_part",
    "split",
    "target_losses",
    "target_rows",
    "task_of",
    "usable_rows",
    "varies",
]
