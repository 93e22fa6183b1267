"""Upper bounds on a model's risk less the trivial predictor's, whose score is noisy too."""

import dataclasses

import numpy as np

from tempgen_jax.bounds._holdout.certificate import Holdout
from tempgen_jax.bounds._result import Bound
from tempgen_jax.errors import NotCovered
from tempgen_jax.mixing import Mixing, Route


def paired(holdout: Holdout, losses: np.ndarray, trivial: np.ndarray) -> float:
    """From the difference on each held-out window, which is a loss once it is moved to [0, 1]."""
    untuned = dataclasses.replace(holdout, pilot=None)  # the pilot holds no differences
    return 2 * untuned.certify((1 + losses - trivial) / 2).value - 1


def beside_zero(found: Bound, trivial: np.ndarray, mixing: Mixing, route: Route) -> Bound:
    """`found`, for a model that saw these windows, compared with predicting zero on them."""
    found = dataclasses.replace(found, trivial_risk=float(trivial.mean()))
    if found.reference:
        return found
    # Predicting zero is fitted to nothing, and its loss reads only the target.
    holdout = Holdout(mixing, 0, found.delta, "betting", route, "elsewhere", 1, None)
    try:
        least = 1 - holdout.certify(1 - trivial).value
    except NotCovered:
        least = 0.0
    return dataclasses.replace(found, versus_trivial=min(found.value, 1.0) - least)
