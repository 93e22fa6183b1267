"""Mean losses over many targets, a block at a time so that memory does not grow with them."""

import functools
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import chex
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from tempgen_jax._windows import Task
from tempgen_jax.training._losses import LOSSES, Metrics, aligned, metric_of, target_losses
from tempgen_jax.training._targets import SCORE_BLOCK, Run, Targets, read_run

_BLOW_UP = 1e6

# From input rows to predictions, (rows, *leads, outputs). The last is from the newest input.
Predictor = Callable[[Array], Array]


class Scores(NamedTuple):
    """Means over the targets."""

    losses: dict[str, Array]  # of "model", of each rival, and the model's "clipped" one
    metrics: dict[str, Array]
    errors: Array  # (2, leads, outputs): squared, then absolute
    spread: Array  # the standard deviation of the predictions, over that of the targets
    each: Array | None  # the model's loss at each row, if asked for. Only a target's means anything


def baselines(train: Targets, task: Task, loss: Any, outputs: int) -> dict[str, Predictor]:
    """The training mean, and the last value where a model sees it too."""
    columns = task.targets or range(outputs)
    values = aligned(train.values[:, list(columns)], outputs, task)
    mean = jnp.sum(jnp.where(train.rank[:, None] > 0, values, 0), axis=0) / train.count
    if task.classes and not (isinstance(loss, str) and loss in LOSSES):  # it takes logits
        share = mean.clip(1e-6, 1 - 1e-6)
        mean = jnp.log(share if outputs > 1 else share / (1 - share))

    def at_each_lead(rows: Array) -> Array:
        return jnp.repeat(rows[:, None], len(task.leads), axis=1) if task.lead_axis else rows

    rivals = {"mean": lambda x: at_each_lead(jnp.broadcast_to(mean, (len(x), outputs)))}
    if task.sees_targets and not task.classes:
        rivals["persistence"] = lambda x: at_each_lead(x[:, list(columns)])
    return rivals


def score(
    predictors: Mapping[str, Predictor],
    targets: Targets,
    field: int,
    task: Task,
    loss: Any,
    metrics: Metrics = (),
    each: bool = False,
    fixed: bool = False,
) -> Scores:
    """Score the predictor called "model" and its rivals, at the highest matmul precision.

    `field` is the most rows that any of them reads. All are scored on the model's outputs. With
    `fixed`, the loop's length does not depend on the data.
    """
    blocks = targets.tiles[SCORE_BLOCK]
    read = functools.partial(read_run, targets, field, task, SCORE_BLOCK)

    @jax.jit  # traced once, for its shapes and for the loop
    def sums(run: Run) -> tuple[Any, Array, Array]:
        made = {name: predict(run.inputs)[-SCORE_BLOCK:] for name, predict in predictors.items()}
        prediction = made["model"].astype(jnp.float32)
        outputs = prediction.shape[-1]
        chex.assert_shape(prediction, (SCORE_BLOCK, *task.lead_axis, outputs))
        actual = aligned(run.targets, outputs, task)

        def total(values: Array) -> Array:
            return jnp.sum(jnp.where(run.scored, values.T, 0), axis=-1, dtype=jnp.float32).T

        def moments(values: Array) -> Array:
            mean = total(values) / jnp.maximum(run.scored.sum(), 1)
            return jnp.stack([mean, total((values - mean) ** 2)])

        losses = {
            k: target_losses(loss, p[..., :outputs], run.targets, task) for k, p in made.items()
        }
        losses["clipped"] = target_losses("clipped", prediction, run.targets, task)
        measured = {k: metric_of(k, metric, prediction, run.targets, task) for k, metric in metrics}
        error = (prediction - actual).reshape(SCORE_BLOCK, -1, outputs)
        totals = jax.tree.map(total, (losses, measured, error**2, jnp.abs(error)))
        return totals, jnp.stack([moments(prediction), moments(actual)], axis=1), losses["model"]

    def add_block(block: Array, carry: Any) -> Any:
        (totals, (mean, scatter)), count, rows = carry
        run = read(start := blocks.starts[block])
        if fixed:
            run = run._replace(scored=run.scored & (block < blocks.count))
        new, (new_mean, new_scatter), losses = (jax.checkpoint(sums) if fixed else sums)(run)
        if each:
            rows = jax.lax.dynamic_update_slice_in_dim(rows, losses.astype(rows.dtype), start, 0)
        # Chan's update. A sum of squares would cancel on just the constant outputs that it is for.
        added = run.scored.sum(dtype=jnp.float32)
        share, shift = added / jnp.maximum(count + added, 1), new_mean - mean
        merged = jnp.stack([mean + share * shift, scatter + new_scatter + count * share * shift**2])
        return (jax.tree.map(jnp.add, totals, new), merged), count + added, rows

    with jax.default_matmul_precision("highest"):
        zeros = jax.tree.map(jnp.zeros_like, sums.eval_shape(read(blocks.starts[0]))[:2])
        rows = jnp.zeros(len(targets.rank), jnp.float32) if each else None
        limits = (0, len(blocks.starts)) if fixed else (jnp.int32(0), blocks.count)
        (totals, (_, scatter)), _, rows = jax.lax.fori_loop(
            *limits, add_block, (zeros, jnp.float32(0), rows)
        )
    losses, measured, *errors = jax.tree.map(lambda x: x / targets.count.astype(x.dtype), totals)
    spread = jnp.sqrt(scatter[0].sum() / scatter[1].sum())
    return Scores(losses, measured, jnp.stack(errors), spread, rows)


def has_diverged(loss: Float[Array, ""], constant_loss: Float[Array, ""]) -> Bool[Array, ""]:
    """Whether training blew up. Adam's steps are bounded, so its blow-ups can stay finite."""
    return ~jnp.isfinite(loss) | (loss > _BLOW_UP * jnp.maximum(constant_loss, 1))
