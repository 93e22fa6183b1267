"""The commands that list studies, run them and rebuild their reports."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

import tempgen_jax as tg
from tempgen_jax.cli._reading import read_options
from tempgen_jax.cli._running import prepare, print_outcome, wrap


def run(
    study: str,
    /,
    *,
    preset: str | None = None,
    out: Path | None = None,
    data: Annotated[list[Path] | None, Parameter(consume_multiple=1)] = None,
    column: Annotated[list[str] | None, Parameter(consume_multiple=1)] = None,
    preprocess: list[str] | None = None,
    id: list[str] | None = None,
    read: list[str] | None = None,
    dry_run: bool = False,
    horizon: int | None = None,
    season: int | None = None,
    seconds: float | None = None,
    recipe: str | None = None,
) -> None:
    """Run a study, or your own grid, and write a report. Run it again to resume.

    Args:
        study: A name from `tempgen studies`, or a FILE.toml with a grid: the settings whose
            combinations are swept.
        preset: The size of a study: quick (the default) or paper.
        out: The folder for the results. Default: a folder under runs/.
        data: Recordings to use in place of the study's synthetic process.
        column: The columns or channels to read from them.
        preprocess: A step: bandpass:LOW,HIGH, resample:HZ, difference, seasonal:ROWS or fill:ROWS.
            May be repeated.
        id: The column that tells a long table's records apart. May be repeated.
        read: Override a guess of the reader, as KEY=VALUE (dayfirst=true). May be repeated.
        dry_run: Check the settings and print the plan of what would run. Train and write nothing.
        horizon: For forecast and diagnose: predict the leads from 1 to this. Default: 1.
        season: For forecast: the rows in a season, or 1 for none. Default: found in the data.
        seconds: For forecast: tune the networks for about this long. Default: a small fixed grid.
        recipe: For fair, scaling and ecg: learn (the identity start, and the best weights on
            validation) or plain. Default: learn. A folder that holds the other is refused.
    """
    prepare(dry_run)
    options = {"preset": preset, "out": out, "data": data or (), "columns": column or ()}
    options |= {"read": read_options(read, preprocess, id), "horizon": horizon}
    options |= {"recipe": recipe, "season": season, "seconds": seconds}
    if dry_run:
        print(tg.studies.plan(study, **options))
        return
    print_outcome(lambda: tg.studies.run(study, progress=True, **options))


def studies() -> None:
    """List the ready-made studies."""
    available = tg.studies.available()
    width = max(map(len, available)) + 2
    for name, summary in available.items():
        print(wrap(summary, name.ljust(width)))
    print("\nRun one with `tempgen run NAME`, or your own grid with `tempgen run FILE.toml`.")


def report(folder: Path, /) -> None:
    """Rebuild the report of an earlier run, without training.

    Args:
        folder: The --out folder of a run, or the store of a sweep.
    """
    print_outcome(lambda: tg.studies.rebuild(folder))
