"""The variance that sets the rate of least squares on dependent data."""

import dataclasses
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree
from numpy.typing import ArrayLike

from tempgen_jax import _checks
from tempgen_jax._arrays import OVER_TIME, as_numbers
from tempgen_jax._display import Part, displayed, fields
from tempgen_jax._windows import reach_of
from tempgen_jax.bounds._losses import check_one_path, check_task, check_window, predict_ahead
from tempgen_jax.caveats import Cause, Caveat
from tempgen_jax.errors import DataError, SettingsError
from tempgen_jax.models import ModelLike, Params, as_model, check_model, kind
from tempgen_jax.training import check_plain

_RANGE = 1e-10  # of the top eigenvalue; float32 rounding gives about 1e-14
_AMPLE = 10

_MAX_PARAMETERS = 4096
_MAX_ENTRIES = 20_000_000
_SLOPES = ("time", "time parameters", "time outputs parameters")

_QUIET_LAGS = 5
_ECHO, _ECHO_ERRORS = 0.1, 6  # the least correlation that counts after a gap, and standard errors


@displayed
@dataclasses.dataclass(frozen=True)
class NoiseLevel:
    """What `noise_level` estimates. It predicts a rate, and is no certificate.

    Attributes:
        variance: sigma^2, the largest long-run variance in any direction of the model.
        trace: The sum of those variances over all directions.
        excess_risk: `trace / n`: the predicted squared distance, summed over the outputs, from
            the least-squares fit on n points to the best predictor of its class.
        independent_trace: `trace` if the same examples were independent.
        rank: The number of directions in which the parameters move the predictions.
        bandwidth: Lag k has the weight max(0, 1 - k / bandwidth).
        n: The number of examples.
        warnings: Why the estimate may be off.

    Example:
        >>> import jax
        >>> import numpy as np
        >>> import tempgen_jax as tg
        >>> x = np.asarray(tg.AR1(rho=0.8).sample(jax.random.key(0), 50_000))[:, 0]
        >>> found = tg.noise_level(x[1:] - 0.8 * x[:-1], jacobians=x[:-1])  # fit the one lag
        >>> round(found.trace / found.independent_trace, 1)  # the dependence costs nothing here
        1.0
        >>> round(found.variance, 1), found.rank  # 1 - rho^2
        (0.4, 1)
    """

    variance: float
    trace: float
    excess_risk: float
    independent_trace: float
    rank: int
    bandwidth: int
    n: int
    warnings: tuple[Caveat, ...] = ()

    def _display(self) -> list[Part]:
        return ["A rate predictor, not a certificate.", fields(self)]

    def __str__(self) -> str:
        lines = [
            f"Predicted excess risk {self.excess_risk:.3g} at n = {self.n:,} (a rate predictor, "
            "not a certificate).",
            f"sigma^2 {self.variance:.3g}; trace {self.trace:.3g}, against "
            f"{self.independent_trace:.3g} for independent examples; rank {self.rank:,}; "
            f"bandwidth {self.bandwidth:,}.",
        ]
        return "\n".join([*lines, *(f"Warning: {warning}" for warning in self.warnings)])


