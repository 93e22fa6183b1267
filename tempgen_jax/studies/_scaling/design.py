"""`scaling`: the AR(1) grids of Gahtan and Bronstein (arXiv 2508.06066), and one at equal steps."""

from typing import Any, NamedTuple

import tempgen_jax as tg
from tempgen_jax.studies._framework.study import Design, Request, Study, Sweep
from tempgen_jax.studies._scaling.claims import FIXED, MATCHED, STEPS
from tempgen_jax.studies._scaling.findings import analyse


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
    preset = PRESETS[request.preset]
    source, model, training = tg.AR1(), tg.TCN(), tg.Training(epochs=_EPOCHS)
    rhos, n_effs, sizes = list(preset.rhos), list(preset.n_effs), list(preset.sizes)
    ends = [rhos[0], rhos[-1]]

    def sweep(arm: str, seeds: int, **axes: Any) -> Sweep:
        over = {"arm": [arm], **axes, "depth": list(preset.depths)}
        return Sweep(source, model, training, over, seeds)

    sweeps = {
        MATCHED: sweep("matched N_eff", preset.seeds, rho=rhos, n_eff=n_effs),
        FIXED: sweep("fixed N", preset.fixed_seeds, rho=rhos, n=sizes),
        STEPS: sweep("equal steps", preset.seeds, rho=ends, n_eff=n_effs, steps=[_EQUAL_STEPS]),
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
        f"{training.chunk} targets, with no regularisation or early stopping",
        "equal steps": f"{_EQUAL_STEPS:,} steps at every N_eff, for rho {ends[0]} and {ends[1]}",
        "test": f"{training.test_size:,} targets from an independent path",
        "not published, so ours": "the scale of the process, width, dilations, optimiser, epochs, "
        "batch size and test set",
    }
    warnings = []
    if preset != Preset():
        warnings.append(
            "This is a part of the paper's grids, and its slopes need not be those of the whole. "
            "For all of them, use --preset paper."
        )
    context = {"kernel_size": model.kernel_size}
    return Design(sweeps, context=context, settings=settings, warnings=warnings)


STUDY = Study(
    "scaling",
    "How the gap, its bound and the weight norms of a TCN scale with N_eff, N and depth on AR(1), "
    "and which measure predicts the gap.",
    design,
    analyse,
)
