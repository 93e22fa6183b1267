"""A numerical check that a model reads only the window that it declares."""

import functools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray
from numpy.typing import ArrayLike

from tempgen_jax import _checks
from tempgen_jax._arrays import OVER_TIME, as_numbers
from tempgen_jax._windows import Task, as_horizon
from tempgen_jax.errors import DataError, SettingsError
from tempgen_jax.models._adapter import USE_WINDOWED, check_model, initialise, predict
from tempgen_jax.models._conventions import Model, ModelLike, Params
from tempgen_jax.models._describe import is_ours, kind
from tempgen_jax.models._nnx import as_model
from tempgen_jax.models._wrappers import Windowed, unwrapped

CHECKED_WINDOWS = 8192  # with given weights. A bound runs a model on no more than these at once

_RANDOM_WINDOWS = 512
_FIELDS = 4  # the least that an input spans
_COMPARED = 128  # the outputs at one end, which stay put while all the rest of the input changes
_JITTER = 1 + 2**-21  # four steps of float32
_MOST_ROUNDING = 0.01  # of the outputs' spread; a chaotic network amplifies jitter without limit

_Run = Callable[[np.ndarray], np.ndarray]  # from an input to outputs of shape (windows, any)


def check_causality(
    model: ModelLike,
    channels: int | Task = 1,
    *,
    tolerance: float = 1e-4,
    horizon: int | Iterable[int] = 1,
    params: Params | None = None,
    values: ArrayLike | None = None,
) -> None:
    """Raise an error if `model` reads the future, or further back than its `receptive_field`.

    The model runs on an input and on copies whose end or start is changed. Passing is evidence
    and not proof. `tg.fit` and `tg.sweep` check every model that is not built in, and every bound
    runs it with your weights and values.

    Args:
        model: A Linen or NNX module with a `receptive_field`.
        channels: The channels of its input. `values` have their own.
        tolerance: The change that is let pass, as a share of the outputs' spread (with random
            weights, of the largest output if that is more). So is a larger one, up to 1%, if
            changing the last bits of the input moves the outputs as much.
        horizon: Several leads, for a model that returns (time, leads, outputs).
        params: Check these weights, in evaluation mode and over 8,192 steps: training can give a
            recurrent network a long memory. By default random weights are checked, in both modes.
        values: Start from this series, and not from standard normal noise.

    Example:
        >>> import tempgen_jax as tg
        >>> tg.check_causality(tg.TCN(depth=2, width=4))
    """
    model = as_model(model)
    field, name = check_model(model), kind(model)
    tolerance = _checks.real("tolerance", tolerance, above=0)
    rows = None if values is None else _rows(values)
    if isinstance(channels, Task):
        task = channels
    else:
        inputs = _checks.whole("channels", channels) if rows is None else rows.shape[1]
        task = Task(inputs, as_horizon(horizon))
    windows = max(_RANDOM_WINDOWS if params is None else CHECKED_WINDOWS, _FIELDS * field)
    shape = (field - 1 + (2 * _COMPARED if is_confined(model) else windows), task.inputs)
    _checks.memory(f"An input of shape {shape}", 8 * shape[0] * shape[1], "Use fewer channels.")
    x = np.random.default_rng(0).normal(size=shape) if rows is None else np.resize(rows, shape)

    blame = f"{name} fails on an input of {task.inputs} channel(s)"
    fix = "It must take one array of shape (time, channels), of any length."
    with (
        jax.default_matmul_precision("highest"),
        _checks.users_code(blame, fix),
        np.errstate(all="ignore"),
    ):
        run = _runner(model, task, params)
        y = run(x)
        # Given weights may meet a wild value, which costs a bound no more than its own windows.
        if not (np.isfinite(y).all() if params is None else np.isfinite(y).any()):
            given = "standard normal inputs" if rows is None else "these values"
            raise SettingsError(
                f"{name} gives outputs that are not finite on {given}, so it cannot be checked. "
                "Look for a log, a root or a division, and for NaN in the weights."
            )
        # No bound rests on random weights, so they are let off more lightly.
        limit = tolerance * np.maximum(_spread(y), np.abs(y).max() if params is None else 0)
        later, older = (
            _leak(run, x, y, _changes(x, field, future), limit) for future in (True, False)
        )
    if later:
        raise SettingsError(
            f"{name} is not causal: changing later inputs moved earlier outputs by {later:.3g}. "
            f"Pad on the left only, and do not normalise across time. Or use {USE_WINDOWED}."
        )
    if older:
        raise SettingsError(
            f"{name} reads further back than its receptive_field of {field}: changing older "
            f"inputs moved the outputs by {older:.3g}. Raise receptive_field, or use "
            f"{USE_WINDOWED}."
        )


