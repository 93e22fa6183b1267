"""The rows of one record while they are preprocessed, cut and joined."""

from typing import Any, NamedTuple

import numpy as np


class Record(NamedTuple):
    """One record on its way through the steps."""

    values: np.ndarray  # (time, channels)
    rows: np.ndarray  # the newest row of the recording that each row was made from
    filled: np.ndarray  # rows that were made up, which are never targets
    rate: float | None
    offset: int = 0  # how many steps after the first record this one starts


def between(records: list[Record], start: Any, stop: Any) -> list[Record]:
    """What was made from the rows from `start` up to `stop`, which may be given for each record."""
    ends = np.broadcast_to(np.stack(np.broadcast_arrays(start, stop), axis=-1), (len(records), 2))
    parts = [_sliced(r, slice(*r.rows.searchsorted(x))) for r, x in zip(records, ends, strict=True)]
    return [part for part in parts if len(part.rows)] or parts[:1]


def joined(records: list[Record], stride: int = 1, apart: bool = True) -> Record:
    """The records, thinned and end to end. If `apart`, a missing row stands between two."""
    first, *others = (_sliced(record, slice(None, None, stride)) for record in records)
    if not others:
        return first
    parts = [first]
    for record in others:
        missing = np.full_like(record.values[:1], np.nan)
        parts += [Record(missing, record.rows[:1], np.zeros(1, bool), record.rate)] * apart + [
            record
        ]
    values, rows, filled = map(np.concatenate, zip(*(part[:3] for part in parts), strict=True))
    return Record(values, rows, filled, first.rate)


def _sliced(record: Record, rows: slice) -> Record:
    return Record(record.values[rows], record.rows[rows], record.filled[rows], record.rate)
