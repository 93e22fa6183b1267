"""Brings the README, the contributors' guide and the notebooks into the site.

Links are written for the repository, so that they work on GitHub. Here they follow the pages.
"""

import json
import posixpath
import re
from pathlib import Path
from typing import Any

from mkdocs.structure.files import File

ROOT = Path(__file__).parents[2]
NOTEBOOKS = sorted(path.relative_to(ROOT).as_posix() for path in ROOT.glob("notebooks/*.ipynb"))
# From a path in the repository to the one in the site.
OUTSIDE = {
    "README.md": "index.md",
    "CHANGELOG.md": "CHANGELOG.md",
    "CONTRIBUTING.md": "CONTRIBUTING.md",
    "notebooks/README.md": "notebooks/README.md",
    **{path: path.replace(".ipynb", ".md") for path in NOTEBOOKS},
}
_LINK = re.compile(r"(```.*?```|`[^`\n]*`)|\]\((?!\w+:)([^)#\s]+)", re.DOTALL)


def on_files(files: Any, config: Any) -> None:
    for source, path in OUTSIDE.items():
        text = (ROOT / source).read_text(encoding="utf-8")
        content = _notebook(json.loads(text)) if source in NOTEBOOKS else text
        files.append(File.generated(config, path, content=content))


def on_page_markdown(markdown: str, page: Any, **_: Any) -> str:
    here = page.file.src_uri
    source = {path: source for source, path in OUTSIDE.items()}.get(here, f"docs/{here}")

    def follow(link: re.Match[str]) -> str:
        if link[1]:
            return link[1]
        target = posixpath.normpath(posixpath.join(posixpath.dirname(source), link[2]))
        if (ROOT / target).is_dir():
            target += "/README.md"
        target = OUTSIDE.get(target, target.removeprefix("docs/"))
        return "](" + posixpath.relpath(target, posixpath.dirname(here) or ".")

    return _LINK.sub(follow, markdown)


def _notebook(notebook: dict[str, Any]) -> str:
    """The cells and their stored outputs, as Markdown. Nothing is run."""
    parts = []
    for cell in notebook["cells"]:
        source = "".join(cell["source"])
        parts.append(f"```python\n{source}\n```" if cell["cell_type"] == "code" else source)
        parts += map(_output, cell.get("outputs", []))
    return "\n\n".join(parts)


def _output(output: dict[str, Any]) -> str:
    data = output.get("data") or {"text/plain": output["text"]}
    if "image/png" in data:
        return f"![The cell's figure](data:image/png;base64,{data['image/png'].strip()})"
    return f"```text\n{''.join(data['text/plain']).rstrip()}\n```"
