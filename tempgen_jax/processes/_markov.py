"""A Markov chain on finitely many states."""

import dataclasses
import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray
from numpy.typing import ArrayLike
from scipy.sparse import csgraph

from tempgen_jax import _checks, _random
from tempgen_jax._settings import assign
from tempgen_jax.errors import SettingsError
from tempgen_jax.processes import _arrays
from tempgen_jax.processes import _recurrence as recurrence
from tempgen_jax.processes._contraction import Contraction
from tempgen_jax.processes._process import Process

_MAX_MODULUS = 1 - 1e-6  # float32 uniforms resolve a probability to about 1e-7


class _Law(NamedTuple):
    transition: Any
    stationary: Any
    values: Any  # (states, channels)
    edges: Any  # cumulative probabilities out of each state, then of the stationary law


@_arrays.array_pytree("transition", "values", "_law", static=("_hidden",))
@dataclasses.dataclass(frozen=True)
class MarkovChain(Process):
    """An irreducible, aperiodic chain, stationary from step 0, that shows a value for each state.

    Args:
        transition: P, where P[i][j] is the probability of moving from state i to state j. It has
            from 2 to 256 states.
        values: What each state shows: a number, or a row of channels. By default 0, 1, 2, ...
            If two states show the same, the chain is hidden and has no `best_predictor`.

    Example:
        >>> import tempgen_jax as tg
        >>> sticky = tg.MarkovChain([[0.95, 0.05], [0.05, 0.95]], values=[-1, 1])
        >>> round(sticky.tau, 6), round(sticky.beta(2), 6)
        (19.0, 0.405)
    """

    transition: ArrayLike
    values: ArrayLike | None = None

    _law = _Law(None, None, None, None)
    _hidden = False

    def __post_init__(self) -> None:
        given = _arrays.square("transition", self.transition)
        matrix = _ergodic(_stochastic(given))
        values = np.arange(len(matrix), dtype=np.float64)
        if self.values is not None:
            values = _arrays.numbers("values", self.values)
            assign(self, values=_arrays.frozen(values))
        if values.ndim not in (1, 2) or len(values) != len(matrix):
            raise SettingsError(
                f"values must have a number or a row for each of the {len(matrix)} states, not "
                f"shape {values.shape}."
            )
        values = values.reshape(len(matrix), -1)
        shown = values.astype(np.float32)
        if np.any(np.ptp(shown, axis=0) == 0):
            raise SettingsError("A channel of values is constant. Give the states other values.")
        stationary = _stationary(matrix)
        edges = np.cumsum(np.vstack([matrix, stationary]), axis=1)[:, :-1]
        assign(
            self,
            transition=_arrays.frozen(given),
            _law=_Law(matrix, stationary, values, edges),
            _hidden=len(np.unique(shown, axis=0)) < len(shown),
        )

    @property
    def channels(self) -> int:
        """The number of values at each step."""
        return self._law.values.shape[-1]

    @property
    def stationary(self) -> np.ndarray:
        """pi, the probability of each state."""
        return np.array(self._law.stationary, np.float64)

    @property
    def tau(self) -> float:
        """The integrated autocorrelation time of the channel that has the longest."""
        pi, values = self.stationary, np.asarray(self._law.values, np.float64)
        centred = values - pi @ values
        ahead = np.linalg.solve(np.eye(len(pi)) - self._law.transition + pi, centred)
        return float(np.max(2 * (pi @ (centred * ahead)) / (pi @ centred**2) - 1))

    @property
    def envelope(self) -> tuple[float, float]:
        """`(C0, c0)` such that beta(k) <= C0 exp(-c0 k) for every k >= 1."""
        scale, rate = self._contraction.envelope
        return scale / 2, rate

    def beta(self, k: ArrayLike) -> float | np.ndarray:
        """The states' exact beta-mixing coefficient: sum_ij pi_i |P^k[i, j] - pi_j| / 2.

        For a hidden chain, and once it is below 1e-40, it is an upper bound.
        """
        lags, root = _checks.lags(k), np.sqrt(self.stationary)
        scale, rate = self.envelope
        beta = self._contraction.measure(lags, lambda powers: np.abs(powers) @ root @ root / 2)
        beta = np.where(lags >= 1, np.minimum(beta, scale * np.exp(-rate * lags)), 1 - sum(root**4))
        return _checks.plain(beta)

    def sample(self, key: PRNGKeyArray, length: int) -> Float[Array, "time channels"]:
        """A float32 path. One key gives every chain and length the same uniform draws."""
        draws = _random.rows(key, _checks.whole("length", length), 1, jax.random.uniform)
        edges = jnp.asarray(self._law.edges, jnp.float32)
        step, at_once = functools.partial(_step, edges), functools.partial(_at_once, edges)
        _, states = recurrence.scan(step, jnp.int32(len(edges) - 1), draws, at_once)
        return jnp.asarray(self._law.values, jnp.float32)[states]

    def best_predictor(
        self, x: Float[Array, "time channels"], horizon: int = 1
    ) -> Float[Array, "time channels"]:
        """At row t, the mean of `x[t + horizon]` from the state whose value is nearest `x[t]`."""
        if self._hidden:
            raise SettingsError(
                "Two states have the same values, so the chain is hidden and no window of its "
                "past gives the best predictor. Give each state its own values."
            )
        _arrays.check_path(x, self.channels)
        matrix, values = (
            jnp.asarray(a, jnp.float32) for a in (self._law.transition, self._law.values)
        )
        steps = _checks.whole("horizon", horizon)
        means = jax.lax.fori_loop(0, steps, lambda _, means: matrix @ means, values)
        states = jnp.argmin(jnp.sum(jnp.abs(x[:, None] - values), axis=2), axis=1)
        return jnp.where(jnp.isnan(x).any(axis=1, keepdims=True), jnp.nan, means[states])

    @functools.cached_property
    def _contraction(self) -> Contraction:
        # Taking pi out first keeps the relative accuracy of a tiny P^k - pi.
        pi = self.stationary
        return Contraction((np.asarray(self._law.transition) - pi) * np.sqrt(pi[:, None] / pi))


