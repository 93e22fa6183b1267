"""Rules for the whole package: its layers and rooms, what importing it does, and its names."""

import ast
import enum
import graphlib
import importlib.util
import inspect
import subprocess
import sys
from pathlib import Path
from typing import Any

import pytest

import tempgen_jax as tg

ROOT = Path(tg.__file__).parent
TESTS = Path(__file__).parent
SOURCES = {path.relative_to(ROOT): path.read_text("utf-8") for path in ROOT.rglob("*.py")}
del SOURCES[Path("__init__.py")]
LAYERS = {
    "caveats": 0,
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
    alias.name: (node.module or alias.name).partition(".")[0]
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


def circle(sources):
    """A circle of imports among the files and rooms that share a folder, or None.

    A room counts as one. So does a folder's `__init__`, which holds the names that are no module.
    """
    modules = {Path(path).with_suffix("").parts: (path, text) for path, text in sources.items()}
    places = {parts[:end] for parts in modules for end in range(1, len(parts) + 1)}
    needs = {}
    for own, (path, source) in modules.items():
        for name in imports(path, source):
            top, *other = name.split(".")
            if top != "tempgen_jax" or not other:
                continue
            other[0] = HOMES.get(other[0], other[0])
            for level, (mine, theirs) in enumerate(zip(own, [*other, "__init__"], strict=False)):
                theirs = theirs if (*own[:level], theirs) in places else "__init__"
                if mine != theirs:
                    start, end = ("/".join((*own[:level], last)) for last in (mine, theirs))
                    needs.setdefault(start, set()).add(end)
                    break
    try:
        graphlib.TopologicalSorter(needs).prepare()
    except graphlib.CycleError as error:
        return " imports ".join(reversed(error.args[1]))
    return None


def folders(root):
    """The folders below `root` that hold Python files, named without leading underscores."""
    found = {path.parent.relative_to(root).parts for path in root.rglob("*.py")}
    found = {parts[:end] for parts in found for end in range(1, len(parts) + 1)}
    return {"/".join(part.lstrip("_") for part in parts) for parts in found}


def run_python(code):
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def test_imports_go_down_the_layers_and_only_models_import_flax():
    assert {path.parts[0].removesuffix(".py") for path in SOURCES} == set(LAYERS)
    found = {str(path): violations(path, source) for path, source in SOURCES.items()}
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
        ("studies/_a/x.py", "from tempgen_jax.sweeps._store.folder import Store"),
        ("studies/_a/x.py", "from ...sweeps import _store"),
        ("training/_x.py", "import flax.linen as nn"),
        ("training/_x.py", "from flax import struct"),
        ("mixing/_x.py", "from tempgen_jax.data import Series"),
        ("_checks.py", "from .data import Series"),
    ],
)
def test_the_layer_check_catches(path, source):
    assert len(violations(path, source)) == 1


@pytest.mark.parametrize("package", sorted(path.parent.name for path in ROOT.glob("*/__init__.py")))
def test_no_circle_among_the_rooms_and_files_of_a_package(package):
    # The shared files of layer 0 may import each other, so they are checked with every package.
    inside = {p: s for p, s in SOURCES.items() if p.parts[0] == package or len(p.parts) == 1}
    assert circle(inside) is None


@pytest.mark.parametrize(
    ("path", "source", "closes"),
    [
        ("data/_b/y.py", "from tempgen_jax.data._a.other import f", True),
        ("data/_b/y.py", "def f():\n    from .._a import x", True),
        ("data/_b/y.py", "if TYPE_CHECKING:\n    from tempgen_jax.data._top import T", True),
        ("data/_b/y.py", "from tempgen_jax.data import read", True),
        ("data/_b/y.py", "import tempgen_jax as tg\ntg.read", True),
        ("data/_b/y.py", "from . import z", True),
        ("data/_a/other.py", "from tempgen_jax.data._b.z import f\nfrom . import x", False),
    ],
)
def test_the_circle_check(path, source, closes):
    sources = {
        "data/__init__.py": "from tempgen_jax.data._top import read",
        "data/_top.py": "from tempgen_jax.data._a import x",
        "data/_a/x.py": "from tempgen_jax.data._b.y import f",
        "data/_b/z.py": "from .y import f",
        "data/_b/y.py": "",
    }
    assert (circle(sources | {path: source}) is not None) == closes


