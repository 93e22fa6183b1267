"""The models that are solved and not trained, and how they are solved."""

import math
from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.custom_batching import sequential_vmap
from jaxtyping import Array, Bool, Float

from tempgen_jax import _checks
from tempgen_jax._settings import assign
from tempgen_jax._windows import Task
from tempgen_jax.models._adapter import MAX_RECEPTIVE_FIELD, initialise
from tempgen_jax.models._conventions import Model, Params, checked_input
from tempgen_jax.models._describe import is_builtin
from tempgen_jax.models._network import Network
from tempgen_jax.models._stack import MakeLayer, Stack
from tempgen_jax.models._wrappers import own_channels, unwrapped

# From a block's number to its inputs, its targets, and which of them are scored.
ReadBlock = Callable[
    [Any],
    tuple[Float[Array, "rows inputs"], Float[Array, "windows *leads C"], Bool[Array, " windows"]],
]


class Naive(nn.Module):
    """Repeat the last value, or the last season. It has no weights.

    At each lead it gives the latest value seen a whole number of seasons before the target.

    Args:
        season: The length of a season, in steps.

    Example:
        >>> import numpy as np
        >>> import tempgen_jax as tg
        >>> tg.Naive(season=2).apply({}, np.arange(1.0, 5.0)[:, None])[:, 0].tolist()
        [0.0, 1.0, 2.0, 3.0]
    """

    season: int = 1

    def __post_init__(self) -> None:
        assign(self, season=_checks.whole("season", self.season, high=MAX_RECEPTIVE_FIELD))
        super().__post_init__()

    @property
    def receptive_field(self) -> int:
        """The number of input steps that one output reads, the newest included."""
        return self.season

    def __call__(
        self, x: Float[Array, "time channels"], *, valid: bool = False, task: Task | None = None
    ) -> Float[Array, "_ *leads outputs"]:
        """A prediction for each row of `x`, or with `valid` for each full window."""
        x = checked_input(x, self.season if valid else 0)
        task = task or Task(x.shape[1])
        x = x[:, own_channels("Naive", task)]
        x = x if valid else jnp.pad(x, ((self.season - 1, 0), (0, 0)))
        places = jnp.array([(lead - 1) % self.season for lead in task.leads])  # in the window
        y = x[jnp.arange(len(x) - self.season + 1)[:, None] + places]
        return y if task.lead_axis else y[:, 0]


class Ridge(Stack):
    """A linear function of the last `lags` steps, solved in closed form.

    It minimises the sum of squared errors plus `penalty` times the sum of the squared weights,
    whatever `Training` says of optimisers. Where many weights do so, it takes the smallest. The
    weights are laid out as those of `Linear`.

    Args:
        lags: The number of past steps in the input, the newest included.
        penalty: The ridge penalty. It is set against a sum over the targets, not a mean.
        bias: Add an intercept, which is not penalised.
        outputs: Predict the first `outputs` channels of the input. The default is all of them.

    Example:
        >>> import tempgen_jax as tg
        >>> tg.Ridge(24, penalty=1.0).receptive_field
        24
    """

    lags: int
    penalty: float = 0.0
    bias: bool = False
    outputs: int | None = None

    def __post_init__(self) -> None:
        assign(self, penalty=_checks.real("penalty", self.penalty, at_least=0))
        super().__post_init__()

    @property
    def receptive_field(self) -> int:
        """The number of input steps that one output reads, the newest included."""
        return self.lags

    @nn.nowrap
    def _build(self, make: MakeLayer, channels: int, outputs: int) -> Network:
        return Network((), make("readout", (self.lags, channels, outputs), 1))


def is_naive(model: Model) -> bool:
    """Whether `model` is `Naive`, alone or inside `PerChannel`."""
    return type(unwrapped(model)).__call__ is Naive.__call__


def penalty_of(model: Model) -> float | None:
    """The penalty of a `Ridge`, alone or inside `PerChannel`. None for any other model."""
    inner = unwrapped(model)
    return inner.penalty if isinstance(inner, Ridge) and is_builtin(inner) else None