def _step(edges: Array, state: Array, draw: Array) -> tuple[Array, Array]:
    state = jnp.sum(draw >= edges[state], dtype=jnp.int32)
    return state, state


@jax.jit
def _at_once(edges: Array, start: Array, draws: Array) -> tuple[Array, Array]:
    """Given its draws, a block is a table from the state before it to the state after."""
    step, blocks = functools.partial(_step, edges), recurrence.in_blocks(draws)
    every = jnp.arange(len(edges), dtype=jnp.int32)
    tables = jnp.broadcast_to(every, (blocks.shape[1], len(every)))
    tables, _ = jax.lax.scan(jax.vmap(jax.vmap(step, (0, None))), tables, blocks)
    tables = recurrence.prefixes(jax.vmap(lambda first, second: second[first]), tables, every)
    starts = jnp.append(start, tables[:-1, start])
    states = recurrence.from_starts(step, starts, blocks)[: len(draws)]
    return states[-1], states


def _stochastic(matrix: np.ndarray) -> np.ndarray:
    if len(matrix) < 2:
        raise SettingsError("transition has one state, so the path is constant. Use at least 2.")
    sums = matrix.sum(axis=1)
    for row in np.flatnonzero((matrix.min(axis=1) < 0) | (np.abs(sums - 1) > 1e-6)):
        fault = "has a negative entry" if matrix[row].min() < 0 else f"sums to {sums[row]:.7g}"
        raise SettingsError(
            f"transition is not stochastic: row {row} {fault}. Each row must hold probabilities "
            "that sum to 1."
        )
    return matrix / sums[:, None]


def _ergodic(matrix: np.ndarray) -> np.ndarray:
    moves = matrix > 0
    distance = np.asarray(csgraph.shortest_path(moves.astype(np.float64), unweighted=True))
    for start, end in np.argwhere(np.isinf(distance)):
        raise SettingsError(
            f"The chain is reducible: state {start} never reaches state {end}. Give transition "
            "a route between every two states."
        )
    starts, ends = np.nonzero(moves)
    period = np.gcd.reduce((distance[0, starts] + 1 - distance[0, ends]).astype(np.int64))
    if period > 1:
        raise SettingsError(
            f"The chain is periodic, with period {period}, so it never mixes. Give a state of "
            "transition some probability of staying."
        )
    if (modulus := np.sort(np.abs(np.linalg.eigvals(matrix)))[-2]) > _MAX_MODULUS:
        raise SettingsError(
            f"The chain is too nearly reducible or periodic to draw in float32: its second "
            f"eigenvalue has modulus {modulus:.9g}, and the limit is {_MAX_MODULUS}. Raise the "
            "smallest probabilities of transition."
        )
    return matrix


def _stationary(matrix: np.ndarray) -> np.ndarray:
    """By Grassmann, Taksar and Heyman (1985). It never subtracts, so rare states stay exact."""
    reduced, pi = matrix.copy(), np.ones(len(matrix))
    with np.errstate(all="ignore"):
        for last in range(len(matrix) - 1, 0, -1):
            reduced[:last, last] /= reduced[last, :last].sum()
            reduced[:last, :last] += np.outer(reduced[:last, last], reduced[last, :last])
        for state in range(1, len(matrix)):
            pi[state] = pi[:state] @ reduced[:state, state]
        pi /= pi.sum()
    if not np.all(pi > 1e-300):
        raise SettingsError(
            "The chain is too nearly reducible: a state has a stationary probability below "
            "1e-300. Remove it from transition."
        )
    return pi
