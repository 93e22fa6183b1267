"""Turn dependent windows into a smaller number of independent ones, and say what that costs."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any, Literal, get_args

import numpy as np

from tempgen_jax import _checks
from tempgen_jax._display import displayed
from tempgen_jax._windows import checked_reach
from tempgen_jax.errors import NotCovered
from tempgen_jax.mixing._mixing import Mixing, MixingLike

Route = Literal["auto", "gaussian", "blocking", "coupling", "slack", "anchors"]
ROUTES = get_args(Route)
_TRIED: dict[Route, tuple[Route, ...]] = {
    "auto": ("gaussian", "coupling", "slack"),
    "blocking": ("coupling", "slack"),
}
_MIN_BLOCKS = 2

# A guess at a bound's width from arrays of blocks, slack and the delta that is left.
Width = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]

_SLACK_SHARES = np.geomspace(1e-3, 0.7, 24)  # of delta


@displayed
@dataclasses.dataclass(frozen=True)
class Blocking:
    """How `n` dependent windows stand in for independent ones. Made by `blocking`.

    Attributes:
        route: "anchors", "coupling", "slack" or "gaussian".
        spacing: The distance between windows that count as independent. It is the real number
            tau on the Gaussian route.
        blocks: The number of independent windows that the data are worth.
        failure: The part of delta that the route spends.
        slack: The share of the windows that may differ from their independent copies.
        n: The number of windows.

    Example:
        >>> import tempgen_jax as tg
        >>> tg.blocking(tg.AR1(rho=0.8), 100, window=1, route="anchors", spacing=25).indices
        array([24, 49, 74, 99])
    """

    route: Route
    spacing: float
    blocks: float
    failure: float
    slack: float
    n: int

    @property
    def indices(self) -> np.ndarray:
        """The windows that a bound uses: the anchors, or all of those in whole blocks."""
        if self.route == "gaussian":
            return np.arange(self.n)
        spacing, stop = int(self.spacing), int(self.spacing * self.blocks)
        return np.arange(spacing - 1, stop, spacing) if self.route == "anchors" else np.arange(stop)


def blocking(
    mixing: MixingLike,
    n: int,
    *,
    window: int | None = None,
    horizon: int = 1,
    delta: float = 0.05,
    route: Route = "blocking",
    spacing: int | None = None,
    width: Width | None = None,
) -> Blocking:
    """The best way to treat `n` dependent windows as independent ones. It looks at no data.

    With spacing a, B = n // a blocks and b = beta(a - window - horizon + 1), the routes are:

    - "anchors": one window from each block (Yu 1994). It spends (B - 1) b of delta.
    - "coupling": every window, as a interleaved sequences of anchors. It spends a (B - 1) b.
    - "slack": the same, but spending some d of delta and letting a share b / d of the losses be 1.
    - "gaussian": every window of a Gaussian process, worth n / tau and spending nothing.
    - "blocking": the better of "coupling" and "slack". "auto" also tries "gaussian".

    Args:
        mixing: A `Mixing` or a process.
        n: The number of complete windows.
        window: The receptive field: the number of past steps that one prediction reads.
            It is required. With 0, a loss reads only its target.
        horizon: How many steps ahead of the newest input the target lies.
        delta: The failure probability that the route and the bound share.
        route: See above.
        spacing: Use this spacing, not the best one.
        width: What to minimise, from arrays of blocks, slack and the delta that is left. The
            default is the width of Hoeffding's bound.

    Example:
        >>> import tempgen_jax as tg
        >>> round(tg.blocking(tg.AR1(rho=0.8), 10_000, window=15, route="gaussian").blocks)
        417
        >>> tg.blocking(tg.AR1(rho=0.0), 10_000, window=15).spacing  # windows still overlap
        16
    """
    mixing, n = Mixing.of(mixing), _checks.whole("n", n, 1, 2**53)
    reach = checked_reach(window, horizon)
    _checks.choice("route", route, ROUTES)
    delta = _checks.probability("delta", delta)
    width = _hoeffding_width if width is None else width
    _checks.instance("width", width, Callable, "a function")
    names = _TRIED.get(route, (route,))
    if route == "gaussian" and (spacing is not None or mixing.gaussian_tau(reach) is None):
        raise NotCovered(
            "The Gaussian route needs a Gaussian process, such as tg.AR1 or tg.AR, and takes no "
            'spacing. route="blocking" covers any mixing process.'
        )
    spacings = _spacings(n, reach, spacing)
    beta = mixing.beta(spacings, reach)
    options = [
        _best(name, n, delta, width, *costs)
        for name in names
        if (name != "gaussian" or spacing is None)
        and (costs := _costs(name, mixing, n, reach, delta, spacings, beta)) is not None
    ]
    options = [option for option in options if option is not None]
    if not options:
        at = "" if spacing is None else f" at a spacing of {spacing:,}"
        raise NotCovered(
            f"Too few blocks: {n:,} windows, each spanning {reach + 1:,} steps, do not hold "
            f"{_MIN_BLOCKS} nearly independent ones{at} when {mixing.description}. Use more "
            "data or a shorter window; tg.points_needed says how much a certificate takes."
        )
    return min(options, key=lambda option: option[0])[1]


def paper_delay(mixing: MixingLike, n: int) -> int:
    """The delay d = ceil(ln n / c0) of Gahtan and Bronstein, whose spacing is d + 1.

    It ignores the model's receptive field, and leaves a failure probability of the order of C0 / d.

    Example:
        >>> import tempgen_jax as tg
        >>> tg.paper_delay(tg.Mixing.exponential(rate=0.5), 16_384)
        20
    """
    envelope = Mixing.of(mixing).envelope
    if envelope is None:
        raise NotCovered("The paper's delay needs exponential mixing. tg.blocking covers any rate.")
    return math.ceil(math.log(_checks.whole("n", n, high=None)) / envelope[1])


def _hoeffding_width(blocks: np.ndarray, slack: np.ndarray, delta: np.ndarray) -> np.ndarray:
    return np.sqrt(-np.log(delta) / (2 * blocks)) + slack


def _spacings(n: int, reach: int, spacing: int | None) -> np.ndarray:
    """Every short spacing, then a ladder with steps of about 1%."""
    if spacing is not None:
        return np.array([_checks.whole("spacing", spacing, reach + 1)])
    room = max(n // _MIN_BLOCKS - reach, 1)
    coarse = np.geomspace(1, room, 2 + int(100 * math.log(room))).round().astype(np.int64)
    return reach + np.union1d(np.arange(1, min(room, 200) + 1), coarse)


def _costs(
    route: Route,
    mixing: Mixing,
    n: int,
    reach: int,
    delta: float,
    spacings: np.ndarray,
    beta: np.ndarray,
) -> tuple[Any, Any, Any, Any] | None:
    """Spacing, blocks, failure and slack of each candidate, as arrays that broadcast."""
    blocks = n // spacings
    if route == "gaussian":
        tau = mixing.gaussian_tau(reach)
        return None if tau is None else (np.array([tau]), n / tau, 0.0, 0.0)
    if route == "slack":
        failure = delta * _SLACK_SHARES[:, None]
        return spacings, blocks, failure, beta / failure
    return spacings, blocks, (blocks - 1) * beta * (spacings if route == "coupling" else 1), 0.0


def _best(
    route: Route, n: int, delta: float, width: Width, *costs: Any
) -> tuple[float, Blocking] | None:
    spacing, blocks, failure, slack = np.broadcast_arrays(*costs)
    usable = (blocks >= _MIN_BLOCKS) & (failure < delta) & (slack < 1)
    if not usable.any():
        return None
    spacing, blocks, failure, slack = (x[usable] for x in (spacing, blocks, failure, slack))
    widths = width(blocks, slack, delta - failure)
    at = np.argmin(widths)
    best = Blocking(
        route, spacing[at].item(), blocks[at].item(), failure[at].item(), slack[at].item(), n
    )
    return widths[at], best
