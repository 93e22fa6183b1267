"""`measures`: the experiment of Jiang et al. (2020), on series whose dependence is a setting."""

import dataclasses
from collections.abc import Mapping
from typing import Any, NamedTuple

import jax

import tempgen_jax as tg
from tempgen_jax.caveats import Cause, Caveat
from tempgen_jax.models import weight_shapes
from tempgen_jax.studies._framework import recipes
from tempgen_jax.studies._framework.study import MAIN, Design, Request, Study, Sweep
from tempgen_jax.studies._papers.measures.findings import analyse


class Preset(NamedTuple):
    """Every combination of the settings is trained on every seed."""

    over: Mapping[str, list[Any]]
    seeds: int


_FULL = {
    "rho": [0.7, 0.8, 0.9],
    "n": [256, 512, 1024],
    "depth": [2, 3, 4],
    "width": [8, 16, 32],
    "learning_rate": [0.001, 0.003, 0.01],
    "weight_decay": [0.0, 0.3],
    "dropout": [0.0, 0.1],
}
_SMALLER = {"depth": [2], "width": [8, 16], "learning_rate": [0.003, 0.01], "weight_decay": [0.0]}
PRESETS = {
    "quick": Preset(_FULL | _SMALLER | {"rho": [0.7, 0.9], "n": [256, 1024]}, 6),
    "paper": Preset(_FULL, 10),
}
_MODEL = dataclasses.replace(recipes.NETWORK, kernel_size=3, weight_init="identity")
_TRAINING = dataclasses.replace(
    recipes.TRAINING,
    steps=600,
    chunk=128,
    schedule="cosine",  # so that the last weights have settled
    context=32,
    test_size=30_000,
    validation_size=2000,
    checks=1,
)


def _design(request: Request) -> Design:
    over, seeds = PRESETS[request.preset]
    # At one noise level, a gap that changes with rho does so through the dependence.
    source = tg.AR1(scale="innovation")
    sweep = Sweep(source, _MODEL, _TRAINING, over, seeds, measures=["distance", "sharpness"])
    settings = {
        "preset": request.preset,
        "process": "AR(1) with noise of variance 1, predicted one step ahead",
        **over,
        "seeds": seeds,
        "model": f"TCN of kernel {_MODEL.kernel_size} from the identity start, no biases or skips",
        "training": f"{_TRAINING.steps} steps of Adam on {_TRAINING.chunk} targets each, with a "
        "cosine schedule. The last weights are kept",
        "validation": f"{_TRAINING.validation_size:,} targets from an independent path",
        "test": f"{_TRAINING.test_size:,} targets from another",
    }
    text = "This run has few settings and small networks. --preset paper runs the whole grid."
    warnings = [Caveat(text, Cause.PARTIAL_STUDY, preset=request.preset)] * (over != _FULL)
    varied = [name for name, values in over.items() if len(values) > 1]
    context = {"varied": varied, "test_size": _TRAINING.test_size}
    return Design({MAIN: sweep}, _with_weights, context, settings, warnings, judges_models=True)


def _with_weights(results: Mapping[str, Any], _: Any) -> dict[str, Any]:
    def count(depth: int, width: int) -> int:
        shapes = weight_shapes(dataclasses.replace(_MODEL, depth=depth, width=width), 1)
        return sum(leaf.size for leaf in jax.tree.leaves(shapes))

    table = results[MAIN].table
    sizes = list(zip(table["depth"], table["width"], strict=True))
    counts = {size: count(*size) for size in set(sizes)}
    return {MAIN: table.assign(weights=[counts[size] for size in sizes])}


STUDY = Study(
    "measures",
    "Which measure of a trained TCN predicts its gap, as one setting varies at a time: norms, the "
    "distance from the start, sharpness, or plain baselines.",
    _design,
    analyse,
)
