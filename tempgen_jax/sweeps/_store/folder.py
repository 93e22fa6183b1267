"""A folder of results: a manifest, and a shard for each finished batch."""

import contextlib
import errno
import os
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import filelock
import numpy as np

from tempgen_jax.caveats import Cause, Caveat
from tempgen_jax.errors import SettingsError, StoreError
from tempgen_jax.models import Params
from tempgen_jax.sweeps import checked_json
from tempgen_jax.sweeps._store import checkpoints, lock, shards
from tempgen_jax.sweeps._store.files import PARTIAL, unwritable, write_atomically
from tempgen_jax.sweeps._store.manifest import Manifest, merged, read_manifest

MANIFEST = "manifest.json"
_READ_ONLY = (errno.EACCES, errno.EPERM, errno.EROFS)


def as_folder(store: str | os.PathLike[str], name: str = "store") -> Path:
    """The folder that a user named."""
    if not isinstance(store, str | os.PathLike) or store == "":
        raise SettingsError(f"{name} must be the path of a folder, not {store!r}.")
    return Path(store).expanduser().absolute()


class Store:
    """What a folder holds. Making one reads it; changing it needs `writing`."""

    def __init__(self, folder: Path, read_only: bool = False) -> None:
        self.folder, self._read_only = folder, read_only
        self.manifest: Manifest | None = None
        self.columns: dict[str, dict[str, Any]] = {}
        self.weights_in: dict[str, Path] = {}
        self.arrays_in: dict[str, dict[str, Path]] = {}  # by name, and then by trial
        self.environments: dict[str, dict[str, Any]] = {}
        self.damaged: list[Path] = []
        self._latest_in: dict[Path, set[str]] = {}  # the trials that each checkpoint file serves
        self._added: dict[str, dict[str, Any]] = {}  # measures that were taken of stored weights
        try:
            if (folder / MANIFEST).exists():
                self.manifest = read_manifest(folder / MANIFEST)
            for path in sorted(folder.glob("shards/*.npz")):
                self._take(path)
        except OSError as error:
            raise StoreError(f"Cannot read {error.filename}: {error.strerror}.") from error

    def has(self, trial: str, with_weights: bool, with_columns: list[str]) -> bool:
        """Whether `trial` need not run again."""
        if any(name not in self.columns.get(trial, {}) for name in with_columns):
            return False
        return trial in (self.weights_in if with_weights else self.columns)

    def has_column(self, name: str) -> bool:
        """Whether any shard holds a value of it."""
        return any(name in row for rows in (self.columns, self._added) for row in rows.values())

    def begin(self, manifest: Manifest, missing: int = 0) -> None:
        """Record the rows, of which `missing` must run, and clear what a killed run left behind."""
        if self._read_only:
            if missing:
                raise StoreError(
                    f"The store {self.folder} is read-only, and lacks {missing:,} of this sweep's "
                    "trials. Make it writable, or sweep into a copy of it. tg.load reads the "
                    "trials that it has."
                )
            return
        extended = manifest if self.manifest is None else merged(self.manifest, manifest)
        if extended != self.manifest:
            write_atomically(self.folder / MANIFEST, checked_json.dumps(extended).encode())
            self.manifest = extended
        try:
            (self.folder / "shards").mkdir(exist_ok=True)
            for path in self.folder.glob(f"*/*{PARTIAL}"):
                path.unlink()
            for path in self.damaged:
                path.replace(path.with_suffix(".damaged"))
        except OSError as error:
            raise unwritable(self.folder, error) from error

    def add(self, shard: bytes) -> list[str]:
        """Save a batch, and name its trials."""
        if not (trials := self._take(shards.write_shard(self.folder / "shards", shard))):
            raise StoreError(f"What was written to {self.folder} reads back wrong. Check the disk.")
        self._release(trials)
        return trials

    def arrays(self, name: str, trials: Iterable[str]) -> dict[str, np.ndarray]:
        """The array called `name` of each of `trials` that has one."""
        known = self.arrays_in.get(name, {})
        places = {trial: known[trial] for trial in trials if trial in known}
        read = {
            p: shards.read_arrays(p, name) if p.exists() else None for p in set(places.values())
        }
        if lost := [path for path, arrays in read.items() if arrays is None]:
            raise StoreError(f"{lost[0]} is damaged or gone. Run the same sweep to train it again.")
        return {trial: (read[path] or {})[trial] for trial, path in places.items()}

    def save_checkpoint(self, arrays: checkpoints.Arrays) -> None:
        """Keep unfinished trials' states, in place of any earlier ones, until they are finished."""
        name, trials, content = checkpoints.as_file(arrays)
        path = self.folder / "states" / f"{name}.npz"
        try:
            path.parent.mkdir(exist_ok=True)
        except OSError as error:
            raise unwritable(self.folder, error) from error
        write_atomically(path, content)
        self._latest_in.pop(path, None)
        self._release(trials)
        self._latest_in[path] = set(trials)

    def read_checkpoints(self) -> dict[str, checkpoints.Arrays]:
        """What `save_checkpoint` kept, by trial. A damaged one is left out, and starts again."""
        found: dict[str, checkpoints.Arrays] = {}
        for path in sorted(self.folder.glob("states/*.npz")):
            with contextlib.suppress(OSError):
                held = checkpoints.from_file(path.stem, path.read_bytes())
                self._latest_in[path] = held.keys() - self.columns.keys()
                for trial, arrays in held.items():
                    found[trial] = max(found.get(trial, arrays), arrays, key=checkpoints.step_of)
        return found

    def _release(self, trials: list[str]) -> None:
        """Delete the checkpoint files that only `trials` still needed."""
        for path, served in list(self._latest_in.items()):
            served.difference_update(trials)
            if not served:
                del self._latest_in[path]
                path.unlink(missing_ok=True)

    def weights(self, trial: str) -> Params:
        """A trial's final weights."""
        if trial not in self.weights_in:
            raise StoreError(
                "This trial's weights are not here. Sweep with keep_weights=True. With several "
                "hosts, ask on process 0, or open the store with tg.load."
            )
        path = self.weights_in[trial]
        weights = shards.read_weights(path, trial) if path.exists() else None
        if weights is None:
            raise StoreError(f"{path} is damaged or gone. Run the same sweep to train it again.")
        return weights

    def warnings(self) -> list[Caveat]:
        """One for all the damaged shards, if there are any."""
        if not (paths := [str(path) for path in self.damaged]):
            return []
        text = (
            f"The shard {paths[0]} is corrupt or truncated, so its trials count as not run."
            if len(paths) == 1
            else f"{len(paths):,} shards, such as {paths[0]}, are corrupt or truncated, so their "
            "trials count as not run."
        )
        fix = "Running the sweep trains those again, and no others."
        return [Caveat(f"{text} {fix}", Cause.DAMAGED_SHARDS, count=len(paths), paths=paths)]

    def _take(self, path: Path) -> list[str]:
        if (index := shards.read_index(path)) is None:
            self.damaged.append(path)
            return []
        for trial, entry in index["trials"].items():
            if "status" not in entry["columns"]:  # measures alone, which make no trial finished
                self._added[trial] = self._added.get(trial, {}) | entry["columns"]
                continue
            # A trial that ran again for its weights is described by that run.
            if trial not in self.weights_in or "weights" in entry:
                self.columns[trial] = self.columns.get(trial, {}) | entry["columns"]
                self.environments[trial] = index["environment"]
            else:  # but a run without weights may have added columns
                self.columns[trial] = entry["columns"] | self.columns[trial]
            for name in entry.get("arrays", ()):
                places = self.arrays_in.setdefault(name, {})
                if trial not in places or "weights" in entry:
                    places[trial] = path
            if "weights" in entry:
                self.weights_in[trial] = path
        for trial in index["trials"].keys() & self._added.keys() & self.columns.keys():
            for name, value in self._added[trial].items():
                self.columns[trial].setdefault(name, value)
        return list(index["trials"])


@contextlib.contextmanager
def writing(folder: Path) -> Iterator[Store]:
    """The store at `folder`, made if need be, with other writers kept out. It may be read-only."""
    held = None
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()  # the lock may be writable where nothing else is
        held = lock.acquire(folder)
    except filelock.Timeout:
        raise StoreError(
            f"Another sweep is writing to {folder}. Wait for it to end, or use another store. "
            "tg.load reads a store while it is being written."
        ) from None
    except OSError as error:
        if error.errno not in _READ_ONLY or not os.path.isdir(folder / "shards"):  # noqa: PTH112 (Path.is_dir raises without permission)
            raise unwritable(folder, error) from error
    try:
        yield Store(folder, read_only=held is None)
    finally:
        if held is not None:
            held.release()
