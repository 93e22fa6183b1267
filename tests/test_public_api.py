"""Every public name has an example, and a line in the reference."""

import inspect
from pathlib import Path

import tempgen_jax as tg

NAMESPACES = ("plot", "stats", "bounds", "studies")
PUBLIC = {name: getattr(tg, name) for name in tg.__all__ if name not in NAMESPACES} | {
    f"{space}.{name}": getattr(getattr(tg, space), name)
    for space in NAMESPACES
    for name in getattr(tg, space).__all__
}


def test_every_function_and_class_has_an_example():
    bare = [n for n, x in PUBLIC.items() if callable(x) and ">>>" not in (inspect.getdoc(x) or "")]
    assert len(PUBLIC) > 50 and bare == []


def test_the_reference_lists_every_name():
    reference = (Path(__file__).parents[1] / "docs" / "api.md").read_text()
    assert [name for name in PUBLIC if f"`tg.{name}" not in reference] == []
