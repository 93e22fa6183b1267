"""The arithmetic of a window: the rows that a model reads, and the target that it predicts."""

import itertools
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from tempgen_jax import _checks
from tempgen_jax.errors import SettingsError

MAX_COUNT = 2**30  # counts are int32 inside a program
_MAX_LEADS = 10_000


def reach_of(field: Any, horizon: Any) -> Any:
    """The steps from a window's oldest input to its target. Either number may be traced.

    `field` counts the input rows, and the target lies `horizon` steps after the newest of them.
    """
    return field + horizon - 1


def checked_reach(window: Any, horizon: Any) -> int:
    """`reach_of` the `window` and `horizon` that a user gave.

    At a horizon of 1 it is the window, so a known reach can be passed on as a window alone.
    """
    if window is None:
        raise SettingsError(
            "Windows overlap, so this needs window=: the receptive field, the number of past steps "
            "that one prediction reads. Give horizon= too if it is above 1. For a loss that reads "
            "one row only, pass window=0."
        )
    return reach_of(_checks.whole("window", window, 0), _checks.whole("horizon", horizon))


def as_horizon(horizon: Any) -> int | Sequence[int]:
    """A whole number, or rising leads: a range if they are consecutive, and else a tuple."""
    horizon = _checks.plain(horizon)
    if isinstance(horizon, str) or _checks.is_traced(horizon) or not isinstance(horizon, Iterable):
        return _checks.whole("horizon", horizon, 0, MAX_COUNT)
    given = itertools.islice(horizon, _MAX_LEADS + 1)
    leads = [_checks.whole("A lead of horizon", lead, 0, MAX_COUNT) for lead in given]
    if not 0 < len(leads) <= _MAX_LEADS or leads != sorted(set(leads)):
        raise SettingsError(
            f"horizon must hold from 1 to {_MAX_LEADS:,} rising leads, such as range(1, 25)."
        )
    consecutive = range(leads[0], leads[-1] + 1)
    return consecutive if len(consecutive) == len(leads) else tuple(leads)


class Task(NamedTuple):
    """What a model is given and what it predicts. It is static: it shapes a program.

    The rows that go with it hold the input channels first, and then any target that is no input.
    """

    inputs: int  # how many channels the model reads
    horizon: int | Sequence[int] = 1  # a sequence rises, and gives predictions an axis of leads
    targets: tuple[int, ...] | None = None  # None: the first channels, one for each output
    classes: int = 0  # if the one target holds labels

    @property
    def leads(self) -> tuple[int, ...]:
        """The steps from the newest input to each predicted row."""
        return (self.horizon,) if isinstance(self.horizon, int) else tuple(self.horizon)

    @property
    def span(self) -> int:
        """The steps from the nearest predicted row to the farthest."""
        return self.leads[-1] - self.leads[0]

    @property
    def lead_axis(self) -> tuple[int, ...]:
        """The part of a prediction's shape between time and outputs."""
        return () if isinstance(self.horizon, int) else (len(self.horizon),)

    @property
    def outputs(self) -> int | None:
        """How many numbers are predicted at each lead, or None if the model chooses."""
        return self.classes or len(self.targets or ()) or None

    @property
    def channels(self) -> int:
        """The channels of the rows."""
        return max([self.inputs, *(target + 1 for target in self.targets or ())])

    @property
    def sees_targets(self) -> bool:
        """Whether every target is also an input."""
        return self.channels == self.inputs
