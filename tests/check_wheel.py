"""Build the wheel, install it apart from the checkout, and run a grid from it to a report."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
GRID = '[source]\nprocess = "AR1"\n[model]\nname = "Linear"\n[over]\nn = 600\n'


def main():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name).resolve()
        site = folder / "site"

        def run(*arguments):
            environment = os.environ | {"PYTHONPATH": str(site)}
            command = [sys.executable, *map(str, arguments)]
            return subprocess.check_output(command, cwd=folder, env=environment, text=True)

        run("-m", "build", "--outdir", folder, ROOT)  # the wheel is built from the sdist
        run("-m", "pip", "install", "--no-deps", "--target", site, *folder.glob("*.whl"))
        imported = run("-c", "import tempgen_jax; print(tempgen_jax.__file__)")
        assert Path(imported.strip()).is_relative_to(site), imported
        assert (site / "tempgen_jax" / "py.typed").exists()
        (folder / "grid.toml").write_text(GRID)
        run(site / "bin" / "tempgen", "run", "grid.toml", "--out", "out")
        assert "<img" in (folder / "out" / "report.html").read_text()
    print("The wheel installs and runs.")


if __name__ == "__main__":
    main()
