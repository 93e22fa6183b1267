"""What `fit` returns."""

from typing import Any, NamedTuple

import jax
from jaxtyping import Array, Bool, Float, Int

from tempgen_jax.models import Params

_EXTRAS = ("validation_loss", "kept_step", "curve", "metrics")


class _Unpacked(NamedTuple):
    params: Params
    train_loss: Float[Array, ""]
    n: Int[Array, ""]
    steps: Int[Array, ""]
    diverged: Bool[Array, ""]


class Fitted(_Unpacked):
    """The result of `fit`: a named tuple of its first five attributes, and a pytree of all.

    Attributes:
        params: The kept weights, for `tg.predict` or `model.apply(params, x)`.
        train_loss: Their mean loss on the training targets, with dropout off.
        n: The number of training targets.
        steps: The number of steps taken.
        diverged: Whether the loss is not finite, or a million times that of a constant.
        validation_loss: Their mean loss on the validation targets, or None without any.
        kept_step: The step that they are from, or None without validation targets.
        curve: Arrays of "step", "train_loss" and "validation_loss" at each check, or None.
        metrics: "train_NAME" and "validation_NAME" for each metric, or None.

    Example:
        >>> import jax
        >>> import numpy as np
        >>> import tempgen_jax as tg
        >>> fitted = tg.fit(jax.random.key(0), tg.Naive(), np.arange(9.0))
        >>> int(fitted.n), float(fitted.train_loss), bool(fitted.diverged)
        (8, 1.0, False)
    """

    validation_loss: Any = None
    kept_step: Any = None
    curve: Any = None
    metrics: Any = None


def _flatten(fitted: Fitted) -> tuple[list[Any], None]:
    names = Fitted._fields + _EXTRAS
    return [(jax.tree_util.GetAttrKey(name), getattr(fitted, name)) for name in names], None


def _unflatten(_: None, children: Any) -> Fitted:
    fitted = Fitted(*children[: len(Fitted._fields)])
    vars(fitted).update(zip(_EXTRAS, children[len(Fitted._fields) :], strict=True))
    return fitted


jax.tree_util.register_pytree_with_keys(Fitted, _flatten, _unflatten)
