"""The check that a user's process keeps the promises that a sweep relies on."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from tempgen_jax import _checks
from tempgen_jax.errors import SettingsError
from tempgen_jax.processes._leaves import forget
from tempgen_jax.processes._process import SAMPLE_FIX, Process, is_ours, path

_KEYS = 8
_SHORT, _LONG = 300, 777  # share no round block size, and neither is a multiple of the other
_PREDICTOR_FIX = "It takes x of shape (time, channels) and horizon, and returns the shape of x."


def check_process(process: Process) -> None:
    """Refuse a user's process if its paths or its best predictor would make results wrong."""
    if is_ours(process):
        return
    name = type(process).__name__
    forget(type(process))
    with _checks.users_code(f"{name} failed", "Correct its tau, envelope or order."):
        order = _checks.whole(f"{name}.order", process.order, 0)
        if (tau := process.tau) is not None:
            _checks.real(f"{name}.tau", tau, above=0)
        if (pair := process.envelope) is not None and not (
            np.shape(pair) == (2,) and min(pair) > 0
        ):
            raise SettingsError(f"{name}.envelope must be two numbers above 0, not {pair!r}.")
    length = _LONG + 2 * order
    cuts = np.linspace(order + 50, length - order - 50, _KEYS).astype(int)
    rows = np.arange(length)[:, None] - cuts[:, None, None]  # counted from each path's cut
    with _checks.users_code(f"{name}.sample failed", SAMPLE_FIX):
        # A new function each time, so that JAX traces the user's code as it is now.
        found = jax.device_get(jax.jit(lambda process: _probe(process, rows))(process))
    _check_paths(name, *found[:2])
    if found[2] is not None:
        _check_predictions(name, found[2], rows, order)


def _probe(process: Process, rows: np.ndarray) -> tuple[Any, Any, Any]:
    """Short and long paths, and predictions on the long ones with their future or past swapped."""
    name, keys = type(process).__name__, jax.random.split(jax.random.key(0), _KEYS)
    short, long = (
        jax.vmap(lambda key, n=n: path(process, key, n))(keys) for n in (_SHORT, rows.shape[1])
    )

    def predict(x: Any) -> Any:
        predicted: Any = process.best_predictor(x, horizon=1)
        if predicted is not None and getattr(predicted, "shape", None) != x.shape:
            raise SettingsError(
                f"{name}.best_predictor returned shape {getattr(predicted, 'shape', None)} for x "
                f"of shape {x.shape}. Return the shape of x, with row t predicting x[t + horizon]."
            )
        return predicted

    other = jnp.roll(long, 1, axis=0)  # values that the process can take, which noise may not be
    swapped = jnp.stack([long, jnp.where(rows > 0, other, long), jnp.where(rows < 0, other, long)])
    with _checks.users_code(f"{name}.best_predictor failed", _PREDICTOR_FIX):
        return short, long, jax.vmap(jax.vmap(predict))(swapped)


def _check_paths(name: str, short: np.ndarray, long: np.ndarray) -> None:
    if not (np.isfinite(short).all() and np.isfinite(long).all()):
        raise SettingsError(
            f"{name}.sample gave NaN or infinity within {long.shape[1]} steps. Choose settings at "
            "which the process is stable, and look for a log or a root of a negative number."
        )
    if (long == long[0]).all():
        raise SettingsError(
            f"{name}.sample ignores its key: {_KEYS} keys gave the same path, so the test data "
            "would be the training data. Draw all noise from key, with jax.random."
        )
    if short.shape[2] != long.shape[2] or _differ(long[:, :_SHORT], short).any():
        raise SettingsError(
            f"A longer path of {name} does not begin with the shorter one from the same key, so "
            "results would depend on the rest of the grid. Let no value depend on length: draw "
            "noise from key with time as the first axis, as in jax.random.normal(key, (length, "
            "channels)), give each draw its own key, and scale by constants, not by the path's "
            "own mean or deviation."
        )


def _check_predictions(name: str, predicted: np.ndarray, rows: np.ndarray, order: int) -> None:
    first = max(order - 1, 0)  # earlier rows have no full window
    (plain, new_future, new_past), rows = predicted[:, :, first:], rows[:, first:]
    if not np.isfinite(plain).all():
        raise SettingsError(
            f"{name}.best_predictor gave NaN or infinity. Return a number for every row that has "
            f"order = {order} step(s) to read."
        )
    # Only near the cuts: at a path's ends, jnp.roll would make each fault look like the other.
    if (_differ(plain, new_future) & (rows <= 0) & (rows > -25)).any():
        raise SettingsError(
            f"{name}.best_predictor reads the future. Row t predicts x[t + horizon], and may use "
            "only x[: t + 1]."
        )
    if (_differ(plain, new_past) & (rows >= order - 1) & (rows < order + 25)).any():
        raise SettingsError(
            f"{name}.best_predictor reads further back than its order of {order} step(s). Set "
            "order in the class to the number of steps that it reads, the newest included."
        )


def _differ(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Where two sets of paths differ by more than rounding, in the units of each channel."""
    a, b = a.astype(np.float64), b.astype(np.float64)
    return ~(np.abs(a - b) <= 1e-4 * a.std(axis=(0, 1)) + 1e-5 * np.abs(a).max(axis=(0, 1)))
