"""One step of any optimiser, with the clipping, decay and schedule that `Training` asks for."""

from collections.abc import Callable
from typing import Any

import chex
import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float

from tempgen_jax import _checks
from tempgen_jax.errors import SettingsError
from tempgen_jax.models import Params
from tempgen_jax.training._settings import DIRECTIONS, SCHEDULES, Training, as_transformation
from tempgen_jax.training._targets import Count

_FIX = (
    "Give a name, a function of the learning rate such as optax.adamw, or a transformation such as "
    "optax.adamw(1e-3)."
)


def is_per_weight(training: Training) -> bool:
    """Whether each weight is known to move by its own gradients, whatever others a model has."""
    return isinstance(training.optimizer, str) and training.optimizer in DIRECTIONS


def rate_factor(schedule: Any, progress: Float[Array, ""]) -> Float[Array, ""]:
    """What the schedule multiplies a step by."""
    fix = "It takes the progress, from 0 to 1, and returns one factor."
    with _checks.users_code("The schedule fails", fix):
        function = SCHEDULES[schedule] if isinstance(schedule, str) else schedule
        factor = jnp.asarray(function(progress), jnp.float32)
    if factor.shape:
        raise SettingsError(f"The schedule returns the shape {factor.shape}. {fix}")
    return factor


class Optimizer:
    """The optimiser of `training`, for a run of `steps` steps."""

    def __init__(self, training: Training, steps: Count) -> None:
        self._training, self._steps = training, steps
        self._rate = jnp.float32(training.learning_rate)
        given: Any = training.optimizer
        if is_per_weight(training):
            given = DIRECTIONS[given]
        elif not isinstance(given, optax.GradientTransformation):
            with _checks.users_code("The optimizer fails on a learning rate", _FIX):
                given = (getattr(optax, given) if isinstance(given, str) else given)(self._rate)
            if not isinstance(given := as_transformation(given), optax.GradientTransformation):
                raise SettingsError(f"The optimizer returns a {type(given).__name__}. {_FIX}")
        # Clipping happens here, inside the trial: outside `vmap`, one NaN would reach every trial.
        clip = training.clip_norm
        clipping = (
            optax.identity() if clip is None else optax.clip_by_global_norm(jnp.float32(clip))
        )
        self._chain = optax.chain(clipping, given)

    def init(self, params: Params) -> Any:
        """The optimiser's state before the first step."""
        with _checks.users_code("The optimizer fails on the model's weights", _FIX):
            return self._chain.init(params)

    def step(
        self, objective: Callable[[Params], Array], params: Params, state: Any, step: Array
    ) -> tuple[Params, Any]:
        """The weights and the state after step number `step` down `objective`."""
        training = self._training
        value, gradient = jax.value_and_grad(objective)(params)
        progress = jnp.asarray(step, jnp.float32) / jnp.asarray(self._steps, jnp.float32)
        factor, decay = rate_factor(training.schedule, progress), jnp.float32(training.weight_decay)
        with _checks.users_code("The optimizer fails to update the model's weights", _FIX):
            # A line search or a Polyak step needs the extra arguments. Others ignore them.
            change, new_state = self._chain.update(
                gradient, state, params, value=value, grad=gradient, value_fn=objective
            )
            chex.assert_trees_all_equal_shapes(change, params)
            chex.assert_trees_all_equal_shapes(new_state, state)

        def scaled(change: Array, weight: Array) -> Array:
            if is_per_weight(training):  # a direction, which has not met the learning rate yet
                return -self._rate * factor * (change + decay * weight)
            return factor * (change - self._rate * decay * weight)

        return optax.apply_updates(params, jax.tree.map(scaled, change, params)), new_state
