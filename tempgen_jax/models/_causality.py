"""A numerical check that a model reads only the window that it declares."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from tempgen_jax import _checks
from tempgen_jax.errors import SettingsError
from tempgen_jax.models._adapter import Model, check_model, initialise, predict

_OUTPUTS = 256
# Neighbours, so that a model which pools over time cannot have every cut between two pools.
_CUTS = np.array([127, 128])


def check_causality(model: Model, channels: int = 1, *, tolerance: float = 1e-4) -> None:
    """Raise an error if `model` reads the future, or further back than its `receptive_field`.

    The model runs with random weights, in training and in evaluation mode, on an input and on
    copies whose end or start is changed. Passing is evidence and not proof. `tg.sweep` runs this
    check on every model that is not built in.

    Args:
        model: A Linen module with a `receptive_field`.
        channels: The channels of its input.
        tolerance: The change, as a share of the largest output, that counts as rounding.

    Example:
        >>> import tempgen_jax as tg
        >>> tg.check_causality(tg.TCN(depth=2, width=4))
    """
    field = check_model(model)
    channels = _checks.whole("channels", channels)
    tolerance = _checks.real("tolerance", tolerance, above=0)

    @jax.jit
    def outputs(key: PRNGKeyArray) -> Array:
        init_key, nudge_key, data_key, dropout_key = jax.random.split(key, 4)
        # Nudged, so that a layer which starts at zero hides nothing behind it.
        params = jax.tree.map(
            lambda w: w + 0.1 * jax.random.normal(nudge_key, w.shape, w.dtype),
            initialise(init_key, model, channels),
        )
        x = jax.random.normal(data_key, (field - 1 + _OUTPUTS, channels), jnp.float32)
        row, cut = jnp.arange(len(x))[:, None], _CUTS[:, None, None]
        inputs = jnp.concatenate([x[None], x + 5 * (row >= cut + field - 1), x + 5 * (row < cut)])

        def both_modes(x: Array) -> Array:
            modes = (None, dropout_key)
            return jnp.stack([predict(model, params, x, dropout_key=mode) for mode in modes])

        return jax.vmap(both_modes)(inputs)

    with jax.default_matmul_precision("highest"):
        y = np.asarray(outputs(jax.random.key(0)))
    limit, name = tolerance * np.abs(y[0]).max(), type(model).__name__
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
            "Pad on the left only, and do not normalise across time."
        )
    if (moved := new_start[~before_cut].max()) > limit:
        raise SettingsError(
            f"{name} reads further back than its receptive_field of {field}: changing older "
            f"inputs moved the outputs by {moved:.3g}. Raise receptive_field."
        )
