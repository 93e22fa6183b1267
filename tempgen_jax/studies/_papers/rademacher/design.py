"""`rademacher`: estimates of the complexity of four simple classes, beside their upper bounds."""

import functools
from collections.abc import Mapping
from typing import Any

import pandas as pd

from tempgen_jax.studies._framework.checkpoints import Keep
from tempgen_jax.studies._framework.study import MAIN, Design, Request, Study
from tempgen_jax.studies._papers.rademacher.findings import analyse
from tempgen_jax.studies._papers.rademacher.trial import REFERENCE, Preset, cells, trial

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

    def compute(_: Mapping[str, Any], keep: Keep) -> dict[str, pd.DataFrame]:
        runs = [(*cell, seed, preset) for cell in cells(preset) for seed in range(preset.seeds)]
        return {MAIN: pd.DataFrame(keep(run, functools.partial(trial, *run)) for run in runs)}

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


STUDY = Study(
    "rademacher",
    "The Rademacher complexity of linear classes and ReLU networks beside its upper bounds, as n, "
    "dimension, width and depth vary.",
    _design,
    analyse,
)
