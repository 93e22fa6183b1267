"""`rademacher`: estimates of the complexity of four simple classes, beside their upper bounds."""

import dataclasses
import itertools
import math
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import jax
import numpy as np
import pandas as pd

import tempgen_jax as tg
from tempgen_jax.reporting import Finding, show
from tempgen_jax.studies._study import MAIN, Analysis, Design, Record, Request, Study

L2, L1, TWO_LAYER, DEEP = "linear l2", "linear l1", "two-layer ReLU", "deep Frobenius"
_NORMS = {L2: "l2", L1: "l1", TWO_LAYER: "filter", DEEP: "frobenius"}
_AXES = {
    L2: ("n", "dimension"),
    L1: ("n", "dimension"),
    TWO_LAYER: ("n", "dimension", "width"),
    DEEP: ("n", "dimension", "width", "depth"),
}
REFERENCE = {"n": 256, "dimension": 32, "width": 16, "depth": 2}  # n and dimension: the largest
_LOWER = "The estimate comes from a search, so the true complexity may be higher."


class Preset(NamedTuple):
    """The size of a run. One axis varies at a time, with the others at `REFERENCE`."""

    axes: Mapping[str, tuple[int, ...]]
    seeds: int
    draws: int  # of signs, for a network
    linear_draws: int = 2048
    steps: int = 150
    restarts: int = 2


PRESETS = {
    "quick": Preset(
        {"n": (16, 64, 256), "dimension": (2, 8, 32), "width": (4, 16), "depth": (1, 2, 4)}, 4, 4
    ),
    "paper": Preset(
        {
            "n": (16, 32, 64, 128, 256),
            "dimension": (2, 4, 8, 16, 32),
            "width": (4, 16, 32),
            "depth": (1, 2, 4, 8),
        },
        5,
        6,
    ),
}


def _design(request: Request) -> Design:
    preset = PRESETS[request.preset]

    def compute(_: Mapping[str, Any]) -> dict[str, pd.DataFrame]:
        runs = itertools.product(cells(preset), range(preset.seeds))
        return {MAIN: pd.DataFrame(trial(*cell, seed, preset) for cell, seed in runs)}

    settings = {
        "preset": request.preset,
        "points": "independent standard normal vectors. Each seed draws new points and signs",
        "classes": "no biases, and every norm at most 1. Depth counts the hidden layers",
        **preset.axes,
        "while another varies": REFERENCE,
        "seeds": preset.seeds,
        "sign vectors a seed": f"{preset.linear_draws:,} for a linear class, {preset.draws} else",
        "search": f"the best of {preset.restarts} ascents of {preset.steps} steps",
    }
    return Design(compute=compute, context=REFERENCE, settings=settings)


def cells(preset: Preset) -> Iterator[tuple[str, dict[str, int]]]:
    """Each class at each of its settings, once."""
    for name, axes in _AXES.items():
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
    model, draws = tg.Linear(lags=lags), preset.linear_draws
    if "width" in cell:
        model = tg.MLP(lags=lags, depth=cell.get("depth", 1), width=cell["width"])
        draws = preset.draws
    search = {"draws": draws, "steps": preset.steps, "restarts": preset.restarts}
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


def _analyse(record: Record) -> Analysis:
    table = record.tables[MAIN]
    table = table.assign(
        share=table["estimate"] / table[["bound", "neyshabur"]].min(axis=1),
        relative=table["estimate"] / table["bound"],
    )
    slices = {
        (name, axis): _along(table, name, axis, record.context)
        for name, axes in _AXES.items()
        for axis in axes
    }
    fallen = {
        (name, axis): f"The {name} estimate falls with {axis}, though the class only grows. The "
        "search fell short."
        for (name, axis), part in slices.items()
        if axis in ("width", "depth") and _exponent(part, axis).high < 0
    }
    rates = pd.DataFrame(
        {"class": name, "axis": axis}
        | {column: _exponent(part, axis, column) for column in ("estimate", "bound", "neyshabur")}
        for (name, axis), part in slices.items()
    ).rename(columns={"neyshabur": "Neyshabur"})
    shares = {name: _shares(table, name) for name in _AXES}
    spans = [f"{name}, {x[0].value:.1%} to {x[-1].value:.1%}" for name, x in shares.items()]
    return Analysis(
        "How tight are the bounds on Rademacher complexity?",
        f"Each estimate as a share of its smallest bound, over all settings: {'; '.join(spans)}. "
        "For linear classes the supremum is exact. For networks it is a lower estimate, so part "
        "of the distance to the bound may be the search's.",
        list(_findings(shares, slices, fallen)),
        list(fallen.values()),
        {
            f"{name.replace(' ', '-').lower()}-{axis}": _figure(name, axis, part)
            for (name, axis), part in slices.items()
        },
        {"Fitted exponents": rates, "Each estimate beside its bounds": _estimates(table)},
    )


