"""The report of a grid, and of any bare store."""

from tempgen_jax.reporting import overview
from tempgen_jax.studies._framework.study import MAIN, Analysis, Archive

NAME = "grid"


def analyse(archive: Archive) -> Analysis:
    """The overview of any sweep, under the grid's own title if it has one."""
    context = archive.context
    found = overview(archive.tables[MAIN], context["axes"], archive.details)
    if name := context.get("name"):
        found["about"] = f"{found['about'].removesuffix('.')}, from {name}."
    if title := context["title"]:
        found["about"] += f" {found['title']}" * (not title.endswith("?"))
    return Analysis(**found | {"title": title or found["title"]})
