"""The entry point of hyperparameter tuning."""

import dataclasses
import math
import os
from collections.abc import Iterable, Sequence
from typing import Any

from tempgen_jax import _checks
from tempgen_jax.data import Series
from tempgen_jax.errors import SettingsError
from tempgen_jax.models import ModelLike
from tempgen_jax.sweeps._choice import check_choice
from tempgen_jax.sweeps._design.cells import Cell, Experiment, resolve
from tempgen_jax.sweeps._design.grid import Grid, Source, expand, seed_list
from tempgen_jax.sweeps._design.sources import PROCESS_CONTEXT
from tempgen_jax.sweeps._engine.lanes import Extras
from tempgen_jax.sweeps._engine.planner import Layout
from tempgen_jax.sweeps._engine.progress import Progress
from tempgen_jax.sweeps._machines import hosts
from tempgen_jax.sweeps._measures.named import MeasuresLike, as_measures
from tempgen_jax.sweeps._sweep import sweeping
from tempgen_jax.sweeps._tuning import race, space
from tempgen_jax.sweeps._tuning.tuned import Tuned
from tempgen_jax.training import MetricsLike, Training, as_training

_WITH_A_RANGE = 24  # settings for each model, where there is no budget
_PER_SECOND, _MOST = 8, 10_000  # settings that are made ready for each model


def tune(
    source: Source,
    model: ModelLike,
    training: Training | None,
    over: Grid | Sequence[Grid],
    seeds: int | Iterable[int] = 3,
    trials: int | None = None,
    seconds: float | None = None,
    *,
    store: str | os.PathLike[str] | None = None,
    layout: Layout = "auto",
    progress: bool | None = None,
    metrics: MetricsLike | None = None,
    measures: MeasuresLike | None = None,
    same_code: bool = False,
) -> Tuned:
    """Find the hyperparameters with the lowest validation loss, by successive halving.

    Every setting runs 3/8 of its steps on the first seed, and the best quarter go on to 3/4. The
    best twelfth, or at least two, run to the end on all seeds. Only those are tested, and no choice
    sees a test loss. With several models, each has its own race and an equal share of the budget.

    Args:
        source: As in `sweep`, as are `model`, `training`, `seeds` and the keywords. Unless it gives
            a `context`, all settings share the longest that any may need.
        model: The model, unless `over` has several.
        training: How to train, or None for the defaults.
        over: As in `sweep`, but a tuple `(low, high)` is a range. It has whole numbers if both ends
            are, and a log scale if they are positive and differ tenfold.
        seeds: The same for every setting. A finalist's loss is the mean over them.
        trials: The most trials to start, of which a setting may take one for each seed. The result
            is repeatable. The default is every setting of a list, or 24 with a range.
        seconds: About how long to take, with compiling. Two settings of each model always finish.
        store: A folder that keeps finished trials and checkpoints. Run again to resume.

    Example:
        >>> import tempgen_jax as tg
        >>> over = {"learning_rate": (1e-5, 1e-2), "n": 2000}
        >>> training = tg.Training(steps=90)
        >>> tuned = tg.tune(tg.AR1(rho=0.8), tg.TCN(depth=1), training, over, trials=24)
        >>> tuned.settings["learning_rate"] > 1e-3, len(tuned.chosen.table)
        (True, 3)
    """
    started, listed, spaces = race.now(), seed_list(seeds), space.spaces(over)
    seconds = None if seconds is None else _checks.real("seconds", seconds, above=0, at_most=1e9)
    points = [space.points(x, _most(x, len(listed), len(spaces), trials, seconds)) for x in spaces]
    training = _with_context(source, model, as_training(training), spaces)
    experiment = resolve(source, model, training, sum(points, []), listed, metrics)  # noqa: RUF017
    _check(experiment)
    extras = Extras(
        weights=True,
        losses=True,
        rademacher=False,
        checkpoints=store is not None,
        measures=as_measures(measures),
    )
    with (
        sweeping(experiment, store, layout, extras, same_code) as running,
        Progress(None, 0, hosts.is_leader() and progress),
    ):
        races, entrants = race.Race(running, progress), _by_model(running.experiment)
        for done, cells in enumerate(entrants):
            left = seconds and started + seconds - race.now()
            races.run(cells, left and left / (len(entrants) - done))
    tuned = Tuned(running, races.table())
    running.warn_of(tuned.chosen)
    return tuned


def _most(grids: Any, seeds: int, models: int, trials: int | None, seconds: float | None) -> int:
    """How many settings of one model may be tried."""
    size = space.size(grids)
    limits = [] if seconds is None else [min(math.ceil(_PER_SECOND * seconds / models) + 1, _MOST)]
    if trials is not None:
        if _checks.whole("trials", trials) < seeds * models:
            raise SettingsError(
                f"A budget of {trials:,} trials cannot give {models} model(s) one setting with "
                f"{seeds} seeds. Raise trials to {seeds * models}, or use fewer seeds."
            )
        limits.append(trials // (seeds * models))
    most = min(limits, default=_WITH_A_RANGE if size == math.inf else size)
    if min(most, size) > _MOST:
        raise SettingsError(f"tune tries at most {_MOST:,} settings of a model. Give fewer trials.")
    return int(min(most, size))


def _with_context(source: Source, model: ModelLike, training: Training, spaces: Any) -> Training:
    """So that all are validated on the same targets. A larger budget must not change it."""
    if training.context is not None:
        return training
    base = {"source": source, "model": model, "training": training}
    points = expand(base, [space.corners(grid) for grids in spaces for grid in grids], 1)[1]
    fields = {point.model.receptive_field for point in points}
    least = 1 if isinstance(points[0].source, Series) else PROCESS_CONTEXT
    needed = len(fields) > 1 and max(fields) > least
    return dataclasses.replace(training, context=max(fields)) if needed else training


def _check(experiment: Experiment) -> None:
    if any(cell.training.validation_size is None for cell in experiment.cells):
        raise SettingsError(
            "tune chooses by validation loss, and some settings have no validation set. Leave "
            "validation_size at its default, and use a series that is long enough for one."
        )
    check_choice([cell.row for cell in experiment.cells], "among the settings")


def _by_model(experiment: Experiment) -> list[list[Cell]]:
    """Solved models come first, since they may leave some of their seconds to the others."""
    found: dict[Any, list[Cell]] = {}
    for cell in {cell.identity: cell for cell in experiment.cells}.values():
        found.setdefault(cell.point.labels.get("model"), []).append(cell)
    return sorted(found.values(), key=lambda cells: cells[0].steps > 0)