def is_solved(model: Model) -> bool:
    """Whether the weights come from `solve`, and not from an optimiser."""
    return is_naive(model) or penalty_of(model) is not None


def solve(model: Model, task: Task, read: ReadBlock, blocks: Any, penalty: Any) -> Params:
    """The weights of a model that `is_solved`, from the first `blocks` blocks that `read` gives.

    `blocks` and `penalty` may be traced. The model's own penalty is ignored. Blocks are folded one
    by one into a triangular factor, so memory does not grow with their number.
    """
    like = jax.eval_shape(lambda: initialise(jax.random.key(0), model, task))
    if is_naive(model):
        return like
    ridge, shape = unwrapped(model), like["params"]["readout"]["kernel"].shape
    size, outputs = math.prod(shape[:2]) + ridge.bias, math.prod(shape[2:])

    def fold(index: Any, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        inputs, targets, scored = read(index)
        design = inputs[jnp.arange(len(scored))[:, None] + jnp.arange(ridge.lags)]
        if ridge is not model:  # each channel of a window is a row of its own
            channels = own_channels("PerChannel", task)
            design, targets = (jnp.moveaxis(a, -1, 1) for a in (design[..., channels], targets))
            scored = jnp.repeat(scored, len(channels))
        elif task.classes == 2 and shape[-1] == 1:  # one score, positive for the second class
            targets = targets[..., 1:] - targets[..., :1]
        else:
            targets = targets[..., : shape[-1]]
        design, targets = (a.reshape(len(scored), -1) for a in (design, targets))
        design = jnp.pad(design, ((0, 0), (int(ridge.bias), 0)), constant_values=1)
        new = (jnp.where(scored[:, None], a, 0).astype(jnp.float32) for a in (design, targets))
        return _fold(*map(jnp.vstack, zip(carry, new, strict=True)))

    with jax.default_matmul_precision("highest"):
        start = jnp.zeros((size, size), jnp.float32), jnp.zeros((size, outputs), jnp.float32)
        factor, pulled = jax.lax.fori_loop(0, blocks, fold, start)
        # With the ones first, the factor's other rows are those of the centred problem.
        first = int(ridge.bias)
        rounding = jnp.finfo(jnp.float32).eps * (4 + jnp.sqrt(blocks))
        floor = jnp.abs(factor[:, first:]).max()  # centring leaves rounding of the mean's size
        weights = _shrunk(factor[first:, first:], pulled[first:], penalty, rounding, floor)
        readout = {"kernel": weights.reshape(shape)}
        if ridge.bias:
            rest = pulled[0] - factor[0, 1:] @ weights
            readout["bias"] = (rest / jnp.where(factor[0, 0], factor[0, 0], 1)).reshape(shape[2:])
    return {"params": {"readout": readout}}


# One at a time under vmap: batched LAPACK calls deadlock when every CPU device makes one.
@sequential_vmap
def _fold(design: Array, targets: Array) -> tuple[Array, Array]:
    """A square problem with the same solution. Normal equations would square its conditioning."""
    basis, factor = jnp.linalg.qr(design)
    return factor, jnp.matmul(basis.T, targets, precision="highest")


@sequential_vmap
def _svd(matrix: Array) -> tuple[Array, Array, Array]:
    left, singular, right = jnp.linalg.svd(matrix)
    return left, singular, right


def _shrunk(factor: Array, pulled: Array, penalty: Any, rounding: Array, floor: Array) -> Array:
    """The ridge solution, with no weight on directions that are only rounding."""
    finite = jnp.isfinite(factor).all()
    left, singular, right = _svd(jnp.where(finite, factor, 0))  # LAPACK may hang on infinity
    seen = singular > rounding * jnp.maximum(singular[0], floor)
    singular = jnp.where(seen, singular, 1)
    gains = jnp.where(seen, 1 / (singular + penalty / singular), 0).astype(factor.dtype)
    return jnp.where(finite, right.T @ (gains[:, None] * (left.T @ pulled)), jnp.nan)
