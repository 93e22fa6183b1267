"""Checkpoints of the work that is no sweep, so that a run that was killed goes on."""

import contextlib
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from tempgen_jax.reporting import writable_folder, write_text
from tempgen_jax.sweeps import checked_json, from_leader, together

FOLDER = "pieces"  # as existing runs have it
_FILES = "[0-9a-f]" * 24 + ".json"

Keep = Callable[[Any, Callable[[], Any]], Any]


def unkept(_: Any, make: Callable[[], Any]) -> Any:
    """A `Keep` that saves nothing."""
    return make()


class Checkpoints:
    """The checkpoints of the run in `folder`. `common` is what all of them depend on."""

    def __init__(self, folder: Path, common: Any) -> None:
        self._folder, self._common = folder / FOLDER, checked_json.checksum(common)
        self._used: set[str] = set()

    def keep(self, name: Any, make: Callable[[], Any]) -> Any:
        """What `make` returns, as plain JSON values, from an earlier run if one saved it.

        `name` tells it from the others, and holds a fingerprint of any data that it reads.
        Every host follows what process 0 finds, so `make` may hold a sweep.
        """
        key = checked_json.checksum([self._common, name])
        self._used.add(key)
        if (saved := from_leader(lambda: self._read(key))) is None:
            value = together(make)
            saved = from_leader(lambda: self._write(key, value))
        return saved["value"]

    def prune(self) -> None:
        """Remove the checkpoints that this run had no use for, and any that a kill cut short."""
        for path in [*self._folder.glob(_FILES), *self._folder.glob(f".{_FILES}.*.partial")]:
            if path.stem not in self._used:
                with contextlib.suppress(OSError):  # it is never read, so it only takes room
                    path.unlink()

    def _read(self, key: str) -> dict[str, Any] | None:
        with contextlib.suppress(OSError, ValueError):  # a damaged one is made again
            saved = json.loads((self._folder / f"{key}.json").read_bytes())
            if isinstance(saved, dict) and checked_json.verify(saved) and saved.get("key") == key:
                return saved
        return None

    def _write(self, key: str, value: Any) -> dict[str, Any]:
        text = checked_json.dumps({"key": key, "value": value})
        write_text(writable_folder(self._folder) / f"{key}.json", text)
        return json.loads(text)  # just what a later run would get
