"""The stationary law of a Gaussian autoregression and its peak gain, worked out in float64."""

import functools
import warnings
from typing import Any, NamedTuple

import numpy as np
import scipy.linalg

from tempgen_jax.errors import SettingsError
from tempgen_jax.processes import _arrays

_MAX_RADIUS = 1 - 1e-6

_MARGIN = 1e-7


class Law(NamedTuple):
    """In terms of the state: the last q values, oldest first, as one vector."""

    weights: Any  # from a state to the mean of the next value
    noise_factor: Any  # the Cholesky factor of the noise's covariance
    state_factor: Any  # and that of the state's


def state_weights(coefficients: np.ndarray) -> np.ndarray:
    """The matrices side by side, for the oldest lag first."""
    shape = coefficients.shape
    matrices = coefficients.reshape(-1, 1, 1) if len(shape) < 2 else coefficients
    matrices = matrices[None] if len(shape) == 2 else matrices
    if matrices.ndim != 3 or matrices.shape[1] != matrices.shape[2]:
        raise SettingsError(
            "coefficients must be a list of numbers, a square matrix or a list of square "
            f"matrices, not of shape {shape}."
        )
    if (size := len(matrices) * matrices.shape[1]) > _arrays.MAX_SIZE:
        raise SettingsError(
            f"The order of coefficients times their channels is {size:,}, and the limit is "
            f"{_arrays.MAX_SIZE}. Use fewer lags or channels."
        )
    return np.concatenate(matrices[::-1], axis=1)


def cholesky(covariance: np.ndarray, channels: int) -> np.ndarray:
    """The factor of the noise's covariance, which is a matrix or one variance."""
    matrix = covariance if covariance.ndim else covariance * np.eye(channels)
    if matrix.shape != (channels, channels):
        raise SettingsError(
            f"covariance must be one variance or a {channels} x {channels} matrix, not of shape "
            f"{covariance.shape}."
        )
    symmetric = np.abs(matrix - matrix.T).max() <= 1e-6 * np.abs(matrix).max()
    spectrum = np.linalg.eigvalsh(matrix)
    if not symmetric or spectrum[0] <= max(1e-14 * spectrum[-1], 1e-30):
        raise SettingsError("covariance must be symmetric and positive definite.")
    return np.linalg.cholesky(matrix)


def _companion(weights: np.ndarray) -> np.ndarray:
    channels, size = weights.shape
    return np.concatenate([np.eye(size)[channels:], weights])


def stationary(weights: np.ndarray, noise_factor: np.ndarray) -> Law:
    """The law with this noise, or a refusal if it is unstable or cannot be computed."""
    companion = _companion(weights)
    rounded = companion.astype(np.float32).astype(np.float64)  # as paths are drawn
    radius = max(np.abs(np.linalg.eigvals(matrix)).max() for matrix in (companion, rounded))
    if radius > _MAX_RADIUS:
        raise SettingsError(
            f"These coefficients are unstable: their largest root has modulus {radius:.7g}, and a "
            f"stationary process needs at most {_MAX_RADIUS}. Use smaller coefficients."
        )
    shocks = np.pad(noise_factor, ((len(companion) - len(weights), 0), (0, 0)))
    try:
        with warnings.catch_warnings(action="ignore"):  # the residual is checked instead
            covariance = scipy.linalg.solve_discrete_lyapunov(companion, shocks @ shocks.T)
        law = Law(weights, noise_factor, np.linalg.cholesky((covariance + covariance.T) / 2))
        both = np.concatenate(whitened(law), axis=1)
        if np.abs(both @ both.T - np.eye(len(both))).max() < 1e-3 * (1 - radius):
            return law
    except np.linalg.LinAlgError:
        pass
    raise SettingsError(
        "These coefficients are too nearly unstable for their stationary law to be computed. "
        "Move repeated roots away from the unit circle."
    )


def whitened(law: Law) -> tuple[np.ndarray, np.ndarray]:
    """M and B in s' = M s + B noise, for the state s and the noise with identity covariance."""
    weights, noise, state = (np.asarray(part, np.float64) for part in law)
    shocks = np.pad(noise, ((len(state) - len(noise), 0), (0, 0)))
    whiten = functools.partial(scipy.linalg.solve_triangular, state, lower=True)
    return whiten(_companion(weights) @ state), whiten(shocks)


def leap(law: Law, steps: int) -> list[np.ndarray]:
    """M^steps less the identity, and the matrix that whitens a state.

    Powers of the companion matrix itself lose every float32 digit near a repeated root.
    """
    rounded = law._replace(weights=np.asarray(law.weights, np.float32))  # as paths are drawn
    identity = np.eye(len(law.state_factor))
    return [
        np.linalg.matrix_power(whitened(rounded)[0], steps) - identity,
        scipy.linalg.solve_triangular(law.state_factor, identity, lower=True),
    ]


def peak_gain(dynamics: np.ndarray, inputs: np.ndarray, outputs: int) -> float:
    """An upper bound on the supremum over |z| = 1 of ||C (z - M)^-1 B||_2^2.

    M is `dynamics`, B is `inputs`, and C keeps the first `outputs` coordinates. This is the
    level-set method of Boyd and Balakrishnan (1990). Every frequency at which the gain crosses
    a level is the angle of an eigenvalue of a pencil. So if the gain is below the level between
    each pair of neighbouring angles, it is below it everywhere, however narrow its peaks.
    """
    size = len(dynamics)
    eye, zero = np.eye(size), np.zeros((size, size))
    right = np.block([[eye, zero], [np.diag(np.arange(size) < outputs), dynamics.T]])

    def highest(angles: np.ndarray) -> float:
        responses = (np.linalg.solve(z * eye - dynamics, inputs) for z in np.exp(1j * angles))
        return max(float(np.linalg.norm(response[:outputs], 2)) for response in responses) ** 2

    gain = highest(np.unique([0, np.pi, *np.abs(np.angle(np.linalg.eigvals(dynamics)))]))
    while True:
        level = gain * (1 + _MARGIN)
        left = np.block([[dynamics, inputs @ inputs.T / level], [zero, eye]])
        top, bottom = np.asarray(scipy.linalg.eigvals(left, right, homogeneous_eigvals=True))
        # Eigenvalues off the circle only add angles, so no tolerance has to tell them apart.
        angles = np.unique([0, np.pi, *np.abs(np.angle(top * np.conj(bottom)))])
        gain = highest((angles[1:] + angles[:-1]) / 2)
        if not gain > level:
            return level
