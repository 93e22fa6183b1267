"""`certificates`: every bound beside the true risk, as the length and the dependence vary."""

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any

import pandas as pd

from tempgen_jax.studies._framework.checkpoints import Keep
from tempgen_jax.studies._framework.study import MAIN, Design, Request, Study
from tempgen_jax.studies._papers.certificates import trial
from tempgen_jax.studies._papers.certificates.findings import analyse


@dataclasses.dataclass(frozen=True)
class Preset:
    """The size of the study. rho, n and the depth vary one at a time from the reference."""

    seeds: int
    rhos: tuple[float, ...]
    lengths: tuple[int, ...]
    depths: tuple[int, ...] = ()
    rho: float = 0.8
    n: int = 20_000


PRESETS = {
    "quick": Preset(6, (0.5, 0.95), (5000, 80_000), (6,)),
    "paper": Preset(8, (0.2, 0.5, 0.95, 0.99), (5000, 80_000), (1, 2, 4, 6, 8)),
}


def _design(request: Request) -> Design:
    preset = PRESETS[request.preset]
    cells = [(preset.rho, preset.n), *((preset.rho, n) for n in preset.lengths)]
    cells = sorted([*cells, *((rho, preset.n) for rho in preset.rhos)])
    sizes = trial.Sizes(max(n for _, n in cells))

    def compute(_: Mapping[str, Any], keep: Keep) -> dict[str, pd.DataFrame]:
        settings = [(*cell, trial.MODEL.depth) for cell in cells]
        settings += [(preset.rho, preset.n, depth) for depth in preset.depths]
        runs = [(*each, seed, sizes) for each in settings for seed in range(preset.seeds)]
        found = (keep(run, functools.partial(trial.trial, *run)) for run in runs)
        return {MAIN: pd.DataFrame([row for rows in found for row in rows])}

    training, depths = trial.TRAINING, sorted({trial.MODEL.depth, *preset.depths})
    settings = {
        "preset": request.preset,
        "process": "AR(1) with variance 1, and its known mixing",
        "rho and n": "; ".join(f"{rho} and {n:,}" for rho, n in cells),
        "seeds": preset.seeds,
        "model": f"TCN of depth {trial.MODEL.depth}, kernel {trial.MODEL.kernel_size} and width "
        f"{trial.MODEL.width}",
        "loss": f"min(1, err^2 / 4), with delta {trial.DELTA} for each bound",
        "training": f"{training.steps} steps of Adam from {training.learning_rate} on a cosine, "
        f"with weight decay {training.weight_decay}",
        "split": f"The first {trial.SHARE:.0%} of the points train the held-out model, which is "
        f"also the mean of the prior (scale {trial.PRIOR_SCALE}). The rest are held out.",
        "capacity bounds": "on a model trained on all points with no weight decay, and a penalty "
        f"of {trial.PENALISED.norm_penalty} times its path norm",
        "online learner": f"gradient steps of {trial.ONLINE_RATE}, at the best delay",
        "monitor": "one-sided, on every held-out loss of the held-out model",
        "martingale bound": "with no prefix and default settings, beside the paper's bound, both "
        f"from the identity start and at depths {', '.join(map(str, depths))}",
        "true risk": f"{sizes.segments * sizes.targets:,} targets of an independent path; "
        "for the online learner, one of them for each iterate",
    }
    return Design(compute=compute, context={"rho": preset.rho, "n": preset.n}, settings=settings)


STUDY = Study(
    "certificates",
    "What can be guaranteed about a TCN? Held-out, PAC-Bayes, martingale, online and capacity "
    "bounds and the monitor beside the true risk, as n, rho and the depth vary.",
    _design,
    analyse,
)