def noise_level(
    data: ArrayLike,
    *,
    jacobians: ArrayLike | None = None,
    model: ModelLike | None = None,
    params: Params | None = None,
    horizon: int = 1,
    bandwidth: int | None = None,
) -> NoiseLevel:
    """The variance that predicts the excess risk of least squares. It is no certificate.

    With residuals W_t and Jacobians J_t of the predictions, let S = E J^T J, and let O be the sum
    over all lags of the covariances of J_t^T W_t. On the range of S,

        sigma^2 = lambda_max(S^-1/2 O S^-1/2),    E excess risk ~ trace(S^-1 O) / n.

    It assumes stationary data, a least-squares fit and n well above the rank. A network is
    linearised at `params`, so the prediction ignores early stopping and weight decay. O is Newey
    and West's estimate, which is a little low when the correlations are positive.

    Args:
        data: Consecutive residuals, of shape (n,) or (n, outputs), or the values of the series.
        jacobians: With residuals: the derivatives of each prediction by the parameters, of shape
            (n, parameters) or (n, outputs, parameters). For a linear model, its inputs.
        model: With values: the model. At most 4,096 parameters and 20 million derivatives.
        params: Its fitted weights.
        horizon: With values: how many steps ahead of the newest input the target lies.
        bandwidth: The first lag that gets no weight. Default: Politis and White's rule, made
            to cover any clear correlation at a longer lag too, such as a season's.

    Example:
        >>> import jax
        >>> import numpy as np
        >>> import tempgen_jax as tg
        >>> x = np.asarray(tg.AR1(rho=0.5).sample(jax.random.key(0), 50_000))[:, 0]
        >>> found = tg.noise_level(x - x.mean(), jacobians=np.ones(len(x)))  # fit a constant
        >>> round(found.variance)  # (1 + rho) / (1 - rho)
        3

    References:
        Ziemann, Tu, Pappas and Matni (2024), Sharp rates in dependent learning theory.
        Newey and West (1987), Econometrica 55(3).
        Politis and White (2004), Econometric Reviews 23(1).
    """
    horizon = _checks.whole("horizon", horizon)
    linear = model is None
    if linear != (params is None) or linear == (jacobians is None) or (linear and horizon != 1):
        raise SettingsError(
            "Give residuals with jacobians=, and no horizon; or give values with both model= and "
            "params=."
        )
    if model is None or params is None:
        residuals, slopes = _given(data, jacobians)
    else:
        residuals, slopes = _of_model(model, params, data, horizon)
    n = len(residuals)
    if bandwidth is not None:
        bandwidth = _checks.whole("bandwidth", bandwidth, 1, n)

    scores = _whitened_scores(residuals, slopes)
    rank, gradient = scores.shape[1], scores.mean(axis=0)
    scores -= gradient
    bandwidth = _best_bandwidth(scores) if bandwidth is None else bandwidth
    covariance = _newey_west(scores, bandwidth)
    trace, top = float(np.trace(covariance)), float(np.linalg.eigvalsh(covariance)[-1])

    warnings = []
    if n < _AMPLE * rank * bandwidth:
        text = (
            f"Only {n // bandwidth:,} blocks of one bandwidth estimate {rank:,} direction(s), "
            "so sigma^2 is noisy, and biased up if there are several. The trace is steadier."
        )
        warnings.append(Caveat(text, Cause.NOISY_NOISE_LEVEL, stretches=n // bandwidth, rank=rank))
    if (gain := float(gradient @ gradient)) > _AMPLE * trace / n:
        text = (
            f"This is not a least-squares fit: a Gauss-Newton step promises {gain:.3g} less loss. "
            "The prediction leaves that out."
        )
        warnings.append(Caveat(text, Cause.NOT_LEAST_SQUARES, gain=gain))
    independent = float(np.vdot(scores, scores)) / n
    return NoiseLevel(top, trace, trace / n, independent, rank, bandwidth, n, tuple(warnings))


def _whitened_scores(residuals: np.ndarray, slopes: np.ndarray) -> np.ndarray:
    """S^-1/2 J_t^T W_t in a basis of the range of S, whatever the units of the parameters."""
    n, sizes = len(slopes), np.abs(slopes).max(axis=(0, 1))
    if not sizes.any():
        raise DataError("Every derivative is zero: no parameter moves the predictions.")
    slopes = slopes / np.where(sizes > 0, sizes, 1)
    stacked = slopes.reshape(-1, len(sizes))
    eigenvalues, vectors = np.linalg.eigh(stacked.T @ stacked / n)
    kept = eigenvalues > _RANGE * eigenvalues[-1]
    if kept.sum() >= len(stacked) or n < 2:
        raise DataError(
            f"{n:,} example(s) are too few: the model can fit them all, so its residuals say "
            "nothing about the noise. Use more data or a smaller model."
        )
    scores = np.einsum("top,to->tp", slopes, residuals)
    return scores @ (vectors[:, kept] / np.sqrt(eigenvalues[kept]))


def _given(data: Any, jacobians: Any) -> tuple[np.ndarray, np.ndarray]:
    """A user's residuals and Jacobians, checked against each other."""
    residuals = _rows(data, "The residuals")
    jacobians = _finite(jacobians, "The jacobians", _SLOPES)
    slopes = jacobians if jacobians.ndim == 3 else jacobians.reshape(len(jacobians), 1, -1)
    if slopes.shape[:2] != residuals.shape:
        n, outputs = residuals.shape
        raise DataError(
            f"The jacobians must have shape ({n}, {outputs}, parameters) to match the residuals, "
            f"not {jacobians.shape}. For one output, the middle axis may be left out."
        )
    _check_size(*slopes.shape)
    return residuals, slopes


def _of_model(
    model: ModelLike, params: Params, data: Any, horizon: int
) -> tuple[np.ndarray, np.ndarray]:
    """The residuals and Jacobians on each complete window, with dropout off."""
    check_plain(data)
    model = as_model(model)
    values, field = _rows(data, "The values"), check_model(model)
    check_task(model, params, values.shape[1])
    if not jax.tree.leaves(params):
        raise DataError(f"{kind(model)} has no weights here, so nothing was fitted. Use tg.Ridge.")
    reach = reach_of(field, horizon)
    if (n := len(values) - reach) < 2:
        raise DataError(f"{len(values):,} rows are too few for windows of {reach + 1:,}. Use more.")
    check_window(model, params, values, horizon)
    flat, unravel = ravel_pytree(params)

    def output(weights: Any, window: Any) -> Any:
        return predict_ahead(model, horizon, unravel(weights), window)[0]

    window = jax.ShapeDtypeStruct((field, values.shape[1]), np.float32)
    (outputs,) = jax.eval_shape(output, flat, window).shape
    _check_size(n, outputs, flat.size)
    inputs = jnp.asarray(values, jnp.float32)

    def one(start: Any) -> tuple[Any, Any]:
        window = jax.lax.dynamic_slice_in_dim(inputs, start, field)
        return output(flat, window), jax.jacrev(output)(flat, window)

    batch = min(n, 128)  # starts past the end are clamped, and spare a second program
    with jax.default_matmul_precision("highest"):
        found = jax.lax.map(one, jnp.arange(n + -n % batch), batch_size=batch)
    predictions = _finite(np.asarray(found[0])[:n], "The model's predictions", OVER_TIME)
    slopes = _finite(np.asarray(found[1])[:n], "The model's derivatives", _SLOPES)
    # A derivative that is zero but for rounding must not count as a direction.
    sizes = np.abs(slopes).max(axis=(0, 1))
    return values[reach:, :outputs] - predictions, slopes * (sizes > 1e-6 * sizes.max())


def _rows(data: Any, name: str) -> np.ndarray:
    check_one_path(data, name)
    array = _finite(data, name, OVER_TIME)
    return array.reshape(len(array), -1)


def _finite(values: Any, name: str, shapes: tuple[str, ...]) -> np.ndarray:
    array = as_numbers(values, name, shapes, fix="Give a row for each step.")
    bad = ~(np.abs(array) < 1e100)  # larger squares could overflow
    if bad.any():
        raise DataError(
            f"{name} are missing, infinite or above 1e100 at row {np.argwhere(bad)[0, 0]:,}. Use "
            "an unbroken period of finite numbers."
        )
    return array


def _check_size(n: int, outputs: int, parameters: int) -> None:
    if parameters > _MAX_PARAMETERS or n * outputs * parameters > _MAX_ENTRIES:
        raise SettingsError(
            f"{parameters:,} parameters and {n * outputs:,} predictions are past the limits of "
            f"{_MAX_PARAMETERS:,} parameters and {_MAX_ENTRIES:,} derivatives. Use a smaller "
            "model, or a shorter period and divide its trace by your own n."
        )


def _newey_west(scores: np.ndarray, bandwidth: int) -> np.ndarray:
    """Two rows k apart share `bandwidth - k` moving sums, which gives Bartlett's weights."""
    totals = np.cumsum(np.pad(scores, ((bandwidth, bandwidth - 1), (0, 0))), axis=0)
    sums = totals[bandwidth:] - totals[:-bandwidth]
    return sums.T @ sums / (len(scores) * bandwidth)


def _best_bandwidth(scores: np.ndarray) -> int:
    """The bandwidth of least squared error, from the autocorrelation of all directions pooled."""
    n = len(scores)
    limit, size = n // 4, 1 << (n + n // 4).bit_length()
    power = sum(np.abs(np.fft.rfft(column, size)) ** 2 for column in scores.T)
    covariances = np.fft.irfft(power, size)[: limit + 1]
    if limit < _QUIET_LAGS or covariances[0] <= 0:
        return 1
    correlations = covariances[1:] / covariances[0]
    loud = np.abs(correlations) > 2 * math.sqrt(math.log10(n) / n)
    quiet = np.convolve(loud, np.ones(_QUIET_LAGS), "valid") == 0
    last = int(quiet.argmax()) if quiet.any() else limit
    if (last := max(last, _last_echo(scores, correlations, last, size))) == 0:
        return 1
    lags = np.arange(1, limit + 1)
    tapered = np.clip(2 - lags / last, 0, 1) * correlations
    spread = 2 * (lags @ tapered) / max(abs(1 + 2 * tapered.sum()), 1 / n)
    # The rule's two sums can cancel, so never stop short of a lag that was seen to matter.
    return min(limit, max(last + 1, math.ceil((1.5 * spread**2 * n) ** (1 / 3))))


def _last_echo(scores: np.ndarray, correlations: np.ndarray, last: int, size: int) -> int:
    """The longest lag with a clear correlation, as at a season's, which the rule stops short of."""
    # Errors from the squares, since under heavy tails two large rows alone make a correlation.
    squares = np.einsum("tp,tp->t", scores, scores)
    pairs = np.fft.irfft(np.abs(np.fft.rfft(squares / squares.sum(), size)) ** 2, size)
    variances = pairs[1 : len(correlations) + 1] * (1 + 2 * np.sum(correlations[: 2 * last] ** 2))
    clear = correlations**2 > np.maximum(_ECHO_ERRORS**2 * variances, _ECHO**2)
    return int(np.flatnonzero(clear).max(initial=-1)) + 1
