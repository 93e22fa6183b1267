"""For each method: the class that holds a trained model, and what its capacity adds to a bound."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np
from scipy import ndimage, special

from tempgen_jax.bounds._capacity import factors
from tempgen_jax.bounds._capacity.logs import NORM_RATIO, exp, log, round_up
from tempgen_jax.bounds._capacity.weights import Weights
from tempgen_jax.bounds._inequalities import deviation
from tempgen_jax.mixing import Blocking
from tempgen_jax.models import Params

# Guesses that choose the spacing. They see no data and no weights, and affect only tightness.
_GUESSED_CAPACITY = 4.0  # sqrt(blocks) times the Rademacher complexity
_GUESSED_NATS = 10.0  # for each parameter of a cover


class Scales(NamedTuple):
    """Root mean squares over each sequence: one for anchors, else one for each shift.

    A scale that is pooled over all windows can be too small for a bound.
    """

    window: np.ndarray  # of the whole window's length
    step: np.ndarray  # of one step's length, at the largest lag
    entry: np.ndarray  # of one value, at the largest lag and channel


def input_scales(rows: np.ndarray, field: int, found: Blocking) -> Scales:
    """For windows that read `field` rows, of which window t starts at row t."""
    spacing, blocks = int(found.spacing), int(found.blocks)
    # Sequence s reads, at its j-th input, rows s + j, s + j + spacing, and so on.
    starts = spacing * np.arange(blocks)[:, None] + np.arange(spacing + field - 1)
    squares = np.mean(rows[starts] ** 2, axis=0)
    steps = squares.sum(axis=1)
    totals = np.concatenate([[0], np.cumsum(steps)])

    def largest(x: np.ndarray) -> np.ndarray:
        return ndimage.maximum_filter1d(x, field, origin=-(field // 2))[:spacing]

    each = totals[field:] - totals[:-field], largest(steps), largest(squares.max(axis=1))
    first = spacing - 1 if found.route == "anchors" else 0
    return Scales(*(np.sqrt(x[first:]) for x in each))


class Gap(NamedTuple):
    """By how much the risk may exceed the training loss."""

    log_capacity: float
    rest: float  # confidence and slack
    terms: dict[str, float]


class Capacity(NamedTuple):
    """A class of predictors, ready for any blocking."""

    width: Callable[[Any, Any, Any], Any]  # a guess at the gap, from blocks, slack and delta
    gap: Callable[[Blocking, float], Gap]  # from the blocking and the delta that it leaves
    assumptions: tuple[str, ...]


@dataclasses.dataclass(frozen=True)
class Trained:
    """A network with one output, its training values and the settings of the bound."""

    weights: Weights
    centre: Weights | None
    rows: np.ndarray
    field: int
    floor: float
    input_limit: float

    @property
    def rounding(self) -> str:
        """The assumption behind the union over norms."""
        return (
            f"Each norm is rounded up to {self.floor:g} times a power of {NORM_RATIO:g}, a grid "
            "that was fixed before the data, and the union over that grid is paid for."
        )

    @property
    def centred(self) -> tuple[str, ...]:
        """The assumption behind distances from the initial weights, if they are used."""
        return () if self.centre is None else ("The initial weights do not depend on the data.",)


def counting(params: Params) -> Capacity:
    """Every setting of the bits that store `params`."""
    leaves = [np.asarray(leaf) for leaf in jax.tree.leaves(params)]
    bits = 8 * sum(leaf.nbytes for leaf in leaves)
    terms: dict[str, float] = {"parameters": sum(leaf.size for leaf in leaves), "bits": bits}

    def width(blocks: Any, slack: Any, delta: Any) -> Any:
        return deviation(bits * factors.LN2 - np.log(delta), blocks) + slack

    def gap(found: Blocking, delta: float) -> Gap:
        return Gap(log(width(found.blocks, 0, delta)), found.slack, terms)

    return Capacity(width, gap, ("Everything that was fitted to these values is in the weights.",))


def covering(net: Trained) -> Capacity:
    """A ball of operator norms around the centre, covered by a finite set."""
    weights = net.weights
    count = sum(kernel.size for kernel in weights.kernels)
    spectral = round_up(weights.log_spectral(), net.floor)
    moved: Any = special.logsumexp(weights.log_spectral(net.centre) - spectral.logs)
    distance = round_up([moved], net.floor)
    log_radius = math.log(net.input_limit) + math.log(net.field * weights.channels) / 2
    log_lipschitz = float(log_radius + distance.logs[0] + spectral.logs.sum())
    cost = spectral.cost + distance.cost

    def width(blocks: Any, slack: Any, delta: Any) -> Any:
        return deviation(count * _GUESSED_NATS - np.log(delta), blocks) + slack

    def gap(found: Blocking, delta: float) -> Gap:
        # The best radius depends on the class alone, so it is free.
        radii = np.geomspace(1e-6, 1, 121)
        log_cover = count * np.logaddexp(0, log_lipschitz + np.log(2 / radii))
        gaps = 2 * radii + deviation(log_cover + cost - math.log(delta), found.blocks)
        at = gaps.argmin()
        terms = {
            "parameters": count,
            "log Lipschitz constant": log_lipschitz,
            "radius of the cover": radii[at],
            "log size of the cover": log_cover[at],
            "log cost of the union": cost,
        }
        return Gap(math.log(gaps[at]), found.slack, terms)

    clipped = (
        f"The bound is for the model with its inputs clipped to within {net.input_limit:g} of 0. "
        "The targets are not clipped."
    )
    return Capacity(width, gap, (clipped, net.rounding, *net.centred))


def tcn(net: Trained) -> Capacity:
    """A cap on the product of tap norms."""
    factor = factors.tcn_factor(net.weights.activations, net.field)
    return _one_norm(net, net.weights.log_tap_product(), factor, lambda x: x.step)


def path(net: Trained) -> Capacity:
    """A cap on the l1 path norm."""
    weights = net.weights
    factor = factors.path_factor(weights.activations, weights.channels * net.field, weights.skips)
    return _one_norm(net, weights.log_path_norm(), factor, lambda x: np.maximum(x.entry, 1))


def golowich(net: Trained) -> Capacity:
    """A cap on the product of the dense matrices' Frobenius norms."""
    factor = factors.golowich_factor(len(net.weights.kernels))
    return _one_norm(net, net.weights.log_frobenius().sum(), factor, lambda x: x.window)


