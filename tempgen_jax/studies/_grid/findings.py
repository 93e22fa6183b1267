"""The report of a grid, and of any bare store."""

from tempgen_jax.reporting import overview
from tempgen_jax.studies._framework.study import (
    MAIN,
    Analysis,
    Archive,
)

NAME = "grid"


def analyse(archive: Archive) -> Analysis:
    """The overview of any sweep."""
    found = overview(archive.tables[MAIN], archive.context["axes"], archive.details)
    return Analysis(archive.context["title"], **found)
