"""One seed of the `sharp-rates` study: least squares on one path and on independent samples."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.optimize import minimize
from scipy.signal import lfilter

import tempgen_jax as tg

HORIZON = 4
SERIES, PREDICTED_SERIES = 200, 20  # one parameter's excess risk is too noisy to use one series
TEST_PATHS, SETTLED_STEPS = 1000, 4
FORGOTTEN = 1e-4  # in total variation
_CHUNK = 1000  # rollouts that stay in the cache together

Row = dict[str, Any]


def glm(process: tg.StableGLM, lengths: Sequence[int], seed: int) -> list[Row]:
    """The rows of one seed. Each length uses the first pairs of the longest sample."""
    fresh, *streams = np.random.Generator(np.random.SFC64([0, seed])).spawn(3)
    test = FreshPaths(process, fresh)
    slope, rows = process.negative_slope, []
    for independent, random in zip((False, True), streams, strict=True):
        x, y = (rollouts if independent else trajectory)(process, max(lengths), random)
        fits = {n: least_squares(x[:n], y[:n], slope) for n in lengths}
        inputs = x @ fits[max(lengths)].T
        slopes, residuals = np.where(inputs >= 0, 1, slope), y - link(inputs, slope)
        trace = sum(  # each row of the matrix is a problem of its own
            tg.noise_level(residuals[:, i], jacobians=slopes[:, [i]] * x).trace
            for i in range(process.channels)
        )
        limit = (process.noise * process.channels) ** 2
        rows += [
            _row(n, independent, seed, test.excess_risk(fit, n), trace, limit)
            for n, fit in fits.items()
        ]
    return rows


def link(x: np.ndarray, slope: float) -> np.ndarray:
    return np.maximum(x, slope * x)


def trajectory(process: tg.StableGLM, n: int, random: Any) -> tuple[np.ndarray, np.ndarray]:
    """The first n pairs (X[t], X[t+1]) of one path from X[0] ~ N(0, I), in float64."""
    path = np.empty((n + 1, process.channels))
    path[0] = random.standard_normal(process.channels)
    for t in range(n):
        path[t + 1] = _advance(process, path[t], random)
    return path[:-1], path[1:]


def rollouts(process: tg.StableGLM, n: int, random: Any) -> tuple[np.ndarray, np.ndarray]:
    """Pair t from a path of its own, which runs min(t, `memory`) steps from N(0, I)."""
    x = random.standard_normal((n, process.channels))
    for start in range(0, n, _CHUNK):
        stop = min(start + _CHUNK, n)
        for step in range(1, min(stop - 1, memory(process)) + 1):
            moving = slice(max(start, step), stop)
            x[moving] = _advance(process, x[moving], random)
    return x, _advance(process, x, random)


@functools.cache
def memory(process: tg.StableGLM) -> int:
    """The steps after which X[t] has forgotten its start, to `FORGOTTEN` in total variation.

    Drive two starts with the same noise until the last step, which then costs at most the mean
    distance of their means over noise * sqrt(2 pi). That mean is simulated.
    """
    random, limit = np.random.default_rng(0), FORGOTTEN * process.noise * math.sqrt(2 * math.pi)
    means, steps = random.standard_normal((2, 256, process.channels)), 0
    while np.linalg.norm(means[0] - means[1], axis=1).mean() > limit:
        states = means + process.noise * random.standard_normal(means.shape[1:]) if steps else means
        means, steps = link(states @ process.weights.T, process.negative_slope), steps + 1
    return steps


def least_squares(x: np.ndarray, y: np.ndarray, slope: float) -> np.ndarray:
    """The A that minimises the sum of |link(A x) - y|^2, by L-BFGS-B from zero."""
    shape = (y.shape[1], x.shape[1])

    def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
        inputs = x @ flat.reshape(shape).T
        slopes = slope + (1 - slope) * (inputs >= 0)
        errors = slopes * inputs - y
        return np.einsum("ti,ti->", errors, errors), 2 * ((slopes * errors).T @ x).ravel()

    found = minimize(
        loss, np.zeros(math.prod(shape)), jac=True, method="L-BFGS-B", options={"ftol": 1e-8}
    )
    return found.x.reshape(shape)


class FreshPaths:
    """Test points that give the time average over fresh paths of any length.

    The start fades, so step t is read on ever fewer paths. After `memory` steps the law is
    settled, and a few steps of every path stand for all that follow.
    """

    def __init__(self, process: tg.StableGLM, random: Any) -> None:
        self._slope, self._memory = process.negative_slope, memory(process)
        x, early, settled = random.standard_normal((TEST_PATHS, process.channels)), [], []
        for t in range(self._memory + SETTLED_STEPS):
            if t < self._memory:
                early.append(x[: max(TEST_PATHS // (t + 1), 20)].copy())
            else:
                settled.append(x)
            x = _advance(process, x, random)
        parts = [*early, np.concatenate(settled)]
        self._x, self._counts = np.concatenate(parts), np.array([len(part) for part in parts])
        self._best = link(self._x @ process.weights.T, self._slope)

    def excess_risk(self, matrix: np.ndarray, n: int) -> float:
        """The mean over t < n of E |link(matrix X[t]) - link(A X[t])|^2."""
        errors = np.sum((link(self._x @ matrix.T, self._slope) - self._best) ** 2, axis=1)
        steps = np.append(np.arange(self._memory) < n, max(n - self._memory, 0))
        return float(errors @ np.repeat(steps / self._counts, self._counts)) / n


def autoregression(case: str, rho: float, lengths: Sequence[int], seed: int) -> list[Row]:
    """One parameter on AR(1): a slope for `HORIZON` steps ahead, or a misspecified constant."""
    ahead = case == "horizon"
    random, size, rows = np.random.default_rng([1 + ahead, seed]), max(lengths), []
    best = rho**HORIZON if ahead else 0.0
    for independent in (False, True):
        if independent:
            x, noise = random.standard_normal((2, SERIES, size))
            y = best * x + math.sqrt(1 - best**2) * noise
        else:
            shocks = random.standard_normal((SERIES, size + HORIZON))
            shocks[:, 1:] *= math.sqrt(1 - rho**2)
            path = np.asarray(lfilter([1], [1, -rho], shocks))
            x, y = path[:, :size], path[:, HORIZON:]
        x = x if ahead else np.ones_like(x)
        fits = np.cumsum(x * y, axis=1) / np.cumsum(x * x, axis=1)
        traces = [
            tg.noise_level(y[i] - fits[i, -1] * x[i], jacobians=x[i]).trace
            for i in range(PREDICTED_SERIES)
        ]
        limit = long_run_variance(case, rho, independent)
        for n in lengths:
            risk = np.mean((fits[:, n - 1] - best) ** 2)  # since E x^2 = 1
            rows.append(_row(n, independent, seed, risk, np.mean(traces), limit))
    return rows


def long_run_variance(case: str, rho: float, independent: bool) -> float:
    """The exact sigma^2 of an AR(1) case. That of "horizon" follows from Isserlis' theorem."""
    if case != "horizon":
        return 1.0 if independent else (1 + rho) / (1 - rho)
    terms = [rho ** (2 * lag) - rho ** (2 * HORIZON) for lag in range(HORIZON)]
    return terms[0] if independent else terms[0] + 2 * sum(terms[1:])


def _row(n: int, independent: bool, seed: int, risk: Any, trace: Any, limit: float) -> Row:
    values = {"excess_risk": float(risk), "predicted": float(trace) / n, "limit": limit / n}
    return {"n": n, "independent": independent, "seed": seed, **values}


def _advance(process: tg.StableGLM, x: np.ndarray, random: Any) -> np.ndarray:
    mean = link(x @ process.weights.T, process.negative_slope)
    return mean + process.noise * random.standard_normal(x.shape)
