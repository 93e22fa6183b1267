"""Generates the reference: a page for each part of the package, from the public names."""

import inspect
from collections import defaultdict
from typing import Any

import tempgen_jax as tg

NAMESPACES = ("bounds", "stats", "plot", "studies")
TITLES = {
    "data": "Data",
    "mixing": "Dependence and mixing",
    "processes": "Processes",
    "models": "Models",
    "training": "Training",
    "sweeps": "Sweeps",
    "complexity": "Norms and complexity",
    "bounds": "Bounds",
    "stats": "Statistics and rankings",
    "plot": "Plots",
    "reporting": "Reports",
    "studies": "Studies",
    "errors": "Errors",
    "caveats": "Warnings",
}


def public_names() -> dict[str, dict[str, Any]]:
    """For each part of the package, its public objects by their names after `tg.`."""
    parts = defaultdict(dict)
    for name in sorted(set(tg.__all__) - set(NAMESPACES), key=str.lower):
        member = getattr(tg, name)
        parts[member.__module__.split(".")[1]][name] = member
    for space in NAMESPACES:
        module = getattr(tg, space)
        for name in sorted(module.__all__, key=str.lower):
            parts[space][f"{space}.{name}"] = getattr(module, name)
    return {part: parts[part] for part in sorted(parts, key=list(TITLES).index)}


def pages() -> dict[str, str]:
    """The Markdown of each page, by its path in the site."""
    return {
        f"reference/{part}.md": f"# {TITLES[part]}\n\n" + "".join(map(_entry, names))
        for part, names in public_names().items()
    }


def _entry(name: str) -> str:
    options = f"{{heading: tg.{name}, toc_label: tg.{name}}}"
    return f"::: tempgen_jax.{name}\n    options: {options}\n\n"


def _index() -> str:
    lines = []
    for part, names in public_names().items():
        lines += ["", f"## {TITLES[part]}", "", "| Name | Purpose |", "|---|---|"]
        for name, member in names.items():
            purpose = inspect.getdoc(member).splitlines()[0] if callable(member) else "A constant."
            link = f"[`tg.{name}`](reference/{part}.md#tempgen_jax.{name})"
            lines.append(f"| {link} | {purpose.replace('|', '&#124;').replace('*', '&#42;')} |")
    return "\n".join(lines)


def on_config(config: Any) -> None:
    section = next(entry["Reference"] for entry in config.nav if "Reference" in entry)
    section[1:1] = pages()


def on_files(files: Any, config: Any) -> None:
    from mkdocs.structure.files import File  # the tests read this module without MkDocs

    for path, text in pages().items():
        files.append(File.generated(config, path, content=text))


def on_page_markdown(markdown: str, page: Any, **_: Any) -> str:
    return markdown + _index() if page.file.src_uri == "api.md" else markdown
