"""The default validation set, and the steps at which the weights are checked."""

from typing import Any

import jax.numpy as jnp
import numpy as np

from tempgen_jax import _checks
from tempgen_jax.caveats import Cause, Caveat
from tempgen_jax.training._settings import Training

_SHARE = 8
_WANTED = 32  # however few targets are trained on
_LEAST = 8
_SIMULATED = 1024  # a process's path costs no training data
_CHECKS, _CHECKS_FROM_START = 20, 30


def held_out(rows: Any, available: Any, n: Any, span: int) -> Any:
    """How many of the last `available` targets validate, or 0. Any count may be traced.

    It follows the `rows`, so that models which read further back validate on the same targets.
    With `n`, only what is left beside those n is taken. `span` targets lie between the two sets.
    """
    xp = jnp if any(map(_checks.is_traced, (rows, available, n))) else np
    room = (available - span) // 4 if n is None else available - span - n
    size = xp.minimum(xp.maximum(-(-(rows if n is None else n) // _SHARE), _WANTED), room)
    return (jnp.asarray if xp is jnp else int)(size * (size >= _LEAST))


def late_rows(places: Any, usable: Any, size: Any, span: int) -> Any:
    """In records side by side, the rows from the time at which about `size` targets are left.

    `places` has each row's place on their timeline, and `usable` marks the targets. No time is
    shared with the rows before, and there is at least one.
    """
    xp = np if isinstance(places, np.ndarray) else jnp
    firsts = xp.sort(xp.where(usable, xp.roll(places, span), -1))  # of each target's leads
    later = firsts > firsts[xp.maximum(len(firsts) - size - 1, 0)]
    return places >= xp.where(later, firsts, firsts[-1]).min()


def simulated_size(n: int) -> int:
    """The validation targets that a process draws beside `n` training targets."""
    return max(-(-n // _SHARE), _SIMULATED)


def no_validation(n: int) -> Caveat:
    """The warning for a series on which `held_out` is 0."""
    return Caveat(
        f"The series is too short for a validation set beside its {n:,} training targets, so the "
        "last weights are kept, and may be overfitted. Use more data, a smaller n or a model that "
        "reads fewer steps.",
        Cause.NO_VALIDATION,
        n=n,
    )


def check_count(training: Training) -> int:
    """The rows of the learning curve, for settings that are `settled`."""
    return len(_marks(training))


def check_steps(training: Training, steps: Any) -> Any:
    """The step of each check in a run of `steps` steps, which may be traced."""
    marks = _marks(training)
    end = marks.max(initial=1)
    return marks * (steps // end) - (-marks * (steps % end) // end)  # a ceiling, without overflow


def _marks(training: Training) -> np.ndarray:
    """Where the checks lie, on a scale that ends with the last."""
    if training.check_start and training.checks is None:
        # On a short series the best weights come within tens of steps.
        return np.arange(_CHECKS_FROM_START + 1, dtype=np.int32) ** 2
    count = training.checks or _CHECKS * (training.validation_size is not None)
    return np.arange(0 if training.check_start else 1, count + 1, dtype=np.int32)
