"""The models that are solved and not trained."""

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from tempgen_jax import _checks
from tempgen_jax._settings import assign
from tempgen_jax._windows import Task
from tempgen_jax.models._adapter import MAX_RECEPTIVE_FIELD
from tempgen_jax.models._builtin import Linear, Readout
from tempgen_jax.models._conventions import Model, checked_input
from tempgen_jax.models._describe import is_builtin
from tempgen_jax.models._wrappers import own_channels, unwrapped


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


class Ridge(Readout):
    """A linear function of the last `lags` steps, solved in closed form.

    It minimises the sum of squared errors plus `penalty` times the sum of the squared weights,
    whatever `Training` says of optimisers. Where many weights do so, it takes the smallest. The
    weights are laid out as those of `Linear`.

    Args:
        lags: The number of past steps in the input, the newest included.
        penalty: The ridge penalty. It is set against a sum over the targets, not a mean.
        bias: Add an intercept, which is not penalised.
        outputs: Predict the first `outputs` channels of the input. The default is all of them.
        centre: Take each window's mean out of each channel, and add it back to the forecast. The
            forecast then follows a level that drifts. That is linear too, so the weights hold it.

    Example:
        >>> import tempgen_jax as tg
        >>> tg.Ridge(24, penalty=1.0).receptive_field
        24
    """

    lags: int
    penalty: float = 0.0
    bias: bool = False
    outputs: int | None = None
    centre: bool = False

    def __post_init__(self) -> None:
        assign(self, penalty=_checks.real("penalty", self.penalty, at_least=0))
        assign(self, centre=_checks.flag("centre", self.centre))
        super().__post_init__()


def is_naive(model: Model) -> bool:
    """Whether `model` is `Naive`, alone or inside `PerChannel`."""
    return type(unwrapped(model)).__call__ is Naive.__call__


def penalty_of(model: Model) -> float | None:
    """The penalty of a `Ridge`, alone or inside `PerChannel`. None for any other model."""
    inner = unwrapped(model)
    return inner.penalty if isinstance(inner, Ridge) and is_builtin(inner) else None


def starts_solved(model: Model) -> bool:
    """Whether it is a `Linear` that starts from least squares, alone or inside `PerChannel`."""
    inner = unwrapped(model)
    return isinstance(inner, Linear) and is_builtin(inner) and inner.weight_init == "least_squares"


def is_solved(model: Model) -> bool:
    """Whether the weights come from a closed form, and not from an optimiser."""
    return is_naive(model) or penalty_of(model) is not None
