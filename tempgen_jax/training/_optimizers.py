"""One step of any optimiser, with the clipping, decay and schedule that `Training` asks for."""

import functools
from collections.abc import Callable
from typing import Any, cast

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
# Optimisers are told apart by the types of their states, which show through any wrapper.
_PAUSING = ("MultiStepsState", "ApplyEvery", "ConditionallyMaskState")
_AVERAGING = "ScheduleFreeState"
_UNUSABLE = {
    "LookaheadState": "optax.lookahead needs a fast and a slow copy of the weights",
    "SAMState": "optax.contrib.sam needs a training loop that knows of its uphill steps",
}
_ON_MATRICES = {  # the field with the matrices, the argument that marks them, and its type
    "MuonState": ("mu", "muon_weight_dimension_numbers", "MuonDimensionNumbers"),
    "GaLoreState": ("projector", "weight_dimension_numbers", "GaLoreDimensionNumbers"),
}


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


def evaluation_point(params: Params, state: Any) -> Params:
    """The weights to score and keep, when an optimiser in `state` trains at `params`."""

    def is_masked(node: Any) -> bool:
        return isinstance(node, optax.MaskedNode)

    def moved(part: Any, own: Any, weight: Array) -> Array:
        if is_masked(own):  # another optimiser has this weight
            return weight
        point: Any = optax.contrib.schedule_free_eval_params(part._replace(z=own), weight)
        return point.astype(weight.dtype)

    for part in _parts(state, _AVERAGING):
        params = jax.tree.map(functools.partial(moved, part), part.z, params, is_leaf=is_masked)
    return params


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
            state = self._chain.init(params)
        _check(self._training, state)
        return state

    def special_rules(self, state: Any) -> list[str]:
        """How it differs from a loop that decays at each step and scores its last weights."""
        decays = _checks.is_traced(decay := self._training.weight_decay) or decay != 0
        rules = {
            "evaluation point": _parts(state, _AVERAGING),
            "decay on updates": decays and _parts(state, *_PAUSING),
        }
        return [name for name, applies in rules.items() if applies]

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
        if "decay on updates" in self.special_rules(state):
            decay *= jnp.stack([x.any() for x in jax.tree.leaves(change)]).any()

        def scaled(change: Array, weight: Array) -> Array:
            if is_per_weight(training):  # a direction, which has not met the learning rate yet
                return -self._rate * factor * (change + decay * weight)
            return factor * (change - self._rate * decay * weight)

        moved = optax.apply_updates(params, jax.tree.map(scaled, change, params))
        return cast(Params, moved), new_state


def _parts(state: Any, *kinds: str) -> list[Any]:
    """The states within `state` whose types have those names."""

    def wanted(node: Any) -> bool:
        return type(node).__name__ in kinds

    return list(filter(wanted, jax.tree.leaves(state, is_leaf=wanted)))


def _check(training: Training, state: Any) -> None:
    """Refuse an optimiser that would run here, but not as optax documents it."""
    for kind, why in _UNUSABLE.items():
        if _parts(state, kind):
            raise SettingsError(f"{why}, so it cannot run here. Use the optimiser that it wraps.")
    for kind, (field, argument, numbers) in _ON_MATRICES.items():
        parts = _parts(state, kind)
        if parts and not any(x.size for p in parts for x in jax.tree.leaves(getattr(p, field))):
            raise SettingsError(
                f"{kind.removesuffix('State')} acts on weights with 2 axes, and this model has "
                "none: a kernel is (taps, inputs, outputs). So it would be plain Adam. Give it "
                f"{argument}=lambda weights: jax.tree.map(lambda w: "
                f"optax.contrib.{numbers}((0, 1), 2) if w.ndim == 3 else None, weights)."
            )
    decay = training.weight_decay
    outside = {
        "schedule": training.schedule != "constant",
        "weight_decay": not _checks.is_traced(decay) and decay != 0,
        "norm_cap": training.norm_cap is not None,
    }
    if (names := [name for name, used in outside.items() if used]) and _parts(state, _AVERAGING):
        raise SettingsError(
            f"A schedule-free optimiser keeps its own copy of the weights, which "
            f"Training's {' and '.join(names)} would not reach. Leave that out, and give the "
            "optimiser itself any warm-up or decay."
        )
