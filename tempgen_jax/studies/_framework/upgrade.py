"""What a record of format 1 or 2 lacks for a verdict over time, made again from its store."""

import dataclasses
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import tempgen_jax as tg
from tempgen_jax.caveats import Cause, Caveat
from tempgen_jax.stats import over_time
from tempgen_jax.studies._framework.study import MAIN, Archive

_OLD_COSINES = "waves"  # their name among the details of format 2
_OLD_PANEL = "(id=)"  # in the reader's notes, which a record keeps among its settings


def upgraded(
    archive: Archive, folder: Path, more: Callable[[Any], Mapping[str, Any]] | None = None
) -> Archive:
    """`archive` with its trials' cosines and what `more` makes of the store, or else a warning.

    The record itself is left as it is.
    """
    table, details = archive.tables.get(MAIN), archive.details or {}
    if table is None or not over_time.is_recorded(table) or over_time.COSINES in details:
        return archive
    if _OLD_PANEL in str(archive.settings):
        return _without(archive, "its store does not say which of its records share a time")
    try:
        results = tg.load(folder / "store")
    except tg.StoreError:
        return _without(archive, "its store is missing or damaged")
    if set(table["trial"]) != set(results.table["trial"]):
        return _without(archive, "its store holds other trials")
    found = over_time.cosines_of(table, results._evidence)
    if any(one.code is Cause.SEEDS_ONLY for one in over_time.missing(table, found)):
        return _without(archive, "its store does not hold each test target's loss")
    said = list(archive.warnings)
    if "persistence_loss" in details.get(_OLD_COSINES, ()):
        text = (
            "Comparisons with the baselines have no interval. This run's record is of an older "
            "format, and its store lacks their losses. Repeat the run with another --out."
        )
        said.append(Caveat(text, Cause.NO_INTERVAL))
    details = {**details, **found, **(more(results) if more else {})}
    return dataclasses.replace(archive, details=details, warnings=said)


def _without(archive: Archive, why: str) -> Archive:
    text = (
        "This run's record is of an older format, and gives no verdict over time. It keeps too few "
        f"cosines of the test losses, and {why}. Repeat the run with another --out."
    )
    return dataclasses.replace(
        archive, warnings=[Caveat(text, Cause.SEEDS_ONLY), *archive.warnings]
    )
