"""Build the wheel with and without a compiler, install each apart, and run a grid to a report."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
GRID = '[source]\nprocess = "AR1"\n[model]\nname = "TCN"\ndepth = 2\n[over]\nn = 600\n'
KERNEL = "from tempgen_jax import models; print(models.forms_for(models.TCN())[1])"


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


if __name__ == "__main__":
    check({}, "native", pure=False)
    check({"CXX": "no-such-compiler"}, "jax: the kernel was not built", pure=True)
