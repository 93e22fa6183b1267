"""What a measure is given of the data: means over the training windows, and nothing else."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array

from tempgen_jax.models import Model, Params
from tempgen_jax.training import SCORE_BLOCK, Learner, Targets

_LEAST_BLOCK = 128
_MOST_AT_ONCE = 64  # windows, since a function may take a gradient for each


@jax.tree_util.register_dataclass  # so that a measure may itself be jitted
@dataclasses.dataclass(frozen=True)
class Windows:
    """The training windows of one trial. JAX can differentiate every method.

    They are read a block at a time, so memory does not grow with their number.
    """

    _learner: Learner

    @property
    def count(self) -> Array:
        """How many there are."""
        return self._train.count

    def predict(self, params: Params, x: Array) -> Array:
        """The prediction from one window, without dropout."""
        return self._learner._predictor(params)(x)[-1]

    def loss(self, params: Params) -> Array:
        """The mean training loss of any weights, without dropout or a penalty."""
        learner, train = self._learner, self._train
        # Not the longest block, which a short series would leave mostly empty.
        length = min(x for x in train.tiles if x >= _LEAST_BLOCK)
        starts, used = train.tiles[length]

        def block(at: Array) -> Array:
            return learner._total_loss(params, learner._read(train, length, starts[at]))

        return _total(block, used, len(starts)) / self.count

    def mean(self, function: Callable[[Array, Array], Any]) -> Any:
        """The mean of `function(x, y)`, which may be a pytree, over windows and their targets."""
        learner, train = self._learner, self._train
        size = min(max(SCORE_BLOCK // self._model.receptive_field, 1), _MOST_AT_ONCE)
        (rows,) = jnp.nonzero(train.rank, size=len(train.rank))

        def one(place: Array) -> Any:
            # A spare place repeats a real window, so the function meets no hole and no padding.
            run = learner._read(train, 1, rows[jnp.minimum(place, self.count - 1)])
            found = function(run.inputs, run.targets[0])
            return jax.tree.map(lambda x: jnp.where(place < self.count, x, jnp.float32(0)), found)

        def block(at: Array) -> Any:
            return jax.tree.map(lambda x: x.sum(0), jax.vmap(one)(at * size + jnp.arange(size)))

        total = _total(block, -(-self.count // size), -(-len(rows) // size))
        return jax.tree.map(lambda x: x / self.count, total)

    @property
    def _train(self) -> Targets:
        return self._learner._parts[0]

    @property
    def _model(self) -> Model:
        return self._learner._static.model


def _total(block: Callable[[Array], Any], used: Array, room: int) -> Any:
    """The sum of the first `used` blocks. Reverse mode needs a loop of fixed length."""
    block = jax.jit(block)  # traced once, for its shapes and for the loop
    zeros = jax.tree.map(jnp.zeros_like, block.eval_shape(jnp.int32(0)))

    @jax.checkpoint  # pyright: ignore[reportPrivateImportUsage]
    def add(total: Any, at: Array) -> tuple[Any, None]:
        new = jax.lax.cond(at < used, block, lambda _: zeros, at)
        return jax.tree.map(jnp.add, total, new), None

    return jax.lax.scan(add, zeros, jnp.arange(room, dtype=jnp.int32))[0]
