"""The classes of the `rademacher` study, and one estimate beside its bounds."""

import math
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import jax
import numpy as np

import tempgen_jax as tg

L2, L1, TWO_LAYER, DEEP = "linear l2", "linear l1", "two-layer ReLU", "deep Frobenius"
_NORMS: dict[str, Any] = {L2: "l2", L1: "l1", TWO_LAYER: "filter", DEEP: "frobenius"}
AXES = {
    L2: ("n", "dimension"),
    L1: ("n", "dimension"),
    TWO_LAYER: ("n", "dimension", "width"),
    DEEP: ("n", "dimension", "width", "depth"),
}
REFERENCE = {"n": 256, "dimension": 32, "width": 16, "depth": 2}  # n and dimension: the largest


class Preset(NamedTuple):
    """The size of a run. One axis varies at a time, with the others at `REFERENCE`."""

    axes: Mapping[str, tuple[int, ...]]
    seeds: int
    draws: int  # of signs, for a network
    linear_draws: int = 2048
    steps: int = 150
    restarts: int = 2


def cells(preset: Preset) -> Iterator[tuple[str, dict[str, int]]]:
    """Each class at each of its settings, once."""
    for name, axes in AXES.items():
        changes = [{axis: x} for axis in axes for x in preset.axes[axis] if x != REFERENCE[axis]]
        for change in ({}, *changes):
            yield name, {axis: REFERENCE[axis] for axis in axes} | change


def trial(name: str, cell: Mapping[str, int], seed: int, preset: Preset) -> dict[str, Any]:
    """One estimate and its bounds. A seed gives every cell the same points and signs."""
    n, dimension = cell["n"], cell["dimension"]
    rows, lags = REFERENCE["n"], REFERENCE["dimension"]
    x = np.random.default_rng(seed).standard_normal((rows, lags))[:n, :dimension]
    # Without biases, points and coordinates of zeros leave each supremum as it is. So one
    # compiled program serves every n and dimension.
    padded = np.pad(x, ((0, rows - n), (0, lags - dimension)))
    model, draws = tg.Linear(lags=lags, bias=False, weight_init="he"), preset.linear_draws
    if "width" in cell:
        model = tg.MLP(
            lags=lags, depth=cell.get("depth", 1), width=cell["width"], bias=False, weight_init="he"
        )
        draws = preset.draws
    search: dict[str, Any] = {"draws": draws, "steps": preset.steps, "restarts": preset.restarts}
    key = jax.random.key(seed)
    found = tg.rademacher(key, model, padded, norm=_NORMS[name], radius=1.0, **search)
    return {
        "class": name,
        **dict.fromkeys(REFERENCE, math.nan),
        **cell,
        "seed": seed,
        "estimate": float(found.value) * rows / n,
        "se": float(found.se) * rows / n,
        "label": found.label,
        **_bounds(name, cell, x),
    }


def _bounds(name: str, cell: Mapping[str, int], x: np.ndarray) -> dict[str, float]:
    squares, n = np.mean(x**2, axis=0), len(x)
    scale, neyshabur = math.sqrt(squares.sum()), math.nan
    if name == L2:
        bound = tg.bounds.rademacher_l2(1.0, n, scale=scale)
    elif name == L1:
        widest = math.sqrt(squares.max())
        bound = tg.bounds.rademacher_l1(1.0, n, dimension=len(squares), scale=widest)
    elif name == TWO_LAYER:
        bound = tg.bounds.rademacher_two_layer(1.0, 1.0, n, width=cell["width"], scale=scale)
    else:
        norms = [1.0] * (cell["depth"] + 1)
        bound = tg.bounds.rademacher_golowich(norms, n, scale=scale)
        neyshabur = tg.bounds.rademacher_neyshabur(norms, n, scale=scale)
    return {"bound": bound, "neyshabur": neyshabur}
