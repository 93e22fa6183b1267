"""`tempgen inspect`: how much independent information a file holds, on one screen."""

import dataclasses
from json import dumps
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from tempgen_jax.caveats import one_per_cause
from tempgen_jax.cli._plotting import check_plot, save_plot
from tempgen_jax.cli._reading import read_options
from tempgen_jax.cli._screen import picture, screen


def inspect(
    file: Path,
    *,
    column: str | None = None,
    preprocess: list[str] | None = None,
    id: list[str] | None = None,
    read: list[str] | None = None,
    plot: Annotated[list[Path] | None, Parameter(consume_multiple=True)] = None,
    json: bool = False,
) -> None:
    """Show how much independent information a series holds, and whether to trust the figure.

    Args:
        file: A table (CSV, Excel, Parquet), an npy or npz file, an EDF file or a WFDB record
            (one recording).
        column: The column or signal to inspect.
        preprocess: A step: bandpass:LOW,HIGH, resample:HZ, difference, seasonal:ROWS or fill:ROWS.
            May be repeated.
        id: The column that tells a long table's records apart. May be repeated.
        read: Override a guess of the reader, as KEY=VALUE (dayfirst=true). May be repeated.
        plot: Draw the series and its autocorrelation to this PNG, SVG or PDF file. With no
            name, a new PNG file in the current folder.
        json: Print one JSON object in place of the summary.
    """
    from tempgen_jax import data

    check_plot(plot)
    series = data.read(file, column=column, **read_options(read, preprocess, id))
    facts = _facts(series)
    if plot is not None:
        facts["plot"] = save_plot(picture(series, facts), plot, f"{file.stem}_{facts['column']}")
    print(dumps(facts, indent=2, allow_nan=False) if json else screen(facts))


def _facts(source: Any) -> dict[str, Any]:
    import numpy as np

    from tempgen_jax.cli._remedies import remedies
    from tempgen_jax.mixing import diagnose, find_season

    diagnosis, season = next(diagnose(source)), find_season(source)
    if season and season.name and season.is_near(diagnosis.period or 0):
        diagnosis = dataclasses.replace(diagnosis, period=season.rows)
    found, frame = diagnosis.found, source.to_frame()
    missing = frame.iloc[:, 0].isna().to_numpy()
    record = frame.index.codes[0] if found.records > 1 else np.zeros(len(frame))
    begins = missing & np.append(True, ~missing[:-1] | (record[1:] != record[:-1]))
    runs = np.bincount(begins.cumsum()[missing])[1:]
    series = source.prepared()
    return {
        "file": series.origin,
        "column": found.column,
        "rate": series.rate,
        "n": found.n,
        "records": found.records,
        "concurrent": source.concurrent,
        "n_missing": found.n_missing,
        "missing_runs": runs.size,
        "longest_missing_run": int(runs.max(initial=0)),
        "mean": found.mean,
        "season": season and season.rows,
        "season_name": (season and season.name) or None,
        "tau": found.tau,
        "n_eff": found.n_eff,
        "interval": found.interval,
        "reliable": found.reliable,
        "distance_n_eff": found.distance_n_eff,
        "distance_interval": found.distance_interval,
        "distance_reliable": found.distance_reliable,
        "distance_warnings": [one.to_json() for one in found.distance_warnings],
        "notes": series.notes,
        "warnings": [one.to_json() for one in one_per_cause([*found.warnings, *series.warnings])],
        "remedies": [dataclasses.asdict(remedy) for remedy in remedies(source, diagnosis)],
    }
