"""Build the wheel with and without a compiler, install each apart, and run a grid to a report.

The first is also installed as a new user gets it: on the newest Python, with nothing pinned.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from manual_tools import blocks

ROOT = Path(__file__).resolve().parents[1]
GRID = '[source]\nprocess = "AR1"\n[model]\nname = "TCN"\ndepth = 2\n[over]\nn = 600\n'
KERNEL = "from tempgen_jax import models; print(models.forms_for(models.TCN())[1])"

IDENTIFY = "import json, sys; print(json.dumps([sys.version_info[:4], sys.executable]))"
TRAINED = """
for table in results.table, tg.sweep(tg.AR1(0.8), net, over={"n": 2000}, seeds=1).table:
    assert set(table["status"]) == {"ok"} and table["test_loss"].mean() < 0.9, table
import flax
print(f"jax {jax.__version__} and flax {flax.__version__}")
"""


def newest_python():
    """Among the released ones on PATH and in pyenv."""
    folders = [Path(folder) for folder in os.get_exec_path()]
    if pyenv := shutil.which("pyenv"):
        root = subprocess.check_output([pyenv, "root"], text=True).strip()
        folders += Path(root).glob("versions/*/bin")
    found = [(list(sys.version_info[:4]), sys.executable)]
    for path in {path for folder in folders for path in folder.glob("python3.*")}:
        if re.fullmatch(r"python3\.\d\d", path.name):
            done = subprocess.run([path, "-c", IDENTIFY], capture_output=True, text=True)
            if done.returncode == 0:  # pyenv's shim fails for a version that is not selected
                found.append(tuple(json.loads(done.stdout)))
    return max(pair for pair in found if pair[0][3] == "final")


def example(page, word):
    found = blocks((ROOT / page).read_text())
    (text,) = [block.text for block in found if block.language == "python" and word in block.text]
    return text


def check_unpinned(wheel):
    version, python = newest_python()
    folder = wheel.parent / "unpinned"
    environment = os.environ | {
        "PYTHONPATH": "",
        "JAX_COMPILATION_CACHE_DIR": str(folder / "cache"),
    }

    def run(*arguments):
        command = [folder / "bin" / "python", *arguments]
        return subprocess.check_output(command, cwd=folder, env=environment, text=True)

    subprocess.run([python, "-m", "venv", folder], check=True)
    run("-m", "pip", "install", "--no-compile", wheel)
    examples = [example("README.md", "tg.sweep("), example("docs/how-to/model.md", "nnx.Module")]
    (folder / "examples.py").write_text("\n".join([*examples, TRAINED, KERNEL]))
    *_, versions, kernel = run("examples.py").splitlines()
    assert kernel.startswith("native"), kernel
    print("The README's sweep and an NNX model run on Python {}.{},".format(*version), versions)


def check(compiler, kernel, pure):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name).resolve()
        site = folder / "site"

        def run(*arguments):
            environment = os.environ | {"PYTHONPATH": str(site), "TEMPGEN_KERNEL": ""} | compiler
            command = [sys.executable, *map(str, arguments)]
            return subprocess.check_output(command, cwd=folder, env=environment, text=True)

        run("-m", "build", "--outdir", folder, ROOT)  # the wheel is built from the sdist
        (wheel,) = folder.glob("*.whl")
        assert wheel.name.endswith("-py3-none-any.whl") == pure, wheel.name
        run("-m", "pip", "install", "--no-deps", "--target", site, wheel)
        imported = run("-c", "import tempgen_jax; print(tempgen_jax.__file__)")
        assert Path(imported.strip()).is_relative_to(site), imported
        assert (site / "tempgen_jax" / "py.typed").exists()
        found = run("-c", KERNEL)
        assert found.startswith(kernel), found
        (folder / "grid.toml").write_text(GRID)
        run(site / "bin" / "tempgen", "run", "grid.toml", "--out", "out")
        assert "<img" in (folder / "out" / "report.html").read_text()
        print(f"{wheel.name} installs and runs. Its kernel: {found.strip()}")
        if not pure:
            check_unpinned(wheel)


if __name__ == "__main__":
    check({}, "native", pure=False)
    check({"CXX": "no-such-compiler"}, "jax: the kernel was not built", pure=True)