def _along(table: Any, name: str, axis: str, reference: Mapping[str, int]) -> Any:
    others = [other for other in _AXES[name] if other != axis]
    held = (table[others] == [reference[other] for other in others]).all(axis=1)
    return table[held & (table["class"] == name)]


def _exponent(part: Any, axis: str, column: str = "estimate") -> tg.stats.Estimate:
    return tg.power_law(axis, column, part).exponent


def _shares(table: Any, name: str) -> list[tg.stats.Estimate]:
    """The estimate over the smallest bound in each cell, lowest first."""
    groups = table[table["class"] == name].groupby(list(_AXES[name]))["share"]
    return sorted((tg.stats.mean(group) for _, group in groups), key=lambda x: x.value)


def _findings(shares: Any, slices: Any, fallen: Mapping[Any, str]) -> Iterator[Finding]:
    def rate(claim: str, name: str, axis: str, column: str = "estimate", **claimed: Any) -> Finding:
        what = "the estimate" if column == "estimate" else "the estimate over Golowich's bound"
        return Finding(
            claim,
            _exponent(slices[name, axis], axis, column),
            note=f"The exponent of {axis} in {what}. {lower[name]}".strip(),
            withheld=fallen.get((name, axis), ""),
            **claimed,
        )

    lower = {name: _LOWER if "width" in axes else "" for name, axes in _AXES.items()}
    for name in _AXES:
        yield Finding(
            f"The {name} estimate stays below its bound.",
            shares[name][-1],
            expected="below",
            no_effect=1.0,
            note=f"Estimate over smallest bound, where that is highest. {lower[name]}".strip(),
        )
    yield Finding(
        "The linear l2 estimate is above 1/sqrt(2) of its bound, as Khinchine's inequality says.",
        shares[L2][0],
        expected="above",
        no_effect=math.sqrt(0.5),
        note="Estimate over bound, where that is lowest.",
    )
    for name in _AXES:
        yield rate(f"The {name} estimate falls as n^-1/2.", name, "n", published=-0.5)
    claim = "The linear l1 estimate grows more slowly than the root of the dimension."
    yield rate(claim, L1, "dimension", expected="below", no_effect=0.5)
    claim = "The two-layer ReLU estimate grows as the root of the width."
    found = rate(claim, TWO_LAYER, "width", published=0.5)
    exact = "The true exponent is 1/2, since each unit can copy the best. This tests the search."
    yield dataclasses.replace(found, note=f"{found.note} {exact}")
    claim = "The deep Frobenius estimate grows with depth more slowly than Golowich's bound."
    yield rate(claim, DEEP, "depth", "relative", expected="below")


def _estimates(table: Any) -> pd.DataFrame:
    groups = table.groupby(["class", *REFERENCE], dropna=False, sort=False)
    return pd.DataFrame(
        dict(zip(["class", *REFERENCE], cell, strict=True))
        | {
            "estimate": (found := tg.stats.mean(group["estimate"])),
            "se": found.se,
            "label": group["label"].iloc[0],
            "bound": group["bound"].mean(),
            "Neyshabur": group["neyshabur"].mean(),
        }
        for cell, group in groups
    )


def _figure(name: str, axis: str, part: Any) -> tuple[Any, str]:
    titles = {"estimate": f"estimate ({part['label'].iloc[0]})", "bound": "upper bound"}
    if name == DEEP:
        titles |= {"bound": "upper bound, Golowich", "neyshabur": "upper bound, Neyshabur"}
    long = part.rename(columns=titles).melt([axis, "seed"], list(titles.values()), "curve")
    ax = tg.plot.figure()
    ax.set_xscale("log")
    tg.plot.curves(long, axis, "value", by="curve", log=True, ax=ax)
    ax.set_ylabel("complexity (mean, 95% interval)")
    held = {other: int(part[other].iloc[0]) for other in _AXES[name] if other != axis}
    return ax, f"The {name} class as {axis} varies, at {show(held)}."


STUDY = Study(
    "rademacher",
    "The Rademacher complexity of linear classes and ReLU networks beside its upper bounds, as n, "
    "dimension, width and depth vary.",
    _design,
    _analyse,
)
