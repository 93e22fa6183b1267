"""A numerical check that a model reads only the window that it declares."""

from collections.abc import Iterable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from tempgen_jax import _checks
from tempgen_jax._windows import Task
from tempgen_jax.errors import SettingsError
from tempgen_jax.models._adapter import USE_WINDOWED, check_model, initialise, predict
from tempgen_jax.models._conventions import Model
from tempgen_jax.models._describe import kind
from tempgen_jax.models._nnx import as_model

_OUTPUTS = 256
# Neighbours, so that a model which pools over time cannot have every cut between two pools.
_CUTS = np.array([127, 128])


def check_causality(
    model: Model,
    channels: int | Task = 1,
    *,
    tolerance: float = 1e-4,
    horizon: int | Iterable[int] = 1,
) -> None:
    """Raise an error if `model` reads the future, or further back than its `receptive_field`.

    The model runs with random weights, in training and in evaluation mode, on an input and on
    copies whose end or start is changed. Passing is evidence and not proof. `tg.sweep` runs this
    check on every model that is not built in.

    Args:
        model: A Linen or NNX module with a `receptive_field`.
        channels: The channels of its input.
        tolerance: The change, as a share of the largest output, that counts as rounding.
        horizon: Several leads, for a model that returns (time, leads, outputs).

    Example:
        >>> import tempgen_jax as tg
        >>> tg.check_causality(tg.TCN(depth=2, width=4))
    """
    model = as_model(model)
    field, name = check_model(model), kind(model)
    task = channels if isinstance(channels, Task) else _task(channels, horizon)
    tolerance = _checks.real("tolerance", tolerance, above=0)

    @jax.jit
    def outputs(key: PRNGKeyArray) -> Array:
        init_key, nudge_key, data_key, dropout_key = jax.random.split(key, 4)
        # Nudged, so that a layer which starts at zero hides nothing behind it.
        params = jax.tree.map(
            lambda w: w + 0.1 * jax.random.normal(nudge_key, w.shape, w.dtype),
            initialise(init_key, model, task),
        )
        x = jax.random.normal(data_key, (field - 1 + _OUTPUTS, task.inputs), jnp.float32)
        row, cut = jnp.arange(len(x))[:, None], _CUTS[:, None, None]
        inputs = jnp.concatenate([x[None], x + 5 * (row >= cut + field - 1), x + 5 * (row < cut)])

        def both_modes(x: Array) -> Array:
            y = [predict(model, params, x, task=task, dropout_key=k) for k in (None, dropout_key)]
            return jnp.stack(y).reshape(2, _OUTPUTS, -1)

        return jax.vmap(both_modes)(inputs)

    blame = f"{name} fails on an input of {task.inputs} channel(s)"
    fix = "It must take one array of shape (time, channels), of any length."
    with jax.default_matmul_precision("highest"), _checks.users_code(blame, fix):
        y = np.asarray(outputs(jax.random.key(0)))
    limit = tolerance * np.abs(y[0]).max()
    if not np.isfinite(y).all():
        raise SettingsError(
            f"{name} gives outputs that are not finite on standard normal inputs, so it can be "
            "neither checked nor trained on scaled values. Look for a log, a root or a division."
        )
    new_end, new_start = np.split(np.abs(y[1:] - y[0]).max(axis=(1, 3)), 2)
    before_cut = np.arange(_OUTPUTS) < _CUTS[:, None]
    if (moved := new_end[before_cut].max()) > limit:
        raise SettingsError(
            f"{name} is not causal: changing later inputs moved earlier outputs by {moved:.3g}. "
            f"Pad on the left only, and do not normalise across time. Or use {USE_WINDOWED}."
        )
    if (moved := new_start[~before_cut].max()) > limit:
        raise SettingsError(
            f"{name} reads further back than its receptive_field of {field}: changing older "
            f"inputs moved the outputs by {moved:.3g}. Raise receptive_field, or use "
            f"{USE_WINDOWED}."
        )


def _task(channels: int, horizon: Any) -> Task:
    channels, horizon = _checks.whole("channels", channels), _checks.plain(horizon)
    if isinstance(horizon, str) or not isinstance(horizon, Iterable):
        return Task(channels, _checks.whole("horizon", horizon, 0))
    if not (leads := tuple(_checks.whole("A lead of horizon", lead, 0) for lead in horizon)):
        raise SettingsError("horizon is empty. Give it at least one lead.")
    return Task(channels, leads)
