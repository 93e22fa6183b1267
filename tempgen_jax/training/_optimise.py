"""The training loop."""

from typing import Any

import chex
import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Int

from tempgen_jax import _random
from tempgen_jax.models import Model, Params, initialise, predict
from tempgen_jax.training._losses import LOSSES
from tempgen_jax.training._norm_control import (
    check_norm_control,
    penalty,
    within_layer_caps,
    within_path_cap,
)
from tempgen_jax.training._settings import Training
from tempgen_jax.training._shuffle import shuffled
from tempgen_jax.training._targets import Count, Targets, run_reader, run_starts

_DIRECTIONS = {
    "adam": optax.scale_by_adam(),
    "sgd": optax.identity(),
    "momentum": optax.trace(decay=0.9),
}
_SCHEDULES = {
    "constant": lambda progress: 1.0,
    "cosine": lambda progress: (1 + jnp.cos(jnp.pi * progress)) / 2,
    "linear": lambda progress: 1 - progress,
}


def optimise(
    key: Any,  # the user's, which `_random` checks
    model: Model,
    targets: Targets,
    training: Training,
    depth: Int[Array, ""] | None = None,
) -> Params:
    """Initialise `model` and train it on `targets`."""
    check_norm_control(model, training, targets.values.shape[1])
    steps = training.steps_for(targets.count)
    read = run_reader(targets, model.receptive_field, training.horizon, training.chunk)
    starts, runs = run_starts(targets, training.chunk)
    init_key, order_key, dropout_key = _random.streams(key, ("init", "order", "dropout"))
    salt = jax.random.key_data(order_key)[0]
    # Dividing by the mean run, not by this one, gives a short run's targets no extra weight.
    mean_run = targets.count.astype(jnp.float32) / runs.astype(jnp.float32)

    def run_loss(params: Params, position: Array) -> Array:
        run = read(starts[shuffled(salt, position, runs)])
        key = jax.random.fold_in(dropout_key, position)
        prediction = predict(model, params, run.inputs, dropout_key=key, depth=depth)
        error = prediction - run.targets[:, : prediction.shape[1]]
        return jnp.sum(jnp.where(run.scored, LOSSES[training.loss](error), 0)) / mean_run

    def loss(params: Params, step: Array) -> Array:
        if training.batch == 1:
            return run_loss(params, step)
        positions = step * training.batch + jnp.arange(training.batch)
        return jnp.mean(jax.vmap(run_loss, (None, 0))(params, positions))

    def objective(params: Params, step: Array) -> Array:
        params = within_path_cap(model, params, training, depth)
        if training.norm_penalty is None:
            return loss(params, step)
        return loss(params, step) + training.norm_penalty * penalty(model, params, training, depth)

    optimizer = _optimizer(training, steps)

    def update(step: Array, carry: tuple[Params, Any]) -> tuple[Params, Any]:
        params, state = carry
        gradient = jax.grad(objective)(params, jnp.asarray(step))
        change, state = optimizer.update(gradient, state, params)
        chex.assert_trees_all_equal_shapes(change, params)
        return within_layer_caps(model, optax.apply_updates(params, change), training), state

    params = initialise(init_key, model, targets.values.shape[1])
    params = within_layer_caps(model, params, training)
    params, _ = jax.lax.fori_loop(0, steps, update, (params, optimizer.init(params)))
    return within_path_cap(model, params, training, depth)


def _optimizer(training: Training, steps: Count) -> optax.GradientTransformation:
    def step_size(step: Any) -> Array:
        progress = jnp.asarray(step, jnp.float32) / jnp.asarray(steps, jnp.float32)
        return -jnp.float32(training.learning_rate) * _SCHEDULES[training.schedule](progress)

    # Clipping happens here, inside the trial: outside `vmap`, one NaN would reach every trial.
    clip = training.clip_norm
    return optax.chain(
        optax.identity() if clip is None else optax.clip_by_global_norm(jnp.float32(clip)),
        _DIRECTIONS[training.optimizer],
        optax.add_decayed_weights(jnp.float32(training.weight_decay)),
        optax.scale_by_schedule(step_size),
    )
