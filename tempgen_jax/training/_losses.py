"""Losses and metrics: ours by name, and any function of a prediction and its target."""

import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float

from tempgen_jax import _checks
from tempgen_jax._windows import Task
from tempgen_jax.errors import SettingsError

Measure = Callable[[Any, Any], Any]  # of a prediction and a target
Metrics = tuple[tuple[str, Measure], ...]
MetricName = Literal["mse", "mae", "accuracy", "cross_entropy"]
MetricsLike = Mapping[str, Measure | MetricName] | Sequence[MetricName] | MetricName

_FIX = (
    "It takes (prediction, target), and returns a value for each entry or for each target, as "
    "optax.huber_loss does. Leave the mean to the library."
)


def clipped_loss(errors: Any) -> Any:
    """min(1, |error|^2 / 4) over the last axis, in the array's own library and precision.

    It lies in [0, 1] and is 1-Lipschitz, which is what the bounds need.
    """
    return ((errors**2).sum(axis=-1) / 4).clip(max=1)


# Each from the errors on all channels to one number.
LOSSES: dict[str, Callable[[Array], Array]] = {
    "squared": lambda error: jnp.sum(error**2, axis=-1),
    "absolute": lambda error: jnp.sum(jnp.abs(error), axis=-1),
    "huber": lambda error: jnp.sum(optax.huber_loss(error), axis=-1),
    "clipped": clipped_loss,
}


def cross_entropy(logits: Array, labels: Array) -> Array:
    """Of a logit for each class, or of one logit for two classes."""
    if logits.shape[-1] == 1:
        return optax.sigmoid_binary_cross_entropy(logits, labels)
    return optax.softmax_cross_entropy_with_integer_labels(logits, labels)


def accuracy(logits: Array, labels: Array) -> Array:
    """Whether the likeliest class is the true one."""
    return (logits > 0 if logits.shape[-1] == 1 else logits.argmax(axis=-1)) == labels


def mse(prediction: Array, target: Array) -> Array:
    """The squared errors."""
    return (prediction - target) ** 2


def mae(prediction: Array, target: Array) -> Array:
    """The absolute errors."""
    return jnp.abs(prediction - target)


_METRICS: dict[str, Measure] = {f.__name__: f for f in (mse, mae, accuracy, cross_entropy)}


def as_metrics(metrics: Any) -> Metrics:
    """Named functions, from a dict of functions or names, or from names alone."""
    metrics = [metrics] if isinstance(metrics, str) else () if metrics is None else metrics
    _checks.instance("metrics", metrics, Iterable, 'a dict, such as {"mae": function}')
    pairs = metrics.items() if isinstance(metrics, Mapping) else [(m, m) for m in metrics]
    named = {}
    for name, metric in pairs:
        if not (isinstance(name, str) and name):
            raise SettingsError(f'A metric needs a name. Write metrics={{"name": {metric!r}}}.')
        ours = not callable(metric) and _checks.choice("metric", metric, _METRICS)
        named[name] = _METRICS[ours] if ours else metric
    return tuple(named.items())


def are_ours(metrics: Metrics) -> bool:
    """Whether none is a user's function."""
    return all(metric in _METRICS.values() for _, metric in metrics)


def aligned(target: Array, outputs: int, task: Task) -> Array:
    """`target` in the shape of a prediction: its first channels, or its labels one-hot."""
    if task.classes and outputs > 1:
        return jax.nn.one_hot(target[..., 0].astype(jnp.int32), outputs, dtype=target.dtype)
    return target[..., :outputs]


def likeliest(predictions: Any, loss: Any) -> Any:
    """The class of each prediction, on a last axis of one. A lone output is a share or a logit."""
    if predictions.shape[-1] > 1:
        return predictions.argmax(axis=-1, keepdims=True)
    return (predictions > (0.5 if loss in tuple(LOSSES) else 0)).astype(int)


def target_losses(
    loss: str | Measure, prediction: Array, target: Array, task: Task
) -> Float[Array, " targets"]:
    """Each target's loss, summed over channels and averaged over leads."""
    if isinstance(loss, str) and loss in LOSSES:
        values = LOSSES[loss](prediction - aligned(target, prediction.shape[-1], task))
    else:
        function = cross_entropy if isinstance(loss, str) else loss
        values = _applied("The loss", function, prediction, target, task)
        if not jnp.issubdtype(values.dtype, jnp.floating):
            raise SettingsError(
                f"The loss returns {values.dtype}, which has no gradient. Make it a metric."
            )
        values = values.sum(axis=-1) if values.ndim == prediction.ndim else values
    return values.mean(axis=1) if values.ndim > 1 else values


def metric_of(
    name: str, metric: Measure, prediction: Array, target: Array, task: Task
) -> Float[Array, " targets"]:
    """Each target's mean over all of the entries that `metric` gives for it."""
    values = _applied(f"The metric {name!r}", metric, prediction, target, task)
    return values.astype(jnp.float32).reshape(len(values), -1).mean(axis=1)


def _applied(what: str, function: Measure, prediction: Array, target: Array, task: Task) -> Array:
    """`function` on the first form of the target that it accepts. Labels have two."""
    if function in (accuracy, cross_entropy) and not task.classes:
        raise SettingsError(
            f"{what} is for classes. Name their column, as in tg.Series(..., target=, labels=True)."
        )
    outputs = prediction.shape[-1]
    forms: list[Callable[[Array], Array]] = [functools.partial(aligned, outputs=outputs, task=task)]
    if task.classes and outputs > 1:
        forms.insert(0, lambda labels: labels[..., 0].astype(jnp.int32))
    failures = []
    for form in forms:
        try:
            _check_shape(what, function, form, prediction.shape, target.shape)
        except SettingsError as error:
            failures.append(error)
        else:
            return jnp.asarray(function(prediction, form(target)))
    raise failures[0]


def _check_shape(
    what: str, function: Measure, form: Callable[[Array], Array], *shapes: tuple[int, ...]
) -> None:
    rows = max(shapes[0][1:]) + 6  # like no other axis, so that nothing broadcasts by accident
    prediction, target = (jax.ShapeDtypeStruct((rows, *s[1:]), jnp.float32) for s in shapes)
    target = jax.eval_shape(form, target)
    given = f"a prediction of shape {prediction.shape} and a target of shape {target.shape}"
    with _checks.users_code(f"{what} fails on {given}", _FIX):
        found = jax.eval_shape(lambda p, t: jnp.asarray(function(p, t)), prediction, target)
    if jnp.issubdtype(found.dtype, jnp.complexfloating):
        raise SettingsError(f"{what} returns complex numbers. Return their real part or magnitude.")
    if not (shape := found.shape) or shape != prediction.shape[: len(shape)]:
        raise SettingsError(f"{what} returns the shape {shape} for {given}. {_FIX}")
