"""Rules for the package as a whole: its layers, what importing it does, and its public names."""

import ast
import importlib.util
import subprocess
import sys
from pathlib import Path

import pytest

import tempgen_jax as tg

ROOT = Path(tg.__file__).parent
LAYERS = {
    "errors": 0,
    "processes": 1,
    "mixing": 1,
    "models": 1,
    "stats": 1,
    "data": 1,
    "complexity": 2,
    "training": 3,
    "bounds": 4,
    "sweeps": 5,
    "reporting": 6,
    "studies": 7,
    "cli": 8,
    "__main__": 9,
}
LAYERS |= {path.stem: 0 for path in ROOT.glob("_[a-z]*.py")}
NAMESPACES = ("plot", "stats", "bounds", "studies")
HOMES = {
    alias.name: node.module or alias.name
    for node in ast.parse((ROOT / "__init__.pyi").read_text()).body
    if isinstance(node, ast.ImportFrom)
    for alias in node.names
}


def imports(path, source):
    """Every dotted name that `source` imports, at any depth, and each `tg.name` that it reads."""
    package = ".".join(("tempgen_jax", *Path(path).parent.parts))
    nodes, roots = list(ast.walk(ast.parse(source))), set()
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
            roots |= {a.asname or a.name for a in node.names if a.name == "tempgen_jax"}
        elif isinstance(node, ast.ImportFrom):
            module = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)
    for node in nodes:
        if isinstance(node, ast.Attribute) and getattr(node.value, "id", None) in roots:
            yield f"tempgen_jax.{node.attr}"


def violations(path, source):
    """The imports that the file at `path`, inside the package, may not make."""
    own = Path(path).parts[0].removesuffix(".py")

    def allowed(top, name="__version__", inner="", *_):
        if top != "tempgen_jax":
            return top != "flax" or own == "models"
        other = HOMES.get(name, name)
        if other in (own, "__version__") or LAYERS[own] == LAYERS[other] == 0:
            return True
        return LAYERS[other] < LAYERS[own] and not inner.startswith("_")

    return [name for name in imports(path, source) if not allowed(*name.split("."))]


def run_python(code):
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def test_imports_go_down_the_layers_and_only_models_import_flax():
    paths = [path.relative_to(ROOT) for path in ROOT.rglob("*.py") if path != ROOT / "__init__.py"]
    assert {path.parts[0].removesuffix(".py") for path in paths} == set(LAYERS)
    found = {str(path): violations(path, (ROOT / path).read_text("utf-8")) for path in paths}
    assert {path: names for path, names in found.items() if names} == {}


@pytest.mark.parametrize(
    ("path", "source"),
    [
        ("training/_x.py", "from tempgen_jax.sweeps import sweep"),
        ("training/_x.py", "import tempgen_jax.sweeps"),
        ("training/_x.py", "from ..sweeps import sweep"),
        ("training/_x.py", "from tempgen_jax import sweep"),
        ("training/_x.py", "import tempgen_jax as tg\ntg.sweep"),
        ("training/_x.py", "def f():\n    from tempgen_jax import sweeps"),
        ("training/_x.py", "from tempgen_jax.models._stack import Stack"),
        ("training/_x.py", "import flax.linen as nn"),
        ("training/_x.py", "from flax import struct"),
        ("mixing/_x.py", "from tempgen_jax.data import Series"),
        ("_checks.py", "from .data import Series"),
    ],
)
def test_the_layer_check_catches(path, source):
    assert len(violations(path, source)) == 1


def test_importing_the_package_imports_no_jax():
    code = "import sys, tempgen_jax; print([m for m in sys.modules if m.startswith('jax')])"
    assert run_python(code) == "[]"


def test_loading_every_public_name_changes_no_setting_and_starts_no_backend():
    code = """
import os
import jax
settings, environment = dict(jax.config.values), dict(os.environ)
import tempgen_jax as tg
for name in tg.__all__:
    getattr(tg, name)
print([name for name, value in settings.items() if jax.config.values[name] != value])
print([n for n, v in os.environ.items() - environment.items() if n.startswith(("JAX", "XLA"))])
jax.config.update("jax_num_cpu_devices", 7)  # refused once a backend has started
print(len(jax.devices("cpu")))
"""
    assert run_python(code).splitlines() == ["[]", "[]", "7"]


def test_every_public_name_resolves_and_has_a_docstring():
    assert set(tg.__all__) == set(HOMES) >= set(NAMESPACES)
    for module in (tg, *(getattr(tg, name) for name in NAMESPACES)):
        for name in module.__all__:
            assert getattr(module, name).__doc__, f"{module.__name__}.{name}"
