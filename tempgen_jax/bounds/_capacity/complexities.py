"""Closed-form upper bounds on the Rademacher complexity E sup_f mean_i(sign_i f(x_i)).

Each is for one output and for `n` given points. Each is infinite past the largest float.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tempgen_jax import _checks
from tempgen_jax.bounds._capacity import factors
from tempgen_jax.bounds._capacity.logs import exp, log
from tempgen_jax.errors import SettingsError


def rademacher_l2(radius: float, n: int, *, scale: float = 1.0) -> float:
    """Linear functions in a Euclidean ball: radius scale / sqrt(n).

    The true complexity is at least 1 / sqrt(2) of this.

    Args:
        radius: The largest length of the weights.
        n: The number of points.
        scale: The root mean square of the points' lengths. It is not centred.

    Example:
        >>> import tempgen_jax as tg
        >>> round(tg.bounds.rademacher_l2(3.0, 100), 3)
        0.3
    """
    return _scaled(_log_size("radius", radius), n, scale)


def rademacher_l1(radius: float, n: int, *, dimension: int, scale: float = 1.0) -> float:
    """Linear functions in an l1 ball: radius scale sqrt(2 ln(2 dimension) / n).

    Args:
        radius: The largest sum of the weights' absolute values.
        n: The number of points.
        dimension: The number of coordinates.
        scale: The largest root mean square of a coordinate, or the largest absolute entry.

    Example:
        >>> import tempgen_jax as tg
        >>> round(tg.bounds.rademacher_l1(1.0, 100, dimension=50), 3)
        0.303
    """
    factor = math.log(2 * math.log(2 * _checks.whole("dimension", dimension, high=None))) / 2
    return _scaled(_log_size("radius", radius) + factor, n, scale)


def rademacher_two_layer(
    readout: float, unit: float, n: int, *, width: int, scale: float = 1.0
) -> float:
    """One hidden ReLU layer without biases: 2 readout unit scale sqrt(width / n).

    Args:
        readout: The largest length of the read-out's weights.
        unit: The largest length of one hidden unit's weights.
        n: The number of points.
        width: The number of hidden units.
        scale: The root mean square of the points' lengths.

    Example:
        >>> import tempgen_jax as tg
        >>> round(tg.bounds.rademacher_two_layer(1.0, 1.0, 400, width=16), 3)
        0.4
    """
    factor = factors.LN2 + math.log(_checks.whole("width", width, high=None)) / 2
    return _scaled(_log_size("readout", readout) + _log_size("unit", unit) + factor, n, scale)


def rademacher_golowich(norms: ArrayLike, n: int, *, scale: float = 1.0) -> float:
    """K matrices with ReLU between: prod(norms) scale (1 + sqrt(2 K ln 2)) / sqrt(n).

    From Golowich, Rakhlin and Shamir (2018, arXiv 1712.06541). There are no biases or skips.

    Args:
        norms: The largest Frobenius norm of each matrix, the read-out included.
        n: The number of points.
        scale: The root mean square of the points' lengths.

    Example:
        >>> import tempgen_jax as tg
        >>> round(tg.bounds.rademacher_golowich([1.0] * 8, 100), 3)
        0.433
    """
    logs = _log_norms("norms", norms)
    return _scaled(logs.sum() + factors.golowich_factor(len(logs)), n, scale)


def rademacher_neyshabur(norms: ArrayLike, n: int, *, scale: float = 1.0) -> float:
    """K matrices with ReLU between: 2^(K - 1) prod(norms) scale / sqrt(n).

    From Neyshabur, Tomioka and Srebro (2015, arXiv 1503.00036). There are no biases or skips.

    Args:
        norms: The largest Frobenius norm of each matrix, the read-out included.
        n: The number of points.
        scale: The root mean square of the points' lengths.

    Example:
        >>> import tempgen_jax as tg
        >>> round(tg.bounds.rademacher_neyshabur([1.0] * 8, 100), 3)
        12.8
    """
    logs = _log_norms("norms", norms)
    return _scaled(logs.sum() + factors.neyshabur_factor(len(logs) - 1), n, scale)


def rademacher_tcn(
    norm: float, n: int, *, depth: int, receptive_field: int, scale: float = 1.0
) -> float:
    """A TCN without biases or skips: norm scale (1 + sqrt(2 (D ln 2 + ln r))) / sqrt(n).

    Args:
        norm: The largest product over layers, read-out included, of
            sqrt(sum_j (sum_k |W[k, :, j]|)^2). `Norms.log_tap_product` is its log.
        n: The number of windows.
        depth: D, the number of convolutions.
        receptive_field: r, the steps in a window.
        scale: The root mean square of one step's length, at the lag where that is largest.

    Example:
        >>> import tempgen_jax as tg
        >>> round(tg.bounds.rademacher_tcn(1.0, 400, depth=3, receptive_field=15), 3)
        0.205
    """
    depth = _checks.whole("depth", depth, 0)
    factor = factors.tcn_factor(depth, _checks.whole("receptive_field", receptive_field, high=None))
    return _scaled(_log_size("norm", norm) + factor, n, scale)


def rademacher_path(
    norm: float, n: int, *, depth: int, inputs: int, skips: bool = False, scale: float = 1.0
) -> float:
    """Any ReLU network: norm max(1, scale) sqrt(2 (D ln k + ln(2 (inputs + 1))) / n).

    Here k is 3 with skips and 2 without. Biases are covered.

    Args:
        norm: The largest l1 path norm: the output on an all-ones input, with every weight and
            bias replaced by its absolute value.
        n: The number of points.
        depth: D, the number of activations on the longest path.
        inputs: The number of values in one input: the steps times the channels.
        skips: Whether there are skip connections.
        scale: The largest root mean square of one of those values.

    Example:
        >>> import tempgen_jax as tg
        >>> round(tg.bounds.rademacher_path(1.0, 400, depth=3, inputs=15), 3)
        0.167
    """
    depth, inputs = _checks.whole("depth", depth, 0), _checks.whole("inputs", inputs, high=None)
    factor = factors.path_factor(depth, inputs, _checks.flag("skips", skips))
    scale = max(1.0, _checks.real("scale", scale, at_least=0))
    return _scaled(_log_size("norm", norm) + factor, n, scale)


def rademacher_bartlett(
    spectral: ArrayLike,
    l21: ArrayLike,
    n: int,
    *,
    width: int,
    scale: float = 1.0,
    lipschitz: float = 1.0,
) -> float:
    """The complexity of a network's losses, which lie in [0, 1]: (12 Q / n)(1 + ln(n / (3 Q))).

    Q = lipschitz scale sqrt(n ln(2 width^2)) prod(s) (sum (b / s)^(2/3))^(3/2), from Bartlett,
    Foster and Telgarsky (2017, arXiv 1706.08498). If 3 Q > n it is 12 Q / n, which is vacuous.
    Unlike the other closed forms, it already holds the loss's Lipschitz constant.

    Args:
        spectral: s, the largest spectral norm of each matrix, the read-out included.
        l21: b, for each matrix the largest sum, over its output units, of the distance of that
            unit's weights from a reference that was fixed before the data.
        n: The number of points.
        width: The longest side of any matrix.
        scale: The root mean square of the points' lengths.
        lipschitz: The Lipschitz constant of the loss in the prediction.

    Example:
        >>> import tempgen_jax as tg
        >>> round(tg.bounds.rademacher_bartlett([1.0, 1.0], [4.0, 1.0], 10**6, width=16), 2)
        0.79
    """
    spectral, l21 = _log_norms("spectral", spectral), _log_norms("l21", l21)
    if len(spectral) != len(l21) or not np.isfinite(spectral).all():
        raise SettingsError("spectral must hold one positive norm for each entry of l21.")
    size = factors.log_spectral_complexity(spectral, l21, _checks.whole("width", width, high=None))
    return exp(factors.log_dudley(_log_scaled(size + _log_size("lipschitz", lipschitz), n, scale)))


def _scaled(log_size: float, n: int, scale: float) -> float:
    return exp(_log_scaled(log_size, n, scale))


def _log_scaled(log_size: float, n: int, scale: float) -> float:
    return log_size + _log_size("scale", scale) - math.log(_checks.whole("n", n, high=None)) / 2


def _log_size(name: str, value: float) -> float:
    return float(log(_checks.real(name, value, at_least=0)))


def _log_norms(name: str, values: Any) -> np.ndarray:
    each = np.asarray(values, dtype=object)
    if each.ndim != 1 or not each.size:
        raise SettingsError(f"{name} must be a list with a norm for each matrix, not {values!r}.")
    return np.array([_log_size(f"Each entry of {name}", value) for value in each])
