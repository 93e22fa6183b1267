"""The peak gain of a stable linear filter, bounded from above."""

import numpy as np
import scipy.linalg

_MARGIN = 1e-7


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
