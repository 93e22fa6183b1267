"""The variance that sets the rate of least squares on dependent data."""

import dataclasses
from typing import Any

import numpy as np

from tempgen_jax import _checks
from tempgen_jax._display import Part, displayed, fields
from tempgen_jax.bounds._noise_level import long_run
from tempgen_jax.bounds._noise_level.jacobians import given, of_model
from tempgen_jax.caveats import Cause, Caveat
from tempgen_jax.errors import DataError, SettingsError
from tempgen_jax.models import ModelLike, Params

_RANGE = 1e-10  # of the top eigenvalue; float32 rounding gives about 1e-14
_AMPLE = 10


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
    data: Any,
    *,
    jacobians: Any = None,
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
        residuals, slopes = given(data, jacobians)
    else:
        residuals, slopes = of_model(model, params, data, horizon)
    n = len(residuals)
    if bandwidth is not None:
        bandwidth = _checks.whole("bandwidth", bandwidth, 1, n)

    scores = _whitened_scores(residuals, slopes)
    rank, gradient = scores.shape[1], scores.mean(axis=0)
    scores -= gradient
    bandwidth = long_run.best_bandwidth(scores) if bandwidth is None else bandwidth
    covariance = long_run.newey_west(scores, bandwidth)
    trace, top = float(np.trace(covariance)), float(np.linalg.eigvalsh(covariance)[-1])

    warnings = []
    if n < _AMPLE * rank * bandwidth:
        text = (
            f"Only {n // bandwidth:,} stretches of one bandwidth estimate {rank:,} direction(s), "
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
