"""`tg.monitor` on held-out forecasts of AR(1), beside the exact value of what it bounds."""

import math
from typing import Any

import numpy as np
from scipy import special

import tempgen_jax as tg
from tempgen_jax.training import clipped_loss


def monitored(rho: float, x: Any, forecasts: Any, delta: float) -> dict[str, float]:
    """The bound after the last step. `forecasts` are of x[1:], each made one step before."""
    x, forecasts = (np.asarray(each, np.float64) for each in (x, forecasts))
    seen = tg.monitor(clipped_loss(forecasts - x[1:]), horizon=1, delta=delta, sides=1)
    risks = conditional_risk((forecasts - rho * x[:-1])[:, 0], rho)
    so_far = risks.cumsum() / np.arange(1, len(risks) + 1)
    return {
        "bound": float(seen.upper[-1]),
        "risk_so_far": float(so_far[-1]),
        "least_margin": float((seen.upper - so_far).min()),
    }


def conditional_risk(offset: Any, rho: float) -> Any:
    """E min(1, err^2 / 4) given the past, for a forecast that is `offset` from the best one.

    On AR(1) with variance 1, the error is then normal with mean `offset` and variance 1 - rho^2.
    """
    scale = math.sqrt(1 - rho**2)
    low, high = (-2 - offset) / scale, (2 - offset) / scale
    unclipped = special.ndtr(high) - special.ndtr(low)
    edges = (offset - 2) * np.exp(-(low**2) / 2) - (offset + 2) * np.exp(-(high**2) / 2)
    squares = (offset**2 + scale**2) * unclipped + scale * edges / math.sqrt(2 * math.pi)
    return squares / 4 + 1 - unclipped
