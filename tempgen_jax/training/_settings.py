"""How a model is trained and tested."""

import dataclasses
from typing import Any

from tempgen_jax import _checks
from tempgen_jax._settings import TRACED, assign, pytree
from tempgen_jax.errors import SettingsError
from tempgen_jax.training._losses import LOSSES

_DEFAULT_EPOCHS = 20
_MAX_COUNT = 2**30  # counts are int32 inside a program


@pytree
@dataclasses.dataclass(frozen=True)
class Training:
    """How a model is trained and tested.

    A step scores `batch` runs of `chunk` consecutive targets, each run in one forward pass. Runs
    are visited in a fresh random order on every pass. Only targets with a full window of real
    history are scored, in training and in testing alike.

    Args:
        epochs: Train for `epochs * ceil(n / (batch * chunk))` steps. It is 20 if neither this nor
            `steps` is given.
        steps: Train for this many steps, whatever n is.
        batch: The runs in a step.
        chunk: The consecutive targets in a run.
        optimizer: "adam", "sgd" or "momentum" (0.9).
        learning_rate: The step size at the start.
        weight_decay: Decoupled decay, as in AdamW.
        schedule: "constant", or "cosine" or "linear", which fall to 0 at the end.
        clip_norm: Scale each gradient down to at most this global norm.
        loss: "squared", "absolute" or "huber", each summed over channels, or "clipped", which is
            min(1, squared / 4).
        horizon: How many steps ahead of the newest input the target lies.
        context: The history reserved before each target. Models with one `context` are scored on
            the same targets. In a sweep on a process the default is 2,048, or the receptive field
            if that is longer. Otherwise it is the receptive field.
        test_size: The targets in a process's test path, and the most taken from a recording's.
        norm_penalty: Add this times the norm to the loss that is minimised. For a norm of layers
            it is their sum. A path norm A above 100 counts as 100 (1 + ln(A / 100)).
        norm_cap: Keep the norm at most this, from the start and after every step: the whole
            network's path norm, or else each layer's kernel, read-out included and biases free.
        norm_kind: The norm for both: "path" (l1, with biases and skips), "l21" or "frobenius".

    Example:
        >>> import tempgen_jax as tg
        >>> tg.Training(epochs=20).steps_for(3000)
        120
    """

    epochs: int | None = dataclasses.field(default=None, metadata=TRACED)
    steps: int | None = dataclasses.field(default=None, metadata=TRACED)
    batch: int = 1
    chunk: int = 512
    optimizer: str = "adam"
    learning_rate: float = dataclasses.field(default=1e-3, metadata=TRACED)
    weight_decay: float = dataclasses.field(default=0.0, metadata=TRACED)
    schedule: str = "constant"
    clip_norm: float | None = dataclasses.field(default=None, metadata=TRACED)
    loss: str = "squared"
    horizon: int = 1
    context: int | None = dataclasses.field(default=None, metadata=TRACED)
    test_size: int = dataclasses.field(default=100_000, metadata=TRACED)
    norm_penalty: float | None = dataclasses.field(default=None, metadata=TRACED)
    norm_cap: float | None = dataclasses.field(default=None, metadata=TRACED)
    norm_kind: str = "path"

    def __post_init__(self) -> None:
        if self.epochs is not None and self.steps is not None:
            raise SettingsError("Give epochs or steps, not both.")
        for name in ("epochs", "steps", "context", "batch", "chunk", "horizon", "test_size"):
            value = getattr(self, name)
            if value is not None or name not in ("epochs", "steps", "context"):
                assign(
                    self, **{name: _checks.whole(name, _checks.whole(name, value), 1, _MAX_COUNT)}
                )
        _checks.whole("batch * chunk", self.batch * self.chunk, 1, _MAX_COUNT)
        if self.clip_norm is not None:
            assign(self, clip_norm=_checks.real("clip_norm", self.clip_norm, above=0))
        if self.norm_penalty is not None:
            assign(self, norm_penalty=_checks.real("norm_penalty", self.norm_penalty, at_least=0))
        if self.norm_cap is not None:
            assign(self, norm_cap=_checks.real("norm_cap", self.norm_cap, above=0))
        assign(
            self,
            optimizer=_checks.choice("optimizer", self.optimizer, ("adam", "sgd", "momentum")),
            learning_rate=_checks.real("learning_rate", self.learning_rate, at_least=0),
            weight_decay=_checks.real("weight_decay", self.weight_decay, at_least=0),
            schedule=_checks.choice("schedule", self.schedule, ("constant", "cosine", "linear")),
            loss=_checks.choice("loss", self.loss, LOSSES),
            norm_kind=_checks.choice("norm_kind", self.norm_kind, ("path", "l21", "frobenius")),
        )

    def steps_for(self, n: Any) -> Any:
        """The number of steps taken on `n` training targets."""
        if self.steps is not None:
            return self.steps
        epochs = _DEFAULT_EPOCHS if self.epochs is None else self.epochs
        steps = epochs * -(-n // (self.batch * self.chunk))
        if isinstance(steps, int) and steps > _MAX_COUNT:
            raise SettingsError(
                f"{epochs:,} epochs on {n:,} targets take {steps:,} steps, and the limit is "
                f"{_MAX_COUNT:,}. Lower epochs."
            )
        return steps


def check_context(context: Any, receptive_field: int) -> None:
    """Refuse a context that would leave part of a window outside the reserved history."""
    if not _checks.is_traced(context) and context < receptive_field:
        raise SettingsError(
            f"context is {context:,}, but the model reads {receptive_field:,} steps. Raise "
            "context, or use a model with a shorter receptive field."
        )
