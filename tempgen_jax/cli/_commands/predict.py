"""`tempgen predict`: forecasts past the end of a file, from a saved forecaster."""

import dataclasses
import sys
from pathlib import Path

import tempgen_jax as tg
from tempgen_jax.cli._reading import read_options


def predict(
    model: Path,
    /,
    *,
    data: Path,
    out: Path | None = None,
    id: list[str] | None = None,
    read: list[str] | None = None,
) -> None:
    """Forecast past the end of a file with a saved model, and write CSV.

    Args:
        model: The folder model of a `tempgen run forecast`, or one that Forecaster.save wrote.
        data: The latest rows, with the columns and the rate of training. It is read as the run
            read its file.
        out: The CSV file to write. Default: standard output.
        id: The column that tells a long table's records apart. May be repeated.
        read: Override a guess of the reader, as KEY=VALUE (dayfirst=true). May be repeated.
    """
    from tempgen_jax.reporting import spreadsheet_csv, write_text

    if out is not None and out.exists() and data.exists() and out.samefile(data):
        raise tg.SettingsError("--out is the file of --data, which would be lost. Name another.")
    forecaster = tg.load_forecaster(model)
    options = {**forecaster.read, **read_options(read, id=id)}
    text = spreadsheet_csv(dataclasses.replace(forecaster, read=options).predict(data))
    if out is None:
        sys.stdout.write(text.replace("\r\n", "\n"))
    else:
        write_text(out, text)
