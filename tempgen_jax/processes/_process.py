"""What a sweep needs from a process."""

import abc
import functools
import inspect
import typing
from typing import Any, Self

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from tempgen_jax import _checks
from tempgen_jax.errors import SettingsError
from tempgen_jax.processes._leaves import finish

SAMPLE_FIX = "It takes a JAX key and a Python int, and returns (length,) or (length, channels)."


class _Default:
    """A member that a field may replace. A dataclass would take a plain one for its default."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __set_name__(self, owner: type, name: str) -> None:
        self.owner, self.name = owner, name

    def __get__(self, instance: Any, owner: type) -> Any:
        if instance is not None:
            return self.value(instance) if callable(self.value) else self.value
        if owner is not self.owner and self.name in inspect.get_annotations(owner):
            raise AttributeError(self.name)
        return property(self.value) if callable(self.value) else self.value


def _channels(process: "Process") -> int:
    """The number of values at each step."""
    with _checks.users_code(f"{type(process).__name__}.sample failed", SAMPLE_FIX):
        return jax.eval_shape(lambda: path(process, jax.random.key(0), 300)).shape[1]


def _at_highest_precision(method: Any) -> Any:
    """By default a GPU multiplies in TF32 and a TPU in bf16, where 0.999 is 1."""

    @functools.wraps(method)
    def precise(self: Any, *arguments: Any, **keywords: Any) -> Any:
        with jax.default_matmul_precision("highest"):
            return method.__get__(self, type(self))(*arguments, **keywords)

    return precise


@typing.dataclass_transform(eq_default=False)
class Process(abc.ABC):
    """A stationary process. Subclass it with annotated fields and `sample`.

    The subclass becomes a dataclass and a pytree. Its floats and arrays are traced, so an axis
    over one compiles nothing new. So is an int, unless it shapes an array or steers Python code.
    Its `sample` and `best_predictor` run at the highest matmul precision, wherever they are called.

    The rest is optional, and a result that needs what is left out is NaN or refused. Each may be
    a property, a class attribute or a field.

    Attributes:
        tau: The integrated autocorrelation time of the values, so that N_eff = N / tau.
        envelope: `(C0, c0)` such that beta(k) <= C0 exp(-c0 k) for every k >= 1.
        beta: A method that bounds the beta-mixing coefficient at each lag of a NumPy array.
        order: The number of steps that `best_predictor` reads, the newest included. By default 1.
        channels: The number of values at each step, found from the shape of a path.

    Example:
        >>> import jax
        >>> import tempgen_jax as tg
        >>> class MovingAverage(tg.Process):
        ...     theta: float = 0.5
        ...
        ...     def sample(self, key, length):
        ...         noise = jax.random.normal(key, (length + 1,))
        ...         return noise[1:] + self.theta * noise[:-1]
        >>> process = MovingAverage(theta=0.9)
        >>> process.channels, process.tau, jax.tree.leaves(process)
        (1, None, [0.9])
    """

    tau: Any = _Default(None)
    envelope: Any = _Default(None)
    beta: Any = _Default(None)
    order: Any = _Default(1)
    channels: Any = _Default(_channels)

    def __init_subclass__(cls, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        for base in cls.__bases__:  # so that a decorator on `cls` finds the fields it inherits
            if issubclass(base, Process) and base is not Process:
                finish(base)
        for name in ("sample", "best_predictor"):
            owner = next(base for base in cls.__mro__ if name in vars(base))
            method = vars(owner)[name]
            if (owner is cls or not issubclass(owner, Process)) and hasattr(method, "__get__"):
                setattr(cls, name, _at_highest_precision(method))

    def __new__(cls, *arguments: Any, **keywords: Any) -> Self:
        if missing := ", ".join(sorted(cls.__abstractmethods__)):
            raise SettingsError(
                f"{cls.__name__} has no method {missing}. A process is a subclass of tg.Process "
                "with a method sample(self, key, length)."
            )
        finish(cls)  # only now have the decorators of the class, if it has any, been applied
        return super().__new__(cls)

    @abc.abstractmethod
    def sample(self, key: PRNGKeyArray, length: int) -> Array:
        """A path, (length,) or (length, channels). From one key, a longer begins with a shorter."""

    def best_predictor(
        self, x: Float[Array, "time channels"], horizon: int = 1
    ) -> Float[Array, "time channels"] | None:
        """At row t, the mean of `x[t + horizon]` given `x[: t + 1]`, or None if it is unknown."""
        return None

    def gaussian_tau(self, window: int, horizon: int = 1) -> float | None:
        """For a Gaussian process, how many windows of `window + horizon` values count as one.

        `window` is the receptive field. The library passes only that argument, with any further
        horizon added to it, so a subclass may leave `horizon` out.
        """
        return None


def is_ours(process: Process) -> bool:
    """Whether the library defines the class of `process`. A user's subclass of one is theirs."""
    return type(process).__module__.startswith("tempgen_jax.")


def path(process: Process, key: PRNGKeyArray, length: int) -> Float[Array, "time channels"]:
    """A sample as float32 (length, channels), whichever of the two shapes the process gives."""
    x = process.sample(key, length)
    shape = getattr(x, "shape", None)
    if shape is None or len(shape) not in (1, 2) or shape[0] != length or 0 in shape:
        found = f"a {type(x).__name__}" if shape is None else f"shape {shape}"
        raise SettingsError(
            f"{type(process).__name__}.sample(key, {length}) returned {found}. Return one array "
            f"of shape ({length},) or ({length}, channels), with time along the first axis."
        )
    if jnp.iscomplexobj(x):
        raise SettingsError(
            f"{type(process).__name__}.sample returned complex numbers. Return their real and "
            "imaginary parts as two channels."
        )
    return jnp.asarray(x, jnp.float32).reshape(length, -1)