def neyshabur(net: Trained) -> Capacity:
    """As `golowich`, or as `tcn` if weights are shared between steps, with 2 to the depth."""
    weights = net.weights
    if weights.positions[1] == 1:
        factor = factors.neyshabur_factor(weights.activations)
        return _one_norm(net, weights.log_frobenius().sum(), factor, lambda x: x.window)
    factor = factors.neyshabur_factor(weights.activations, net.field)
    return _one_norm(net, weights.log_tap_product(), factor, lambda x: x.step)


def bartlett(net: Trained) -> Capacity:
    """Caps on each dense matrix's spectral norm, and on its l2,1 distance from the centre."""
    weights = net.weights
    spectral = round_up(weights.log_spectral(), net.floor)
    l21 = round_up(log(weights.positions[1:] * weights.l21(net.centre)), net.floor)
    log_size = factors.log_spectral_complexity(spectral.logs, l21.logs, weights.unrolled_width)
    terms = {"log spectral complexity": log_size, "unrolled width": weights.unrolled_width}
    found = _rademacher(
        net, log_size, spectral.cost + l21.cost, lambda x: x.window, terms, factors.log_dudley
    )
    return found._replace(assumptions=(*found.assumptions, *net.centred))


def neyshabur_2018(net: Trained) -> Capacity:
    """The spectrally normalised measure, with margin 1 and its unknown constant set to 1."""
    weights = net.weights
    spectral, matrices, side = weights.log_spectral(), len(weights.kernels), weights.unrolled_width
    log_size = -math.inf
    if np.isfinite(spectral).all():
        ranks: Any = special.logsumexp(2 * (weights.log_frobenius() - spectral))
        shape = log(matrices**2 * side * math.log(matrices * side))
        log_size = float(shape + 2 * spectral.sum() + ranks)

    def gap(found: Blocking, delta: float) -> Gap:
        totals = np.cumsum(np.concatenate([[0], np.sum(net.rows**2, axis=1)]))
        radius = np.sqrt((totals[found.indices + net.field] - totals[found.indices]).max())
        confidence = math.log(math.log(matrices * found.blocks / delta))
        total = np.logaddexp(2 * log(radius) + log_size, confidence) - math.log(found.blocks)
        return Gap(total / 2, found.slack, {"input radius": radius})

    unknown = "The theorem is for a margin loss, and its constant is unknown. Here both are 1."
    return Capacity(_rademacher_width, gap, (unknown,))


def _one_norm(
    net: Trained, log_norm: float, log_factor: float, scale: Callable[[Scales], np.ndarray]
) -> Capacity:
    caps = round_up([log_norm], net.floor)
    terms = {"log norm": log_norm, "log norm cap": caps.logs[0]}
    return _rademacher(net, caps.logs[0] + log_factor, caps.cost, scale, terms)


def _rademacher(
    net: Trained,
    log_size: float,
    cost: float,
    scale: Callable[[Scales], np.ndarray],
    terms: dict[str, float],
    link: Callable[[np.ndarray], np.ndarray] = np.asarray,
) -> Capacity:
    """For a class whose log complexity on a sequence is `link(ln(size * scale / sqrt(blocks)))`."""

    def gap(found: Blocking, delta: float) -> Gap:
        scales = scale(input_scales(net.rows, net.field, found))
        each = link(log_size + log(scales) - math.log(found.blocks) / 2)
        log_mean = float(np.logaddexp.reduce(each)) - math.log(len(each))
        confidence = 3 * deviation(cost - math.log(delta), found.blocks)
        more = {
            "input scale": scales.mean(),
            "Rademacher complexity": exp(log_mean),
            "log cost of the union": cost,
            "confidence term": confidence,
        }
        # A mismatch moves the training loss once, and the doubled complexity twice.
        return Gap(factors.LN2 + log_mean, confidence + 3 * found.slack, terms | more)

    return Capacity(_rademacher_width, gap, (net.rounding,))


def _rademacher_width(blocks: Any, slack: Any, delta: Any) -> Any:
    capacity = 2 * _GUESSED_CAPACITY / np.sqrt(blocks)
    return capacity + 3 * deviation(-np.log(delta), blocks) + 3 * slack
