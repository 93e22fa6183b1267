"""Compile the native kernel as the package is built. With no compiler, it is built without."""

import runpy
import shutil
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from packaging.tags import platform_tags

ROOM = "tempgen_jax/models/_native"


class KernelHook(BuildHookInterface):
    _folder: str | None = None

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        build = runpy.run_path(str(Path(self.root, ROOM, "build.py")))["build"]
        if version == "editable":
            build()
            return
        self._folder = tempfile.mkdtemp()
        made = build(Path(self._folder))
        build_data["force_include"] |= {str(path): f"{ROOM}/{path.name}" for path in made}
        if made[0].suffix == ".so":  # it needs this platform, but no particular Python
            plain = (tag for tag in platform_tags() if not tag.startswith(("many", "musl")))
            build_data.update(pure_python=False, tag=f"py3-none-{next(plain)}")

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        if self._folder:
            shutil.rmtree(self._folder)
