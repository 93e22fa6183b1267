"""Closed-form bounds on the gap between the risk and the empirical loss, over a whole class."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tempgen_jax import _checks
from tempgen_jax._windows import checked_reach
from tempgen_jax.bounds._capacity.factors import LN2
from tempgen_jax.bounds._inequalities import deviation
from tempgen_jax.bounds._result import Bound
from tempgen_jax.bounds._statements import blocking_terms, mixing_assumptions
from tempgen_jax.errors import NotCovered, SettingsError
from tempgen_jax.mixing import ROUTES, Mixing, MixingLike, Route, blocking


def finite_class(
    size: int,
    n: int,
    *,
    delta: float = 0.05,
    two_sided: bool = False,
    mixing: MixingLike | None = None,
    window: int | None = None,
    horizon: int = 1,
    route: Route = "auto",
) -> Bound:
    """Hoeffding's bound over `size` predictors: gap <= sqrt((ln size + ln(1 / delta)) / (2 n)).

    The gap is the risk less the empirical loss.

    The loss must lie in [0, 1]: an error rate does, and cross-entropy does not.

    Args:
        size: The number of predictors, all fixed before the data.
        n: The number of points, or of complete windows.
        delta: The probability that the bound fails, everything included.
        two_sided: Bound the absolute gap, with ln(2 / delta).
        mixing: A process or a `Mixing`, which puts the effective size in the place of n. The
            default is independent points.
        window: The receptive field: the number of past steps that one prediction reads.
            It is required with `mixing`. With 0, a loss reads only its target.
        horizon: How many steps ahead of the newest input the target lies.
        route: As in `blocking`.

    Example:
        >>> import tempgen_jax as tg
        >>> round(tg.bounds.finite_class(1000, 10_000, two_sided=True).value, 4)
        0.023
    """
    nats = math.log(_checks.whole("size", size, high=None))
    return _bound("finite class", n, delta, two_sided, mixing, window, horizon, route, nats=nats)


def parameter_counting(
    parameters: int,
    n: int,
    *,
    bits: int = 32,
    delta: float = 0.05,
    two_sided: bool = False,
    mixing: MixingLike | None = None,
    window: int | None = None,
    horizon: int = 1,
    route: Route = "auto",
) -> Bound:
    """`finite_class` for every setting of a model's bits: ln size = parameters * bits * ln 2.

    It bounds the gap, the risk less the empirical loss.

    Args:
        parameters: The number of trained parameters.
        n: The number of points, or of complete windows.
        bits: The bits that store each parameter.
        delta: The probability that the bound fails, everything included.
        two_sided: Bound the absolute gap, with ln(2 / delta).
        mixing: A process or a `Mixing`. The default is independent points.
        window: The receptive field: the number of past steps that one prediction reads.
            It is required with `mixing`. With 0, a loss reads only its target.
        horizon: How many steps ahead of the newest input the target lies.
        route: As in `blocking`.

    Example:
        >>> import tempgen_jax as tg
        >>> found = tg.bounds.parameter_counting(7850, 60_000)
        >>> round(found.value, 2), found.vacuous
        (1.2, True)
    """
    nats = LN2 * _checks.whole("parameters", parameters, 0, high=None) * _checks.whole("bits", bits)
    return _bound(
        "parameter counting", n, delta, two_sided, mixing, window, horizon, route, nats=nats
    )


def vc(
    dimension: int,
    n: int,
    *,
    delta: float = 0.05,
    two_sided: bool = False,
    mixing: MixingLike | None = None,
    window: int | None = None,
    horizon: int = 1,
    route: Route = "blocking",
) -> Bound:
    """For the 0-1 loss: gap <= sqrt(2 V ln(e n / V) / n) + sqrt(ln(1 / delta) / (2 n)).

    The gap is the risk less the empirical loss.

    Args:
        dimension: V, the VC dimension. It is d + 1 for affine classifiers of d features into two
            classes. Above n it counts as n.
        n: The number of points, or of complete windows.
        delta: The probability that the bound fails, everything included.
        two_sided: Bound the absolute gap, with ln(2 / delta).
        mixing: A process or a `Mixing`. The default is independent points.
        window: The receptive field: the number of past steps that one prediction reads.
            It is required with `mixing`. With 0, a loss reads only its target.
        horizon: How many steps ahead of the newest input the target lies.
        route: As in `blocking`, but not "gaussian".

    Example:
        >>> import tempgen_jax as tg
        >>> round(tg.bounds.vc(785, 60_000).value, 2)
        0.38
    """
    dimension = _checks.whole("dimension", dimension, high=None)

    def capacity(m: Any) -> Any:
        share = np.minimum(float(dimension) / m, 1)
        return np.sqrt(2 * share * (1 - np.log(share)))

    route, note = _not_gaussian(route), "The loss is 0 or 1, for two classes."
    return _bound("VC", n, delta, two_sided, mixing, window, horizon, route, capacity, note)


def rademacher_gap(
    complexity: float | Callable[[int], float],
    n: int,
    *,
    lipschitz: float = 1.0,
    delta: float = 0.05,
    two_sided: bool = False,
    mixing: MixingLike | None = None,
    window: int | None = None,
    horizon: int = 1,
    route: Route = "blocking",
) -> Bound:
    """From a Rademacher complexity R: gap <= 2 lipschitz R + sqrt(ln(1 / delta) / (2 n)).

    The gap is the risk less the empirical loss.

    R must bound the mean complexity over independent samples. A closed form does if its `scale`
    is a limit on the inputs that was known before the data. `tg.bound` measures the scale instead.

    Args:
        complexity: R, or a function from a number of independent points to R. Dependent windows
            need the function, since they are worth fewer than n points.
        n: The number of points, or of complete windows.
        lipschitz: The Lipschitz constant, in the prediction, of the loss, which lies in [0, 1].
        delta: The probability that the bound fails, everything included.
        two_sided: Bound the absolute gap, with ln(2 / delta).
        mixing: A process or a `Mixing`. The default is independent points.
        window: The receptive field: the number of past steps that one prediction reads.
            It is required with `mixing`. With 0, a loss reads only its target.
        horizon: How many steps ahead of the newest input the target lies.
        route: As in `blocking`, but not "gaussian".

    Example:
        >>> import tempgen_jax as tg
        >>> round(tg.bounds.rademacher_gap(0.01, 10_000).value, 3)
        0.032
    """
    lipschitz = _checks.real("lipschitz", lipschitz, at_least=0)
    if not callable(complexity) and (mixing is not None or window or horizon != 1):
        raise SettingsError(
            "Dependent windows are worth fewer than n points, so complexity must be a function of "
            "that number, such as lambda m: tg.bounds.rademacher_l2(1.0, m)."
        )

    def at(m: Any) -> float:
        value = complexity(int(m)) if callable(complexity) else complexity
        return 2 * lipschitz * _checks.real("complexity", value, at_least=0)

    def capacity(m: Any) -> Any:
        sizes, where = np.unique(m, return_inverse=True)
        return np.array([at(size) for size in sizes])[where].reshape(np.shape(m))

    note = (
        f"The loss is {lipschitz:g}-Lipschitz in the prediction, and the complexity bounds the "
        "mean over independent samples."
    )
    route = _not_gaussian(route)
    return _bound("Rademacher", n, delta, two_sided, mixing, window, horizon, route, capacity, note)


def _not_gaussian(route: Route) -> Route:
    if _checks.choice("route", route, ROUTES) == "gaussian":
        raise NotCovered(
            'The Gaussian route is not proved for this bound. Use route="blocking", or '
            "tg.bounds.finite_class or tg.bounds.parameter_counting, which have it."
        )
    return "blocking" if route == "auto" else route


def _bound(
    name: str,
    n: int,
    delta: float,
    two_sided: bool,
    mixing: MixingLike | None,
    window: int | None,
    horizon: int,
    route: Route,
    capacity: Callable[[Any], Any] = lambda _: 0.0,
    note: str = "",
    nats: float = 0.0,
) -> Bound:
    """capacity(m) + sqrt((nats + ln(1 / delta)) / (2 m)) + slack, at the best blocking."""
    delta = _checks.probability("delta", delta)
    sides = 2 if _checks.flag("two_sided", two_sided) else 1
    points = mixing is None and window is None and horizon == 1
    reach = 0 if points else checked_reach(window, horizon)
    spacing = reach + 1 if mixing is None else None
    mixing = Mixing.independent() if mixing is None else Mixing.of(mixing)

    def width(blocks: Any, slack: Any, delta: Any) -> Any:
        return capacity(blocks) + deviation(nats + math.log(sides) - np.log(delta), blocks) + slack

    found = blocking(
        mixing, n, window=reach, delta=delta, route=route, spacing=spacing, width=width
    )
    value = float(width(found.blocks, found.slack, delta - found.failure))
    size = {"log size of the class": nats, "capacity term": float(capacity(found.blocks))}
    terms = {key: term for key, term in size.items() if term} | blocking_terms(found, reach)
    used = f"the first {round(found.spacing * found.blocks):,} window(s)"
    if found.route == "anchors":
        used = f"the last window of each of {found.blocks:,} blocks"
    assumptions = (
        *mixing_assumptions(mixing, found, reach),
        f"The class was fixed before the data. The empirical loss is the mean over {used}.",
        *filter(None, [note]),
    )
    method = f"{name}{', two-sided' * (sides - 1)}, by the {found.route} route"
    return Bound(value, method, "gap", delta, mixing.label, terms, assumptions)
