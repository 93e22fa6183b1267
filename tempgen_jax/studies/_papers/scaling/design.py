"""`scaling`: the AR(1) grids of Gahtan and Bronstein (arXiv 2508.06066), and one at equal steps."""

import dataclasses
from collections.abc import Mapping
from typing import Any, NamedTuple

import tempgen_jax as tg
from tempgen_jax.caveats import Cause, Caveat
from tempgen_jax.studies._framework import recipes
from tempgen_jax.studies._framework.study import Design, Request, Study, Sweep
from tempgen_jax.studies._papers.scaling.findings import analyse
from tempgen_jax.studies._papers.scaling.trials import (
    FIXED,
    GRIDS,
    MATCHED,
    SIZE,
    STEPS,
    with_unit_bound,
)


class Preset(NamedTuple):
    """The size of a run. The defaults are the paper's."""

    rhos: tuple[float, ...] = (0.2, 0.4, 0.6, 0.8)
    depths: tuple[int, ...] = (2, 4, 6, 8)
    n_effs: tuple[int, ...] = (500, 1000, 2000, 4000, 8000, 16000)
    sizes: tuple[int, ...] = (512, 1024, 2048, 4096, 8192, 16384)
    seeds: int = 3
    fixed_seeds: int = 10


PRESETS = {
    "quick": Preset((0.2, 0.6, 0.8), (2, 4), (500, 1000, 2000), (1024, 4096, 16384), 3, 3),
    "paper": Preset(),
}
_EPOCHS, _EQUAL_STEPS = 100, 1000


def design(request: Request) -> Design:
    """Three sweeps, since their seeds differ."""
    preset, recipe = PRESETS[request.preset], request.recipe
    model, training = (
        recipe.model(recipes.NETWORK),
        recipe.training(dataclasses.replace(recipes.TRAINING, epochs=_EPOCHS)),
    )
    rhos, n_effs, sizes = list(preset.rhos), list(preset.n_effs), list(preset.sizes)
    ends = [rhos[0], rhos[-1]]

    def sweep(name: str, seeds: int, rhos: list[float], sizes: list[int], **more: int) -> Sweep:
        over = [
            {"arm": GRIDS[name], "rho": rho, SIZE[name]: size, **more, "depth": list(preset.depths)}
            | recipe.validation(size if name == FIXED else round(size * float(tg.AR1(rho).tau)))
            for rho in rhos
            for size in sizes
        ]
        return Sweep(tg.AR1(), model, training, over, seeds)

    def compute(results: Mapping[str, Any], _: Any) -> dict[str, Any]:
        return {name: with_unit_bound(results[name].table, model.kernel_size) for name in sweeps}

    sweeps = {
        MATCHED: sweep(MATCHED, preset.seeds, rhos, n_effs),
        FIXED: sweep(FIXED, preset.fixed_seeds, rhos, sizes),
        STEPS: sweep(STEPS, preset.seeds, ends, n_effs, steps=_EQUAL_STEPS),
    }
    settings = {
        "preset": request.preset,
        "process": "AR(1) of unit variance, predicted one step ahead",
        "rho": rhos,
        "depths": list(preset.depths),
        "N_eff": n_effs,
        "N": sizes,
        "seeds": f"{preset.seeds}, and {preset.fixed_seeds} at fixed N",
        "model": f"TCN of width {model.width}, kernel {model.kernel_size}, no biases or skips",
        "training": f"Adam at {training.learning_rate}, {_EPOCHS} epochs in steps of "
        f"{training.chunk} targets, with no regularisation",
        "recipe": recipe.describe(),
        "equal steps": f"{_EQUAL_STEPS:,} steps at every N_eff, for rho {ends[0]} and {ends[1]}",
        "test": f"{training.test_size:,} targets from an independent path",
        "not published, so ours": "the scale of the process, width, dilations, optimiser, epochs, "
        "batch size and test set",
    }
    warnings = []
    if preset != Preset():
        text = (
            "This run covers only a part of the paper's grids. Its slopes need not be those of "
            "the whole, which --preset paper runs."
        )
        warnings.append(Caveat(text, Cause.PARTIAL_STUDY, preset=request.preset))
    context = {"kernel_size": model.kernel_size}
    return Design(sweeps, compute, context, settings, warnings, judges_models=True)


STUDY = Study(
    "scaling",
    "How the gap, its bound and the weight norms of a TCN scale with N_eff, N and depth on AR(1), "
    "and which measure predicts the gap.",
    design,
    analyse,
    takes_recipe=True,
)
