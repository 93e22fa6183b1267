"""The entry point of a diagnosis."""

import dataclasses
import os
import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from numpy.typing import ArrayLike

from tempgen_jax import _checks
from tempgen_jax.data import Series
from tempgen_jax.errors import SettingsError, TempgenWarning
from tempgen_jax.models import TCN, ModelLike, as_model, is_solved
from tempgen_jax.processes import Process
from tempgen_jax.sweeps._design.grid import seed_list
from tempgen_jax.sweeps._diagnosis.diagnosis import Diagnosis
from tempgen_jax.sweeps._diagnosis.explain import explain
from tempgen_jax.sweeps._diagnosis.fits import ARMS, QUESTIONS, Question, fits
from tempgen_jax.sweeps._engine.planner import Layout
from tempgen_jax.sweeps._machines import hosts
from tempgen_jax.sweeps._store.folder import MANIFEST, as_folder
from tempgen_jax.sweeps._store.manifest import read_manifest
from tempgen_jax.sweeps._sweep import sweep
from tempgen_jax.training import Training


def diagnose(
    series: Series | ArrayLike,
    model: ModelLike | None = None,
    training: Training | None = None,
    seeds: int | Iterable[int] = 3,
    *,
    ask: Question | Sequence[Question] = QUESTIONS,
    confidence: float = 0.95,
    store: str | os.PathLike[str] | None = None,
    layout: Layout = "auto",
    progress: bool | None = None,
    same_code: bool = False,
) -> Diagnosis:
    """Why is the test loss above the training loss, and would more data or a longer window help?

    It splits the gap into overfitting, a harder or easier period, and a relation that has changed,
    and names a cause only if its interval shows it. All fits have the same settings and are one
    sweep, of up to 33 for each seed. Some train on test rows, so use none of them as your model.

    Args:
        series: A recording or a panel. An array is read as `tg.Series` reads it.
        model: Any that `sweep` takes. The default is `tg.TCN()`.
        training: How to train it.
        seeds: As in `sweep`, as are the last four keywords. A solved model needs only the first.
            A `store` that holds another sweep is left as it is, and gets a subfolder "diagnosis".
        ask: Which tables to make: "parts" takes 15 more fits, "more_data" 11 and "windows" 6.
        confidence: The coverage of each interval.

    Example:
        >>> import jax
        >>> import numpy as np
        >>> import tempgen_jax as tg
        >>> x = np.array(tg.AR1(rho=0.8).sample(jax.random.key(0), 5000))
        >>> x[4000:] *= 1.5  # in the test period
        >>> print(tg.diagnose(x, tg.Ridge(8), ask="parts").summary)  # doctest: +ELLIPSIS
        The test loss is 2... times the training loss because of a harder test period.
    """
    confidence = _checks.probability("confidence", confidence)
    arguments = diagnosis_sweep(series, model, training, seeds, ask)
    if (given := store) is not None:
        store = hosts.from_leader(lambda: str(_own_folder(as_folder(given))))
    options = {"store": store, "layout": layout, "progress": progress, "same_code": same_code}
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", TempgenWarning)
        results = sweep(**arguments, **options)
    # Of several hosts, only the leader has the store.
    found = Diagnosis._from_json(hosts.from_leader(lambda: explain(results, confidence)._to_json()))
    for one in caught:  # the faults of the smaller fits are no news
        if str(one.message) not in results.warnings:
            warnings.warn_explicit(one.message, one.category, one.filename, one.lineno)
    for text in found.warnings:
        warnings.warn(text, TempgenWarning, stacklevel=2)
    return dataclasses.replace(found, results=results)


def _own_folder(folder: Path) -> Path:
    """A user's own sweep must not gain arms that trained on its test rows."""
    cells = read_manifest(folder / MANIFEST)["cells"] if (folder / MANIFEST).exists() else []
    taken = any(cell["labels"].get("arm") not in ARMS for cell in cells)
    return folder / "diagnosis" if taken else folder


def diagnosis_sweep(
    series: Any, model: Any, training: Any, seeds: Any, ask: Any = QUESTIONS
) -> dict[str, Any]:
    """The arguments of the sweep that `explain` reads."""
    if isinstance(series, Process):
        raise SettingsError(
            "diagnose explains the gap on one recording, and a process is none. Draw one, as in "
            "process.sample(jax.random.key(0), 5000)."
        )
    series = series if isinstance(series, Series) else Series(series)
    model = TCN() if model is None else as_model(model)
    asked: Any = [_checks.choice("ask", x, QUESTIONS) for x in _checks.several("ask", ask)]
    return {
        "source": series,
        "model": model,
        "training": training,
        "over": fits(series, model, training, asked),
        "seeds": seed_list(seeds)[: 1 if is_solved(model) else None],
    }
