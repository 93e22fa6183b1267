"""All that stands between a recording and a model, without the recording."""

import dataclasses
import hashlib
from typing import Any, Self

import numpy as np

from tempgen_jax.data import Clock, Cycle, Cycles, Series, as_ticks, clock_of, offsets, record_ids
from tempgen_jax.training._scaling import Moments

_SETTINGS = ("names", "rate", "stride", "scaling", "target", "exclude", "labels", "class_names")
_HEAD = 16  # rows, by which a record with no times is known again


@dataclasses.dataclass(frozen=True, eq=False)
class Preparation:
    """A series' settings, with its fitted scaling and steps."""

    settings: dict[str, Any]  # keywords of `Series`
    ids: list[Any]  # of the records, or their numbers
    own: Moments | None  # with a row for each record, if they are scaled apart
    pooled: Moments
    cycles: Cycles
    clock: Clock | None
    # With cycles, for each record: its last time, the places of its last and first rows in them,
    # and the length and the fingerprint of its `head`.
    anchors: list[list[Any]]

    def to_json(self) -> dict[str, Any]:
        """As plain data."""
        cycles = [[at, c, *map(_listed, x)] for at, y in self.cycles.items() for c, x in y.items()]
        return vars(self) | {
            "own": self.own and _listed(np.array(self.own)),
            "pooled": _listed(np.array(self.pooled)),
            "cycles": cycles,
            "clock": self.clock and list(self.clock),
        }

    @classmethod
    def from_json(cls, content: dict[str, Any]) -> Self:
        """The reverse of `to_json`."""
        cycles: Cycles = {}
        for at, channel, *arrays in content["cycles"]:
            cycles.setdefault(at, {})[channel] = Cycle(*(np.array(x, float) for x in arrays))
        moments = {k: content[k] and tuple(np.array(content[k], float)) for k in ("own", "pooled")}
        clock = content["clock"] and Clock(*content["clock"])
        fields: dict[str, Any] = content | moments | {"cycles": cycles, "clock": clock}
        return cls(**fields)


def preparation_of(series: Series, cycles: Cycles, pooled: Moments, own: Moments) -> Preparation:
    """From what was fitted on `series`. `own` counts if it has a row for each record."""
    settings = {name: getattr(series, name) for name in _SETTINGS}
    settings = {name: list(x) if isinstance(x, tuple) else x for name, x in settings.items()}
    settings["preprocess"] = [str(step) for step in series.preprocess]
    anchors, stops = [], [*series.starts[1:], len(series.values)]
    if any(cycles.values()):
        times = None if series.times is None else as_ticks(series.times)
        for start, stop, later in zip(series.starts, stops, offsets(series), strict=True):
            last, rows = None if times is None else times[stop - 1].item(), min(stop - start, _HEAD)
            first = head(series, start, rows)
            anchors.append([last, int(later) + stop - 1 - start, int(later), rows, first])
    apart = own if own[0].ndim > 1 else None
    return Preparation(
        settings, record_ids(series), apart, pooled, cycles, clock_of(series), anchors
    )


def head(series: Series, start: int, rows: int) -> str:
    """A fingerprint of a record's first inputs, which survives a passage through a text file."""
    inputs = [at for at, name in enumerate(series.names) if name not in series.exclude]
    text = " ".join(f"{x:.5g}" for x in series.values[start : start + rows, inputs].ravel())
    return hashlib.sha256(text.encode()).hexdigest()[:12]


def _listed(array: np.ndarray) -> Any:
    """JSON has no NaN and no infinity, so they are text."""
    found, odd = np.array(array, object), ~np.isfinite(array)
    found[odd] = np.asarray(array)[odd].astype(str).tolist()
    return found.tolist()
