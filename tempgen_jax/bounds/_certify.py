"""The entry point for certificates."""

import dataclasses

import numpy as np
from jaxtyping import PRNGKeyArray
from numpy.typing import ArrayLike

from tempgen_jax import _checks
from tempgen_jax._windows import checked_reach, reach_of
from tempgen_jax.bounds import _losses
from tempgen_jax.bounds._holdout.certificate import Holdout, Trained
from tempgen_jax.bounds._holdout.trivial import paired
from tempgen_jax.bounds._inequalities import Inequality
from tempgen_jax.bounds._losses import Loss
from tempgen_jax.bounds._pac_bayes.certificate import certify_posterior
from tempgen_jax.bounds._pac_bayes.posterior import Posterior
from tempgen_jax.bounds._refutation import refutation, rise
from tempgen_jax.bounds._result import Bound
from tempgen_jax.bounds._statements import if_slower, stated
from tempgen_jax.bounds._units import steps_of
from tempgen_jax.errors import SettingsError
from tempgen_jax.mixing import Mixing, MixingLike, Route
from tempgen_jax.models import ModelLike, Params, as_model, check_model


def certify(
    data: ArrayLike,
    *,
    mixing: MixingLike | None = None,
    window: int | None = None,
    model: ModelLike | None = None,
    params: Params | Posterior | None = None,
    horizon: int = 1,
    loss: Loss = "clipped",
    delta: float = 0.05,
    method: Inequality = "betting",
    route: Route = "auto",
    trained: Trained = "before",
    gap: int = 0,
    pilot: ArrayLike | None = None,
    trivial: ArrayLike | None = None,
    key: PRNGKeyArray | None = None,
) -> Bound:
    """An upper bound on a forecaster's risk that holds on dependent data.

    From held-out data it bounds the average risk over those steps, and that of later data only if
    the process stays the same. It is the larger of the bounds from all losses and from their last
    quarter.

    Give held-out losses and the `window`, from any framework; or held-out values with a `model`
    and its `params`; or, with a `Posterior` as `params`, the whole path that it was fitted on.

    Choose every setting before seeing the result. Keeping the best of K tries needs `delta / K`.
    The window, the horizon and the split set the embargo, so no value of this path may choose them.

    A module of your own must pass `check_causality` with these weights. If the losses or the values
    refute `mixing`, or the losses rise, the result is not `certified`, and says why.

    Args:
        data: Consecutive held-out losses in [0, 1], or the values of the series. Oldest first.
            The losses of several records, in a `Series` or indexed as by its `to_frame`, are
            averaged at each time if they are concurrent, and otherwise over each record.
        mixing: A process, or a `Mixing`. It is required: `monitor` is the guarantee without one.
        window: With losses: the receptive field, the number of past steps that one prediction
            reads.
        model: With values: the model.
        params: Its weights, or a `Posterior` for a PAC-Bayes certificate.
        horizon: How many steps ahead of the newest input the target lies.
        loss: With values: "clipped", which is min(1, err^2 / 4), or a function from errors of
            shape (windows, outputs) to losses in [0, 1].
        delta: The probability that the bound fails, everything included.
        method: "betting" and "bernstein" gain from a small variance, "kl" from a small mean, and
            "hoeffding" from neither.
        route: As in `blocking`. "auto" takes the Gaussian route for a Gaussian process.
        trained: Where the data lie that shaped the model in any way: "before" the hold-out on the
            same path, "around" it, or "elsewhere", on an independent path. On the same path, the
            nearest held-out windows are dropped as an embargo, which is paid for.
        gap: The embargo that you have already left: the unused rows between those data and `data`.
            It is a count of rows, not a difference of losses.
        pilot: Consecutive losses from those data, such as the training losses. They tune the bound
            for free: its bet, and how many neighbouring losses it averages first.
        trivial: A trivial predictor's loss on each of the same windows, to test whether the model
            beats it. It must read nothing outside them. One number is only printed. With a model
            the default is to predict zero.
        key: For the weights that are drawn from a `Posterior`.

    Example:
        >>> import jax
        >>> import numpy as np
        >>> import tempgen_jax as tg
        >>> x = np.asarray(tg.AR1(rho=0.8).sample(jax.random.key(0), 20_000))[:, 0]
        >>> losses = np.minimum(1, (x[1:] - 0.8 * x[:-1]) ** 2 / 4)  # the true risk is 0.090
        >>> found = tg.certify(losses, window=1, mixing=tg.AR1(rho=0.8))
        >>> round(found.value, 2), found.certified
        (0.11, True)
    """
    mixing, horizon = stated(mixing), _checks.whole("horizon", horizon)
    distance = _checks.whole("gap", gap, 0) + 1
    if (model is None) != (params is None) or (model is None) == (window is None):
        raise SettingsError(
            "Give losses with window=, the number of past steps that a prediction reads; or give "
            "values with both model= and params=, and no window."
        )
    model = None if model is None else as_model(model)
    if isinstance(params, Posterior):
        given = pilot is not None or trivial is not None
        if given or (method, trained, gap) != ("betting", "before", 0):
            raise SettingsError(
                "A Posterior brings its own inequality, buffer and pilot. Leave out method, "
                "trained, gap, pilot and trivial."
            )
        assert model is not None
        return certify_posterior(
            data,
            model,
            params,
            mixing=mixing,
            horizon=horizon,
            loss=loss,
            delta=delta,
            route=route,
            key=key,
        )
    if model is None or params is None:
        (losses, unit, premise), values = steps_of(data), None
        reach = checked_reach(window, horizon) * (unit != "record")  # no window spans two
        if unit == "record":
            distance = 1  # `gap` counts rows
    else:
        reach, premise = reach_of(check_model(model), horizon), ()
        values = _losses.checked_values(data, reach)
        _losses.check_window(model, params, values, horizon)
        losses = _losses.window_losses(model, params, values, horizon, loss)
        distance += reach  # the first rows are only inputs
        if trivial is None:
            trivial = _losses.trivial_losses(model, params, values, reach, loss)
    if pilot is not None:
        pilot = steps_of(pilot, "The pilot losses").losses
    if trivial is not None:
        each = trivial if _losses.several_records(trivial) else np.atleast_1d(trivial)
        trivial = steps_of(each, "The trivial losses").losses

    holdout = Holdout(mixing, reach, delta, method, route, trained, distance, pilot)
    found = holdout.guarded(losses)

    def under(slow: Mixing) -> float:  # slower mixing may average more losses, and gain by that
        return max(found.value, dataclasses.replace(holdout, mixing=slow).guarded(losses).value)

    tested, versus = {"the losses": losses}, None
    if trivial is not None and len(trivial) == len(losses):
        tested["the trivial losses"], versus = trivial, paired(holdout, losses, trivial)
    return dataclasses.replace(
        found,
        trivial_risk=None if trivial is None else float(trivial.mean()),
        slower=if_slower(mixing, under),
        refuted=refutation(mixing, reach, tested, values) or rise(losses),
        assumptions=(*found.assumptions, *premise),
        # A process describes one series, so that it holds for several together is assumed.
        mixing="assumed" if premise and found.mixing == "known" else found.mixing,
        versus_trivial=versus,
    )
