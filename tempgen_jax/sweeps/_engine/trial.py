"""One trial as one pure function: sample, initialise, train, evaluate, measure."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array

from tempgen_jax import _random
from tempgen_jax.complexity import norms
from tempgen_jax.models import Model, Params, predict
from tempgen_jax.processes import Process
from tempgen_jax.sweeps._design.sources import reach
from tempgen_jax.training import (
    Predictor,
    Targets,
    Training,
    has_diverged,
    optimise,
    score,
    select_targets,
)


class Static(NamedTuple):
    """What shapes a trial's program."""

    model: Model  # in the fused layout, the deepest
    rows: int  # room for the longest training or test stretch


class Inputs(NamedTuple):
    """What differs between the trials of one program."""

    seed: Any
    n: Any
    start: Any  # the first row of a recording's stretch
    spacing: Any  # between the anchors of the bound
    field: Any  # the trial's own receptive field
    depth: Any  # None unless it is traced
    training: Training
    process: Process | None


class Recording(NamedTuple):
    """The scaled rows that a program's trials share."""

    train: Any
    test: Any
    train_filled: Any
    test_filled: Any


def run_trial(
    static: Static, inputs: Inputs, recording: Recording | None
) -> tuple[dict[str, Array], Params]:
    """A trial's measurements and its final weights."""
    model, training, process = static.model, inputs.training, inputs.process
    key = jax.random.key(inputs.seed, impl="threefry2x32")
    both = trial_data(key, static.rows, inputs, recording)
    train = jax.tree.map(lambda x: x[0], both)
    params = optimise(key, model, train, training, inputs.depth)

    mean = jnp.sum(jnp.where(train.rank[:, None] > 0, train.values, 0), axis=0) / train.count
    predictors: dict[str, Predictor] = {
        "model": functools.partial(predict, model, params, depth=inputs.depth),
        "persistence": lambda x: x,
        "mean": lambda x: jnp.broadcast_to(mean, x.shape),
    }
    field = model.receptive_field
    if process is not None:
        predictors["best"] = functools.partial(process.best_predictor, horizon=training.horizon)
        field = max(field, process.order)
    losses = jax.lax.map(lambda part: score(predictors, part, field, training), both)
    on_train, on_test = ({name: x[part] for name, x in losses.items()} for part in (0, 1))

    measured = norms(model, params, depth=inputs.depth)
    outcome = {
        "diverged": has_diverged(on_train["model"][0], on_train["mean"][0])
        | ~jnp.isfinite(on_test["model"][0]),
        "train_clipped": on_train["model"][1],
        "test_clipped": on_test["model"][1],
        "input_scale": _input_scale(train, inputs, model.receptive_field),
        "l21_max": jnp.max(measured.l21, initial=0),
    }
    outcome |= {f"train_{name}": x[0] for name, x in on_train.items()}
    outcome |= {f"test_{name}": x[0] for name, x in on_test.items()}
    outcome |= {name: value for name, value in measured._asdict().items() if value.ndim == 0}
    return outcome, params


def trial_data(key: Array, rows: int, inputs: Inputs, recording: Recording | None) -> Targets:
    """The training and the test targets, stacked so that their code is compiled once."""
    if (process := inputs.process) is not None:
        keys = _random.streams(key, ("train", "test"))
        paths = jax.vmap(lambda key: process.sample(key, rows))(keys)
        filled = jnp.zeros(2, bool)
    else:
        assert recording is not None
        stretch = functools.partial(
            jax.lax.dynamic_slice_in_dim, start_index=inputs.start, slice_size=rows
        )
        paths = jnp.stack([stretch(recording.train), recording.test])
        filled = jnp.stack([stretch(recording.train_filled), recording.test_filled])

    def select(path: Array, n: Array, filled: Array) -> Targets:
        return select_targets(
            path, reach(inputs.training), n, complete=process is not None, filled=filled
        )

    return jax.vmap(select)(paths, jnp.stack([inputs.n, inputs.training.test_size]), filled)


def _input_scale(train: Targets, inputs: Inputs, field: int) -> Array:
    """The largest, over input lags, of the Euclidean norm of the anchors' inputs at that lag."""
    rows = len(train.rank)
    row = jnp.arange(rows, dtype=jnp.int32)
    is_anchor = (train.rank > 0) & (train.rank % inputs.spacing == 0)
    # Anchors' windows do not overlap, so a row can belong only to the next anchor's.
    next_anchor = jax.lax.cummin(jnp.where(is_anchor, row, 2**30), reverse=True)
    lag = next_anchor - row - inputs.training.horizon
    lag = jnp.where((lag >= 0) & (lag < inputs.field), lag, field)  # `field` is out of range
    return jnp.sqrt(jnp.max(jax.ops.segment_sum(jnp.sum(train.values**2, axis=1), lag, field)))
