"""How much held-out data a certificate of a given width takes."""

import bisect

import numpy as np
from numpy.typing import ArrayLike

from tempgen_jax import _checks
from tempgen_jax._windows import checked_reach
from tempgen_jax.bounds._holdout.certificate import Holdout, Trained, running_means
from tempgen_jax.bounds._inequalities import INEQUALITIES, Inequality
from tempgen_jax.bounds._statements import stated
from tempgen_jax.bounds._units import steps_of
from tempgen_jax.errors import NotCovered, SettingsError
from tempgen_jax.mixing import MixingLike, Route

_MAX_WINDOWS = 2**50


def points_needed(
    width: float,
    *,
    mixing: MixingLike,
    window: int,
    horizon: int = 1,
    risk: float | None = None,
    pilot: ArrayLike | None = None,
    delta: float = 0.05,
    method: Inequality | None = None,
    route: Route = "auto",
    trained: Trained = "before",
) -> int:
    """The held-out losses that `certify` needs to come within `width` of their mean.

    That holds for all of them and for their last quarter, since `certify` gives the larger bound.
    The embargo after training is included. The series needs `window + horizon - 1` more rows.

    Args:
        width: The certificate less the held-out loss.
        mixing: A process, or a `Mixing`.
        window: The receptive field, the number of past steps that one prediction reads.
        horizon: How many steps ahead of the newest input the target lies.
        risk: A guess at the loss. Without this or a `pilot`, the answer holds for any loss.
        pilot: Consecutive losses like those to come. Their small variance lowers the answer.
        delta: The probability that the bound fails.
        method: As in `certify`. By default "betting" with a pilot, and otherwise "kl".
        route: As in `certify`.
        trained: As in `certify`.

    Example:
        >>> import tempgen_jax as tg
        >>> needed = tg.points_needed(0.05, mixing=tg.AR1(rho=0.8), window=15, risk=0.09)
        >>> round(needed, -3)
        25000
    """
    width = _checks.real("width", width, above=0, below=1)
    reach = checked_reach(window, horizon)
    if method is not None:
        _checks.choice("method", method, INEQUALITIES)
    if pilot is not None:
        if risk is not None:
            raise SettingsError("Give risk or pilot, not both.")
        losses = pilot = steps_of(pilot, "The pilot losses").losses
    elif method in ("betting", "bernstein"):
        raise SettingsError(
            f'The width of {method} depends on the losses. Give a pilot, or use "kl".'
        )
    elif risk is not None:
        losses = np.array([_checks.real("risk", risk, at_least=0, at_most=1)])
    else:
        losses, method = np.zeros(1), "hoeffding"  # kl is never wider, whatever the loss
    method = method or ("kl" if pilot is None else "betting")
    holdout = Holdout(stated(mixing), reach, delta, method, route, trained, 1, pilot)
    refusals = []

    def within(part: Holdout, n: int) -> bool:
        tiling = part.averaged(n)
        means = running_means(losses, tiling.span)
        return part.value(tiling, means) - means.mean() <= width

    def enough(n: int) -> bool:
        try:
            late, start = holdout.last_quarter(n)
            return n > start and within(late, n - start) and within(holdout, n)
        except NotCovered as refusal:
            refusals.append(refusal)
            return False

    if not enough(_MAX_WINDOWS):
        if refusals:
            raise refusals[0]
        raise NotCovered(
            f"A width of {width:g} needs over {_MAX_WINDOWS:.0e} points. Allow a wider bound."
        )
    high = next(2**power for power in range(1, 51) if enough(2**power))
    return bisect.bisect_left(range(high), True, lo=high // 2, key=enough)
