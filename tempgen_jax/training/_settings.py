"""How a model is trained and tested."""

import dataclasses
import functools
import inspect
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import ArrayLike

from tempgen_jax import _checks
from tempgen_jax._settings import AUTO, TRACED, assign, pytree
from tempgen_jax._windows import MAX_COUNT, as_horizon
from tempgen_jax.errors import SettingsError
from tempgen_jax.training._losses import LOSSES

LossName = Literal["squared", "absolute", "huber", "cross_entropy", "clipped"]
OptimizerLike = (
    str  # any of optax's names
    | optax.GradientTransformation
    | optax.MultiSteps
    | Callable[..., optax.GradientTransformation | optax.MultiSteps]
)

DIRECTIONS = {
    # Too small to change a step, it keeps the derivative of a step finite at a zero gradient.
    "adam": optax.scale_by_adam(eps_root=1e-36),
    "sgd": optax.identity(),
    "momentum": optax.trace(decay=0.9),
}
SCHEDULES: dict[str, Callable[[Any], Any]] = {
    "constant": lambda progress: 1.0,
    "cosine": lambda progress: (1 + jnp.cos(jnp.pi * progress)) / 2,
    "linear": lambda progress: 1 - progress,
}
PRECISIONS = {"float32": "float32", "tf32": "tensorfloat32", "bf16": "bfloat16"}  # to JAX's names
_EPOCHS = 20
_LEAST_STEPS = {True: 1000, False: 100}  # by whether early stopping guards against overfitting
_MAX_CHECKS = 10_000


