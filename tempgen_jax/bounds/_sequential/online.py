"""From the losses of a learner with delayed feedback to the risk of its iterates."""

import math

from numpy.typing import ArrayLike

from tempgen_jax import _checks
from tempgen_jax._windows import checked_reach
from tempgen_jax.bounds._inequalities import deviation
from tempgen_jax.bounds._losses import checked_losses, unbroken
from tempgen_jax.bounds._refutation import refutation
from tempgen_jax.bounds._result import Bound
from tempgen_jax.bounds._statements import blocking_terms, mixing_assumptions, stated
from tempgen_jax.errors import NotCovered, SettingsError
from tempgen_jax.mixing import MixingLike, blocking
from tempgen_jax.training import OnlineFit


def online(
    run: OnlineFit | ArrayLike,
    *,
    mixing: MixingLike,
    delta: float = 0.05,
    delay: int | None = None,
    window: int | None = None,
    horizon: int | None = None,
    values: ArrayLike | None = None,
) -> Bound:
    """Bound the mean risk of an online learner's iterates. It needs no hold-out and no norm.

    With delay a, B whole blocks of a windows, a part d of delta spent on mixing, and
    w = window + horizon - 1:

        mean risk <= mean loss + sqrt(ln(1 / (delta - d)) / (2 B)) + beta(a - w) / d

    It is the risk of predicting with an iterate drawn at random, not that of the last or the best.

    Args:
        run: The result of `tg.fit_online`, whose loss min(1, err^2 / 4) is used. Or any learner's
            losses in [0, 1], one for each consecutive window, with `delay` and `window`.
        mixing: A `Mixing` or a process.
        delta: The probability that the bound fails.
        delay: The weights that predicted window t depend on no window after t - delay.
        window: The receptive field: the number of past steps that one prediction reads.
        horizon: How many steps ahead of the newest input the target lies. By default 1.
        values: The series that it learnt from, to test `mixing` against. The losses cannot do
            that, since a learner's losses drift as it learns.

    Example:
        >>> import numpy as np
        >>> import tempgen_jax as tg
        >>> losses, mixing = np.full(20_000, 0.1), tg.Mixing.independent()
        >>> round(tg.bounds.online(losses, mixing=mixing, delay=2, window=1).value, 3)
        0.112
    """
    if isinstance(run, OnlineFit):
        if any(given is not None for given in (delay, window, horizon)):
            raise SettingsError(
                "A result of fit_online has its own delay, window and horizon. Omit them."
            )
        run, delay, window, horizon = run.clipped_losses, run.delay, run.window, run.horizon
    elif delay is None or window is None:
        raise SettingsError("With a column of losses, give the learner's delay and its window.")
    delay = _checks.whole("delay", delay)
    reach = checked_reach(window, 1 if horizon is None else horizon)
    if delay <= reach:
        raise NotCovered(
            f"At a delay of {delay:,} the learner has already seen part of the {reach + 1:,} "
            "steps that it is scored on. tg.bounds.online_delay gives a delay that is covered."
        )
    losses, mixing = checked_losses(run), stated(mixing)
    delta = _checks.probability("delta", delta)
    try:
        found = blocking(
            mixing, len(losses), window=reach, delta=delta, route="slack", spacing=delay
        )
    except NotCovered as error:
        raise NotCovered(
            f"Too few blocks, or too short a delay: {len(losses):,} windows at a delay of "
            f"{delay:,} give no bound when {mixing.description}. tg.bounds.online_delay gives a "
            "delay that is covered, if there is one."
        ) from error
    rows = None if values is None else unbroken(values, reach)
    untested = "The mixing was not tested against the data. Pass the series as values= for that."
    mean = float(losses[found.indices].mean())
    margin = float(deviation(-math.log(delta - found.failure), found.blocks))
    return Bound(
        value=mean + margin + found.slack,
        method="online",
        quantity="risk",
        delta=delta,
        mixing=mixing.label,
        terms={"empirical loss": mean, "deviation": margin} | blocking_terms(found, reach),
        assumptions=(
            *mixing_assumptions(mixing, found, reach),
            f"The risk is the mean over the first {len(found.indices):,} iterates. It is not that "
            "of the last one, the best one or the averaged weights.",
            f"Nothing that shaped an iterate saw the last {delay:,} windows up to the one that it "
            "predicted. That includes the scaling, the step size and the choice of the delay.",
            *[untested] * (rows is None),
        ),
        refuted=refutation(mixing, reach, {}, rows),
    )


def online_delay(
    mixing: MixingLike, n: int, *, window: int, horizon: int = 1, delta: float = 0.05
) -> int:
    """The delay that makes `online` narrowest. It looks at no data, so it costs nothing.

    Args:
        mixing: A `Mixing` or a process.
        n: The number of complete windows.
        window: The receptive field: the number of past steps that one prediction reads.
        horizon: How many steps ahead of the newest input the target lies.
        delta: The probability that the bound fails.

    Example:
        >>> import tempgen_jax as tg
        >>> tg.bounds.online_delay(tg.Mixing.independent(), 20_000, window=15)
        16
    """
    found = blocking(mixing, n, window=window, horizon=horizon, delta=delta, route="slack")
    return int(found.spacing)
