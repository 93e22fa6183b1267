"""The European Data Format: EDF, EDF+ and its 24-bit form BDF."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from tempgen_jax.data._formats.format import SignalFormat
from tempgen_jax.data._libraries import guarded, library
from tempgen_jax.data._names import find, one_rate, only
from tempgen_jax.data._options import MAX_VALUES, check_size
from tempgen_jax.data._series import Series
from tempgen_jax.errors import DataError

_MAGIC = rb"\xffBIOSEMI|0 {7}(?s:.{160})(\d\d[.:]\d\d[.:]..){2}"  # the version, then the date


class _Header:
    """Where the bytes lie. edfio shortens a cut file, and joins records across a pause."""

    def __init__(self, path: Path) -> None:
        with path.open("rb") as file:
            head = file.read(256)
            count = int(head[252:256])
            fields = file.read(256 * max(count, 0))
        self.bdf, self.paused = head[0] == 255, head[195:197] == b"+D"
        self.start, declared = 256 * (count + 1), int(head[236:244])
        if len(fields) != 256 * count or int(head[184:192]) != self.start:
            raise ValueError("the header has the wrong length")
        labels = [fields[16 * i : 16 * i + 16].decode("latin-1").strip() for i in range(count)]
        samples = [int(fields[216 * count + 8 * i :][:8]) for i in range(count)]
        self.edges = np.cumsum([0, *samples]) * (3 if self.bdf else 2)
        self.annotations = [i for i, x in enumerate(labels) if re.match("[EB]DF Annotations", x)]
        signals = [x for i, x in enumerate(labels) if i not in self.annotations]
        self.names = [_unpadded(label) or f"#{i + 1}" for i, label in enumerate(signals)]
        if not signals:
            raise DataError("The file holds only annotations. Give the file with the signals.")
        size = path.stat().st_size
        self.records, rest = divmod(size - self.start, int(self.edges[-1]))
        if rest or self.records < 1 or declared not in (-1, self.records):  # -1: not yet counted
            raise DataError(
                f"The header gives {declared:,} data records, but the file holds {self.records:,}"
                f"{' and part of one' if rest else ''}: it is cut short or garbled. Copy it again."
            )
        check_size(size=size)


def _names(path: Path) -> list[str]:
    with guarded("The EDF file"):
        return _Header(path).names


def _read(path: Path, wanted: list[str]) -> Series:
    edfio = library("edfio", "edf", "Reading an EDF file")
    with guarded("The EDF file"):
        header = _Header(path)
        names = header.names
        chosen = [find(_unpadded(name), names) for name in wanted]
        chosen = chosen or [only(range(len(names)), names)]
        edf = (edfio.read_bdf if header.bdf else edfio.read_edf)(path, header_encoding="latin-1")
        signals, names = [edf.signals[i] for i in chosen], [names[i] for i in chosen]
        rate = one_rate(names, [signal.sampling_frequency for signal in signals])
        length = signals[0].samples_per_data_record
        starts = _starts(path, header, rate, length)
        rows = int(starts[-1]) + length
        check_size(rows * len(signals))
        values = np.column_stack([_physical(signal) for signal in signals])
        units = [signal.physical_dimension or "no unit" for signal in signals]
    each = ", ".join(f"{name} in {unit}" for name, unit in zip(names, units, strict=True))
    notes, warnings = [f"EDF recording at {rate:g} Hz: {each}."], []
    if rows > len(values):
        whole = np.full((rows, len(signals)), np.nan)
        whole[(starts[:, None] + np.arange(length)).ravel()] = values
        warnings.append(
            f"The recording pauses {(np.diff(starts) > length).sum():,} time(s): "
            f"{rows - len(values):,} samples became missing values."
        )
        values = whole
    return Series(values, tuple(names), rate=rate, notes=tuple(notes), warnings=tuple(warnings))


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


FORMAT = SignalFormat(
    "EDF", ".edf .bdf .rec", magic=_MAGIC, weak_magic=rb"0 {7}|(0 *)?\Z", read=_read, names=_names
)
