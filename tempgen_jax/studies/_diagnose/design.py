"""`diagnose`: `tg.diagnose` of a default TCN on one recording, sized from its data."""

import dataclasses
import json
from collections.abc import Mapping
from typing import Any

import pandas as pd

import tempgen_jax as tg
from tempgen_jax import sweeps
from tempgen_jax.caveats import Cause, Caveat
from tempgen_jax.data import roles
from tempgen_jax.studies._diagnose.findings import DIAGNOSIS, analyse
from tempgen_jax.studies._framework.recordings import (
    is_typical,
    preprocessed_by,
    read_one,
    with_test_room,
)
from tempgen_jax.studies._framework.study import MAIN, Design, Request, Study, Sweep

_SEEDS = {"quick": 3, "paper": 5}
_QUICK_STEPS = 2000  # at most
_FEW_PASSES = 5  # over the training targets, below which steps limit the model, and data does not
_WINDOWS = 4  # that the test targets must span, to leave some beside a purged block


def design(request: Request) -> Design:
    """One sweep, whose details hold the answers."""
    series, leads = read_one(request, "diagnose")[0], request.horizon or 1
    if "test_fraction" not in request.read:
        series = with_test_room(series, leads)
    used, horizon = roles(series), range(1, leads + 1) if leads > 1 else 1
    model, split = _sized(series, horizon, leads)
    training = tg.Training(horizon=horizon, loss="cross_entropy" if used.classes else "squared")
    warnings = list(series.warnings)
    if request.preset == "quick" and training.steps_for(split.n_train) > _QUICK_STEPS:
        training = dataclasses.replace(training, steps=_QUICK_STEPS)
        if (passes := _QUICK_STEPS * training.chunk / split.n_train) < _FEW_PASSES:
            text = (
                f"The model makes only {passes:.2g} passes over its training rows, too few to "
                "overfit or to use more data. --preset paper makes 20, and takes longer."
            )
            warnings.append(Caveat(text, Cause.PARTIAL_STUDY, passes=passes))
    arguments = sweeps.diagnosis_sweep(series, model, training, _SEEDS[request.preset])
    names = [series.names[used.columns[at]] for at in used.targets or range(used.inputs)]
    steps = preprocessed_by(series)
    settings = {
        "preset": request.preset,
        "recording": f"{', '.join(names)} in {series.origin}: {len(series.values):,} rows, of "
        f"which the last {series.test_fraction:.0%} test. {' '.join(series.notes)}{steps}",
        "leads": list(range(1, leads + 1)),
        "model": f"tg.TCN(depth={model.depth}), which reads {model.receptive_field} steps",
        "training": f"the defaults, with early stopping and the {training.loss} loss"
        + f", for {_QUICK_STEPS:,} steps" * bool(training.steps),
        "seeds": _SEEDS[request.preset],
    }
    return Design(
        {MAIN: Sweep(**arguments)},
        details=_details,
        context={"origin": series.origin, "leads": leads, "names": names},
        settings=settings,
        warnings=warnings,
        judges_models=True,
        flags=request.flags(),
    )


def _sized(series: Any, horizon: Any, leads: int) -> tuple[Any, Any]:
    """The default TCN, or the deepest that leaves most targets; and its split."""
    bare = tg.split(series, 1, horizon)
    for depth in range(tg.TCN.depth, 1, -1):
        model = tg.TCN(depth=depth)
        split = tg.split(series, model.receptive_field, horizon)
        least = max(bare.n_test / 2, _WINDOWS * (model.receptive_field + leads))
        if is_typical(split, bare.n_train) and split.n_test >= least:
            return model, split
    return tg.TCN(depth=1), bare


def _details(results: Mapping[str, Any], _: Mapping[str, Any]) -> dict[str, pd.DataFrame]:
    found = sweeps.explain(results[MAIN])
    return {DIAGNOSIS: pd.DataFrame({"json": [json.dumps(found._to_json())]})}


STUDY = Study(
    "diagnose",
    "Why is a TCN's test loss above its training loss on your recording (--data)? Would more data "
    "or a longer window help?",
    design,
    analyse,
    takes_data=True,
    options=("horizon",),
)
