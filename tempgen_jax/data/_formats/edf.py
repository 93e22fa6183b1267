"""The European Data Format: EDF, EDF+ and its 24-bit form BDF."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from tempgen_jax.caveats import Cause, Caveat
from tempgen_jax.data._formats.format import Format, check_unpacked
from tempgen_jax.data._libraries import guarded, library
from tempgen_jax.data._names import find_each, one_rate, only
from tempgen_jax.data._options import MAX_VALUES, check_size
from tempgen_jax.data._series import Series
from tempgen_jax.errors import DataError

_MAGIC = rb"\xffBIOSEMI|0 {7}(?s:.{160})(\d\d[.:]\d\d[.:]..){2}"  # the version, then the date
_WEAK = rb"0 {7}|(0 *)?\Z"
_ANNOTATIONS = re.compile(r"\s*[EB]DF Annotations")


class _Header:
    """Where the bytes lie. edfio shortens a cut file, and joins records across a pause."""

    @guarded("The EDF file")
    def __init__(self, path: Path) -> None:
        with path.open("rb") as file:
            head = file.read(256)
            count = int(head[252:256])
            fields = file.read(256 * max(count, 0))
        self.bdf, self.paused = head[0] == 255, head[195:197] == b"+D"
        self.start, self.declared = 256 * (count + 1), int(head[236:244])
        if len(fields) != 256 * count or int(head[184:192]) != self.start:
            raise ValueError("the header has the wrong length")
        labels = [fields[16 * i : 16 * i + 16].decode("latin-1").strip() for i in range(count)]
        samples = [int(fields[216 * count + 8 * i :][:8]) for i in range(count)]
        self.edges = np.cumsum([0, *samples]) * (3 if self.bdf else 2)
        self.annotations = [i for i, x in enumerate(labels) if _ANNOTATIONS.match(x)]
        signals = [x for i, x in enumerate(labels) if i not in self.annotations]
        self.names = [_unpadded(label) or f"#{i + 1}" for i, label in enumerate(signals)]
        if not signals:
            raise DataError("The file holds only annotations. Give the file with the signals.")
        check_size(size=(size := path.stat().st_size))
        self.records, self.rest = divmod(size - self.start, int(self.edges[-1]))

    def check_length(self, partial: bool) -> list[Caveat]:
        """A warning if the file is not whole. A recorder that was stopped leaves a count of -1."""
        if self.records < 1:
            raise DataError("The file holds no whole data record. Copy it again.")
        if not self.rest and self.declared in (-1, self.records):
            return []
        given = "no count of" if self.declared == -1 else f"{self.declared:,}"
        held = f"{self.records:,}{' and part of one' * bool(self.rest)}"
        found = f"The header gives {given} data records, but the file holds {held}."
        if self.declared != -1 and not partial:
            raise DataError(f"{found} Copy it again, or pass partial=True to read the whole ones.")
        found += " The whole ones were read: the recording may be unfinished."
        return [Caveat(found, Cause.TRUNCATED_FILE, declared=self.declared, held=self.records)]


def _names(path: Path) -> list[str]:
    return _Header(path).names


def _read(path: Path, wanted: list[str], partial: bool = False) -> Series:
    edfio = library("edfio", "edf", "Reading an EDF file")
    with guarded("The EDF file"):
        header = _Header(path)
        names, warnings = header.names, header.check_length(partial)
        chosen = find_each([*map(_unpadded, wanted)], names) or [only(range(len(names)), names)]
        edf = (edfio.read_bdf if header.bdf else edfio.read_edf)(path, header_encoding="latin-1")
        # edfio takes the other format's annotations for a signal, which would shift the positions.
        found = [signal for signal in edf.signals if not _ANNOTATIONS.match(signal.label)]
        signals, names = [found[i] for i in chosen], [names[i] for i in chosen]
        rate = one_rate(names, [signal.sampling_frequency for signal in signals])
        length = signals[0].samples_per_data_record
        starts = _starts(path, header, rate, length)
        rows = int(starts[-1]) + length
        check_unpacked(rows * len(signals))
        values = np.column_stack([_physical(signal) for signal in signals])
        units = [(name, one.physical_dimension) for name, one in zip(names, signals, strict=True)]
    each = ", ".join(f"{name} in {unit or 'no unit'}" for name, unit in units)
    notes = (f"EDF recording at {rate:g} Hz: {each}.",)
    if rows > len(values):
        whole = np.full((rows, len(signals)), np.nan)
        whole[(starts[:, None] + np.arange(length)).ravel()] = values
        pauses, lost = (np.diff(starts) > length).sum(), rows - len(values)
        text = f"The recording pauses {pauses:,} time(s): {lost:,} samples became missing values."
        warnings.append(Caveat(text, Cause.SKIPPED_STEPS, count=lost, of=rows, pauses=pauses))
        values = whole
    return Series(
        values, tuple(names), rate=rate, notes=notes, warnings=tuple(warnings), units=dict(units)
    )


def _unpadded(label: str) -> str:
    return label.strip().rstrip(". \0")


def _physical(signal: Any) -> np.ndarray:
    # edfio would hand back uncalibrated integers.
    span = signal.physical_max - signal.physical_min
    if signal.digital_max <= signal.digital_min or span == 0 or not np.isfinite(span):
        raise DataError(f"Signal {signal.label!r} has no valid range, so it cannot be calibrated.")
    return signal.data


def _starts(path: Path, header: _Header, rate: float, length: int) -> np.ndarray:
    """The first sample of each data record, from the onset that opens its annotations."""
    if not header.paused:
        return np.arange(header.records) * length
    low, high = header.edges[header.annotations[0] :][:2]
    data = np.memmap(path, np.uint8, "r", header.start, (header.records, int(header.edges[-1])))
    onsets = np.array([float(row.tobytes().split(b"\x14")[0]) for row in data[:, low:high]])
    steps = np.rint(np.diff(onsets) * rate)
    if not (steps >= length).all():
        raise ValueError("its data records overlap in time")
    return np.concatenate([[0], steps.clip(max=MAX_VALUES).astype(np.int64).cumsum()])


FORMAT = Format(
    "EDF", ".edf .bdf .rec", "partial", magic=_MAGIC, weak_magic=_WEAK, read=_read, names=_names
)