def test_the_folders_of_the_tests_mirror_the_package():
    assert folders(TESTS) - {"released"} == folders(ROOT)


def test_importing_the_package_imports_no_jax():
    code = "import sys, tempgen_jax; print([m for m in sys.modules if m.startswith('jax')])"
    assert run_python(code) == "[]"


@pytest.mark.slow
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


SWEEP = """
import tempgen_jax as tg
results = tg.sweep({}, tg.TCN(depth=1, width=2), tg.Training(steps=2), seeds=1, over={{"n": 200}})
assert list(results.table["status"]) == ["ok"]
"""


def loaded(code, *modules):
    """Those of `modules` that a new process has imported after `code`."""
    return run_python(f"{code}\nimport sys; print(*{set(modules)} & set(sys.modules))").split()


@pytest.mark.slow
def test_a_cold_start_imports_only_what_it_uses(tmp_path):
    path = tmp_path / "series.csv"
    path.write_text("x\n" + "\n".join(str(row**2 % 101) for row in range(2000)))
    unused = ["flax.nnx", "matplotlib", "jinja2", "cyclopts", "tempgen_jax.reporting"]
    unused += [f"scipy.{name}" for name in ("optimize", "stats", "linalg", "sparse", "signal")]
    read = f"tg.read({str(path)!r})"
    only_read = f"import tempgen_jax as tg; {read}"
    assert loaded(only_read, *unused, "jax", "rich", "scipy.special", "pandas") == ["pandas"]
    assert loaded(SWEEP.format(read) + SWEEP.format("tg.AR1()"), *unused, "flax") == ["flax"]


def test_no_module_imports_private_jax_as_it_loads():
    found = [
        (str(path), name)
        for path, source in SOURCES.items()
        for node in ast.parse(source).body
        if isinstance(node, ast.Import | ast.ImportFrom)
        for name in imports(path, ast.unparse(node))
        if name.startswith(("jax._", "jaxlib"))
    ]
    assert found == []


@pytest.mark.slow
def test_a_sweep_runs_when_private_jax_has_moved():
    code = """
import sys, flax.linen, jax._src, optax, tempgen_jax
del jax._src.clusters
sys.modules.update(dict.fromkeys(["jax._src.clusters", "jax._src.distributed"]))
tempgen_jax.use_hosts()
"""
    run_python(code + SWEEP.format("tg.AR1()"))


def test_every_public_name_resolves_and_has_a_docstring():
    assert set(tg.__all__) == set(HOMES) >= set(NAMESPACES)
    for module in (tg, *(getattr(tg, name) for name in NAMESPACES)):
        for name in module.__all__:
            assert getattr(module, name).__doc__, f"{module.__name__}.{name}"


def untyped(name, item):
    """The arguments of a function, or of a class and its methods, that take anything at all."""
    calls = {} if isinstance(item, enum.EnumType) else {name: item}
    if inspect.isclass(item):
        methods = inspect.getmembers(item, inspect.isfunction)
        calls |= {f"{name}.{key}": x for key, x in methods if key in vars(item) and key[0] != "_"}
    return {
        f"{name}({argument.name})"
        for name, call in calls.items()
        if inspect.isfunction(call.__init__ if inspect.isclass(call) else inspect.unwrap(call))
        for argument in inspect.signature(call).parameters.values()
        if argument.annotation in (Any, Any | None, "Any", "Any | None", argument.empty)
        and argument.name != "self"
        and argument.kind not in (argument.VAR_POSITIONAL, argument.VAR_KEYWORD)
    }


def test_the_type_check_catches():
    class Example:
        def __init__(self, a: Any, b: int, c, **options: Any): ...
        def method(self, d: Any | None, e: list[Any]): ...

    assert untyped("X", Example) == {"X(a)", "X(c)", "X.method(d)"}


def test_no_public_argument_is_a_bare_any():
    modules = (tg, *(getattr(tg, name) for name in NAMESPACES))
    found = set().union(*(untyped(x, getattr(m, x)) for m in modules for x in m.__all__))
    assert not found, " ".join(sorted(found))
