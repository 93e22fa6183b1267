"""The entry point for bounds that need no hold-out, because they cover a whole class of models."""

import dataclasses
import functools
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import ArrayLike

from tempgen_jax import _checks
from tempgen_jax._windows import reach_of
from tempgen_jax.bounds import _losses
from tempgen_jax.bounds._capacity import classes
from tempgen_jax.bounds._capacity.logs import exp, log
from tempgen_jax.bounds._capacity.paper import first_version_bound
from tempgen_jax.bounds._capacity.weights import Weights
from tempgen_jax.bounds._holdout.trivial import beside_zero
from tempgen_jax.bounds._losses import Loss
from tempgen_jax.bounds._refutation import refutation
from tempgen_jax.bounds._result import Bound
from tempgen_jax.bounds._statements import blocking_terms, if_slower, mixing_assumptions, stated
from tempgen_jax.errors import DataError, NotCovered, SettingsError
from tempgen_jax.mixing import ROUTES, Mixing, MixingLike, Route, blocking
from tempgen_jax.models import Model, ModelLike, Params, as_model, check_model, has_network, kind
from tempgen_jax.training import clipped_loss

_BY_NORMS = {
    "covering": classes.covering,
    "path": classes.path,
    "tcn": classes.tcn,
    "golowich": classes.golowich,
    "neyshabur": classes.neyshabur,
    "bartlett": classes.bartlett,
    "neyshabur-2018": classes.neyshabur_2018,
}
Method = Literal[
    "counting",
    "covering",
    "path",
    "tcn",
    "golowich",
    "neyshabur",
    "bartlett",
    "neyshabur-2018",
    "paper-v1",
]
METHODS: tuple[Method, ...] = get_args(Method)

_UNION_BOUNDS = ("counting", "covering")  # over finite sets, which the Gaussian route covers
_CENTRED = ("bartlett", "covering")
_ANY_MODEL = 'The method "counting" covers it, and so does tg.certify on held-out data.'
_FIXED = (
    "The architecture, the scaling of the values, the method and its settings were fixed before "
    "these values were seen. The weights may depend on them in any way."
)


def bound(
    method: Method,
    model: ModelLike,
    params: Params,
    values: ArrayLike,
    *,
    mixing: MixingLike,
    horizon: int = 1,
    loss: Loss = "clipped",
    delta: float = 0.05,
    route: Route = "auto",
    spacing: int | None = None,
    initial: Params | None = None,
    norm_floor: float = 1.0,
    input_limit: float = 4.0,
) -> Bound:
    """An upper bound on a model's true risk from the values that it was trained on.

    It is the training loss plus a term for the capacity of a class that holds the model. For
    networks these bounds are nearly always vacuous; `certify` gives useful ones. The value is not
    cut off at 1, so that methods can be compared. Past the largest float it is infinite, and the
    term "log of the bound" still holds its size.

    - "counting": Hoeffding's bound over every setting of the weights' bits. Any model.
    - "covering": the same over a cover of the weights, after Long and Sedghi (2020).
    - "path": by the l1 path norm. It covers biases and skips.
    - "tcn": by the product of tap norms: Gahtan and Bronstein's bound, with constants.
    - "golowich": by Frobenius norms (Golowich, Rakhlin and Shamir 2018).
    - "neyshabur": with a factor 2 for each layer (Neyshabur, Tomioka and Srebro 2015).
    - "bartlett": by spectral norms (Bartlett, Foster and Telgarsky 2017).
    - "neyshabur-2018" and "paper-v1": reference values, which guarantee nothing.

    Choose every setting before seeing the result. Keeping the best of K tries needs `delta / K`.

    Args:
        method: One of the above, which `tg.bounds.METHODS` lists.
        model: The model. All but "counting" need a built-in or imported one, with one output.
        params: Its weights.
        values: An unbroken period of the series, oldest first.
        mixing: A process, or a `Mixing`.
        horizon: How many steps ahead of the newest input the target lies.
        loss: "clipped", which is min(1, err^2 / 4). "counting" also takes a function from errors
            of shape (windows, outputs) to losses in [0, 1].
        delta: The probability that the bound fails, everything included.
        route: As in `blocking`. Only "counting" and "covering" have the Gaussian route.
        spacing: Use this spacing, not the one that is chosen from the mixing and the length.
        initial: For "bartlett" and "covering": weights that do not depend on the data, such as
            the initial ones, to measure distances from. The default is zero.
        norm_floor: Norms are rounded up to this number times a power of 1.1.
        input_limit: "covering" needs bounded inputs, so it is about the model with its inputs
            clipped to within this distance of zero.

    Example:
        >>> import jax
        >>> import numpy as np
        >>> import tempgen_jax as tg
        >>> process, model = tg.AR1(rho=0.8), tg.Linear(lags=1)
        >>> params = {"params": {"readout": {"kernel": np.full((1, 1, 1), 0.8, np.float32)}}}
        >>> x = process.sample(jax.random.key(0), 20_000)  # the true risk is 0.090
        >>> found = tg.bound("counting", model, params, x, mixing=process)
        >>> round(found.value, 2), found.vacuous
        (0.17, False)
    """
    _checks.choice("method", method, METHODS)
    mixing = stated(mixing)
    delta = _checks.probability("delta", delta)
    _checks.choice("route", route, ROUTES)
    floor = _checks.real("norm_floor", norm_floor, above=0)
    limit = _checks.real("input_limit", input_limit, above=0)
    model = as_model(model)
    field, horizon = check_model(model), _checks.whole("horizon", horizon)
    reach = reach_of(field, horizon)
    rows = _rows(values, reach)
    _check_options(method, loss, route, initial)
    if route == "auto" and method not in _UNION_BOUNDS:
        route = "blocking"

    _losses.check_task(model, params, rows.shape[1])
    weights = None if method == "counting" else _covered_weights(method, model, params)
    _losses.check_window(model, params, rows, horizon)
    losses = _losses.window_losses(model, params, rows, horizon, loss)
    trivial = _losses.trivial_losses(model, params, rows, reach, loss)
    refuted = refutation(mixing, reach, {"the losses": losses}, rows)
    if weights is None:
        capacity = classes.counting(params)
    elif method == "paper-v1":
        found = first_version_bound(model, weights, losses, mixing, delta)
        return beside_zero(dataclasses.replace(found, refuted=refuted), trivial, mixing, route)
    else:
        centre = None if initial is None else _centre(model, initial, weights)
        capacity = _BY_NORMS[method](classes.Trained(weights, centre, rows, field, floor, limit))
    if method == "covering":
        losses = _with_clipped_inputs(model, params, rows, horizon, limit)

    under = functools.partial(_assemble, method, capacity, losses, reach, delta, route, spacing)
    found = under(mixing)
    slower = {} if found.reference else if_slower(mixing, lambda slow: under(slow).value)
    found = dataclasses.replace(found, slower=slower, refuted=refuted)
    return beside_zero(found, trivial, mixing, route)


