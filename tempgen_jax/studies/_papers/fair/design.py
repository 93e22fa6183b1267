"""`fair`: does dependence shrink the gap, once series are compared at the same N_eff?

Gahtan and Bronstein (arXiv 2508.06066, version 1) report a 76% smaller absolute gap at rho 0.8 than
at 0.2. Matching N_eff also gives rho 0.8 more rows, more steps and less noise. Each control removes
one of these, and the last removes all three. `ar2.py` asks the same of AR(2), `noises.py` of
clustered noise, and `recording.py` of one recording.
"""

import dataclasses

import tempgen_jax as tg
from tempgen_jax.studies._framework import recipes
from tempgen_jax.studies._framework.recordings import EQUAL_N, MATCHED
from tempgen_jax.studies._framework.study import MAIN, Design, Request, Study, Sweep
from tempgen_jax.studies._papers.fair import ar2, noises, recording
from tempgen_jax.studies._papers.fair.arms import ALL_EQUAL, STRONG, WEAK, grids
from tempgen_jax.studies._papers.fair.findings import analyse


@dataclasses.dataclass(frozen=True)
class Preset:
    """The size of the study. The further parts and a recording have their own counts of seeds."""

    depths: tuple[int, ...]
    seeds: int
    n_eff: int = 2000
    epochs: int = 20
    recording_steps: int = 1000
    recording_seeds: int = 12
    width: int = 32
    test_size: int = 100_000
    ar2_seeds: int = 8
    noise_depths: int = 1  # how many of `depths`
    noise_seeds: int = 12


PRESETS = {
    "quick": Preset(depths=(2, 4), seeds=24),
    "paper": Preset(
        (2, 4, 6, 8), 16, recording_seeds=20, ar2_seeds=16, noise_depths=2, noise_seeds=32
    ),
}


def _design(request: Request) -> Design:
    preset = PRESETS[request.preset]
    model = dataclasses.replace(recipes.NETWORK, width=preset.width, kernel_size=5)
    if request.data or request.columns or request.read:
        return recording.design(request, model, preset)
    recipe, training = (
        request.recipe,
        dataclasses.replace(recipes.TRAINING, epochs=preset.epochs, test_size=preset.test_size),
    )
    model, training = recipe.model(model), recipe.training(training)
    sides = [({"rho": rho}, float(tg.AR1(rho).tau)) for rho in (WEAK, STRONG)]
    few, many = (round(preset.n_eff * tau) for _, tau in sides)
    steps = preset.epochs * -(-many // (training.batch * training.chunk))
    arms = {
        MATCHED: {"n_eff": preset.n_eff},
        "equal steps": {"n_eff": preset.n_eff, "steps": steps},
        "equal noise": {"n_eff": preset.n_eff, "scale": "innovation"},
        EQUAL_N: {"n": few},
        ALL_EQUAL: {"n": few, "scale": "innovation"},
    }
    over = grids(arms, sides, recipe, depth=list(preset.depths), scale="marginal")
    ar2_size = preset.depths[:2], preset.ar2_seeds
    sweeps = {
        MAIN: Sweep(tg.AR1(), model, training, over, preset.seeds),
        ar2.NAME: ar2.sweep(model, training, recipe, preset.n_eff, *ar2_size),
    }
    settings = {
        "preset": request.preset,
        "recipe": recipe.describe(),
        "from the paper": f"AR(1), rho {WEAK} and {STRONG}, N_eff {preset.n_eff:,}, kernel 5",
        "depths": preset.depths,
        "seeds": f"{preset.seeds} (the paper has 3)",
        "chosen by us": "The paper does not give the scale, the model or the training below.",
        "scale": "The series has variance 1. Where noise is equal, the noise has variance 1.",
        "model": f"TCN of width {preset.width}, dilations 1, 2, 4, ..., no biases or skips",
        "training": f"Adam at {training.learning_rate}, {training.chunk} targets a step, "
        f"{preset.epochs} epochs; {steps:,} steps in the arm with equal steps",
        "test": f"{preset.test_size:,} targets of an independent path",
        "AR(2)": ar2.describe(*ar2_size),
    }
    if recipe.validates:  # plain networks would not learn enough to say anything more
        size = preset.depths[: preset.noise_depths], preset.noise_seeds
        sweeps[noises.NAME] = noises.sweep(model, training, recipe, preset.n_eff, *size)
        settings["other noises"] = noises.describe(*size)
    return Design(sweeps, ar2.measure, settings=settings)


STUDY = Study(
    "fair",
    "Does dependence shrink the gap? The comparison at matched N_eff, with controls for rows, "
    "steps and noise. With --data, on a recording.",
    _design,
    analyse,
    takes_data=True,
    takes_recipe=True,
)
