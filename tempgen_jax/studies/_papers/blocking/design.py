"""`blocking`: how long must the delay between anchors be? Nothing is trained.

Gahtan and Bronstein (arXiv 2508.06066) keep one anchor in every d + 1 points, with
d = ceil(ln N / c0). That ignores the model's window: the losses at two anchors read overlapping
rows unless the anchors are more than a window apart.
"""

import math
from typing import Any

import pandas as pd

import tempgen_jax as tg
from tempgen_jax._windows import reach_of
from tempgen_jax.reporting import show
from tempgen_jax.studies._framework.checkpoints import Keep
from tempgen_jax.studies._framework.study import MAIN, Design, Request, Study
from tempgen_jax.studies._papers.blocking.findings import analyse
from tempgen_jax.studies._papers.blocking.trial import DELTA, delays, misses

N, RATE = 16_384, 0.5
DEPTHS = (2, 4, 6, 8)
PATHS = {"quick": 1000, "paper": 10_000}


def _design(request: Request) -> Design:
    process, paths = tg.AR1(math.exp(-RATE)), PATHS[request.preset]
    fields = [
        tg.TCN(depth=depth, kernel_size=5, dilation_base=2).receptive_field for depth in DEPTHS
    ]
    reaches = [0, *(reach_of(field, 1) for field in fields)]

    def compute(_: Any, keep: Keep) -> dict[str, pd.DataFrame]:
        table = pd.DataFrame(keep("delays", lambda: delays(process, N, reaches).to_dict("list")))
        return {MAIN: table.assign(paths=paths, misses=misses(process, N, table, paths, keep))}

    settings = {
        "preset": request.preset,
        "from the paper": f"N = {N:,}, c0 = {RATE}, depths {show(DEPTHS)}, kernel 5",
        "chosen by us": "The paper does not give the settings below.",
        "process": f"AR(1) with rho = exp(-c0) = {process.rho:.4f}",
        "windows": f"{show(reaches)}: none, then each depth with dilations 1, 2, 4, ...",
        "bound": f"Hoeffding's, one-sided, on the anchors, at delta = {DELTA}",
        "loss": "1 if the values of a window have a positive sum, so the true risk is 1/2",
        "paths": paths,
    }
    return Design(compute=compute, context={"rho": process.rho, "n": N}, settings=settings)


STUDY = Study(
    "blocking",
    "How long must the delay between anchors be? The paper's delay beside the best one, with and "
    "without the model's window. No training.",
    _design,
    analyse,
)
