"""PhysioNet's WFDB records, from local files only."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from tempgen_jax.caveats import Cause, Caveat
from tempgen_jax.data._formats.format import Format, check_unpacked
from tempgen_jax.data._libraries import guarded, library
from tempgen_jax.data._names import find_each, one_rate, only
from tempgen_jax.data._series import Series
from tempgen_jax.errors import DataError

# wfdb has decoded format 8 (differences) wrongly, and fails on 61 (big-endian). 0 stores nothing.
_FORMATS = ("16", "24", "32", "80", "160", "212", "310", "311", "508", "516", "524")
_PLACEHOLDER = Caveat(
    "A checksum of 0 in the header was taken as no checksum. Damage would not show.",
    Cause.NO_CHECKSUM,
)
_library = partial(library, "wfdb", "wfdb", "Reading a WFDB record")


def _locate(path: Path) -> Path | None:
    """The record that `path` names, without an extension, if its header exists."""
    if path.suffix.lower() in (".hea", ".dat", ".mat"):
        path = path.with_suffix("")
    elif path.is_file():
        return None
    # wfdb fetches what looks like an address. An absolute path never does.
    return path.absolute() if Path(f"{path}.hea").is_file() else None


@guarded("The record")
def _header(record: Path) -> tuple[Any, list[str]]:
    header = _library().rdheader(str(record), rd_segments=True)
    if not hasattr(header, "segments") and len(header.fmt or []) != header.n_sig:
        raise DataError(f"The header does not describe {header.n_sig} signals. Copy it again.")
    names = [(name or "").strip() or f"#{i + 1}" for i, name in enumerate(header.sig_name or [])]
    return header, names


@guarded("The record")
def _read(record: Path, wanted: list[str]) -> Series:
    header, names = _header(record)
    chosen = find_each(wanted, names) or [only(range(len(names)), names)]
    distinct = sorted(set(chosen))
    first, parts = header, [(record, header, distinct)]
    if hasattr(header, "segments"):  # each of which holds some of the signals
        first, shared = next(filter(None, header.segments)), {header.sig_name[i] for i in chosen}
        parts = [
            (record.with_name(name), part, [i for i, s in enumerate(part.sig_name) if s in shared])
            for name, part in zip(header.seg_name, header.segments, strict=True)
            if part is not None and part.sig_len
        ]
    frames = [first.samps_per_frame[i] or 1 for i in chosen]
    rate = one_rate([names[i] for i in chosen], [header.fs * count for count in frames])
    check_unpacked((header.sig_len or 0) * sum(frames))
    verdicts = {verdict for part in parts for verdict in _verify(*part)}
    data = _library().rdrecord(str(record), channels=distinct, smooth_frames=False)
    values = np.column_stack([data.e_p_signal[distinct.index(i)] for i in chosen])
    units = [(names[i], data.units[distinct.index(i)]) for i in chosen]
    each = ", ".join(f"{name} in {unit}" for name, unit in units)
    summed = "The header gives no checksum." if verdicts else "Checksums match."
    notes = (f"WFDB record at {rate:g} Hz: {each}.", summed)
    caveats = (_PLACEHOLDER,) * ("zero" in verdicts)
    return Series(
        values,
        tuple(names[i] for i in chosen),
        rate=rate,
        notes=notes,
        warnings=caveats,
        units=dict(units),
    )


def _verify(record: Path, header: Any, channels: list[int]) -> set[str]:
    """Check the formats and checksums of `channels`. Say if any checksum is "absent" or "zero"."""
    for i in channels:
        if header.fmt[i] not in _FORMATS:
            raise DataError(
                f"Signal {header.sig_name[i]!r} is in WFDB format {header.fmt[i]}, which is not "
                f"supported. Convert it with WFDB's xform to one of: {', '.join(_FORMATS)}."
            )
    summed = [i for i in channels if header.checksum[i] is not None and header.sig_len]
    verdicts = {"absent"} if len(summed) < len(channels) else set()
    if summed:
        # A checksum covers the samples as stored: before skew, gain and invalid codes.
        stored = _library().rdrecord(
            str(record), channels=summed, physical=False, smooth_frames=False, ignore_skew=True
        )
        for i, samples in zip(summed, stored.e_d_signal, strict=True):
            differs = (int(samples.sum(dtype=np.int64)) - header.checksum[i]) % 2**16
            if differs and header.checksum[i] == 0:
                verdicts.add("zero")
            elif differs:
                raise DataError(
                    f"Signal {header.sig_name[i]!r} fails its checksum, so {header.file_name[i]} "
                    "is damaged or belongs to another header. Copy the record again."
                )
    return verdicts


FORMAT = Format("WFDB", locate=_locate, read=_read, names=lambda path: _header(path)[1])
