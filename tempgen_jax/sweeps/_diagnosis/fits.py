"""The grid of a diagnosis: the user's own fit, and those that explain it."""

import contextlib
import dataclasses
import itertools
from collections.abc import Collection
from typing import Any, Literal, get_args

from tempgen_jax import models
from tempgen_jax._settings import AUTO
from tempgen_jax.data import Series
from tempgen_jax.errors import DataError, TempgenError
from tempgen_jax.models import ModelLike
from tempgen_jax.sweeps._design.cells import Cell, Trial, resolve
from tempgen_jax.sweeps._design.grid import Grid
from tempgen_jax.sweeps._design.sources import Recorded
from tempgen_jax.sweeps._design.subsets import BLOCKS, Subset
from tempgen_jax.training import Training

Question = Literal["parts", "more_data", "windows"]
QUESTIONS: tuple[Question, ...] = get_args(Question)
OWN, WINDOW = "own", "window"
ARMS = OWN, WINDOW, "without", "old", "fresh", "latest", "earlier"

_HALVINGS = (0.5, 1, 1.5, 2, 3, 4)  # of the history. Those near its end say most of what follows
_FEWEST = 16  # targets in a history
_DOUBLINGS = (-3, -2, -1, 1, 2)  # of the window
_KEPT = 0.8  # of the training and of the test targets, that a longer window must leave
_MOST_INPUTS = 1024  # lags times channels, with whose square the cost of least squares grows


def fits(
    series: Series, model: ModelLike, training: Training | None, ask: Collection[Question]
) -> list[Grid]:
    """`over` for `tg.sweep`."""
    (own,) = resolve(series, model, training, {}, 1).cells
    grids: list[Grid] = [{"arm": OWN}]
    if "parts" in ask:
        for kind in ("without", "old", "fresh") if _can_refit(own) else ("without",):
            grids.append({"arm": kind, "n": [Subset(kind, block) for block in range(BLOCKS)]})
    sizes = [n for each in _HALVINGS if (n := round(own.n / 2**each)) >= _FEWEST]
    if "more_data" in ask:
        sizes = sizes or [-(-own.n // 2)]
        grids.append({"arm": "latest", "n": [Subset("latest", n) for n in sizes]})
        longer = itertools.pairwise([own.n, *sizes[: len(_HALVINGS) - 1]])
        grids.append(
            {"arm": "earlier", "n": [Subset("latest", n, whole - n) for whole, n in longer]}
        )
    return grids + (_windows(own) if "windows" in ask else [])


def _can_refit(own: Cell) -> bool:
    """Whether the test period has room for fits of its own, beside each purged block."""
    source = own.source
    assert isinstance(source, Recorded)
    whole = Trial(own, 0).stretches
    try:
        for kind, block in itertools.product(("old", "fresh"), range(BLOCKS)):
            Subset(kind, block).stretches(source, whole, own.training, own.model)
    except DataError:
        return False
    return True


def _windows(own: Cell) -> list[Grid]:
    """The model at other windows, all on the same targets and with a validation set."""
    for name, ladder in _ladders(own).items():
        fields = {}
        for value in ladder:
            with contextlib.suppress(TempgenError):  # a model may refuse some
                fields[value] = models.check_model(models.with_settings(own.model, {name: value}))
        # A hybrid's window is that of its longer part, so several values may share one.
        values = {field: x for x, field in fields.items() if _has_room(own, field)}
        values[own.model.receptive_field] = own.row["model"][name]
        if len(values) < 2:
            continue
        context = max(*values, own.training.context or 0)
        grid: dict[str, Any] = {"arm": WINDOW, f"model.{name}": [*values.values()]}
        grid["training.context"] = context
        if own.point.training.validation_size is None:
            grid |= {"training.validation_size": str(AUTO), "training.keep": "last"}
        return [grid]
    return []


def _ladders(own: Cell) -> dict[str, list[int]]:
    """Values for each setting that may set the model's window, in the order in which to try."""
    given = {x.name: x.value for x in models.settings(own.model) if type(x.value) is int}
    found = {}
    for name in filter(given.__contains__, ("lags", "window", "depth")):
        now = given[name]
        if name == "depth":
            values = {now + step for step in _DOUBLINGS}
        else:
            values = {round(now * 2**step) for step in _DOUBLINGS}
            values = {x for x in values if x < now or x * own.task.inputs <= _MOST_INPUTS}
        found[name] = sorted(x for x in values | {now} if x > 0)
    return found


def _has_room(own: Cell, field: int) -> bool:
    if field <= (own.training.context or 0):
        return True
    source, stretches = own.source, Trial(own, 0).stretches[:2]
    assert isinstance(source, Recorded)
    longer = dataclasses.replace(own.training, context=field)
    return all(len(source.targets(x, longer)) >= _KEPT * x.targets for x in stretches)
