"""The manual's links lead somewhere, and it names every study."""

import re
from pathlib import Path

import pytest

import tempgen_jax as tg

ROOT = Path(__file__).parents[1]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/**/*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`|^    [^\n]*", "", page.read_text(), flags=re.S | re.M)
    links = re.findall(r"\]\((?!https?:)([^)#]+)", prose)
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_every_study_is_listed():
    listed = re.findall(r"\]\(studies/([\w-]+)\.md\)", (ROOT / "docs/studies.md").read_text())
    assert set(listed) == set(tg.studies.available())
