"""Mean losses over many targets, a block at a time so that memory does not grow with them."""

from collections.abc import Callable, Mapping

import chex
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from tempgen_jax.training._losses import LOSSES
from tempgen_jax.training._settings import Training
from tempgen_jax.training._targets import Targets, run_reader

SCORE_BLOCK = 2048

# From input rows to predictions. The last row predicts from the newest input.
Predictor = Callable[[Float[Array, "rows channels"]], Float[Array, "_ outputs"]]


def score(
    predictors: Mapping[str, Predictor], targets: Targets, field: int, training: Training
) -> dict[str, Float[Array, " 2"]]:
    """Each predictor's mean loss and mean clipped loss, at the highest matmul precision.

    `field` is the most rows that any of them reads. All are scored on the channels that all
    predict, so that a baseline is comparable with a model that has fewer outputs.
    """
    read = run_reader(targets, field, training.horizon, SCORE_BLOCK)

    def add_block(block: Array, totals: dict[str, Array]) -> dict[str, Array]:
        run = read(targets.first + block * SCORE_BLOCK)
        predictions = {name: predict(run.inputs) for name, predict in predictors.items()}
        outputs = min(prediction.shape[1] for prediction in predictions.values())

        def total(prediction: Array) -> Array:
            error = prediction[-SCORE_BLOCK:, :outputs] - run.targets[:, :outputs]
            chex.assert_shape(error, (SCORE_BLOCK, outputs))
            losses = jnp.stack([LOSSES[training.loss](error), LOSSES["clipped"](error)])
            return jnp.sum(jnp.where(run.scored, losses, 0), axis=1, dtype=jnp.float32)

        return {name: totals[name] + total(predictions[name]) for name in totals}

    blocks = -(-(targets.stop - targets.first) // SCORE_BLOCK)
    zeros = {name: jnp.zeros(2, jnp.float32) for name in predictors}
    with jax.default_matmul_precision("highest"):
        totals = jax.lax.fori_loop(jnp.int32(0), blocks, add_block, zeros)
    return {name: total / targets.count.astype(jnp.float32) for name, total in totals.items()}
