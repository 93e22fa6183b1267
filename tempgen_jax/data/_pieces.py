"""The rows of one record while they are preprocessed, cut and joined."""

from typing import Any, NamedTuple

import numpy as np


class Piece(NamedTuple):
    """One record on its way through the steps."""

    values: np.ndarray  # (time, channels)
    rows: np.ndarray  # the newest row of the recording that each row was made from
    filled: np.ndarray  # rows that were made up, which are never targets
    rate: float | None
    offset: int = 0  # how many steps after the first record this one starts


def between(pieces: list[Piece], start: Any, stop: Any) -> list[Piece]:
    """What was made from the rows from `start` up to `stop`, which may be given for each piece."""
    ends = np.broadcast_to(np.stack(np.broadcast_arrays(start, stop), axis=-1), (len(pieces), 2))
    parts = [_sliced(p, slice(*p.rows.searchsorted(x))) for p, x in zip(pieces, ends, strict=True)]
    return [part for part in parts if len(part.rows)] or parts[:1]


def joined(pieces: list[Piece], stride: int = 1, apart: bool = True) -> Piece:
    """The pieces, thinned and end to end. If `apart`, a missing row keeps windows from crossing."""
    first, *others = (_sliced(piece, slice(None, None, stride)) for piece in pieces)
    if not others:
        return first
    parts = [first]
    for piece in others:
        missing = np.full_like(piece.values[:1], np.nan)
        parts += [Piece(missing, piece.rows[:1], np.zeros(1, bool), piece.rate)] * apart + [piece]
    values, rows, filled = map(np.concatenate, zip(*(part[:3] for part in parts), strict=True))
    return Piece(values, rows, filled, first.rate)


def _sliced(piece: Piece, rows: slice) -> Piece:
    return Piece(piece.values[rows], piece.rows[rows], piece.filled[rows], piece.rate)
