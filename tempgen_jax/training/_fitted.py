"""What `fit` returns."""

import dataclasses

import jax
from jaxtyping import Array, Bool, Float, Int

from tempgen_jax._display import Part, batch_of, count_weights, displayed, fields
from tempgen_jax.models import Params


@displayed
@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Fitted:
    """The result of `fit`, and a pytree.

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

    params: Params
    train_loss: Float[Array, ""]
    n: Int[Array, ""]
    steps: Int[Array, ""]
    diverged: Bool[Array, ""]
    validation_loss: Float[Array, ""] | None = None
    kept_step: Int[Array, ""] | None = None
    curve: dict[str, Array] | None = None
    metrics: dict[str, Array] | None = None

    def _display(self) -> list[Part]:
        weights = {"params": count_weights(self.params, self.train_loss)}
        curve = {"curve": list(self.curve or ())}
        scores = fields(self, "params", "curve", "metrics") | (self.metrics or {})
        return [batch_of(self.train_loss) | weights | scores | curve]
