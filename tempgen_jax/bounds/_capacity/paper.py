"""The bound of Gahtan and Bronstein (arXiv 2508.06066), with its constants and the reach.

It is for the loss min(1, err^2 / 4), which is 1-Lipschitz and lies in [0, 1].
"""

import math

import numpy as np

from tempgen_jax._windows import Task
from tempgen_jax.bounds._capacity.factors import tcn_factor
from tempgen_jax.bounds._capacity.logs import exp, log, round_up
from tempgen_jax.bounds._capacity.weights import Weights
from tempgen_jax.bounds._inequalities import deviation
from tempgen_jax.bounds._result import Bound
from tempgen_jax.errors import NotCovered
from tempgen_jax.mixing import Mixing
from tempgen_jax.models import TCN, Model, as_graph, has_network

_DELTA = 0.05
_MIXING_BUDGET = 0.01  # the part of delta that pays for treating the anchors as independent


def uncovered(model: Model, task: Task | int) -> str | None:
    """Why the bound does not cover `model`, or None if it does."""
    if not has_network(model):
        return "the bound covers only the built-in models, and those from tg.import_network"
    graph = as_graph(model._outline())
    if graph.biased:
        return "the bound does not cover biases"
    if graph.skips:
        return "the bound does not cover skip connections"
    task = task if isinstance(task, Task) else Task(task)
    if task.lead_axis or task.classes:
        return f"the bound does not cover {'labels' if task.classes else 'several leads'}"
    if (model.outputs or task.outputs or task.inputs) > 1:
        return "the bound covers one output only"
    return None


def anchor_spacing(n: int, reach: int, envelope: tuple[float, float]) -> int:
    """A spacing at which `n` targets' anchors are within the mixing budget of independent."""
    scale, rate = envelope
    return reach + max(1, math.ceil(math.log(max(scale * n / _MIXING_BUDGET, 1)) / rate))


def anchor_gap_bound(
    log_norm: float, input_scale: float, anchors: int, depth: int, field: int
) -> float:
    """With probability 0.95, the true risk exceeds the loss on the anchors by at most this."""
    caps = round_up([log_norm])
    rademacher = exp(caps.logs[0] + log(input_scale) + tcn_factor(depth, field)) / anchors
    nats = caps.cost - math.log(_DELTA - _MIXING_BUDGET)
    return float(2 * rademacher + 3 * deviation(nats, anchors))


def first_version_curve(
    norm: float,
    depth: int,
    kernel_size: int,
    channels: int,
    n: int,
    scale: float,
    delta: float = _DELTA,
) -> float:
    """The formula of the paper's first version. It is a reference curve, not a valid bound."""
    size = depth * kernel_size * channels
    return 8 * norm * math.sqrt(size * math.log(n) / n) + scale + math.sqrt(-math.log(delta) / n)


def first_version_bound(
    model: Model, weights: Weights, losses: np.ndarray, mixing: Mixing, delta: float
) -> Bound:
    """The training loss plus `first_version_curve`, marked as a reference."""
    if not isinstance(model, TCN) or mixing.envelope is None:
        raise NotCovered(
            '"paper-v1" is a formula for a TCN under exponential mixing. The method "path" covers '
            "every built-in or imported model with one output, at any rate of mixing."
        )
    norm, scale, seen = float(weights.l21().max()), mixing.envelope[0], float(losses.mean())
    shape = model.depth, model.kernel_size, weights.channels
    gap = first_version_curve(norm, *shape, len(losses), scale, delta)
    terms = {
        "training loss": seen,
        "gap": gap,
        "log of the bound": math.log(seen + gap),
        "largest l2,1 norm": norm,
        "mixing constant": scale,
        "windows": len(losses),
    }
    fault = (
        "None makes it hold: its Rademacher lemma is false, and it ignores the window and the "
        'scale of the inputs. The method "tcn" is the corrected bound.'
    )
    return Bound(seen + gap, "paper-v1", "risk", delta, mixing.label, terms, (fault,), True)