def _rows(values: Any, reach: int) -> np.ndarray:
    rows = _losses.checked_values(values, reach)
    if (peak := np.abs(rows).max()) > np.finfo(np.float32).max:
        raise DataError(f"The values reach {peak:.3g}, which float32 cannot hold. Rescale them.")
    return rows


def _assemble(
    method: str,
    capacity: classes.Capacity,
    losses: np.ndarray,
    reach: int,
    delta: float,
    route: str,
    spacing: int | None,
    mixing: Mixing,
) -> Bound:
    """The training loss plus the class's gap, at the best blocking."""
    options = {"window": reach, "delta": delta, "route": route, "spacing": spacing}
    found = blocking(mixing, len(losses), width=capacity.width, **options)
    gap, seen = capacity.gap(found, delta - found.failure), losses[found.indices].mean()
    terms = {
        "training loss": seen,
        "gap": exp(gap.log_capacity) + gap.rest,
        "log of the bound": np.logaddexp(gap.log_capacity, log(seen + gap.rest)),
        **gap.terms,
        **blocking_terms(found, reach),
    }
    return Bound(
        float(seen + terms["gap"]),
        f"{method}, by the {found.route} route",
        "risk",
        delta,
        mixing.label,
        {name: _checks.plain(value) for name, value in terms.items()},
        (*mixing_assumptions(mixing, found, reach), *capacity.assumptions, _FIXED),
        reference=method == "neyshabur-2018",
    )


def _check_options(method: str, loss: Loss, route: str, initial: Params | None) -> None:
    if callable(loss) and method != "counting":
        raise NotCovered(
            f'"{method}" needs the Lipschitz constant of the loss, so it does not cover a loss of '
            f"your own. {_ANY_MODEL}"
        )
    if route == "gaussian" and method not in _UNION_BOUNDS:
        raise NotCovered(
            f'The Gaussian route is not proved for "{method}". Use route="blocking", or one of '
            'the methods "counting" and "covering", which have it.'
        )
    if initial is not None and method not in _CENTRED:
        raise SettingsError(
            f'"{method}" does not use initial=. Leave it out, or use "bartlett" or "covering".'
        )


def _covered_weights(method: str, model: Model, params: Params) -> Weights:
    if not has_network(model):
        raise NotCovered(
            f'"{method}" covers only the built-in and imported ReLU models, with no wrapper. '
            f"{kind(model)} may compute anything, such as tanh or a normalisation. If it is only "
            "convolutions, ReLUs and skips, convert it with tg.import_network(module, params). "
            f"{_ANY_MODEL}"
        )
    weights = Weights(model, params)
    if method == "paper-v1":
        return weights
    if weights.outputs > 1:
        raise NotCovered(f'"{method}" covers one output, not {weights.outputs}. {_ANY_MODEL}')
    if method != "path" and (weights.biased or weights.skips):
        part = "biases" if weights.biased else "skip connections"
        raise NotCovered(f'"{method}" does not cover {part}. The method "path" does.')
    return weights


def _centre(model: Model, initial: Params, weights: Weights) -> Weights:
    _losses.check_task(model, initial, weights.channels)
    centre = Weights(model, initial)
    if centre.channels != weights.channels:
        raise SettingsError(
            f"initial is for {centre.channels} channel(s), but params is for {weights.channels}."
        )
    return centre


def _with_clipped_inputs(
    model: Model, params: Params, rows: np.ndarray, horizon: int, limit: float
) -> np.ndarray:
    clipped = np.clip(rows, -limit, limit)
    reach = reach_of(model.receptive_field, horizon)
    cut = (rows - clipped)[reach:, :1]  # goes back on the targets
    return _losses.window_losses(
        model, params, clipped, horizon, lambda error: clipped_loss(error - cut)
    )