@pytree
@dataclasses.dataclass(frozen=True)
class Training:
    """How a model is trained and tested.

    A step scores `batch` runs of `chunk` consecutive targets, each run in one forward pass. Runs
    are visited in a fresh random order on every pass. Only targets with a full window of real
    history are scored, in training and in testing alike.

    Args:
        epochs: Train for `epochs * ceil(n / (batch * chunk))` steps. With neither this nor
            `steps`, it is the longer of 20 epochs and 1,000 steps, or 100 steps if the last
            weights are kept.
        steps: Train for this many steps, whatever n is.
        batch: The runs in a step.
        chunk: The consecutive targets in a run.
        optimizer: "adam", "sgd", "momentum" (0.9) or the name of another optax optimiser; a
            function of the learning rate, such as `optax.adamw`; or a ready transformation.
        learning_rate: The step size at the start. A ready transformation has its own.
        weight_decay: Decoupled decay, as in AdamW, on top of any that the optimiser has. It shrinks
            biases too.
        schedule: "constant"; "cosine" or "linear", which fall to 0 at the end; or a function from
            the progress, in [0, 1], to a factor on each step.
        clip_norm: Scale each gradient down to at most this global norm.
        loss: "squared", "absolute", "huber" or "cross_entropy"; "clipped", which is
            min(1, squared / 4); or a function of (prediction, target), such as `optax.log_cosh`.
            It is summed over channels and averaged over leads.
        horizon: How many steps ahead of the newest input the target lies, or several such leads
            for one model, such as `range(1, 25)`. It may be 0 if the target is no input.
        context: The history reserved before each target. Models with one `context` are scored on
            the same targets. In a sweep on a process the default is 2,048, or the receptive field
            if that is longer. Otherwise it is the receptive field.
        test_size: The test targets. By default a process draws 100,000, and a recording has all of
            its test period.
        norm_penalty: Add this times the norm to the loss that is minimised. For a norm of layers
            it is their sum. A path norm A above 100 counts as 100 (1 + ln(A / 100)).
        norm_cap: Keep the norm at most this, from the start and after every step: the whole
            network's path norm, or else each layer's kernel, read-out included and biases free.
        norm_kind: The norm for both: "path" (l1, with biases and skips), "l21" or "frobenius".
        validation_size: Targets set aside to judge the weights, apart from the n that are trained
            on and from the test set, or None. "auto" takes about an eighth of the data, if the
            series is long enough.
        checks: How many evenly spaced evaluations make the learning curve. The default is 20 with
            a validation set, and none without. See also `check_start`.
        keep: "best" is early stopping: it keeps the weights of the check with the lowest
            validation loss. "auto" is that where there is a validation set, and otherwise "last".
        precision: Of the matmuls in training steps on an accelerator: "float32", "tf32" or "bf16".
            The default is JAX's. "bf16" also keeps a built-in model's activations in bfloat16, on
            any device. Weights, moments and scoring stay in float32.
        check_start: In early stopping, the starting weights count as a check too. Unless `checks`
            is given, 30 more follow, closest together at the start.

    Example:
        >>> import tempgen_jax as tg
        >>> tg.Training(epochs=20).steps_for(3000), tg.Training().steps_for(3000)
        (120, 1000)
    """

    epochs: int | None = dataclasses.field(default=None, metadata=TRACED)
    steps: int | None = dataclasses.field(default=None, metadata=TRACED)
    batch: int = 1
    chunk: int = 512
    optimizer: OptimizerLike = "adam"
    learning_rate: float = dataclasses.field(default=1e-3, metadata=TRACED)
    weight_decay: float = dataclasses.field(default=0.0, metadata=TRACED)
    schedule: Literal["constant", "cosine", "linear"] | Callable[[jax.Array], ArrayLike] = (
        "constant"
    )
    clip_norm: float | None = dataclasses.field(default=None, metadata=TRACED)
    loss: LossName | Callable[[jax.Array, jax.Array], jax.Array] = "squared"
    horizon: int | Sequence[int] = 1
    context: int | None = dataclasses.field(default=None, metadata=TRACED)
    test_size: int | None = dataclasses.field(default=None, metadata=TRACED)
    norm_penalty: float | None = dataclasses.field(default=None, metadata=TRACED)
    norm_cap: float | None = dataclasses.field(default=None, metadata=TRACED)
    norm_kind: Literal["path", "l21", "frobenius"] = "path"
    validation_size: int | Literal["auto"] | None = dataclasses.field(
        default="auto", metadata=TRACED
    )
    checks: int | None = None
    keep: Literal["auto", "best", "last"] = "auto"
    precision: Literal["float32", "tf32", "bf16"] | None = None
    check_start: bool = True

    def __post_init__(self) -> None:
        if self.epochs is not None and self.steps is not None:
            raise SettingsError("Give epochs or steps, not both.")
        optional = ["epochs", "steps", "context", "test_size", "checks"]
        if isinstance(self.validation_size, str) and self.validation_size == AUTO:
            assign(self, validation_size=AUTO)
        else:
            optional.append("validation_size")
        for name in (*optional, "batch", "chunk"):
            value, most = getattr(self, name), _MAX_CHECKS if name == "checks" else MAX_COUNT
            if value is not None or name not in optional:
                assign(self, **{name: _checks.whole(name, _checks.whole(name, value), 1, most)})
        _checks.whole("batch * chunk", self.batch * self.chunk, 1, MAX_COUNT)
        if self.precision is not None:
            ours = {theirs: name for name, theirs in PRECISIONS.items()}
            name = str(self.precision).lower()
            assign(self, precision=_checks.choice("precision", ours.get(name, name), PRECISIONS))
        if self.clip_norm is not None:
            assign(self, clip_norm=_checks.real("clip_norm", self.clip_norm, above=0))
        if self.norm_penalty is not None:
            assign(self, norm_penalty=_checks.real("norm_penalty", self.norm_penalty, at_least=0))
        if self.norm_cap is not None:
            assign(self, norm_cap=_checks.real("norm_cap", self.norm_cap, above=0))
        assign(
            self,
            optimizer=_name_or_code("optimizer", self.optimizer, _optimizer_names()),
            learning_rate=_checks.real("learning_rate", self.learning_rate, at_least=0),
            weight_decay=_checks.real("weight_decay", self.weight_decay, at_least=0),
            schedule=_name_or_code("schedule", self.schedule, SCHEDULES),
            loss=_name_or_code("loss", self.loss, [*LOSSES, "cross_entropy"]),
            horizon=as_horizon(self.horizon),
            keep=_checks.choice("keep", self.keep, ("auto", "best", "last")),
            check_start=_checks.flag("check_start", self.check_start),
            norm_kind=_checks.choice("norm_kind", self.norm_kind, ("path", "l21", "frobenius")),
        )

    @property
    def _is_ours(self) -> bool:
        return all(isinstance(x, str) for x in (self.optimizer, self.schedule, self.loss))

    def steps_for(self, n: int | jax.Array) -> Any:
        """The number of steps taken on `n` training targets."""
        if self.steps is not None:
            return self.steps
        epochs = _EPOCHS if self.epochs is None else self.epochs
        steps = epochs * -(-n // (self.batch * self.chunk))
        if isinstance(steps, int) and steps > MAX_COUNT:
            raise SettingsError(
                f"{epochs:,} epochs on {n:,} targets take {steps:,} steps, and the limit is "
                f"{MAX_COUNT:,}. Lower epochs."
            )
        if self.epochs is not None:
            return steps
        least = _LEAST_STEPS[self.keep != "last" and self.validation_size is not None]
        return jnp.maximum(steps, least) if isinstance(steps, jax.Array) else max(steps, least)


def settled(training: Training, validation_size: Any) -> Training:
    """`training` with that validation set, or None, and with what follows from it spelled out."""
    best = training.keep != "last" and validation_size is not None
    return dataclasses.replace(
        training,
        validation_size=validation_size,
        keep="best" if best else "last",
        check_start=best and training.check_start,
    )


def as_training(training: Any) -> Training:
    """The settings that a user gave, or for None the defaults."""
    given = Training() if training is None else training
    return _checks.instance("training", given, Training, "a tg.Training(...)")


def check_training(training: Training, field: int) -> None:
    """Refuse settings that conflict with each other, or with a model that reads `field` rows.

    A grid may still change a `Training`, so making one cannot check this.
    """
    context = training.context
    if context is not None and not _checks.is_traced(context) and context < field:
        raise SettingsError(
            f"context is {context:,}, but the model reads {field:,} steps. Raise "
            "context, or use a model with a shorter receptive field."
        )
    if training.keep == "best" and training.validation_size is None:
        raise SettingsError(
            'keep="best" chooses weights on a validation set, never on the test set. Leave '
            "validation_size at its default, or give it a number."
        )
    if isinstance(training.optimizer, optax.GradientTransformation):
        for name in ("learning_rate", "weight_decay"):
            value = getattr(training, name)
            if not _checks.is_traced(value) and value != getattr(Training, name):
                raise SettingsError(
                    f"{name} is {value:g}, but the optimizer is a ready transformation with its "
                    "own step size. Give a function of the learning rate, such as optax.adamw."
                )
    if _counts_steps(training.schedule):
        raise SettingsError(
            "This optax schedule counts steps, but a schedule is given the progress, from 0 to 1. "
            "Make it for one step, as in optax.cosine_decay_schedule(1.0, 1), or hand it to the "
            "optimiser, as in optimizer=optax.adam(schedule)."
        )


def as_transformation(value: Any) -> Any:
    """`optax.MultiSteps` as the transformation that it holds; anything else unchanged."""
    return value.gradient_transformation() if isinstance(value, optax.MultiSteps) else value


def _name_or_code(name: str, value: Any, names: Iterable[str]) -> Any:
    value = as_transformation(value)
    ready = name == "optimizer" and isinstance(value, optax.GradientTransformation)
    return value if ready or callable(value) else _checks.choice(name, value, names)


@functools.cache
def _optimizer_names() -> list[str]:
    members = {name: getattr(x, "func", x) for name, x in vars(optax).items()}  # some are partials
    functions = {name: x for name, x in members.items() if inspect.isfunction(x)}
    aliases = sorted(name for name, x in functions.items() if x.__module__.endswith(".alias"))
    return list(dict.fromkeys([*DIRECTIONS, *aliases]))


def _counts_steps(schedule: Any) -> bool:
    """Whether `schedule` is from optax, and changes mostly after step 1."""
    if not str(getattr(schedule, "__module__", "")).startswith("optax"):
        return False
    with jax.ensure_compile_time_eval(), _checks.users_code("The schedule fails", ""):
        early, late = (
            np.ptp([schedule(step) for step in steps])
            for steps in (np.linspace(0, 1, 5), np.logspace(0, 7, 15))
        )
    return bool(early < 0.25 * late)
