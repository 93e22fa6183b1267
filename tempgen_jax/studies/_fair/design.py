"""`fair`: does dependence shrink the gap, once series are compared at the same N_eff?

Gahtan and Bronstein (arXiv 2508.06066) report a 76% smaller absolute gap at rho 0.8 than at 0.2.
Matching N_eff also gives rho 0.8 more rows, more steps and less noise. Each control removes one
of these, and the last removes all three. `ar2.py` asks the same of AR(2), and
`recording.py` of one recording.
"""

import dataclasses

import tempgen_jax as tg
from tempgen_jax.studies._fair import ar2, recording
from tempgen_jax.studies._fair.arms import ALL_EQUAL, STRONG, WEAK
from tempgen_jax.studies._fair.findings import analyse
from tempgen_jax.studies._framework.stretches import EQUAL_N, MATCHED
from tempgen_jax.studies._framework.study import (
    MAIN,
    Design,
    Request,
    Study,
    Sweep,
)


@dataclasses.dataclass(frozen=True)
class Preset:
    """The size of the study. AR(2) and a recording have their own counts of seeds."""

    depths: tuple[int, ...]
    seeds: int
    n_eff: int = 2000
    epochs: int = 20
    recording_steps: int = 1000
    recording_seeds: int = 12
    width: int = 32
    test_size: int = 100_000
    ar2_seeds: int = 8


PRESETS = {
    "quick": Preset(depths=(2, 4), seeds=24),
    "paper": Preset(depths=(2, 4, 6, 8), seeds=16, recording_seeds=20, ar2_seeds=16),
}


def _design(request: Request) -> Design:
    preset = PRESETS[request.preset]
    model = tg.TCN(width=preset.width, kernel_size=5)
    if request.data or request.columns or request.read:
        return recording.design(request, model, preset)
    training = tg.Training(epochs=preset.epochs, test_size=preset.test_size)
    few, many = (round(preset.n_eff * float(tg.AR1(rho).tau)) for rho in (WEAK, STRONG))
    steps = preset.epochs * -(-many // (training.batch * training.chunk))
    arms = {
        MATCHED: {"n_eff": preset.n_eff},
        "equal steps": {"n_eff": preset.n_eff, "steps": steps},
        "equal noise": {"n_eff": preset.n_eff, "scale": "innovation"},
        EQUAL_N: {"n": few},
        ALL_EQUAL: {"n": few, "scale": "innovation"},
    }
    shared = {"rho": [WEAK, STRONG], "depth": list(preset.depths), "scale": "marginal"}
    over = [{"arm": arm, **shared, **axes} for arm, axes in arms.items()]
    ar2_size = preset.depths[:2], preset.ar2_seeds
    sweeps = {
        MAIN: Sweep(tg.AR1(), model, training, over, preset.seeds),
        ar2.NAME: ar2.sweep(model, training, preset.n_eff, *ar2_size),
    }
    settings = {
        "preset": request.preset,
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
    return Design(sweeps, ar2.measure, settings=settings)


STUDY = Study(
    "fair",
    "Does dependence shrink the gap? The comparison at matched N_eff, with controls for rows, "
    "steps and noise. With --data, on a recording.",
    _design,
    analyse,
    takes_data=True,
)
