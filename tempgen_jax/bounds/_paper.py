"""The bound of Gahtan and Bronstein (arXiv 2508.06066), with its constants and the window.

It is for the loss min(1, err^2 / 4), which is 1-Lipschitz and lies in [0, 1].
"""

import math

from tempgen_jax.bounds._factors import deviation, tcn_factor
from tempgen_jax.bounds._logs import exp, log, round_up
from tempgen_jax.models import Model, is_builtin

_DELTA = 0.05
_MIXING_BUDGET = 0.01  # the part of delta that pays for treating the anchors as independent


def uncovered(model: Model, channels: int) -> str | None:
    """Why the bound does not cover `model`, or None if it does."""
    if not is_builtin(model):
        return "the bound covers only the built-in models"
    if model.bias:
        return "the bound does not cover biases"
    if getattr(model, "residual", False):
        return "the bound does not cover skip connections"
    if (model.outputs or channels) > 1:
        return "the bound covers one output only"
    return None


def anchor_spacing(n: int, window: int, envelope: tuple[float, float]) -> int:
    """A spacing at which `n` targets' anchors are within the mixing budget of independent."""
    scale, rate = envelope
    return window + max(1, math.ceil(math.log(max(scale * n / _MIXING_BUDGET, 1)) / rate))


def anchor_gap_bound(
    log_norm: float, input_scale: float, anchors: int, depth: int, field: int
) -> float:
    """With probability 0.95, the true risk exceeds the loss on the anchors by at most this."""
    caps = round_up([log_norm])
    rademacher = exp(caps.logs[0] + log(input_scale) + tcn_factor(depth, field)) / anchors
    nats = caps.cost - math.log(_DELTA - _MIXING_BUDGET)
    return float(2 * rademacher + 3 * deviation(nats, anchors))


def first_version_curve(
    norm: float, depth: int, kernel_size: int, channels: int, n: int, scale: float
) -> float:
    """The formula of the paper's first version. It is a reference curve, not a valid bound."""
    return first_version_gap(norm, depth * kernel_size * channels, n, scale, _DELTA)


def first_version_gap(norm: float, size: int, n: int, scale: float, delta: float) -> float:
    """The same at any `delta`. `size` is the depth times the taps times the channels."""
    return 8 * norm * math.sqrt(size * math.log(n) / n) + scale + math.sqrt(-math.log(delta) / n)
