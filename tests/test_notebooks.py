"""Every notebook is stored with its pictures, and still runs from top to bottom."""

import re
import subprocess
import tomllib
from pathlib import Path
from types import SimpleNamespace

import nbformat
import numpy as np
import pytest
from nbformat.v4 import new_code_cell, new_notebook
from notebook_tools import NOTEBOOKS, execute


def code_cells(path):
    return [cell for cell in nbformat.read(path, as_version=4).cells if cell.cell_type == "code"]


def pictures(cell):
    return sum("image/png" in output.get("data", {}) for output in cell.outputs)


def test_every_notebook_is_listed():
    listed = re.findall(r"\]\((\w+\.ipynb)\)", NOTEBOOKS[0].with_name("README.md").read_text())
    assert sorted(listed) == [path.name for path in NOTEBOOKS]


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_is_stored_from_one_clean_run(path):
    nbformat.validate(nbformat.read(path, as_version=4))
    cells = code_cells(path)
    assert [cell.execution_count for cell in cells] == list(range(1, len(cells) + 1))
    assert any(map(pictures, cells))
    assert path.stat().st_size < 400_000
    assert not re.findall(r"\W/(?:tmp|var|home|root|work|Users)/", path.read_text())


@pytest.mark.slow
def test_the_notebooks_run_and_draw_their_pictures(tmp_path):
    # One kernel for all, since most of a notebook's time is imports and compiling.
    cells = [new_code_cell("import tempgen_jax as tg\ntg.use_cpu_cores()")]
    for path in NOTEBOOKS:
        cells += [new_code_cell("%reset -f"), *code_cells(path)]
    notebook = new_notebook(cells=cells)
    stored = [(cell.source, pictures(cell)) for cell in notebook.cells]
    execute(notebook, tmp_path)
    assert [(cell.source, pictures(cell)) for cell in notebook.cells] == stored


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Runs the hosted notebook's first cell among made-up packages. Returns what pip was asked."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "tempgen_jax.zip").touch()

    def run(*names, upgrades=()):
        versions, asked = dict.fromkeys(names, "1"), []

        def pip(command, **_):
            asked.append(command[-1])
            versions.update(dict.fromkeys(upgrades, "2"))
            return subprocess.CompletedProcess(command, 0, "", "")

        def distributions():
            return [SimpleNamespace(name=name, version=v) for name, v in versions.items()]

        with monkeypatch.context() as patch:
            patch.setattr("subprocess.run", pip)
            patch.setattr("importlib.metadata.distributions", distributions)
            exec(code_cells(NOTEBOOKS[0].with_name("accelerator.ipynb"))[0].source, {})
        return asked

    return run


@pytest.mark.parametrize(
    ("plugin", "extra"),
    [("jax-cuda12-plugin", "cuda12"), ("jax_cuda13_plugin", "cuda13"), ("libtpu", "tpu")],
)
def test_a_hosted_notebook_installs_from_a_path_for_the_plugin_it_has(install, plugin, extra):
    assert install("jax", plugin) == [f"{Path.cwd() / 'tempgen_jax.zip'}[{extra}]"]
    project = tomllib.loads((NOTEBOOKS[0].parents[1] / "pyproject.toml").read_text())["project"]
    assert project["optional-dependencies"][extra][0].startswith(f"jax[{extra}]")


def test_a_hosted_notebook_says_when_to_restart_or_upload(install):
    with pytest.raises(RuntimeError, match=r"Restart the session to load the new \['numpy'\]"):
        install(np.__name__, upgrades=[np.__name__])
    Path("tempgen_jax.zip").unlink()
    with pytest.raises(FileNotFoundError, match="Upload the project"):
        install("jax")
    assert install("tempgen_jax") == []