def is_confined(model: Model) -> bool:
    """Whether this package's own code keeps it to its window, whatever its weights."""
    return is_ours(model) or type(unwrapped(model)) is Windowed


def _runner(model: Model, task: Task, params: Params | None) -> _Run:
    init_key, nudge_key, _, dropout_key = jax.random.split(jax.random.key(0), 4)
    modes = (None, dropout_key) if params is None else (None,)

    @jax.jit
    def nudged(key: PRNGKeyArray) -> Params:
        """So that a layer which starts at zero hides nothing behind it."""
        return jax.tree.map(
            lambda w: w + 0.1 * jax.random.normal(nudge_key, w.shape, w.dtype),
            initialise(key, model, task),
        )

    @jax.jit
    def outputs(params: Params, x: Array) -> Array:
        y = jnp.stack([predict(model, params, x, task=task, dropout_key=k) for k in modes], axis=1)
        return y.reshape(len(y), -1)

    apply = functools.partial(outputs, nudged(init_key) if params is None else params)
    return lambda x: np.asarray(apply(x.astype(np.float32)), np.float64)


def _changes(x: np.ndarray, field: int, future: bool) -> Iterator[tuple[np.ndarray, slice]]:
    """Copies of `x` with a new end or start, and the outputs whose windows are untouched."""
    row, windows = np.arange(len(x))[:, None], len(x) - field + 1
    spread = _spread(x)
    # A shift builds up in a slow leak. Other rows show in one that ignores the level.
    others = x + np.where(spread > 0, spread, 1), np.random.default_rng(1).permutation(x)
    for other in others:
        # Neighbours, so that a model which pools over time cannot have every cut between two pools.
        for kept in (_COMPARED - 1, _COMPARED):
            if future:
                yield np.where(row >= kept + field - 1, other, x), slice(kept)
            else:
                yield np.where(row < windows - kept, other, x), slice(-kept, None)


def _leak(
    run: _Run,
    x: np.ndarray,
    y: np.ndarray,
    changes: Iterable[tuple[np.ndarray, slice]],
    limit: np.ndarray,
) -> float:
    """How far a change moves the outputs `y` of `x`, or 0 if none does more than rounding."""
    spread = _spread(y)
    limit = limit + (_JITTER - 1) * np.median(_sizes(y), axis=0)
    for changed, kept in changes:
        new = run(changed)[kept]
        moved = _sizes(new - y[kept]).max(axis=0)
        if (moved > limit).any():
            # A running sum or a Fourier transform spreads rounding far beyond the window.
            rounding = _sizes(run(changed * _JITTER)[kept] - new).max(axis=0)
            rounding += _sizes(run(x * _JITTER) - y)[kept].max(axis=0)
            if (leaks := moved > limit + np.minimum(2 * rounding, _MOST_ROUNDING * spread)).any():
                return float(moved[leaks].max())
    return 0.0


def _spread(table: np.ndarray) -> np.ndarray:
    """Of each column: about 4 standard deviations, whatever its offset and its wildest values."""
    low, high = np.quantile(np.nan_to_num(table, posinf=0, neginf=0), [0.02, 0.98], axis=0)
    return high - low


def _sizes(table: np.ndarray) -> np.ndarray:
    return np.abs(np.nan_to_num(table, posinf=0, neginf=0))


def _rows(values: Any) -> np.ndarray:
    rows = as_numbers(values, "The values", OVER_TIME, fix="Give a row for each step.")
    rows = rows.reshape(len(rows), -1)
    if not (whole := np.isfinite(rows).all(axis=1)).any():
        raise DataError("The values have no complete row. Leave them out to check on noise.")
    return rows[whole]
