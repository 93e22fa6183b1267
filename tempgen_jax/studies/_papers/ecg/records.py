"""From ECG records, local or downloaded, to the one series that the `ecg` study sweeps."""

import dataclasses
import re
from pathlib import Path
from typing import Any, NamedTuple

import tempgen_jax as tg
from tempgen_jax.caveats import Cause, Caveat
from tempgen_jax.data import cut, fetch_physionet
from tempgen_jax.studies._framework.study import Request

BAND = (0.5, 40)  # Hz
FILL_SECONDS = 0.05
_DATABASES = {
    "mitdb/1.0.0": ("100", "101", "103", "105", "106"),
    "fantasia/1.0.0": ("f1y01", "f1o01", "f1y02", "f1o02", "f1y03"),
}
_LEAD = re.compile(r"(?i).*(ecg|ekg).*|(lead ?)?((ml|d)?i{1,3}|av[rlf]|(mcl|v|cm|cc|cs)\d?)")
_MILLIVOLTS = {"V": 1e3, "mV": 1.0, "uV": 1e-3}
_MOST_ROWS = 4_000_000  # of several records together
_MOST_RECORDS = 200


class Records(NamedTuple):
    """The series to sweep, and what the report says of it."""

    series: Any
    described: list[dict[str, Any]]  # a row per record
    unit: str
    warnings: list[Caveat]


def load(request: Request, per_database: int, test_rows: int) -> Records:
    """One lead of each record, at one rate, with the paper's preprocessing."""
    if len(request.columns) > 1:
        raise tg.SettingsError(
            "ecg studies one lead at a time. Give one --column, or use `tempgen compare`."
        )
    paths = [found for path in request.data for found in _listed(path)] or _download(per_database)
    if len(paths) > _MOST_RECORDS:
        raise tg.DataError(f"ecg takes at most {_MOST_RECORDS} records, not {len(paths):,}.")
    limit = _MOST_ROWS // len(paths) if len(paths) > 1 else None
    records, units, described = zip(*(_read(path, request, limit) for path in paths), strict=True)
    if len(set(units)) > 1:
        raise tg.DataError("Only some records state their unit. Give records of one format.")
    rate = min(record.rate for record in records)
    steps = (tg.FillGaps(max(1, round(FILL_SECONDS * rate))), tg.BandPass(*BAND))
    records = [
        dataclasses.replace(_at_rate(record, rate), preprocess=(*steps, *record.preprocess))
        for record in records
    ]
    roles = ["training, then test"]
    if len(records) > 1:
        whole = tg.Series.join(records)
        first = whole.starts.index(cut(whole)[1])
        roles = ["training"] * first + ["test"] * (len(records) - first)
        # A sweep scores the first test rows only, so each held-out record gets its share of them.
        records[first:] = [_head(r, test_rows // (len(records) - first)) for r in records[first:]]
    for row, record, role in zip(described, records, roles, strict=True):
        row |= {"minutes used": len(record.values) / rate / 60, "used for": role}
    series = tg.Series.join(records) if len(records) > 1 else records[0]
    if request.recipe.validates and roles.count("training") == 1:
        series = _with_tail_apart(series)
        described[0]["used for"] = "training, then validation"
    warnings = list(series.warnings)
    if len(leads := dict.fromkeys(row["lead"] for row in described)) > 1:
        text = f"The leads differ ({', '.join(leads)}), which adds to the gap."
        warnings.append(Caveat(text, Cause.UNEQUAL_LEADS, leads=list(leads)))
    return Records(series, list(described), units[0], warnings)


def with_roles(records: Records, split: Any) -> list[dict[str, Any]]:
    """The row of each record, with those marked that `split` sets aside to validate on."""
    return [
        row | {"used for": "validation"}
        if row["used for"] == "training" and start > split.train_rows[-1]
        else row
        for row, start in zip(records.described, records.series.starts, strict=False)
    ]


def _with_tail_apart(series: Any) -> Any:
    """Validation takes whole records, so a lone training record gives up its last quarter."""
    _, *tested = series.starts
    starts = (0, tested[0] * 3 // 4, *tested)
    return dataclasses.replace(series, starts=starts, test_fraction=len(tested) / len(starts))


def _listed(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    if found := sorted(path.glob("[!.]*.hea")):
        return [header.with_suffix("") for header in found]
    raise tg.DataError(
        f"The folder {path} holds no WFDB record (.hea). Name other files one by one."
    )


def _download(count: int) -> list[Path]:
    """The databases in turns, so that both are on the training side."""
    found, faults = [], []
    for database, records in _DATABASES.items():
        try:
            found.append(fetch_physionet(database, records[:count]))
        except tg.DataError as error:
            faults.append(str(error))
    if faults:
        raise tg.DataError("\n".join([*dict.fromkeys(faults), "Or give your records with --data."]))
    return [path for pair in zip(*found, strict=True) for path in pair]


def _read(path: Path, request: Request, limit: int | None) -> tuple[Any, str, dict[str, Any]]:
    signals = _signals(path)
    lead = next(iter(request.columns), None)
    if lead is None and signals:
        lead = next((name for name in signals if _LEAD.fullmatch(name)), None)
        if lead is None:
            raise tg.DataError(
                f"{path.name} has no signal named like an ECG lead: {', '.join(signals)}. "
                "Choose one with --column, or leave the record out."
            )
    record = tg.read(path, lead, **request.read)
    if record.rate is None or record.rate <= 2 * BAND[1]:
        has = "no sampling rate" if record.rate is None else f"a rate of {record.rate:g} Hz"
        raise tg.DataError(
            f"{path.name} has {has}, and a {BAND[1]} Hz band needs over {2 * BAND[1]} Hz. "
            "Set the true rate with --read rate=HZ."
        )
    unit = signals.get(record.names[0], "")
    if unit in _MILLIVOLTS:
        record, unit = dataclasses.replace(record, values=record.values * _MILLIVOLTS[unit]), "mV"
    how = "--column" if request.columns else "first ECG lead" if signals else "only signal"
    row = {"record": record.origin, "lead": record.names[0], "chosen as": how, "Hz": record.rate}
    return _head(record, limit), unit, row


def _signals(path: Path) -> dict[str, str]:
    """The unit of each signal of a WFDB record. Empty for any other file."""
    record = path.expanduser().absolute()
    record = record.with_suffix("") if record.suffix.lower() in (".hea", ".dat") else record
    try:
        import wfdb

        header: Any = wfdb.rdheader(str(record), rd_segments=True)
        header = next(part for part in getattr(header, "segments", [header]) if part is not None)
        return {
            name.strip(): unit for name, unit in zip(header.sig_name, header.units, strict=True)
        }
    except Exception:  # `tg.read` comes next, and names whatever is wrong with the file
        return {}


def _at_rate(record: Any, rate: float) -> Any:
    if record.rate == rate:
        return record
    alone = dataclasses.replace(record, preprocess=tg.Resample(rate), stride=1).prepared()
    return dataclasses.replace(record, values=alone.values, rate=rate)


def _head(record: Any, rows: int | None) -> Any:
    return dataclasses.replace(record, values=record.values[:rows])
